//! How a publisher tells every node which lanes it has just filled. A ring is their names, one to
//! a line. It is not stored: a node that was away looks at every lane instead.

use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Connection};

use super::error::{BrokerError, answer};
use super::topology::BELL;
use crate::queue::Lane;

/// Returns once the ring lies in every listener's queue.
pub async fn ring(channel: &Channel, lanes: Vec<String>) -> lapin::Result<()> {
    let (names, properties) = (lanes.join("\n"), BasicProperties::default());
    let options = Default::default();
    let sent = channel.basic_publish(BELL.into(), "".into(), options, names.as_bytes(), properties);
    sent.await?.await.map(drop)
}

pub struct Listener {
    channel: Channel,
    queue: ShortString,
}

impl Listener {
    /// Its queue ends with the connection.
    pub async fn new(connection: &Connection) -> Result<Self, BrokerError> {
        let channel = answer(connection.create_channel()).await?;
        let id = hex::encode(rand::random::<[u8; 8]>());
        let (queue, none) = (ShortString::from(format!("{BELL}.{id}")), FieldTable::default);
        answer(channel.queue_declare(queue.clone(), QueueDeclareOptions::exclusive(), none()))
            .await?;
        answer(channel.queue_bind(
            queue.clone(),
            BELL.into(),
            "".into(),
            Default::default(),
            none(),
        ))
        .await?;
        Ok(Self { channel, queue })
    }

    /// Asks rather than subscribes, because only an answer proves that no ring is on its way.
    pub async fn next(&self) -> Result<Option<Vec<Lane>>, BrokerError> {
        let options = BasicGetOptions { no_ack: true };
        let ring = answer(self.channel.basic_get(self.queue.clone(), options)).await?;
        Ok(ring.map(|ring| {
            String::from_utf8_lossy(&ring.delivery.data).lines().filter_map(Lane::parse).collect()
        }))
    }
}
