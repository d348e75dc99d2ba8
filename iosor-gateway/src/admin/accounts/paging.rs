//! Lists, a page at a time.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u32")]
pub struct Limit(pub u32);

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<u32> for Limit {
    type Error = &'static str;

    fn try_from(limit: u32) -> Result<Self, Self::Error> {
        (1..=1000).contains(&limit).then_some(Self(limit)).ok_or("must be from 1 to 1000")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging<Cursor: Default> {
    #[serde(default)]
    pub after: Cursor,
    #[serde(default)]
    pub limit: Limit,
}

#[derive(Serialize)]
pub struct Page<T, Cursor> {
    items: Vec<T>,
    /// The next page's `after`, unless this is the last.
    next: Option<Cursor>,
}

impl<T, Cursor> Page<T, Cursor> {
    pub fn new(items: Vec<T>, limit: Limit, cursor: impl FnOnce(&T) -> Cursor) -> Self {
        Self { next: items.get(limit.0 as usize - 1).map(cursor), items }
    }
}
