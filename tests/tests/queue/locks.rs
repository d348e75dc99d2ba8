use std::collections::BTreeSet;
use std::time::Duration;

use iosor::message::{Class, Time};
use iosor::queue::Outcome::{Stored, Twin};
use iosor::queue::{Batcher, Entry, LostLock, MAX_BATCH, Outcome};
use iosor_tests::{FROM, TO, wait_until};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio_util::sync::CancellationToken;

use crate::on_every_queue;
use crate::subject::{Subject, drain, entries, entry, entry_of, sms};

on_every_queue!(
    a_twin_is_never_queued_also_after_reopening,
    equal_content_is_one_message_for_a_minute,
    random_batches_queue_each_id_once,
    the_largest_batch_commits,
    locks_outlive_their_window_and_then_go,
    over_the_cap_the_oldest_locks_go_and_the_window_says_so,
    another_ledger_is_refused,
    a_restored_ledger_voids_the_locks_and_refills_them,
);

fn twin_of(entry: &Entry) -> Outcome {
    Twin(entry.lock.key(entry.received_at))
}

async fn a_twin_is_never_queued_also_after_reopening(subject: Subject) {
    let queue = subject.open().await;
    let (a, b, c) = (entry("a"), entry("b"), entry("c"));
    assert_eq!(queue.recall(b.lock, Time::now()), None);
    assert_eq!(queue.commit(vec![b.clone()]).await.unwrap(), [Stored]);
    assert_eq!(queue.recall(b.lock, Time::now()).map(Twin), Some(twin_of(&b)));

    let queue = subject.open().await;
    let outcomes = queue.commit(vec![a, b.clone(), c]).await.unwrap();
    assert_eq!(outcomes, [Stored, twin_of(&b), Stored]);
    assert_eq!(drain(&*queue).await, ["b", "a", "c"]);
    assert_eq!(queue.commit(vec![b.clone()]).await.unwrap(), [twin_of(&b)]);
    assert_eq!(queue.status().await.unwrap().backlog, 0);
}

async fn equal_content_is_one_message_for_a_minute(subject: Subject) {
    let start = Time::now();
    let at = |time| entry_of(sms(None, "YES"), Class::Normal, "acme", time);
    let after = |millis| at(start + Duration::from_millis(millis));
    assert_eq!(subject.open().await.commit(vec![after(0)]).await.unwrap(), [Stored]);
    let queue = subject.open().await;
    for (entry, expected) in [
        (after(59_999), twin_of(&after(0))),
        (after(60_000), Stored),
        (after(60_001), twin_of(&after(60_000))),
        // From a spool: an earlier message, which must not displace the later one's lock.
        (at(start - Duration::from_secs(100)), Stored),
        (after(61_000), twin_of(&after(60_000))),
    ] {
        assert_eq!(queue.commit(vec![entry]).await.unwrap(), [expected]);
    }
    assert_eq!(drain(&*queue).await.len(), 3);
}

async fn random_batches_queue_each_id_once(subject: Subject) {
    let queue = subject.open().await;
    let (batcher, running) = Batcher::new(queue.clone(), CancellationToken::new());
    tokio::spawn(running);
    let mut random = StdRng::seed_from_u64(1);
    let mut sent = BTreeSet::new();
    let requests: Vec<Vec<_>> = (0..300)
        .map(|request| {
            let item = |_| {
                let id = random.random_range(0..600);
                sent.insert(id.to_string());
                let mut sms = sms(Some(&id.to_string()), &"x".repeat(random.random_range(0..300)));
                sms.from = format!("+1202555{:04}", id % 50);
                let owner = format!("tenant-{}", random.random_range(0..7));
                entry_of(sms, Class::ALL[random.random_range(0..3)], &owner, Time::now())
            };
            (0..=request % 5).map(item).collect()
        })
        .collect();
    let mut stored = 0;
    for wave in requests.chunks(20) {
        let commits = wave
            .iter()
            .map(|entries| batcher.submit(entries.clone().into(), batcher.enter()).outcomes());
        let outcomes = futures_util::future::join_all(commits).await;
        for (entry, outcome) in wave.iter().flatten().zip(outcomes.into_iter().flatten()) {
            assert!(outcome == Stored || outcome == twin_of(entry), "{outcome:?}");
            stored += usize::from(outcome == Stored);
        }
    }
    let mut queued = drain(&*queue).await;
    queued.sort();
    assert_eq!((stored, batcher.in_flight()), (sent.len(), 0));
    assert_eq!(queued, Vec::from_iter(sent));
}

async fn the_largest_batch_commits(subject: Subject) {
    let queue = subject.open().await;
    let own_lane = |n| entries(&format!("tenant-{n}"), Class::Normal, 0..1);
    let batch: Vec<_> = (0..MAX_BATCH).flat_map(own_lane).collect();
    assert_eq!(queue.commit(batch).await.unwrap(), [Stored; MAX_BATCH]);
    assert_eq!(drain(&*queue).await.len(), MAX_BATCH);
}

async fn locks_outlive_their_window_and_then_go(mut subject: Subject) {
    subject.window = Duration::from_secs(2);
    let queue = subject.open().await;
    let first = entry("a");
    queue.commit(vec![first.clone()]).await.unwrap();
    wait_until("the lock to go", async || {
        queue.tidy().await.unwrap();
        queue.commit(vec![entry("a")]).await.unwrap() == [Stored]
    })
    .await;
    assert!(Time::now().since(first.received_at) >= subject.window);
}

async fn over_the_cap_the_oldest_locks_go_and_the_window_says_so(mut subject: Subject) {
    subject.settings.max_locks = 100 * subject.partitions();
    let queue = subject.open().await;
    queue.commit(entries("acme", Class::Normal, 0..150)).await.unwrap();
    wait_until("the oldest locks to go", async || {
        queue.tidy().await.unwrap();
        queue.status().await.unwrap().locks == 0
    })
    .await;
    assert!(queue.status().await.unwrap().window < subject.window / 2);
    assert_eq!(drain(&*queue).await.len(), 150, "work is never trimmed");
}

async fn another_ledger_is_refused(mut subject: Subject) {
    subject.open().await;
    subject.ledger_id = "other";
    let error = subject.try_open().await.err().unwrap().to_string();
    assert!(error.contains("belongs to ledger one") && error.contains("ledger.url"), "{error}");
}

async fn a_restored_ledger_voids_the_locks_and_refills_them(mut subject: Subject) {
    let queue = subject.open().await;
    assert!(queue.node_state().lacks_locks);
    queue.locks_restored().await.unwrap();
    let (in_backup, lost) = (entry("in the backup"), entry("lost"));
    queue.commit(vec![in_backup.clone(), lost.clone()]).await.unwrap();
    assert!(!subject.open().await.node_state().lacks_locks);

    subject.ledger_epoch = "second";
    let queue = subject.open().await;
    assert!(queue.node_state().lacks_locks);
    let key = in_backup.lock.key(in_backup.received_at);
    queue.restore_locks(vec![LostLock::new(key, Time::now(), Some((FROM, TO)))]).await.unwrap();
    queue.locks_restored().await.unwrap();
    let outcomes = subject.open().await.commit(vec![in_backup, lost]).await.unwrap();
    assert_eq!(outcomes, [Twin(key), Stored]);
}
