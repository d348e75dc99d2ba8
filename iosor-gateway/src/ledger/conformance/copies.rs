use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::*;
use crate::ledger::db::Location;
use crate::ledger::{Lock, LockCursor, transfer};
use crate::message::{Key, Part, RawRequest};

on_both_databases!(
    a_backup_restores_to_either_database_with_its_id_and_a_new_epoch,
    a_node_stops_when_its_ledger_is_restored_under_it,
    every_recent_key_is_listed_for_the_queue,
);

fn off_the_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn location(world: &World) -> Location {
    world.settings.location(world.folder.path()).unwrap()
}

fn back_up(world: &World) -> PathBuf {
    let file = world.folder.path().join("backup.sqlite");
    off_the_runtime(|| transfer::back_up(&location(world), &file, &|_| {})).unwrap();
    file
}

async fn restore(file: &Path, engine: &Engine) -> World {
    let (settings, folder) = (engine.fresh_settings().await, TempDir::new().unwrap());
    let target = settings.location(folder.path()).unwrap();
    assert!(off_the_runtime(|| transfer::restore(file, &target, &|_| {})).unwrap().is_sound());
    World::at(settings, folder)
}

async fn a_backup_restores_to_either_database_with_its_id_and_a_new_epoch(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.send(hellos(0..20).chain([sms("odd", "\0\u{1f600}\\")])).await;
    let (file, messages) = (back_up(&world), json!(world.messages().await));
    world.send(hellos(20..21)).await;
    assert_eq!(world.connect().unwrap().epoch(), world.ledger.epoch());
    assert_conflict(off_the_runtime(|| transfer::restore(&file, &location(&world), &|_| {})), "");
    assert_conflict(transfer::back_up(&location(&world), &file, &|_| {}), "exists");

    let mut epochs = BTreeSet::from([world.ledger.epoch().to_owned()]);
    for target in [&Engine::Sqlite, engine] {
        let restored = restore(&file, target).await;
        assert_eq!(restored.ledger.id(), world.ledger.id());
        assert!(epochs.insert(restored.ledger.epoch().to_owned()));
        assert_eq!(restored.connect().unwrap().epoch(), restored.ledger.epoch());
        assert_eq!(json!(restored.messages().await), messages);
        assert_eq!(restored.send(hellos(0..21)).await.stored, 1);
        restored.assert_sound().await;
    }
}

async fn a_node_stops_when_its_ledger_is_restored_under_it(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.tamper("UPDATE ledger SET standing = 'copy'").await;
    assert_ne!(world.connect().unwrap().epoch(), world.ledger.epoch());
    assert!(world.ledger.ping().await.unwrap_err().retry_helps());
    assert!(world.ledger.superseded().await.contains("restored"));
}

async fn every_recent_key_is_listed_for_the_queue(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    let batch = |world: &World, round: u8| {
        let part = |index| Sms {
            part: Some(Part { reference: round.to_string(), index, total: 3 }),
            ..sms(format!("{round}-{index}"), "part")
        };
        let forward = |number| Work {
            key: Key([round * 10 + number; 16]),
            payload: Payload::ForwardEvent(RawRequest::default()),
            ..world.work(sms("forward", ""))
        };
        let whole = hellos(u32::from(round) * 7..u32::from(round + 1) * 7);
        let works = whole.chain([1, 2, 3].map(part)).map(|sms| world.work(sms));
        works.chain([0, 1, 2, 3].map(forward)).collect::<Vec<_>>()
    };
    world.settle(batch(&world, 0)).await;
    world.wait(SECOND).await;
    let (cutoff, mut recent) = (world.now, batch(&world, 1));
    world.wait(SECOND).await;
    recent.extend(batch(&world, 2));
    world.settle(recent.iter().rev().cloned()).await;

    let (mut listed, mut cursor) = (Vec::new(), Some(LockCursor::default()));
    while let Some(after) = cursor {
        let page = world.ledger.locks_since(cutoff, after).await.unwrap();
        listed.extend(page.locks);
        cursor = page.next;
    }
    listed.sort_by_key(|lock| lock.key);
    listed.dedup();
    recent.sort_by_key(|work| work.key);
    let lock = |Work { key, received_at, payload, .. }| {
        let numbers = (SENDER.into(), NUMBER.into());
        let numbers = matches!(payload, Payload::Message { .. }).then_some(numbers);
        Lock { key, received_at, numbers }
    };
    assert_eq!(listed, recent.into_iter().map(lock).collect::<Vec<_>>());
}
