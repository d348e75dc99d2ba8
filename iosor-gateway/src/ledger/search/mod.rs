//! Finds messages, newest first, and tells what became of one.

pub(super) mod index;
mod story;

use serde::Serialize;
use utoipa::ToSchema;

use self::index::{MESSAGES, Wanted};
pub(super) use self::index::{SCHEMA, forget};
pub use self::story::Story;
use super::db::{Tx, params};
use super::messages::{self, Message, State};
use super::{Ledger, Result, keys, tenants};
use crate::message::{Time, number};

/// How many blocks one page reads, however few of their rows match.
const BLOCKS_PER_PAGE: usize = if cfg!(test) { 3 } else { 64 };

/// All that is given must match. `until` is not included.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// A whole lock key, provider's id, sender or recipient.
    pub text: Option<String>,
    pub tenant: Option<String>,
    pub state: Option<State>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// The `next` of the page before.
    pub after: Option<i64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Matches {
    /// Newest first. There can be few, or none, on a page that is not the last.
    #[schema(value_type = Vec<Object>)]
    pub items: Vec<Message>,
    /// The next page's `after`, unless this is the last.
    pub next: Option<i64>,
}

impl Ledger {
    pub async fn search(&self, search: Search, limit: u32) -> Result<Matches> {
        self.read(move |tx| search.page(tx, limit)).await
    }
}

impl Search {
    fn page(&self, tx: &mut Tx<'_>, limit: u32) -> Result<Matches> {
        let Self { tenant, state, since, until, .. } = self;
        tenant.iter().try_for_each(|tenant| tenants::require(tx, tenant))?;
        let last_seq = tx.last_id(MESSAGES)?.min(self.after.unwrap_or(i64::MAX).max(1) - 1);
        let text = self.text.as_deref();
        let key = text.and_then(|text| text.parse().ok());
        let keyed = key.map(|key| keys::find(tx, key)).transpose()?.flatten();
        let number = text.map(|text| number::normalise(text, None));
        let (id, number) = (text.map(str::as_bytes), number.as_deref().map(str::as_bytes));

        let mut blocks = index::candidates(tx, MESSAGES, &self.wanted(id.zip(number)), last_seq)?;
        blocks.extend(keyed.filter(|seq| *seq <= last_seq).map(index::block_of));
        blocks.sort_unstable_by(|a, b| b.cmp(a));
        blocks.dedup();

        let sql = messages::select(
            "seq BETWEEN ?1 AND ?2
             AND (?4 IS NULL OR id = ?4 OR sender = ?5 OR recipient = ?5 OR seq = ?6)
             AND (?7 IS NULL OR tenant = ?7) AND (?8 IS NULL OR state = ?8)
             AND (?9 IS NULL OR received_at >= ?9) AND (?10 IS NULL OR received_at < ?10)
             ORDER BY seq DESC LIMIT ?3",
        );
        let mut items = Vec::<Message>::new();
        for block in blocks.iter().take(BLOCKS_PER_PAGE) {
            let (first, last) = index::seqs_of(*block).into_inner();
            // One more than fits shows whether there is another page.
            let (last, room) = (last.min(last_seq), limit + 1 - items.len() as u32);
            items.extend(tx.all(
                &sql,
                params![first, last, room, id, number, keyed, tenant, state, since, until],
            )?);
            if items.len() > limit as usize {
                let next = items.pop().map(|extra| extra.seq + 1);
                return Ok(Matches { items, next });
            }
        }
        let next = blocks.get(BLOCKS_PER_PAGE).map(|unread| index::seqs_of(*unread).end() + 1);
        Ok(Matches { items, next })
    }

    fn wanted<'a>(&'a self, spellings: Option<(&'a [u8], &'a [u8])>) -> Wanted<'a> {
        let exact = [self.tenant.as_deref(), self.state.map(State::name)].into_iter().flatten();
        let exact = exact.map(|value| vec![value.as_bytes()]);
        let values = exact.chain(spellings.map(|(id, number)| vec![id, number])).collect();
        Wanted { values, since: self.since, until: self.until }
    }
}
