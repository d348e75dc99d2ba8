use iosor::message::{Body, Charset, Part, Sms, Time};
use iosor::providers::Source;
use iosor_tests::{FROM, QueueKind, Setup, TO, on_both_queues};
use serde_json::json;

use crate::assert_audit_passes;

const KANNEL: &str = "provider = 'kannel'\ntoken = 'test-kannel-token'";

on_both_queues!(parts_out_of_order_make_one_message_and_one_debit);

async fn parts_out_of_order_make_one_message_and_one_debit(queue: QueueKind) {
    let gateway = Setup::new(queue).settings(&format!("[sources.smsc]\n{KANNEL}")).start().await;
    let source = Source::new("smsc", &toml::from_str(KANNEL).unwrap()).unwrap();
    gateway.add_tenant("acme", TO).await;
    let utf16: Vec<_> = "a😀bcd".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let arrivals = [(FROM, 3), (FROM, 1), ("+12025550177", 2), (FROM, 1), (FROM, 2)];
    let mut results = Vec::new();
    for (from, index) in arrivals {
        let bytes = utf16.chunks(4).nth(usize::from(index) - 1).unwrap();
        let sms = Sms {
            id: Some(format!("part-{index}")),
            from: from.into(),
            to: TO.into(),
            body: Body::decode(Charset::Utf16Be, bytes.to_vec()),
            part: Some(Part { reference: "20".into(), index: index.into(), total: 3 }),
            udh: vec![5, 0, 3, 20, 3, index],
            ..Sms::default()
        };
        let reply = gateway.send_raw("smsc", &source.compose(&sms, Time::now()).unwrap()).await;
        results.push(reply.result() == "accepted");
    }
    assert_eq!(results, [true, true, true, false, true]);

    let mut rows = gateway.messages().await;
    rows.sort_by_key(|row| row["from"].to_string());
    let shown: Vec<_> = rows.iter().map(|row| [&row["state"], &row["text"]]).collect();
    assert_eq!(json!(shown), json!([["billed", "a😀bcd"], ["incomplete", null]]));
    assert_eq!(gateway.debits().await.len(), 1);
    assert_audit_passes(&gateway).await;
}
