//! How long `iosor number import` takes, from the file to routes in force.

use std::fmt::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use iosor_tests::{QueueKind, Setup};

use super::Sizes;
use super::books::{Books, number, tenant};
use crate::kit::process::peak_resident_bytes;
use crate::kit::table::{Table, megabytes, thousands};

pub async fn run(sizes: &Sizes) -> Result<()> {
    let mut table = Table::new(["Numbers", "Seconds", "The same file again", "Peak memory"]);
    for count in [sizes.numbers / 10, sizes.numbers] {
        let books = Books::new(sizes.tenants, 0).await?;
        let setup = Setup::new(QueueKind::Embedded).ledger(&books.path()?);
        let gateway = setup.try_start().await.map_err(anyhow::Error::msg)?;
        let mut text = "number,tenant,class,since\n".to_owned();
        // A stride, since a real file is not sorted.
        for index in (0..count).map(|index| index * 7919 % count) {
            writeln!(
                text,
                "{},{},normal,2026-01-31",
                number(index),
                tenant(index % sizes.tenants)
            )?;
        }
        let file = gateway.folder().join("numbers.csv");
        std::fs::write(&file, text)?;
        let mut cells = vec![thousands(count as f64)];
        for expected in [format!("{count} allocated"), format!("{count} as they were")] {
            let start = Instant::now();
            let output = gateway.run(&["number", "import", &file.to_string_lossy()]).await;
            cells.push(format!("{:.1}", start.elapsed().as_secs_f64()));
            ensure!(String::from_utf8_lossy(&output.stdout).contains(&expected), "{output:?}");
        }
        cells.push(megabytes(peak_resident_bytes(&[gateway.pid()])?));
        table.row(cells);
    }
    println!("## Importing numbers into SQLite\n\n{table}");
    Ok(())
}
