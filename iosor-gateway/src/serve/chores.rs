//! Small jobs that every node repeats.

use std::fmt::Display;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// How long a chore may hold up a shutdown.
const LAST_CHANCE: Duration = Duration::from_secs(2);

/// Runs `chore` at intervals and once more when stopping. Logs when it begins to fail.
pub async fn repeat<E: Display, F: Future<Output = Result<(), E>>>(
    what: &'static str,
    interval: Duration,
    stop: CancellationToken,
    chore: impl Fn() -> F,
) {
    let mut is_failing = false;
    while !stop.is_cancelled() {
        stop.run_until_cancelled(tokio::time::sleep(interval)).await;
        let last_chance = async {
            stop.cancelled().await;
            tokio::time::sleep(LAST_CHANCE).await;
        };
        let done = tokio::select! {
            done = chore() => done,
            () = last_chance => return,
        };
        if let (Err(error), false) = (&done, is_failing) {
            tracing::warn!(%error, "cannot {what}; still trying");
        }
        is_failing = done.is_err();
    }
}
