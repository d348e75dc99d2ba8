//! A whole export, then ingest alone and beside exports.

use std::time::{Duration, Instant};

use anyhow::Result;
use iosor_tests::{ADMIN_TOKEN, Gateway, TO};

use crate::Options;
use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::process::{cpu_time, resident_bytes};
use crate::kit::table::{Table, megabytes, thousands};

const ROWS_PER_MEMORY_SAMPLE: u64 = 5000;

#[derive(Default)]
struct Progress {
    rows: u64,
    most_resident_bytes: u64,
}

async fn export(gateway: &Gateway, progress: &mut Progress) -> Result<()> {
    let request = gateway.http.get(format!("http://{}/v1/messages/export", gateway.admin));
    let request = request.bearer_auth(ADMIN_TOKEN).timeout(Duration::from_mins(30));
    let (mut response, mut sample_at) = (request.send().await?.error_for_status()?, 0);
    while let Some(chunk) = response.chunk().await? {
        progress.rows += chunk.iter().filter(|byte| **byte == b'\n').count() as u64;
        if progress.rows >= sample_at {
            let resident = resident_bytes(&[gateway.pid()])?;
            progress.most_resident_bytes = progress.most_resident_bytes.max(resident);
            sample_at = progress.rows + ROWS_PER_MEMORY_SAMPLE;
        }
    }
    Ok(())
}

async fn export_for_ever(gateway: &Gateway, progress: &mut Progress) -> Result<()> {
    loop {
        export(gateway, progress).await?;
    }
}

pub async fn measure(gateway: &Gateway, options: &Options) -> Result<()> {
    let pids = [gateway.pid()];
    let (before, cpu_before, start) = (resident_bytes(&pids)?, cpu_time(&pids)?, Instant::now());
    let mut whole = Progress::default();
    export(gateway, &mut whole).await?;
    println!(
        "Exporting {} rows took {:.1} s and {:.1} s of CPU. Memory was {} before, and at most {}.\n",
        thousands(whole.rows as f64),
        start.elapsed().as_secs_f64(),
        (cpu_time(&pids)? - cpu_before).as_secs_f64(),
        megabytes(before),
        megabytes(whole.most_resident_bytes),
    );

    gateway.add_tenant("ingest", TO).await;
    let duration = Duration::from_secs(if options.quick { 1 } else { 5 });
    let mut table = Table::new(["Ingest", "Accepted/s", "Exported/s", "Cores used"]);
    for (name, is_exporting) in [("Alone", false), ("Beside an export", true)] {
        gateway.settled().await;
        let (cpu_before, mut beside) = (cpu_time(&pids)?, Progress::default());
        let load = Load::closed(gateway.webhooks, 64, duration);
        let tally = tokio::select! {
            tally = load.send(Messages::to([TO.into()]).fresh()) => tally?,
            Err(error) = export_for_ever(gateway, &mut beside), if is_exporting => return Err(error),
        };
        let cores = (cpu_time(&pids)? - cpu_before).div_duration_f64(tally.elapsed);
        let [accepted, exported] =
            [tally.accepted, beside.rows].map(|count| thousands(tally.per_second(count)));
        table.row([name.into(), accepted, exported, format!("{cores:.2}")]);
    }
    println!("{table}");
    Ok(())
}
