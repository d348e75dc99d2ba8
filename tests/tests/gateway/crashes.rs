//! No acknowledged message is lost, however the process ends.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use iosor_tests::{Client, Gateway, QueueKind, Reply, Setup, message, on_both_queues, wait_until};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::task::JoinSet;

use crate::start;

on_both_queues!(
    every_acknowledged_message_has_one_row_and_one_debit_through_repeated_kills,
    sigterm_answers_every_message_that_it_stored,
);

async fn assert_each_once(gateway: &Gateway, keys: &HashSet<String>) {
    for rows in [gateway.messages().await, gateway.debits().await] {
        let stored: HashSet<_> =
            rows.iter().map(|row| row["key"].as_str().unwrap().into()).collect();
        assert_eq!((rows.len(), stored.len()), (keys.len(), keys.len()));
        assert!(stored == *keys);
    }
}

#[derive(Default)]
struct Traffic {
    acknowledged: AtomicUsize,
    is_over: AtomicBool,
}

/// Resends what was not acknowledged, and one in five of what was.
async fn provider(client: Client, name: usize, traffic: Arc<Traffic>) -> Vec<String> {
    let mut keys = Vec::new();
    while !traffic.is_over.load(Relaxed) {
        let message = message(&format!("{name}-{}", keys.len()), "YES");
        keys.push(client.send_until_acknowledged(&message).await.key().to_owned());
        traffic.acknowledged.fetch_add(1, Relaxed);
        if keys.len() % 5 == 0 {
            assert_eq!(client.send_until_acknowledged(&message).await.result(), "duplicate");
        }
    }
    keys
}

async fn every_acknowledged_message_has_one_row_and_one_debit_through_repeated_kills(
    queue: QueueKind,
) {
    let mut gateway = start(Setup::new(queue)).await;
    let traffic = Arc::new(Traffic::default());
    let providers: JoinSet<_> =
        (0..32).map(|name| provider(gateway.client(), name, traffic.clone())).collect();
    let mut random = StdRng::seed_from_u64(9);
    for _ in 0..15 {
        let enough = traffic.acknowledged.load(Relaxed) + random.random_range(20..300);
        wait_until("traffic", async || traffic.acknowledged.load(Relaxed) >= enough).await;
        tokio::time::sleep(Duration::from_micros(random.random_range(0..20_000))).await;
        gateway.restart().await;
    }
    traffic.is_over.store(true, Relaxed);
    let keys = providers.join_all().await.into_iter().flatten().collect();

    gateway.restart().await;
    assert_eq!(gateway.send(&message("0-0", "YES")).await.result(), "duplicate");
    assert_each_once(&gateway, &keys).await;
    assert!(gateway.run(&["audit"]).await.status.success());
}

async fn sigterm_answers_every_message_that_it_stored(queue: QueueKind) {
    let mut gateway = start(Setup::new(queue)).await;
    let sender = |name| {
        let client = gateway.client();
        async move {
            let mut keys = Vec::new();
            let next =
                |count: usize| client.request("main", &message(&format!("{name}-{count}"), "YES"));
            while let Ok(reply) = Reply::of(next(keys.len())).await {
                keys.extend(reply.is_success().then(|| reply.key().to_owned()));
            }
            keys
        }
    };
    let senders: JoinSet<_> = (0..32).map(sender).collect();
    wait_until("traffic", async || gateway.status().await["accepted"].as_u64() > Some(200)).await;
    assert!(gateway.stop().await.success());
    let keys = senders.join_all().await.into_iter().flatten().collect();

    gateway.restart().await;
    assert_each_once(&gateway, &keys).await;
}
