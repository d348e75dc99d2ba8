use futures_util::future::join_all;
use iosor::message::Time;
use iosor_tests::{Gateway, QueueKind, Setup, TO, eventually, message, wait_until};
use serde_json::json;

use crate::{DOLLAR, assert_audit_passes};

async fn credit(gateway: &Gateway, dollars: i64, reference: &str) {
    let credit = json!({"amount_micros": dollars * DOLLAR, "reference": reference});
    gateway.ok("POST", "/v1/tenants/acme/credits", credit).await;
}

/// Each gateway has a queue of its own, so only the ledger can tell that two copies are one.
#[tokio::test]
async fn funds_for_ten_pay_for_ten_across_workers_crashes_and_replays() {
    let folder = tempfile::tempdir().unwrap();
    let setup = Setup::new(QueueKind::Embedded).ledger(&folder.path().join("ledger"));
    let (mut first, second) = tokio::join!(setup.clone().start(), setup.start());
    first.add_tenant("beta", "54321").await;
    first.ok("PUT", "/v1/tenants/acme", json!({"price_micros": 2 * DOLLAR})).await;
    first.ok("PUT", &format!("/v1/numbers/{TO}"), json!({"tenant": "acme"})).await;
    credit(&second, 20, "opening").await;

    let messages: Vec<_> = (0..50).map(|id| message(&id.to_string(), "YES")).collect();
    for (round, [even, odd]) in [[0, 1], [1, 0]].into_iter().enumerate() {
        let gateways = [&first, &second];
        let turns = [gateways[even], gateways[odd]].into_iter().cycle();
        let replies = join_all(messages.iter().zip(turns).map(|(body, to)| to.send(body))).await;
        assert!(replies.iter().all(|reply| reply.result() == "accepted"), "round {round}");
        first.restart().await;
        second.settled().await;
        assert_eq!(first.debits().await.len(), 10);
        let acme = second.get("/v1/tenants/acme").await;
        assert_eq!([&acme["balance_micros"], &acme["held"]], [0, 40]);
    }

    credit(&first, 100, "more").await;
    assert_eq!((second.debits().await.len(), second.messages().await.len()), (50, 50));
    assert_audit_passes(&first).await;
}

#[tokio::test]
async fn the_worker_expires_held_messages_by_itself() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({"hold_expiry_seconds": 1})).await;
    gateway.ok("PUT", &format!("/v1/numbers/{TO}"), json!({"tenant": "acme"})).await;
    gateway.send(&message("m-1", "hello")).await;
    wait_until("expiry", async || gateway.messages().await[0]["state"] == "expired").await;
    credit(&gateway, 20, "late").await;
    assert!(gateway.debits().await.is_empty());
}

#[tokio::test]
async fn a_statement_shows_what_twins_would_have_cost() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("acme", TO).await;
    for _ in 0..4 {
        gateway.send(&message("m-1", "YES")).await;
    }
    let path = format!("/v1/tenants/acme/statements/{}", &Time::now().to_string()[..7]);
    gateway.settled().await;
    let statement = eventually("the twins to be counted", async || {
        Some(gateway.get(&path).await).filter(|statement| statement["twins_stopped"]["count"] == 3)
    });
    let statement = statement.await;
    assert_eq!(statement["twins_stopped"]["amount_micros"], 300);
    assert_eq!(statement["closing_balance_micros"], 1000 * DOLLAR - 100);
}

#[tokio::test]
async fn the_audit_fails_on_an_edited_ledger() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("acme", TO).await;
    assert_audit_passes(&gateway).await;
    let database = rusqlite::Connection::open(gateway.folder().join("data/ledger.sqlite")).unwrap();
    database.execute("UPDATE wallets SET balance_micros = balance_micros + 1", []).unwrap();

    let audit = gateway.run(&["audit"]).await;
    let printed = String::from_utf8_lossy(&audit.stdout);
    assert!(!audit.status.success() && printed.contains("tenant acme"), "{audit:?}");
    assert_eq!(gateway.get("/v1/ledger/audit").await["breach_count"], 1);
}

#[tokio::test]
async fn retention_erases_text_and_leaves_the_debit() {
    let gateway = Setup::new(QueueKind::Embedded).settings("ledger.retention = '1s'").start().await;
    gateway.add_tenant("acme", TO).await;
    gateway.send(&message("m-1", "private")).await;
    wait_until("erasure", async || gateway.messages().await[0]["text"].is_null()).await;
    assert_eq!(gateway.debits().await.len(), 1);
    assert_audit_passes(&gateway).await;
}
