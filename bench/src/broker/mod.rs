//! How close the relay comes to what the broker can take.

mod peer;
mod relay;

use anyhow::Result;
use iosor::message::Key;
use iosor::queue::codec;
use iosor_tests::TO;
use iosor_tests::rabbitmq::RabbitMq;

use crate::Options;
use crate::kit::messages::work;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, thousands};

enum Contender {
    Bare { window: usize },
    Relay { tenants: usize },
}

/// A usual message, as it is on the wire.
fn record(key: Key) -> Vec<u8> {
    codec::encode(&work(key, TO.into()))
}

fn key(number: usize) -> Key {
    // Spread out, as hashes are.
    Key((number as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).to_le_bytes())
}

pub async fn run(options: &Options) -> Result<()> {
    let (rounds, messages, many) = if options.quick { (1, 4_000, 4) } else { (3, 100_000, 100) };
    let bare = |window| {
        (
            format!("Bare publisher, {} unconfirmed", thousands(window as f64)),
            Contender::Bare { window },
        )
    };
    let contenders = [
        bare(256),
        bare(4096),
        ("iosor's relay, one tenant".into(), Contender::Relay { tenants: 1 }),
        (format!("iosor's relay, {many} tenants"), Contender::Relay { tenants: many }),
    ];
    // Each measurement has a virtual host of its own, and so starts with empty queues.
    let mut hosts: Vec<_> = (0..rounds * contenders.len()).map(|host| host.to_string()).collect();
    let rabbit = RabbitMq::start_with("", &hosts).await;
    let rates = interleave(rounds, &contenders, async |(_, contender)| {
        let url = rabbit.url_of(&hosts.pop().expect("one for each"));
        let elapsed = match *contender {
            Contender::Bare { window } => peer::publish(&url, messages, window).await?,
            Contender::Relay { tenants } => relay::publish(&url, messages, tenants).await?,
        };
        Ok(messages as f64 / elapsed.as_secs_f64())
    });
    let rates: Vec<_> = rates.await?.iter().map(|rates| Spread::of(rates, |rate| *rate)).collect();

    let best_bare = rates[0].median.max(rates[1].median);
    let mut table = Table::new(["Publishing", "Messages/s", "To the faster bare publisher"]);
    for ((name, _), rate) in contenders.iter().zip(rates) {
        table.row([name, &rate.whole_numbers(), &format!("{:.2}x", rate.median / best_bare)]);
    }
    println!("## The relay to RabbitMQ\n\n{table}");
    let messages = thousands(messages as f64);
    println!(
        "{messages} persistent messages into quorum queues, each confirmed. Nothing consumes.\n"
    );
    Ok(())
}
