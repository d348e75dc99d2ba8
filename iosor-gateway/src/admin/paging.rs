//! Lists, a page at a time.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(try_from = "u32")]
#[schema(value_type = u32, minimum = 1, maximum = 1000)]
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

/// For a list in the order of a number.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub after: i64,
    pub limit: Limit,
}

/// For a list in the order of a name.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NamePaging {
    /// The `next` of the page before.
    pub after: String,
    pub limit: Limit,
}

#[derive(Serialize, ToSchema)]
pub struct Page<T, Cursor> {
    pub items: Vec<T>,
    /// The next page's `after`, unless this is the last.
    pub next: Option<Cursor>,
}

impl<T, Cursor> Page<T, Cursor> {
    /// The page that `rest` starts with.
    pub fn new(
        rest: impl IntoIterator<Item = T>,
        limit: Limit,
        cursor: impl FnOnce(&T) -> Cursor,
    ) -> Self {
        let items: Vec<_> = rest.into_iter().take(limit.0 as usize).collect();
        Self { next: items.get(limit.0 as usize - 1).map(cursor), items }
    }
}
