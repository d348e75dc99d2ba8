//! What `queue.url` names, and which server is the primary of a partition at present.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult, TlsCertificates, Value, cmd};

use crate::queue::{QueueError, QueueSettings};

pub const TIMEOUT: Duration = Duration::from_secs(3);
const SLOTS: usize = 16_384;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// Also follows its slot if the server turns out to be part of a Cluster.
    Single,
    Sentinel {
        primary: String,
    },
    Cluster,
}

/// `redis[s][+sentinel|+cluster]://[USER:PASSWORD@]HOST[:PORT][,HOST...][/NAME][/DB]`
#[derive(Clone)]
pub struct Address {
    pub topology: Topology,
    scheme: &'static str,
    /// Ends in `@`, or is empty.
    credentials: String,
    pub hosts: Vec<String>,
    pub database: String,
}

impl Address {
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (scheme, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let scheme = ["redis", "rediss"].into_iter().find(|known| *known == scheme)?;
        let (credentials, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (topology, database) = match (kind, path.split_once('/').unwrap_or((path, ""))) {
            ("", _) if !hosts.contains(',') => (Topology::Single, path),
            ("cluster", _) => (Topology::Cluster, path),
            ("sentinel", (name, database)) if !name.is_empty() => {
                (Topology::Sentinel { primary: name.into() }, database)
            }
            _ => return None,
        };
        let hosts = hosts.split(',').map(String::from).collect();
        let (credentials, database) = (credentials.into(), database.into());
        let address = Self { topology, scheme, credentials, hosts, database };
        address.hosts.iter().all(|host| Client::open(address.url(host)).is_ok()).then_some(address)
    }

    fn url(&self, host: &str) -> String {
        format!("{}://{}{host}/{}", self.scheme, self.credentials, self.database)
    }
}

pub struct Endpoint {
    address: Address,
    sentinel_credentials: String,
    root_certificates: Option<Vec<u8>>,
    /// A Cluster's nodes as last seen, for when the configured ones are gone.
    learned_hosts: Mutex<Vec<String>>,
}

/// A range of slots, then its primary and replicas as host, port and more.
type SlotRange = Vec<Value>;

impl Endpoint {
    pub fn new(address: Address, settings: &QueueSettings) -> Result<Arc<Self>, QueueError> {
        let unreadable = |error| QueueError::Unsuitable(format!("queue.ca_file: {error}"));
        let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let user = settings.sentinel_username.as_deref().unwrap_or_default();
        let password = settings.sentinel_password.as_ref();
        Ok(Arc::new(Self {
            address,
            sentinel_credentials: password
                .map(|password| format!("{}:{}@", escape(user), escape(password.expose())))
                .unwrap_or_default(),
            root_certificates: settings
                .ca_file
                .as_ref()
                .map(std::fs::read)
                .transpose()
                .map_err(unreadable)?,
            learned_hosts: Mutex::default(),
        }))
    }

    pub fn client(&self, host: &str) -> RedisResult<Client> {
        self.client_for(self.address.url(host))
    }

    fn client_for(&self, url: String) -> RedisResult<Client> {
        let Some(roots) = &self.root_certificates else { return Client::open(url) };
        Client::build_with_tls(
            url,
            TlsCertificates { client_tls: None, root_cert: Some(roots.clone()) },
        )
    }

    /// The `HOST:PORT` of a slot's primary, from whichever server answers first. A stale answer
    /// shows when that server is checked or written to.
    pub async fn locate(&self, slot: u16) -> Result<String, QueueError> {
        let mut hosts = [self.address.hosts.clone(), self.learned_hosts.lock().clone()].concat();
        hosts.sort_unstable();
        hosts.dedup();
        let asking = hosts.iter().map(|host| Box::pin(self.ask(host, slot)));
        Ok(select_ok(asking).await?.0)
    }

