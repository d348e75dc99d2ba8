//! The contenders, each in front of the same gateway in a new private network.

use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use iosor::xdp::XdpLimits;
use iosor_tests::namespace::{Baseline, INTERFACE, Network, PORT, PROVIDER};
use iosor_tests::{QueueKind, Setup};

#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    None,
    Nftables,
    Iosor,
    BareDrop,
}

impl Filter {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "no filter",
            Self::Nftables => "nftables meter",
            Self::Iosor => "iosor",
            Self::BareDrop => "bare XDP_DROP",
        }
    }

    /// Runs `measure` behind this filter, with the gateway on `core`.
    pub async fn stage<T: Send + 'static>(
        self,
        core: usize,
        limits: XdpLimits,
        measure: impl AsyncFnOnce(Arc<Network>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let script = async move |network: Arc<Network>| {
            // A veth copies each frame for an XDP program, which a card does not. With a program
            // in every row, that cost is in the floor.
            let _baseline = match self {
                Self::Iosor => None,
                Self::BareDrop => Some(network.attach(Baseline::DropAll)?),
                Self::None | Self::Nftables => Some(network.attach(Baseline::PassAll)?),
            };
            if self == Self::Nftables {
                network.inside.output(Command::new("nft").arg(ruleset(&limits)))?;
            }
            let setup = if self == Self::Iosor { Setup::guarded } else { Setup::in_network };
            let gateway = setup(QueueKind::Embedded)
                .settings(&format!("xdp.provider_ranges = ['{PROVIDER}/32']"))
                .roles("gateway")
                .wrapped_in(&["taskset", "--cpu-list", &core.to_string()])
                .start()
                .await;
            gateway.ok("PATCH", "/v1/limits", serde_json::to_value(limits)?).await;
            let guard = &gateway.status().await["xdp"];
            ensure!(self != Self::Iosor || guard["mode"] == "native", "not native: {guard}");
            measure(network).await
        };
        tokio::task::spawn_blocking(|| Network::run(script)).await?
    }
}

/// iosor's limits on SYNs, at the earliest hook that nftables has.
fn ruleset(limits: &XdpLimits) -> String {
    let limit =
        |rate: u32, burst: u32| format!("limit rate over {rate}/second burst {burst} packets");
    let budget = |rate: u32| limit(rate, rate / 10);
    let per_source = limit(limits.xdp_source_syn_per_second, limits.xdp_source_syn_burst);
    let provider = budget(limits.xdp_provider_syn_per_second + limits.xdp_learned_syn_per_second);
    let unknown = budget(limits.xdp_unknown_syn_per_second);
    format!(
        "table netdev guard {{
            set sources {{ type ipv4_addr; size 65536; flags dynamic, timeout; timeout 10s; }}
            chain provider {{ {provider} drop; accept; }}
            chain syn {{
                ip saddr {PROVIDER} goto provider
                update @sources {{ ip saddr {per_source} }} drop
                {unknown} drop
            }}
            chain ingress {{
                type filter hook ingress device {INTERFACE} priority -500
                tcp dport {PORT} tcp flags & (syn | ack) == syn goto syn
            }}
        }}"
    )
}
