//! What the rules and the dashboard name is what iosor exports.

use std::collections::BTreeSet;

use iosor_tests::namespace::{INTERFACE, Network};
use iosor_tests::rabbitmq::RabbitMq;
use iosor_tests::receiver::{Answer, Receiver};
use iosor_tests::{Client, Gateway, QueueKind, Reply, Setup, TO, message, wait_until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{dashboard_queries, promtool, read};

async fn scrape(gateway: &Client) -> String {
    gateway.call("GET", "/metrics", Value::Null).await.body
}

fn metric_names(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("iosor_")).map(String::from).collect()
}

/// Waits until every metric in use for which `is_due` holds is exported, and returns the scrape.
async fn check_names(gateway: &Client, is_due: impl Fn(&str) -> bool) -> String {
    let uses = read("packaging/monitoring/alerts.yml") + &dashboard_queries().join("\n");
    let due: Vec<_> = metric_names(&uses).into_iter().filter(|name| is_due(name)).collect();
    assert!(!due.is_empty());
    for name in due {
        wait_until(&name, async || metric_names(&scrape(gateway).await).contains(&name)).await;
    }
    let metrics = scrape(gateway).await;
    promtool(&["check", "metrics"], &metrics);
    let manual = metric_names(&read("docs/monitoring.md"));
    for family in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert!(manual.contains(family), "docs/monitoring.md lacks {family}");
    }
    metrics
}

#[tokio::test]
async fn every_metric_in_use_is_exported_and_no_label_holds_a_senders_data() {
    let broker = RabbitMq::start().await;
    let receiver = Receiver::start().await;
    let gateway = Setup::new(QueueKind::Redis)
        .settings(&format!("broker.url = '{}'", broker.url()))
        .settings("delivery = { allow_networks = ['127.0.0.0/8'], retry_after = ['10ms'] }")
        .start()
        .await;
    gateway.add_tenant("acme", TO).await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({"webhook_url": receiver.url()})).await;
    gateway.send(&message("delivered", "YES")).await;
    receiver.accepted_keys(1).await;
    receiver.answer(|_| Answer::Status(500));
    gateway.send(&message("given-up", "YES")).await;
    let unsigned = gateway.http.post(gateway.url("/in/main")).bearer_auth("wrong");
    assert_eq!(Reply::of(unsigned).await.unwrap().status, 401);
    assert_eq!(gateway.send_to("invented", &message("lost", "YES")).await.status, 404);

    let metrics = check_names(&gateway, |name| !name.starts_with("iosor_xdp_")).await;
    for unbounded in ["acme", "invented", "given-up", "202555", "127.0"] {
        let mut labels = metrics.lines().filter_map(|line| Some(line.split_once('}')?.0));
        assert_eq!(labels.find(|labels| labels.contains(unbounded)), None);
    }
}

#[test]
#[ignore = "needs root"]
fn every_xdp_metric_in_use_is_exported() {
    let checked = Network::run(async |_| {
        let setup = Setup::new(QueueKind::Embedded);
        let gateway = setup.settings(&format!("xdp.interface = '{INTERFACE}'")).start().await;
        check_names(&gateway, |name| name.starts_with("iosor_xdp_")).await;
        Ok(())
    });
    checked.unwrap();
}

#[tokio::test]
async fn a_removed_source_does_not_look_silent() {
    let mut gateway = Gateway::start(QueueKind::Embedded).await;
    let series = |source| format!("iosor_source_last_accepted_seconds{{source=\"{source}\"}}");
    assert!(scrape(&gateway).await.contains(&series("main")));
    let file = gateway.folder().join("iosor.toml");
    let settings = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, settings.replace("sources.main", "sources.other")).unwrap();
    gateway.process.signal(Signal::SIGHUP);
    wait_until("the reload", async || gateway.log().contains("reloaded sources")).await;
    let metrics = scrape(&gateway).await;
    assert!(metrics.contains(&series("other")) && !metrics.contains(&series("main")), "{metrics}");
}
