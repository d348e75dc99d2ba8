//! The faults, and the order in which a seed puts them.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use iosor_tests::Process;
use iosor_tests::proxy::{self, Proxy};
use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use tokio::time::sleep;

use super::world::World;
use super::{Topology, until};
use crate::cluster::nodes::PER_ROLE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    KillGateway,
    PauseGateway,
    KillWorker,
    PauseWorker,
    KillRedis,
    PauseRedis,
    KillPostgres,
    PausePostgres,
    KillBroker,
    PauseBroker,
    LoseGatewayReplies,
    LoseRedisReplies,
    LosePostgresReplies,
    LoseBrokerReplies,
    LoseTenantReplies,
    FillRedis,
    FailOver,
    FailOverToStaleReplica,
    MoveSlots,
}

impl Fault {
    /// As the command line spells it.
    pub fn name(self) -> String {
        self.to_possible_value().expect("none is hidden").get_name().into()
    }

    fn can_befall(self, topology: Topology) -> bool {
        match self {
            Self::FailOver | Self::FailOverToStaleReplica => topology == Topology::Sentinel,
            Self::MoveSlots => topology == Topology::Cluster,
            _ => true,
        }
    }

    pub fn needs_primary(self) -> bool {
        use Fault::*;
        matches!(
            self,
            KillRedis
                | PauseRedis
                | LoseRedisReplies
                | FillRedis
                | FailOver
                | FailOverToStaleReplica
                | MoveSlots
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub fault: Fault,
    /// Which node or Redis server.
    pub victim: usize,
    /// How long the fault lasts at least.
    pub hold: Duration,
}

/// Each of `faults` that can befall the topology, once.
pub fn schedule(
    faults: &[Fault],
    topology: Topology,
    holds: Range<Duration>,
    seed: u64,
) -> Vec<Step> {
    let mut random = StdRng::seed_from_u64(seed);
    let step = |fault: &Fault| Step {
        fault: *fault,
        victim: random.random_range(0..PER_ROLE),
        hold: random.random_range(holds.clone()),
    };
    let mut steps: Vec<_> =
        faults.iter().filter(|fault| fault.can_befall(topology)).map(step).collect();
    steps.shuffle(&mut random);
    steps
}

/// Breaks something, and repairs it. Nothing of iosor's is restarted unless it was killed.
pub async fn inflict(world: &mut World<'_>, Step { fault, victim, hold }: Step) -> Result<()> {
    let World { nodes, queue, servers, proxies, .. } = world;
    match fault {
        Fault::KillGateway | Fault::KillWorker => {
            let role =
                if fault == Fault::KillGateway { &mut nodes.gateways } else { &mut nodes.workers };
            role[victim].kill();
            sleep(hold).await;
            role[victim].restart().await;
        }
        Fault::KillPostgres => {
            servers.postgres.kill();
            sleep(hold).await;
            servers.postgres.restart().await;
        }
        Fault::KillBroker => {
            servers.broker.process.kill();
            sleep(hold).await;
            servers.broker.restart().await;
        }
        Fault::PausePostgres => {
            servers.postgres.pause();
            sleep(hold).await;
            servers.postgres.resume();
        }
        Fault::PauseGateway => pause(&mut nodes.gateways[victim].process, hold).await,
        Fault::PauseWorker => pause(&mut nodes.workers[victim].process, hold).await,
        Fault::PauseBroker => pause(&mut servers.broker.process, hold).await,
        Fault::LoseGatewayReplies => lose_replies(&proxies.gateways[victim], "POST", hold).await?,
        Fault::LosePostgresReplies => lose_replies(&proxies.postgres, "COMMIT", hold).await?,
        // Each publication names this exchange.
        Fault::LoseBrokerReplies => lose_replies(&proxies.broker, "iosor.work", hold).await?,
        Fault::LoseTenantReplies => lose_replies(&proxies.endpoint, "POST", hold).await?,
        Fault::KillRedis => queue.kill(victim, hold).await?,
        Fault::PauseRedis => queue.pause(victim, hold).await?,
        Fault::LoseRedisReplies => queue.lose_replies(victim, hold).await?,
        Fault::FillRedis => queue.fill(victim, hold).await?,
        Fault::FailOver => queue.fail_over().await?,
        Fault::FailOverToStaleReplica => queue.fail_over_to_stale_replica(victim, hold).await?,
        Fault::MoveSlots => queue.move_slots(victim).await?,
    }
    Ok(())
}

async fn pause(process: &mut Process, hold: Duration) {
    process.signal(Signal::SIGSTOP);
    sleep(hold).await;
    process.signal(Signal::SIGCONT);
}

/// Lasts until a reply has really been lost.
async fn lose_replies(proxy: &Proxy, request: &'static str, hold: Duration) -> Result<()> {
    let before = proxy.lost_replies();
    proxy.set(proxy::Fault::LoseRepliesTo(request));
    sleep(hold).await;
    until("a reply to lose", async || Ok(proxy.lost_replies() > before)).await?;
    proxy.set(proxy::Fault::None);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(topology: Topology, seed: u64) -> Vec<Step> {
        schedule(Fault::value_variants(), topology, Duration::ZERO..Duration::MAX, seed)
    }

    #[test]
    fn a_seed_repeats_its_schedule_and_no_seed_leaves_a_fault_out() {
        assert_eq!(of(Topology::Sentinel, 1), of(Topology::Sentinel, 1));
        assert_ne!(of(Topology::Sentinel, 1), of(Topology::Sentinel, 2));
        let steps = [of(Topology::Sentinel, 3), of(Topology::Cluster, 3)].concat();
        for fault in Fault::value_variants() {
            assert!(steps.iter().any(|step| step.fault == *fault), "{fault:?}");
        }
    }
}
