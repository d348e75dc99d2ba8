use super::*;
use crate::message::{Charset, Part};

on_both_databases!(
    parts_in_any_order_and_with_twins_make_one_row_and_one_debit,
    two_senders_with_one_reference_stay_apart,
    a_stalled_message_shows_as_incomplete_until_a_late_part_completes_it,
    a_reference_that_repeats_starts_a_new_message,
    a_character_split_between_parts_survives,
    bytes_that_are_no_text_are_kept_and_flagged,
    an_impossible_part_is_set_aside,
);

fn part(id: &str, index: u16, total: u16, text: &str) -> Sms {
    Sms { part: Some(Part { reference: "20".into(), index, total }), ..sms(id, text) }
}

async fn texts(world: &World) -> Value {
    let messages = world.messages().await;
    json!(messages.iter().map(|message| (message.text(), message.state)).collect::<Vec<_>>())
}

async fn parts_in_any_order_and_with_twins_make_one_row_and_one_debit(engine: &Engine) {
    for batch_length in [1, 2, 4] {
        let mut world = World::with_acme(engine).await;
        let mut works = Vec::new();
        for (index, text) in [(3, "c"), (1, "STO"), (1, "STO"), (2, "P b ")] {
            world.wait(SECOND).await;
            works.push(world.work(part(&format!("p{index}"), index, 3, text)));
        }
        for batch in works.chunks(batch_length).chain([&works[..]]) {
            world.settle(batch.to_vec()).await;
        }
        assert_eq!(texts(&world).await, json!([["STOP b c", "billed"]]));
        for work in &works {
            let key = Some(work.key);
            let found = world.export(MessageFilter { key, ..MessageFilter::default() }).await;
            assert_eq!(
                (found[0].key, found[0].id.as_deref(), found[0].opt_out),
                (works[0].key, Some("p1"), true)
            );
            assert_eq!(world.export(EntryFilter { key, ..EntryFilter::default() }).await.len(), 1);
        }
        world.assert_sound().await;
    }
}

async fn two_senders_with_one_reference_stay_apart(engine: &Engine) {
    let world = World::with_acme(engine).await;
    let other = |sms| Sms { from: "+12025550177".into(), ..sms };
    let (first, second) = (part("a", 1, 2, "a1"), part("b", 2, 2, "a2"));
    world.send([first, other(part("c", 2, 2, "b2")), other(part("d", 1, 2, "b1")), second]).await;
    assert_eq!(texts(&world).await, json!([["a1a2", "billed"], ["b1b2", "billed"]]));
}

async fn a_stalled_message_shows_as_incomplete_until_a_late_part_completes_it(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    world.send([part("a", 1, 3, "one "), part("c", 3, 3, "three")]).await;
    world.wait(DAY - SECOND).await;
    world.restart().await;
    let stalled = json!(world.messages().await);
    assert_eq!(json!([stalled[0]["tenant"], stalled[0]["parts_missing"]]), json!(["acme", 1]));
    assert_eq!(texts(&world).await, json!([["one three", "incomplete"]]));
    assert!(world.inbox("acme").await.is_empty());
    world.assert_sound().await;
    world.send([part("b", 2, 3, "two ")]).await;
    assert_eq!(texts(&world).await, json!([["one two three", "billed"]]));
}

async fn a_reference_that_repeats_starts_a_new_message(engine: &Engine) {
    let mut world = World::with_acme(engine).await;
    let first_sent_at = Some(world.now);
    world.send([Sms { sent_at: first_sent_at, ..part("a1", 1, 2, "a1") }]).await;
    world.wait(60 * SECOND).await;
    world.send([part("b1", 1, 2, "b1"), part("b2", 2, 2, "b2"), part("c1", 1, 2, "c1")]).await;
    world.send([Sms { sent_at: first_sent_at, ..part("a2", 2, 2, "a2") }]).await;
    world.wait(DAY + SECOND).await;
    world.send([part("d2", 2, 2, "d2")]).await;
    assert_eq!(
        texts(&world).await,
        json!([["a1a2", "billed"], ["b1b2", "billed"], ["c1", "incomplete"], ["d2", "incomplete"]])
    );
}

async fn a_character_split_between_parts_survives(engine: &Engine) {
    let utf16: Vec<_> = "a😀b😀c".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let gsm = b"5\x1be\x1b<\x00\x1b>".to_vec();
    for (charset, bytes, text) in [
        (Charset::Utf16Be, utf16, "a😀b😀c"),
        (Charset::Utf8, "a😀é".into(), "a😀é"),
        (Charset::Gsm, gsm, "5€[@]"),
    ] {
        let world = World::with_acme(engine).await;
        let unit = if charset == Charset::Utf16Be { 2 } else { 1 };
        let lengths: Vec<_> = (1..=4).map(|units| units * unit).collect();
        for length in &lengths {
            let total = bytes.len().div_ceil(*length) as u16;
            let parts = bytes.chunks(*length).zip(1..).map(|(chunk, index)| Sms {
                body: Body::decode(charset, chunk.to_vec()),
                ..part(&format!("{length}-{index}"), index, total, "")
            });
            world.send(parts).await;
        }
        assert_eq!(
            texts(&world).await,
            json!(vec![(text, "billed"); lengths.len()]),
            "{charset:?}"
        );
    }
}

async fn bytes_that_are_no_text_are_kept_and_flagged(engine: &Engine) {
    let world = World::with_acme(engine).await;
    let with = |body, sms| Sms { body, ..sms };
    let half_emoji = Body::Undecodable(Charset::Utf16Be, vec![0xd8, 0x3d]);
    world.send([part("a", 1, 2, "a"), with(half_emoji, part("b", 2, 2, ""))]).await;
    world.send([1, 2].map(|n| with(Body::Binary(vec![n]), part("c", n.into(), 2, "")))).await;
    let rows = json!(world.messages().await);
    assert_eq!([&rows[0]["encoding"], &rows[0]["data_hex"]], ["undecodable-utf-16be", "0061d83d"]);
    assert_eq!([&rows[1]["encoding"], &rows[1]["data_hex"]], ["binary", "0102"]);
}

async fn an_impossible_part_is_set_aside(engine: &Engine) {
    let world = World::with_acme(engine).await;
    let settled =
        world.send([part("a", 3, 2, ""), part("b", 1, 256, ""), part("c", 1, 1, "whole")]).await;
    assert_eq!((settled.set_aside, texts(&world).await), (2, json!([["whole", "billed"]])));
}
