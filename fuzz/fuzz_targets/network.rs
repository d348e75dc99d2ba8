//! What is read before any request is authenticated: frames, PROXY headers, `X-Forwarded-For`.

#![no_main]

use std::net::IpAddr;
use std::ops::Deref;
use std::sync::LazyLock;

use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue};
use iosor::listener::{ListenSettings, forwarded_client, read_proxy_header};
use iosor_common::{
    Address, Bucket, Budget, Host, Policy, Range, Reason, Segment, Socket, SourceBuckets, decide,
};

static SETTINGS: LazyLock<ListenSettings> = LazyLock::new(|| ListenSettings {
    trusted_proxies: vec!["10.0.0.0/8".parse().unwrap()],
    ..ListenSettings::default()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    frame(input);
    forwarded_for(input);
    proxy_header(input);
    // The fuzzer would take long to guess the signature.
    proxy_header(&[b"\r\n\r\n\0\r\nQUIT\n", input].concat());
});

fn frame(frame: &[u8]) {
    let policy = Policy { port: 8080, ..Policy::default() };
    let (reason, sender) = decide(frame, &policy, &EmptyHost::default());
    // Once a header has been read whole, what follows it cannot change the verdict.
    if matches!(reason, Reason::UnknownSyn | Reason::Connection) {
        let padded = [frame, &[0xff; 64]].concat();
        assert_eq!(decide(&padded[..], &policy, &EmptyHost::default()), (reason, sender));
    }
}

fn forwarded_for(line: &[u8]) {
    let client = |nearest: [u8; 4], ending: &[u8]| {
        let value = HeaderValue::from_bytes(&[line, ending].concat()).ok()?;
        let headers = HeaderMap::from_iter([("x-forwarded-for".parse().unwrap(), value)]);
        Some(forwarded_client(nearest.into(), &headers, &SETTINGS))
    };
    let (proxy, stranger) = ([10, 0, 0, 1], [192, 0, 2, 1]);
    if client(proxy, b"").is_some() {
        // Nothing that a client writes can hide it.
        assert_eq!(client(stranger, b""), Some(IpAddr::from(stranger)));
        assert_eq!(client(proxy, b", 192.0.2.1"), Some(IpAddr::from(stranger)));
    }
}

fn proxy_header(input: &[u8]) {
    let mut unread = input;
    if read_proxy_header(&mut unread).now_or_never().unwrap().is_ok() {
        let stated_bytes = 16 + usize::from(u16::from_be_bytes([input[14], input[15]]));
        assert_eq!(input.len() - unread.len(), stated_bytes);
    }
}

/// Knows no address, and has a connection for every segment.
#[derive(Default)]
struct EmptyHost {
    budget: Bucket,
    source: SourceBuckets,
}

impl Host for EmptyHost {
    fn now_ns(&self) -> u64 {
        1
    }

    fn range(&self, _: &Address) -> Range {
        Range::Unlisted
    }

    fn learned_until_ns(&self, _: &Address) -> u64 {
        0
    }

    fn is_nonessential(&self, port: u16) -> bool {
        port == 53
    }

    fn budget(&self, _: Budget) -> Option<&Bucket> {
        Some(&self.budget)
    }

    fn source(&self, _: Address) -> Option<impl Deref<Target = SourceBuckets>> {
        Some(&self.source)
    }

    fn add_source(&self, _: Address) {}

    fn socket(&self, _: &Segment) -> Socket {
        Socket::Connection
    }
}
