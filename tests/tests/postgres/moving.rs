use iosor_tests::TO;
use iosor_tests::postgres::{Postgres, query};

use super::*;

async fn with_messages() -> Gateway {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, 0..50).await;
    gateway.settled().await;
    gateway
}

fn edit_file(gateway: &Gateway, sql: &str) {
    let file = gateway.folder().join("data/ledger.sqlite");
    rusqlite::Connection::open(file).unwrap().execute_batch(sql).unwrap();
}

#[tokio::test]
async fn a_moved_ledger_keeps_its_rows_and_its_queue_and_the_old_file_is_retired() {
    let (server, mut gateway) = tokio::join!(Postgres::shared(), with_messages());
    let (url, before) = (server.schema().await, gateway.messages().await);
    let migrate = ["migrate", "--to", &url];
    gateway.restart_with(|setup| setup.roles("gateway")).await;
    send_many(&gateway, 50..60).await;
    assert_has(&run(&gateway, &migrate).await.unwrap_err(), "in use");
    gateway.stop().await;
    assert_has(&run(&gateway, &migrate).await.unwrap(), "breaches: 0");

    let again = run(&gateway, &["migrate", "--to", &server.schema().await]).await;
    assert_has(&again.unwrap_err(), "has moved");
    assert_has(&gateway.try_restart_with(|setup| setup).await.unwrap_err(), "has moved");
    gateway.restart_with(|setup| on_ledger(setup, &url).roles("gateway,worker")).await;
    assert_eq!(gateway.send(&message("0", "hi")).await.result(), "duplicate");
    assert_eq!(gateway.messages().await[..50], before);
    assert_each_charged_once(&gateway, 60).await;
}

#[tokio::test]
async fn a_refused_move_changes_nothing() {
    let (server, mut gateway) = tokio::join!(Postgres::shared(), with_messages());
    let (taken, empty) = (server.schema().await, server.schema().await);
    setup(&taken).start().await;
    gateway.stop().await;
    assert_has(&run(&gateway, &["migrate", "--to", &taken]).await.unwrap_err(), "holds a ledger");

    edit_file(&gateway, "UPDATE wallets SET balance_micros = 1");
    assert_has(&run(&gateway, &["migrate", "--to", &empty]).await.unwrap_err(), "BREACH");
    assert_eq!(query(&empty, "SELECT to_regclass('ledger')").await, [""]);
    gateway.restart().await;
    assert_eq!(gateway.messages().await.len(), 50);
}

#[tokio::test]
async fn a_move_that_was_cut_short_is_finished_by_the_same_command() {
    let (server, mut gateway) = tokio::join!(Postgres::shared(), with_messages());
    let url = server.schema().await;
    gateway.stop().await;
    // First before PostgreSQL's commit, then after it.
    for _ in 0..2 {
        edit_file(&gateway, "UPDATE ledger SET standing = 'moving'");
        assert_has(&gateway.try_restart_with(|setup| setup).await.unwrap_err(), "cut short");
        assert_has(&run(&gateway, &["migrate", "--to", &url]).await.unwrap(), "messages: 50");
    }
    gateway.restart_with(|setup| on_ledger(setup, &url)).await;
    assert_each_charged_once(&gateway, 50).await;
}
