//! For each provider: any message, signed, comes back the same, and no signed byte can change.

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signer, SigningKey};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::message::Part;

/// What a format has room for, besides id, numbers and text.
#[derive(Clone, Copy, PartialEq)]
enum Carries {
    Time,
    Media,
    Binary,
    Parts,
}
use Carries::{Binary, Media, Parts, Time as SentAt};

/// The bytes of a request that its authentication covers.
#[derive(Clone, Copy, Debug)]
enum Covered {
    Content,
    Query,
    Token,
    Header(&'static str),
}
use Covered::{Content as Payload, Header, Query, Token};

fn any_sms(carries: &'static [Carries]) -> impl Strategy<Value = Sms> {
    let address = || prop_oneof!["\\+[1-9][0-9]{8,14}", "[0-9]{4,6}", "[A-Z][A-Za-z &]{1,8}[a-z]"];
    let text = vec(any::<char>(), 0..40).prop_map(|text| Body::Text(text.into_iter().collect()));
    let binary = proptest::option::weighted(0.3, vec(any::<u8>(), 0..40).prop_map(Body::Binary));
    let part = proptest::option::of(("[0-9]{1,3}", 1..=2_u16, 2..=255_u16));
    let extras =
        (0..4_000_000_000_i64, vec("https://media\\.example\\.com/[a-z&=?]{1,9}", 0..3), part);
    ("[!-~]{1,40}", address(), address(), text, binary, extras).prop_map(
        |(id, from, to, text, binary, (seconds, media, part))| {
            let binary = binary.filter(|_| carries.contains(&Binary));
            let part = part.filter(|_| carries.contains(&Parts));
            Sms {
                id: Some(id),
                from,
                to,
                media: if carries.contains(&Media) && binary.is_none() { media } else { vec![] },
                body: binary.unwrap_or(text),
                part: part.map(|(reference, index, total)| Part { reference, index, total }),
                udh: Vec::new(),
                sent_at: carries.contains(&SentAt).then(|| Time::from_secs(seconds)),
            }
        },
    )
}

/// Every copy of `raw` in which one covered byte has one bit flipped.
fn alterations(raw: &RawRequest, covered: Covered, bit: u8) -> Vec<RawRequest> {
    let (bytes, start) = match covered {
        Payload => (&raw.body[..], 0),
        Query => (raw.query.as_bytes(), 0),
        Token => (raw.query.as_bytes(), raw.query.rfind("token=").unwrap()),
        Header(name) => (raw.header(name).unwrap(), 0),
    };
    assert!(start < bytes.len(), "{covered:?} is empty");
    let alter = |position: usize| {
        let (mut altered, mut bytes) = (raw.clone(), bytes.to_vec());
        bytes[position] ^= 1 << bit;
        match covered {
            Payload => altered.body = bytes.into(),
            Query | Token => altered.query = String::from_utf8(bytes).unwrap(),
            Header(name) => altered.set_header(name, bytes),
        }
        altered
    };
    // What HTTP cannot carry never gets as far as a source.
    (start..bytes.len()).map(alter).filter(|raw| request_parts(raw, "/").is_ok()).collect()
}

fn check(source: &Source, carries: &'static [Carries], covered: &[Covered]) {
    check_with(source, carries, covered, |sms| source.compose(sms, NOW).unwrap());
}

fn check_with(
    source: &Source,
    carries: &'static [Carries],
    covered: &[Covered],
    compose: impl Fn(&Sms) -> RawRequest,
) {
    let runner = |cases| {
        let rng_seed = RngSeed::Fixed(1);
        TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
    };
    let round_trip = runner(200).run(&any_sms(carries), |sms| {
        let raw = compose(&sms);
        prop_assert_eq!(verify(source, &raw), Ok(()));
        prop_assert_eq!(message(source, &raw), sms);
        Ok(())
    });
    round_trip.unwrap();
    // Higher bits would also change the case of a hexadecimal digit, which means the same.
    let tampering = runner(4).run(&(any_sms(carries), 0..3_u8), |(sms, bit)| {
        let raw = compose(&sms);
        for altered in covered.iter().flat_map(|covered| alterations(&raw, *covered, bit)) {
            prop_assert!(verify(source, &altered).is_err(), "accepted {altered:?}");
        }
        Ok(())
    });
    tampering.unwrap();
}

fn with_token(provider: &str) -> Source {
    source(json!({"provider": provider, "token": "token-1"}))
}

fn with_login(provider: &str) -> Source {
    source(json!({"provider": provider, "username": "user", "password": "pass:word"}))
}

const STANDARD_WEBHOOKS: [Covered; 4] =
    [Payload, Header("webhook-id"), Header("webhook-timestamp"), Header("webhook-signature")];

#[test]
fn generic() {
    check(&with_token("generic"), &[SentAt, Media, Parts], &[Header("authorization")]);
}

#[test]
fn mapped_generic() {
    let mapping = json!({
        "items": "payload.list", "id": "header:x-id", "from": "peer.number", "to": "query:to",
        "text": "content.0.text", "type": "kind", "message_types": "mo",
    });
    let source = source(json!({"provider": "generic", "token": "t", "mapping": mapping}));
    check_with(&source, &[SentAt, Media], &[Header("authorization")], |sms| {
        // One id for a whole list would get each item's position added.
        let mut raw = source.compose(sms, NOW).unwrap();
        let mut body: Value = serde_json::from_slice(&raw.body).unwrap();
        body["payload"]["list"] = body["payload"]["list"][0].take();
        raw.body = body.to_string().into();
        raw
    });
}

#[test]
fn bandwidth() {
    check(&with_login("bandwidth"), &[SentAt, Media], &[Header("authorization")]);
}

#[test]
fn bird() {
    check(&signed("bird"), &[SentAt], &STANDARD_WEBHOOKS);
}

#[test]
fn infobip() {
    check(&with_login("infobip"), &[SentAt], &[Header("authorization")]);
}

#[test]
fn jasmin() {
    check(&with_token("jasmin"), &[Binary], &[Token]);
}

#[test]
fn kannel() {
    check(&with_token("kannel"), &[SentAt, Binary], &[Token]);
}

#[test]
fn messagebird() {
    check(&signed("messagebird"), &[SentAt], &[Query, Header("messagebird-signature-jwt")]);
}

#[test]
fn plivo_v2() {
    let covered = [Header("x-plivo-signature-v2"), Header("x-plivo-signature-v2-nonce")];
    check(&signed("plivo"), &[Media], &covered);
}

#[test]
fn plivo_v3() {
    let settings = json!({"provider": "plivo", "scheme": "v3", "secret": "s", "public_url": URL});
    let covered = [Payload, Header("x-plivo-signature-v3"), Header("x-plivo-signature-v3-nonce")];
    check(&source(settings), &[Media], &covered);
}

#[test]
fn sinch() {
    let covered = [
        Payload,
        Header("x-sinch-webhook-signature"),
        Header("x-sinch-webhook-signature-nonce"),
        Header("x-sinch-webhook-signature-timestamp"),
    ];
    check(&signed("sinch"), &[SentAt, Media, Binary], &covered);
}

#[test]
fn standard_webhooks() {
    check(&signed("standard-webhooks"), &[SentAt, Media, Parts], &STANDARD_WEBHOOKS);
}

#[test]
fn telnyx() {
    let [previous, current] = [1, 2].map(|seed| SigningKey::from_bytes(&[seed; 32]));
    let public = |key: &SigningKey| BASE64_STANDARD.encode(key.verifying_key());
    let source = source(json!({
        "provider": "telnyx", "public_key": public(&current), "previous_public_key": public(&previous),
    }));
    assert_eq!(source.compose(&sms("a"), NOW), Err(CannotCompose::NoPrivateKey));
    let covered = [Payload, Header("telnyx-timestamp"), Header("telnyx-signature-ed25519")];
    check_with(&source, &[SentAt, Media], &covered, |sms| {
        let mut raw = source.draft(sms, NOW).unwrap();
        let key = if raw.body.len().is_multiple_of(2) { &current } else { &previous };
        let signature = key.sign(&[format!("{}|", NOW.secs()).as_bytes(), &raw.body].concat());
        raw.set_header("telnyx-timestamp", NOW.secs().to_string());
        raw.set_header("telnyx-signature-ed25519", BASE64_STANDARD.encode(signature.to_bytes()));
        raw
    });
}

#[test]
fn twilio() {
    check(&signed("twilio"), &[Media], &[Payload, Header("x-twilio-signature")]);
}

#[test]
fn vonage_messages() {
    check(&signed("vonage-messages"), &[SentAt, Media], &[Payload, Header("authorization")]);
}

#[test]
fn vonage_sms() {
    for algorithm in ["md5hash", "md5", "sha1", "sha256", "sha512"] {
        let settings = json!({"provider": "vonage-sms", "secret": "s", "algorithm": algorithm});
        check(&source(settings), &[SentAt, Binary, Parts], &[Payload]);
    }
}
