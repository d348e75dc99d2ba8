//! One configured source of webhooks.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use url::Url;

use super::error::Reason;
use super::guard::{BASIC_CHALLENGE, Failure, Guard};
use super::provider::{Profile, Provider};
use super::setup::{Setup, is_http};
use super::{
    Ack, CannotCompose, Content, Item, Items, ParseError, Rejection, Request, SourceSettings,
    formats,
};
use crate::message::number::{self, Country};
use crate::message::{KeyRecipe, RawRequest, Sms, Time};

const MAX_NAME_BYTES: usize = 64;

pub struct Source {
    name: Arc<str>,
    provider_name: &'static str,
    provider: Box<dyn Provider>,
    profile: Profile,
    guard: Guard,
    has_key: bool,
    public_urls: Vec<String>,
    /// The public URLs, or else the local path, to show to the operator.
    shown_url: Arc<str>,
    scope: Arc<str>,
    content_key: bool,
    default_country: Option<Country>,
    forward_to: Option<Url>,
    forward_events_to: Option<Url>,
}

impl Source {
    /// Fails with every mistake in the settings, each beginning with `sources.NAME`.
    pub fn new(name: &str, settings: &SourceSettings) -> Result<Self, Vec<String>> {
        Self::build(name, settings).map_err(|mistakes| {
            mistakes.iter().map(|mistake| format!("sources.{name}: {mistake}")).collect()
        })
    }

    fn build(name: &str, settings: &SourceSettings) -> Result<Self, Vec<String>> {
        let mut setup = Setup::new(settings);
        let Some((provider_name, provider)) = formats::build(&settings.provider, &mut setup) else {
            let names: Vec<_> = formats::names().collect();
            return Err(vec![format!("`provider` must be one of {}", names.join(", "))]);
        };
        let mut profile = provider.profile();
        profile.window = settings.window.unwrap_or(profile.window);
        profile.retries_long = settings.retries.unwrap_or(profile.retries_long);
        let guard = Guard::new(&mut setup);
        check_protection(&mut setup, &guard, &profile);
        check_values(&mut setup, name, settings);
        let has_key = setup.has_key;
        let public_urls: Vec<_> = setup.urls.iter().map(ToString::to_string).collect();
        setup.finish()?;

        if let Some(country) = settings.default_country {
            number::prepare(country);
        }
        let default_scope = if profile.ids_are_per_source { name } else { provider_name };
        let shown_url =
            if public_urls.is_empty() { format!("/in/{name}") } else { public_urls.join(" or ") };
        Ok(Self {
            name: name.into(),
            provider_name,
            provider,
            profile,
            guard,
            has_key,
            public_urls,
            shown_url: shown_url.into(),
            scope: settings.scope.as_deref().unwrap_or(default_scope).into(),
            content_key: settings.content_key,
            default_country: settings.default_country,
            forward_to: settings.forward_to.clone(),
            forward_events_to: settings.forward_events_to.clone(),
        })
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn provider(&self) -> &'static str {
        self.provider_name
    }

    /// As they are signed: without user, query or fragment.
    pub fn public_urls(&self) -> &[String] {
        &self.public_urls
    }

    /// The one that composed requests are signed for.
    pub fn public_url(&self) -> Option<&str> {
        self.public_urls.first().map(String::as_str)
    }

    pub fn scope(&self) -> &Arc<str> {
        &self.scope
    }

