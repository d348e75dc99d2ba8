use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::StatusCode;

use super::*;
use crate::providers::wire::jwt::{HS256, HS384, HS512, Jwt, unverified_claims};
use crate::secret::Secret;

fn rejection(source: &Source, raw: &RawRequest) -> Rejection {
    receive(raw, |request| source.verify(request, CLIENT, NOW)).unwrap_err()
}

fn twilio_at(public_url: Value) -> Source {
    source(json!({"provider": "twilio", "secret": SECRET, "public_url": public_url}))
}

#[test]
fn twilio_may_sign_any_public_url_with_or_without_its_port() {
    let source = twilio_at(json!([URL, "http://[2001:db8::1]:8080/b#rc=3"]));
    for (called, accepted) in [
        (URL, true),
        ("https://sms.example.com:443/in/main", true),
        ("http://[2001:db8::1]:8080/b", true),
        ("http://[2001:db8::1]/b", true),
        ("http://sms.example.com/in/main", false),
        ("https://sms.example.com:8443/in/main", false),
        ("https://sms.example.com/in/other", false),
    ] {
        let raw = twilio_at(called.into()).compose(&sms("a"), NOW).unwrap();
        assert_eq!(verify(&source, &raw).is_ok(), accepted, "{called}");
    }
}

#[test]
fn a_signed_get_does_not_vouch_for_a_body() {
    let plivo = json!({"provider": "plivo", "scheme": "v3", "secret": "s", "public_url": URL});
    for source in [signed("twilio"), signed("messagebird"), signed("vonage-sms"), source(plivo)] {
        let mut raw = get("a=1");
        source.sign(&mut raw, NOW).unwrap();
        assert_eq!(verify(&source, &raw), Ok(()));
        for body in ["From=1&To=2&Body=x", r#"{"From":"1","To":"2","Body":"x"}"#] {
            raw.body = body.into();
            assert!(verify(&source, &raw).is_err(), "{} took {body}", source.provider());
        }
    }
}

#[test]
fn plivo_v3_does_not_fall_back_to_v2() {
    let v3 = json!({"provider": "plivo", "scheme": "v3", "secret": SECRET, "public_url": URL});
    let raw = signed("plivo").compose(&sms("a"), NOW).unwrap();
    assert_eq!(verify(&source(v3), &raw), Err("missing"));
}

#[test]
fn vonage_fields_cannot_be_repeated_or_merged_under_one_signature() {
    let source = signed("vonage-sms");
    let mut raw = get("messageId=1&msisdn=2&text=hi&to=3");
    source.sign(&mut raw, NOW).unwrap();
    let with_query = |query: String| verify(&source, &get(&query));
    // Blank values need not be signed.
    assert_eq!(with_query(format!("keyword=&{}", raw.query)), Ok(()));
    assert_eq!(with_query(format!("text=&{}", raw.query)), Err("bad_signature"));
    let merged = raw.query.replace("messageId=1&msisdn=2", "messageId%3D1%26msisdn=2");
    assert_eq!(with_query(merged), Err("bad_signature"));
}

#[test]
fn a_token_needs_a_known_algorithm_and_every_claim() {
    const HEADER: &str = "messagebird-signature-jwt";
    let source = signed("messagebird");
    let raw = source.compose(&sms("a"), NOW).unwrap();
    let claims = unverified_claims(raw.header(HEADER).unwrap()).unwrap();
    let with_token = |token: String| {
        let mut raw = raw.clone();
        raw.set_header(HEADER, token);
        verify(&source, &raw)
    };
    let signer = |algorithm| Jwt::new(&[algorithm], &[Secret::new(SECRET)]);
    for algorithm in [HS256, HS384, HS512] {
        assert_eq!(with_token(signer(algorithm).sign(&claims.clone().into())), Ok(()));
    }
    for claim in ["iss", "nbf", "exp", "url_hash"] {
        let mut claims = claims.clone();
        claims.remove(claim).unwrap();
        assert!(with_token(signer(HS256).sign(&claims.into())).is_err(), "without {claim}");
    }
    let encode = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let unsigned = format!("{}.{}.", encode(json!({"alg": "none"})), encode(claims.into()));
    assert_eq!(with_token(unsigned), Err("bad_signature"));
}

