//! How fast a bare worker with a transaction per message settles.

use std::time::Instant;

use anyhow::Result;
use iosor_bench::bare_ledger::BareLedger;

use crate::kit::messages::TEXT;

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
    let mut ledger = BareLedger::create(&folder.path().join("peer.sqlite"))?;
    let start = Instant::now();
    for _ in 0..messages {
        ledger.settle(&rand::random::<[u8; 16]>(), TEXT)?;
    }
    Ok(messages as f64 / start.elapsed().as_secs_f64())
}
