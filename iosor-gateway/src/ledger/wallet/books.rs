//! The only way to change wallets. It gathers a transaction's entries, inbox rows and deliveries,
//! and stores them in bulk.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Account, Entry, Item, Kind};
use crate::ledger::db::{Tx, params};
use crate::ledger::deliveries::{self, Deliverable};
use crate::ledger::messages::{self, Message, State};
use crate::ledger::tenants::Keywords;
use crate::ledger::{BillingSettings, LedgerError, Result, inbox};
use crate::message::keyword::{self, Reserved};
use crate::message::{Class, Time};

pub struct Books<'a> {
    billing: &'a BillingSettings,
    accounts: BTreeMap<Arc<str>, Account<'a>>,
    /// Loaded ahead, and not yet opened.
    prepared: HashMap<Arc<str>, Account<'a>>,
    keywords: HashMap<Arc<str>, Keywords>,
    journal: Journal,
}

struct Journal {
    now: Time,
    first_seq: i64,
    entries: Vec<Entry>,
    inbox: Vec<inbox::Row>,
    deliverables: Vec<Deliverable>,
}

/// `work` must have stored the messages that it took in by the time it returns.
pub fn keep_books<T>(
    tx: &mut Tx<'_>,
    billing: &BillingSettings,
    now: Time,
    work: impl FnOnce(&mut Tx<'_>, &mut Books<'_>) -> Result<T>,
) -> Result<T> {
    let first_seq = tx.last_id("entries")? + 1;
    let journal = Journal { now, first_seq, entries: vec![], inbox: vec![], deliverables: vec![] };
    let (accounts, prepared, keywords) = Default::default();
    let mut books = Books { billing, accounts, prepared, keywords, journal };
    let answer = work(tx, &mut books)?;
    books.close(tx)?;
    Ok(answer)
}

impl<'a> Books<'a> {
    /// Loads what these tenants will need, in bulk: a statement can be a round trip. Each comes
    /// with every text that it is about to take in.
    pub fn prepare<'t>(
        &mut self,
        tx: &mut Tx<'_>,
        expected: impl IntoIterator<Item = (&'t str, Option<&'t str>)>,
    ) -> Result<()> {
        let mut texts = HashMap::<_, Vec<_>>::default();
        for (tenant, text) in expected {
            texts.entry(tenant).or_default().extend(text);
        }
        let is_new = |tenant: &&str| !self.accounts.contains_key(*tenant);
        let mut tenants: Vec<_> = texts.keys().copied().filter(is_new).collect();
        tenants.sort_unstable();
        for account in Account::load_all(tx, self.billing, &tenants, self.journal.now)? {
            let tenant = account.tenant.clone();
            if account.terms.has_keywords {
                self.keywords
                    .insert(tenant.clone(), Keywords::load(tx, &tenant, &texts[&*tenant])?);
            }
            self.prepared.insert(tenant, account);
        }
        Ok(())
    }

    pub fn account(&mut self, tx: &mut Tx<'_>, tenant: &Arc<str>) -> Result<&mut Account<'a>> {
        Ok(self.open(tx, tenant)?.0)
    }

    fn open(
        &mut self,
        tx: &mut Tx<'_>,
        tenant: &Arc<str>,
    ) -> Result<(&mut Account<'a>, &mut Journal)> {
        use std::collections::btree_map::Entry::{Occupied, Vacant};
        let account = match self.accounts.entry(tenant.clone()) {
            Occupied(open) => open.into_mut(),
            Vacant(place) => place.insert(match self.prepared.remove(tenant) {
                Some(prepared) => prepared,
                None => Account::load(tx, self.billing, tenant, self.journal.now)?,
            }),
        };
        Ok((account, &mut self.journal))
    }

    /// Gives a message to its tenant: paid for, let through or held.
    pub fn take_in(
        &mut self,
        tx: &mut Tx<'_>,
        tenant: &Arc<str>,
        message: &mut Message,
    ) -> Result<()> {
        let text = message.text().unwrap_or_default();
        let has_keywords = self.account(tx, tenant)?.terms.has_keywords;
        let own = match self.keywords.get(tenant) {
            Some(prepared) => prepared.starting(text),
            None if has_keywords => Keywords::load(tx, tenant, &[text])?.starting(text),
            None => None,
        };
        let (account, journal) = self.open(tx, tenant)?;
        let reserved = keyword::reserved(text);
        let usual = reserved.map(|(Reserved::OptOut(word) | Reserved::Help(word))| word);
        message.keyword = own.or_else(|| usual.map(String::from));
        message.opt_out = matches!(reserved, Some(Reserved::OptOut(_)));

        let is_critical = message.class == Class::Critical;
        let is_next = account.wallet.held == 0 || is_critical || message.opt_out;
        if is_next && account.can_pay() {
            journal.pay(account, message)?;
        } else if message.opt_out {
            journal.waive(account, message, Item::Unbilled);
        } else if is_critical && account.has_allowance() {
            journal.waive(account, message, Item::Allowance);
        } else {
            message.state = State::Held;
            account.wallet.held += 1;
            account.newly_held += 1;
        }
        Ok(())
    }

    /// Expires or pays for up to `limit` held messages, oldest first.
    pub fn release(&mut self, tx: &mut Tx<'_>, tenant: &Arc<str>, limit: i64) -> Result<()> {
        let (account, journal) = self.open(tx, tenant)?;
        journal.release(tx, account, limit)
    }

    /// Ends a held message's wait, uncharged and undelivered. The caller stores the message.
    pub fn expire(
        &mut self,
        tx: &mut Tx<'_>,
        tenant: &Arc<str>,
        message: &mut Message,
    ) -> Result<()> {
        expire(self.account(tx, tenant)?, message);
        Ok(())
    }

    /// Appends an entry that is no debit, for the caller to describe.
    pub(super) fn post(
        &mut self,
        tx: &mut Tx<'_>,
        tenant: &Arc<str>,
        kind: Kind,
        amount_micros: i64,
    ) -> Result<&mut Entry> {
        let (account, journal) = self.open(tx, tenant)?;
        journal.append(account, kind, "", amount_micros)
    }

    fn close(self, tx: &mut Tx<'_>) -> Result<()> {
        let Self { mut accounts, mut journal, .. } = self;
        let now = journal.now;
        for account in accounts.values_mut() {
            // As many leave a hold that is being released as join it, so that the release ends.
            journal.release(tx, account, account.newly_held)?;
            for (kind, data) in account.events().collect::<Vec<_>>() {
                deliveries::enqueue_event(tx, &account.tenant, kind, &data, now)?;
                let body = deliveries::webhook_body(kind, now, data)?;
                journal.show(account, inbox::Content::Event(body));
            }
        }
        Account::save_all(tx, &accounts.into_values().collect::<Vec<_>>(), now)?;
        if !journal.entries.is_empty() {
            tx.next_ids("entries", journal.entries.len())?;
            super::insert(tx, &journal.entries)?;
        }
        inbox::insert(tx, &journal.inbox)?;
        deliveries::enqueue_messages(tx, &journal.deliverables, now)
    }
}

