use super::*;
use crate::routing::{Route, Routes};

on_both_databases!(
    two_tenants_never_hold_one_number_however_it_is_spelt,
    a_message_belongs_to_whoever_held_the_number_when_it_was_sent,
    no_backdating_gets_into_the_quarantine,
    unrouted_messages_are_routed_once_an_allocation_covers_them,
    a_timestamp_in_whole_seconds_reaches_a_number_allocated_in_that_second,
    a_short_code_can_have_a_tenant_at_each_source,
    routes_follow_the_ledger_by_its_changes_alone,
);

async fn owners(world: &World) -> Value {
    json!(world.messages().await.iter().map(|message| &message.tenant).collect::<Vec<_>>())
}

fn sent(id: &str, at: Time) -> Sms {
    Sms { sent_at: Some(at), ..sms(id, "hello") }
}

async fn two_tenants_never_hold_one_number_however_it_is_spelt(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.put("beta", json!({})).await;
    for spelling in [NUMBER, "+1 (202) 555-0100", "12025550100"] {
        assert_conflict(world.allocate(spelling, json!({"tenant": "beta"})).await, "held by acme");
        assert_eq!(world.allocate(spelling, json!({"tenant": "acme"})).await.unwrap().id, 1);
    }
    let per_source = world.allocate(NUMBER, json!({"tenant": "beta", "source": "other"})).await;
    assert!(matches!(per_source, Err(LedgerError::Invalid(_))));
    let unknown = world.allocate("54321", json!({"tenant": "nobody"})).await;
    assert!(matches!(unknown, Err(LedgerError::NotFound(_))));
}

async fn a_message_belongs_to_whoever_held_the_number_when_it_was_sent(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.put("beta", json!({})).await;
    let start = world.now;
    let queued = world.work(sms("queued", "no timestamp"));
    world.wait(DAY).await;
    world.release(NUMBER).await;
    world.wait(8 * DAY).await;
    world.allocate(NUMBER, json!({"tenant": "beta"})).await.unwrap();
    world.settle([queued]).await;
    world
        .send([sent("retried", start), sent("late reply", start + DAY), sent("new", world.now)])
        .await;
    world.send([sent("wrong clock", world.now + 99 * DAY)]).await;
    assert_eq!(owners(&world).await, json!(["acme", "acme", null, "beta", "beta"]));
    assert_eq!(world.ledger.number_history(NUMBER, 0, 10).await.unwrap().len(), 2);
    world.assert_sound().await;
}

async fn no_backdating_gets_into_the_quarantine(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.put("beta", json!({})).await;
    world.wait(DAY).await;
    world.release(NUMBER).await;
    let free_at = world.now + 7 * DAY;
    assert_conflict(world.allocate(NUMBER, json!({"tenant": "beta"})).await, &free_at.to_string());
    world.wait(30 * DAY).await;
    let from =
        |tenant, since: Time| world.allocate(NUMBER, json!({"tenant": tenant, "since": since}));
    for too_early in [free_at - Duration::from_millis(1), free_at - 400 * DAY] {
        assert_conflict(from("beta", too_early).await, "quarantine");
    }
    from("beta", world.now).await.unwrap();
    assert_conflict(from("beta", free_at - SECOND).await, "quarantine");
    assert_eq!(from("beta", free_at).await.unwrap().since, free_at);
    world.release(NUMBER).await;
    assert_eq!(from("beta", world.now).await.unwrap().id, 3, "no quarantine against itself");
}

async fn unrouted_messages_are_routed_once_an_allocation_covers_them(engine: &Engine) {
    let mut world = World::open(engine).await;
    world.put("acme", json!({"price_micros": 1, "keywords": ["hello"]})).await;
    world.post("acme", Kind::Credit, 20 * DOLLAR, "first").await.unwrap();
    world.send(hellos(0..1200)).await;
    world.wait(SECOND).await;
    let since = world.now;
    world.send(hellos(1200..2300)).await;
    world.wait(SECOND).await;
    world.allocate(NUMBER, json!({"tenant": "acme"})).await.unwrap();
    world.wait(SECOND).await;
    assert!(world.debits().await.is_empty());

    world.allocate(NUMBER, json!({"tenant": "acme", "since": since})).await.unwrap();
    world.wait(SECOND).await;
    let expected = [vec![State::Unrouted; 1200], vec![State::Billed; 1100]].concat();
    assert_eq!(world.states().await, expected);
    assert_eq!(world.inbox("acme").await[0]["data"]["keyword"], "hello");
    world.assert_sound().await;
}

async fn a_timestamp_in_whole_seconds_reaches_a_number_allocated_in_that_second(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    let second = Time::from_secs(world.now.secs());
    world.wait(SECOND).await;
    world.send([sent("in time", second), sent("before", second - SECOND)]).await;
    assert_eq!(owners(&world).await, json!(["acme", null]));
}

async fn a_short_code_can_have_a_tenant_at_each_source(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.put("beta", json!({})).await;
    world.allocate("54321", json!({"tenant": "acme", "source": "us"})).await.unwrap();
    world.allocate("54321", json!({"tenant": "beta", "source": "uk"})).await.unwrap();
    for claim in [json!({"tenant": "beta"}), json!({"tenant": "beta", "source": "us"})] {
        assert_conflict(world.allocate("54321", claim).await, "held by acme");
    }
    let at = |source: &str| Work {
        source: source.into(),
        ..world.work(Sms { to: "54321".into(), ..sms(source, "") })
    };
    world.settle(["us", "uk", "fr"].map(at)).await;
    assert_eq!(owners(&world).await, json!(["acme", "beta", null]));
    world.assert_sound().await;
}

async fn routes_follow_the_ledger_by_its_changes_alone(engine: &Engine) {
    let world = World::with_acme(engine).await;
    world.allocate("54321", json!({"tenant": "acme", "class": "bulk"})).await.unwrap();
    let routes = Routes::load(world.connect().unwrap()).await.unwrap();
    let route = |class, messages_per_second| {
        Some(Route { tenant: "acme".into(), class, messages_per_second })
    };
    assert_eq!(routes.lookup("main", NUMBER), route(Class::Normal, None));
    assert_eq!(
        [&NUMBER[1..], "+012025550100", "+"].map(|to| routes.lookup("main", to)),
        [None, None, None]
    );

    world
        .allocate("54321", json!({"tenant": "acme", "class": "critical", "source": "us"}))
        .await
        .unwrap();
    assert_eq!(routes.refresh().await.unwrap(), 1);
    world.put("acme", json!({"messages_per_second": 5})).await;
    world.release(NUMBER).await;
    assert_eq!(routes.refresh().await.unwrap(), 2);
    for routes in [routes, Routes::load(world.ledger.clone()).await.unwrap()] {
        assert_eq!(routes.lookup("us", "54321"), route(Class::Critical, Some(5)));
        assert_eq!(routes.lookup("uk", "54321"), route(Class::Bulk, Some(5)));
        assert_eq!(routes.lookup("main", NUMBER), None);
    }
}
