//! Copies a table's rows from one database to another, in constant memory.

use super::{FromValue, Tx, Value};
use crate::ledger::Result;

const CHUNK_BYTES: usize = if cfg!(test) { 2 << 10 } else { 4 << 20 };

pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
    pub primary_key: Vec<String>,
}

impl Table {
    pub fn copy(&self, from: &mut Tx<'_>, to: &mut Tx<'_>, progress: &dyn Fn(u64)) -> Result<()> {
        let columns: Vec<_> = self.columns.iter().map(String::as_str).collect();
        let mut sql = format!("SELECT {} FROM {}", columns.join(","), self.name);
        // In any other order, the target's main index would be written at random.
        if !self.primary_key.is_empty() {
            sql += &format!(" ORDER BY {}", self.primary_key.join(","));
        }
        let mut store = |chunk: Vec<Owned>| {
            let values: Vec<_> = chunk.iter().map(Owned::borrowed).collect();
            progress((values.len() / columns.len()) as u64);
            to.database.insert(&self.name, &columns, &values)
        };
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        from.database.query(&sql, &[], &mut |row| {
            for _ in &columns {
                let value: Owned = row.take()?;
                bytes += value.bytes();
                chunk.push(value);
            }
            if bytes < CHUNK_BYTES {
                return Ok(());
            }
            bytes = 0;
            store(std::mem::take(&mut chunk))
        })?;
        store(chunk)
    }
}

enum Owned {
    Null,
    Integer(i64),
    Text(String),
    Blob(Vec<u8>),
}

impl Owned {
    fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(integer) => Value::Integer(*integer),
            Self::Text(text) => Value::Text(text),
            Self::Blob(bytes) => Value::Blob(bytes),
        }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Null | Self::Integer(_) => 0,
                Self::Text(text) => text.len(),
                Self::Blob(bytes) => bytes.len(),
            }
    }
}

impl FromValue for Owned {
    fn from_value(value: Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Integer(integer) => Self::Integer(integer),
            Value::Text(text) => Self::Text(text.into()),
            Value::Blob(bytes) => Self::Blob(bytes.into()),
        })
    }
}
