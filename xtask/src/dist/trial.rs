//! What an installed iosor must do. systemd's part is played here, from what the units say.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::sandbox::{INTERFACE, Sandbox};
use super::source;

const SETTINGS: &str = "/etc/iosor/iosor.toml";
const INSTALL: &str = "dpkg --install /tmp/iosor.deb";
const UNITS: &str = "/usr/lib/systemd/system";
/// In tenths, on `systemd-analyze security`'s scale of 0 to 10.
const MAX_EXPOSURE: u32 = 25;
const PATIENCE: Duration = Duration::from_secs(60);

pub fn package(sandbox: &Sandbox, package: &Path) -> Result<()> {
    fs::copy(package, sandbox.path("/tmp/iosor.deb"))?;
    let systemctl = Systemctl::record(sandbox)?;
    sandbox.run(INSTALL)?;
    systemctl.expect(&[]).context("installing must start nothing")?;
    let links = sandbox.output("find /etc/systemd -name iosor.*")?;
    ensure!(links.is_empty(), "installing enabled {links}");
    ensure!(fs::metadata(sandbox.path("/etc/iosor"))?.mode() & 0o7 == 0, "anyone can read secrets");
    sandbox.run(&format!("systemd-analyze verify {UNITS}/iosor.service {UNITS}/iosor.socket"))?;
    let security = format!("systemd-analyze security --offline=true --threshold={MAX_EXPOSURE}");
    let report = sandbox.output(&format!("{security} {UNITS}/iosor.service"))?;
    println!("{}", report.lines().last().unwrap_or_default());

    let mut settings = fs::File::options().append(true).open(sandbox.path(SETTINGS))?;
    writeln!(settings, "[sources.main]\nprovider = 'generic'\ntoken = 'a-token-for-the-check'")?;
    let unit = sandbox.read(&format!("{UNITS}/iosor.service"))?;
    let ports = open_ports(&sandbox.read(&format!("{UNITS}/iosor.socket"))?)?;
    let (user, serve) = (value(&unit, "User")?, value(&unit, "ExecStart")?);
    let service = Service { sandbox, unit: &unit, user, ports: &ports };
    let old = service.start(serve)?;
    service.prove(SETTINGS, ask_if_ready(&ports)?)?;

    sandbox.run(INSTALL)?;
    systemctl.expect(&["try-restart iosor.service"]).context("upgrading must keep the socket")?;
    service.stop(old)?;
    let asked_meanwhile = ask_if_ready(&ports)?;
    let new = service.start(serve)?;
    service.prove(SETTINGS, asked_meanwhile)?;
    service.stop(new)?;

    let data = || sandbox.output("find /var/lib/iosor -type f -exec sha256sum {} +");
    let before = data()?;
    sandbox.run("dpkg --purge iosor")?;
    systemctl.expect(&["stop iosor.socket iosor.service"])?;
    ensure!(!sandbox.path(SETTINGS).exists(), "purging left the settings");
    ensure!(before.contains("ledger") && data()? == before, "purging must keep the ledger");
    println!("The package installs, serves, upgrades and purges as it should.");
    Ok(())
}

/// A lone binary, run by an ordinary user with the unit's capabilities.
pub fn binary(sandbox: &Sandbox, binary: &Path) -> Result<()> {
    fs::copy(binary, sandbox.path("/usr/local/bin/iosor"))?;
    sandbox.run("chmod 755 /usr/local/bin/iosor")?;
    sandbox.run("adduser --quiet --system --group --home /var/lib/iosor iosor")?;
    let unit = fs::read_to_string(source("systemd/iosor.service"))?;
    let ports = open_ports(&fs::read_to_string(source("systemd/iosor.socket"))?)?;
    let service = Service { sandbox, unit: &unit, user: "iosor", ports: &ports };
    let settings = "/var/lib/iosor/iosor.toml";
    sandbox.output(&format!("{} iosor init --config {settings}", service.as_user()))?;
    let process = service.start(&format!("iosor serve --config {settings}"))?;
    service.prove(settings, ask_if_ready(&ports)?)?;
    service.stop(process)?;
    println!("What cargo installs serves as it should.");
    Ok(())
}

fn values<'a>(unit: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    unit.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
}

fn value<'a>(unit: &'a str, key: &'a str) -> Result<&'a str> {
    values(unit, key).next().with_context(|| format!("the unit has no {key}"))
}

