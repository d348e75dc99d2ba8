use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Serialize, Serializer};

use crate::ledger::db::{FromValue, ToValue, Value};
use crate::message::Time;

/// A calendar month in UTC, stored as the number `YYYYMM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String)]
pub struct Month(Date);

impl Month {
    pub fn of(time: Time) -> Self {
        Self(Offset::UTC.to_datetime(time.timestamp()).date().first_of_month())
    }

    /// The first moment of the next month.
    pub fn end(self) -> Time {
        let next = self.0.last_of_month().tomorrow();
        let start = next.and_then(|day| Offset::UTC.to_timestamp(day.into()));
        start.map_or(Time::from_millis(i64::MAX), Time::from)
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime("%Y-%m").fmt(f)
    }
}

impl FromStr for Month {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let first_day = Date::strptime("%Y-%m-%d", format!("{text}-01"));
        first_day.map(Self).map_err(|_| "a month is written like 2027-01")
    }
}

impl Serialize for Month {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl ToValue for Month {
    fn to_value(&self) -> Value<'_> {
        Value::Integer(i64::from(self.0.year()) * 100 + i64::from(self.0.month()))
    }
}

impl FromValue for Month {
    fn from_value(value: Value<'_>) -> Option<Self> {
        let number = i64::from_value(value)?;
        let (year, month) = ((number / 100).try_into().ok()?, (number % 100).try_into().ok()?);
        Date::new(year, month, 1).ok().map(Self)
    }
}
