//! Limits per source, learned peers and live tuning, over real connections.

use std::net::{IpAddr, Ipv6Addr};

use iosor_tests::QueueKind::{self, Embedded, Redis};
use iosor_tests::namespace::{PROVIDER, Signer};
use iosor_tests::{Setup, TO, wait_until};
use serde_json::{Value, json};

use crate::site::{STRANGER, attached_program, with_site};

const TIGHT: &str = "limits = { xdp_source_syn_per_second = 1, xdp_source_syn_burst = 3 }";

fn one_source_is_dropped_while_another_is_served(queue: QueueKind) {
    let in_ipv6 = |subnet| IpAddr::from(Ipv6Addr::new(0x2001, 0xdb8, 1, subnet, 0, 0, 0, 9));
    with_site(Setup::guarded(queue).settings(TIGHT), async |site| {
        assert_eq!(site.status().await["mode"], "native");
        for (noisy, listed_as, quiet) in [
            (STRANGER.into(), "192.0.2.200/32", PROVIDER.into()),
            (in_ipv6(1), "2001:db8:1:1::/64", in_ipv6(2)),
        ] {
            let _rush = site.rush_from(noisy, 100);
            wait_until("the source to be listed", async || {
                let listed = site.gateway.get("/v1/xdp/sources").await;
                let sources = listed["sources"].as_array().unwrap();
                sources
                    .iter()
                    .any(|one| one["source"] == listed_as && one["dropped"].as_u64() > Some(50))
            })
            .await;
            site.deliver_from(quiet).await;
        }
        assert!(site.status().await["dropped"].as_u64() > Some(100));
        assert!(site.packets("drop", "source_syn_rate").await > 100);
        assert_eq!(site.gateway.messages().await.len(), 2);
        wait_until("the kernel's log line", async || {
            site.gateway.log().contains("XDP limit per source exceeded by ::ffff:192.0.2.200")
        })
        .await;
    });
}

#[test]
#[ignore = "needs root"]
fn one_source_is_dropped_while_another_is_served_on_the_embedded_queue() {
    one_source_is_dropped_while_another_is_served(Embedded);
}

#[test]
#[ignore = "needs root"]
fn one_source_is_dropped_while_another_is_served_on_redis() {
    one_source_is_dropped_while_another_is_served(Redis);
}

#[test]
#[ignore = "needs root"]
fn limits_change_without_attaching_again_and_survive_a_restart() {
    let observing =
        Setup::guarded(Embedded).settings(TIGHT).settings("limits.xdp_observe_only = true");
    with_site(observing, async |site| {
        let program = attached_program(&site.network);
        site.rush_from(STRANGER, 100).join_all().await;
        let status = site.status().await;
        assert!(status["dropped"] == 0 && status["would_drop"].as_u64() > Some(0), "{status}");

        site.limit(json!({"xdp_observe_only": false})).await;
        let held_back = site.rush_from(STRANGER, 100);
        site.until_counted("drop", "source_syn_rate").await;
        site.limit(json!({"xdp_source_syn_per_second": 1000, "xdp_source_syn_burst": 1000})).await;
        held_back.join_all().await;
        assert_eq!(attached_program(&site.network), program);

        let bad = json!({"xdp_observe_only": true, "xdp_source_syn_burst": 0});
        let refusal = site.gateway.call("PATCH", "/v1/limits", bad).await;
        assert!(!refusal.is_success() && refusal.body.contains("xdp_source_syn_burst"));
        assert_eq!(
            site.gateway.call("GET", "/v1/xdp/sources?limit=0", Value::Null).await.status,
            400
        );

        site.gateway.restart().await;
        site.rush_from(STRANGER, 100).join_all().await;
        let status = site.status().await;
        assert!(status["observe_only"] == false && status["dropped"] == 0, "{status}");
    });
}

#[test]
#[ignore = "needs root"]
fn only_a_new_signed_webhook_makes_a_learned_peer() {
    with_site(Setup::guarded(Embedded).settings(TIGHT), async |site| {
        site.deliver_from(PROVIDER).await;
        let mut stranger = site.network.call_from(STRANGER).await.unwrap();
        let replayed = Signer::twilio().webhook("SM0".into(), TO);
        let forged = Signer::with_a_wrong_secret().webhook("forged".into(), TO);
        assert_eq!(stranger.send(&replayed).await.unwrap(), 200);
        assert_ne!(stranger.send(&forged).await.unwrap(), 200);
        // Peers are learned in order, so the stranger's turn has passed once this one is.
        site.deliver_from(Ipv6Addr::new(0x2001, 0xdb8, 1, 0, 0, 0, 0, 9)).await;
        site.until_status("learned_peers", 2).await;

        site.rush_from(PROVIDER, 100).join_all().await;
        assert_eq!(site.status().await["dropped"], 0);
        let _rush = site.rush_from(STRANGER, 100);
        site.until_counted("drop", "source_syn_rate").await;
    });
}

#[test]
#[ignore = "needs root"]
fn a_trusted_proxy_is_spared_and_a_denied_range_is_not_let_in() {
    let ranges = format!(
        "listen.trusted_proxies = ['{PROVIDER}/32']\nxdp.denied_ranges = ['192.0.2.128/25']"
    );
    with_site(Setup::guarded(Embedded).settings(TIGHT).settings(&ranges), async |site| {
        site.rush_from(PROVIDER, 100).join_all().await;
        assert_eq!(site.status().await["dropped"], 0);

        let mut denied = site.rush_from(STRANGER, 1);
        site.until_counted("drop", "denied").await;
        assert!(denied.try_join_next().is_none());
    });
}
