//! The least that a worker with a transaction per message does, as durably as iosor does it.

use std::time::Instant;

use anyhow::Result;
use rusqlite::{Connection, params};

use crate::kit::messages::TEXT;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE inbox (key BLOB NOT NULL UNIQUE, text TEXT NOT NULL);
    CREATE TABLE debits (key BLOB NOT NULL, amount INTEGER NOT NULL);
    CREATE TABLE wallet (balance INTEGER NOT NULL CHECK (balance >= 0));
    INSERT INTO wallet VALUES (1000000000);";

/// Sends each transaction as one prepared statement, which is one round trip. Returns the rate.
pub async fn settle_on_postgres(url: &str, messages: u64) -> Result<f64> {
    let client = iosor_tests::postgres::connect(url).await?;
    let schema = "
        CREATE TABLE inbox (key BYTEA NOT NULL UNIQUE, text TEXT NOT NULL);
        CREATE TABLE debits (key BYTEA NOT NULL, amount BIGINT NOT NULL);
        CREATE TABLE wallet (balance BIGINT NOT NULL CHECK (balance >= 0));
        INSERT INTO wallet VALUES (1000000000);";
    client.batch_execute(schema).await?;
    let sql = "WITH stored AS (INSERT INTO inbox VALUES ($1, $2)),
                    debited AS (INSERT INTO debits VALUES ($1, 1))
               UPDATE wallet SET balance = balance - 1";
    let (statement, start) = (client.prepare(sql).await?, Instant::now());
    for _ in 0..messages {
        client.execute(&statement, &[&rand::random::<[u8; 16]>().as_slice(), &TEXT]).await?;
    }
    Ok(messages as f64 / start.elapsed().as_secs_f64())
}

/// Returns the rate.
pub fn settle(messages: u64) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let mut database = Connection::open(folder.path().join("peer.sqlite"))?;
    database.execute_batch(SCHEMA)?;
    let start = Instant::now();
    for _ in 0..messages {
        let (tx, key) = (database.transaction()?, rand::random::<[u8; 16]>());
        tx.prepare_cached("INSERT INTO inbox VALUES (?1, ?2)")?.execute(params![key, TEXT])?;
        tx.prepare_cached("INSERT INTO debits VALUES (?1, 1)")?.execute([key])?;
        tx.prepare_cached("UPDATE wallet SET balance = balance - 1")?.execute([])?;
        tx.commit()?;
    }
    Ok(messages as f64 / start.elapsed().as_secs_f64())
}
