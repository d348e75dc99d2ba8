use std::pin::pin;

use bytes::Bytes;
use iosor_tests::postgres::{Postgres, connect, query};
use iosor_tests::{TO, wait_until};

use super::*;

async fn start(url: &str) -> Gateway {
    let gateway = setup(url).start().await;
    gateway.add_tenant("acme", TO).await;
    gateway
}

#[tokio::test]
async fn nothing_is_lost_when_a_lax_server_is_killed() {
    // As it is set here, the server would keep commits in memory for ten seconds.
    let lax = ["synchronous_commit=off", "wal_writer_delay=10s"];
    let mut server = Postgres::start_with(&lax, &[]).await;
    let gateway = start(&server.url("postgres")).await;
    send_many(&gateway, 0..100).await;
    gateway.settled().await;
    send_many(&gateway, 100..200).await;
    server.kill();

    send_many(&gateway, 150..300).await;
    assert_eq!(gateway.status().await["ledger"]["up"], false);
    assert_eq!(gateway.call("PUT", "/v1/tenants/beta", json!({})).await.status, 503);
    server.restart().await;
    assert_each_charged_once(&gateway, 300).await;
    assert!(!gateway.log().contains(&server.password));
}

#[tokio::test]
async fn a_server_that_hangs_stops_no_intake_and_no_wait_is_endless() {
    let mut server = Postgres::start().await;
    let gateway = start(&server.url("postgres")).await;
    server.pause();
    let admin_call = gateway.call("GET", "/v1/tenants/acme", json!(null));
    let (refused, ()) = tokio::join!(admin_call, send_many(&gateway, 0..50));
    assert_eq!(refused.status, 503);
    assert_eq!(gateway.metric("iosor_ledger_up").await, 0.0);
    server.resume();
    assert_each_charged_once(&gateway, 50).await;
}

/// Takes the write lock as a node does, without the timeouts that a node sets.
const LOCK: &str = "BEGIN; SELECT pg_advisory_xact_lock(1768911730, hashtext(current_schema()))";

#[tokio::test]
async fn a_writer_that_stalls_in_the_middle_of_a_statement_is_evicted() {
    let server = Postgres::shared().await;
    let url = server.schema().await;
    let gateway = start(&url).await;
    let stalled = connect(&url).await.unwrap();
    stalled.batch_execute(LOCK).await.unwrap();
    let _unfinished = pin!(stalled.copy_in::<_, Bytes>("COPY counters FROM STDIN").await.unwrap());
    send_many(&gateway, 0..10).await;
    assert_eq!(gateway.status().await["backlog"], 10);
    assert_each_charged_once(&gateway, 10).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_is_paused_with_the_write_lock_loses_it_and_commits_nothing() {
    let server = Postgres::shared().await;
    let url = server.schema().await;
    let gateway = start(&url).await;
    let settings = toml::from_str(&format!("url = '{url}'")).unwrap();
    let ledger = iosor::ledger::Ledger::open(&settings, &Default::default(), gateway.folder());
    let (ledger, (resume, paused)) = (ledger.unwrap(), std::sync::mpsc::channel::<()>());
    let (locked, has_lock) = tokio::sync::oneshot::channel();
    let write = ledger.write(move |tx| {
        tx.execute("DELETE FROM wallets", &[])?;
        locked.send(()).unwrap();
        Ok(paused.recv())
    });
    let (written, ()) = tokio::join!(write, async {
        has_lock.await.unwrap();
        send_many(&gateway, 0..10).await;
        gateway.settled().await;
        drop(resume);
    });
    assert!(written.unwrap_err().retry_helps());
    assert_each_charged_once(&gateway, 10).await;
}

#[tokio::test]
async fn lost_rights_set_nothing_aside() {
    let server = Postgres::start().await;
    let owner = server.url("postgres");
    let user = format!("CREATE USER node PASSWORD '{}'", server.password);
    query(&owner, &format!("{user}; GRANT ALL ON SCHEMA public TO node")).await;
    let gateway = start(&owner.replace("iosor:", "node:")).await;
    query(&owner, "REVOKE INSERT ON entries FROM node").await;
    send_many(&gateway, 0..10).await;
    wait_until("the refusal", async || gateway.log().contains("permission denied")).await;
    query(&owner, "GRANT INSERT ON entries TO node").await;
    assert_each_charged_once(&gateway, 10).await;
}

#[tokio::test]
async fn an_error_shows_no_message_text() {
    let server = Postgres::shared().await;
    let url = server.schema().await;
    let gateway = start(&url).await;
    query(&url, "ALTER TABLE messages ADD CHECK (encode(body, 'escape')::int > 0)").await;
    gateway.send(&message("1", "my-secret-words")).await;
    gateway.settled().await;
    let reason = gateway.export("/v1/set-aside/export").await[0]["reason"].to_string();
    assert_has(&reason, "SQLSTATE 22P02");
    assert!(!(reason + &gateway.log()).contains("my-secret-words"));
}
