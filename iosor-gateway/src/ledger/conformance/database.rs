use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Barrier};

use super::*;
use crate::ledger::db::{ToValue, Value, params};
use crate::secret::Secret;

on_both_databases!(
    a_failed_transaction_leaves_nothing,
    a_bulk_insert_of_any_length_stores_every_row,
    a_bulk_change_touches_only_its_rows_and_columns,
    processes_that_start_together_share_one_ledger,
    a_newer_format_is_refused_also_while_running,
    sums_and_nulls_mean_the_same_everywhere,
    nul_in_a_word_or_a_number_sets_nothing_aside,
    a_busy_writer_starves_no_other_process,
);

async fn a_failed_transaction_leaves_nothing(engine: &Engine) {
    let world = World::open(engine).await;
    let failing = world.ledger.write(|tx| {
        tx.next_ids("test", 5)?;
        tx.execute("INSERT INTO counters (name, value) VALUES ('test', 1)", &[])
    });
    assert!(!failing.await.unwrap_err().retry_helps());
    assert_eq!(world.ledger.write(|tx| tx.next_ids("test", 1)).await.unwrap(), 1);
    assert!(world.ledger.read(|tx| tx.next_ids("test", 1)).await.is_err());
}

async fn a_bulk_insert_of_any_length_stores_every_row(engine: &Engine) {
    for count in [0, 1, 63, 64, 65, 200] {
        let world = World::open(engine).await;
        let rows: Vec<(String, i64)> = (0..count).map(|n| (format!("n{n:03}"), n)).collect();
        let expected = rows.clone();
        let stored = world.ledger.write(move |tx| {
            let values = rows.iter().map(|(name, value)| [name.to_value(), value.to_value()]);
            tx.insert("counters", ["name", "value"], values)?;
            tx.all("SELECT name, value FROM counters WHERE name > ?1 ORDER BY name", params!["n"])
        });
        assert_eq!(stored.await.unwrap() as Vec<(String, i64)>, expected);
    }
}

async fn a_bulk_change_touches_only_its_rows_and_columns(engine: &Engine) {
    let world = World::open(engine).await;
    let stored = world.ledger.write(|tx| {
        tx.define("CREATE TABLE sample (id INTEGER PRIMARY KEY, kept INTEGER, changed INTEGER)")?;
        let (columns, row) = (["id", "kept", "changed"], |row: [i64; 3]| row.map(Value::Integer));
        tx.insert("sample", columns, [[1, 1, 1], [2, 2, 2], [3, 3, 3], [4, 4, 4]].map(row))?;
        tx.upsert_columns("sample", columns, &["id"], &["changed"], [[1, 0, 7]].map(row))?;
        let sql = "UPDATE sample SET changed = ?2 WHERE id = ?1";
        assert_eq!(tx.execute_each(sql, &[2_i64, 3, 5], params![8_i64])?, 2);
        tx.all::<(i64, i64)>("SELECT kept, changed FROM sample ORDER BY id", &[])
    });
    assert_eq!(stored.await.unwrap(), [(1, 7), (2, 8), (3, 8), (4, 4)]);
}

#[tokio::test]
async fn stale_statistics_never_make_an_audit_read_a_table_for_each_row() {
    let server = iosor_tests::postgres::Postgres::shared().await;
    let world = World::open(&Engine::Postgres(server)).await;
    // Statistics of unrouted messages say that none is billed.
    world.send(hellos(0..500)).await;
    world.ledger.write(|tx| tx.execute("ANALYZE messages", &[])).await.unwrap();
    for (rule, sql) in crate::ledger::audit::RULES {
        let plan = world.ledger.read(move |tx| {
            tx.allow_long_work()?;
            tx.all::<String>(&format!("EXPLAIN {sql}"), &[])
        });
        let plan = plan.await.unwrap().join("\n");
        assert!(plan.contains("Scan"), "{rule}:\n{plan}");
        assert!(!plan.contains("Nested Loop") && !plan.contains("SubPlan"), "{rule}:\n{plan}");
    }
}

async fn processes_that_start_together_share_one_ledger(engine: &Engine) {
    let (folder, start) = (TempDir::new().unwrap(), Barrier::new(6));
    let settings = engine.fresh_settings().await;
    let open = || {
        start.wait();
        let data_dir = folder.path().join("new/data");
        Ledger::open(&settings, &BillingSettings::default(), &data_dir).unwrap()
    };
    let ledgers =
        std::thread::scope(|scope| [(); 6].map(|()| scope.spawn(open)).map(|t| t.join().unwrap()));
    assert!(ledgers.iter().all(|ledger| ledger.id() == ledgers[0].id()));
    assert_ne!(World::open(engine).await.ledger.id(), ledgers[0].id());
}

