//! Open allocations, in under 30 bytes for each phone number.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::Route;
use crate::ledger::numbers::Allocation;
use crate::message::Class;

/// A map that grows moves all its entries, while requests wait. Many small ones do so briefly.
const SHARDS: usize = 251;

/// A tenant's index and a class.
#[derive(Clone, Copy)]
struct Holder(u32);

impl Holder {
    fn new(tenant_index: u32, class: Class) -> Self {
        Self(tenant_index << 2 | class as u32)
    }

    fn tenant_index(self) -> usize {
        (self.0 >> 2) as usize
    }

    fn class(self) -> Class {
        Class::ALL[(self.0 & 3) as usize]
    }
}

/// An E.164 number, in halves so that an entry takes 12 bytes and not 16.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Packed(u32, u32);

impl Packed {
    /// With its shard.
    fn of(number: &str) -> Option<(usize, Self)> {
        let digits = number.strip_prefix('+').filter(|digits| digits.len() <= 18)?;
        // The leading 1 keeps leading zeros apart.
        let packed = digits.bytes().try_fold(1_u64, |packed, digit| {
            digit.is_ascii_digit().then(|| packed * 10 + u64::from(digit - b'0'))
        })?;
        Some(((packed % SHARDS as u64) as usize, Self((packed >> 32) as u32, packed as u32)))
    }
}

type Named = HashMap<String, Holder>;

pub struct Table {
    tenants: Vec<(Arc<str>, Option<u32>)>,
    tenant_indexes: HashMap<Arc<str>, u32>,
    phone_numbers: Vec<HashMap<Packed, Holder>>,
    /// Short codes and names.
    at_every_source: Named,
    by_source: HashMap<String, Named>,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            tenants: Vec::new(),
            tenant_indexes: HashMap::default(),
            phone_numbers: vec![HashMap::default(); SHARDS],
            at_every_source: Named::default(),
            by_source: HashMap::default(),
        }
    }
}

impl Table {
    pub fn lookup(&self, source: &str, to: &str) -> Option<Route> {
        let holder = match Packed::of(to) {
            Some((shard, packed)) => self.phone_numbers[shard].get(&packed),
            None => {
                let at_source = self.by_source.get(source).and_then(|named| named.get(to));
                at_source.or_else(|| self.at_every_source.get(to))
            }
        }?;
        let (tenant, messages_per_second) = self.tenants[holder.tenant_index()].clone();
        Some(Route { tenant, class: holder.class(), messages_per_second })
    }

    pub fn set_rate(&mut self, tenant: &Arc<str>, messages_per_second: Option<u32>) {
        let index = self.tenant_index(tenant);
        self.tenants[index as usize].1 = messages_per_second;
    }

    pub fn set_allocation(&mut self, allocation: &Allocation) {
        let Allocation { number, source, tenant, class, until, .. } = allocation;
        let holder = until.is_none().then(|| Holder::new(self.tenant_index(tenant), *class));
        match (Packed::of(number), source) {
            (Some((shard, packed)), _) => set(&mut self.phone_numbers[shard], packed, holder),
            (None, None) => set(&mut self.at_every_source, number.clone(), holder),
            (None, Some(source)) => {
                set(self.by_source.entry(source.clone()).or_default(), number.clone(), holder);
            }
        }
    }

    fn tenant_index(&mut self, tenant: &Arc<str>) -> u32 {
        *self.tenant_indexes.entry(tenant.clone()).or_insert_with(|| {
            self.tenants.push((tenant.clone(), None));
            self.tenants.len() as u32 - 1
        })
    }
}

fn set<K: Eq + Hash>(map: &mut HashMap<K, Holder>, key: K, holder: Option<Holder>) {
    match holder {
        Some(holder) => map.insert(key, holder),
        None => map.remove(&key),
    };
}
