use std::time::Duration;

use serde_json::json;

use super::dead_letters::Reason;
use super::endpoints::{FORWARDED_MESSAGES, MAIN, Owner, State};
use super::pending::Selection;
use super::results::{Attempt, Change, Fate};
use super::secrets::SigningKey;
use super::*;
use crate::ledger::conformance::{Engine, on_both_databases};
use crate::ledger::db::Tx;
use crate::ledger::{BillingSettings, Ledger, LedgerError, Result};
use crate::message::{Class, Key, Payload, RawRequest, Time, Work};
use crate::secret::Secret;

on_both_databases!(
    an_endpoint_has_one_holder_until_its_lease_runs_out,
    critical_deliveries_come_first_and_those_in_hand_are_skipped,
    recovery_brings_forward_only_the_outages_retries_and_keeps_retry_after,
    a_410_from_the_old_url_does_not_disable_the_new_one,
    a_replaced_secret_signs_for_a_day_and_setting_the_same_one_changes_nothing,
    bad_urls_and_secrets_are_refused,
    nothing_is_written_for_a_tenant_without_an_endpoint,
    retention_erases_undelivered_requests,
);

const fn at(secs: i64) -> Time {
    Time::from_secs(secs)
}

async fn in_a_new_ledger(engine: &Engine, test: fn(&mut Tx<'_>) -> Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    let (settings, billing) = (engine.fresh_settings().await, BillingSettings::default());
    Ledger::open(&settings, &billing, folder.path()).unwrap().write(test).await.unwrap();
}

/// Queues a forwarded request for each class, with keys from 0 on, and returns the endpoint.
fn forward(tx: &mut Tx<'_>, classes: &[Class], now: Time) -> Result<i64> {
    let work = |(&class, number)| Work {
        key: Key([number; 16]),
        fingerprint: None,
        source: "main".into(),
        class,
        received_at: now,
        payload: Payload::ForwardMessage(RawRequest::default()),
    };
    let works: Vec<_> = classes.iter().zip(0..).map(work).collect();
    enqueue_forwards(tx, &works.iter().collect::<Vec<_>>(), now)?;
    endpoints::ensure(tx, &Owner::source("main"), FORWARDED_MESSAGES)
}

fn everything() -> Selection {
    Selection { classes: &Class::ALL, newest_first: false, limit: 100, except: Default::default() }
}

fn due(tx: &mut Tx<'_>, endpoint: i64, selection: &Selection, now: Time) -> Result<Vec<i64>> {
    let page = pending::due(tx, endpoint, selection, now)?;
    Ok(page.deliveries.iter().map(|delivery| delivery.seq).collect())
}

fn set_main_url(tx: &mut Tx<'_>, url: &str) -> Result<Option<String>> {
    set_tenant_endpoint(tx, "acme", Some(Some(url.into())), None, at(0))
}

async fn an_endpoint_has_one_holder_until_its_lease_runs_out(engine: &Engine) {
    in_a_new_ledger(engine, |tx| {
        let endpoint = forward(tx, &[Class::Normal], at(0))?;
        let (first, second) = (leases::join(tx, at(0), at(5))?, leases::join(tx, at(0), at(5))?);
        assert!(leases::claim(tx, first, endpoint)? && !leases::claim(tx, second, endpoint)?);
        assert!(leases::renew(tx, second, at(5), at(10))? && !leases::claim(tx, second, endpoint)?);
        assert!(leases::renew(tx, second, at(6), at(11))?);
        assert_eq!(leases::all_waiting(tx)?[0].holder, None);
        assert!(!leases::claim(tx, first, endpoint)? && !leases::renew(tx, first, at(6), at(11))?);
        assert!(leases::claim(tx, second, endpoint)?);
        leases::release(tx, first, endpoint)?;
        assert_eq!(leases::all_waiting(tx)?[0].holder, Some(second));
        Ok(())
    })
    .await;
}

async fn critical_deliveries_come_first_and_those_in_hand_are_skipped(engine: &Engine) {
    in_a_new_ledger(engine, |tx| {
        let classes = [Class::Bulk, Class::Normal, Class::Normal, Class::Critical];
        let endpoint = forward(tx, &classes, at(0))?;
        assert_eq!(due(tx, endpoint, &everything(), at(0))?, [4, 2, 3, 1]);
        let some = Selection { limit: 2, except: [4, 2].into_iter().collect(), ..everything() };
        assert_eq!(due(tx, endpoint, &some, at(0))?, [3, 1]);
        assert_eq!(pending::beyond(tx, endpoint, 2, 100)?, [3, 1]);
        assert_eq!(pending::overdue(tx, endpoint, at(0), 100)?, [0; 0]);
        assert_eq!(pending::overdue(tx, endpoint, at(1), 100)?.len(), 4);
        Ok(())
    })
    .await;
}

async fn recovery_brings_forward_only_the_outages_retries_and_keeps_retry_after(engine: &Engine) {
    in_a_new_ledger(engine, |tx| {
        let endpoint = forward(tx, &[Class::Normal; 3], at(0))?;
        let failed = |seq, not_before| {
            let (key, status) = (Key([0; 16]), Some(500));
            let attempt =
                Attempt { key, number: 1, at: at(0), duration_ms: 1, status, error: None };
            let fate = Fate::Retry { at: at(1000), not_before };
            (endpoint, Change::Attempted { seq, attempt, fate })
        };
        let recovered = (endpoint, Change::Recovered { failing_since: at(10) });
        let changes = [failed(1, at(5)), failed(2, at(15)), failed(3, at(60)), recovered];
        results::record(tx, &changes, at(20))?;
        assert_eq!(due(tx, endpoint, &everything(), at(20))?, [2]);
        assert_eq!(pending::due(tx, endpoint, &everything(), at(20))?.more_at, Some(at(60)));
        assert_eq!(due(tx, endpoint, &everything(), at(999))?, [2, 3]);
        Ok(())
    })
    .await;
}

async fn a_410_from_the_old_url_does_not_disable_the_new_one(engine: &Engine) {
    in_a_new_ledger(engine, |tx| {
        set_main_url(tx, "https://old.example/")?;
        let old = endpoints::find(tx, &Owner::tenant("acme"), MAIN)?.unwrap();
        set_main_url(tx, "https://new.example/")?;
        results::record(tx, &[(old.id, Change::Gone { revision: old.revision })], at(0))?;
        assert_eq!(endpoints::get(tx, old.id)?.state, State::Active);
        Ok(())
    })
    .await;
}

async fn a_replaced_secret_signs_for_a_day_and_setting_the_same_one_changes_nothing(
    engine: &Engine,
) {
    in_a_new_ledger(engine, |tx| {
        let old = set_main_url(tx, "https://acme.example/")?.expect("a generated secret");
        let new = SigningKey::generate().expose();
        for now in [at(0), at(1000)] {
            assert_eq!(set_tenant_endpoint(tx, "acme", None, Some(Secret::new(&new)), now)?, None);
        }
        let mut signing = |now| -> Result<Vec<String>> {
            Ok(secrets::keys(tx, "acme", now)?.iter().map(SigningKey::expose).collect())
        };
        assert_eq!(signing(at(86_399))?, [new.clone(), old]);
        assert_eq!(signing(at(0) + Duration::from_hours(24))?, [new]);
        Ok(())
    })
    .await;
}

async fn bad_urls_and_secrets_are_refused(engine: &Engine) {
    in_a_new_ledger(engine, |tx| {
        let long = format!("https://a.example/{}", "a".repeat(2048));
        for url in ["", "a.example", "ftp://a.example", "https://", "https://a.example/\n\0", &long]
        {
            assert!(matches!(set_main_url(tx, url), Err(LedgerError::Invalid(_))), "{url}");
        }
        for secret in ["", "whsec_", "whsec_c2hvcnQ=", "whsec_not base64, but long enough"] {
            assert!(SigningKey::parse(&Secret::new(secret)).is_err(), "{secret}");
        }
        Ok(())
    })
    .await;
}

async fn nothing_is_written_for_a_tenant_without_an_endpoint(engine: &Engine) {
    in_a_new_ledger(engine, |tx| {
        let (key, class, keyword) = (Key([0; 16]), Class::Normal, Some("JOIN".into()));
        let message = Deliverable { seq: 1, key, tenant: "acme".into(), class, keyword };
        enqueue_messages(tx, &[message], at(0))?;
        enqueue_event(tx, "acme", "balance.low", &json!({}), at(0))?;
        assert_eq!(tx.last_id("deliveries")?, 0);
        Ok(())
    })
    .await;
}

async fn retention_erases_undelivered_requests(engine: &Engine) {
    in_a_new_ledger(engine, |tx| {
        forward(tx, &[Class::Normal], at(0))?;
        let endpoint = forward(tx, &[Class::Normal], at(10))?;
        assert_eq!([erase_before(tx, at(10), 9)?, erase_before(tx, at(10), 9)?], [1, 0]);
        let page = pending::due(tx, endpoint, &everything(), at(10))?;
        let unsendable: Vec<_> =
            page.deliveries.into_iter().map(|next| next.content.err()).collect();
        assert_eq!(unsendable, [Some(Reason::Erased), None]);
        Ok(())
    })
    .await;
}
