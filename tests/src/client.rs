//! Calls a gateway as a provider and as an operator would.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use http::{HeaderMap, Method};
use iosor::message::RawRequest;
use serde_json::{Value, json};

use crate::{ADMIN_TOKEN, FROM, PATIENCE, SOURCE_TOKEN, TO, wait_until};

/// A `generic` message from [`FROM`] to [`TO`].
pub fn message(id: &str, text: &str) -> Value {
    json!({"id": id, "from": FROM, "to": TO, "text": text})
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub async fn of(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, body: response.text().await? })
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Empty if absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// `accepted`, `duplicate` or `ignored`. Panics unless this is an acknowledgement.
    #[track_caller]
    pub fn result(&self) -> &str {
        assert!(self.is_success(), "{self:?}");
        self.header("iosor-result")
    }

    pub fn key(&self) -> &str {
        self.header("iosor-key")
    }

    /// Null if there is no body.
    #[track_caller]
    pub fn json(&self) -> Value {
        let body = if self.body.is_empty() { "null" } else { &self.body };
        serde_json::from_str(body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

#[derive(Clone)]
pub struct Client {
    pub http: reqwest::Client,
    pub webhooks: SocketAddr,
    pub admin: SocketAddr,
}

impl Client {
    pub(crate) fn new(webhooks: SocketAddr, admin: SocketAddr) -> Self {
        let builder = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
        Self { http: builder.timeout(PATIENCE).build().expect("a client"), webhooks, admin }
    }

    pub(crate) async fn is_up(&self) -> bool {
        self.http.get(format!("http://{}/healthz", self.admin)).send().await.is_ok()
    }

    /// A URL on the webhook port.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.webhooks)
    }

    /// Posts JSON to a `generic` source whose token is [`SOURCE_TOKEN`].
    pub fn request(&self, source: &str, body: &Value) -> reqwest::RequestBuilder {
        self.http.post(self.url(&format!("/in/{source}"))).bearer_auth(SOURCE_TOKEN).json(body)
    }

    /// To the source `main`.
    pub async fn send(&self, body: &Value) -> Reply {
        self.send_to("main", body).await
    }

    pub async fn send_to(&self, source: &str, body: &Value) -> Reply {
        Reply::of(self.request(source, body)).await.expect("an answer")
    }

    /// Resends, as a provider does, until it is acknowledged.
    pub async fn send_until_acknowledged(&self, body: &Value) -> Reply {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match Reply::of(self.request("main", body)).await {
                Ok(reply) if reply.is_success() => return reply,
                refusal => assert!(Instant::now() < deadline, "never acknowledged: {refusal:?}"),
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn send_raw(&self, source: &str, raw: &RawRequest) -> Reply {
        let mark = if raw.query.is_empty() { "" } else { "?" };
        let url = self.url(&format!("/in/{source}{mark}{}", raw.query));
        let request = self.http.request(raw.method.parse().expect("a method"), url);
        let request =
            raw.headers.iter().fold(request, |r, (name, value)| r.header(name, &value[..]));
        Reply::of(request.body(raw.body.clone())).await.expect("an answer")
    }

    /// Any admin call, whatever its outcome. A null body is none.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Reply {
        let method: Method = method.parse().expect("a method");
        let request = self.http.request(method, format!("http://{}{path}", self.admin));
        let request = if body.is_null() { request } else { request.json(&body) };
        Reply::of(request.bearer_auth(ADMIN_TOKEN)).await.expect("an answer")
    }

    /// An admin call that must succeed.
    pub async fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let reply = self.call(method, path, body).await;
        assert!(reply.is_success(), "{method} {path}: {reply:?}");
        reply.json()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null).await
    }

    pub async fn status(&self) -> Value {
        self.get("/v1/status").await
    }

    /// The sum of the samples that start with `prefix`, such as `name` or `name{label="a"`.
    pub async fn metric(&self, prefix: &str) -> f64 {
        let metrics = self.call("GET", "/metrics", Value::Null).await.body;
        let samples = metrics.lines().filter(|line| line.starts_with(prefix));
        samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }

    /// The rows of a JSON Lines export.
    pub async fn export(&self, path: &str) -> Vec<Value> {
        let reply = self.call("GET", path, Value::Null).await;
        assert!(reply.is_success(), "{path}: {reply:?}");
        reply.body.lines().map(|line| serde_json::from_str(line).expect("a JSON line")).collect()
    }

    /// The inbox rows, once the queue is empty.
    pub async fn messages(&self) -> Vec<Value> {
        self.settled().await;
        self.export("/v1/messages/export").await
    }

    /// The ledger's debits, once the queue is empty.
    pub async fn debits(&self) -> Vec<Value> {
        self.settled().await;
        let entries = self.export("/v1/ledger/export").await;
        entries.into_iter().filter(|entry| entry["kind"] == "debit").collect()
    }

    pub async fn twins(&self) -> Vec<Value> {
        self.export("/v1/twins/export").await
    }

    pub async fn settled(&self) {
        wait_until("an empty queue", async || self.status().await["backlog"] == 0).await;
    }

    /// An active tenant with USD 1,000 that holds `number` and pays 100 micros a message.
    pub async fn add_tenant(&self, id: &str, number: &str) {
        let (path, credit) = (format!("/v1/tenants/{id}"), 1_000_000_000);
        self.ok("PUT", &path, json!({"price_micros": 100})).await;
        let credit = json!({"amount_micros": credit, "reference": "opening"});
        self.ok("POST", &format!("{path}/credits"), credit).await;
        self.ok("PUT", &format!("/v1/numbers/{number}"), json!({"tenant": id})).await;
    }
}
