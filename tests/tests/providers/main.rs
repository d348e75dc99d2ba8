//! Every provider's format, through the real binary.

mod identity;
mod kannel;
mod sources;
mod text;
mod vectors;

use iosor::message::{Body, RawRequest, Sms};
use iosor::providers::Source;
use iosor_tests::{FROM, Gateway, QueueKind, Setup, TO};
use serde_json::Value;

/// A gateway on the embedded queue, with these settings.
async fn start(settings: &str) -> Gateway {
    Setup::new(QueueKind::Embedded).settings(settings).start().await
}

/// Signs as the provider of a source with these settings would.
fn provider(settings: &str) -> Source {
    Source::new("sender", &toml::from_str(settings).unwrap()).unwrap()
}

fn sms(id: &str, body: Body) -> Sms {
    Sms { id: Some(id.into()), from: FROM.into(), to: TO.into(), body, ..Sms::default() }
}

fn get(query: &str) -> RawRequest {
    RawRequest { method: "GET".into(), query: query.into(), ..RawRequest::default() }
}

fn post(body: impl ToString) -> RawRequest {
    RawRequest { method: "POST".into(), body: body.to_string().into(), ..RawRequest::default() }
}

/// The one inbox row with that id.
#[track_caller]
fn row<'a>(rows: &'a [Value], id: &str) -> &'a Value {
    let found: Vec<_> = rows.iter().filter(|row| row["id"] == id).collect();
    assert_eq!(found.len(), 1, "rows with the id {id} among {rows:#?}");
    found[0]
}

/// What the admin API reports about a source.
async fn report(gateway: &Gateway, source: &str) -> Value {
    let answer = gateway.get("/v1/sources").await;
    let mut sources = answer["sources"].as_array().expect("a list of sources").iter();
    sources.find(|report| report["name"] == source).expect("that source").clone()
}
