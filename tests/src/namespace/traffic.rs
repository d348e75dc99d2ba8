//! A gateway behind the guard, and webhooks that reach it from outside.

use std::net::IpAddr;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use iosor::message::{Body, RawRequest, Sms, Time};
use iosor::providers::Source;
use serde_json::json;

use super::{INTERFACE, Network, PORT};
use crate::{FROM, PATIENCE, QueueKind, SOURCE_TOKEN, Setup};

const TWILIO_URL: &str = "https://sms.example.com/in/twilio";
const TWILIO_SECRET: &str = "test-twilio-secret";

impl Setup {
    /// Listens on the private network, with the sources `main` and `twilio`, and no guard.
    pub fn in_network(queue: QueueKind) -> Self {
        Self::new(queue).settings(&format!(
            "listen.webhooks = '[::]:{PORT}'
             [sources.twilio]
             provider = 'twilio'
             public_url = '{TWILIO_URL}'
             secret = '{TWILIO_SECRET}'"
        ))
    }

    pub fn guarded(queue: QueueKind) -> Self {
        Self::in_network(queue).settings(&format!("xdp.interface = '{INTERFACE}'"))
    }
}

/// Writes webhooks for one of the gateway's sources.
pub struct Signer(Source);

pub struct Webhook {
    pub path: String,
    pub request: RawRequest,
}

impl Signer {
    /// Signs, publishes no ranges and does not retry.
    pub fn twilio() -> Self {
        Self::twilio_with(TWILIO_SECRET)
    }

    pub fn with_a_wrong_secret() -> Self {
        Self::twilio_with("not-the-secret")
    }

    /// Is taken to retry, so its messages can be shed.
    pub fn generic() -> Self {
        Self::new("main", json!({"provider": "generic", "token": SOURCE_TOKEN}))
    }

    fn twilio_with(secret: &str) -> Self {
        Self::new(
            "twilio",
            json!({"provider": "twilio", "public_url": TWILIO_URL, "secret": secret}),
        )
    }

    fn new(name: &str, settings: serde_json::Value) -> Self {
        let settings = serde_json::from_value(settings).expect("a source's keys");
        Self(Source::new(name, &settings).expect("a valid source"))
    }

    pub fn webhook(&self, id: String, to: &str) -> Webhook {
        let body = Body::Text("493817".into());
        let sms = Sms { id: Some(id), from: FROM.into(), to: to.into(), body, ..Sms::default() };
        let request = self.0.compose(&sms, Time::now()).expect("we hold the secret");
        Webhook { path: format!("/in/{}", self.0.name()), request }
    }
}

/// One HTTP connection to the webhook port.
pub struct Caller(SendRequest<Full<Bytes>>);

impl Network {
    pub async fn call_from(&self, from: impl Into<IpAddr>) -> Result<Caller> {
        let socket = tokio::time::timeout(PATIENCE, self.connect(from.into(), PORT)).await??;
        let (requests, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Caller(requests))
    }
}

impl Caller {
    /// The status of the answer.
    pub async fn send(&mut self, webhook: &Webhook) -> Result<u16> {
        let mut request = http::Request::post(&webhook.path).header("host", "sms.example.com");
        for (name, value) in &webhook.request.headers {
            request = request.header(name, &value[..]);
        }
        let request = request.body(Full::new(webhook.request.body.clone()))?;
        let exchange = async {
            self.0.ready().await?;
            let answer = self.0.send_request(request).await?;
            let status = answer.status().as_u16();
            answer.collect().await.map(|_| status)
        };
        Ok(tokio::time::timeout(PATIENCE, exchange).await??)
    }
}
