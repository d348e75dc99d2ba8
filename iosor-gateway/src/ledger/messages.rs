//! One row for each message, and how it is shown.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;

use super::Result;
use super::db::{Record, ToValue, Tx, Value, names, record};
use crate::message::{Body, Charset, Class, Key, Sms, Time, Work};

pub(super) const SCHEMA: &str = "
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    key BLOB NOT NULL,
    source TEXT NOT NULL,
    id BLOB,
    sender BLOB,
    recipient BLOB,
    encoding TEXT NOT NULL,
    body BLOB NOT NULL,
    udh BLOB NOT NULL,
    media TEXT,
    parts INTEGER NOT NULL,
    parts_missing INTEGER NOT NULL,
    class INTEGER NOT NULL,
    sent_at INTEGER,
    received_at INTEGER NOT NULL,
    tenant TEXT,
    state TEXT NOT NULL,
    keyword TEXT,
    opt_out INTEGER NOT NULL,
    debit INTEGER,
    erased INTEGER NOT NULL
) STRICT;
CREATE INDEX messages_held ON messages (tenant, received_at, seq) WHERE state = 'held';
CREATE INDEX messages_unrouted ON messages (recipient, seq) WHERE state = 'unrouted';
CREATE INDEX messages_unerased ON messages (received_at) WHERE erased = 0;";

names! {
    #[derive(utoipa::ToSchema)]
    pub enum State {
        Billed = "billed",
        Unbilled = "unbilled",
        Held = "held",
        Unrouted = "unrouted",
        Incomplete = "incomplete",
        Expired = "expired",
    }
}

names! {
    /// What a body's bytes are. A charset's name means that they are not valid in it.
    #[derive(utoipa::ToSchema)]
    pub enum Encoding {
        Text = "text",
        Binary = "binary",
        Utf8 = "undecodable-utf-8",
        Utf16Be = "undecodable-utf-16be",
        Latin1 = "undecodable-latin-1",
        Ascii = "undecodable-ascii",
        Gsm = "undecodable-gsm",
    }
}

impl Encoding {
    fn of(body: &Body) -> Self {
        match body {
            Body::Text(_) => Self::Text,
            Body::Binary(_) => Self::Binary,
            Body::Undecodable(Charset::Utf8, _) => Self::Utf8,
            Body::Undecodable(Charset::Utf16Be, _) => Self::Utf16Be,
            Body::Undecodable(Charset::Latin1, _) => Self::Latin1,
            Body::Undecodable(Charset::Ascii, _) => Self::Ascii,
            Body::Undecodable(Charset::Gsm, _) => Self::Gsm,
        }
    }
}

record! {
    #[derive(Clone, Debug)]
    pub struct Message {
        pub seq: i64,
        pub key: Key,
        pub source: Arc<str>,
        pub id: Option<String>,
        pub sender: Option<String>,
        pub recipient: Option<String>,
        pub encoding: Encoding,
        pub body: Vec<u8>,
        pub udh: Vec<u8>,
        // A JSON array of URLs.
        pub media: Option<String>,
        pub parts: u16,
        pub parts_missing: u16,
        pub class: Class,
        pub sent_at: Option<Time>,
        pub received_at: Time,
        pub tenant: Option<Arc<str>>,
        pub state: State,
        pub keyword: Option<String>,
        pub opt_out: bool,
        // The `seq` of its entry.
        pub debit: Option<i64>,
        pub erased: bool,
    }
}

/// What a tenant is told of a message.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Data<'a> {
    key: Key,
    source: &'a str,
    id: Option<&'a str>,
    from: Option<&'a str>,
    to: Option<&'a str>,
    text: Option<&'a str>,
    keyword: Option<&'a str>,
    class: Class,
    opt_out: bool,
    #[schema(value_type = Vec<String>)]
    media: &'a RawValue,
    encoding: Encoding,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_hex: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    udh_hex: Option<String>,
    parts: u16,
    sent_at: Option<Time>,
    received_at: Time,
    erased: bool,
}

