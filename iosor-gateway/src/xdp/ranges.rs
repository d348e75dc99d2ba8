//! The kernel's table of prefixes: those of `[xdp]`, under those in the limits, under the proxies.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use aya::maps::lpm_trie::Key;
use aya::maps::{LpmTrie, MapData, MapError};
use iosor_common::{Address, Range};
use ipnet::IpNet;

use super::settings::ranked;
use super::{XdpLimits, XdpSettings};

/// The length and network of a prefix in the kernel's one address space.
type Prefix = (u32, Address);

pub(super) struct Ranges {
    trie: LpmTrie<MapData, Address, u32>,
    settings: XdpSettings,
    proxies: Vec<IpNet>,
    stored: BTreeMap<Prefix, Range>,
}

impl Ranges {
    pub fn new(
        trie: LpmTrie<MapData, Address, u32>,
        settings: &XdpSettings,
        proxies: &[IpNet],
    ) -> Result<Self, MapError> {
        let (settings, proxies) = (settings.clone(), proxies.to_vec());
        let mut ranges = Self { trie, settings, proxies, stored: BTreeMap::new() };
        ranges.follow(&XdpLimits::default())?;
        Ok(ranges)
    }

    /// Writes only what differs, so no other prefix is ever missing.
    pub fn follow(&mut self, limits: &XdpLimits) -> Result<(), MapError> {
        // IPv4 lives inside IPv6 here. This entry keeps a prefix such as ::/0 from covering it.
        let all_ipv4 = (IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0), Range::Unlisted);
        let listed = [all_ipv4].into_iter().chain(self.settings.ranges()).chain(limits.ranges());
        let mut wanted = BTreeMap::new();
        for (net, range) in listed.chain(ranked(&self.proxies, Range::Provider)) {
            wanted.insert(prefix(net), range);
        }
        let gone: Vec<_> =
            self.stored.keys().filter(|old| !wanted.contains_key(old)).copied().collect();
        for old in gone {
            self.trie.remove(&key(old))?;
            self.stored.remove(&old);
        }
        for (new, range) in wanted {
            if self.stored.get(&new) != Some(&range) {
                self.trie.insert(&key(new), range as u32, 0)?;
                self.stored.insert(new, range);
            }
        }
        Ok(())
    }

    pub fn of(&self, peer: IpAddr) -> Result<Range, MapError> {
        match self.trie.get(&key(prefix(peer.into())), 0) {
            Err(MapError::KeyNotFound) => Ok(Range::Unlisted),
            stored => stored.map(Range::from),
        }
    }
}

fn prefix(net: IpNet) -> Prefix {
    let mapping_bits = 128 - net.max_prefix_len();
    (u32::from(mapping_bits + net.prefix_len()), net.network().into())
}

fn key((length, network): Prefix) -> Key<Address> {
    Key::new(length, network)
}
