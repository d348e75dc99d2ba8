//! Any sender that signs as Standard Webhooks says. The standard has no SMS payload, so a mapping
//! can replace the one assumed here.

use std::time::Duration;

use super::mapping::Mapping;
use super::prelude::*;
use crate::providers::OneOrMany;
use crate::providers::error::Reason;
use crate::providers::wire::standard::StandardSignature;

const MESSAGE_TYPES: [&str; 2] = ["sms.received", "message.received"];
const RECEIPT_TYPES: [&str; 6] = [
    "sms.sent",
    "sms.delivered",
    "sms.failed",
    "message.sent",
    "message.delivered",
    "message.failed",
];

pub struct StandardWebhooks {
    signature: StandardSignature,
    mapping: Mapping,
}

impl Provider for StandardWebhooks {
    fn new(setup: &mut Setup) -> Self {
        let mut settings = setup.mapping().unwrap_or_default();
        let strict = settings.text.is_some();
        for (path, default) in [
            (&mut settings.id, "header:webhook-id"),
            (&mut settings.from, "data.from"),
            (&mut settings.to, "data.to"),
            (&mut settings.text, "data.text"),
            (&mut settings.media, "data.media"),
            (&mut settings.type_field, "type"),
        ] {
            path.get_or_insert_with(|| default.to_owned());
        }
        for (types, default) in [
            (&mut settings.message_types, &MESSAGE_TYPES[..]),
            (&mut settings.receipt_types, &RECEIPT_TYPES),
        ] {
            if types.0.is_empty() {
                *types = OneOrMany(default.iter().map(ToString::to_string).collect());
            }
        }
        let mut mapping = Mapping::new(settings, setup);
        mapping.strict = strict;
        Self { signature: StandardSignature::new(setup), mapping }
    }

    fn profile(&self) -> Profile {
        Profile {
            ack: self.mapping.ack.clone(),
            // The standard's example schedule takes 75 hours and 35 minutes.
            window: Duration::from_hours(96),
            retries_long: true,
            always_signs: true,
            ids_are_per_source: true,
            ..Profile::default()
        }
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Reason> {
        self.signature.verify(request, now)
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        self.mapping.parse_json(request)
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        self.mapping.draft(sms)
    }

    fn sign(&self, raw: &mut RawRequest, now: Time) -> Result<(), CannotCompose> {
        self.signature.sign(raw, now);
        Ok(())
    }

    fn refresh(&self, raw: &mut RawRequest, now: Time) {
        self.signature.sign(raw, now);
    }
}
