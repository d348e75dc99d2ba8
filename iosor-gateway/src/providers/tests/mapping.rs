use super::*;

fn mapped(mapping: Value) -> Source {
    source(json!({"provider": "generic", "open": true, "mapping": mapping}))
}

#[test]
fn one_mapping_reads_a_form_a_query_and_json() {
    let source = mapped(
        json!({"id": "sms.id", "from": "src", "to": "dst", "text": "msg", "timestamp": "at"}),
    );
    let form = "sms.id=m-1&src=12025550143&dst=%2B12025550100&msg=a+b&at=1798804800";
    let json = json!({"sms": {"id": "m-1"}, "src": 12025550143_u64, "dst": "+12025550100", "msg": "a b", "at": NOW});
    for raw in [post(form), get(form), post(json)] {
        assert_eq!(message(&source, &raw), Sms { sent_at: Some(NOW), ..sms("a b") });
    }
}

#[test]
fn a_misspelt_path_is_an_error_and_not_an_empty_message() {
    let raw = post(json!({"from": "1", "to": "2", "body": "a"}));
    let error = parse(&mapped(json!({"text": "bdy"})), &raw).unwrap_err();
    assert_eq!(error.to_string(), "`bdy` is missing");
}

#[test]
fn items_under_one_header_id_stay_different_messages() {
    let item = json!({"from": "1", "to": "2", "text": "YES"});
    let mut raw = post(json!([item, item]));
    raw.set_header("x-id", "a");
    let ids = messages(&mapped(json!({"id": "header:X-Id"})), &raw).into_iter().map(|sms| sms.id);
    assert_eq!(ids.flatten().collect::<Vec<_>>(), ["a/0", "a/1"]);
}

#[test]
fn a_type_field_tells_messages_from_events() {
    let source = mapped(json!({"type": "kind", "message_types": "mo", "receipt_types": ["dlr"]}));
    let of_kind = |kind| post(json!({"kind": kind, "from": "1", "to": "2", "text": "a"}));
    assert_eq!(message(&source, &of_kind("mo")).body.text(), Some("a"));
    assert_eq!(event(&source, &of_kind("dlr")).0, EventKind::DeliveryReceipt);
    assert_eq!(event(&source, &of_kind("ping")).0, EventKind::Other);
}
