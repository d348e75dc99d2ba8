//! Keeps the CPU free for critical messages. A refusal costs nearly as much as an acceptance, so
//! shedding cannot do that. What does is to answer other requests a little later, since a
//! connection sends its next request only then.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use prometheus::{Gauge, register_gauge};
use tokio::sync::Notify;

use crate::run_queue::wait_a_turn;

/// The longest that a task which is ready should wait for its turn.
const TARGET_LAG: Duration = Duration::from_micros(700);
/// Far below any provider's timeout.
const MAX_PAUSE: Duration = Duration::from_millis(100);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(4);
/// Pacing goes on for this long after the last critical message.
const VIGIL: Duration = Duration::from_secs(10);

static PAUSE_SECONDS: LazyLock<Gauge> = LazyLock::new(|| {
    let help = "How long other answers are held back to keep the CPU free for critical messages";
    register_gauge!("iosor_pacing_seconds", help).expect("registered once")
});

#[derive(Default)]
pub struct Pacer {
    has_seen_critical: AtomicBool,
    first_critical: Notify,
    pause_micros: AtomicU64,
}

impl Pacer {
    pub fn note_critical(&self) {
        if !self.has_seen_critical.load(Relaxed) {
            self.has_seen_critical.store(true, Relaxed);
            self.first_critical.notify_one();
        }
    }

    /// For an answer that concerns no critical message. It varies, so that one batch's connections
    /// do not all come back together.
    pub fn pause(&self) -> Option<Duration> {
        let micros = self.pause_micros.load(Relaxed);
        (micros > 0).then(|| Duration::from_micros(rand::random_range(micros / 2..=micros * 3 / 2)))
    }

    pub async fn run(&self) {
        LazyLock::force(&PAUSE_SECONDS);
        loop {
            self.first_critical.notified().await;
            let (mut critical_at, mut pause) = (Instant::now(), Duration::ZERO);
            let mut last_lag = Duration::ZERO;
            while critical_at.elapsed() < VIGIL {
                tokio::time::sleep(SAMPLE_INTERVAL).await;
                let ready_at = Instant::now();
                wait_a_turn().await;
                let lag = ready_at.elapsed();
                pause = adjust(pause, lag, std::mem::replace(&mut last_lag, lag));
                self.set(pause);
                if self.has_seen_critical.swap(false, Relaxed) {
                    critical_at = ready_at;
                }
            }
            self.set(Duration::ZERO);
        }
    }

    fn set(&self, pause: Duration) {
        // A timer cannot wait less than a millisecond, and one late turn is no overload.
        let pause = if pause < Duration::from_millis(1) { Duration::ZERO } else { pause };
        self.pause_micros.store(pause.as_micros() as u64, Relaxed);
        PAUSE_SECONDS.set(pause.as_secs_f64());
    }
}

/// Rises quickly and falls slowly, so that it settles where few turns are late. One late turn may
/// be a hiccup, so only lag that two samples share counts in full.
fn adjust(pause: Duration, lag: Duration, last_lag: Duration) -> Duration {
    if lag > TARGET_LAG {
        (pause.mul_f64(1.2) + (lag.min(last_lag) * 4).max(TARGET_LAG)).min(MAX_PAUSE)
    } else {
        pause.mul_f64(0.997).saturating_sub(Duration::from_micros(10))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_is_bounded_under_lag_and_ends_without_it() {
        let after = |start, lag| (0..1500).fold(start, |pause, _| adjust(pause, lag, lag));
        assert_eq!(after(Duration::ZERO, Duration::from_secs(1)), MAX_PAUSE);
        assert_eq!(after(MAX_PAUSE, Duration::from_micros(50)), Duration::ZERO);
    }

    #[test]
    fn lasting_lag_is_met_at_once_and_a_hiccup_is_not() {
        let lag = Duration::from_millis(15);
        assert_eq!(adjust(Duration::ZERO, lag, lag), lag * 4);
        assert_eq!(adjust(Duration::ZERO, lag, Duration::ZERO), TARGET_LAG);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_turn_waits_for_every_task_that_is_ready() {
        let count_after_a_turn = async {
            let ran = std::sync::Arc::new(AtomicU64::new(0));
            for ran in std::iter::repeat_n(ran.clone(), 200) {
                tokio::spawn(async move { ran.fetch_add(1, Relaxed) });
            }
            wait_a_turn().await;
            ran.load(Relaxed)
        };
        assert_eq!(tokio::spawn(count_after_a_turn).await.unwrap(), 200);
    }

    #[tokio::test]
    async fn a_busy_thread_is_paced_only_once_there_is_a_critical_message() {
        let pacer = Pacer::default();
        let hog = async |turns| {
            for _ in 0..turns {
                std::thread::sleep(TARGET_LAG * 2);
                tokio::task::yield_now().await;
            }
        };
        let check = async {
            hog(50).await;
            assert_eq!(pacer.pause(), None);
            pacer.note_critical();
            hog(50).await;
            assert!(pacer.pause().is_some());
        };
        tokio::select! {
            () = pacer.run() => unreachable!(),
            () = check => {}
        }
    }
}
