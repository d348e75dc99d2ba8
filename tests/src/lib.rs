//! Starts the real binary and real servers, on loopback, for tests and benchmarks.

mod client;
mod gateway;
pub mod namespace;
pub mod postgres;
mod process;
pub mod proxy;
pub mod rabbitmq;
pub mod receiver;
mod redis;

use std::time::{Duration, Instant};

pub use self::client::{Client, Reply, message};
pub use self::gateway::{ADMIN_TOKEN, Gateway, SOURCE_TOKEN, Setup, binary};
pub use self::process::{Process, loopback_address};
pub use self::redis::{Cluster, Redis, Sentinel};

/// Generous, since a loaded machine must not fail a test. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The sender and recipient of [`message`].
pub const FROM: &str = "+12025550143";
pub const TO: &str = "+12025550100";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    Embedded,
    Redis,
}

/// Polls until `check` gives a value.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Polls until `check` holds.
pub async fn wait_until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually(what, async || check().await.then_some(())).await;
}

/// Makes two tests of each named `async fn(QueueKind)`, one on each queue.
#[macro_export]
macro_rules! on_both_queues {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn embedded() {
                super::$test($crate::QueueKind::Embedded).await;
            }

            #[tokio::test]
            async fn redis() {
                super::$test($crate::QueueKind::Redis).await;
            }
        }
    )+};
}
