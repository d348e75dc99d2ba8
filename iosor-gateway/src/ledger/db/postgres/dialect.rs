//! Puts the ledger's SQL and values as PostgreSQL wants them.

use std::error::Error;

use bytes::{Buf, BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::ledger::db::Value;

pub type Param<'a> = (&'a (dyn ToSql + Sync), Type);
type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// Text compares byte by byte, as in SQLite, whatever the database's locale.
pub fn schema(schema: &str) -> String {
    let words = [
        (", WITHOUT ROWID", ""),
        (" STRICT", ""),
        (" INTEGER", " BIGINT"),
        (" BLOB", " BYTEA"),
        (" TEXT", " TEXT COLLATE \"C\""),
    ];
    words.iter().fold(schema.into(), |schema, (sqlite, postgres)| schema.replace(sqlite, postgres))
}

/// `?1` becomes `$1`. A null has no type to declare, so it becomes the word, which needs none.
pub fn statement(sql: &str, params: &[Value<'_>]) -> String {
    let mut pieces = sql.split('?');
    let mut translated = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
        translated.extend(match number.and_then(|number| params.get(number.checked_sub(1)?)) {
            Some(Value::Null) => ["NULL", rest],
            Some(_) => ["$", piece],
            None => ["?", piece],
        });
    }
    translated
}

pub fn typed<'a>(params: &'a [Value<'_>]) -> Vec<Param<'a>> {
    params.iter().map(|value| (value as &(dyn ToSql + Sync), types(value).0)).collect()
}

pub fn array<'a>(values: &'a &[Value<'_>]) -> Param<'a> {
    (values, types(sample(values).unwrap_or(&Value::Null)).1)
}

/// Makes `= ?1` match any member of an array. `None` if nothing can match.
pub fn for_each(sql: &str, values: &[Value<'_>], others: &[Value<'_>]) -> Option<String> {
    let first = sample(values)?;
    // The subquery keeps the planner from weighing each of thousands of members.
    let sql = sql.replace("= ?1", &format!("= ANY((SELECT ?1)::{}[])", types(first).0));
    Some(statement(&sql, &[&[*first], others].concat()))
}

/// Selects rows from a parameter for each column, which is an array.
pub fn rows_from(columns: &[&[Value<'_>]]) -> String {
    let select = |(values, number): (&&[Value<'_>], usize)| match sample(values) {
        Some(_) => format!("unnest(${number})"),
        None => "NULL".into(),
    };
    format!("SELECT {}", columns.iter().zip(1..).map(select).collect::<Vec<_>>().join(","))
}

fn sample<'a, 'v>(values: &'a [Value<'v>]) -> Option<&'a Value<'v>> {
    values.iter().find(|value| **value != Value::Null)
}

/// Of the value, and of an array of such.
fn types(value: &Value<'_>) -> (Type, Type) {
    match value {
        Value::Null | Value::Integer(_) => (Type::INT8, Type::INT8_ARRAY),
        Value::Text(_) => (Type::TEXT, Type::TEXT_ARRAY),
        Value::Blob(_) => (Type::BYTEA, Type::BYTEA_ARRAY),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match *self {
            Value::Null => return Ok(IsNull::Yes),
            Value::Integer(integer) => out.put_i64(integer),
            // PostgreSQL refuses NUL in text, even in a word that is only being looked up.
            Value::Text(text) if text.contains('\0') => {
                out.put_slice(text.replace('\0', "\u{fffd}").as_bytes());
            }
            Value::Text(text) => out.put_slice(text.as_bytes()),
            Value::Blob(bytes) => out.put_slice(bytes),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Converted<Self> {
        Ok(match *kind {
            Type::INT8 => Value::Integer(i64::from_sql(kind, raw)?),
            Type::INT4 => Value::Integer(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => Value::Integer(bool::from_sql(kind, raw)?.into()),
            Type::NUMERIC => Value::Integer(whole_number(raw).ok_or("no 64-bit integer")?),
            Type::TEXT => Value::Text(str::from_utf8(raw)?),
            Type::BYTEA => Value::Blob(raw),
            _ => return Err("not a type of the ledger".into()),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Value::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A sum is `numeric`: the count of digits, the first one's exponent, sign, scale, and the digits,
/// in base 10,000 and without trailing zeros.
fn whole_number(mut raw: &[u8]) -> Option<i64> {
    let mut next = || raw.try_get_u16().ok();
    let (_, exponent, sign, scale) = (next()?, next()?, next()?, next()?);
    let sign = match (sign, scale) {
        (0, 0) => 1,
        (0x4000, 0) => -1,
        _ => return None,
    };
    (0..=exponent).try_fold(0_i64, |number, _| {
        number.checked_mul(10_000)?.checked_add(sign * i64::from(next().unwrap_or(0)))
    })
}
