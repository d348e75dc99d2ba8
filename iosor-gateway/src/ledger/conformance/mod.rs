//! What the ledger promises, on every database.

mod copies;
mod database;
mod engine;
mod long_messages;
mod model;
mod numbers;
mod records;
mod search;
mod settling;
mod wallets;

use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::{Value, from_value, json};
use tempfile::TempDir;

pub(super) use self::engine::{Engine, on_both_databases};
use super::exports::{EntryFilter, Filter, MessageFilter};
use super::messages::{Message, State};
use super::numbers::Allocation;
use super::tenants::Tenant;
use super::wallet::{Entry, Kind, Posted, Posting};
use super::{BillingSettings, Ledger, LedgerError, LedgerSettings, Result, Settled};
use crate::message::{Body, Class, KeyRecipe, Payload, Sms, Time, Work};

const DOLLAR: i64 = 1_000_000;
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_hours(24);
const SENDER: &str = "+12025550143";
const NUMBER: &str = "+12025550100";

/// A ledger and its clock.
struct World {
    ledger: Ledger,
    now: Time,
    settings: LedgerSettings,
    billing: BillingSettings,
    folder: TempDir,
}

impl World {
    async fn open(engine: &Engine) -> Self {
        Self::at(engine.fresh_settings().await, TempDir::new().unwrap())
    }

    fn at(settings: LedgerSettings, folder: TempDir) -> Self {
        let billing = BillingSettings::default();
        let ledger = Ledger::open(&settings, &billing, folder.path()).unwrap();
        Self { ledger, now: "2027-01-10T12:00:00.250Z".parse().unwrap(), settings, billing, folder }
    }

    /// Tenant `acme` holds [`NUMBER`], has USD 20 and pays USD 2 a message.
    async fn with_acme(engine: &Engine) -> Self {
        let world = Self::open(engine).await;
        world.put("acme", json!({"price_micros": 2 * DOLLAR})).await;
        world.post("acme", Kind::Credit, 20 * DOLLAR, "first").await.unwrap();
        world.allocate(NUMBER, json!({"tenant": "acme"})).await.unwrap();
        world
    }

    /// As another process would.
    fn connect(&self) -> Result<Ledger> {
        Ledger::open(&self.settings, &self.billing, self.folder.path())
    }

    async fn restart(&mut self) {
        self.ledger = self.connect().unwrap();
        self.ledger.review_all_holds().await.unwrap();
    }

    async fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
        while self.ledger.maintain_once(self.now).await.unwrap() {}
    }

    async fn put(&self, id: &str, change: Value) -> Tenant {
        self.ledger.put_tenant(id, from_value(change).unwrap(), self.now).await.unwrap()
    }

    async fn tenant(&self, id: &str) -> Tenant {
        self.ledger.tenant(id, self.now).await.unwrap()
    }

    async fn post(
        &self,
        id: &str,
        kind: Kind,
        amount_micros: i64,
        reference: &str,
    ) -> Result<Posted> {
        let posting = Posting { amount_micros, reference: reference.into(), ..Posting::default() };
        self.ledger.post(id, kind, posting, self.now).await
    }

    async fn allocate(&self, number: &str, claim: Value) -> Result<Allocation> {
        self.ledger.allocate(number, from_value(claim).unwrap(), self.now).await
    }

    async fn release(&self, number: &str) {
        self.ledger.release(number, None, self.now).await.unwrap();
    }

    /// As the gateway would queue it now.
    fn work(&self, sms: Sms) -> Work {
        let lock = KeyRecipe { scope: "main", by_content: false }.lock(&sms, None);
        Work {
            key: lock.key(self.now),
            fingerprint: lock.fingerprint(),
            source: "main".into(),
            class: Class::Normal,
            received_at: self.now,
            payload: Payload::Message { scope: "main".into(), sms },
        }
    }

    async fn settle(&self, batch: impl IntoIterator<Item = Work>) -> Settled {
        self.ledger.settle(batch.into_iter().collect(), self.now).await.unwrap()
    }

    async fn send(&self, batch: impl IntoIterator<Item = Sms>) -> Settled {
        self.settle(batch.into_iter().map(|sms| self.work(sms))).await
    }

    async fn export<F: Filter>(&self, filter: F) -> Vec<F::Row> {
        self.ledger.export(filter).try_concat().await.unwrap()
    }

    async fn messages(&self) -> Vec<Message> {
        self.export(MessageFilter::default()).await
    }

    async fn states(&self) -> Vec<State> {
        self.messages().await.iter().map(|message| message.state).collect()
    }

    async fn debits(&self) -> Vec<Entry> {
        self.export(EntryFilter { kind: Some(Kind::Debit), ..EntryFilter::default() }).await
    }

    async fn inbox(&self, tenant: &str) -> Vec<Value> {
        let page = self.ledger.inbox(tenant.into(), 0, 1000).await.unwrap();
        page.items.iter().map(|item| item.get().parse().unwrap()).collect()
    }

    async fn events(&self, tenant: &str) -> Vec<String> {
        let items = self.inbox(tenant).await;
        let kinds = items.iter().map(|item| item["type"].as_str().unwrap().to_owned());
        kinds.filter(|kind| kind != "message.received").collect()
    }

    /// As someone would who edits the database.
    async fn tamper(&self, sql: &'static str) {
        assert!(self.ledger.write(|tx| tx.execute(sql, &[])).await.unwrap() > 0, "{sql}");
    }

    async fn assert_sound(&self) {
        let report = self.ledger.audit().await.unwrap();
        assert!(report.is_sound(), "{report}");
    }
}

fn sms(id: impl ToString, text: &str) -> Sms {
    let (from, to, body) = (SENDER.into(), NUMBER.into(), Body::Text(text.into()));
    Sms { id: Some(id.to_string()), from, to, body, ..Sms::default() }
}

fn hellos(ids: std::ops::Range<u32>) -> impl Iterator<Item = Sms> {
    ids.map(|id| sms(id, "hello"))
}

#[track_caller]
fn assert_conflict<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    assert!(
        matches!(&result, Err(LedgerError::Conflict(why)) if why.contains(words)),
        "{result:?}"
    );
}
