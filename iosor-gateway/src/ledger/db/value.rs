//! What goes into a statement and comes out of a row.

use std::sync::Arc;

use crate::ledger::{LedgerError, Result};
use crate::message::{Class, Key, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    /// Never holds NUL. Whatever a sender wrote goes in a blob.
    Text(&'a str),
    Blob(&'a [u8]),
}

pub trait ToValue {
    fn to_value(&self) -> Value<'_>;
}

pub trait FromValue: Sized {
    /// `None` if the value is not of this type.
    fn from_value(value: Value<'_>) -> Option<Self>;
}

/// A statement's parameters: `params![tenant, amount_micros]`.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::ledger::db::ToValue::to_value(&$value)),*] };
}
pub(crate) use params;

macro_rules! to_value {
    ($($type:ty: $this:ident => $value:expr;)*) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Value<'_> {
                let $this = self;
                $value
            }
        }
    )*};
}

to_value! {
    Value<'_>: value => *value;
    i64: integer => Value::Integer(*integer);
    u32: integer => Value::Integer((*integer).into());
    u16: integer => Value::Integer((*integer).into());
    bool: flag => Value::Integer((*flag).into());
    str: text => Value::Text(text);
    String: text => Value::Text(text);
    Arc<str>: text => Value::Text(text);
    [u8]: bytes => Value::Blob(bytes);
    Vec<u8>: bytes => Value::Blob(bytes);
    Key: key => Value::Blob(&key.0);
    Time: time => Value::Integer(time.millis());
    Class: class => Value::Integer(*class as i64);
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        (**self).to_value()
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

macro_rules! from_value {
    ($($type:ty: $kind:ident($inner:ident) => $value:expr;)*) => {$(
        impl FromValue for $type {
            fn from_value(value: Value<'_>) -> Option<Self> {
                let Value::$kind($inner) = value else { return None };
                $value
            }
        }
    )*};
}

from_value! {
    i64: Integer(integer) => Some(integer);
    u64: Integer(integer) => integer.try_into().ok();
    u32: Integer(integer) => integer.try_into().ok();
    u16: Integer(integer) => integer.try_into().ok();
    bool: Integer(integer) => Some(integer != 0);
    Arc<str>: Text(text) => Some(text.into());
    Vec<u8>: Blob(bytes) => Some(bytes.into());
    Key: Blob(bytes) => bytes.try_into().ok().map(Key);
    Time: Integer(millis) => Some(Time::from_millis(millis));
    Class: Integer(rank) => Class::ALL.get(usize::try_from(rank).ok()?).copied();
}

impl FromValue for String {
    fn from_value(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Text(text) => Some(text.into()),
            Value::Blob(bytes) => str::from_utf8(bytes).ok().map(Self::from),
            Value::Null | Value::Integer(_) => None,
        }
    }
}

/// Declares an enum that has one name for each variant, in the database and in the API. A name is
/// matched as `tt`, since utoipa does not see through a `literal`.
macro_rules! names {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:tt,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $text)] $variant,)+ }

        impl $name {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl $crate::ledger::db::ToValue for $name {
            fn to_value(&self) -> $crate::ledger::db::Value<'_> {
                $crate::ledger::db::Value::Text(self.name())
            }
        }

        impl $crate::ledger::db::FromValue for $name {
            fn from_value(value: $crate::ledger::db::Value<'_>) -> Option<Self> {
                match value {
                    $($crate::ledger::db::Value::Text($text) => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use names;

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value<'_>) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// One row of an answer, read from left to right.
pub struct Row<'a> {
    column: &'a dyn Fn(usize) -> Option<Value<'a>>,
    next_index: usize,
}

impl<'a> Row<'a> {
    pub(super) fn new(column: &'a dyn Fn(usize) -> Option<Value<'a>>) -> Self {
        Self { column, next_index: 0 }
    }

    /// The next column.
    pub fn take<T: FromValue>(&mut self) -> Result<T> {
        let index = self.next_index;
        self.next_index += 1;
        (self.column)(index).and_then(T::from_value).ok_or_else(|| {
            LedgerError::failed(format_args!("column {index} is no {}", std::any::type_name::<T>()))
        })
    }
}

/// A single value, a tuple of them, or a struct that takes its fields in the order selected.
pub trait FromRow: Sized {
    fn from_row(row: &mut Row<'_>) -> Result<Self>;
}

impl<T: FromValue> FromRow for T {
    fn from_row(row: &mut Row<'_>) -> Result<Self> {
        row.take()
    }
}

macro_rules! tuple_rows {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: FromRow, $($rest: FromRow),+> FromRow for ($first, $($rest),+) {
            fn from_row(row: &mut Row<'_>) -> Result<Self> {
                Ok(($first::from_row(row)?, $($rest::from_row(row)?),+))
            }
        }
        tuple_rows!($($rest)+);
    };
}

tuple_rows!(A B C D E F G H);

/// Declares a struct whose fields are a query's columns, with `COLUMNS` to select them by.
macro_rules! record {
    (
        $(#[$meta:meta])* $vis:vis struct $name:ident {
            $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty,)+
        }
    ) => {
        $(#[$meta])* $vis struct $name { $($(#[$field_meta])* $field_vis $field: $type,)+ }

        impl $crate::ledger::db::Record for $name {
            const COLUMNS: &str = stringify!($($field),+);
        }

        impl $crate::ledger::db::FromRow for $name {
            fn from_row(row: &mut $crate::ledger::db::Row<'_>) -> $crate::ledger::Result<Self> {
                Ok(Self { $($field: row.take()?,)+ })
            }
        }
    };
}
pub(crate) use record;

pub trait Record: FromRow {
    /// The field names, with commas between.
    const COLUMNS: &str;

    /// The field names, for [`Tx::insert`](super::Tx::insert).
    fn names<const N: usize>() -> [&'static str; N] {
        let names: Vec<_> = Self::COLUMNS.split(',').map(str::trim).collect();
        names.try_into().expect("a value for each field")
    }
}