fn open_ports(socket_unit: &str) -> Result<[TcpListener; 2]> {
    let ports = values(socket_unit, "ListenStream").map(TcpListener::bind);
    ports.collect::<Result<Vec<_>, _>>()?.try_into().ok().context("expected two ports")
}

/// The answers are left to be read.
fn ask_if_ready(ports: &[TcpListener]) -> Result<Vec<TcpStream>> {
    let ask = |port: &TcpListener| {
        let mut stream = TcpStream::connect(("127.0.0.1", port.local_addr()?.port()))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"GET /readyz HTTP/1.1\r\nhost: iosor\r\nconnection: close\r\n\r\n")?;
        Ok(stream)
    };
    ports.iter().map(ask).collect()
}

struct Service<'a> {
    sandbox: &'a Sandbox,
    unit: &'a str,
    user: &'a str,
    ports: &'a [TcpListener; 2],
}

impl Service<'_> {
    fn as_user(&self) -> String {
        format!("setpriv --reuid {0} --regid {0} --init-groups --no-new-privs", self.user)
    }

    fn start(&self, command: &str) -> Result<Child> {
        let capabilities = |key| {
            let names = value(self.unit, key)?.replace("CAP_", "+").replace(' ', ",");
            anyhow::Ok(format!("-all,{}", names.to_lowercase()))
        };
        let (ambient, bound) =
            (capabilities("AmbientCapabilities")?, capabilities("CapabilityBoundingSet")?);
        let mut process = self.sandbox.command(&format!(
            "{} --inh-caps {ambient} --ambient-caps {ambient} --bounding-set {bound} sh -c",
            self.as_user()
        ));
        // The ports travel as standard input and output, and move to where systemd puts them.
        process.arg(format!("LISTEN_FDS=2 LISTEN_PID=$$ exec {command} 3<&0 4<&1 <&2 >&2"));
        let [webhooks, admin] = self.ports;
        process.stdin(OwnedFd::from(webhooks.try_clone()?));
        process.stdout(OwnedFd::from(admin.try_clone()?));
        Ok(process.env("IOSOR_XDP__INTERFACE", INTERFACE).spawn()?)
    }

    fn has_xdp(&self) -> Result<bool> {
        Ok(self.sandbox.output(&format!("ip link show {INTERFACE}"))?.contains("prog/xdp"))
    }

    fn prove(&self, settings: &str, asked_if_ready: Vec<TcpStream>) -> Result<()> {
        for mut stream in asked_if_ready {
            let mut answer = String::new();
            stream.read_to_string(&mut answer).context("iosor does not answer")?;
            ensure!(answer.starts_with("HTTP/1.1 200"), "iosor is not ready: {answer}");
        }
        ensure!(self.has_xdp()?, "the XDP guard is not attached");
        self.sandbox.run(&format!("{} iosor drill --config {settings}", self.as_user()))
    }

    fn stop(&self, mut process: Child) -> Result<()> {
        self.sandbox.run(&format!("kill -TERM {}", process.id()))?;
        ensure!(process.wait()?.success(), "iosor did not stop cleanly");
        ensure!(!self.has_xdp()?, "the XDP guard outlived iosor");
        Ok(())
    }
}

/// Makes the sandbox look as if systemd ran in it, and notes what it is asked to do.
struct Systemctl<'a>(&'a Sandbox);

impl<'a> Systemctl<'a> {
    const CALLS: &'static str = "/run/systemctl-calls";

    fn record(sandbox: &'a Sandbox) -> Result<Self> {
        let script = format!("#!/bin/sh\necho \"$*\" >>{}\n", Self::CALLS);
        fs::write(sandbox.path("/tmp/systemctl"), script)?;
        sandbox.run("install /tmp/systemctl /bin/systemctl")?;
        sandbox.run("mkdir -p /run/systemd/system")?;
        // Container images forbid every action on a service with this, which would hide ours.
        sandbox.run("rm -f /usr/sbin/policy-rc.d")?;
        Ok(Self(sandbox))
    }

    /// The calls about iosor since the last look.
    fn expect(&self, expected: &[&str]) -> Result<()> {
        let calls = self.0.read(Self::CALLS)?.replace("--system ", "").replace("--quiet ", "");
        let calls: Vec<_> = calls.lines().filter(|call| call.contains("iosor")).collect();
        ensure!(calls == expected, "systemctl was asked for {calls:?}, not {expected:?}");
        Ok(fs::write(self.0.path(Self::CALLS), "")?)
    }
}
