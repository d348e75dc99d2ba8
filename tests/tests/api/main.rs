//! The admin API's document, tokens and audit log, and the commands that call it.

mod commands;
mod document;
mod tokens;

use iosor_tests::{Gateway, QueueKind, TO};

/// A gateway whose tenant `acme` holds [`TO`].
async fn start() -> Gateway {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("acme", TO).await;
    gateway
}
