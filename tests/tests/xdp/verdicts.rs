//! Each rule of the verdict, on the pure function and on the shipped object.

use std::time::Duration;

use etherparse::IpNumber;
use iosor::xdp::XdpSettings;
use iosor_common::Reason::{self, *};
use serde_json::{from_value, json};

use crate::frames::{ACK, FIN, Packet, RST, SYN, data, stray, syn};
use crate::rig::*;

const SECOND: Duration = Duration::from_secs(1);
const HOP_BY_HOP: IpNumber = IpNumber::IPV6_HEADER_HOP_BY_HOP;
const OPTIONS: IpNumber = IpNumber::IPV6_DESTINATION_OPTIONS;

macro_rules! in_both {
    ($(fn $name:ident($rig:ident $(= $settings:expr)?) $body:block)*) => {$(
        mod $name {
            use super::*;

            fn check(with_kernel: bool) {
                let settings = None$(.or(Some($settings)))?.unwrap_or_else(settings);
                let $rig = &mut Rig::new(settings, with_kernel);
                $body
            }

            #[test]
            fn in_the_function() {
                check(false);
            }

            #[test]
            #[ignore = "needs root"]
            fn in_the_kernel() {
                check(true);
            }
        }
    )*};
}

/// Leaves no room in any bucket that an unknown source can draw on.
fn spend_everything(rig: &mut Rig) {
    rig.limit(json!({"xdp_unknown_syn_per_second": 1, "xdp_strays_per_second": 1}));
    rig.shed(SECOND);
    rig.exhaust(&syn(STRANGER));
    rig.exhaust(&stray(STRANGER));
}

fn assert_one_bucket(rig: &mut Rig, packets: &[Packet]) {
    rig.limit(json!({"xdp_source_syn_burst": packets.len()}));
    for expected in [UnknownSyn, SourceSynRate] {
        for packet in packets {
            assert_eq!(rig.send(packet), expected, "{packet:?}");
        }
    }
}

fn verdicts<const N: usize>(rig: &mut Rig, packets: [Packet; N]) -> [Reason; N] {
    packets.map(|packet| rig.send(&packet))
}

