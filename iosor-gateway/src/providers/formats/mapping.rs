//! Reads a JSON or form webhook of any shape, as a source's `mapping` describes it.

use std::borrow::Cow;

use http::{HeaderValue, StatusCode};
use serde_json::Value;

use super::prelude::*;
use crate::providers::guard::TOKEN_PARAMETER;
use crate::providers::item::batch;
use crate::providers::wire::fields::{Anywhere, HEADER_PREFIX, QUERY_PREFIX, text_of};
use crate::providers::wire::json::Json;
use crate::providers::{Ack, MappingSettings};

pub struct Mapping {
    items: Option<String>,
    id: String,
    from: String,
    to: String,
    text: String,
    timestamp: String,
    media: String,
    /// Reference, index and total.
    part: [String; 3],
    type_field: Option<String>,
    message_types: Vec<String>,
    receipt_types: Vec<String>,
    /// Refuse a message without text or media, or with a time that cannot be read. A misspelt
    /// path then shows at once, where it would otherwise store empty messages.
    pub strict: bool,
    pub ack: Ack,
}

impl Mapping {
    /// Paths that are not set are those of iosor's own format.
    pub fn new(settings: MappingSettings, setup: &mut Setup) -> Self {
        let ack = reply(&settings, setup);
        let lists_types = !settings.message_types.0.is_empty();
        if settings.type_field.is_some() != lists_types
            || (!lists_types && !settings.receipt_types.0.is_empty())
        {
            setup.mistake("`mapping.type` and `mapping.message_types` go together");
        }
        let mut path = |set: Option<String>, default: &str| {
            let path = set.unwrap_or_else(|| default.to_owned());
            if path.is_empty() || path.starts_with('/') || path.starts_with("$.") {
                setup.mistake(format_args!("write `{path}` in `mapping` as a path like data.from"));
            }
            path
        };
        Self {
            items: settings.items.map(|items| path(Some(items), "")),
            id: path(settings.id, "id"),
            from: path(settings.from, "from"),
            to: path(settings.to, "to"),
            text: path(settings.text, "text"),
            timestamp: path(settings.timestamp, "timestamp"),
            media: path(settings.media, "media"),
            part: [
                path(settings.part_ref, "part.ref"),
                path(settings.part_index, "part.index"),
                path(settings.part_total, "part.total"),
            ],
            type_field: settings.type_field.map(|field| path(Some(field), "")),
            message_types: settings.message_types.0,
            receipt_types: settings.receipt_types.0,
            strict: true,
            ack,
        }
    }

    pub fn parse_form(&self, request: &Request) -> Result<Items, ParseError> {
        let form = request.fields()?;
        let mut media = form.numbered(&self.media)?;
        media.extend(form.string(&self.media)?.map(Cow::into_owned));
        let identity = || form.without(&[TOKEN_PARAMETER]).encode();
        Ok(self.read(&Anywhere { request, fields: form }, media, identity)?.alone())
    }

    pub fn parse_json(&self, request: &Request) -> Result<Items, ParseError> {
        let root = Json::parse(request.body)?;
        let list = self.items.as_ref().map_or(Ok(&root), |path| root.required_at(path))?;
        if !list.is_array() {
            return Ok(self.read_json(request, list)?.alone());
        }
        let shares_one_id = self.id.starts_with(HEADER_PREFIX) || self.id.starts_with(QUERY_PREFIX);
        batch(request.body, list, |item, position| {
            let mut content = self.read_json(request, item)?;
            if let (true, Content::Message(Sms { id: Some(id), .. })) =
                (shares_one_id, &mut content)
            {
                *id = format!("{id}/{position}");
            }
            Ok(content)
        })
    }

    fn read_json(&self, request: &Request, item: &Json) -> Result<Content, ParseError> {
        let identity = || item.raw().to_owned();
        self.read(&Anywhere { request, fields: item }, item.urls(&self.media)?, identity)
    }

