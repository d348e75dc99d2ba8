//! Random histories, checked against a model that is too simple to be wrong.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;

on_both_databases!(the_ledger_agrees_with_a_simple_model,);

const TENANTS: [&str; 3] = ["a", "b", "c"];
const NUMBERS: [&str; 3] = ["+12025550100", "+12025550101", "54321"];
const PRICE: i64 = 3 * DOLLAR;

#[derive(Default)]
struct Wallet {
    credits: BTreeMap<u32, i64>,
    limit: i64,
    /// The month of each debit.
    debits: Vec<String>,
}

impl Wallet {
    fn balance(&self) -> i64 {
        self.credits.values().sum::<i64>() - self.debits.len() as i64 * PRICE
    }

    fn pays(&mut self, now: Time) -> bool {
        let month = now.to_string()[..7].to_owned();
        let spent = self.debits.iter().filter(|debited| **debited == month).count() as i64 * PRICE;
        let is_active = self.credits.values().sum::<i64>() >= 20 * DOLLAR;
        let pays = is_active && self.balance() >= PRICE && spent + PRICE <= self.limit;
        self.debits.extend(pays.then_some(month));
        pays
    }
}

struct Lease {
    number: &'static str,
    tenant: &'static str,
    since: Time,
    until: Option<Time>,
}

struct Row {
    sms: Sms,
    tenant: Option<&'static str>,
    state: State,
}

#[derive(Default)]
struct Model {
    wallets: BTreeMap<&'static str, Wallet>,
    leases: Vec<Lease>,
    /// In order of arrival.
    rows: Vec<Row>,
}

impl Model {
    /// Whether the ledger should agree to it.
    fn allocate(&mut self, number: &'static str, tenant: &'static str, since: Time) -> bool {
        let mut others = self.leases.iter().filter(|l| l.number == number && l.tenant != tenant);
        if others.any(|other| other.until.is_none_or(|until| since < until + 7 * DAY)) {
            return false;
        }
        match self.open_lease(number) {
            Some(own) => own.since = own.since.min(since),
            None => self.leases.push(Lease { number, tenant, since, until: None }),
        }
        true
    }

    fn open_lease(&mut self, number: &str) -> Option<&mut Lease> {
        self.leases.iter_mut().find(|lease| lease.number == number && lease.until.is_none())
    }

    /// Routes what has an owner, and pays for what can be paid for.
    fn catch_up(&mut self, now: Time) {
        for row in &mut self.rows {
            let sent_at = row.sms.sent_at.unwrap();
            let lease = self.leases.iter().find(|l| {
                l.number == row.sms.to && l.since <= sent_at && l.until.is_none_or(|t| sent_at < t)
            });
            if let (State::Unrouted | State::Held, Some(lease)) = (row.state, lease) {
                row.tenant = Some(lease.tenant);
                row.state = match self.wallets.get_mut(lease.tenant).unwrap().pays(now) {
                    true => State::Billed,
                    false if row.sms.body.text() == Some("STOP") => State::Unbilled,
                    false => State::Held,
                };
            }
        }
    }
}

async fn change_accounts(world: &World, model: &mut Model, rng: &mut StdRng) {
    let (tenant, number) = (*TENANTS.choose(rng).unwrap(), *NUMBERS.choose(rng).unwrap());
    let wallet = model.wallets.get_mut(tenant).unwrap();
    match rng.random_range(0..8) {
        0..3 => {
            let (reference, amount) =
                (rng.random_range(0..20), rng.random_range(1..4) * 5 * DOLLAR);
            let posted = world.post(tenant, Kind::Credit, amount, &reference.to_string()).await;
            assert_eq!(
                posted.is_ok(),
                *wallet.credits.entry(reference).or_insert(amount) == amount
            );
        }
        3 => {
            wallet.limit = rng.random_range(0..30) * DOLLAR;
            world.put(tenant, json!({"monthly_limit_micros": wallet.limit})).await;
        }
        4 => {
            let released = world.ledger.release(number, None, world.now).await;
            let lease = model.open_lease(number).map(|lease| lease.until = Some(world.now));
            assert_eq!(released.is_ok(), lease.is_some());
        }
        _ => {
            let since = world.now - rng.random_range(0..12) * DAY;
            let allocated = world.allocate(number, json!({"tenant": tenant, "since": since})).await;
            assert_eq!(allocated.is_ok(), model.allocate(number, tenant, since));
        }
    }
}

async fn send_messages_and_twins(world: &World, model: &mut Model, rng: &mut StdRng) {
    let twins: Vec<_> = model.rows.choose_multiple(rng, 2).map(|row| row.sms.clone()).collect();
    let mut batch = twins.clone();
    for _ in 0..rng.random_range(1..4) {
        let sms = Sms {
            to: NUMBERS.choose(rng).unwrap().to_string(),
            sent_at: Some(world.now - rng.random_range(0..3) * DAY),
            ..sms(model.rows.len(), if rng.random_ratio(1, 8) { "STOP" } else { "YES" })
        };
        batch.push(sms.clone());
        model.rows.push(Row { sms, tenant: None, state: State::Unrouted });
    }
    assert_eq!(world.send(batch).await.late_twins.len(), twins.len());
}

async fn assert_agreement(world: &World, model: &Model, context: &str) {
    let messages = world.messages().await;
    let stored: Vec<_> = messages.iter().map(|m| (m.tenant.as_deref(), m.state)).collect();
    let expected: Vec<_> = model.rows.iter().map(|row| (row.tenant, row.state)).collect();
    assert_eq!(stored, expected, "{context}");
    for (tenant, wallet) in &model.wallets {
        assert_eq!(world.tenant(tenant).await.balance_micros, wallet.balance(), "{context}");
    }
}

async fn the_ledger_agrees_with_a_simple_model(engine: &Engine) {
    let mut states_seen = std::collections::BTreeSet::new();
    // The rules are the same on both, and round trips make PostgreSQL slow at this.
    let seeds = if matches!(engine, Engine::Sqlite) { 10 } else { 3 };
    for seed in 0..seeds {
        let (mut world, mut model) = (World::open(engine).await, Model::default());
        let rng = &mut StdRng::seed_from_u64(seed);
        for tenant in TENANTS {
            let limit = 15 * DOLLAR;
            world.put(tenant, json!({"price_micros": PRICE, "monthly_limit_micros": limit})).await;
            model.wallets.insert(tenant, Wallet { limit, ..Wallet::default() });
        }
        for step in 0..200 {
            // Whole seconds, so that no time is ever taken for one that was rounded.
            let days = if rng.random_ratio(1, 5) { rng.random_range(1..10) } else { 0 };
            world.wait(SECOND + days * DAY).await;
            model.catch_up(world.now);
            match rng.random_range(0..20) {
                0 => world.restart().await,
                1..8 => send_messages_and_twins(&world, &mut model, rng).await,
                _ => change_accounts(&world, &mut model, rng).await,
            }
            model.catch_up(world.now);
            assert_agreement(&world, &model, &format!("seed {seed}, step {step}")).await;
        }
        world.assert_sound().await;
        states_seen.extend(model.rows.iter().map(|row| row.state));
    }
    assert_eq!(states_seen.len(), 4, "the histories are too tame: {states_seen:?}");
}