in_both! {
    fn a_source_gets_its_burst_then_its_rate_and_others_are_unaffected(rig) {
        for sender in [STRANGER, STRANGER_V6, BULK, "198.51.100.2", "2001:db8:1:1::1"] {
            assert_eq!(rig.exhaust(&syn(sender)), (200, SourceSynRate));
        }
        rig.wait(SECOND);
        assert_eq!(rig.exhaust(&syn(STRANGER)), (100, SourceSynRate));
    }

    fn vlan_tags_options_and_size_do_not_change_the_bucket(rig) {
        assert_one_bucket(rig, &[
            syn(STRANGER),
            Packet { tags: vec![0x8100], ..syn(STRANGER) },
            Packet { tags: vec![0x88a8, 0x8100], ..syn(STRANGER) },
            Packet { option_words: 10, ..syn(STRANGER) },
            Packet { flags: SYN | 0xc0, ..syn(STRANGER) },
            Packet { payload_bytes: 9000, ..syn(STRANGER) },
        ]);
    }

    fn extension_headers_and_addresses_in_a_64_do_not_change_the_bucket(rig) {
        assert_one_bucket(rig, &[
            syn(STRANGER_V6),
            syn("2001:db8:1:0:ffff::9"),
            Packet { extensions: vec![HOP_BY_HOP], tags: vec![0x8100], ..syn(STRANGER_V6) },
            Packet { extensions: vec![IpNumber::AUTHENTICATION_HEADER], ..syn(STRANGER_V6) },
            Packet { extensions: vec![IpNumber::IPV6_ROUTE_HEADER; 6], ..syn(STRANGER_V6) },
            Packet { fragment: Some((0, false)), ..syn(STRANGER_V6) },
        ]);
    }

    fn fragments_are_never_read_as_tcp_headers(rig) {
        for sender in [STRANGER, STRANGER_V6] {
            let first = Packet { fragment: Some((0, true)), ..syn(sender) };
            let later = Packet { fragment: Some((3, false)), ..syn(sender) };
            let to_ssh = Packet { port: 22, ..first.clone() };
            let udp = Packet { protocol: IpNumber::UDP, ..later.clone() };
            assert_eq!(verdicts(rig, [first, later, to_ssh, udp]), [Fragment, Unreadable, Other, Other]);
        }
    }

    fn frames_that_hide_their_port_share_a_budget(rig) {
        let long_chain = Packet { extensions: vec![OPTIONS; 7], ..syn(STRANGER_V6) };
        assert_eq!(rig.exhaust(&long_chain), (500, UnreadableBudget));
        assert_eq!(rig.send(&Packet { tags: vec![0x8100; 3], ..syn(STRANGER) }), UnreadableBudget);
    }

    fn truncated_and_impossible_headers_get_a_counted_verdict(rig) {
        for sender in [STRANGER, STRANGER_V6] {
            let frame = syn(sender).bytes();
            let port_ends = frame.len() - 16;
            for length in 14..frame.len() {
                let expected = if length < port_ends { Unreadable } else { Malformed };
                assert_eq!(rig.send_bytes(&frame[..length]), expected, "{length}");
            }
            for flags in [0, FIN, SYN | FIN, SYN | RST, SYN | ACK | FIN] {
                assert_eq!(rig.send(&Packet { flags, ..syn(sender) }), Malformed);
            }
        }
        // An IP header of 16 bytes, IP version 5, and a TCP header of 16 bytes.
        for (at, byte) in [(14, 0x44), (14, 0x55), (46, 0x40)] {
            let mut frame = syn(STRANGER).bytes();
            frame[at] = byte;
            assert_eq!(rig.send_bytes(&frame), Malformed);
        }
    }

    fn ssh_arp_icmp_and_replies_to_the_gateway_are_never_touched(rig) {
        spend_everything(rig);
        for sender in [STRANGER, STRANGER_V6, DENIED] {
            for packet in [
                Packet { port: 22, ..syn(sender) },
                Packet { from_port: 6379, port: 50_000, flags: SYN | ACK, ..syn(sender) },
                Packet { from_port: 53, port: 50_000, protocol: IpNumber::UDP, ..syn(sender) },
                Packet { protocol: IpNumber::ICMP, ..syn(sender) },
                Packet { protocol: IpNumber::IPV6_ICMP, extensions: vec![HOP_BY_HOP], ..syn(sender) },
            ] {
                assert_eq!(rig.send(&packet), Other, "{packet:?}");
            }
        }
        assert_eq!(rig.send_bytes(&[&[0xff; 12][..], &[0x08, 0x06], &[0; 28]].concat()), Other);
    }

    fn providers_and_learned_peers_pass_when_everything_else_is_spent(rig) {
        spend_everything(rig);
        rig.learn(STRANGER, SECOND);
        rig.learn(BULK, SECOND);
        let syns = [PROVIDER, PROVIDER_V6, STRANGER, BULK, DENIED].map(syn);
        assert_eq!(verdicts(rig, syns), [ProviderSyn, ProviderSyn, LearnedSyn, UnknownBudget, Denied]);
        for _ in 0..1000 {
            assert_eq!(verdicts(rig, [PROVIDER, PROVIDER_V6, STRANGER].map(data)), [Connection; 3]);
        }
        assert_eq!(verdicts(rig, [PROVIDER, STRANGER, BULK].map(stray)), [Stray, Stray, StrayBudget]);
    }

    fn a_learned_peer_expires(rig) {
        rig.learn(STRANGER, SECOND);
        rig.wait(SECOND);
        assert_eq!(rig.send(&syn(STRANGER)), UnknownSyn);
    }

    fn forged_provider_addresses_meet_a_ceiling_that_spares_the_real_ones(rig) {
        rig.limit(json!({"xdp_provider_syn_per_second": 100, "xdp_learned_syn_per_second": 50}));
        rig.learn(PROVIDER, SECOND);
        assert_eq!(rig.exhaust(&syn("203.0.113.9")), (10, ProviderCeiling));
        assert_eq!(rig.exhaust(&syn(PROVIDER)), (5, LearnedCeiling));
    }

    fn one_noisy_source_cannot_drain_the_budget_and_forged_ones_cannot_exceed_it(rig) {
        rig.limit(json!({"xdp_unknown_syn_per_second": 100, "xdp_source_syn_burst": 3}));
        (0..100).for_each(|_| _ = rig.send(&syn(STRANGER)));
        let forged = (0..100).map(|host| rig.send(&syn(&format!("10.0.0.{host}"))));
        assert_eq!(forged.filter(|reason| *reason == UnknownSyn).count(), 7);
        assert_eq!(rig.model.sources.borrow().len(), 8, "a dropped SYN stores nothing");
    }

    fn shedding_slows_unknown_sources_until_the_lease_runs_out(rig) {
        rig.shed(2 * SECOND);
        assert_eq!(rig.exhaust(&syn(STRANGER)), (20, SourceSynRate));
        assert_eq!(rig.exhaust(&data(STRANGER)), (200, SourcePacketRate));
        rig.wait(2 * SECOND);
        assert_eq!(rig.exhaust(&syn(STRANGER)), (200, SourceSynRate));
        assert_eq!(rig.exhaust(&data(STRANGER)), (5000, SourcePacketRate));
    }

    fn nonessential_ports_lose_only_new_connections_and_udp_and_only_while_shedding(rig) {
        let udp = Packet { protocol: IpNumber::UDP, ..stray(STRANGER_V6) };
        let packets = [syn(STRANGER), udp, data(STRANGER)];
        let packets = packets.map(|packet| Packet { port: NONESSENTIAL_PORT, ..packet });
        assert_eq!(verdicts(rig, packets.clone()), [Other; 3]);
        rig.shed(SECOND);
        assert_eq!(verdicts(rig, packets), [NonessentialPort, NonessentialPort, Other]);
    }

    fn strays_cannot_use_up_a_connections_packets(rig) {
        assert_eq!(rig.exhaust(&stray(STRANGER)), (500, StrayBudget));
        assert_eq!(rig.send(&data(STRANGER)), Connection);
        let mut elsewhere = stray(STRANGER).bytes();
        elsewhere[33] += 1;
        assert_eq!(rig.send_bytes(&elsewhere), NoSocket);
    }

    fn a_raised_limit_applies_at_once(rig) {
        rig.limit(json!({"xdp_source_syn_per_second": 1}));
        rig.exhaust(&syn(STRANGER));
        rig.limit(json!({}));
        assert_eq!(rig.exhaust(&syn(STRANGER)), (200, SourceSynRate));
    }

    fn syn_only_leaves_other_packets_alone(rig = XdpSettings { syn_only: true, ..settings() }) {
        assert_eq!(rig.exhaust(&syn(STRANGER)), (200, SourceSynRate));
        assert_eq!(verdicts(rig, [stray(STRANGER), data(STRANGER)]), [Unchecked; 2]);
    }

    fn an_ipv6_range_never_covers_ipv4(rig = from_value(json!({"denied_ranges": ["::/0"]})).unwrap()) {
        assert_eq!(verdicts(rig, [syn(STRANGER), syn(STRANGER_V6)]), [UnknownSyn, Denied]);
    }
}
