//! The gateway's promises, kept by the real binary.

mod admission;
mod crashes;
mod limits;
mod operating;
mod refusals;
mod reloading;
mod twins;

use iosor::message::{Body, RawRequest, Sms, Time};
use iosor::providers::{Source, SourceSettings};
use iosor_tests::{FROM, Gateway, Setup, TO};

/// A gateway whose tenant `acme` holds [`TO`].
async fn start(setup: Setup) -> Gateway {
    let gateway = setup.start().await;
    gateway.add_tenant("acme", TO).await;
    gateway
}

fn twilio_keys(name: &str) -> String {
    format!(
        "provider = 'twilio'\nsecret = 'twilio-secret'\npublic_url = 'https://sms.example.com/in/{name}'\n"
    )
}

fn twilio_source(name: &str) -> String {
    format!("[sources.{name}]\n{}", twilio_keys(name))
}

/// Signed for the source that [`twilio_source`] sets up.
fn twilio_request(name: &str, id: &str, to: &str, text: &str) -> RawRequest {
    let settings: SourceSettings = toml::from_str(&twilio_keys(name)).unwrap();
    let body = Body::Text(text.into());
    let sms = Sms { id: Some(id.into()), from: FROM.into(), to: to.into(), body, ..Sms::default() };
    Source::new(name, &settings).unwrap().compose(&sms, Time::now()).unwrap()
}
