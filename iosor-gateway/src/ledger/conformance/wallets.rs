use State::{Billed, Expired, Held, Unbilled};

use super::*;
use crate::ledger::MAX_MICROS;

on_both_databases!(
    parallel_workers_never_overdraw_or_charge_twice,
    a_tenant_is_active_once_its_credits_reach_the_floor,
    a_reference_is_posted_once,
    a_correction_takes_back_at_most_its_credit_and_never_overdraws,
    a_credit_releases_held_messages_oldest_first,
    a_long_hold_is_released_in_steps_and_in_order,
    the_monthly_limit_warns_holds_and_lifts_with_the_month,
    a_higher_limit_in_the_settings_releases_held_messages,
    an_opt_out_is_never_held,
    an_allowance_lets_that_many_critical_messages_a_month_through_a_hold,
    held_messages_expire_visibly_and_uncharged,
    a_free_message_makes_no_entry,
    a_statement_adds_up,
);

async fn parallel_workers_never_overdraw_or_charge_twice(engine: &Engine) {
    let world = World::with_acme(engine).await;
    let workers = [(); 4].map(|()| world.connect().unwrap());
    let batches = hellos(0..50).chain(hellos(0..50)).map(|sms| vec![world.work(sms)]);
    let settling = batches.zip(workers.iter().cycle()).map(|(batch, w)| w.settle(batch, world.now));
    futures_util::future::try_join_all(settling).await.unwrap();
    let acme = world.tenant("acme").await;
    assert_eq!((world.debits().await.len(), acme.balance_micros, acme.held), (10, 0, 40));
    world.assert_sound().await;
}

async fn a_tenant_is_active_once_its_credits_reach_the_floor(engine: &Engine) {
    let mut world = World::open(engine).await;
    world.put("acme", json!({"price_micros": DOLLAR})).await;
    world.allocate(NUMBER, json!({"tenant": "acme"})).await.unwrap();
    assert!(!world.post("acme", Kind::Credit, 20 * DOLLAR - 1, "a").await.unwrap().active);
    world.send(hellos(0..1)).await;
    assert_eq!(world.states().await, [Held]);
    assert_conflict(world.post("acme", Kind::Charge, 1, "rent").await, "activation_floor");

    let posted = world.post("acme", Kind::Credit, 1, "b").await.unwrap();
    assert_eq!((posted.active, posted.balance_micros), (true, 19 * DOLLAR));
    world.billing.activation_floor_micros *= 2;
    world.restart().await;
    assert!(world.tenant("acme").await.active);
}

async fn a_reference_is_posted_once(engine: &Engine) {
    let world = World::with_acme(engine).await;
    for kind in [Kind::Credit, Kind::Charge] {
        let first = world.post("acme", kind, DOLLAR, "r").await.unwrap();
        let again = world.post("acme", kind, DOLLAR, "r").await.unwrap();
        assert_eq!((first.repeated, again.repeated), (false, true));
        assert_eq!(
            (first.entry.seq, first.balance_micros),
            (again.entry.seq, again.balance_micros)
        );
        assert_conflict(world.post("acme", kind, 2 * DOLLAR, "r").await, "already names");
    }
    assert_conflict(world.post("acme", Kind::Charge, 20 * DOLLAR + 1, "big").await, "overdraw");
    assert_conflict(world.post("acme", Kind::Credit, MAX_MICROS, "big").await, "at most");
    for (amount, reference) in [(0, "x"), (-1, "x"), (i64::MAX, "x"), (1, " "), (1, "a\0")] {
        let refused = world.post("acme", Kind::Credit, amount, reference).await;
        assert!(matches!(refused, Err(LedgerError::Invalid(_))), "{amount} {reference}");
    }
    assert!(matches!(
        world.post("nobody", Kind::Credit, 1, "x").await,
        Err(LedgerError::NotFound(_))
    ));
    assert_eq!(world.tenant("acme").await.balance_micros, 20 * DOLLAR);
}

async fn a_correction_takes_back_at_most_its_credit_and_never_overdraws(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.post("acme", Kind::Credit, 5 * DOLLAR, "wrong").await.unwrap();
    let correct = async |credit: &str, dollars: i64, reference: &str| {
        let posting =
            json!({"amount_micros": dollars * DOLLAR, "reference": reference, "corrects": credit});
        world.ledger.post("acme", Kind::Correction, from_value(posting).unwrap(), world.now).await
    };
    assert!(correct("wrong", 3, "c1").await.unwrap().active);
    assert!(correct("wrong", 3, "c1").await.unwrap().repeated);
    assert_conflict(correct("wrong", 3, "c2").await, "left to correct");
    assert!(matches!(correct("unknown", 1, "c2").await, Err(LedgerError::NotFound(_))));
    world.send(hellos(0..2)).await;
    assert_conflict(correct("first", 19, "c2").await, "overdraw");
    let posted = correct("first", 18, "c2").await.unwrap();
    assert_eq!((posted.balance_micros, posted.active), (0, false));
    world.assert_sound().await;
}

async fn a_credit_releases_held_messages_oldest_first(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.send(hellos(0..10)).await;
    let oldest = world.work(sms("oldest", "settled last"));
    world.wait(SECOND).await;
    world.send(hellos(10..12)).await;
    world.settle([oldest]).await;
    assert_eq!(world.inbox("acme").await.len(), 12, "ten messages and two events");

    world.post("acme", Kind::Credit, 5 * DOLLAR, "more").await.unwrap();
    assert_eq!(world.states().await[10..], [Billed, Held, Billed]);
    assert_eq!(world.inbox("acme").await[12]["data"]["id"], "oldest");
    world.post("acme", Kind::Credit, 50 * DOLLAR, "plenty").await.unwrap();
    assert_eq!(
        world.events("acme").await,
        ["balance.low", "hold.started", "balance.low", "hold.ended"]
    );
    world.assert_sound().await;
}

