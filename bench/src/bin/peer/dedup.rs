//! The usual ways to take a message in once.

use std::borrow::Cow;

use async_nats::jetstream;
use bytes::Bytes;
use iosor_bench::{PEER_QUEUE, PEER_STREAM, PEER_WINDOW};
use redis::aio::MultiplexedConnection;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Message<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    from: Cow<'a, str>,
    #[serde(borrow)]
    to: Cow<'a, str>,
}

#[derive(Clone)]
pub enum Dedup {
    /// `SET NX`, then `XADD`, which is not atomic.
    Recipe(MultiplexedConnection),
    /// Redis 8.6's `XADD IDMP`.
    Idempotent(MultiplexedConnection),
    /// A publish with `Nats-Msg-Id`.
    JetStream(&'static jetstream::Context),
}

impl Dedup {
    pub async fn store(self, message: Message<'_>, body: &Bytes) -> anyhow::Result<()> {
        let Message { id, from, to } = message;
        let entry = ("*", "m", &body[..]);
        match self {
            Self::Recipe(mut redis) => {
                let mut lock = redis::cmd("SET");
                lock.arg((
                    format!("peer:{id}|{from}|{to}"),
                    "1",
                    "NX",
                    "EX",
                    PEER_WINDOW.as_secs(),
                ));
                if lock.query_async(&mut redis).await? {
                    redis::cmd("XADD").arg((PEER_QUEUE, entry)).exec_async(&mut redis).await?;
                }
            }
            Self::Idempotent(mut redis) => {
                // Redis keeps at most 10,000 ids for each producer, so each sender is one.
                let append = (PEER_QUEUE, "IDMP", &*from, format!("{id}|{to}"), entry);
                redis::cmd("XADD").arg(append).exec_async(&mut redis).await?;
            }
            Self::JetStream(nats) => {
                let publish = jetstream::message::PublishMessage::build().payload(body.clone());
                let publish = publish.message_id(format!("{id}|{from}|{to}"));
                nats.send_publish(PEER_STREAM, publish).await?.await?;
            }
        }
        Ok(())
    }
}
