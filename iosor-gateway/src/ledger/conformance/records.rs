use super::*;
use crate::message::Part;
use crate::message::RawRequest;

on_both_databases!(
    erasing_a_sender_reaches_its_undelivered_forwards_and_no_others,
    exports_take_filters,
    an_export_longer_than_a_page_has_each_row_once_and_ends,
    erasing_a_sender_leaves_keys_money_and_other_senders,
    nothing_is_erased_unless_retention_says_so,
    the_audit_finds_each_kind_of_breach,
);

async fn exports_take_filters(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.send(hellos(0..40)).await;
    world.wait(SECOND).await;
    let last = world.work(Sms { from: "MYBANK".into(), to: "54321".into(), ..sms("last", "") });
    world.settle([last.clone()]).await;
    for (filter, count) in [
        (json!({}), 41),
        (json!({"tenant": "acme", "state": "held"}), 30),
        (json!({"key": last.key}), 1),
        (json!({"key": last.key, "state": "held"}), 0),
        (json!({"key": "0".repeat(32)}), 0),
        (json!({"from": "+1 202 555 0143", "after": 5}), 35),
        (json!({"to": "54321", "source": "main", "id": "last"}), 1),
        (json!({"since": world.now}), 1),
        (json!({"until": world.now}), 40),
        (json!({"after": u64::MAX}), 0),
    ] {
        let rows = world.export(from_value::<MessageFilter>(filter.clone()).unwrap()).await;
        assert_eq!(rows.len(), count, "{filter}");
    }
    for (filter, count) in [
        (json!({"tenant": "acme"}), 11),
        (json!({"reference": "first", "kind": "credit"}), 1),
        (json!({"key": last.key}), 0),
        (json!({"since": world.now}), 0),
    ] {
        let rows = world.export(from_value::<EntryFilter>(filter.clone()).unwrap()).await;
        assert_eq!(rows.len(), count, "{filter}");
    }
}

async fn erasing_a_sender_leaves_keys_money_and_other_senders(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    let long = Sms {
        part: Some(Part { reference: "1".into(), index: 1, total: 2 }),
        ..sms("p", "secret")
    };
    let impossible = Sms {
        part: Some(Part { reference: "1".into(), index: 9, total: 2 }),
        ..sms("q", "secret")
    };
    let other = Sms { from: "+12025550177".into(), ..sms("other", "kept") };
    world
        .send([other, long, impossible].into_iter().chain((0..30).map(|id| sms(id, "secret"))))
        .await;
    assert_eq!(world.ledger.erase_sender("12025550143".into(), world.now).await.unwrap(), 32);

    let shown =
        json!([json!(world.messages().await), json!(world.inbox("acme").await)]).to_string();
    assert!(shown.contains("kept") && !shown.contains("secret") && !shown.contains(SENDER));
    assert_eq!(world.states().await[11..], [State::Expired; 21]);
    world.wait(SECOND).await;
    assert_eq!(world.send(hellos(0..30)).await.late_twins.len(), 30);
    assert_eq!(world.debits().await.len(), 10);
    world.assert_sound().await;

    let World { ledger, folder, .. } = world;
    drop(ledger);
    for file in folder.path().read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!bytes.windows(SENDER.len()).any(|window| window == SENDER.as_bytes()));
    }
}

async fn nothing_is_erased_unless_retention_says_so(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.send(hellos(0..1100)).await;
    world.wait(3650 * DAY).await;
    world.send([sms("recent", "kept")]).await;
    assert!(world.messages().await.iter().all(|message| message.text().is_some()));
    world.settings.retention = Some(30 * DAY);
    world.restart().await;
    world.wait(SECOND).await;
    let messages = world.messages().await;
    let left: Vec<_> =
        messages.iter().filter(|m| m.recipient.is_some() || m.text().is_some()).collect();
    assert_eq!((messages.len(), left.len(), left[0].text()), (1101, 1, Some("kept")));
    world.assert_sound().await;
}

async fn the_audit_finds_each_kind_of_breach(engine: &Engine) {
    for (sql, rule) in [
        ("UPDATE wallets SET balance_micros = 1", "a balance equals the sum"),
        ("UPDATE wallets SET credited_micros = 1", "credits less corrections"),
        ("UPDATE entries SET amount_micros = 1 WHERE seq = 3", "follows from the one before"),
        ("DELETE FROM entries WHERE seq = 3", "a billed message has a debit"),
        ("DELETE FROM entries WHERE seq = 11", "without gaps"),
        ("UPDATE entries SET message_seq = 1 WHERE seq = 3", "the only one of a billed message"),
        ("UPDATE entries SET tenant = 'ghost' WHERE seq = 1", "belong to a wallet"),
        ("UPDATE messages SET state = 'unbilled' WHERE seq = 1", "names no debit"),
        ("UPDATE messages SET key = (SELECT key FROM messages WHERE seq = 1)", "only holder"),
        ("DELETE FROM messages WHERE seq = 12", "no message is missing"),
        ("INSERT INTO old_keys SELECT * FROM new_keys", "a key is taken once"),
        ("UPDATE wallets SET held = 0", "counts its held messages"),
        ("UPDATE totals SET count = count + 1", "monthly totals"),
        ("UPDATE inbox SET tenant = 'beta' WHERE position = 1", "only its tenant's"),
        ("DELETE FROM inbox WHERE position = 1", "as many messages"),
        ("UPDATE allocations SET number = '54321'", "one number at once"),
    ] {
        let world = World::with_acme(engine).await;
        world.put("beta", json!({})).await;
        world.allocate("54321", json!({"tenant": "beta"})).await.unwrap();
        world.send(hellos(0..12)).await;
        world.assert_sound().await;
        world.tamper(sql).await;
        let report = world.ledger.audit().await.unwrap();
        assert!(!report.is_sound() && report.to_string().contains(rule), "{sql}: {report}");
    }
}

async fn an_export_longer_than_a_page_has_each_row_once_and_ends(engine: &Engine) {
    let world = World::open(engine).await;
    world.send(hellos(0..50)).await;
    let mut pages = std::pin::pin!(world.ledger.export(MessageFilter::default()));
    let mut seqs = Vec::new();
    while let Some(page) = pages.try_next().await.unwrap() {
        seqs.extend(page.iter().map(|message| message.seq));
        world.send([sms(format!("meanwhile {}", seqs.len()), "")]).await;
    }
    assert_eq!(seqs, Vec::from_iter(1..=50));
}

async fn erasing_a_sender_reaches_its_undelivered_forwards_and_no_others(engine: &Engine) {
    let world = World::open(engine).await;
    let forward = |id| {
        let query = format!("to=54321&from=%2B1202555{:04}", id % 500);
        let payload = Payload::ForwardMessage(RawRequest { query, ..RawRequest::default() });
        Work { payload, ..world.work(sms(id, "")) }
    };
    world.settle((0..1200).map(forward)).await;
    for (sender, erased) in [("54321", 0), (SENDER, 3), (SENDER, 0)] {
        assert_eq!(world.ledger.erase_sender(sender.into(), world.now).await.unwrap(), erased);
    }
    let sql = "SELECT seq FROM deliveries WHERE request IS NULL ORDER BY seq";
    assert_eq!(world.ledger.read(|tx| tx.all::<i64>(sql, &[])).await.unwrap(), [144, 644, 1144]);
}