/// A message as the operator sees it.
impl Serialize for Message {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            seq: i64,
            #[serde(flatten)]
            data: Data<'a>,
            tenant: Option<&'a str>,
            state: State,
            debit_seq: Option<i64>,
            parts_missing: u16,
        }
        let Self { seq, state, debit: debit_seq, parts_missing, .. } = *self;
        let tenant = self.tenant.as_deref();
        Shown { seq, data: self.data(), tenant, state, debit_seq, parts_missing }
            .serialize(serializer)
    }
}

impl Message {
    /// Not yet routed.
    pub(super) fn new(seq: i64, work: &Work, sms: &Sms) -> Self {
        Self {
            seq,
            key: work.key,
            source: work.source.clone(),
            id: sms.id.clone(),
            sender: Some(sms.from.clone()),
            recipient: Some(sms.to.clone()),
            encoding: Encoding::of(&sms.body),
            body: sms.body.as_bytes().to_vec(),
            udh: sms.udh.clone(),
            media: (!sms.media.is_empty()).then(|| serde_json::json!(sms.media).to_string()),
            parts: 1,
            parts_missing: 0,
            class: work.class,
            sent_at: sms.sent_at,
            received_at: work.received_at,
            tenant: None,
            state: State::Unrouted,
            keyword: None,
            opt_out: false,
            debit: None,
            erased: false,
        }
    }

    pub fn text(&self) -> Option<&str> {
        let is_text = self.encoding == Encoding::Text && !self.erased;
        is_text.then(|| str::from_utf8(&self.body).ok())?
    }

    pub fn data(&self) -> Data<'_> {
        let text = self.text();
        let media = serde_json::from_str(self.media.as_deref().unwrap_or("[]"));
        Data {
            key: self.key,
            source: &self.source,
            id: self.id.as_deref(),
            from: self.sender.as_deref(),
            to: self.recipient.as_deref(),
            text,
            keyword: self.keyword.as_deref(),
            class: self.class,
            opt_out: self.opt_out,
            media: media.unwrap_or(RawValue::NULL),
            encoding: self.encoding,
            data_hex: (text.is_none() && !self.erased).then(|| hex::encode(&self.body)),
            udh_hex: (!self.udh.is_empty()).then(|| hex::encode(&self.udh)),
            parts: self.parts,
            sent_at: self.sent_at,
            received_at: self.received_at,
            erased: self.erased,
        }
    }

    /// In the order of the fields.
    fn values(&self) -> [Value<'_>; 21] {
        fn blob(text: &Option<String>) -> Value<'_> {
            text.as_ref().map_or(Value::Null, |text| Value::Blob(text.as_bytes()))
        }
        [
            self.seq.to_value(),
            self.key.to_value(),
            self.source.to_value(),
            blob(&self.id),
            blob(&self.sender),
            blob(&self.recipient),
            self.encoding.to_value(),
            self.body.to_value(),
            self.udh.to_value(),
            self.media.to_value(),
            self.parts.to_value(),
            self.parts_missing.to_value(),
            self.class.to_value(),
            self.sent_at.to_value(),
            self.received_at.to_value(),
            self.tenant.to_value(),
            self.state.to_value(),
            self.keyword.to_value(),
            self.opt_out.to_value(),
            self.debit.to_value(),
            self.erased.to_value(),
        ]
    }
}

/// The messages with these distinct `seq`s, in any order.
pub fn load(tx: &mut Tx<'_>, seqs: &[i64]) -> Result<Vec<Message>> {
    tx.all_of(&select("seq = ?1"), seqs)
}

pub(super) fn select(condition: &str) -> String {
    format!("SELECT {} FROM messages WHERE {condition}", Message::COLUMNS)
}

pub(super) fn insert(tx: &mut Tx<'_>, messages: &[Message]) -> Result<()> {
    tx.insert("messages", Message::names(), messages.iter().map(Message::values))
}

/// Stores what routing and billing decide.
pub(super) fn update(tx: &mut Tx<'_>, messages: &[Message]) -> Result<()> {
    let decided = ["tenant", "state", "class", "keyword", "opt_out", "debit"];
    let rows = messages.iter().map(Message::values);
    tx.upsert_columns("messages", Message::names(), &["seq"], &decided, rows)?;
    super::search::forget(tx, messages.iter().map(|message| message.seq))
}
