//! One id, one event.

use std::time::Duration;

use futures_util::future::join_all;
use iosor_tests::{
    FROM, Gateway, QueueKind, Redis, Reply, Setup, TO, message, on_both_queues, wait_until,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{start, twilio_request, twilio_source};

on_both_queues!(
    one_message_twice_is_one_entry_one_run_one_row_and_one_debit,
    a_twin_after_the_window_makes_no_second_row_or_debit,
    a_text_without_id_or_time_is_new_again_after_a_minute,
    a_twilio_message_through_its_fallback_url_is_a_twin,
    an_idempotency_key_stands_in_for_the_id,
    a_batch_is_locked_item_by_item,
    the_twin_log_is_capped_and_the_counter_is_not,
);

async fn rows_and_debits(gateway: &Gateway) -> (usize, usize) {
    (gateway.messages().await.len(), gateway.debits().await.len())
}

async fn one_message_twice_is_one_entry_one_run_one_row_and_one_debit(queue: QueueKind) {
    let mut gateway = start(Setup::new(queue).roles("gateway")).await;
    let (first, second) =
        (gateway.send(&message("m-1", "YES")).await, gateway.send(&message("m-1", "YES")).await);
    assert_eq!((first.result(), second.result()), ("accepted", "duplicate"));
    assert_eq!((first.key().len(), first.key()), (32, second.key()));
    let status = gateway.status().await;
    assert_eq!([&status["accepted"], &status["duplicates"], &status["backlog"]], [1, 1, 1]);
    let twins = gateway.twins().await;
    let expected = json!([first.key(), "main", "m-1", FROM, TO, "YES"]);
    let fields =
        |row: &Value| json!(["key", "source", "id", "from", "to", "text"].map(|name| &row[name]));
    assert_eq!(twins.iter().map(fields).collect::<Vec<_>>(), std::slice::from_ref(&expected));

    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    assert_eq!(gateway.messages().await.iter().map(fields).collect::<Vec<_>>(), [expected]);
    let debits = gateway.debits().await;
    assert_eq!((debits.len(), &debits[0]["key"]), (1, &json!(first.key())));
    assert_eq!(gateway.status().await["settled"], 1);
}

async fn a_hundred_copies_at_once(gateways: &[&Gateway]) {
    let copy = message("m-1", "YES");
    let replies = join_all((0..100).map(|n| gateways[n % gateways.len()].send(&copy))).await;
    assert_eq!(replies.iter().filter(|reply| reply.result() == "accepted").count(), 1);
    assert!(replies.iter().all(|reply| reply.key() == replies[0].key()));
    assert_eq!(rows_and_debits(gateways[0]).await, (1, 1));
    let statuses = join_all(gateways.iter().map(|gateway| gateway.status())).await;
    let total = |name| statuses.iter().map(|status| status[name].as_u64().unwrap()).sum::<u64>();
    assert_eq!(["accepted", "duplicates", "settled"].map(total), [1, 99, 1]);
    wait_until("99 logged twins", async || gateways[0].twins().await.len() == 99).await;
}

#[tokio::test]
async fn a_hundred_simultaneous_copies_are_one_event() {
    a_hundred_copies_at_once(&[&start(Setup::new(QueueKind::Embedded)).await]).await;
}

#[tokio::test]
async fn a_hundred_simultaneous_copies_over_two_gateways_are_one_event() {
    let (redis, folder) = (Redis::start().await, TempDir::new().unwrap());
    let setup = Setup::new(QueueKind::Redis).redis(&redis).settings("queue.spool = false");
    let setup = setup.ledger(&folder.path().join("ledger.sqlite"));
    let (one, other) = tokio::join!(start(setup.clone()), setup.start());
    a_hundred_copies_at_once(&[&one, &other]).await;
}

async fn a_twin_after_the_window_makes_no_second_row_or_debit(queue: QueueKind) {
    let source = "[sources.main]\nprovider = 'generic'\ntoken = 'test-source-token'\nwindow = '1s'";
    let gateway = start(Setup::new(queue).settings(source)).await;
    let copy = message("m-1", "YES");
    gateway.send(&copy).await;
    wait_until("the lock to expire", async || gateway.send(&copy).await.result() == "accepted")
        .await;
    assert_eq!(rows_and_debits(&gateway).await, (1, 1));
    assert_eq!(gateway.status().await["late_twins"], 1);
}

async fn a_text_without_id_or_time_is_new_again_after_a_minute(queue: QueueKind) {
    let mut gateway = start(Setup::new(queue)).await;
    let text = json!({"from": FROM, "to": TO, "text": "YES"});
    let first = gateway.send(&text).await;
    let minute = tokio::time::sleep(Duration::from_secs(60));
    gateway.restart().await;
    let twin = gateway.send(&text).await;
    assert_eq!((twin.result(), twin.key()), ("duplicate", first.key()));

    minute.await;
    let repeat = gateway.send(&text).await;
    assert_eq!(repeat.result(), "accepted");
    assert_ne!(repeat.key(), first.key());
    assert_eq!(rows_and_debits(&gateway).await, (2, 2));
}

async fn a_twilio_message_through_its_fallback_url_is_a_twin(queue: QueueKind) {
    let sources = twilio_source("first") + &twilio_source("fallback");
    let gateway = start(Setup::new(queue).settings(&sources)).await;
    for (source, result) in [("first", "accepted"), ("fallback", "duplicate")] {
        let reply = gateway.send_raw(source, &twilio_request(source, "SM1", TO, "YES")).await;
        assert_eq!(reply.result(), result);
        assert!(reply.header("content-type").contains("xml") && reply.body.contains("<Response"));
    }
    assert_eq!(rows_and_debits(&gateway).await, (1, 1));
}

async fn an_idempotency_key_stands_in_for_the_id(queue: QueueKind) {
    let gateway = start(Setup::new(queue)).await;
    let text = json!({"from": FROM, "to": TO, "text": "YES"});
    let batch = json!([text, text]);
    for (header, result) in [("a", "accepted"), ("a", "duplicate"), ("b", "accepted")] {
        let request = gateway.request("main", &batch).header("idempotency-key", header);
        assert_eq!(Reply::of(request).await.unwrap().result(), result);
    }
    assert_eq!(rows_and_debits(&gateway).await, (4, 4));
}

async fn a_batch_is_locked_item_by_item(queue: QueueKind) {
    let gateway = start(Setup::new(queue)).await;
    let batch = |ids: &[&str]| Value::from_iter(ids.iter().map(|id| message(id, "YES")));
    for (ids, result) in [
        (&["a", "b", "a"][..], "accepted"),
        (&["b", "c"], "accepted"),
        (&["c", "a"], "duplicate"),
        (&[], "ignored"),
    ] {
        let reply = gateway.send(&batch(ids)).await;
        assert_eq!((reply.result(), reply.key()), (result, ""));
    }
    assert_eq!(rows_and_debits(&gateway).await, (3, 3));
    assert_eq!(gateway.status().await["duplicates"], 4);
}

async fn the_twin_log_is_capped_and_the_counter_is_not(queue: QueueKind) {
    let gateway = start(Setup::new(queue).settings("queue.max_logged_twins = 5")).await;
    for _ in 0..21 {
        gateway.send(&message("m-1", "=1+1")).await;
    }
    assert_eq!(
        (gateway.twins().await.len(), &gateway.status().await["duplicates"]),
        (5, &json!(20))
    );
    assert!(gateway.export("/v1/twins/export?id=other").await.is_empty());
    let csv =
        gateway.call("GET", "/v1/twins/export?format=csv&from=12025550143", Value::Null).await.body;
    assert!(csv.starts_with("key,source,id,from,to,text,seen_at"), "{csv}");
    assert_eq!(csv.matches(",'=1+1,").count(), 5);

    gateway.settled().await;
    let erased = gateway.ok("DELETE", &format!("/v1/senders/{FROM}"), Value::Null).await;
    assert_eq!(erased, json!({"messages_erased": 1, "log_records_erased": 5}));
    assert!(gateway.twins().await.is_empty());
}
