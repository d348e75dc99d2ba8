//! `generic` messages for [`super::load`], shaped like those of `wrk.lua`.

use std::io::Write;

use iosor_tests::SOURCE_TOKEN;

use super::load::write_post;

const TEXT: &str = "Your code is 482913. Reply STOP to end.";
const MAX_BODY_BYTES: usize = 256;

/// Writes requests for message ids that no other `Messages` uses.
#[derive(Clone)]
pub struct Messages {
    run: u64,
    header_lines: String,
    recipients: Vec<String>,
}

impl Messages {
    pub fn to(recipients: impl IntoIterator<Item = String>) -> Self {
        Self {
            run: rand::random(),
            header_lines: format!(
                "authorization: Bearer {SOURCE_TOKEN}\r\ncontent-type: application/json\r\n"
            ),
            recipients: recipients.into_iter().collect(),
        }
    }

    fn write_json(&self, id: u64, body: &mut impl Write) {
        let (run, area, line) = (self.run, 201 + id % 9, id % 97);
        let to = &self.recipients[id as usize % self.recipients.len()];
        write!(
            body,
            r#"{{"id":"{run:016x}-{id:010}","from":"+1{area}55501{line:02}","to":"{to}","text":"{TEXT}"}}"#
        )
        .expect("a short recipient");
    }

    pub fn write(&self, id: u64, out: &mut Vec<u8>) {
        let mut body = std::io::Cursor::new([0; MAX_BODY_BYTES]);
        self.write_json(id, &mut body);
        write_post(
            out,
            "/in/main",
            &self.header_lines,
            &body.get_ref()[..body.position() as usize],
        );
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
