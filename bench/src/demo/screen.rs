//! One line a second: what was stopped where, by the gateway's own counters.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use iosor_tests::Gateway;
use iosor_tests::receiver::Receiver;

use crate::kit::table::thousands;

const HEADINGS: [&str; 7] = [
    "kernel drops",
    "bad signature",
    "twins",
    "shed (503)",
    "stored",
    "shed lease",
    "OTPs arrived",
];

pub struct Screen<'a> {
    gateway: &'a Gateway,
    application: &'a Receiver,
    totals: [f64; 5],
}

impl<'a> Screen<'a> {
    pub fn new(gateway: &'a Gateway, application: &'a Receiver) -> Self {
        Self { gateway, application, totals: [0.0; 5] }
    }

    pub fn announce(&self, caption: &str) {
        println!("\n{caption}");
        print_line(HEADINGS);
    }

    pub async fn show(&mut self, otps_sent: &AtomicUsize) {
        let arrived = self.application.received().len();
        let otps_sent = otps_sent.load(Relaxed);
        let status = self.gateway.status().await;
        let count =
            |path| status.pointer(path).and_then(|count| count.as_f64()).unwrap_or(f64::NAN);
        let rejected = self.gateway.metric("iosor_rejected_total").await;
        let totals = [
            count("/xdp/dropped"),
            rejected,
            count("/duplicates"),
            count("/shed"),
            count("/accepted"),
        ];
        let before = std::mem::replace(&mut self.totals, totals);
        let changes = totals.iter().zip(before).map(|(now, before)| thousands(now - before));
        let lease = if status["xdp"]["shedding"] == true { "held" } else { "-" };
        print_line(changes.chain([lease.to_owned(), format!("{arrived} of {otps_sent}")]));
    }
}

fn print_line(cells: impl IntoIterator<Item = impl Display>) {
    let padded = cells
        .into_iter()
        .zip(HEADINGS)
        .map(|(cell, heading)| format!("{cell:>width$}", width = heading.len() + 2));
    println!("{}", padded.collect::<String>());
}
