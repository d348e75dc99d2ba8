//! Tests of [`Source`] as its callers use it. `tests/tests/providers` has those of the binary.

mod forwarding;
mod limits;
mod mapping;
mod payloads;
mod round_trip;
mod settings;
mod signatures;

use std::net::{IpAddr, Ipv4Addr};

use serde_json::{Value, json};

use super::*;
use crate::message::{Body, RawRequest, Sms, Time};

const NOW: Time = Time::from_secs(1_798_804_800);
const URL: &str = "https://sms.example.com/in/main";
/// In base64, which suits every provider.
const SECRET: &str = "Y3VycmVudC1zZWNyZXQtZm9yLXRoZS10ZXN0cw==";
const CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

fn try_source(settings: Value) -> Result<Source, Vec<String>> {
    Source::new("main", &serde_json::from_value(settings).unwrap())
}

fn source(settings: Value) -> Source {
    try_source(settings).unwrap()
}

fn open(provider: &str) -> Source {
    source(json!({"provider": provider, "open": true}))
}

fn signed(provider: &str) -> Source {
    source(json!({"provider": provider, "secret": SECRET, "public_url": URL}))
}

fn sms(text: &str) -> Sms {
    Sms {
        id: Some("m-1".into()),
        from: "+12025550143".into(),
        to: "+12025550100".into(),
        body: Body::Text(text.into()),
        ..Sms::default()
    }
}

fn post(body: impl ToString) -> RawRequest {
    RawRequest { method: "POST".into(), body: body.to_string().into(), ..RawRequest::default() }
}

fn get(query: &str) -> RawRequest {
    RawRequest { method: "GET".into(), query: query.into(), ..RawRequest::default() }
}

fn receive<T>(raw: &RawRequest, then: impl FnOnce(&Request) -> T) -> T {
    then(&Request::new(&request_parts(raw, "/in/main").unwrap(), &raw.body))
}

fn verify_at(source: &Source, raw: &RawRequest, now: Time) -> Result<(), &'static str> {
    receive(raw, |request| source.verify(request, CLIENT, now)).map_err(|why| why.reason())
}

fn verify(source: &Source, raw: &RawRequest) -> Result<(), &'static str> {
    verify_at(source, raw, NOW)
}

fn parse(source: &Source, raw: &RawRequest) -> Result<Vec<Content>, ParseError> {
    let items = receive(raw, |request| source.parse(request))?;
    Ok(items.into_iter().map(|item| item.content).collect())
}

fn messages(source: &Source, raw: &RawRequest) -> Vec<Sms> {
    let message = |content| match content {
        Content::Message(sms) => sms,
        event => panic!("{event:?} is no message"),
    };
    parse(source, raw).unwrap().into_iter().map(message).collect()
}

fn message(source: &Source, raw: &RawRequest) -> Sms {
    let [only] = messages(source, raw).try_into().unwrap();
    only
}

fn event(source: &Source, raw: &RawRequest) -> (EventKind, bytes::Bytes) {
    match &parse(source, raw).unwrap()[..] {
        [Content::Event { kind, identity }] => (*kind, identity.clone()),
        other => panic!("{other:?} is not one event"),
    }
}
