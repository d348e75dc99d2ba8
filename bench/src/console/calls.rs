//! Times every call that a page makes.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use iosor::message::Time;
use iosor_tests::Gateway;
use serde_json::Value;

use super::history::sender;
use crate::Options;
use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::table::{Table, milliseconds};
use crate::settle::books::{Books, number, tenant};

/// `queue.max_logged_twins`, by default.
const FULL_TWIN_LOG: u64 = 100_000;

pub async fn measure(gateway: &Gateway, books: &Books, options: &Options) -> Result<()> {
    let (rounds, twins) = if options.quick { (2, 1000) } else { (21, FULL_TWIN_LOG) };
    let messages = Messages::to([number(0)]);
    let load = Load::closed(gateway.webhooks, 16, iosor_tests::PATIENCE);
    Load { max_requests: twins, ..load }.send(move |_, out| messages.write(0, out)).await?;
    gateway.settled().await;

    let oldest = &gateway.get("/v1/messages?q=message-0").await["items"][0];
    let key = oldest["key"].as_str().context("the oldest message is not found")?;
    let story = gateway.get(&format!("/v1/messages/{key}")).await;
    ensure!(story["attempts"][0]["status"] == 200, "the story lacks its attempt: {story}");
    let received_at = serde_json::from_value(oldest["received_at"].clone())?;

    let mut table = Table::new(["Call", "Rows", "Median", "Slowest"]);
    for (name, path) in calls(books, key, received_at) {
        let (mut times, mut rows) = (Vec::new(), 0);
        for _ in 0..rounds {
            let start = Instant::now();
            let reply = gateway.call("GET", &path.replace('+', "%2B"), Value::Null).await;
            times.push(start.elapsed());
            ensure!(reply.is_success(), "{path}: {}", reply.body);
            let page: Value = reply.body.parse().unwrap_or_default();
            rows = page["items"].as_array().map_or_else(|| reply.body.lines().count(), Vec::len);
        }
        times.sort_unstable();
        let [median, slowest] = [rounds / 2, rounds - 1].map(|rank| milliseconds(times[rank]));
        table.row([name.into(), rows.to_string(), median, slowest]);
    }
    println!("{table}");
    Ok(())
}

fn calls(books: &Books, key: &str, oldest: Time) -> Vec<(&'static str, String)> {
    let (id, stranger) = (tenant(0), tenant(books.tenants - 1));
    let search = |criteria: String| format!("/v1/messages?limit=50&{criteria}");
    let soon_after = oldest + std::time::Duration::from_mins(10);
    vec![
        ("Overview: status", "/v1/status".into()),
        ("Overview: activity", "/v1/activity".into()),
        ("Overview: sources", "/v1/sources".into()),
        ("Limits: in force", "/v1/limits".into()),
        ("Limits: saved", "/v1/limits/saved".into()),
        ("Limits: noisiest sources", "/v1/xdp/sources".into()),
        ("Search: the newest", "/v1/messages?limit=50".into()),
        ("Search: the oldest id", search("q=message-0".into())),
        ("Search: an unknown id", search("q=unknown".into())),
        ("Search: a lock key", search(format!("q={key}"))),
        ("Search: a sender", search(format!("q={}", sender(7)))),
        ("Search: a recipient", search(format!("q={}", number(7)))),
        ("Search: a tenant", search(format!("tenant={id}"))),
        ("Search: the oldest ten minutes", search(format!("until={soon_after}"))),
        (
            "Search: a number and a tenant that never meet",
            search(format!("q={}&tenant={stranger}", number(0))),
        ),
        ("Story: the oldest message", format!("/v1/messages/{key}")),
        ("Story: its twins", format!("/v1/twins/export?key={key}")),
        ("Tenants", "/v1/tenants".into()),
        ("Tenant: wallet", format!("/v1/tenants/{id}")),
        ("Tenant: numbers", format!("/v1/numbers?tenant={id}&limit=25")),
        ("Tenant: held messages", search(format!("tenant={id}&state=held"))),
        ("Tenant: webhooks", format!("/v1/tenants/{id}/webhook")),
        ("Tenant: dead letters", format!("/v1/tenants/{id}/webhook/dead-letters")),
    ]
}
