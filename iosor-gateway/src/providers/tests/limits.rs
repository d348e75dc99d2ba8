use super::*;

fn refusal(provider: &str, raw: &RawRequest) -> (u16, String) {
    let error = parse(&open(provider), raw).unwrap_err();
    (error.status().as_u16(), error.to_string())
}

fn generic_with(field: &str, value: Value) -> Value {
    let mut message = json!({"from": "1", "to": "2", "text": "private"});
    message[field] = value;
    message
}

#[test]
fn what_cannot_be_read_is_refused_clearly_without_quoting_it() {
    for (body, words) in [
        (String::new(), "not a JSON object"),
        ("private".into(), "not a JSON object"),
        (r#"{"text":"private""#.into(), "not valid JSON"),
        (r#"{"from":"1","to":"2","text":"a"} private"#.into(), "not valid JSON"),
        (r#"["private"]"#.into(), "item 0: `from` is missing"),
        (generic_with("to", json!(" ")).to_string(), "`to` is missing"),
        (generic_with("text", Value::Null).to_string(), "`text` is missing"),
        (generic_with("from", json!(["private"])).to_string(), "`from` must be a string"),
        (generic_with("timestamp", json!("private")).to_string(), "`timestamp` must be"),
    ] {
        let (status, problem) = refusal("generic", &post(&body));
        assert!(status == 400 && problem.contains(words), "{body}: {status} {problem}");
        assert!(!problem.contains("private"), "{problem}");
    }
}

#[test]
fn no_provider_acknowledges_a_request_that_it_does_not_understand() {
    for provider in names() {
        for body in ["", "a=b", "{}", "[[]]", "{\"a\":"] {
            assert_eq!(refusal(provider, &post(body)).0, 400, "{provider} with {body}");
        }
    }
}

#[test]
fn a_batch_may_have_a_thousand_items() {
    let batch = |count| post(Value::Array(vec![generic_with("id", Value::Null); count]));
    assert_eq!(messages(&open("generic"), &batch(1000)).len(), 1000);
    assert_eq!(refusal("generic", &batch(1001)).0, 413);
}

#[test]
fn json_may_be_64_levels_deep_and_brackets_in_text_do_not_count() {
    let nested = |depth: usize| {
        let (open, close, text) =
            ("[".repeat(depth - 1), "]".repeat(depth - 1), "\\\"[{".repeat(99));
        post(format!(r#"{{"from":"1","to":"2","text":"{text}","extra":{open}{close}}}"#))
    };
    assert_eq!(messages(&open("generic"), &nested(64)).len(), 1);
    for depth in [65, 200_000] {
        assert!(refusal("generic", &nested(depth)).1.contains("64 levels"));
    }
}

#[test]
fn fields_have_limits() {
    for (field, limit) in [("id", 512), ("from", 320), ("to", 320), ("text", 128 * 1024)] {
        let with = |bytes: usize| post(generic_with(field, "x".repeat(bytes).into()));
        assert_eq!(messages(&open("generic"), &with(limit)).len(), 1);
        assert_eq!(refusal("generic", &with(limit + 1)).0, 413, "{field}");
    }
    assert_eq!(refusal("twilio", &post("a=b&".repeat(501))).0, 413);
}

#[test]
fn one_bad_item_does_not_take_a_providers_whole_batch_with_it() {
    let good = json!({"messageId": "1", "from": "12025550143", "to": "2", "text": "a"});
    let results = json!([{"messageId": "0"}, good]);
    let error = parse(&open("infobip"), &post(json!({"results": results}))).unwrap_err();
    let [Item { content: Content::Message(sms), position: 1, .. }] = &error.readable[..] else {
        panic!("{error:?}")
    };
    assert_eq!(sms.from, "+12025550143");
    assert!(parse(&open("generic"), &post(results)).unwrap_err().readable.is_empty());
}
