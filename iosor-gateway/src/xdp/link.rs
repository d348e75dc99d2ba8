//! Attaches a program to an interface, for as long as a file descriptor stays open.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result, bail, ensure};
use aya::programs::Xdp;
use nix::errno::Errno;
use serde::Serialize;

const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_XDP: u32 = 37;
const XDP_FLAGS_SKB_MODE: u32 = 1 << 1;
const XDP_FLAGS_DRV_MODE: u32 = 1 << 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Native,
    Generic,
    Off,
}

/// An unpinned `bpf_link`: the kernel detaches the program when the process ends, however it ends.
pub struct Link {
    _descriptor: OwnedFd,
    pub mode: Mode,
    /// Why the mode is not native.
    pub reason: Option<String>,
}

impl Link {
    pub fn attach(program: &Xdp, interface_index: u32, generic_only: bool) -> Result<Self> {
        let program = program.fd()?.as_fd();
        let reason = if generic_only {
            "xdp.generic_only is set".to_owned()
        } else {
            match create(program, interface_index, XDP_FLAGS_DRV_MODE) {
                Ok(link) => {
                    return Ok(Self { _descriptor: link, mode: Mode::Native, reason: None });
                }
                Err(Errno::EOPNOTSUPP) => "the driver has no native mode as configured".to_owned(),
                Err(errno) => format!(
                    "the driver refused native mode ({errno}); a smaller MTU or another number \
                     of channels (ethtool -L) usually helps"
                ),
            }
        };
        match create(program, interface_index, XDP_FLAGS_SKB_MODE) {
            Ok(link) => Ok(Self { _descriptor: link, mode: Mode::Generic, reason: Some(reason) }),
            Err(Errno::EBUSY | Errno::EEXIST) => bail!("another XDP program is attached"),
            Err(errno) => bail!("{reason}, and generic mode failed ({errno})"),
        }
    }
}

/// The index of an interface whose frames the program can read.
pub fn ethernet_index(name: &str) -> Result<u32> {
    let hardware = nix::ifaddrs::getifaddrs()?
        .filter(|interface| interface.interface_name == name)
        .find_map(|interface| interface.address?.as_link_addr().copied())
        .context("there is no Ethernet interface of that name")?;
    ensure!(
        matches!(hardware.hatype(), libc::ARPHRD_ETHER | libc::ARPHRD_LOOPBACK),
        "the interface does not carry Ethernet frames"
    );
    Ok(hardware.ifindex().try_into()?)
}

/// aya's own `attach` can fall back to netlink, whose attachments outlive a killed process.
#[expect(unsafe_code, reason = "aya offers no way to ask for a link only")]
fn create(program: BorrowedFd, interface_index: u32, mode: u32) -> Result<OwnedFd, Errno> {
    let request = [program.as_raw_fd().cast_unsigned(), interface_index, BPF_XDP, mode];
    // SAFETY: `request` is the start of `bpf_attr.link_create`, and is passed with its size.
    let link = Errno::result(unsafe {
        libc::syscall(libc::SYS_bpf, BPF_LINK_CREATE, request.as_ptr(), size_of_val(&request))
    })?;
    // SAFETY: the call returned a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(link as libc::c_int) })
}
