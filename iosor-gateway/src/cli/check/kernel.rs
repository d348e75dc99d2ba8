//! What the XDP guard needs of the host. Nothing is loaded or attached.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use aya::util::KernelVersion;
use nix::errno::Errno;

use super::Finding;
use crate::xdp::{self, XdpSettings};

/// In native mode, many drivers need a frame to fit in one page, beside their own data.
const ONE_PAGE_MTU: i32 = 3498;

pub fn examine(settings: &XdpSettings) -> Vec<Finding> {
    let Some(name) = &settings.interface else {
        return vec![
            syn_cookies(),
            Finding::ok("XDP guard", "off, since xdp.interface is not set"),
        ];
    };
    let mut findings = vec![syn_cookies(), version(), capabilities()];
    match xdp::ethernet_index(name) {
        Ok(_) => findings.extend([Finding::ok("interface", name), mtu(name, settings)]),
        Err(error) => {
            let fix = "set xdp.interface to the one that webhooks arrive on: `ip link` lists them";
            findings.push(Finding::fault("interface", format!("{name}: {error}"), fix));
        }
    }
    findings
}

fn syn_cookies() -> Finding {
    let setting = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_syncookies");
    let state = setting.map_or("unknown", |value| if value.trim() == "0" { "off" } else { "on" });
    Finding::ok("SYN cookies", state).unless(
        state != "on",
        "sysctl -w net.ipv4.tcp_syncookies=1, or a flood can fill the backlog",
    )
}

fn version() -> Finding {
    let fix = "the guard needs Linux 5.18 or later: upgrade, or leave xdp.interface out";
    match KernelVersion::current() {
        Ok(version) if version >= KernelVersion::new(5, 18, 0) => Finding::ok("kernel", version),
        Ok(version) => Finding::fault("kernel", version, fix),
        Err(_) => Finding::ok("kernel", "unknown").warn(fix),
    }
}

/// Only a warning, since a service manager may grant what this shell lacks.
fn capabilities() -> Finding {
    match xdp::require_capabilities() {
        Ok(()) => Finding::ok("capabilities", "enough for the guard"),
        Err(error) => Finding::ok("capabilities", error).warn(
            "serve with AmbientCapabilities=CAP_BPF CAP_NET_ADMIN CAP_PERFMON, as the package's \
             unit does, or the guard stays off",
        ),
    }
}

fn mtu(name: &str, settings: &XdpSettings) -> Finding {
    match read_mtu(name) {
        Ok(mtu) => Finding::ok("MTU", mtu).unless(
            mtu > ONE_PAGE_MTU && !settings.generic_only,
            format!("if the guard starts in the slower generic mode: ip link set {name} mtu {ONE_PAGE_MTU}"),
        ),
        Err(error) => Finding::ok("MTU", error).warn(format!("see `ip link show {name}`")),
    }
}

/// `/sys` would show the namespace that mounted it, which need not be ours.
#[expect(unsafe_code, reason = "nix has no wrapper for SIOCGIFMTU")]
fn read_mtu(name: &str) -> io::Result<i32> {
    let socket = UnixDatagram::unbound()?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_mtu: 0 },
    };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *slot = byte as libc::c_char;
    }
    // SAFETY: `request` is a whole `ifreq` whose name ends in NUL, and the call writes only there.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFMTU, &raw mut request) })?;
    // SAFETY: this is the field that was initialised, and that the call sets.
    Ok(unsafe { request.ifr_ifru.ifru_mtu })
}
