//! Text arrives exactly as it was sent, and bytes that are no text are kept.

use iosor::message::{Body, Charset, Sms, Time};
use iosor_tests::TO;
use serde_json::{Value, json};

use crate::{get, post, provider, row, sms, start};

const TEXTS: [&str; 7] = [
    "@£$¥èéùìòÇØøÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ^{}\\[~]|€",
    "Crème brûlée ±½ \u{80}",
    "👨‍👩‍👧 👍🏽 \u{feff}\u{ffff}",
    "\u{200f}שלום مرحبا",
    " \t two  spaces\r\n ",
    "\0a\0",
    "a+b=c&d%20\"e\"",
];

#[tokio::test]
async fn text_survives_exactly_in_every_format() {
    let settings = |name| format!("provider = '{name}'\nopen = true\n");
    let names: Vec<_> = iosor::providers::names().collect();
    let sources = names.iter().map(|name| format!("[sources.{name}]\n{}", settings(name)));
    let gateway = start(&sources.collect::<String>()).await;
    let cases =
        || names.iter().flat_map(|name| TEXTS.iter().enumerate().map(move |text| (name, text)));
    for (name, (number, text)) in cases() {
        let sms = sms(&format!("{name}-{number}"), Body::Text(text.to_string()));
        let raw = provider(&settings(name)).compose(&sms, Time::now()).unwrap();
        assert_eq!(gateway.send_raw(name, &raw).await.result(), "accepted");
    }
    let rows = gateway.messages().await;
    for (name, (number, text)) in cases() {
        assert_eq!(row(&rows, &format!("{name}-{number}"))["text"], *text, "{name}");
    }
}

#[tokio::test]
async fn declared_charsets_are_decoded_and_undecodable_bytes_are_kept_and_flagged() {
    let gateway = start(
        "sources.k = { provider = 'kannel', open = true }
         sources.j = { provider = 'jasmin', open = true }",
    )
    .await;
    let cases = [
        ("k", "text=%00a%00%E9&coding=2", json!(["aé", "text", null])),
        ("k", "text=%E9&coding=0&charset=ISO-8859-1", json!(["é", "text", null])),
        ("j", "binary=00011b65&coding=%00", json!(["@£€", "text", null])),
        ("k", "text=%00a%D8%3D&coding=2", json!([null, "undecodable-utf-16be", "0061d83d"])),
        ("k", "text=a%FF&coding=0", json!([null, "undecodable-utf-8", "61ff"])),
        ("j", "binary=00ff&coding=%04", json!([null, "binary", "00ff"])),
    ];
    for (id, (source, fields, _)) in cases.iter().enumerate() {
        let raw = get(&format!("id={id}&from=54321&to=55501&{fields}"));
        assert_eq!(gateway.send_raw(source, &raw).await.result(), "accepted");
    }
    let rows = gateway.messages().await;
    for (id, (_, fields, expected)) in cases.iter().enumerate() {
        let stored =
            ["text", "encoding", "data_hex"].map(|f| row(&rows, &id.to_string())[f].clone());
        assert_eq!(Value::from(stored), *expected, "{fields}");
    }
}

#[tokio::test]
async fn an_emoji_split_across_two_parts_survives() {
    let gateway = start(
        "sources.k = { provider = 'kannel', open = true }
         sources.v = { provider = 'vonage-sms', open = true }",
    )
    .await;
    gateway.add_tenant("acme", TO).await;
    let kannel = provider("provider = 'kannel'\nopen = true");
    for (index, units, escaped) in
        [(2, b"\xdc\x4d\x00b", r"\udc4db"), (1, b"\x00a\xd8\x3d", r"a\ud83d")]
    {
        let half = sms(&index.to_string(), Body::Undecodable(Charset::Utf16Be, units.to_vec()));
        let half = Sms { udh: vec![5, 0, 3, 20, 2, index], ..half };
        let raw = kannel.compose(&half, Time::now()).unwrap();
        assert_eq!(gateway.send_raw("k", &raw).await.result(), "accepted");
        let raw = post(format!(
            r#"{{"messageId":"{index}","msisdn":"54321","to":"{TO}","text":"{escaped}",
                "concat":"true","concat-ref":"20","concat-part":"{index}","concat-total":"2"}}"#
        ));
        assert_eq!(gateway.send_raw("v", &raw).await.result(), "accepted");
    }
    let texts: Vec<_> = gateway.messages().await.iter().map(|row| row["text"].clone()).collect();
    assert_eq!(texts, ["a👍b", "a👍b"]);
    assert_eq!(gateway.debits().await.len(), 2);
}

#[tokio::test]
async fn media_urls_are_carried_and_never_fetched() {
    let gateway = start("delivery.allow_networks = ['127.0.0.0/8']").await;
    let receiver = iosor_tests::receiver::Receiver::start().await;
    gateway.add_tenant("acme", TO).await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({"webhook_url": receiver.url()})).await;
    let media = json!([format!("http://{}/picture", receiver.address)]);
    let reply = gateway.send(&json!({"from": "54321", "to": TO, "media": media})).await;
    assert_eq!(reply.result(), "accepted");
    let [only] = &receiver.requests(1).await[..] else { panic!("more than the delivery") };
    assert_eq!(only.json()["data"]["media"], media);
}
