//! One file for each provider, and the list of them.

mod bandwidth;
mod bird;
mod generic;
mod infobip;
mod jasmin;
mod kannel;
mod mapping;
mod messagebird;
mod plivo;
mod sinch;
mod standard_webhooks;
mod telnyx;
mod twilio;
mod vonage_messages;
mod vonage_sms;

use super::provider::Provider;
use super::setup::Setup;

type Build = fn(&mut Setup) -> Box<dyn Provider>;

const PROVIDERS: &[(&str, Build)] = &[
    ("generic", boxed::<generic::Generic>),
    ("bandwidth", boxed::<bandwidth::Bandwidth>),
    ("bird", boxed::<bird::Bird>),
    ("infobip", boxed::<infobip::Infobip>),
    ("jasmin", boxed::<jasmin::Jasmin>),
    ("kannel", boxed::<kannel::Kannel>),
    ("messagebird", boxed::<messagebird::MessageBird>),
    ("plivo", boxed::<plivo::Plivo>),
    ("sinch", boxed::<sinch::Sinch>),
    ("standard-webhooks", boxed::<standard_webhooks::StandardWebhooks>),
    ("telnyx", boxed::<telnyx::Telnyx>),
    ("twilio", boxed::<twilio::Twilio>),
    ("vonage-messages", boxed::<vonage_messages::VonageMessages>),
    ("vonage-sms", boxed::<vonage_sms::VonageSms>),
];

fn boxed<P: Provider + 'static>(setup: &mut Setup) -> Box<dyn Provider> {
    Box::new(P::new(setup))
}

/// The values that `provider` can have.
pub fn names() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().map(|(name, _)| *name)
}

pub(super) fn build(wanted: &str, setup: &mut Setup) -> Option<(&'static str, Box<dyn Provider>)> {
    PROVIDERS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
        .map(|(name, build)| (*name, build(setup)))
}

/// What every provider's file needs.
mod prelude {
    pub(super) use crate::message::{RawRequest, Sms, Time};
    pub(super) use crate::providers::provider::{Profile, Provider};
    pub(super) use crate::providers::setup::Setup;
    pub(super) use crate::providers::wire::fields::{Fields, Layout};
    pub(super) use crate::providers::{
        CannotCompose, Content, EventKind, Items, ParseError, Request,
    };
}
