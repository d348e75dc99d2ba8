//! The least that a worker with a transaction per message does, as durably as iosor does it.

use std::path::Path;

use rusqlite::{Connection, Result, params};

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE inbox (key BLOB NOT NULL UNIQUE, text TEXT NOT NULL);
    CREATE TABLE debits (key BLOB NOT NULL, amount INTEGER NOT NULL);
    CREATE TABLE wallet (balance INTEGER NOT NULL CHECK (balance >= 0));
    INSERT INTO wallet VALUES (1000000000);";

pub struct BareLedger(Connection);

impl BareLedger {
    pub fn create(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self(connection))
    }

    pub fn settle(&mut self, key: &[u8], text: &str) -> Result<()> {
        let tx = self.0.transaction()?;
        tx.prepare_cached("INSERT INTO inbox VALUES (?1, ?2)")?.execute(params![key, text])?;
        tx.prepare_cached("INSERT INTO debits VALUES (?1, 1)")?.execute([key])?;
        tx.prepare_cached("UPDATE wallet SET balance = balance - 1")?.execute([])?;
        tx.commit()
    }

    pub fn debits(path: &Path) -> Result<u64> {
        Connection::open(path)?.query_one("SELECT count(*) FROM debits", [], |row| row.get(0))
    }
}
