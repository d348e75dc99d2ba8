//! Calls the running gateway that a settings file or a URL names.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use clap::parser::ValueSource;
use clap::{ArgMatches, FromArgMatches};
use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use super::api::harmless;
use crate::config::Settings;
use crate::message::RawRequest;
use crate::secret::Secret;

const PACKAGED_SETTINGS: &str = "/etc/iosor/iosor.toml";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// An audit of a large ledger, or an export that matches little, says nothing for long.
const MAX_SILENCE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Target {
    /// The settings file. Where the default is absent, /etc/iosor/iosor.toml is tried.
    #[arg(long, short, global = true, default_value = "iosor.toml", value_name = "FILE")]
    #[arg(env = "IOSOR_CONFIG", help_heading = "Global options")]
    pub config: PathBuf,
    /// Where the admin API is, in place of a settings file.
    #[arg(long, global = true, env = "IOSOR_ADMIN_URL", hide_env_values = true)]
    #[arg(value_name = "URL", help_heading = "Global options")]
    admin_url: Option<Url>,
    /// An admin token. The variable keeps it out of the process list.
    #[arg(long, global = true, env = "IOSOR_ADMIN_TOKEN", hide_env_values = true)]
    #[arg(value_name = "TOKEN", help_heading = "Global options")]
    admin_token: Option<String>,
}

impl Target {
    /// A settings file that is named wins over a server left in the environment.
    pub fn from_matches(given: &ArgMatches) -> Result<Self, clap::Error> {
        let mut target = Self::from_arg_matches(given)?;
        let is_typed = |name| given.value_source(name) == Some(ValueSource::CommandLine);
        if is_typed("config") && !is_typed("admin_url") && target.admin_url.take().is_some() {
            target.admin_token.take_if(|_| !is_typed("admin_token"));
        }
        let must_exist = given.value_source("config") == Some(ValueSource::DefaultValue)
            && given.subcommand_name() != Some("init");
        // A folder that this user cannot enter gives the more useful error.
        if must_exist
            && !target.config.exists()
            && Path::new(PACKAGED_SETTINGS).try_exists().unwrap_or(true)
        {
            target.config = PACKAGED_SETTINGS.into();
        }
        Ok(target)
    }

    /// The settings' token is sent only to the settings' own address.
    pub fn client(&self) -> anyhow::Result<Client> {
        let token = self.admin_token.as_deref().map(Secret::new);
        let Some(url) = &self.admin_url else {
            let mut settings = Settings::load(&self.config)?;
            settings.admin.token = token.or(settings.admin.token.take());
            return Client::new(&settings);
        };
        Ok(Client {
            http: builder().tls_built_in_root_certs(url.scheme() == "https").build()?,
            admin_url: url.as_str().trim_end_matches('/').into(),
            webhooks_url: String::new(),
            token: token.ok_or(CallError::NoToken)?,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("--admin-url needs a token: set IOSOR_ADMIN_TOKEN")]
    NoToken,
    #[error("is iosor running at {0}?")]
    Unreachable(String, #[source] reqwest::Error),
    #[error("{detail} ({status})")]
    Refused { status: StatusCode, detail: String },
}

impl CallError {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::NoToken => 2,
            Self::Unreachable(..) => 6,
            Self::Refused { status, .. } => match status.as_u16() {
                400 | 413 => 2,
                404 => 3,
                409 => 4,
                401 | 403 => 5,
                502..=504 => 6,
                _ => 1,
            },
        }
    }
}

fn builder() -> ClientBuilder {
    let direct = reqwest::Client::builder().no_proxy().redirect(Policy::none());
    direct.connect_timeout(CONNECT_TIMEOUT).read_timeout(MAX_SILENCE)
}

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
            http: builder()
                .danger_accept_invalid_certs(true)
                .tls_built_in_root_certs(false)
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
        let mut request = self.request(method, path).timeout(CALL_TIMEOUT);
        if let Some(body) = body {
            request = request.json(&body);
        }
        Ok(self.send(request).await?.text().await?)
    }

    /// An admin call, to be given to [`Self::send`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.admin_url);
        self.http.request(method, url).bearer_auth(self.token.expose())
    }

    /// Fails with a [`CallError`] unless the call succeeds.
    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        // The path can hold a session's token.
        let sent = request.send().await.map_err(reqwest::Error::without_url);
        let response =
            sent.map_err(|error| CallError::Unreachable(self.admin_url.clone(), error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem: Value = response.json().await.unwrap_or_default();
        let detail = problem["detail"].as_str().unwrap_or("this answer is not iosor's");
        let detail = detail.lines().map(harmless).collect::<Vec<_>>().join("\n");
        Err(CallError::Refused { status, detail }.into())
    }

    pub async fn export(&self, path: &str) -> anyhow::Result<Vec<Value>> {
        let lines = self.admin(Method::GET, path, None).await?;
        Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    pub async fn webhook(&self, source: &str, raw: &RawRequest) -> anyhow::Result<Response> {
        let mut url = Url::parse(&format!("{}/in/{source}", self.webhooks_url))?;
        url.set_query(Some(raw.query.as_str()).filter(|query| !query.is_empty()));
        let request = self.http.request(raw.method.parse()?, url).body(raw.body.clone());
        let request =
            raw.headers.iter().fold(request, |r, (name, value)| r.header(name, &value[..]));
        // The URL can hold the source's token.
        let sent = request.timeout(CALL_TIMEOUT).send().await.map_err(reqwest::Error::without_url);
        sent.with_context(|| format!("is iosor's gateway role running at {}?", self.webhooks_url))
    }
}
