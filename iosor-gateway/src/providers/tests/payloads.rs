use super::*;
use crate::message::{Charset, Part};

#[test]
fn jasmin_reads_each_data_coding_as_a_byte_or_a_number() {
    let text = |text: &str| Body::Text(text.into());
    for (charset, coding, binary, body) in [
        (None, "", "00011b65", text("@£€")),
        (None, "&coding=%F0", "00", text("@")),
        (None, "&coding=0", "e9", Body::Undecodable(Charset::Gsm, vec![0xe9])),
        (Some("latin1"), "&coding=%00", "40e9", text("@é")),
        (None, "&coding=%03", "e900", text("é\0")),
        (None, "&coding=8", "006100e9", text("aé")),
        (None, "&coding=%18", "006100e9", text("aé")),
        (None, "&coding=2", "61", Body::Binary(vec![0x61])),
    ] {
        let source = source(json!({"provider": "jasmin", "open": true, "charset": charset}));
        let raw = get(&format!("id=1&from=2&to=3&content=&binary={binary}{coding}"));
        assert_eq!(message(&source, &raw).body, body, "{coding}");
    }
}

#[test]
fn a_user_data_header_gives_the_place_in_a_long_message() {
    let part =
        |reference: &str, index, total| Some(Part { reference: reference.into(), index, total });
    for (udh, expected) in [
        ("%05%00%03%14%03%02", part("20", 2, 3)),
        ("%0C%05%04%0B%84%23%F0%08%04%01%00%02%01", part("256", 1, 2)),
        ("%05%00%03%14%03%04", None),
        ("%05%00%03%14%03%00", None),
        ("%05%00%03%14%01%01", None),
        ("%05%00%09%14", None),
    ] {
        let sms = message(&open("kannel"), &get(&format!("from=1&to=2&text=a&udh={udh}")));
        assert_eq!(sms.part, expected, "{udh}");
    }
}

#[test]
fn half_a_surrogate_pair_in_json_is_kept_for_joining() {
    let raw = post(r#"{"msisdn":"1","to":"2","messageId":"3","text":"é\ud83d"}"#);
    let half = Body::Undecodable(Charset::Utf16Be, vec![0x00, 0xe9, 0xd8, 0x3d]);
    assert_eq!(message(&open("vonage-sms"), &raw).body, half);
    let whole = post(r#"{"from":"1","to":"2","text":"\ud83d\udc4d\u0000"}"#);
    assert_eq!(message(&open("generic"), &whole).body, Body::Text("👍\0".into()));
}

#[test]
fn an_id_that_is_a_long_number_keeps_every_digit() {
    let raw =
        post(r#"{"id":123456789012345678901234567891,"from":12025550143,"to":"2","text":""}"#);
    let sms = message(&open("generic"), &raw);
    assert_eq!(sms.id.as_deref(), Some("123456789012345678901234567891"));
    assert_eq!(sms.from, "+12025550143");
}

#[test]
fn a_blank_id_is_a_missing_one() {
    for id in [json!(""), json!(" "), Value::Null] {
        let raw = post(json!({"id": id, "from": "1", "to": "2", "text": "a"}));
        assert_eq!(message(&open("generic"), &raw).id, None);
    }
}

#[test]
fn a_providers_unreadable_time_does_not_lose_the_message() {
    let raw = get("msisdn=1&to=2&messageId=3&text=a&message-timestamp=soon");
    assert_eq!(message(&open("vonage-sms"), &raw).sent_at, None);
}

#[test]
fn each_providers_other_shapes_of_message_are_read() {
    let telnyx = json!({"data": {"event_type": "message.received", "payload": {
        "id": "1", "from": {"phone_number": "2"}, "to": "3", "text": "a",
    }}});
    let bandwidth = json!([{"type": "message-received", "to": "3", "message": {
        "id": "1", "from": "2", "to": ["9", "3"], "text": "a",
    }}]);
    let vonage = json!({
        "channel": "mms", "message_uuid": "1", "from": "2", "to": "3",
        "image": {"url": "https://media.example.com/1", "caption": "a"},
    });
    let sinch = json!({"type": "mo_media", "id": "1", "from": "2", "to": "3", "body": {
        "message": "a", "media": [{"status": "Failed"}],
    }});
    for (provider, raw, media) in [
        ("telnyx", post(telnyx), 0),
        ("bandwidth", post(bandwidth), 0),
        ("vonage-messages", post(vonage), 1),
        ("sinch", post(sinch), 0),
        ("messagebird", get("mid=1&originator=2&shortcode=3&message=a"), 0),
        (
            "plivo",
            get("MessageUUID=1&From=2&To=3&Type=mms&Body=a&Media1=x&Media2=y&MediaCount=2"),
            2,
        ),
        ("twilio", post(json!({"MessageSid": "1", "From": "2", "To": "3", "Body": "a"})), 0),
    ] {
        let sms = message(&open(provider), &raw);
        let found = (sms.id.as_deref(), &*sms.from, &*sms.to, sms.body.text(), sms.media.len());
        assert_eq!(found, (Some("1"), "2", "3", Some("a"), media), "{provider}");
    }
}

#[test]
fn events_that_are_not_receipts_are_told_apart() {
    for (provider, raw) in [
        ("twilio", post("CallSid=CA1&From=1&To=2")),
        ("telnyx", post(json!({"data": {"event_type": "call.initiated"}}))),
        ("bandwidth", post(json!([{"type": "suggestion-response"}]))),
        ("vonage-messages", post(json!({"channel": "whatsapp", "from": "1", "to": "2"}))),
        ("bird", post(json!({"type": "email.sent"}))),
        ("standard-webhooks", post(json!({"type": "ping"}))),
    ] {
        assert_eq!(event(&open(provider), &raw).0, EventKind::Other, "{provider}");
    }
}

#[test]
fn an_event_is_the_same_on_a_retry_and_differs_for_a_new_state() {
    let telnyx = |event_type: &str, attempt: u8| {
        post(json!({"data": {"event_type": event_type, "id": "1"}, "meta": {"attempt": attempt}}))
    };
    let vonage = |status: &str, attempt: u8| {
        get(&format!(
            "messageId=1&status={status}&nonce={attempt}&timestamp={attempt}&sig={attempt}"
        ))
    };
    for (provider, first, retry, next) in [
        (
            "telnyx",
            telnyx("message.sent", 1),
            telnyx("message.sent", 2),
            telnyx("message.finalized", 1),
        ),
        ("vonage-sms", vonage("accepted", 1), vonage("accepted", 2), vonage("delivered", 1)),
        ("kannel", get("dlr=8&id=1&token=a"), get("token=b&id=1&dlr=8"), get("dlr=1&id=1")),
    ] {
        let [first, retry, next] = [first, retry, next].map(|raw| event(&open(provider), &raw));
        assert_eq!((first.0, next.0), (EventKind::DeliveryReceipt, EventKind::DeliveryReceipt));
        assert_eq!(first, retry);
        assert_ne!(first, next);
    }
}
