//! Calls the running gateway that a settings file describes.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::{Method, Response};
use serde_json::Value;

use crate::config::Settings;
use crate::message::RawRequest;
use crate::secret::Secret;

pub struct Client {
    http: reqwest::Client,
    admin_url: String,
    webhooks_url: String,
    token: Secret,
}

/// Where this host reaches a listener.
pub fn local_url(mut address: SocketAddr, is_tls: bool) -> String {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    format!("{}://{address}", if is_tls { "https" } else { "http" })
}

impl Client {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let no_token = "cannot read the admin token; has iosor been started with these settings?";
        Ok(Self {
            // The address is this host's own, and its certificate is for its public name.
            http: reqwest::Client::builder()
                .danger_accept_invalid_certs(true)
                .tls_built_in_root_certs(false)
                .no_proxy()
                .read_timeout(Duration::from_secs(30))
                .build()?,
            admin_url: local_url(settings.listen.admin, false),
            webhooks_url: local_url(settings.listen.webhooks, settings.listen.tls.is_some()),
            token: settings.admin.token(&settings.data_dir).context(no_token)?,
        })
    }

    pub async fn admin(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> anyhow::Result<String> {
        let mut request = self.http.request(method.clone(), format!("{}{path}", self.admin_url));
        if let Some(body) = body {
            request = request.json(&body);
        }
        let sent = request.bearer_auth(self.token.expose()).send().await;
        let response = sent.with_context(|| format!("is iosor running at {}?", self.admin_url))?;
        let (status, text) = (response.status(), response.text().await?);
        if !status.is_success() {
            bail!("{method} {path} answered {status}: {}", text.trim());
        }
        Ok(text)
    }

    pub async fn export(&self, path: &str) -> anyhow::Result<Vec<Value>> {
        let lines = self.admin(Method::GET, path, None).await?;
        Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    pub async fn webhook(&self, source: &str, raw: &RawRequest) -> anyhow::Result<Response> {
        let mut url = reqwest::Url::parse(&format!("{}/in/{source}", self.webhooks_url))?;
        url.set_query(Some(raw.query.as_str()).filter(|query| !query.is_empty()));
        let request = self.http.request(raw.method.parse()?, url).body(raw.body.clone());
        let request =
            raw.headers.iter().fold(request, |r, (name, value)| r.header(name, &value[..]));
        // The URL can hold the source's token.
        let sent = request.send().await.map_err(reqwest::Error::without_url);
        sent.with_context(|| format!("is iosor's gateway role running at {}?", self.webhooks_url))
    }
}
