//! A ledger as months of traffic leave it: many senders, and an attempt for each message.

use std::time::Duration;

use anyhow::Result;
use iosor::ledger::deliveries::results::{self, Attempt, Change, Fate};
use iosor::ledger::tenants::TenantChange;
use iosor::message::{Key, Payload, Time};

use crate::settle::books::{BATCH, Books, tenant};

const SPACING: Duration = Duration::from_millis(250);

pub fn sender(index: u64) -> String {
    format!("+1415{:07}", 2_000_000 + index % 2_000_000)
}

pub async fn fill(books: &Books, messages: u64) -> Result<()> {
    let (ledger, start) = (&books.ledger, Time::now());
    for id in (0..books.tenants).map(tenant) {
        // Every delivery is recorded as done before a dispatcher starts, so nothing calls this.
        let webhook_url = Some(Some("https://webhook.invalid/".into()));
        ledger.put_tenant(&id, TenantChange { webhook_url, ..Default::default() }, start).await?;
    }
    for first in (0..messages).step_by(BATCH as usize) {
        let batch = (first..messages.min(first + BATCH)).map(|index| {
            let mut work = books.work();
            work.received_at = start + SPACING * index as u32;
            if let Payload::Message { sms, .. } = &mut work.payload {
                (sms.id, sms.from) = (Some(format!("message-{index}")), sender(index));
            }
            work
        });
        ledger.settle(batch.collect(), start).await?;
        let deliver = ledger.write(move |tx| {
            let delivered = |(seq, endpoint, key): (i64, i64, Key)| {
                let (status, error) = (Some(200), None);
                let attempt = Attempt { key, number: 1, at: start, duration_ms: 20, status, error };
                (endpoint, Change::Attempted { seq, attempt, fate: Fate::Delivered })
            };
            let open = tx.all("SELECT seq, endpoint, key FROM deliveries", &[])?;
            results::record(tx, &open.into_iter().map(delivered).collect::<Vec<_>>(), start)
        });
        deliver.await?;
    }
    while ledger.summarise().await? {}
    Ok(())
}
