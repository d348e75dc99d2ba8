//! `iosor init`: starter settings, and a demo tenant that pays for what the printed line sends.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use axum::body::Body;
use serde_json::json;
use tower::ServiceExt;

use super::client::local_url;
use crate::admin;
use crate::config::Settings;
use crate::ledger::Ledger;
use crate::routing::Routes;
use crate::secret::Secret;
use crate::serve::data_dir;

const DEMO_NUMBER: &str = "+12025550100";

pub async fn run(file: &Path) -> anyhow::Result<()> {
    ensure!(!file.exists(), "{} exists already", file.display());
    let source_token = Secret::generate();
    let text = include_str!("starter.toml")
        .replace("@ADMIN_TOKEN@", Secret::generate().expose())
        .replace("@SOURCE_TOKEN@", source_token.expose());
    let settings = Settings::from_text(&text, file)?;
    add_demo_tenant(&settings).await?;

    let admin = local_url(settings.listen.admin, false);
    let admin_token = settings.admin.token(&settings.data_dir)?;
    let message = json!({"id": "m-1", "from": "+12025550143", "to": DEMO_NUMBER, "text": "YES"});
    let guide = format!(
        "Send this twice, and watch iosor-result change from accepted to duplicate:\n\n  \
         curl -i {}/in/main -H 'Authorization: Bearer {}' -H 'Content-Type: application/json' -d '{message}'\n\n\
         Then see the one inbox row, the one debit, and the twin with its lock key:\n\n  \
         curl -H 'Authorization: Bearer {}' '{admin}/v1/{{messages,ledger,twins}}/export'\n",
        local_url(settings.listen.webhooks, false),
        source_token.expose(),
        admin_token.expose(),
    );
    let comment: String =
        guide.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect();
    let created = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(file);
    created
        .and_then(|mut file| write!(file, "{text}\n{comment}"))
        .with_context(|| format!("cannot write {}", file.display()))?;
    println!("Wrote {}, and gave tenant demo the number {DEMO_NUMBER}.\n\n{guide}", file.display());
    Ok(())
}

/// Through the admin API's own routes, so that the demo is a tenant like any other.
async fn add_demo_tenant(settings: &Settings) -> anyhow::Result<()> {
    let _ownership = data_dir::own(&settings.data_dir)?;
    let ledger = Ledger::open(&settings.ledger, &settings.billing, &settings.data_dir)?;
    let api = admin::accounts::routes(ledger.clone(), Routes::load(ledger).await?);
    let credit = json!({
        "amount_micros": settings.billing.activation_floor_micros.max(20_000_000),
        "reference": "demo",
    });
    for (method, path, body) in [
        ("PUT", "/v1/tenants/demo".into(), json!({})),
        ("POST", "/v1/tenants/demo/credits".into(), credit),
        ("PUT", format!("/v1/numbers/{DEMO_NUMBER}"), json!({"tenant": "demo"})),
    ] {
        let request = http::Request::builder().method(method).uri(&path);
        let answer = api.clone().oneshot(request.body(Body::from(body.to_string()))?).await?;
        ensure!(answer.status().is_success(), "{method} {path} answered {}", answer.status());
    }
    Ok(())
}
