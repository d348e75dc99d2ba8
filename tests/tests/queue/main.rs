//! One conformance suite, which every queue passes.

mod locks;
mod logs;
mod subject;
mod work;

/// Makes a test of each named `async fn(Subject)` for every queue.
#[macro_export]
macro_rules! on_every_queue {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            $crate::on_every_queue!(@each $test: embedded, redis, redis_with_spool, cluster);
        }
    )+};
    (@each $test:ident: $($queue:ident),+) => {$(
        #[tokio::test]
        async fn $queue() {
            super::$test($crate::subject::Subject::$queue().await).await;
        }
    )+};
}
