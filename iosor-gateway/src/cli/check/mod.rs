//! `iosor check`: whether this host can run these settings, and how to fix it. It changes nothing.

mod kernel;

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use nix::unistd::{AccessFlags, access};
use serde::Serialize;
use x509_parser::pem::Pem;

use crate::config::Settings;
use crate::listener::{ListenSettings, Server};
use crate::message::Time;
use crate::queue::{self, QueueError, QueueSettings};

const RENEW_WITHIN_DAYS: u64 = 14;

#[derive(Serialize)]
struct Finding {
    /// `ok`, `warning` if iosor would run but not as well, or `fault`.
    level: &'static str,
    topic: &'static str,
    found: String,
    fix: Option<String>,
}

impl Finding {
    fn ok(topic: &'static str, found: impl ToString) -> Self {
        Self { level: "ok", topic, found: found.to_string(), fix: None }
    }

    fn warn(self, fix: impl Into<String>) -> Self {
        Self { level: "warning", fix: Some(fix.into()), ..self }
    }

    fn fault(topic: &'static str, found: impl ToString, fix: &str) -> Self {
        Self { level: "fault", fix: Some(fix.into()), ..Self::ok(topic, found) }
    }

    fn unless(self, is_wrong: bool, fix: impl Into<String>) -> Self {
        if is_wrong { self.warn(fix) } else { self }
    }
}

pub async fn run(settings: &Settings, as_json: bool) -> anyhow::Result<()> {
    let (count, admin) = (settings.sources.len(), settings.listen.admin);
    let mut findings = vec![
        Finding::ok("settings", format!("{} is valid; sources: {count}", settings.file.display()))
            .unless(count == 0, "add a [sources.NAME] table, or no webhook is taken"),
        Finding::ok("admin port", admin).unless(
            !admin.ip().is_loopback(),
            "it is plain HTTP: firewall it, or set listen.admin to 127.0.0.1",
        ),
        data_folder(&settings.data_dir),
    ];
    findings.extend(kernel::examine(&settings.xdp));
    findings.extend(redis(&settings.queue).await);
    findings.extend(certificate(&settings.listen));

    let mut out = io::stdout();
    for finding @ Finding { level, topic, found, fix } in &findings {
        match (as_json, fix) {
            (true, _) => writeln!(out, "{}", serde_json::to_string(finding)?)?,
            (false, None) => writeln!(out, "{level:<8} {topic:<13} {found}")?,
            (false, Some(fix)) => {
                writeln!(out, "{level:<8} {topic:<13} {found}\n{:23}Fix: {fix}", "")?
            }
        }
    }
    let faults = findings.iter().filter(|finding| finding.level == "fault").count();
    ensure!(faults == 0, "faults to fix: {faults}");
    Ok(())
}

/// One that is not there yet will be made in the nearest that is.
fn data_folder(folder: &Path) -> Finding {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    if nearest.is_dir() && access(nearest, AccessFlags::W_OK | AccessFlags::X_OK).is_ok() {
        return Finding::ok("data folder", folder.display());
    }
    let found = format!("this user cannot write in {}", nearest.display());
    Finding::fault(
        "data folder",
        found,
        "check as the user that serves, or change data_dir or its owner",
    )
}

async fn redis(settings: &QueueSettings) -> Option<Finding> {
    let place = settings.place()?;
    Some(match queue::examine_redis(settings).await {
        Ok(primaries) => Finding::ok("Redis", format!("suitable: {}", primaries.join(", "))),
        Err(QueueError::Unsuitable(reason)) => {
            Finding::fault("Redis", format!("{place} is unsuitable"), &reason)
        }
        Err(error) => Finding::fault(
            "Redis",
            format!("{place}: {error}"),
            "start Redis, or correct the address and password in queue.url",
        ),
    })
}

fn certificate(listen: &ListenSettings) -> Option<Finding> {
    const TOPIC: &str = "certificate";
    let file = &listen.tls.as_ref()?.certificate;
    let loaded = Server::webhooks(listen).map_err(anyhow::Error::from);
    let (begins, ends) = match loaded.and_then(|_| validity(file)) {
        Ok(validity) => validity,
        Err(error) => {
            let fix =
                "name a PEM certificate and its key, which this user can read, in [listen.tls]";
            return Some(Finding::fault(TOPIC, error, fix));
        }
    };
    let (now, renew) = (Time::now(), "renew it; iosor loads the new files without a restart");
    let days = ends.since(now).as_secs() / 86_400;
    Some(if ends < now {
        Finding::fault(TOPIC, format!("expired at {ends}"), renew)
    } else if now < begins {
        Finding::fault(TOPIC, format!("not valid before {begins}"), "check this host's clock")
    } else {
        Finding::ok(TOPIC, format!("expires in {days} days, at {ends}"))
            .unless(days < RENEW_WITHIN_DAYS, renew)
    })
}

/// The time in which every certificate of the chain is valid.
fn validity(file: &Path) -> anyhow::Result<(Time, Time)> {
    let mut periods = Vec::new();
    let text = std::fs::read(file)?;
    for pem in Pem::iter_from_buffer(&text).flatten().filter(|pem| pem.label == "CERTIFICATE") {
        let certificate = pem.parse_x509().ok().context("a certificate cannot be read")?;
        let period = certificate.validity();
        periods.push((period.not_before.timestamp(), period.not_after.timestamp()));
    }
    let shared = periods.into_iter().reduce(|a, b| (a.0.max(b.0), a.1.min(b.1)));
    let (begins, ends) = shared.context("the file holds no certificate")?;
    Ok((Time::from_secs(begins), Time::from_secs(ends)))
}