fn expire(account: &mut Account<'_>, message: &mut Message) {
    message.state = State::Expired;
    account.wallet.held -= 1;
    account.count(Item::Expired, &message.source);
}

impl Journal {
    fn append(
        &mut self,
        account: &mut Account<'_>,
        kind: Kind,
        source: &str,
        amount_micros: i64,
    ) -> Result<&mut Entry> {
        account.apply(kind, source, amount_micros)?;
        let index = self.entries.len();
        self.entries.push(Entry {
            seq: self.first_seq + index as i64,
            tenant: account.tenant.clone(),
            kind,
            amount_micros,
            balance_micros: account.wallet.balance_micros,
            key: None,
            message_seq: None,
            reference: None,
            corrects: None,
            note: None,
            at: self.now,
        });
        Ok(&mut self.entries[index])
    }

    fn pay(&mut self, account: &mut Account<'_>, message: &mut Message) -> Result<()> {
        let price_micros = account.price_micros();
        if price_micros == 0 {
            self.waive(account, message, Item::Unbilled);
            return Ok(());
        }
        let debit = self.append(account, Kind::Debit, &message.source, price_micros)?;
        (debit.key, debit.message_seq) = (Some(message.key), Some(message.seq));
        (message.state, message.debit) = (State::Billed, Some(debit.seq));
        self.deliver(account, message);
        Ok(())
    }

    fn waive(&mut self, account: &mut Account<'_>, message: &mut Message, item: Item) {
        message.state = State::Unbilled;
        account.count(item, &message.source);
        self.deliver(account, message);
    }

    fn deliver(&mut self, account: &mut Account<'_>, message: &Message) {
        self.show(account, inbox::Content::Message(message.seq));
        self.deliverables.push(Deliverable {
            seq: message.seq,
            key: message.key,
            tenant: account.tenant.clone(),
            class: message.class,
            keyword: message.keyword.clone(),
        });
    }

    fn show(&mut self, account: &mut Account<'_>, content: inbox::Content) {
        account.wallet.inbox_position += 1;
        let (tenant, position) = (account.tenant.clone(), account.wallet.inbox_position);
        self.inbox.push(inbox::Row { tenant, position, content });
    }

    fn release(&mut self, tx: &mut Tx<'_>, account: &mut Account<'_>, limit: i64) -> Result<()> {
        let expired_until = account.hold_expiry().map(|expiry| self.now - expiry);
        let end_of_time = account.can_pay().then_some(Time::from_millis(i64::MAX));
        let Some(due_until) = end_of_time.or(expired_until) else { return Ok(()) };
        if limit.min(account.wallet.held) == 0 {
            return Ok(());
        }
        let sql = messages::select(
            "tenant = ?1 AND state = 'held' AND received_at <= ?2
             ORDER BY received_at, seq LIMIT ?3",
        );
        let due: Vec<Message> = tx.all(&sql, params![account.tenant, due_until, limit])?;
        if due.is_empty() && account.can_pay() {
            return Err(LedgerError::failed("a wallet counts held messages that are not there"));
        }
        let mut released = Vec::with_capacity(due.len());
        for mut message in due {
            if expired_until.is_some_and(|until| message.received_at <= until) {
                expire(account, &mut message);
            } else if account.can_pay() {
                account.wallet.held -= 1;
                self.pay(account, &mut message)?;
            } else {
                break;
            }
            released.push(message);
        }
        messages::update(tx, &released)
    }
}
