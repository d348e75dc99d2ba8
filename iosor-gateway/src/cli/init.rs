//! `iosor init`: starter settings, for a provider or for a demo whose tenant is ready to pay.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::json;

use super::client::local_url;
use crate::config::Settings;
use crate::ledger::Ledger;
use crate::ledger::numbers::Claim;
use crate::ledger::tenants::TenantChange;
use crate::ledger::wallet::{Kind, Posting};
use crate::message::Time;
use crate::providers;
use crate::secret::Secret;
use crate::serve::data_dir;

const DEMO_NUMBER: &str = "+12025550100";

pub async fn run(file: &Path, provider: Option<&str>) -> anyhow::Result<()> {
    ensure!(!file.exists(), "{} exists already", file.display());
    let source_token = Secret::generate();
    let starter = providers::starter(provider.unwrap_or("generic"), "main", &source_token);
    let starter = starter.context("there is no such provider")?;
    let text = include_str!("starter.toml")
        .replace("@ADMIN_TOKEN@", Secret::generate().expose())
        .replace("@SOURCE@", &starter.table);
    let (done, guide) = match provider {
        Some(provider) => {
            (String::new(), next_steps(provider, &starter.keys_to_fill_in, &starter.hint))
        }
        None => {
            let settings = Settings::from_text(&text, file)?;
            add_demo_tenant(&settings).await?;
            let done = format!(", and gave tenant demo the number {DEMO_NUMBER}");
            (done, demo_steps(&settings, &source_token)?)
        }
    };
    let comment: String =
        guide.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect();
    let created = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(file);
    created
        .and_then(|mut file| write!(file, "{text}\n{comment}"))
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(writeln!(io::stdout(), "Wrote {}{done}.\n\n{guide}", file.display())?)
}

fn next_steps(provider: &str, keys: &[&str], hint: &str) -> String {
    let fill_in = match keys {
        [] => "[sources.main] has fresh credentials.".into(),
        keys => format!("Fill in `{}` under [sources.main].", keys.join("` and `")),
    };
    format!(
        "{fill_in} Then run `iosor check`, `iosor serve` and `iosor drill`.\n\n\
         At {provider}, with HOST for this gateway's public name:\n\n  {}\n",
        hint.replace(". ", ".\n  ")
    )
}

fn demo_steps(settings: &Settings, source_token: &Secret) -> io::Result<String> {
    let admin = local_url(settings.listen.admin, false);
    let message = json!({"id": "m-1", "from": "+12025550143", "to": DEMO_NUMBER, "text": "YES"});
    Ok(format!(
        "Send this twice, and watch iosor-result change from accepted to duplicate:\n\n  \
         curl -i {}/in/main -H 'Authorization: Bearer {}' -H 'Content-Type: application/json' -d '{message}'\n\n\
         Then see the one inbox row, the one debit, and the twin with its lock key:\n\n  \
         curl -H 'Authorization: Bearer {}' '{admin}/v1/{{messages,ledger,twins}}/export'\n",
        local_url(settings.listen.webhooks, false),
        source_token.expose(),
        settings.admin.token(&settings.data_dir)?.expose(),
    ))
}

async fn add_demo_tenant(settings: &Settings) -> anyhow::Result<()> {
    let _ownership = data_dir::own(&settings.data_dir)?;
    let ledger = Ledger::open(&settings.ledger, &settings.billing, &settings.data_dir)?;
    let amount_micros = settings.billing.activation_floor_micros.max(20_000_000);
    let credit = Posting { amount_micros, reference: "demo".into(), ..Posting::default() };
    let (claim, now) = (Claim { tenant: "demo".into(), ..Claim::default() }, Time::now());
    ledger.put_tenant("demo", TenantChange::default(), now).await?;
    ledger.post("demo", Kind::Credit, credit, now).await?;
    ledger.allocate(DEMO_NUMBER, claim, now).await?;
    Ok(())
}
