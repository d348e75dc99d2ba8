use std::time::Duration;

use super::*;

fn each_alone(source: &Source, raw: &RawRequest) -> Vec<RawRequest> {
    receive(raw, |request| {
        let items = source.parse(request).unwrap();
        items.iter().map(|item| source.raw_request(request, item)).collect()
    })
}

#[test]
fn a_single_message_is_forwarded_as_it_came_without_its_connections_headers() {
    let source = signed("twilio");
    let sent = source.compose(&sms("a"), NOW).unwrap();
    let mut received = sent.clone();
    received.set_header("connection", "keep-alive");
    received.set_header("content-length", "1");
    assert_eq!(each_alone(&source, &received), [sent]);
}

#[test]
fn a_batch_is_forwarded_item_by_item_in_its_own_format() {
    let [a, b] = ["a", "b"].map(|text| format!(r#"{{"from":"1", "to":"2","text":"{text}"}}"#));
    let enveloped = source(json!({"provider": "generic", "open": true, "mapping": {"items": "l"}}));
    for (source, batch, second) in [
        (open("generic"), format!(" [{a}, {b}]"), format!(" [{b}]")),
        (enveloped, format!(r#"{{"l":[{a},{b}],"v":1}}"#), format!(r#"{{"l":[{b}],"v":1}}"#)),
        (
            open("infobip"),
            format!(r#"{{"results":[{a},{b}],"messageCount":2,"pendingMessageCount":7}}"#),
            format!(r#"{{"results":[{b}],"messageCount":1,"pendingMessageCount":0}}"#),
        ),
    ] {
        let mut raw = post(batch);
        raw.set_header("idempotency-key", "k");
        let forwarded = each_alone(&source, &raw);
        assert_eq!((forwarded.len(), &forwarded[1].body[..]), (2, second.as_bytes()));
        assert_eq!(forwarded[1].header("idempotency-key"), Some(&b"k/1"[..]));
    }
}

#[test]
fn a_signature_that_expires_is_renewed_for_forwarding() {
    let later = NOW + Duration::from_hours(5);
    for provider in ["bird", "standard-webhooks", "messagebird"] {
        let source = signed(provider);
        let first = source.compose(&sms("a"), NOW).unwrap();
        assert_eq!(verify_at(&source, &first, later), Err("timestamp"));
        let mut renewed = first.clone();
        source.refresh(&mut renewed, later);
        assert_eq!(verify_at(&source, &renewed, later), Ok(()));
        assert_eq!(renewed.header("webhook-id"), first.header("webhook-id"));
        assert_eq!((renewed.query, renewed.body), (first.query, first.body));
    }
}

#[test]
fn vonage_is_signed_again_only_once_it_is_old() {
    let source = signed("vonage-sms");
    let fields = "msisdn=1&to=2&messageId=3&text=a";
    for mut raw in [get(fields), post(fields), post(json!({"msisdn": "1", "to": "2", "text": "a"}))]
    {
        source.sign(&mut raw, NOW).unwrap();
        let first = raw.clone();
        source.refresh(&mut raw, NOW + Duration::from_secs(5));
        assert_eq!(raw, first);
        let later = NOW + Duration::from_hours(1);
        source.refresh(&mut raw, later);
        assert!(format!("{raw:?}").contains(&later.secs().to_string()));
        assert_eq!(verify(&source, &raw), Ok(()));
        assert_eq!(message(&source, &raw), message(&source, &first));
    }
}

#[test]
fn the_reference_library_accepts_a_renewed_standard_signature() {
    let source = signed("bird");
    let mut raw = source.compose(&sms("a"), Time::from_secs(0)).unwrap();
    source.refresh(&mut raw, Time::now());
    let headers = request_parts(&raw, "/").unwrap().headers;
    standardwebhooks::Webhook::new(SECRET).unwrap().verify(&raw.body, &headers).unwrap();
}

#[test]
fn a_logged_request_holds_no_credentials() {
    let source = source(json!({"provider": "plivo", "open": true}));
    let mut raw = get("a=1&token=hidden&%74oken=hidden&b=%FF");
    for header in ["authorization", "cookie", "x-plivo-signature-ma-v2"] {
        raw.set_header(header, "hidden");
    }
    source.redact(&mut raw);
    assert_eq!(raw, get("a=1&b=%FF"));
}
