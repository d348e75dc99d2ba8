//! The kernel's maps when they are full, and when several CPUs use them at once.

use std::net::Ipv4Addr;
use std::thread;
use std::time::Duration;

use iosor_common::{MAX_SOURCES, Reason};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use serde_json::json;

use crate::frames::{Packet, syn};
use crate::rig::{PROVIDER, Rig, STRANGER, STRANGER_V6, settings};

#[test]
#[ignore = "needs root"]
fn a_full_table_of_sources_evicts_no_provider_and_still_limits_newcomers() {
    let mut rig = Rig::new(settings(), true);
    rig.limit(json!({"xdp_unknown_syn_per_second": 10_000_000}));
    rig.learn(STRANGER, Duration::from_secs(1));
    for number in 0..2 * MAX_SOURCES {
        let forged = Packet { from: Ipv4Addr::from(0x0a00_0000 + number).into(), ..syn(STRANGER) };
        assert!(rig.kernel.as_ref().unwrap().passes(&forged.bytes()));
        if number % 100 == 0 {
            assert_eq!(rig.send(&syn(PROVIDER)), Reason::ProviderSyn);
            assert_eq!(rig.send(&syn(STRANGER)), Reason::LearnedSyn);
        }
    }
    assert_eq!(rig.exhaust(&syn(STRANGER_V6)), (200, Reason::SourceSynRate));
    let stored = rig.kernel.unwrap().program.count(Reason::UnknownSyn).unwrap().enforced;
    assert_eq!(stored, u64::from(2 * MAX_SOURCES) + 200);
}

#[test]
#[ignore = "needs root"]
fn a_source_on_every_cpu_gets_at_most_one_extra_packet_for_each() {
    const BURST: usize = 100_000;
    let mut rig = Rig::new(settings(), true);
    rig.limit(json!({"xdp_source_syn_burst": BURST + 1, "xdp_unknown_syn_per_second": 10_000_000}));
    rig.send(&syn(STRANGER));

    let (kernel, frame) = (rig.kernel.as_ref().unwrap(), syn(STRANGER).bytes());
    let this_thread = Pid::from_raw(0);
    let allowed = sched_getaffinity(this_thread).unwrap();
    let cpus: Vec<_> = (0..CpuSet::count()).filter(|cpu| allowed.is_set(*cpu).unwrap()).collect();
    let send_on = |cpu| {
        let mut only = CpuSet::new();
        only.set(cpu).unwrap();
        sched_setaffinity(this_thread, &only).unwrap();
        (0..2 * BURST).take_while(|_| kernel.passes(&frame)).count()
    };
    let passed: usize = thread::scope(|scope| {
        let senders: Vec<_> = cpus.iter().map(|cpu| scope.spawn(|| send_on(*cpu))).collect();
        senders.into_iter().map(|sender| sender.join().unwrap()).sum()
    });
    assert!((BURST..BURST + cpus.len()).contains(&passed), "{passed} passed");
    assert_eq!(kernel.program.count(Reason::UnknownSyn).unwrap().enforced, passed as u64 + 1);
}