    async fn ask(&self, host: &str, slot: u16) -> Result<String, QueueError> {
        let Topology::Sentinel { primary } = &self.address.topology else {
            let mut connection = connect(&self.client(host)?).await?;
            return match cmd("CLUSTER").arg("SLOTS").query_async(&mut connection).await {
                Ok(ranges) => self.owner_in(ranges, slot, host),
                Err(error) if error.code().is_none() => Err(error.into()),
                Err(_) if self.address.topology == Topology::Single => Ok(host.into()),
                Err(error) => {
                    Err(QueueError::Unsuitable(format!("CLUSTER SLOTS on {host}: {error}")))
                }
            };
        };
        let url = format!("{}://{}{host}", self.address.scheme, self.sentinel_credentials);
        let mut connection = connect(&self.client_for(url)?).await?;
        let found: Option<(String, u16)> = cmd("SENTINEL")
            .arg("get-master-addr-by-name")
            .arg(primary)
            .query_async(&mut connection)
            .await?;
        let unknown =
            || QueueError::Unsuitable(format!("Sentinel knows no primary named {primary}"));
        found.map(|(host, port)| join(&host, port)).ok_or_else(unknown)
    }

    fn owner_in(
        &self,
        ranges: Vec<SlotRange>,
        slot: u16,
        asked: &str,
    ) -> Result<String, QueueError> {
        let node = |node: &Value| {
            let [host, port, ..] = node.as_sequence()? else { return None };
            let host: String = redis::from_redis_value_ref(host).unwrap_or_default();
            let port = redis::from_redis_value_ref(port).ok()?;
            // A node that does not know its own address leaves it out.
            let own =
                asked.rsplit_once(':').map_or(asked, |(host, _)| host).trim_matches(['[', ']']);
            Some(join(if host.is_empty() { own } else { &host }, port))
        };
        let nodes = ranges.iter().flat_map(|range| range.iter().skip(2).filter_map(node));
        *self.learned_hosts.lock() = nodes.collect();
        let owner = ranges.iter().find_map(|range| match range.as_slice() {
            [Value::Int(first), Value::Int(last), primary, ..] => {
                (*first..=*last).contains(&slot.into()).then(|| node(primary))?
            }
            _ => None,
        });
        owner.ok_or_else(|| QueueError::Unavailable(format!("no Redis node serves slot {slot}")))
    }
}

fn join(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub async fn connect(client: &Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(TIMEOUT))
        .set_response_timeout(Some(TIMEOUT));
    client.get_multiplexed_async_connection_with_config(&config).await
}

fn slot_of(tag: u32) -> usize {
    usize::from(crc16::State::<crc16::XMODEM>::calculate(tag.to_string().as_bytes())) % SLOTS
}

/// A hash tag and its slot for each partition. The first is always 0, and the rest are the lowest
/// numbers that spread the slots evenly, so that each primary of a Cluster gets its share.
pub fn tags(partitions: usize) -> impl Iterator<Item = (u32, u16)> {
    (0..partitions).map(move |index| {
        let slot = (slot_of(0) + index * SLOTS / partitions) % SLOTS;
        ((0..).find(|tag| slot_of(*tag) == slot).expect("every slot has a number"), slot as u16)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_name_a_topology_and_its_hosts() {
        let address =
            Address::parse("rediss+sentinel://me:p%40ss@a:26379,[::1]:26380/main/2").unwrap();
        assert_eq!(address.topology, Topology::Sentinel { primary: "main".into() });
        assert_eq!(address.hosts, ["a:26379", "[::1]:26380"]);
        assert_eq!(address.url("b:1"), "rediss://me:p%40ss@b:1/2");
        assert_eq!(Address::parse("redis+cluster://a,b").unwrap().topology, Topology::Cluster);
        for wrong in
            ["a:1", "http://a", "redis://a,b", "redis+sentinel://a", "redis://a/x", "redis://"]
        {
            assert!(Address::parse(wrong).is_none(), "{wrong}");
        }
    }

    #[test]
    fn partitions_spread_evenly_over_three_primaries() {
        let mut per_primary = [0; 3];
        tags(12).for_each(|(_, slot)| per_primary[usize::from(slot) * 3 / SLOTS] += 1);
        assert_eq!(per_primary, [4; 3]);
        assert_eq!(tags(1).collect::<Vec<_>>(), [(0, 13907)]);
    }
}