async fn a_long_hold_is_released_in_steps_and_in_order(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.put("acme", json!({"price_micros": 1, "monthly_limit_micros": 0})).await;
    world.send(hellos(0..2500)).await;
    assert_eq!(world.put("acme", json!({"monthly_limit_micros": null})).await.held, 1500);
    world.send(hellos(2500..2510)).await;
    assert_eq!(world.tenant("acme").await.held, 1500);
    world.wait(SECOND).await;
    let debited: Vec<_> = world.debits().await.iter().map(|d| d.message_seq.unwrap()).collect();
    assert_eq!(debited, Vec::from_iter(1..=2510));
    world.assert_sound().await;
}

async fn the_monthly_limit_warns_holds_and_lifts_with_the_month(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.put("acme", json!({"monthly_limit_micros": 10 * DOLLAR, "low_balance_micros": 0})).await;
    world.send(hellos(0..3)).await;
    assert!(world.events("acme").await.is_empty());
    world.post("acme", Kind::Charge, 2 * DOLLAR, "rent").await.unwrap();
    assert_eq!(world.events("acme").await, ["limit.near"]);
    world.send(hellos(3..6)).await;
    assert_conflict(world.post("acme", Kind::Charge, 1, "more").await, "monthly limit");

    world.now = "2027-01-31T23:59:59.998Z".parse().unwrap();
    world.wait(Duration::from_millis(1)).await;
    assert_eq!(world.states().await[3..], [Billed, Held, Held]);
    world.wait(Duration::from_millis(1)).await;
    assert_eq!(world.states().await, [Billed; 6]);
    assert_eq!(world.events("acme").await, ["limit.near", "hold.started", "hold.ended"]);
}

async fn a_higher_limit_in_the_settings_releases_held_messages(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.billing.monthly_limit_micros = 0;
    world.restart().await;
    world.send(hellos(0..1)).await;
    world.wait(SECOND).await;
    assert_eq!(world.states().await, [Held]);
    world.billing.monthly_limit_micros = 2 * DOLLAR;
    world.restart().await;
    world.wait(SECOND).await;
    assert_eq!(world.states().await, [Billed]);
}

async fn an_opt_out_is_never_held(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world
        .send([sms("paid", "STOP")].into_iter().chain(hellos(0..10)).chain([sms("free", "stop")]))
        .await;
    let states = world.states().await;
    assert_eq!([states[0], states[10], states[11]], [Billed, Held, Unbilled]);
    world.post("acme", Kind::Credit, 20 * DOLLAR, "more").await.unwrap();
    assert_eq!(world.debits().await.len(), 11);
    world.assert_sound().await;
}

async fn an_allowance_lets_that_many_critical_messages_a_month_through_a_hold(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.put("acme", json!({"monthly_limit_micros": 0, "critical_allowance": 2})).await;
    world.send(hellos(0..1)).await;
    world.allocate(NUMBER, json!({"tenant": "acme", "class": "critical"})).await.unwrap();
    world.send(hellos(1..4)).await;
    world.wait(31 * DAY).await;
    world.send(hellos(4..5)).await;
    assert_eq!(world.states().await, [Held, Unbilled, Unbilled, Held, Unbilled]);
}

async fn held_messages_expire_visibly_and_uncharged(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.put("acme", json!({"monthly_limit_micros": 0, "hold_expiry_seconds": 60})).await;
    for id in 0..3 {
        world.send(hellos(id..id + 1)).await;
        world.wait(25 * SECOND).await;
    }
    assert_eq!(world.states().await, [Expired, Held, Held]);
    // The second is past its time, though no maintenance has seen that yet.
    world.now = world.now + 10 * SECOND;
    world.put("acme", json!({"monthly_limit_micros": null})).await;
    assert_eq!(world.states().await, [Expired, Expired, Billed]);
    world.assert_sound().await;
}

async fn a_free_message_makes_no_entry(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.put("acme", json!({"price_micros": 0})).await;
    world.send(hellos(0..1)).await;
    assert_eq!((world.states().await, world.debits().await.len()), (vec![Unbilled], 0));
    assert_eq!(world.inbox("acme").await.len(), 1);
}

async fn a_statement_adds_up(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.send(hellos(0..1)).await;
    world.wait(31 * DAY).await;
    world.post("acme", Kind::Credit, 7 * DOLLAR, "top-up").await.unwrap();
    world.post("acme", Kind::Charge, DOLLAR, "rent").await.unwrap();
    world.send(hellos(0..3)).await;
    world.settle([Work { source: "other".into(), ..world.work(sms("x", "")) }]).await;
    world
        .ledger
        .count_twins(vec![("acme".into(), 4), ("gone".into(), 1)], world.now)
        .await
        .unwrap();

    let statement = world.ledger.statement("acme", "2027-02".parse().unwrap()).await.unwrap();
    let sum = |count: i64, dollars: i64| json!({"count": count, "amount_micros": dollars * DOLLAR});
    let source =
        |n: i64| json!({"billed": n, "amount_micros": 2 * n * DOLLAR, "unbilled": 0, "expired": 0});
    assert_eq!(
        json!(statement),
        json!({
            "tenant": "acme", "month": "2027-02",
            "opening_balance_micros": 18 * DOLLAR, "closing_balance_micros": 18 * DOLLAR,
            "credits": sum(1, 7), "corrections": sum(0, 0), "charges": sum(1, 1), "debits": sum(3, 6),
            "messages_by_source": {"main": source(2), "other": source(1)},
            "twins_stopped": sum(5, 10),
        })
    );
}
