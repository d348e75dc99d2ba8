//! The made-up message of `iosor drill`, and its way in where nobody here can sign it.

use std::sync::Arc;

use axum::response::Response;

use super::Ingress;
use super::intake::Intake;
use super::pending::Pending;
use crate::message::{Body, Sms, Time};
use crate::problem::Problem;
use crate::providers::{Content, Request, Source, request_parts};

/// Country code 999 belongs to no country.
pub const FROM: &str = "+99900000002";
/// Never forwarded, so that a drill can pass any source's front door and reach no application.
pub const TO: &str = "+99900000001";
const FORWARDED_TO: &str = "+99900000003";

/// Fails if the source would read it as to any other number, which could be a real tenant's.
pub fn message(source: &Source, is_forwarded: bool) -> Result<Sms, &'static str> {
    let id = format!("drill-{}", hex::encode(rand::random::<[u8; 12]>()));
    let (body, number) =
        (Body::Text(format!("iosor {id}")), if is_forwarded { FORWARDED_TO } else { TO });
    let sms = Sms { id: Some(id), from: FROM.into(), body, ..Sms::default() };
    // Where the format drops the plus, `default_country` can take the rest for a national number.
    let spellings = ["+", "00", "011"].map(|prefix| number.replace('+', prefix));
    let mut drafts = spellings.into_iter().map(|to| Sms { to, ..sms.clone() });
    drafts
        .find(|sms| recipient_as_read(source, sms).is_some_and(|read| read == number))
        .ok_or("this source would not read a made-up message as it was meant")
}

fn recipient_as_read(source: &Source, sms: &Sms) -> Option<String> {
    let raw = source.draft(sms, Time::now()).ok()?;
    let head = request_parts(&raw, "/").ok()?;
    match source.parse(&Request::new(&head, &raw.body)).ok()?.pop()?.content {
        Content::Message(read) => Some(read.to),
        Content::Event { .. } => None,
    }
}

impl Ingress {
    pub fn source(&self, name: &str) -> Option<Arc<Source>> {
        self.doors.load().get(name).map(|door| Arc::clone(&door.source))
    }

    pub fn source_names(&self) -> Vec<Arc<str>> {
        self.doors.load().keys().cloned().collect()
    }

    /// The answers to two copies of a drill's message, which skip verification and nothing else.
    pub async fn drill(&self, name: &str, is_forwarded: bool) -> Result<Vec<Response>, Problem> {
        let door = self.doors.load().get(name).cloned();
        let door = door.ok_or_else(|| Problem::not_found("no source has that name"))?;
        let (source, now) = (&door.source, Time::now());
        if self.parts.drain.refuses(source, now) {
            return Err(Problem::unavailable("this node is being retired"));
        }
        let sms = message(source, is_forwarded).map_err(Problem::conflict)?;
        let raw = source.draft(&sms, now).map_err(Problem::conflict)?;
        let head = request_parts(&raw, "/").map_err(Problem::conflict)?;
        let request = Request::new(&head, &raw.body);
        let mut answers = Vec::new();
        for _ in 0..2 {
            let mut pending = Pending::new(self, Arc::clone(&door), Time::now());
            let mut intake = Intake::new(&mut pending, &request);
            let items = source.parse(&request).map_err(Problem::conflict)?;
            items.into_iter().for_each(|item| intake.add(item));
            intake.submit();
            pending.await_outcomes().await;
            answers.push(pending.answer.respond(source.ack()));
        }
        Ok(answers)
    }
}
