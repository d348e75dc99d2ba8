//! Replicas, Sentinel and Cluster: no acknowledged message is lost, and nothing needs a restart.

use iosor_tests::{Cluster, Gateway, Redis, Sentinel, wait_until};
use nix::sys::signal::Signal;

use crate::{accept, assert_rows_and_debits, numbered, on, start};

async fn unconfirmed(gateway: &Gateway) -> u64 {
    gateway.status().await["spool"]["unconfirmed"].as_u64().unwrap()
}

#[tokio::test]
async fn without_a_spool_neither_a_message_nor_its_twin_succeeds_unconfirmed() {
    let primary = Redis::start().await;
    let mut replica = primary.replica().await;
    let gateway = start(on(&primary.url()).settings("queue.spool = false")).await;
    gateway.send_until_acknowledged(&numbered(0)).await;
    replica.process.signal(Signal::SIGSTOP);
    for _ in 0..2 {
        assert_eq!(gateway.send(&numbered(1)).await.status, 503);
    }
    replica.process.signal(Signal::SIGCONT);
    gateway.send_until_acknowledged(&numbered(1)).await;
    assert_rows_and_debits(&gateway, 2).await;
}

#[tokio::test]
async fn work_keeps_flowing_while_a_replica_is_gone_and_copies_are_kept_until_it_is_back() {
    let primary = Redis::start().await;
    let mut replica = primary.replica().await;
    let mut gateway = start(on(&primary.url())).await;
    replica.process.kill();
    // Redis itself remembers that there has been a replica.
    gateway.restart().await;
    accept(&gateway, 0..10).await;
    assert_eq!(gateway.debits().await.len(), 10);
    assert_eq!(unconfirmed(&gateway).await, 10);
    replica.restart().await;
    assert_rows_and_debits(&gateway, 10).await;
}

#[tokio::test]
async fn a_failover_to_a_replica_that_was_cut_off_loses_nothing() {
    let mut group = Sentinel::start(1).await;
    let mut gateway = start(on(&group.url()).roles("gateway")).await;
    accept(&gateway, 0..10).await;
    group.servers[1].process.signal(Signal::SIGSTOP);
    group.servers[0].query::<()>(&["CLIENT", "KILL", "TYPE", "replica"]).await;
    accept(&gateway, 10..20).await;
    group.servers[0].process.kill();
    group.servers[1].process.signal(Signal::SIGCONT);
    accept(&gateway, 20..30).await;
    wait_until("the failover", async || group.primary().await == 1).await;
    wait_until("the spool", async || gateway.status().await["spool"]["waiting"] == 0).await;

    group.servers[0].restart().await;
    wait_until("confirmation", async || unconfirmed(&gateway).await == 0).await;
    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    assert_rows_and_debits(&gateway, 30).await;
}

#[tokio::test]
async fn a_planned_failover_loses_nothing_although_the_old_primary_goes_on_accepting() {
    let group = Sentinel::start(2).await;
    let mut gateway = start(on(&group.url()).roles("gateway")).await;
    let mut sent = 0;
    let failing_over = async {
        group.fail_over().await;
        group.servers[0].wait_until_in_step().await;
    };
    let sending = async {
        loop {
            sent += 1;
            gateway.send_until_acknowledged(&numbered(sent - 1)).await;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = failing_over => {}
        _ = sending => {}
    }
    gateway.send_until_acknowledged(&numbered(sent - 1)).await;
    wait_until("confirmation", async || unconfirmed(&gateway).await == 0).await;
    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    assert_rows_and_debits(&gateway, sent).await;
}

#[tokio::test]
async fn a_cluster_shares_the_load_and_survives_resharding() {
    let cluster = Cluster::start(3).await;
    let mut gateway = start(on(&cluster.url()).roles("gateway")).await;
    accept(&gateway, 0..100).await;
    for server in &cluster.servers {
        assert!(!server.query::<Vec<String>>(&["KEYS", "*:lane:*"]).await.is_empty());
    }
    tokio::join!(cluster.move_slots(0, 1), accept(&gateway, 100..300));
    accept(&gateway, 300..320).await;
    wait_until("the spool", async || gateway.status().await["spool"]["waiting"] == 0).await;

    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    assert_eq!(gateway.send(&numbered(0)).await.result(), "duplicate");
    assert_rows_and_debits(&gateway, 320).await;
}

#[tokio::test]
async fn one_hanging_primary_holds_up_no_other() {
    let mut cluster = Cluster::start(3).await;
    for server in &cluster.servers {
        server.query::<()>(&["CONFIG", "SET", "cluster-require-full-coverage", "no"]).await;
    }
    let gateway = start(on(&cluster.url())).await;
    cluster.servers[0].process.signal(Signal::SIGSTOP);
    accept(&gateway, 0..60).await;
    wait_until("the others' work", async || gateway.export("/v1/messages/export").await.len() > 20)
        .await;
    cluster.servers[0].process.signal(Signal::SIGCONT);
    assert_rows_and_debits(&gateway, 60).await;
}
