use super::*;
use crate::ledger::Retried;
use crate::ledger::exports::SetAsideFilter;
use crate::message::{Key, RawRequest};

on_both_databases!(
    a_message_has_one_row_and_one_debit_however_late_its_twin,
    a_twin_in_the_same_batch_is_stopped,
    no_key_is_lost_as_keys_move_between_tables,
    equal_content_is_one_message_for_a_minute_from_its_first_copy,
    a_forward_takes_the_second_lock,
    text_and_bytes_survive_exactly,
    an_entry_that_cannot_be_settled_is_kept_and_blocks_nothing,
    a_keyword_is_stored_in_its_tenants_spelling,
);

async fn a_message_has_one_row_and_one_debit_however_late_its_twin(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    let first = world.work(sms("a", "YES"));
    assert_eq!(world.settle([first.clone()]).await.stored, 1);
    world.send((0..100).map(|id| Sms { to: "+12025550199".into(), ..sms(id, "filler") })).await;
    world.wait(400 * DAY).await;
    world.restart().await;

    let settled = world.settle([world.work(sms("a", "YES")), first.clone()]).await;
    assert_eq!((settled.stored, settled.late_twins.len(), settled.repeated), (0, 1, 1));
    let debits = world.debits().await;
    assert_eq!((debits.len(), debits[0].key), (1, Some(first.key)));
    assert_eq!(world.messages().await.len(), 101);
    world.assert_sound().await;
}

async fn a_twin_in_the_same_batch_is_stopped(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    let first = world.work(sms("a", "YES"));
    world.wait(SECOND).await;
    let settled =
        world.settle([first, world.work(sms("a", "YES")), world.work(sms("b", "YES"))]).await;
    assert_eq!((settled.stored, settled.late_twins.len()), (2, 1));
    assert_eq!(world.tenant("acme").await.balance_micros, 16 * DOLLAR);
}

async fn no_key_is_lost_as_keys_move_between_tables(engine: &Engine) {
    let mut world = World::open(engine).await;
    for start in (0..300).step_by(5) {
        world.send(hellos(start..start + 5)).await;
    }
    world.wait(SECOND).await;
    assert_eq!(world.send(hellos(0..300)).await.late_twins.len(), 300);
    let new_keys = world.ledger.read(|tx| tx.one::<u64>("SELECT count(*) FROM new_keys", &[]));
    assert!(new_keys.await.unwrap() < 30);
    world.assert_sound().await;
}

async fn equal_content_is_one_message_for_a_minute_from_its_first_copy(engine: &Engine) {
    // Seconds of acceptance, in the order settled, and whether each is a new message.
    let cases: [&[(u64, bool)]; 4] = [
        &[(0, true), (59, false), (60, true), (119, false)],
        &[(59, true), (61, false), (118, false), (119, true)],
        &[(100, true), (41, false), (40, true), (70, false)],
        &[(0, true), (86_400, true), (30, false)],
    ];
    for case in cases {
        let mut world = World::open(engine).await;
        let start = world.now;
        for &(seconds, is_new) in case {
            world.now = start + Duration::from_secs(seconds);
            let work = world.work(Sms { id: None, ..sms("", "YES") });
            world.now = start + 2 * DAY;
            let settled = world.settle([work]).await;
            assert_eq!(
                (settled.stored == 1, settled.late_twins.is_empty()),
                (is_new, is_new),
                "{case:?}"
            );
        }
    }
}

async fn a_forward_takes_the_second_lock(engine: &Engine) {
    let world = World::open(engine).await;
    let forward = |received_at| Work {
        key: Key([7; 16]),
        received_at,
        payload: Payload::ForwardMessage(RawRequest::default()),
        ..world.work(sms("a", ""))
    };
    assert_eq!(world.settle([forward(world.now)]).await.forwarded, 1);
    let again = world.settle([forward(world.now), forward(world.now + DAY)]).await;
    assert_eq!((again.forwarded, again.repeated, again.late_twins.len()), (0, 1, 1));
    assert!(world.messages().await.is_empty());
}

