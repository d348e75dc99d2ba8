//! Every provider's verifier and parser, on any request.
//!
//! The input is a query, a line break, header lines, an empty line and a body.

#![no_main]

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use iosor::message::{RawRequest, Time};
use iosor::providers::{self, Content, Items, ParseError, Request, Source};
use serde_json::{Value, json};

const NOW: Time = Time::from_secs(1_798_804_800);
/// That of the vectors.
const PUBLIC_KEY: &str = "xTAPCc33obQwH/Z2H0mKipfwymJ2Y2dEjtgHXbR+Hew=";
/// No seed is signed with it.
const SECRET: &str = "ZnV6emluZw==";

static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| {
    let credentials = |provider| match provider {
        "generic" | "kannel" | "jasmin" => json!({"provider": provider, "token": SECRET}),
        "bandwidth" | "infobip" => {
            json!({"provider": provider, "username": "u", "password": SECRET})
        }
        "telnyx" => json!({"provider": provider, "public_key": PUBLIC_KEY}),
        _ => json!({"provider": provider, "secret": SECRET}),
    };
    let mapping =
        json!({"items": "results", "id": "query:id", "type": "type", "message_types": "sms"});
    let variants = [
        json!({"provider": "plivo", "scheme": "v3", "secret": SECRET}),
        json!({"provider": "generic", "token": SECRET, "mapping": mapping}),
    ];
    let source = |mut settings: Value| {
        settings["public_url"] = "https://sms.example.com/in/fuzz".into();
        Source::new("fuzz", &serde_json::from_value(settings).unwrap()).unwrap()
    };
    providers::names().map(credentials).chain(variants).map(source).collect()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(raw) = request(input) else { return };
    let Ok(parts) = providers::request_parts(&raw, "/") else { return };
    let request = Request::new(&parts, &raw.body);
    for source in &*SOURCES {
        // A signature costs Telnyx as much as all the others together, and adds no code of ours.
        let now = if source.provider() == "telnyx" { Time::default() } else { NOW };
        assert!(source.verify(&request, Ipv4Addr::LOCALHOST.into(), now).is_err(), "forged");
        let Ok(items) = source.parse(&request) else { continue };
        for item in items.iter().take(3) {
            let mut alone = source.raw_request(&request, item);
            let again =
                parse(source, &alone).expect("an item alone is as readable as in its batch");
            assert_eq!(again.len(), 1);
            assert_eq!(without_id(&again[0].content), without_id(&item.content));
            source.refresh(&mut alone, NOW);
            source.redact(&mut alone);
        }
    }
});

fn request(input: &[u8]) -> Option<RawRequest> {
    let head_bytes = input.windows(2).position(|pair| pair == b"\n\n")?;
    let mut lines = input[..head_bytes].split(|byte| *byte == b'\n');
    let query = String::from_utf8(lines.next()?.to_vec()).ok()?;
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
        Some((String::from_utf8(name.to_vec()).ok()?, value[1..].to_vec()))
    };
    let headers = lines.map(header).collect::<Option<_>>()?;
    let body = input[head_bytes + 2..].to_vec().into();
    Some(RawRequest { method: "POST".into(), query, headers, body })
}

fn parse(source: &Source, raw: &RawRequest) -> Result<Items, ParseError> {
    source.parse(&Request::new(&providers::request_parts(raw, "/").unwrap(), &raw.body))
}

/// An id that a whole batch shares has the item's position in it.
fn without_id(content: &Content) -> Content {
    match content.clone() {
        Content::Message(sms) => Content::Message(iosor::message::Sms { id: None, ..sms }),
        Content::Event { kind, .. } => Content::Event { kind, identity: Default::default() },
    }
}
