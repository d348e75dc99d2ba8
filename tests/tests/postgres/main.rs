//! The real binary on a real PostgreSQL: several nodes, faults, TLS, moving and backups.

mod backups;
mod connecting;
mod faults;
mod moving;
mod nodes;

use std::ops::Range;

use iosor_tests::{Client, Gateway, QueueKind, Setup, message};
use serde_json::json;

fn setup(url: &str) -> Setup {
    on_ledger(Setup::new(QueueKind::Embedded), url)
}

fn on_ledger(setup: Setup, url: &str) -> Setup {
    setup.settings(&format!("ledger.url = '{url}'"))
}

/// Sends a message for each number, which is also its id.
async fn send_many(gateway: &Client, numbers: Range<usize>) {
    let messages: Vec<_> = numbers.map(|number| message(&number.to_string(), "hi")).collect();
    for batch in messages.chunks(20) {
        gateway.send_until_acknowledged(&json!(batch)).await;
    }
}

/// What the command printed, as an error if it failed.
async fn run(gateway: &Gateway, arguments: &[&str]) -> Result<String, String> {
    let output = gateway.run(arguments).await;
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

async fn assert_each_charged_once(gateway: &Gateway, count: usize) {
    assert_eq!((gateway.messages().await.len(), gateway.debits().await.len()), (count, count));
    assert_has(&run(gateway, &["audit"]).await.unwrap(), &format!("messages: {count}\n"));
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}
