//! `iosor number import`.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::Method;

use super::api::harmless;
use super::client::Client;
use crate::admin::import::{ImportProgress, ImportReport, MAX_FILE_BYTES};

const PATH: &str = "/v1/number-imports";

#[derive(clap::Args)]
pub struct Options {
    /// With the columns number and tenant, and optionally class, since and source.
    file: PathBuf,
    /// The country of numbers without a plus, such as US.
    #[arg(long, value_name = "CODE")]
    country: Option<String>,
    /// Numbers without a plus begin with their country code.
    #[arg(long, conflicts_with = "country")]
    add_plus: bool,
    /// How to read a date such as 01/02/2027.
    #[arg(long, value_parser = ["dmy", "mdy"])]
    dates: Option<String>,
}

pub async fn run(client: &Client, options: &Options, as_json: bool) -> anyhow::Result<()> {
    let mut file = Vec::new();
    std::fs::File::open(&options.file)
        .and_then(|opened| opened.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut file))
        .with_context(|| format!("cannot read {}", options.file.display()))?;
    ensure!(
        file.len() <= MAX_FILE_BYTES,
        "the file is over {} MiB: split it",
        MAX_FILE_BYTES >> 20
    );
    let request = (client.request(Method::POST, PATH).header("content-type", "text/csv"))
        .query(&[("country", &options.country), ("dates", &options.dates)])
        .query(&[("add_plus", options.add_plus)]);
    let answer = tokio::select! {
        answer = client.send(request.body(file)) => answer?,
        Err(error) = show_progress(client) => return Err(error),
    };
    let (report, mut out) = (answer.json::<ImportReport>().await?, io::stdout());
    if as_json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&report)?)?);
    }
    let ImportReport { allocated, changed, unchanged, ignored_columns } = report;
    writeln!(out, "{allocated} allocated, {changed} changed, {unchanged} as they were.")?;
    if !ignored_columns.is_empty() {
        writeln!(out, "Ignored columns: {}", harmless(&ignored_columns.join(", ")))?;
    }
    Ok(())
}

/// On a terminal only, until it is dropped.
async fn show_progress(client: &Client) -> anyhow::Result<()> {
    let style =
        ProgressStyle::with_template("{elapsed:>4} {wide_bar} {human_pos}/{human_len} rows")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    while !bar.is_hidden() {
        tokio::time::sleep(Duration::from_millis(200)).await;
        // The import's own call reports any failure.
        let answer = client.admin(Method::GET, PATH, None).await.unwrap_or_default();
        if let Ok(ImportProgress { rows: rows @ 1.., rows_done, running: true }) =
            serde_json::from_str(&answer)
        {
            bar.set_length(rows);
            bar.set_position(rows_done);
        }
    }
    Ok(())
}
