//! Lets the tasks that are ready go first.

use std::task::Poll;

/// Goes to the back of the run queue. tokio's `yield_now` comes back ahead of it.
pub async fn wait_a_turn() {
    let mut has_waited = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