async fn a_newer_format_is_refused_also_while_running(engine: &Engine) {
    let world = World::open(engine).await;
    world.tamper("UPDATE ledger SET format = format + 1").await;
    assert!(world.connect().err().unwrap().to_string().contains("format 2"));
    let settling = world.ledger.settle(vec![world.work(sms(1, "hello"))], world.now);
    assert!(settling.await.unwrap_err().retry_helps());
    assert!(world.ledger.superseded().await.contains("format 2"));
}

async fn sums_and_nulls_mean_the_same_everywhere(engine: &Engine) {
    let world = World::open(engine).await;
    for number in [0, 1, -1, 9_999, 10_000, 100_000_001, 700_000_000, i64::MAX, i64::MIN] {
        let sql = "SELECT sum(?1) WHERE ?2 IS NULL OR 'a' = ?2";
        let sum = world.ledger.read(move |tx| tx.one::<i64>(sql, params![number, None::<&str>]));
        assert_eq!(sum.await.unwrap(), number);
    }
}

async fn nul_in_a_word_or_a_number_sets_nothing_aside(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.put("acme", json!({"keywords": ["JOIN"]})).await;
    let batch = [sms(1, "JO\0IN"), Sms { to: "5\0".into(), ..sms(2, "JOIN") }];
    assert_eq!(world.send(batch).await.stored, 2);
    assert!(matches!(world.ledger.tenant("a\0", world.now).await, Err(LedgerError::NotFound(_))));
}

#[tokio::test]
async fn the_files_are_private() {
    let world = World::with_acme(&Engine::Sqlite).await;
    let files: Vec<_> = world.folder.path().read_dir().unwrap().map(|file| file.unwrap()).collect();
    assert_eq!(files.len(), 4);
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[test]
fn another_database_is_refused_without_showing_its_password() {
    for url in ["mysql://iosor:hunter2@db/iosor", "sqlite://relative", "/tmp/file", ""] {
        let settings = LedgerSettings { url: Some(Secret::new(url)), ..LedgerSettings::default() };
        let mistakes = settings.mistakes().concat();
        assert!(mistakes.contains("sqlite:///FILE") && !mistakes.contains("hunter2"), "{url}");
    }
}

async fn a_busy_writer_starves_no_other_process(engine: &Engine) {
    let world = World::open(engine).await;
    let (busy, stop) = (world.connect().unwrap(), Arc::new(AtomicBool::new(false)));
    let commits = Arc::new(AtomicU64::new(0));
    let hogs = [(); 2].map(|()| {
        let (busy, stop, commits) = (busy.clone(), stop.clone(), commits.clone());
        tokio::spawn(async move {
            while !stop.load(Ordering::Relaxed) {
                let slow = busy.write(|_| {
                    std::thread::sleep(Duration::from_millis(50));
                    Ok(())
                });
                slow.await.unwrap();
                commits.fetch_add(1, Ordering::Relaxed);
            }
        })
    });
    for _ in 0..10 {
        world.ledger.write(|tx| tx.next_ids("test", 1)).await.unwrap();
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    stop.store(true, Ordering::Relaxed);
    futures_util::future::try_join_all(hogs).await.unwrap();
    // About one for each turn of ours; the margin is for a loaded machine.
    assert!(commits.load(Ordering::Relaxed) < 100);
}

#[tokio::test]
async fn a_full_disk_sets_nothing_aside_and_the_batch_can_be_settled_again() {
    let world = World::with_acme(&Engine::Sqlite).await;
    let limit_pages = |sql| world.ledger.write(move |tx| tx.one::<i64>(sql, &[]));
    let batch: Vec<_> = hellos(0..500).map(|sms| world.work(sms)).collect();
    limit_pages("PRAGMA max_page_count = 1").await.unwrap();
    assert!(world.ledger.settle(batch.clone(), world.now).await.unwrap_err().retry_helps());
    assert!(world.messages().await.is_empty());
    limit_pages("PRAGMA max_page_count = 1000000").await.unwrap();
    assert_eq!(world.settle(batch).await.stored, 500);
    world.assert_sound().await;
}
