//! A publisher that does nothing else: from memory, straight to one quorum queue.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Confirmation, Connection, ConnectionProperties};

const QUEUE: &str = "bare";

/// Keeps `window` messages unconfirmed at all times.
pub async fn publish(url: &str, messages: usize, window: usize) -> Result<Duration> {
    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    channel.queue_declare(QUEUE.into(), QueueDeclareOptions::durable(), arguments).await?;

    let records: Vec<_> = (0..messages).map(super::key).map(super::record).collect();
    let send = async |record: &Vec<u8>| {
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let persistent = BasicProperties::default().with_delivery_mode(2);
        let sent = channel.basic_publish("".into(), QUEUE.into(), options, record, persistent);
        ensure!(sent.await?.await? == Confirmation::Ack(None), "the broker refused a message");
        Ok(())
    };
    send(&records[0]).await?;
    let started = Instant::now();
    stream::iter(&records).map(send).buffer_unordered(window).try_collect::<()>().await?;
    Ok(started.elapsed())
}
