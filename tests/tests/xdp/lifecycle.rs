//! Attaching, failing to attach, and leaving nothing behind.

use std::fs;

use caps::Capability::{CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER};
use iosor_tests::QueueKind::Embedded;
use iosor_tests::namespace::{Baseline, Network, PROVIDER};
use iosor_tests::{Gateway, Setup, message, wait_until};

use crate::site::{STRANGER, Site, attached_program, with_site};

async fn assert_off(gateway: &Gateway, reason: &str) {
    let status = &gateway.status().await["xdp"];
    assert_eq!(status["mode"], "off");
    assert!(status["reason"].as_str().unwrap().contains(reason), "{status}");
    let log = gateway.log();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("XDP guard")).collect();
    assert!(
        matches!(lines[..], [line] if line.contains("is off") && line.contains(reason)),
        "{log}"
    );
    assert_eq!(gateway.send(&message("served", "YES")).await.result(), "accepted");
}

#[tokio::test]
async fn without_an_interface_the_gateway_serves_and_says_why_the_guard_is_off() {
    let gateway = Gateway::start(Embedded).await;
    assert_off(&gateway, "xdp.interface is not set").await;
    assert_eq!(gateway.get("/v1/xdp/sources").await["sources"], serde_json::json!([]));
}

#[test]
#[ignore = "needs root"]
fn without_privileges_the_gateway_serves_and_names_them() {
    let setup = Setup::guarded(Embedded).wrapped_in(&["setpriv", "--bounding-set=-all"]);
    with_site(setup, async |site| {
        assert_off(&site.gateway, "lacks CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON").await;
    });
}

#[test]
#[ignore = "needs root"]
fn the_three_documented_capabilities_are_enough() {
    let only_those = ["setpriv", "--bounding-set=-all,+bpf,+net_admin,+perfmon"];
    with_site(Setup::guarded(Embedded).wrapped_in(&only_those), async |site| {
        site.deliver_from(PROVIDER).await;
        site.until_status("learned_peers", 1).await;
        assert_eq!(site.status().await["mode"], "native");
    });
}

#[test]
#[ignore = "needs root"]
fn a_misspelt_interface_leaves_the_guard_off() {
    with_site(Setup::guarded(Embedded).settings("xdp.interface = 'gaet'"), async |site| {
        assert_off(&site.gateway, "gaet: there is no Ethernet interface").await;
    });
}

#[test]
#[ignore = "needs root"]
fn another_program_is_never_replaced() {
    Network::run(async |network| {
        let _theirs = network.attach(Baseline::PassAll)?;
        let theirs = attached_program(&network);
        assert!(!theirs.is_null());
        for generic_only in [false, true] {
            let setup =
                Setup::guarded(Embedded).settings(&format!("xdp.generic_only = {generic_only}"));
            assert_off(&setup.start().await, "another XDP program is attached").await;
            assert_eq!(attached_program(&network), theirs);
        }
        Ok(())
    })
    .unwrap();
}

#[test]
#[ignore = "needs root"]
fn a_driver_that_refuses_native_mode_gets_generic_mode_and_a_reason() {
    Network::with_outside_queues(4, async |network| {
        let site = Site::start(network, Setup::guarded(Embedded)).await;
        let status = site.status().await;
        assert_eq!(status["mode"], "generic");
        assert!(status["reason"].as_str().unwrap().contains("refused native mode"), "{status}");
        assert_eq!(site.gateway.metric("iosor_xdp_attached{mode=\"generic\"}").await, 1.0);

        site.limit(serde_json::json!({"xdp_source_syn_per_second": 1, "xdp_source_syn_burst": 1}))
            .await;
        let _rush = site.rush_from(STRANGER, 100);
        site.until_counted("drop", "source_syn_rate").await;
        site.deliver_from(PROVIDER).await;
        Ok(())
    })
    .unwrap();
}

#[test]
#[ignore = "needs root"]
fn the_program_is_gone_after_sigkill_in_either_mode() {
    for generic_only in [false, true] {
        let setup =
            Setup::guarded(Embedded).settings(&format!("xdp.generic_only = {generic_only}"));
        with_site(setup, async |site| {
            assert!(!attached_program(&site.network).is_null());
            site.gateway.kill();
            wait_until("the program to go", async || attached_program(&site.network).is_null())
                .await;
        });
    }
}

#[test]
#[ignore = "needs root"]
fn every_thread_keeps_only_the_capabilities_for_files() {
    with_site(Setup::guarded(Embedded), async |site| {
        site.deliver_from(PROVIDER).await;
        let kept: u64 =
            [CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER].iter().map(|one| one.bitmask()).sum();
        let threads = fs::read_dir(format!("/proc/{}/task", site.gateway.pid())).unwrap();
        let statuses: Vec<_> = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok())
            .collect();
        assert!(statuses.len() > 1);
        for status in statuses {
            let expected = format!("CapPrm:\t{kept:016x}\nCapEff:\t{kept:016x}\n");
            assert!(status.contains(&expected) && status.contains("NoNewPrivs:\t1"), "{status}");
        }
    });
}
