//! The pure function and the shipped object give the same verdict for any history of frames.

use std::collections::BTreeSet;
use std::time::Duration;

use etherparse::IpNumber;
use iosor_common::Reason;
use iosor_tests::namespace::PORT;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::frames::{ACK, CONNECTED_PORT, Packet, SYN, syn};
use crate::rig::{NONESSENTIAL_PORT, Rig, SENDERS, settings};

#[derive(Clone, Debug)]
enum Step {
    Frame(Vec<u8>),
    Wait(Duration),
    Shed(Duration),
    Learn(&'static str, Duration),
    Limit { per_second: u32, burst: u32, observe_only: bool },
}

/// Mostly `usual`, so that packets get deep into the verdict.
fn mostly<T: Clone + std::fmt::Debug + 'static>(
    usual: T,
    unusual: impl Strategy<Value = T> + 'static,
) -> impl Strategy<Value = T> {
    prop_oneof![5 => Just(usual), 1 => unusual]
}

fn packet() -> impl Strategy<Value = Packet> {
    let ends = (
        select(&SENDERS[..]),
        select(&[CONNECTED_PORT, 5000][..]),
        mostly(PORT, select(&[NONESSENTIAL_PORT, 22][..])),
        mostly(IpNumber::TCP, select(&[1, 17, 50, 58][..]).prop_map(IpNumber)),
        prop_oneof![3 => Just(SYN), 3 => Just(ACK), 1 => any::<u8>()],
    );
    let wrapping = (
        mostly(Vec::new(), vec(select(&[0x8100, 0x88a8][..]), 1..4)),
        mostly(0, 1..11_usize),
        mostly(Vec::new(), vec(select(&[0, 43, 44, 51, 60][..]).prop_map(IpNumber), 1..8)),
        mostly(None, (0..2_u16, any::<bool>()).prop_map(Some)),
    );
    (ends, wrapping).prop_map(|((from, from_port, port, protocol, flags), wrapping)| {
        let (tags, option_words, extensions, fragment) = wrapping;
        let plain = Packet { from_port, port, protocol, flags, ..syn(from) };
        Packet { tags, option_words, extensions, fragment, ..plain }
    })
}

fn frame() -> impl Strategy<Value = Vec<u8>> {
    let damage = mostly(Vec::new(), vec(any::<(Index, u8)>(), 1..4));
    (packet(), damage, mostly(None, any::<Index>().prop_map(Some))).prop_map(
        |(packet, damage, cut)| {
            let mut frame = packet.bytes();
            for (at, byte) in damage {
                *at.get_mut(&mut frame) = byte;
            }
            // The kernel takes nothing shorter than an Ethernet header.
            frame.truncate(cut.map_or(usize::MAX, |cut| cut.index(frame.len()).max(14)));
            frame
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let up_to = |millis: u64| (0..millis).prop_map(Duration::from_millis);
    prop_oneof![
        100 => frame().prop_map(Step::Frame),
        3 => up_to(300).prop_map(Step::Wait),
        1 => up_to(500).prop_map(Step::Shed),
        1 => (select(&SENDERS[..]), up_to(900)).prop_map(|(peer, time)| Step::Learn(peer, time)),
        1 => (1..40_u32, 1..4_u32, prop::bool::weighted(0.2))
            .prop_map(|(per_second, burst, observe_only)| Step::Limit { per_second, burst, observe_only }),
    ]
}

#[test]
#[ignore = "needs root"]
fn the_function_and_the_kernel_agree_on_every_frame() {
    let mut rig = Rig::new(settings(), true);
    let (steps, mut seeded, mut seen) = (step(), TestRunner::deterministic(), BTreeSet::new());
    for _ in 0..30_000 {
        match steps.new_tree(&mut seeded).unwrap().current() {
            Step::Frame(frame) => _ = seen.insert(rig.send_bytes(&frame)),
            Step::Wait(time) => rig.wait(time),
            Step::Shed(lease) => rig.shed(lease),
            Step::Learn(peer, lifetime) => rig.learn(peer, lifetime),
            Step::Limit { per_second, burst, observe_only } => rig.limit(json!({
                "xdp_observe_only": observe_only,
                "xdp_source_syn_per_second": per_second.div_ceil(4),
                "xdp_source_syn_burst": burst,
                "xdp_source_packets_per_second": per_second,
                "xdp_unknown_syn_per_second": per_second * 2,
                "xdp_provider_syn_per_second": per_second,
                "xdp_learned_syn_per_second": per_second,
                "xdp_strays_per_second": per_second,
            })),
        }
    }
    // These three take a real handshake, another setting and a broken map.
    let unreached: Vec<_> = Reason::ALL.iter().filter(|reason| !seen.contains(*reason)).collect();
    assert_eq!(unreached, [&Reason::Cookie, &Reason::Unchecked, &Reason::Failure]);
}
