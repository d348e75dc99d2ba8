use iosor::message::Class::{Bulk, Critical, Normal};
use iosor::queue::Outcome::{LaneFull, Stored};
use iosor_tests::{PATIENCE, eventually};

use crate::on_every_queue;
use crate::subject::{Subject, drain, entries, entry, ids};

on_every_queue!(
    a_full_lane_refuses_without_a_lock_and_troubles_no_other,
    critical_goes_first_and_a_backlog_delays_no_other_tenant,
    a_critical_flood_starves_nobody,
    unreleased_work_is_offered_again_and_a_late_release_takes_nothing_newer,
    released_work_stays_gone_and_the_rest_survives_reopening,
    new_work_wakes_a_waiting_worker,
);

async fn a_full_lane_refuses_without_a_lock_and_troubles_no_other(mut subject: Subject) {
    subject.settings.max_backlog = 100 * subject.partitions();
    let queue = subject.open().await;
    let outcomes = queue.commit(entries("acme", Normal, 0..150)).await.unwrap();
    assert_eq!(outcomes, [[Stored; 100].as_slice(), &[LaneFull; 50]].concat());
    let others = [entries("acme", Critical, 0..1), entries("other", Normal, 0..1)].concat();
    assert_eq!(queue.commit(others).await.unwrap(), [Stored; 2]);

    assert_eq!(drain(&*queue).await.len(), 102);
    assert_eq!(queue.commit(entries("acme", Normal, 100..150)).await.unwrap(), [Stored; 50]);
}

async fn critical_goes_first_and_a_backlog_delays_no_other_tenant(subject: Subject) {
    let queue = subject.open().await;
    for start in (0..1000).step_by(50) {
        queue.commit(entries("big", Bulk, start..start + 50)).await.unwrap();
    }
    for number in 0..20 {
        queue.commit(entries("small", Normal, number..number + 1)).await.unwrap();
    }
    queue.commit(entries("big", Critical, 0..1)).await.unwrap();

    let taken = ids(&queue.take(200 * subject.partitions() as usize).await.unwrap());
    assert_eq!(taken[0], "big-critical-0");
    assert_eq!(taken.iter().filter(|id| id.starts_with("small")).count(), 20);
    assert!((200..250).contains(&taken.len()), "{}", taken.len());
}

async fn a_critical_flood_starves_nobody(subject: Subject) {
    let queue = subject.open().await;
    for start in (0..500).step_by(50) {
        queue.commit(entries("big", Critical, start..start + 50)).await.unwrap();
    }
    queue.commit(entries("small", Bulk, 0..1)).await.unwrap();
    let taken = ids(&queue.take(100 * subject.partitions() as usize).await.unwrap());
    assert_eq!(taken.last().unwrap(), "small-bulk-0");
}

async fn unreleased_work_is_offered_again_and_a_late_release_takes_nothing_newer(subject: Subject) {
    let queue = subject.open().await;
    queue.commit(vec![entry("a")]).await.unwrap();
    let take =
        async || Some(queue.take(100).await.unwrap()).filter(|claim| !claim.lanes.is_empty());
    let slow = eventually("the work", take).await;
    let again = eventually("the lease to end", take).await;
    assert_eq!((ids(&slow), ids(&again)), (vec!["a".to_owned()], vec!["a".to_owned()]));
    queue.release(again).await.unwrap();
    queue.tidy().await.unwrap();

    queue.commit(vec![entry("b")]).await.unwrap();
    queue.release(slow).await.unwrap();
    assert_eq!(drain(&*queue).await, ["b"]);
}

async fn released_work_stays_gone_and_the_rest_survives_reopening(subject: Subject) {
    let queue = subject.open().await;
    queue.commit(vec![entry("done")]).await.unwrap();
    drain(&*queue).await;
    queue.commit(vec![entry("left")]).await.unwrap();
    queue.tidy().await.unwrap();
    assert_eq!(drain(&*subject.open().await).await, ["left"]);
}

async fn new_work_wakes_a_waiting_worker(subject: Subject) {
    let worker = subject.open().await;
    // On Redis, the work comes through another node.
    let gateway =
        if subject.settings.url.is_some() { subject.open().await } else { worker.clone() };
    if subject.settings.url.is_some() {
        // The first wake-up only says that listening has begun.
        worker.work_arrived().await;
    }
    let woken = tokio::time::timeout(PATIENCE, worker.work_arrived());
    let (woken, stored) = tokio::join!(woken, gateway.commit(vec![entry("a")]));
    assert_eq!((woken, stored.unwrap()), (Ok(()), vec![Stored]));
}
