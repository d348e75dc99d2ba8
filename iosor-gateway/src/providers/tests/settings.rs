use std::time::Duration;

use super::*;

fn mistakes(settings: Value) -> String {
    try_source(settings).err().expect("the settings are refused").join("\n")
}

#[test]
fn no_source_starts_without_credentials_unless_it_says_so() {
    for provider in names() {
        let refusal = mistakes(json!({"provider": provider, "public_url": URL}));
        assert!(refusal.contains("sources.main: needs credentials"), "{refusal}");
        let source = open(provider);
        assert_eq!(verify(&source, &source.draft(&sms("a"), NOW).unwrap()), Ok(()));
    }
}

#[test]
fn a_restricted_source_serves_only_its_networks() {
    let networks = ["192.0.2.0/24", "2001:db8::/32"];
    let source = source(json!({"provider": "kannel", "allow_networks": networks}));
    for (client, allowed) in [
        ("192.0.2.9", true),
        ("::ffff:192.0.2.9", true),
        ("2001:db8::1", true),
        ("198.51.100.9", false),
    ] {
        let verdict = receive(&get(""), |r| source.verify(r, client.parse().unwrap(), NOW));
        assert_eq!(verdict.is_ok(), allowed, "{client}");
    }
}

#[test]
fn every_protection_that_is_set_must_pass() {
    let source = source(json!({
        "provider": "sinch", "secret": SECRET, "token": "t", "username": "u", "password": "p",
        "allow_networks": ["192.0.2.0/24"],
    }));
    let raw = source.compose(&sms("a"), NOW).unwrap();
    assert_eq!(verify(&source, &raw), Ok(()));
    assert_eq!(
        verify(&source, &RawRequest { query: String::new(), ..raw.clone() }),
        Err("missing")
    );
    for header in ["authorization", "x-sinch-webhook-signature"] {
        let mut without = raw.clone();
        without.headers.retain(|(name, _)| name != header);
        assert_eq!(verify(&source, &without), Err("missing"));
    }
}

#[test]
fn both_secrets_work_during_a_rotation_and_no_other() {
    for provider in names().filter(|provider| *provider != "telnyx") {
        let key = match provider {
            "generic" | "kannel" | "jasmin" => "token",
            "bandwidth" | "infobip" => "password",
            _ => "secret",
        };
        let settings = |value: &str| {
            let username = (key == "password").then_some("user");
            json!({"provider": provider, "public_url": URL, "username": username, key: value})
        };
        let mut rotating = settings("bmV3");
        rotating[format!("previous_{key}")] = "b2xk".into();
        let rotating = source(rotating);
        for (value, accepted) in [("bmV3", true), ("b2xk", true), ("b3V0", false)] {
            let raw = source(settings(value)).compose(&sms("a"), NOW).unwrap();
            assert_eq!(verify(&rotating, &raw).is_ok(), accepted, "{provider} with {value}");
        }
    }
}

#[test]
fn every_mistake_is_reported_at_once() {
    let refusal = mistakes(json!({
        "provider": "twilio", "secret": " ", "scheme": "v3", "password": "p", "scope": "",
        "window": "0s", "forward_to": "ftp://app.example.com/",
    }));
    for key in [
        "`secret`",
        "`public_url`",
        "`scheme`",
        "`password`",
        "`scope`",
        "`window`",
        "`forward_to`",
    ] {
        assert!(refusal.contains(key), "{key} is not in {refusal}");
    }
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let mapped = |mapping| json!({"provider": "generic", "open": true, "mapping": mapping});
    for (settings, words) in [
        (json!({"provider": "twillio"}), "one of generic, bandwidth"),
        (json!({"provider": "twilio", "token": "t"}), "credentials (`secret`)"),
        (json!({"provider": "twilio", "secret": "s", "public_url": "/in/main"}), "a full URL"),
        (json!({"provider": "generic", "token": "t", "open": true}), "cannot go with"),
        (json!({"provider": "generic", "previous_token": "t"}), "needs `token`"),
        (json!({"provider": "generic", "token": "t", "token_header": "a b"}), "name of a header"),
        (json!({"provider": "kannel", "secret": "s"}), "does not apply to kannel"),
        (json!({"provider": "telnyx", "public_key": "c2hvcnQ="}), "32 bytes"),
        (json!({"provider": "bird", "secret": "not base64"}), "is base64"),
        (json!({"provider": "bird", "secret": "whsec_"}), "is base64"),
        (json!({"provider": "vonage-sms", "secret": "s", "algorithm": "crc"}), "one of md5hash"),
        (mapped(json!({"reply_status": 404})), "200 to 299"),
        (mapped(json!({"from": "/data/from"})), "like data.from"),
        (mapped(json!({"type": "kind"})), "go together"),
    ] {
        let refusal = mistakes(settings);
        assert!(refusal.contains(words), "{words} is not in {refusal}");
    }
}

#[test]
fn scope_window_and_retries_follow_the_provider_unless_they_are_set() {
    let facts = |source: &Source| {
        (source.scope().to_string(), source.window().as_secs() / 3600, source.retries_long())
    };
    assert_eq!(facts(&open("twilio")), ("twilio".into(), 72, false));
    assert_eq!(facts(&open("generic")), ("main".into(), 72, true));
    assert_eq!(facts(&open("standard-webhooks")), ("main".into(), 96, true));
    let set = source(
        json!({"provider": "kannel", "open": true, "scope": "smsc", "window": "1h", "retries": true}),
    );
    assert_eq!((facts(&set), set.window()), (("smsc".into(), 1, true), Duration::from_hours(1)));
}

#[test]
fn neither_hint_nor_rejection_shows_a_secret() {
    let public_url = "https://user:hidden@sms.example.com/in/main?token=hidden#rc=1";
    let source = source(json!({"provider": "kannel", "token": "hidden", "public_url": public_url}));
    assert!(source.setup_hint().unwrap().contains(&format!("\"{URL}?token=TOKEN&")));
    let rejection = receive(&get("token=hidden2&text=hidden"), |r| source.verify(r, CLIENT, NOW));
    assert_eq!(rejection.unwrap_err().url(), format!("{URL}?..."));
}
