//! A provider with no published range keeps delivering through floods.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use iosor_tests::QueueKind::{Embedded, Redis};
use iosor_tests::namespace::{Flood, Network, PROVIDER, Signer};
use iosor_tests::{Setup, TO};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::site::{STRANGER, Site, with_site};

const MILLION: u64 = 1 << 20;

/// Gives how many SYNs were sent.
async fn deliver_through_a_flood(site: &Site, senders: (Ipv4Addr, u32)) -> u64 {
    let mut open = site.deliver_from(PROVIDER).await;
    site.until_status("learned_peers", 1).await;

    let flood = Flood::start(&site.network, senders, 1_000_000).unwrap();
    let mut new_connections = 0;
    while flood.frames().is_some_and(|frames| frames < MILLION || new_connections < 50) {
        site.deliver(&mut open).await;
        site.deliver_from(PROVIDER).await;
        new_connections += 1;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let frames = flood.stop().unwrap().frames;
    assert!(frames >= MILLION);

    assert_eq!(site.gateway.messages().await.len(), site.delivered.load(Relaxed));
    assert!(site.packets("pass", "learned_syn").await >= new_connections);
    assert_eq!(site.network.inside.statistic("TcpInCsumErrors").unwrap(), 0, "the SYNs are real");
    let status = site.status().await;
    assert!(status["learned_peers"] == 1 && status["shedding"] == false, "{status}");
    frames
}

#[test]
#[ignore = "needs root"]
fn a_provider_keeps_delivering_through_a_flood_from_one_address() {
    with_site(Setup::guarded(Embedded), async |site| {
        let frames = deliver_through_a_flood(site, (Ipv4Addr::new(198, 51, 100, 7), 32)).await;
        assert!(site.packets("drop", "source_syn_rate").await > frames / 2);
        let noisiest = site.gateway.get("/v1/xdp/sources?limit=1").await;
        assert_eq!(noisiest["sources"][0]["source"], "198.51.100.7/32");
    });
}

#[test]
#[ignore = "needs root"]
fn a_provider_keeps_delivering_through_a_flood_from_a_million_forged_addresses() {
    // Low enough for the flood to exceed it on the slowest machine.
    let setup = Setup::guarded(Redis).settings("limits.xdp_unknown_syn_per_second = 1000");
    with_site(setup, async |site| {
        let frames = deliver_through_a_flood(site, (Ipv4Addr::new(10, 0, 0, 0), 12)).await;
        assert!(site.packets("drop", "unknown_budget").await > frames / 2);
    });
}

#[test]
#[ignore = "needs root"]
fn a_handshake_completes_with_syn_cookies_and_no_budget_for_strays() {
    let setup = Setup::guarded(Embedded).settings("limits.xdp_strays_per_second = 1");
    with_site(setup, async |site| {
        site.network.inside.sysctl("ipv4/tcp_syncookies", "2").unwrap();
        for from in [PROVIDER.into(), "2001:db8:1::9".parse::<IpAddr>().unwrap()] {
            let before = site.packets("pass", "cookie").await;
            for _ in 0..10 {
                site.deliver_from(from).await;
            }
            assert!(site.packets("pass", "cookie").await >= before + 10);
        }
    });
}

/// Sends for as long as the set is kept, over new connections if the gateway closes them.
fn http_flood(network: &Arc<Network>, signer: fn() -> Signer) -> JoinSet<()> {
    let keep_sending = move |network: Arc<Network>, connection: usize| async move {
        let (signer, mut ids) = (signer(), (0..).map(|n: u64| format!("{connection}-{n}")));
        while let Ok(mut caller) = network.call_from(STRANGER).await {
            while caller.send(&signer.webhook(ids.next().unwrap(), TO)).await.is_ok() {}
        }
    };
    (0..16).map(|connection| keep_sending(Arc::clone(network), connection)).collect()
}

/// Low enough for a debug build on a busy machine to reach.
const FEW_PACKETS: &str = "limits.xdp_shed_source_packets_per_second = 20";

#[test]
#[ignore = "needs root"]
fn bad_signatures_start_the_lease_and_it_ends_by_itself() {
    let setup =
        Setup::guarded(Embedded).settings(FEW_PACKETS).settings("xdp.nonessential_ports = [9100]");
    with_site(setup, async |site| {
        let _ssh = TcpListener::bind("0.0.0.0:22").await.unwrap();
        let _nonessential = TcpListener::bind("0.0.0.0:9100").await.unwrap();
        let mut open = site.deliver_from(PROVIDER).await;
        site.until_status("learned_peers", 1).await;

        let flood = http_flood(&site.network, Signer::with_a_wrong_secret);
        site.until_status("shedding", true).await;
        let network = Arc::clone(&site.network);
        let held_back = tokio::spawn(async move { network.connect(STRANGER.into(), 9100).await });
        site.until_counted("drop", "nonessential_port").await;
        site.until_counted("drop", "source_packet_rate").await;
        site.network.connect(STRANGER.into(), 22).await.unwrap();
        site.deliver(&mut open).await;
        site.deliver_from(PROVIDER).await;
        assert_eq!(site.gateway.metric("iosor_xdp_shedding").await, 1.0);

        drop(flood);
        held_back.abort();
        site.until_status("shedding", false).await;
        site.network.connect(STRANGER.into(), 9100).await.unwrap();
        assert_eq!(site.gateway.messages().await.len(), 3);
    });
}

#[test]
#[ignore = "needs root"]
fn a_bulk_range_whose_messages_are_shed_is_slowed_in_the_kernel() {
    let bulk = "xdp.bulk_ranges = ['192.0.2.128/25']
        limits = { messages_per_second = 5, xdp_shed_at_refusals_per_second = 20 }";
    with_site(Setup::guarded(Embedded).settings(FEW_PACKETS).settings(bulk), async |site| {
        let _flood = http_flood(&site.network, Signer::generic);
        site.until_status("shedding", true).await;
        site.until_counted("drop", "source_packet_rate").await;
        assert!(site.gateway.status().await["accepted"].as_u64() > Some(0));
        assert_eq!(site.status().await["learned_peers"], 0);
    });
}
