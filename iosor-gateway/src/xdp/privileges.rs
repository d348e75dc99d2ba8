//! The capabilities that loading takes, and giving them up afterwards.

use anyhow::{Result, ensure};
use aya::util::KernelVersion;
use caps::Capability::{
    CAP_BPF, CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_NET_ADMIN, CAP_PERFMON, CAP_SYS_ADMIN,
};
use caps::{CapSet, CapsHashSet};

pub fn require() -> Result<()> {
    let mut held = caps::read(None, CapSet::Effective)?;
    if held.contains(&CAP_SYS_ADMIN) {
        held.extend([CAP_BPF, CAP_PERFMON]);
    }
    let missing: Vec<_> = [CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON]
        .iter()
        .filter(|needed| !held.contains(needed))
        .map(ToString::to_string)
        .collect();
    ensure!(missing.is_empty(), "the process lacks {}", missing.join(", "));
    Ok(())
}

/// Applies to this thread and to those that it starts later.
pub fn give_up() -> Result<()> {
    // Root needs these three for a data folder or a certificate that another user owns.
    let mut kept = CapsHashSet::from([CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER]);
    // Older kernels check it on every map update.
    if KernelVersion::current().is_ok_and(|kernel| kernel < KernelVersion::new(5, 19, 0)) {
        kept.insert(CAP_BPF);
    }
    kept = &kept & &caps::read(None, CapSet::Effective)?;
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, &kept)?;
    caps::set(None, CapSet::Permitted, &kept)?;
    // Otherwise root would get everything back by running any program.
    Ok(nix::sys::prctl::set_no_new_privs()?)
}
