//! `iosor send`: one message, signed as its source's provider would sign it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use reqwest::Response;

use super::client::Client;
use crate::admin::drill::DrillAnswer;
use crate::config::Settings;
use crate::ingress::drill;
use crate::message::{Body, RawRequest, Sms, Time};
use crate::providers::{CannotCompose, Source};

// What `send` and `drill` share. A doc comment would become their help.
#[derive(clap::Args)]
pub struct Sender {
    /// The source to send through. By default, the first by name.
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Let a forwarding source pass the made-up message to its application.
    #[arg(long)]
    pub forward: bool,
    /// For a test source that holds a public key: its private key, as 32 bytes in base64.
    #[arg(long, value_name = "FILE")]
    private_key: Option<PathBuf>,
}

impl Sender {
    pub fn source<'a>(&self, settings: &'a Settings) -> anyhow::Result<&'a Source> {
        let names: Vec<_> = settings.sources.iter().map(|source| &**source.name()).collect();
        let wanted = self.source.as_deref().or(names.first().copied());
        let wanted = wanted.context("the settings have no source: add a [sources.NAME] table")?;
        let position = names.iter().position(|name| *name == wanted);
        let missing =
            || format!("the settings have no source {wanted}, only: {}", names.join(", "));
        let source = &settings.sources[position.with_context(missing)?];
        ensure!(!self.forward || source.forward_to().is_some(), "source {wanted} does not forward");
        Ok(source)
    }

    /// Nothing if only the provider can sign it.
    pub fn sign(&self, source: &Source, sms: &Sms) -> anyhow::Result<Option<RawRequest>> {
        let now = Time::now();
        let Some(file) = &self.private_key else {
            return match source.compose(sms, now) {
                Err(CannotCompose::NoPrivateKey) => Ok(None),
                composed => Ok(Some(composed?)),
            };
        };
        let key = std::fs::read_to_string(file).context("cannot read --private-key")?;
        let mut request = source.draft(sms, now)?;
        source.sign_with(&mut request, key.trim(), now)?;
        Ok(Some(request))
    }
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    sender: Sender,
    /// The recipient, whose tenant pays as for any message. By default, the drill's number.
    #[arg(long, value_name = "NUMBER")]
    to: Option<String>,
    #[arg(long, value_name = "NUMBER", default_value = drill::FROM)]
    from: String,
    #[arg(long, default_value = "Test message from iosor", allow_hyphen_values = true)]
    text: String,
    /// The provider's id, fresh by default. Repeat one to send a twin.
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Print the request, with its credentials, and send nothing.
    #[arg(long)]
    print: bool,
}

pub async fn run(settings: &Settings, options: Options, as_json: bool) -> anyhow::Result<()> {
    let Options { sender, to, from, text, id, print } = options;
    let source = sender.source(settings)?;
    let made_up = drill::message(source, sender.forward).map_err(anyhow::Error::msg)?;
    let is_forwarded = source.forward_to().is_some() && to.is_some();
    let (id, to) = (id.or(made_up.id), to.unwrap_or(made_up.to));
    let sms = Sms { id, from, to, body: Body::Text(text), ..Sms::default() };
    let Some(request) = sender.sign(source, &sms)? else {
        bail!(
            "{}. Use `iosor drill`, or a test source with a key pair of your own and --private-key",
            CannotCompose::NoPrivateKey
        );
    };
    if print {
        return Ok(write_request(source, &request)?);
    }
    ensure!(
        sender.forward || !is_forwarded,
        "source {} would pass this to the application: add --forward if you mean that",
        source.name()
    );
    let answer =
        read_answer(Client::new(settings)?.webhook(source.name(), &request).await?).await?;
    let line = match as_json {
        true => serde_json::to_string(&answer)?,
        false => format!("{}, with lock key {}", answer.result, answer.key),
    };
    Ok(writeln!(io::stdout(), "{line}")?)
}

pub async fn read_answer(response: Response) -> anyhow::Result<DrillAnswer> {
    let (status, answer) = (response.status(), DrillAnswer::of(response.headers()));
    ensure!(
        status.is_success(),
        "the gateway answered {status}: {}",
        response.text().await?.trim()
    );
    Ok(answer)
}

fn write_request(source: &Source, request: &RawRequest) -> io::Result<()> {
    let (mut out, mark) = (io::stdout().lock(), if request.query.is_empty() { "" } else { "?" });
    writeln!(out, "{} /in/{}{mark}{}", request.method, source.name(), request.query)?;
    for (name, value) in &request.headers {
        out.write_all(&[name.as_bytes(), b": ", value, b"\n"].concat())?;
    }
    out.write_all(&[b"\n", &request.body[..], b"\n"].concat())
}
