//! The CPU time, memory and cores of process trees.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::{Signal, kill};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// User and system time of the living processes under `roots`, their ended threads included.
pub fn cpu_time(roots: &[u32]) -> Result<Duration> {
    let of = |pid: Pid| Ok(Duration::from(clock_getcpuclockid(pid)?.now()?));
    trees(roots)?.into_iter().map(of).sum()
}

pub fn resident_bytes(roots: &[u32]) -> Result<u64> {
    Ok(sum_status(roots, "VmRSS")? * 1024)
}

/// The sum of each process's own peak.
pub fn peak_resident_bytes(roots: &[u32]) -> Result<u64> {
    Ok(sum_status(roots, "VmHWM")? * 1024)
}

/// The cores that the calling thread may use.
pub fn cores() -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    Ok((0..CpuSet::count()).filter(|core| allowed.is_set(*core) == Ok(true)).collect())
}

/// Confines the calling thread, and whatever it starts afterwards, to `cores`.
pub fn pin_this_thread(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    for core in cores {
        set.set(*core)?;
    }
    Ok(sched_setaffinity(Pid::from_raw(0), &set)?)
}

/// A release build aborts on a panic, so no destructor would stop the servers that it started.
pub fn end_children_on_abort() {
    if cfg!(panic = "abort") {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            for child in trees(&[std::process::id()]).unwrap_or_default().into_iter().skip(1) {
                let _ = kill(child, Signal::SIGKILL);
            }
        }));
    }
}

fn sum_status(roots: &[u32], field: &str) -> Result<u64> {
    let of = |pid| status(pid, field).with_context(|| format!("no {field} for process {pid}"));
    trees(roots)?.into_iter().map(of).sum()
}

fn status(pid: Pid, field: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

fn trees(roots: &[u32]) -> Result<Vec<Pid>> {
    let parents: Vec<(Pid, u64)> = fs::read_dir("/proc")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok().map(Pid::from_raw))
        .filter_map(|pid| Some((pid, status(pid, "PPid")?)))
        .collect();
    let mut found: Vec<_> = roots.iter().map(|pid| Pid::from_raw(*pid as i32)).collect();
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|pid| pid.as_raw() as u64) {
        found.extend(parents.iter().filter(|(_, of)| *of == parent).map(|(pid, _)| *pid));
        next += 1;
    }
    Ok(found)
}