#[test]
fn a_vonage_token_without_a_body_hash_authorises_nothing() {
    let source = signed("vonage-messages");
    let mut raw = source.draft(&sms("a"), NOW).unwrap();
    let token = Jwt::new(&[HS256], &[Secret::new(SECRET)]).sign(&json!({"iss": "Vonage"}));
    raw.set_header("authorization", format!("Bearer {token}"));
    assert_eq!(verify(&source, &raw), Err("body_hash"));
}

#[test]
fn standard_webhooks_allow_five_minutes_either_way() {
    let source = signed("bird");
    let raw = source.compose(&sms("a"), NOW).unwrap();
    for (seconds, verdict) in [(300, Ok(())), (301, Err("timestamp"))] {
        let apart = Duration::from_secs(seconds);
        assert_eq!(verify_at(&source, &raw, NOW + apart), verdict);
        assert_eq!(verify_at(&source, &raw, NOW - apart), verdict);
    }
}

#[test]
fn a_wrong_secret_loses_nothing_where_a_4xx_would_be_final() {
    for provider in ["sinch", "vonage-sms", "vonage-messages"] {
        let status = rejection(&signed(provider), &post("{}")).status();
        assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE);
    }
    assert_eq!(rejection(&signed("twilio"), &post("")).status(), StatusCode::FORBIDDEN);
}

#[test]
fn only_bandwidths_first_request_is_a_routine_challenge() {
    let with = |provider, password| {
        source(json!({"provider": provider, "username": "u", "password": password}))
    };
    let first = rejection(&with("bandwidth", "p"), &post("[]"));
    assert!(first.is_routine_challenge());
    assert_eq!(first.challenge().unwrap(), "Basic realm=\"iosor\"");
    let wrong = with("bandwidth", "other").compose(&sms("a"), NOW).unwrap();
    assert!(!rejection(&with("bandwidth", "p"), &wrong).is_routine_challenge());
    assert!(!rejection(&with("infobip", "p"), &post("{}")).is_routine_challenge());
}

/// The signatures were computed by Twilio's Python library, version 9.14.1.
#[test]
fn twilio_json_and_repeated_fields_verify_as_in_its_library() {
    let source = source(json!({"provider": "twilio", "secret": "s", "public_url": URL}));
    let mut repeated = post("b=2&B=+x+&b=1&b=2&e=");
    repeated.set_header("x-twilio-signature", "ILjRogHPTHxbEknTeIFoLnutAwQ=");
    assert_eq!(verify(&source, &repeated), Ok(()));

    let mut json = post(r#"{"MessageSid":"1","From":"2","To":"3","Body":"a"}"#);
    json.query =
        "bodySHA256=0b336bafcc171cb8d3be20fdf42074b4419060c69e67db697271f85141cecff7".into();
    json.set_header("x-twilio-signature", "dasYlmZAsAayzFrTn7SwtN3RRtE=");
    assert_eq!(verify(&source, &json), Ok(()));
    json.body = r#"{"MessageSid":"1","From":"2","To":"3","Body":"b"}"#.into();
    assert_eq!(verify(&source, &json), Err("body_hash"));
}

/// The signatures were computed by Plivo's Python library, version 4.64.0.
#[test]
fn plivo_v3_queries_and_repeated_fields_verify_as_in_its_library() {
    let url = "https://sms.example.com/in/caf%C3%A9";
    let source =
        source(json!({"provider": "plivo", "scheme": "v3", "secret": "s", "public_url": url}));
    for (query, body, signature) in [
        ("To=3&Text=%C3%A9+a&From=2&e=&To=1", "", "u4Gp6M0+0WVP8jjIh6wrJXpBEeGzhyJVeeWwhNEeBEc="),
        ("", "", "fYMZAQA/XEC429INO2tECBck/iLmnQCX8uyco0swgyU="),
        ("z=2&z=1", "b=2&b=1&a=", "YTjkpg7EpjE4IMgD+xsJlAhrb2+NaPvOnfBB5KI/5+4="),
    ] {
        let mut raw = RawRequest { query: query.into(), ..post(body) };
        raw.set_header("x-plivo-signature-ma-v3", format!("b3RoZXI=,{signature}"));
        raw.set_header("x-plivo-signature-v3-nonce", "7");
        assert_eq!(verify(&source, &raw), Ok(()), "{query}");
    }
}
