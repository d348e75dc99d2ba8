//! The checks that work for any provider: networks, a token and a Basic password.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderName;
use ipnet::IpNet;

use super::Request;
use super::error::Reason;
use super::setup::Setup;
use super::wire::form::Form;
use crate::message::RawRequest;
use crate::secret::Secret;

pub(super) const TOKEN_PARAMETER: &str = "token";
pub(super) const BASIC_CHALLENGE: &str = "Basic realm=\"iosor\"";

/// A request must pass every check that is set.
pub(super) struct Guard {
    networks: Vec<IpNet>,
    tokens: Vec<Secret>,
    token_header: Option<String>,
    /// Each is `username:password`.
    logins: Vec<Secret>,
}

/// Why a request failed, and the `WWW-Authenticate` value that would help.
pub(super) type Failure = (Reason, Option<&'static str>);

impl Guard {
    pub fn new(setup: &mut Setup) -> Self {
        let settings = setup.left.clone();
        let tokens = setup.rotation("token", [settings.token, settings.previous_token]);
        let passwords = setup.rotation("password", [settings.password, settings.previous_password]);
        if settings.username.is_some() == passwords.is_empty() {
            setup.mistake("`username` and `password` go together");
        }
        let token_header = settings.token_header.map(|name| name.to_ascii_lowercase());
        if token_header.as_ref().is_some_and(|name| HeaderName::try_from(name).is_err()) {
            setup.mistake("`token_header` must be the name of a header");
        }
        if token_header.is_some() && tokens.is_empty() {
            setup.mistake("`token_header` needs `token`");
        }
        let username = settings.username.unwrap_or_default();
        let login = |password: &Secret| Secret::new(format!("{username}:{}", password.expose()));
        let logins = passwords.iter().map(login).collect();
        Self { networks: settings.allow_networks, tokens, token_header, logins }
    }

    pub fn has_credentials(&self) -> bool {
        !self.tokens.is_empty() || !self.logins.is_empty()
    }

    pub fn check(&self, request: &Request, client: IpAddr) -> Result<(), Failure> {
        let client = client.to_canonical();
        if !self.networks.is_empty() && !self.networks.iter().any(|net| net.contains(&client)) {
            return Err((Reason::Network, None));
        }
        self.check_login(request).map_err(|reason| (reason, Some(BASIC_CHALLENGE)))?;
        self.check_token(request).map_err(|reason| (reason, Some("Bearer")))
    }

    fn check_login(&self, request: &Request) -> Result<(), Reason> {
        if self.logins.is_empty() {
            return Ok(());
        }
        let encoded = request.authorization("Basic").ok_or(Reason::Missing)?;
        let offered = BASE64_STANDARD.decode(encoded).map_err(|_| Reason::BadCredentials)?;
        any_matches(&self.logins, &offered).then_some(()).ok_or(Reason::BadCredentials)
    }

    fn check_token(&self, request: &Request) -> Result<(), Reason> {
        if self.tokens.is_empty() {
            return Ok(());
        }
        let in_header = match &self.token_header {
            Some(name) => request.header(name),
            None => request.authorization("Bearer"),
        };
        let in_query = || request.query_fields().ok()?.get(TOKEN_PARAMETER);
        let mut offers = in_header.into_iter().chain(std::iter::once_with(in_query).flatten());
        let mut reason = Reason::Missing;
        let accepted = offers.any(|offered| {
            reason = Reason::BadCredentials;
            any_matches(&self.tokens, offered)
        });
        accepted.then_some(()).ok_or(reason)
    }

    /// Adds what a sender must present. `in_url` is for senders that cannot set headers.
    pub fn present(&self, raw: &mut RawRequest, in_url: bool) {
        if let Some(login) = self.logins.first() {
            let encoded = BASE64_STANDARD.encode(login.expose());
            raw.set_header("authorization", format!("Basic {encoded}"));
        }
        let Some(token) = self.tokens.first().map(Secret::expose) else { return };
        match &self.token_header {
            Some(name) => raw.set_header(name, token),
            None if in_url || !self.logins.is_empty() => raw.add_to_query(TOKEN_PARAMETER, token),
            None => raw.set_header("authorization", format!("Bearer {token}")),
        }
    }

    pub fn redact(&self, raw: &mut RawRequest) {
        // Plivo's V2 signature would authenticate any other message too.
        raw.headers.retain(|(name, _)| {
            !matches!(name.as_str(), "authorization" | "cookie")
                && !name.contains("signature")
                && Some(name) != self.token_header.as_ref()
        });
        let is_token = |pair: &str| {
            Form::parse(pair.as_bytes()).is_ok_and(|field| field.get(TOKEN_PARAMETER).is_some())
        };
        let kept: Vec<_> = raw.query.split('&').filter(|pair| !is_token(pair)).collect();
        raw.query = kept.join("&");
    }
}

fn any_matches(secrets: &[Secret], offered: &[u8]) -> bool {
    secrets.iter().any(|secret| secret.matches(offered))
}
