//! `generic` messages for [`super::load`], shaped like those of `wrk.lua`.

use std::io::Write;

use iosor::message::{Body, Class, Key, Payload, Sms, Time, Work};
use iosor_tests::{FROM, SOURCE_TOKEN};

use super::load::write_post;

pub const TEXT: &str = "Your code is 482913. Reply STOP to end.";
const ENVELOPE_BYTES: usize = 128;

/// Writes requests for message ids that no other `Messages` uses.
#[derive(Clone)]
pub struct Messages {
    run: u64,
    text: String,
    header_lines: String,
    recipients: Vec<String>,
}

impl Messages {
    pub fn to(recipients: impl IntoIterator<Item = String>) -> Self {
        Self {
            run: rand::random(),
            text: TEXT.into(),
            header_lines: format!(
                "authorization: Bearer {SOURCE_TOKEN}\r\ncontent-type: application/json\r\n"
            ),
            recipients: recipients.into_iter().collect(),
        }
    }

    fn write_json(&self, id: u64, body: &mut Vec<u8>) {
        let (run, text, area, line) = (self.run, &self.text, 201 + id % 9, id % 97);
        let to = &self.recipients[id as usize % self.recipients.len()];
        write!(
            body,
            r#"{{"id":"{run:016x}-{id:010}","from":"+1{area}55501{line:02}","to":"{to}","text":"{text}"}}"#
        )
        .expect("a Vec takes any bytes");
    }

    pub fn write(&self, id: u64, out: &mut Vec<u8>) {
        let mut body = Vec::with_capacity(ENVELOPE_BYTES + self.text.len());
        self.write_json(id, &mut body);
        write_post(out, "/in/main", &self.header_lines, &body);
    }

    /// `text` must need no escaping in JSON.
    pub fn saying(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Every request is a new message.
    pub fn fresh(self) -> impl Fn(u64, &mut Vec<u8>) {
        move |number, out| self.write(number, out)
    }

    /// Every request is an array of new messages.
    pub fn batches(self, size: u64) -> impl Fn(u64, &mut Vec<u8>) {
        move |number, out| {
            let mut body = Vec::new();
            for id in number * size..(number + 1) * size {
                body.push(if body.is_empty() { b'[' } else { b',' });
                self.write_json(id, &mut body);
            }
            body.push(b']');
            write_post(out, "/in/main", &self.header_lines, &body);
        }
    }

    /// Every fifth request repeats an earlier one.
    pub fn with_twins(self) -> impl Fn(u64, &mut Vec<u8>) {
        move |number, out| {
            let fresh = number - number / 5;
            self.write(if number % 5 == 4 { fresh / 2 } else { fresh }, out);
        }
    }
}

/// How many different ids the first `requests` of [`Messages::with_twins`] have.
pub fn distinct_among(requests: u64) -> u64 {
    requests - requests / 5
}

/// A usual message, as a queue holds it.
pub fn work(key: Key, to: String) -> Work {
    let (id, body) = (Some(key.to_string()), Body::Text(TEXT.into()));
    let sms = Sms { id, from: FROM.into(), to, body, ..Sms::default() };
    Work {
        key,
        fingerprint: None,
        source: "main".into(),
        class: Class::Normal,
        received_at: Time::now(),
        payload: Payload::Message { scope: "main".into(), sms },
    }
}
