//! The exchanges and queues, and their names. These are a stored format.

use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, ExchangeKind};

use super::error::{BrokerError, answer};
use crate::queue::Lane;

const FORMAT: u8 = 1;

/// Publishing to an exchange that is gone closes the channel, for every tenant. Through this one,
/// it only returns that tenant's messages.
pub const ENTRANCE: &str = "iosor.work";
pub const BELL: &str = "iosor.bell";
const IDENTITY: &str = "iosor.identity";

/// RabbitMQ 4 drops a message after 20 redeliveries, unless told -1, which 3.10 refuses. A limit
/// that nothing reaches suits both, and so a queue keeps it through an upgrade of the broker.
const UNREACHABLE_DELIVERY_LIMIT: i64 = 1 << 53;

fn exchange(lane: &Lane) -> String {
    match lane.owner.strip_prefix("forward/") {
        Some(source) => format!("iosor.forward.{source}"),
        None if lane.owner.is_empty() => "iosor.unrouted".into(),
        None => format!("iosor.tenant.{}", lane.owner),
    }
}

/// A tenant's id may have dots in it, but no colon.
pub fn queue(lane: &Lane) -> ShortString {
    format!("{}:{}", exchange(lane), lane.class.name()).into()
}

pub fn routing_key(lane: &Lane) -> ShortString {
    lane.to_string().into()
}

fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

async fn declare_exchange(
    channel: &Channel,
    name: &str,
    kind: ExchangeKind,
    internal: bool,
) -> Result<(), BrokerError> {
    let options = ExchangeDeclareOptions { durable: true, internal, ..Default::default() };
    answer(channel.exchange_declare(name.into(), kind, options, FieldTable::default())).await
}

/// Claims the virtual host for a ledger, and declares what all lanes use.
pub async fn declare_shared(channel: &Channel, ledger_id: &str) -> Result<(), BrokerError> {
    // The broker refuses to declare a queue again with other arguments: an atomic test and set.
    let mut identity = FieldTable::default();
    let owner = format!("iosor.format.{FORMAT}.ledger.{ledger_id}");
    identity.insert("x-dead-letter-exchange".into(), text(&owner));
    identity.insert("x-queue-type".into(), text("quorum"));
    let claim = channel.queue_declare(IDENTITY.into(), QueueDeclareOptions::durable(), identity);
    answer(claim).await.map_err(|error| match error.is(AMQPSoftError::PRECONDITIONFAILED) {
        true => BrokerError::Foreign,
        false => error,
    })?;
    declare_exchange(channel, ENTRANCE, ExchangeKind::Direct, false).await?;
    declare_exchange(channel, BELL, ExchangeKind::Fanout, false).await
}

/// From the queue outward, so that no message enters a route that is half built.
pub async fn declare_lane(channel: &Channel, lane: &Lane) -> Result<(), BrokerError> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), text("quorum"));
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongLongInt(UNREACHABLE_DELIVERY_LIMIT));
    // Under an operator's cap on length, the default would drop the oldest message.
    arguments.insert("x-overflow".into(), text("reject-publish"));
    answer(channel.queue_declare(queue(lane), QueueDeclareOptions::durable(), arguments)).await?;
    let (name, none) = (exchange(lane), FieldTable::default);
    declare_exchange(channel, &name, ExchangeKind::Direct, true).await?;
    let (own, key) = (ShortString::from(name), routing_key(lane));
    answer(channel.queue_bind(queue(lane), own.clone(), key.clone(), Default::default(), none()))
        .await?;
    answer(channel.exchange_bind(own, ENTRANCE.into(), key, Default::default(), none())).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Class;

    #[test]
    fn format_1_is_pinned() {
        for (owner, name, key) in [
            ("acme", "iosor.tenant.acme:bulk", "bulk:acme"),
            ("forward/main", "iosor.forward.main:bulk", "bulk:forward/main"),
            ("", "iosor.unrouted:bulk", "bulk:"),
        ] {
            let lane = Lane { class: Class::Bulk, owner: owner.into() };
            assert_eq!((queue(&lane).as_str(), routing_key(&lane).as_str()), (name, key));
        }
    }
}
