use std::fmt;
use std::sync::Arc;

use super::Entry;
use crate::message::Class;

/// One owner's work of one class. Lanes are capped and served separately.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub class: Class,
    /// A tenant, a forwarding source, or nothing for a message to nobody's number.
    pub owner: Arc<str>,
}

impl Lane {
    pub fn parse(name: &str) -> Option<Self> {
        let (class, owner) = name.split_once(':')?;
        Some(Self { class: Class::from_name(class)?, owner: owner.into() })
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.class.name(), self.owner)
    }
}

/// The positions in a batch, lane by lane, each lane's in order of arrival.
pub(super) fn group<'a>(batch: impl IntoIterator<Item = &'a Entry>) -> Vec<(&'a Lane, Vec<usize>)> {
    let mut groups: Vec<(&Lane, Vec<usize>)> = Vec::new();
    let mut group_of = hashbrown::HashMap::new();
    let mut last = 0;
    for (position, entry) in batch.into_iter().enumerate() {
        if groups.get(last).is_none_or(|(lane, _)| **lane != entry.lane) {
            last = *group_of.entry(&entry.lane).or_insert_with(|| {
                groups.push((&entry.lane, Vec::new()));
                groups.len() - 1
            });
        }
        groups[last].1.push(position);
    }
    groups
}
