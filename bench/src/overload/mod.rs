//! Whether critical messages get through a spike of bulk, beside nginx's `limit_req`.

use std::time::Duration;

use anyhow::{Result, ensure};
use iosor_tests::QueueKind;

use crate::Options;
use crate::kit::load::{Load, Tally};
use crate::kit::messages::Messages;
use crate::kit::process::{cores, pin_this_thread};
use crate::kit::rounds::{Spread, interleave};
use crate::kit::servers::Server;
use crate::kit::table::{Table, milliseconds, percent, thousands};

const CRITICAL_NUMBER: &str = "+12025550198";
const BULK_NUMBER: &str = "+12025550199";
/// Of the configured limit.
const CRITICAL_SHARE: f64 = 0.1;
const CRITICAL_CONNECTIONS: usize = 64;
const BULK_CONNECTIONS: usize = 512;
const OVERLOAD: f64 = 3.0;
/// Low enough that one core can really send, and answer, three times as much.
const CONFIGURED_PER_SECOND: u64 = 10_000;
/// Where an operator would put `limit_req`, as a share of the measured capacity.
const NGINX_HEADROOM: f64 = 0.8;

#[derive(Clone, Copy)]
enum Contender {
    Iosor,
    Nginx,
}

struct Case {
    contender: Contender,
    limit: Option<u64>,
    bulk_per_second: f64,
}

struct Sample {
    unloaded: Tally,
    critical: Tally,
    bulk: Tally,
}

/// Servers get one core and the load another, so that neither slows the other.
struct Rig {
    server_core: usize,
    load_core: usize,
    duration: Duration,
    critical_per_second: f64,
}

pub async fn run(options: &Options) -> Result<()> {
    let cores = cores()?;
    let [server_core, .., load_core] = cores[..] else { anyhow::bail!("this needs two cores") };
    let (rounds, seconds) = if options.quick { (1, 1) } else { (3, 5) };
    let configured = if options.quick { 500 } else { CONFIGURED_PER_SECOND };
    let critical_per_second = configured as f64 * CRITICAL_SHARE;
    let duration = Duration::from_secs(seconds);
    let rig = Rig { server_core, load_core, duration, critical_per_second };
    let iosor = rig.capacity(Contender::Iosor).await?;
    let nginx = rig.capacity(Contender::Nginx).await?;
    let case = |contender, limit, full| Case { contender, limit, bulk_per_second: full * OVERLOAD };
    let cases = [
        case(Contender::Iosor, None, iosor),
        case(Contender::Nginx, Some((nginx * NGINX_HEADROOM) as u64), nginx),
        case(Contender::Iosor, Some(configured), configured as f64),
        case(Contender::Nginx, Some(configured), configured as f64),
    ];
    let samples = interleave(rounds, &cases, async |case| rig.measure(case).await).await?;

    println!("## Overload\n");
    println!(
        "Each server, with its Redis if any, has one core, on which iosor (embedded, gateway role) \
         takes {} messages/s and nginx {}. Bulk falls due at three times that, or three times a \
         configured limit, on {BULK_CONNECTIONS} connections; what finds none free for a second is \
         not sent. Beside it run {critical_per_second} critical messages/s to the same URL. Latency \
         is that of accepted messages, from when they fell due. Shares cover all {rounds} \
         interleaved rounds of {seconds} s; the rest are medians.\n",
        thousands(iosor),
        thousands(nginx),
    );
    println!("{}", table(&cases, &samples));
    Ok(())
}

impl Rig {
    async fn start(&self, contender: Contender, limit: Option<u64>) -> Result<Server> {
        let all = cores()?;
        pin_this_thread(&[self.server_core])?;
        let server = match contender {
            Contender::Nginx => Server::nginx(limit).await,
            Contender::Iosor => start_iosor(limit).await,
        };
        pin_this_thread(&all)?;
        server
    }

    fn send(&self, load: Load, number: &str) -> impl Future<Output = Result<Tally>> + use<> {
        Load { core: Some(self.load_core), ..load }.send(Messages::to([number.into()]).fresh())
    }

    async fn capacity(&self, contender: Contender) -> Result<f64> {
        let server = self.start(contender, None).await?;
        let load = Load::closed(server.address, BULK_CONNECTIONS, self.duration);
        let tally = self.send(load, CRITICAL_NUMBER).await?;
        ensure!(tally.accepted > 0, "nothing was accepted");
        Ok(tally.per_second(tally.accepted))
    }

    async fn measure(&self, case: &Case) -> Result<Sample> {
        let server = self.start(case.contender, case.limit).await?;
        let open = |connections, rate| Load::open(server.address, connections, self.duration, rate);
        let critical = open(CRITICAL_CONNECTIONS, self.critical_per_second);
        let unloaded = Load { duration: self.duration / 2, ..critical };
        let unloaded = self.send(unloaded, CRITICAL_NUMBER).await?;
        let (bulk, critical) = tokio::try_join!(
            self.send(open(BULK_CONNECTIONS, case.bulk_per_second), BULK_NUMBER),
            self.send(critical, CRITICAL_NUMBER),
        )?;
        let accepted = unloaded.accepted + critical.accepted + bulk.accepted;
        let queued = server.queued().await?;
        ensure!(queued == accepted, "{queued} messages stored, {accepted} acknowledged");
        ensure!(bulk.rejected + critical.rejected == 0, "some answers were neither 2xx nor 503");
        Ok(Sample { unloaded, critical, bulk })
    }
}

/// With a limit, the burst is a tenth of a second's worth, as for nginx.
async fn start_iosor(limit: Option<u64>) -> Result<Server> {
    let limits = |rate| format!("[limits]\nmessages_per_second = {rate}\nburst = {}", rate / 10);
    let settings = limit.map(limits).unwrap_or_default();
    let server = Server::iosor(QueueKind::Embedded, "gateway", &settings).await?;
    server.allocate(CRITICAL_NUMBER, "critical").await?;
    server.allocate(BULK_NUMBER, "bulk").await?;
    Ok(server)
}

fn table(cases: &[Case], samples: &[Vec<Sample>]) -> Table {
    let mut table = Table::new([
        "Server",
        "Bulk due/s",
        "Sent",
        "Accepted",
        "Critical accepted",
        "Its p99",
        "Unloaded p99",
        "Ratio",
    ]);
    for (case, samples) in cases.iter().zip(samples) {
        let sum = |count: fn(&Sample) -> u64| samples.iter().map(count).sum();
        let p99 = |tally: fn(&Sample) -> &Tally| {
            let seconds = Spread::of(samples, |sample| tally(sample).latency(0.99).as_secs_f64());
            Duration::from_secs_f64(seconds.median)
        };
        let (loaded, unloaded) = (p99(|s| &s.critical), p99(|s| &s.unloaded));
        let limit = thousands(case.limit.unwrap_or_default() as f64);
        table.row([
            match (case.contender, case.limit) {
                (Contender::Iosor, None) => "iosor, untuned".to_owned(),
                (Contender::Iosor, Some(_)) => format!("iosor, limited to {limit}/s"),
                (Contender::Nginx, _) => format!("nginx, `limit_req` at {limit}/s"),
            },
            thousands(case.bulk_per_second),
            percent(sum(|s| s.bulk.sent), sum(|s| s.bulk.offered)),
            percent(sum(|s| s.bulk.accepted), sum(|s| s.bulk.offered)),
            percent(sum(|s| s.critical.accepted), sum(|s| s.critical.offered)),
            milliseconds(loaded),
            milliseconds(unloaded),
            format!("{:.1}x", loaded.div_duration_f64(unloaded)),
        ]);
    }
    table
}
