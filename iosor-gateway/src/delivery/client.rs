//! Sends one request and reduces whatever happens to an [`Answer`].

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use http::{HeaderValue, header};
use reqwest::{Request, Response, redirect};

use super::guard::Guard;
use super::resolver::Resolver;
use crate::message::Time;

/// An answer's body is read only so that its connection can be used again.
const MAX_DRAINED_BYTES: usize = 64 << 10;
const MAX_DRAIN_TIME: Duration = Duration::from_millis(250);
const IDLE_CONNECTION_TIME: Duration = Duration::from_secs(30);
const MAX_ERROR_CHARS: usize = 200;

#[derive(Clone, Debug)]
pub struct Answer {
    pub started_at: Time,
    pub duration: Duration,
    /// The status, or why there was none. Holds neither the URL nor anything from a body.
    pub status: Result<u16, String>,
    pub retry_after: Option<Duration>,
}

impl Answer {
    /// For a request that could not be made.
    pub fn unsent(why: String) -> Self {
        Self {
            started_at: Time::now(),
            duration: Duration::ZERO,
            status: Err(why),
            retry_after: None,
        }
    }

    pub fn is_success(&self) -> bool {
        matches!(self.status, Ok(200..300))
    }

    pub fn duration_ms(&self) -> u32 {
        self.duration.as_millis().try_into().unwrap_or(u32::MAX)
    }
}

pub struct Client {
    http: reqwest::Client,
    guard: Option<Guard>,
    timeout: Duration,
}

impl Client {
    pub fn new(guard: Option<Guard>, timeout: Duration) -> reqwest::Result<Self> {
        // Through a proxy or a redirect, a request would end up where the guard has not looked.
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .dns_resolver(Arc::new(Resolver::new(guard.clone())))
            .connect_timeout(timeout)
            .pool_idle_timeout(IDLE_CONNECTION_TIME)
            .user_agent(concat!("iosor/", env!("CARGO_PKG_VERSION")))
            .build()?;
        Ok(Self { http, guard, timeout })
    }

    pub fn request(&self, method: http::Method, url: url::Url) -> reqwest::RequestBuilder {
        self.http.request(method, url)
    }

    pub async fn send(&self, request: reqwest::RequestBuilder) -> Answer {
        let (started_at, started) = (Time::now(), Instant::now());
        let response = match request.build() {
            Ok(request) => self.execute(request).await,
            Err(error) => Err(root_cause(error)),
        };
        let duration = started.elapsed();
        let (status, retry_after) = match response {
            Ok(response) => {
                let status = response.status().as_u16();
                let header = response.headers().get(header::RETRY_AFTER);
                let retry_after = header.and_then(|value| retry_after(value, SystemTime::now()));
                tokio::time::timeout(MAX_DRAIN_TIME, drain(response)).await.ok();
                (Ok(status), retry_after)
            }
            Err(why) => (Err(why), None),
        };
        Answer { started_at, duration, status, retry_after }
    }

    async fn execute(&self, request: Request) -> Result<Response, String> {
        if let Some(guard) = &self.guard {
            guard.check_url(request.url()).map_err(|forbidden| forbidden.to_string())?;
        }
        match tokio::time::timeout(self.timeout, self.http.execute(request)).await {
            Ok(response) => response.map_err(root_cause),
            Err(_) => Err(format!("no answer within {:?} (delivery.timeout)", self.timeout)),
        }
    }
}

async fn drain(mut response: Response) {
    let mut drained_bytes = 0;
    while drained_bytes < MAX_DRAINED_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        drained_bytes += chunk.len();
    }
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    // A certificate's names can be in it, and those are the endpoint's to choose.
    cause.to_string().chars().filter(|char| !char.is_control()).take(MAX_ERROR_CHARS).collect()
}

/// Seconds, or a date.
fn retry_after(value: &HeaderValue, now: SystemTime) -> Option<Duration> {
    let text = value.to_str().ok()?;
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Fri, 01 Jan 2027 12:00:00 GMT").unwrap();
        let seconds = |text| retry_after(&HeaderValue::from_static(text), now).map(|d| d.as_secs());
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Fri, 01 Jan 2027 12:01:30 GMT"), Some(90));
        for useless in ["Fri, 01 Jan 2027 11:00:00 GMT", "-1", "soon", ""] {
            assert_eq!(seconds(useless), None, "{useless}");
        }
    }
}
