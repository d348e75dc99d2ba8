//! A search finds what a scan would, whatever state its index is in.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::ledger::search::{Search, index};

on_both_databases!(
    a_search_finds_what_a_scan_finds_while_messages_change,
    a_summarised_ledger_answers_a_rare_search_in_one_page,
    erasure_leaves_no_trace_of_a_number_in_the_index,
);

const OTHER_NUMBER: &str = "+12025550101";

fn sender(index: u32) -> String {
    format!("+1202555015{index}")
}

impl World {
    async fn found(&self, mut search: Search, limit: u32) -> Vec<i64> {
        let mut seqs = Vec::new();
        loop {
            let page = self.ledger.search(search.clone(), limit).await.unwrap();
            assert!(page.items.len() <= limit as usize);
            seqs.extend(page.items.iter().map(|message| message.seq));
            search.after = page.next;
            if search.after.is_none() {
                return seqs;
            }
        }
    }

    async fn assert_searches_match_a_scan(&self, random: &mut StdRng) {
        let all = self.messages().await;
        for _ in 0..12 {
            let model = &all[random.random_range(0..all.len())];
            let names = |m: &Message| {
                [m.id.clone(), m.sender.clone(), m.recipient.clone(), Some(m.key.to_string())]
            };
            let search = Search {
                text: names(model).get(random.random_range(0..6)).cloned().flatten(),
                tenant: random.random_bool(0.3).then(|| "acme".into()),
                state: random.random_bool(0.3).then_some(model.state),
                since: random.random_bool(0.3).then_some(model.received_at),
                until: random.random_bool(0.3).then_some(model.received_at + SECOND),
                after: None,
            };
            let expected = all.iter().rev().filter(|m| {
                (search.text.is_none() || names(m).contains(&search.text))
                    && (search.tenant.is_none() || m.tenant.is_some())
                    && search.state.is_none_or(|state| state == m.state)
                    && search.since.is_none_or(|since| m.received_at >= since)
                    && search.until.is_none_or(|until| m.received_at < until)
            });
            let expected: Vec<_> = expected.map(|message| message.seq).collect();
            let found = self.found(search.clone(), random.random_range(1..20)).await;
            assert_eq!(found, expected, "{search:?}");
        }
    }

    async fn index_holds(&self, value: &'static str) -> bool {
        self.ledger.read(move |tx| index::holds(tx, value)).await.unwrap()
    }
}

async fn a_search_finds_what_a_scan_finds_while_messages_change(engine: &Engine) {
    let (mut world, mut random) = (World::with_acme(engine).await, StdRng::seed_from_u64(7));
    for round in 0..12 {
        let batch = (0..7).map(|index| Sms {
            from: sender(random.random_range(0..10)),
            to: if random.random_bool(0.3) { OTHER_NUMBER } else { NUMBER }.into(),
            ..sms(format!("{round}-{index}"), "hello")
        });
        world.send(batch.collect::<Vec<_>>()).await;
        match round {
            5 => drop(world.post("acme", Kind::Credit, 30 * DOLLAR, "more").await.unwrap()),
            7 => {
                let claim = json!({"tenant": "acme", "since": world.now - DAY});
                world.allocate(OTHER_NUMBER, claim).await.unwrap();
            }
            9 => assert!(world.ledger.erase_sender(sender(3), world.now).await.unwrap() > 0),
            _ => {}
        }
        world.assert_searches_match_a_scan(&mut random).await;
        world.wait(SECOND).await;
        world.assert_searches_match_a_scan(&mut random).await;
    }
}

async fn a_summarised_ledger_answers_a_rare_search_in_one_page(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.send(hellos(0..100)).await;
    let oldest = Search { text: Some("0".into()), ..Search::default() };
    assert!(world.ledger.search(oldest.clone(), 10).await.unwrap().next.is_some());
    world.wait(SECOND).await;
    let page = world.ledger.search(oldest, 10).await.unwrap();
    assert_eq!((page.items.len(), page.next), (1, None));
}

async fn erasure_leaves_no_trace_of_a_number_in_the_index(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.send(hellos(0..9)).await;
    world.wait(SECOND).await;
    assert!(world.index_holds(SENDER).await);
    world.ledger.erase_sender(SENDER.into(), world.now).await.unwrap();
    assert!(!world.index_holds(SENDER).await);
    world.wait(SECOND).await;
    assert!(!world.index_holds(SENDER).await && world.index_holds("acme").await);
}