    fn read(
        &self,
        fields: &impl Fields,
        media: Vec<String>,
        identity: impl Fn() -> String,
    ) -> Result<Content, ParseError> {
        if let Some(kind) = self.event_kind(fields)? {
            let id = fields.string(&self.id).ok().flatten().unwrap_or_default();
            return Ok(Content::event(kind, format!("{id}\n{}", identity())));
        }
        let text = Some(self.text.as_str());
        let layout = Layout { id: &self.id, from: &self.from, to: &self.to, text, time: None };
        let mut sms = layout.read(fields)?;
        if self.strict
            && sms.body.as_bytes().is_empty()
            && media.is_empty()
            && !fields.has(&self.text)
        {
            return Err(ParseError::missing(&self.text));
        }
        sms.sent_at = match fields.time(&self.timestamp) {
            Err(error) if self.strict => return Err(error),
            time => time.unwrap_or_default(),
        };
        sms.part = fields.part(self.part.each_ref().map(String::as_str));
        sms.media = media;
        Content::message(sms)
    }

    /// Nothing for a message. An item without a type is taken for one.
    fn event_kind(&self, fields: &impl Fields) -> Result<Option<EventKind>, ParseError> {
        let Some(field) = &self.type_field else { return Ok(None) };
        let Some(found) = fields.string(field)? else { return Ok(None) };
        let is_in = |types: &[String]| types.iter().any(|listed| *listed == found);
        Ok((!is_in(&self.message_types)).then(|| EventKind::receipt_if(is_in(&self.receipt_types))))
    }

    pub fn draft(&self, sms: &Sms) -> Result<RawRequest, CannotCompose> {
        let part = sms.part.as_ref();
        let values = [
            (self.type_field.as_ref(), self.message_types.first().cloned()),
            (Some(&self.id), sms.id.clone()),
            (Some(&self.from), Some(sms.from.clone())),
            (Some(&self.to), Some(sms.to.clone())),
            (Some(&self.text), Some(text_of(sms)?.to_owned())),
            (Some(&self.timestamp), sms.sent_at.map(|time| time.to_string())),
            (Some(&self.part[0]), part.map(|part| part.reference.clone())),
            (Some(&self.part[1]), part.map(|part| part.index.to_string())),
            (Some(&self.part[2]), part.map(|part| part.total.to_string())),
        ];
        let mut raw = RawRequest::post("application/json", "");
        let mut body = Value::Null;
        for (path, value) in values.into_iter().filter_map(|(path, value)| path.zip(value)) {
            if let Some(name) = path.strip_prefix(HEADER_PREFIX) {
                raw.set_header(name, value);
            } else if let Some(name) = path.strip_prefix(QUERY_PREFIX) {
                raw.add_to_query(name, &value);
            } else {
                *place(&mut body, path)? = value.into();
            }
        }
        if !sms.media.is_empty() {
            *place(&mut body, &self.media)? = sms.media.clone().into();
        }
        if let Some(path) = &self.items {
            let item = body.take();
            *place(&mut body, path)? = Value::Array(vec![item]);
        }
        raw.body = body.to_string().into();
        Ok(raw)
    }
}

/// Makes the objects and arrays on the way to `path`.
fn place<'v>(root: &'v mut Value, path: &str) -> Result<&'v mut Value, CannotCompose> {
    path.split('.').try_fold(root, |value, step| {
        let position = step.parse::<u8>().ok().map(usize::from);
        if value.is_null() {
            *value =
                if position.is_some() { Value::Array(Vec::new()) } else { serde_json::json!({}) };
        }
        match (value, position) {
            (Value::Array(array), Some(position)) => {
                array.resize(array.len().max(position + 1), Value::Null);
                Ok(&mut array[position])
            }
            (Value::Object(object), _) => Ok(object.entry(step).or_insert(Value::Null)),
            _ => Err(CannotCompose::Unsupported),
        }
    })
}

fn reply(settings: &MappingSettings, setup: &mut Setup) -> Ack {
    let body = settings.reply_body.clone().unwrap_or_default();
    let status = StatusCode::from_u16(settings.reply_status.unwrap_or(200)).ok();
    let status = status.filter(StatusCode::is_success).unwrap_or_else(|| {
        setup.mistake("`mapping.reply_status` must be from 200 to 299");
        StatusCode::OK
    });
    if status == StatusCode::NO_CONTENT && !body.is_empty() {
        setup.mistake("a reply with status 204 cannot have `mapping.reply_body`");
    }
    let content_type = settings.reply_content_type.as_deref();
    let content_type = content_type.or((!body.is_empty()).then_some("text/plain"));
    let content_type = content_type.map(HeaderValue::from_str).transpose().unwrap_or_else(|_| {
        setup.mistake("`mapping.reply_content_type` is not a valid header value");
        None
    });
    Ack { status, content_type, body: body.into() }
}