async fn text_and_bytes_survive_exactly(engine: &Engine) {
    let world = World::with_acme(engine).await;
    let text = " a\0b \u{202E}😀'; --\n";
    let odd = Sms {
        from: "MY\0BANK".into(),
        media: vec!["https://x.example/\"".into()],
        ..sms("i\0d", text)
    };
    let binary = Sms { body: Body::Binary(vec![0, 0xff]), udh: vec![1, 2], ..sms("b", "") };
    world.send([odd, binary, Sms { to: "no\0body".into(), ..sms("c", "") }]).await;
    let inbox = world.inbox("acme").await;
    let field = |index: usize, name| inbox[index]["data"][name].clone();
    assert_eq!([field(0, "text"), field(0, "from"), field(0, "id")], [text, "MY\0BANK", "i\0d"]);
    assert_eq!(field(0, "media"), json!(["https://x.example/\""]));
    assert_eq!(field(1, "text"), Value::Null);
    assert_eq!(
        [field(1, "data_hex"), field(1, "udh_hex"), field(1, "encoding")],
        ["00ff", "0102", "binary"]
    );
    assert_eq!(world.states().await[2], State::Unrouted);
}

async fn an_entry_that_cannot_be_settled_is_kept_and_blocks_nothing(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.put("broken", json!({})).await;
    world.allocate("54321", json!({"tenant": "broken"})).await.unwrap();
    world.tamper("UPDATE wallets SET tenant = 'lost' WHERE tenant = 'broken'").await;
    let bad = Sms { to: "54321".into(), ..sms("bad", "keep me") };
    let batch: Vec<_> = hellos(0..4).chain([bad]).chain(hellos(4..7)).collect();

    let settled = world.send(batch.clone()).await;
    assert_eq!((settled.stored, settled.set_aside), (7, 1));
    assert_eq!(world.send(batch).await.repeated, 7);
    world.ledger.set_aside(vec![1, 2], "damaged".into(), world.now).await.unwrap();
    let kept = json!(world.export(SetAsideFilter::default()).await);
    assert_eq!(kept[0]["work"]["payload"]["Message"]["sms"]["body"]["Text"], "keep me");
    assert_eq!((&kept[1]["data_hex"], &kept[2]), (&json!("0102"), &Value::Null));

    let retry = || world.ledger.retry_set_aside(world.now);
    assert_eq!(retry().await.unwrap(), Retried { settled: 0, still_failing: 1 });
    world.tamper("UPDATE wallets SET tenant = 'broken' WHERE tenant = 'lost'").await;
    assert_eq!(retry().await.unwrap(), Retried { settled: 1, still_failing: 0 });
    assert_eq!(world.messages().await.len(), 8);
    world.assert_sound().await;
}

async fn a_keyword_is_stored_in_its_tenants_spelling(engine: &Engine) {
    let world = World::with_acme(engine).await;
    let tenant =
        world.put("acme", json!({"keywords": ["Join", "ДА", "JOIN", "#win", "Stop"]})).await;
    assert_eq!(tenant.keywords, ["Join", "ДА", "#win", "Stop"]);
    let texts = [" JOIN now", "да!", "win", "please join", "help", "stop.", "Quit"];
    world.send(texts.map(|text| sms(text, text))).await;
    let matches =
        json!(world.messages().await.iter().map(|m| (&m.keyword, m.opt_out)).collect::<Vec<_>>());
    assert_eq!(
        matches,
        json!([
            ["Join", false],
            ["ДА", false],
            ["#win", false],
            [null, false],
            ["HELP", false],
            ["Stop", true],
            ["QUIT", true]
        ])
    );
    for keyword in ["two words", "", "👍", "a\0"] {
        let change = from_value(json!({"keywords": [keyword]})).unwrap();
        let refused = world.ledger.put_tenant("acme", change, world.now).await;
        assert!(matches!(refused, Err(LedgerError::Invalid(_))), "{keyword}");
    }
    assert_eq!(world.tenant("acme").await.keywords.len(), 4);
}
