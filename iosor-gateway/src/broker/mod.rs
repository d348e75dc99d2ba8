//! Hands work to workers through RabbitMQ, an exchange for each tenant. `docs/broker.md` has the
//! layout and the reasons for it.

mod bell;
mod error;
mod holdings;
mod link;
mod publisher;
mod settings;
mod survey;
mod topology;
mod turn;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::error::BrokerError;
use self::holdings::Holdings;
use self::link::Link;
pub use self::publisher::Publisher;
pub use self::settings::BrokerSettings;
use self::survey::Lookout;
use self::watch::Watch;
use crate::ledger::Ledger;
use crate::queue::Lane;
use crate::queue::relay::{self, Feed, Sink};

/// How long a start or a stop waits for a connection to make its check on.
const CHECK_PATIENCE: Duration = Duration::from_secs(2);

pub struct Broker {
    watch: Arc<Watch>,
    publisher: Option<Arc<Publisher>>,
}

#[derive(Clone, Copy, Debug)]
pub struct BrokerStatus {
    /// It answers and, in a worker, takes what is published.
    pub up: bool,
    /// Messages that wait in the broker or are unacknowledged: an estimate that is 0 only when
    /// there are none. Absent while this node cannot tell.
    pub backlog: Option<u64>,
}

impl Broker {
    /// Starts nothing unless `settings` name a broker, and does not need the broker to be up.
    /// A worker passes the queue to publish from and the sink to settle in.
    pub async fn start(
        settings: &BrokerSettings,
        ledger: &Ledger,
        work: Option<(Arc<dyn Feed>, impl Sink + Send + 'static)>,
        tasks: &mut JoinSet<()>,
        stop: &CancellationToken,
    ) -> Result<Option<Self>, BrokerError> {
        if settings.url.is_none() {
            return Ok(None);
        }
        error::register_metric();
        let link = Link::new(settings, ledger.id())?;
        if let Ok(Err(refusal @ BrokerError::Foreign)) =
            tokio::time::timeout(CHECK_PATIENCE, link.connect("checking")).await
        {
            return Err(refusal);
        }
        let Some((queue, sink)) = work else {
            let watch = Arc::new(Watch::new(ledger.clone(), None));
            tasks.spawn(watch.clone().run(link, stop.clone()));
            return Ok(Some(Self { watch, publisher: None }));
        };

        let holdings = Arc::new(Holdings::default());
        let watch = Arc::new(Watch::new(ledger.clone(), Some(holdings.clone())));
        let publisher = Publisher::new(settings, ledger.clone(), stop.clone())?;
        let publisher = Arc::new(publisher.waking(watch.ear.clone()));
        tasks.spawn(publisher.clone().relay(queue));
        // The connection outlasts the last batch, whose acknowledgements it carries.
        let (stop, settled) = (stop.clone(), CancellationToken::new());
        tasks.spawn(watch.clone().run(link, settled.clone()));
        tasks.spawn(async move {
            relay::run("settle", &*holdings, &sink, stop).await;
            settled.cancel();
        });
        Ok(Some(Self { watch, publisher: Some(publisher) }))
    }

    /// Costs one round trip. Work moves from the queue to the broker, so to miss none, ask the
    /// queue first.
    pub async fn status(&self) -> BrokerStatus {
        let answers = self.watch.catch_up().await;
        BrokerStatus {
            up: answers && self.publisher.as_ref().is_none_or(|publisher| publisher.is_ready()),
            backlog: self.watch.backlog().filter(|_| answers),
        }
    }
}

/// Whether no lane holds work, on a connection of its own: for a node that has stopped its own.
pub async fn is_empty(settings: &BrokerSettings, ledger: &Ledger) -> Result<bool, BrokerError> {
    if settings.url.is_none() {
        return Ok(true);
    }
    let link = Link::new(settings, ledger.id())?;
    let connecting = tokio::time::timeout(CHECK_PATIENCE, link.connect("checking"));
    let connection = connecting.await.map_err(|_| BrokerError::Silent)??;
    let mut lookout = Lookout::new(&connection).await?;
    for lane in ledger.broker_lanes().await?.iter().filter_map(|name| Lane::parse(name)) {
        if !lookout.look(&lane).await?.is_empty {
            return Ok(false);
        }
    }
    Ok(true)
}
