//! Addresses a provider's request to the application, as a reverse proxy would.

use bytes::Bytes;
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use url::{Position, Url};

use crate::message::{Key, RawRequest};

const FORWARDED_HOST: &str = "x-forwarded-host";
const FORWARDED_PROTO: &str = "x-forwarded-proto";

pub struct Head {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
}

/// `public_urls` are those that the provider calls and signs.
pub fn address(
    original: RawRequest,
    key: Key,
    target: &Url,
    public_urls: &[Url],
) -> Result<(Head, Bytes), http::Error> {
    let mut headers = HeaderMap::with_capacity(original.headers.len() + 4);
    for (name, value) in original.headers {
        headers.append(HeaderName::try_from(name)?, value.try_into()?);
    }
    headers.insert("iosor-key", key.to_string().try_into()?);

    // An application rebuilds the signed URL from these.
    let called = headers.get(FORWARDED_HOST).or(headers.get(header::HOST));
    let was_called = |url: &&Url| called.is_some_and(|host| host == authority(url));
    if let Some(public) = public_urls.iter().find(was_called).or(public_urls.first()) {
        let host = HeaderValue::try_from(authority(public))?;
        headers.insert(FORWARDED_PROTO, public.scheme().try_into()?);
        headers.insert(FORWARDED_HOST, host.clone());
        headers.insert(header::HOST, host);
    }
    // Over TLS, the host must be the one in the certificate. Without a public URL, it is ours.
    if target.scheme() == "https" || public_urls.is_empty() {
        headers.remove(header::HOST);
    }

    let mut url = target.clone();
    if !original.query.is_empty() {
        let own = target.query().map(|own| format!("{own}&")).unwrap_or_default();
        url.set_query(Some(&(own + &original.query)));
    }
    Ok((Head { method: original.method.parse()?, url, headers }, original.body))
}

fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forward(target: &str, host: &str, public_urls: &[&str]) -> Head {
        let headers = [("host", host), ("iosor-key", "forged"), ("x-a", "1"), ("x-a", "2")];
        let original = RawRequest {
            method: "GET".into(),
            query: "Body=a+b%00%E9".into(),
            headers: headers.map(|(name, value)| (name.into(), value.into())).into(),
            body: Bytes::new(),
        };
        let public_urls: Vec<Url> = public_urls.iter().map(|url| url.parse().unwrap()).collect();
        address(original, Key([1; 16]), &target.parse().unwrap(), &public_urls).unwrap().0
    }

    #[test]
    fn method_query_and_headers_pass_as_they_came() {
        let head = forward("http://app:8000/sms?via=edge", "edge", &[]);
        assert_eq!(head.method, Method::GET);
        assert_eq!(head.url.as_str(), "http://app:8000/sms?via=edge&Body=a+b%00%E9");
        assert_eq!(head.headers.get_all("x-a").iter().collect::<Vec<_>>(), ["1", "2"]);
        assert_eq!(
            head.headers.get_all("iosor-key").iter().collect::<Vec<_>>(),
            [&"01".repeat(16)]
        );
    }

    #[test]
    fn the_application_is_told_the_public_url_and_never_a_host_that_the_caller_chose() {
        let public = ["https://a.example/sms", "https://b.example:8443/sms"];
        for (called, told) in [("b.example:8443", "b.example:8443"), ("c.example", "a.example")] {
            let headers = forward("http://app/sms", called, &public).headers;
            assert_eq!([&headers["host"], &headers[FORWARDED_HOST]], [told, told]);
            assert_eq!(headers[FORWARDED_PROTO], "https");
        }
        assert!(!forward("https://app/sms", "a.example", &public).headers.contains_key("host"));
    }
}
