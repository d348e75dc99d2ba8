//! Hands a source's settings to its provider, and gathers every mistake in them.

use std::fmt::Display;

use url::Url;

use super::{MappingSettings, SourceSettings};
use crate::secret::Secret;

/// A provider takes the settings that it understands. Any left over are mistakes.
pub(super) struct Setup {
    pub left: SourceSettings,
    pub urls: Vec<PublicUrl>,
    /// Whether the provider was given a key to check signatures with.
    pub has_key: bool,
    /// The name of the setting for that key, if the provider signs at all.
    pub key_setting: Option<&'static str>,
    /// Whether the provider's signature covers the URL.
    pub signs_url: bool,
    /// The provider's own settings, each with its values, the default first.
    pub choices: Vec<(String, Vec<String>)>,
    mistakes: Vec<String>,
}

impl Setup {
    pub fn new(settings: &SourceSettings) -> Self {
        let urls: Vec<_> = settings.public_url.0.iter().map(|url| PublicUrl::parse(url)).collect();
        let mut setup = Self {
            left: settings.clone(),
            urls: urls.iter().flatten().cloned().collect(),
            has_key: false,
            key_setting: None,
            signs_url: false,
            choices: Vec::new(),
            mistakes: Vec::new(),
        };
        if urls.iter().any(Option::is_none) {
            setup.mistake(
                "`public_url` must be a full URL, such as https://sms.example.com/in/main",
            );
        }
        setup
    }

    pub fn mistake(&mut self, mistake: impl Display) {
        self.mistakes.push(mistake.to_string());
    }

    /// The value of the credential `name`, and then of `previous_<name>`.
    pub fn rotation(&mut self, name: &str, pair: [Option<Secret>; 2]) -> Vec<Secret> {
        if matches!(pair, [None, Some(_)]) {
            self.mistake(format_args!("`previous_{name}` needs `{name}`"));
        }
        let values: Vec<_> = pair.into_iter().flatten().collect();
        if values.iter().any(|value| value.expose().trim().is_empty()) {
            self.mistake(format_args!("`{name}` and `previous_{name}` cannot be empty"));
        }
        values
    }

    pub fn secrets(&mut self) -> Vec<Secret> {
        let pair = [self.left.secret.take(), self.left.previous_secret.take()];
        self.keys("secret", pair)
    }

    pub fn public_keys(&mut self) -> Vec<Secret> {
        let pair = [self.left.public_key.take(), self.left.previous_public_key.take()];
        self.keys("public_key", pair.map(|key| key.map(Secret::new)))
    }

    fn keys(&mut self, name: &'static str, pair: [Option<Secret>; 2]) -> Vec<Secret> {
        let keys = self.rotation(name, pair);
        self.key_setting = Some(name);
        self.has_key = !keys.is_empty();
        keys
    }

    /// For a provider whose signature covers the URL. Take the keys first.
    pub fn signed_urls(&mut self) -> Vec<PublicUrl> {
        self.signs_url = true;
        if self.has_key && self.left.public_url.0.is_empty() {
            self.mistake("`public_url` is needed, because this provider signs the URL it calls");
        }
        self.urls.clone()
    }

    /// What the chosen name stands for. The first option is the default.
    pub fn choice<T: Copy>(
        &mut self,
        key: &str,
        chosen: Option<String>,
        options: &[(&str, T)],
    ) -> T {
        let chosen = chosen.as_deref().unwrap_or(options[0].0);
        let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(chosen));
        let names: Vec<_> = options.iter().map(|(name, _)| name.to_string()).collect();
        if found.is_none() {
            self.mistake(format_args!("`{key}` must be one of {}", names.join(", ")));
        }
        self.choices.push((key.into(), names));
        found.unwrap_or(&options[0]).1
    }

    pub fn mapping(&mut self) -> Option<MappingSettings> {
        self.left.mapping.take()
    }

    pub fn finish(mut self) -> Result<(), Vec<String>> {
        let left = &self.left;
        let unused = [
            ("secret", left.secret.is_some() || left.previous_secret.is_some()),
            ("public_key", left.public_key.is_some() || left.previous_public_key.is_some()),
            ("algorithm", left.algorithm.is_some()),
            ("scheme", left.scheme.is_some()),
            ("charset", left.charset.is_some()),
            ("mapping", left.mapping.is_some()),
        ];
        for (key, _) in unused.into_iter().filter(|(_, is_set)| *is_set) {
            self.mistakes.push(format!("`{key}` does not apply to {}", left.provider));
        }
        if self.mistakes.is_empty() { Ok(()) } else { Err(self.mistakes) }
    }
}

/// A URL as the provider signs it: spelled as it was entered, which a [`Url`] would not keep, and
/// without user, password, query or fragment.
#[derive(Clone)]
pub(super) struct PublicUrl {
    pub scheme: String,
    /// With the port, if one was written.
    pub authority: String,
    pub path: String,
    /// The one written, or the scheme's own.
    pub port: u16,
}

impl PublicUrl {
    fn parse(written: &str) -> Option<Self> {
        let port = Url::parse(written).ok().filter(is_http)?.port_or_known_default()?;
        let (scheme, rest) = written.trim().split(['?', '#']).next()?.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let authority = authority.rsplit('@').next()?;
        Some(Self { scheme: scheme.into(), authority: authority.into(), path: path.into(), port })
    }
}

impl Display for PublicUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

pub(super) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}