    pub fn key_recipe(&self) -> KeyRecipe<'_> {
        KeyRecipe { scope: &self.scope, by_content: self.content_key }
    }

    /// How long an id is remembered.
    pub fn window(&self) -> Duration {
        self.profile.window
    }

    /// Whether the sender is known to retry a 503 for an hour or more.
    pub fn retries_long(&self) -> bool {
        self.profile.retries_long
    }

    pub fn forward_to(&self) -> Option<&Url> {
        self.forward_to.as_ref()
    }

    pub fn forward_events_to(&self) -> Option<&Url> {
        self.forward_events_to.as_ref()
    }

    pub fn ack(&self) -> &Ack {
        &self.profile.ack
    }

    /// What to enter at the provider. It holds no secret.
    pub fn setup_hint(&self) -> Option<String> {
        let without_url = format!("https://HOST/in/{}", self.name);
        Some(self.profile.hint?.replace("{url}", self.public_url().unwrap_or(&without_url)))
    }

    pub fn verify(&self, request: &Request, client: IpAddr, now: Time) -> Result<(), Rejection> {
        self.guard.check(request, client).map_err(|failure| self.reject(request, failure))?;
        if !self.has_key {
            return Ok(());
        }
        self.provider.verify(request, now).map_err(|reason| self.reject(request, (reason, None)))
    }

    fn reject(&self, request: &Request, (reason, challenge): Failure) -> Rejection {
        let asks_for_login = reason == Reason::Missing && challenge == Some(BASIC_CHALLENGE);
        let status = if self.profile.gives_up_on_4xx {
            StatusCode::SERVICE_UNAVAILABLE
        } else if challenge.is_some() {
            StatusCode::UNAUTHORIZED
        } else {
            StatusCode::FORBIDDEN
        };
        Rejection {
            reason,
            status,
            challenge,
            routine: self.profile.waits_for_challenge && asks_for_login,
            url: self.shown_url.clone(),
            had_query: !request.query.is_empty(),
        }
    }

    /// The items of a verified request, with their numbers normalised.
    pub fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let mut parsed = self.provider.parse(request);
        let items = match &mut parsed {
            Ok(items) => items.as_mut_slice(),
            Err(error) => error.readable.as_mut_slice(),
        };
        for item in items {
            if let Content::Message(sms) = &mut item.content {
                sms.from = number::normalise(&sms.from, self.default_country);
                sms.to = number::normalise(&sms.to, self.default_country);
            }
        }
        parsed
    }

    /// The request that the provider would have sent for this item alone, credentials included.
    pub fn raw_request(&self, request: &Request, item: &Item) -> RawRequest {
        let Some(excerpt) = &item.excerpt else { return request.to_raw() };
        let mut raw = request.with_body(self.provider.body_of_one(request.body, excerpt).into());
        // Under one id, an application would take the items for copies of the first.
        for name in ["idempotency-key", "webhook-id"] {
            if let Some(id) = raw.header(name) {
                raw.set_header(name, [id, format!("/{}", item.position).as_bytes()].concat());
            }
        }
        raw
    }

    /// Removes credentials and signatures, so that a request can be logged or exported.
    pub fn redact(&self, raw: &mut RawRequest) {
        self.guard.redact(raw);
    }

    /// A signed request for `sms`, as the provider would send it to the first public URL.
    pub fn compose(&self, sms: &Sms, now: Time) -> Result<RawRequest, CannotCompose> {
        let mut raw = self.draft(sms, now)?;
        self.sign(&mut raw, now)?;
        Ok(raw)
    }

    /// The same without credentials or signature.
    pub fn draft(&self, sms: &Sms, now: Time) -> Result<RawRequest, CannotCompose> {
        self.provider.draft(sms, now)
    }

    /// Adds this source's credentials and signature to a request that has none.
    pub fn sign(&self, raw: &mut RawRequest, now: Time) -> Result<(), CannotCompose> {
        self.guard.present(raw, !self.profile.sends_bearer_token);
        if self.has_key { self.provider.sign(raw, now) } else { Ok(()) }
    }

    /// The same with the private key that belongs to this source's public one.
    pub fn sign_with(
        &self,
        raw: &mut RawRequest,
        private_key: &str,
        now: Time,
    ) -> Result<(), CannotCompose> {
        self.guard.present(raw, !self.profile.sends_bearer_token);
        self.provider.sign_with(raw, private_key, now)
    }

    /// Signs a stored request afresh, if its signature expires and the secret is shared.
    pub fn refresh(&self, raw: &mut RawRequest, now: Time) {
        if self.has_key {
            self.provider.refresh(raw, now);
        }
    }
}

/// A source is never open by accident.
fn check_protection(setup: &mut Setup, guard: &Guard, profile: &Profile) {
    let restricted = !setup.left.allow_networks.is_empty();
    if setup.left.open {
        if setup.has_key || guard.has_credentials() || restricted {
            setup.mistake("`open = true` cannot go with credentials or `allow_networks`");
        }
        return;
    }
    if setup.has_key || restricted || (guard.has_credentials() && !profile.always_signs) {
        return;
    }
    let credentials = match setup.key_setting {
        Some(key) if profile.always_signs => format!("`{key}`"),
        Some(key) => format!("`{key}`, `token`, or `username` and `password`"),
        None => "`token`, or `username` and `password`".to_owned(),
    };
    setup.mistake(format_args!(
        "needs credentials ({credentials}), or `allow_networks`, or `open = true` to let anyone send"
    ));
}

fn check_values(setup: &mut Setup, name: &str, settings: &SourceSettings) {
    let fits_a_path = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(fits_a_path) {
        setup.mistake(format_args!("a name has up to {MAX_NAME_BYTES} letters, digits, - and _"));
    }
    if settings.scope.as_ref().is_some_and(String::is_empty) {
        setup.mistake("`scope` cannot be empty");
    }
    if settings.window.is_some_and(|window| window < Duration::from_secs(1)) {
        setup.mistake("`window` must be at least 1s");
    }
    for (key, url) in
        [("forward_to", &settings.forward_to), ("forward_events_to", &settings.forward_events_to)]
    {
        if url.as_ref().is_some_and(|url| !is_http(url)) {
            setup.mistake(format_args!("`{key}` must be an http or https URL"));
        }
    }
}
