//! A retry storm, a bulk spike and two floods, while one-time passwords keep arriving.

mod acts;
mod screen;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use iosor_tests::namespace::Network;
use iosor_tests::receiver::Receiver;
use iosor_tests::{Gateway, QueueKind, Setup};
use serde_json::json;

use self::acts::{Act, BULK_NUMBER, OTP_NUMBER, Otps};
use self::screen::Screen;
use crate::Options;

const SETTINGS: &str = "
    delivery.allow_networks = ['127.0.0.0/8']
    limits.messages_per_second = 200
    limits.xdp_unknown_syn_per_second = 2000";

pub async fn run(options: &Options) -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "the demo needs root, for its network namespaces");
    let seconds_per_act = if options.quick { 2 } else { 6 };
    tokio::task::spawn_blocking(move || {
        Network::run(async |network| play(network, seconds_per_act).await)
    })
    .await?
}

async fn play(network: Arc<Network>, seconds_per_act: u32) -> Result<()> {
    let gateway = Setup::guarded(QueueKind::Embedded).settings(SETTINGS).start().await;
    let application = Receiver::start().await;
    open_accounts(&gateway, &application).await;
    let guard = &gateway.status().await["xdp"];
    ensure!(guard["mode"] == "native", "the guard did not attach in native mode: {guard}");
    println!(
        "iosor runs in a private network namespace, with its XDP guard on a veth and limits of \
         200 messages/s and 2,000 SYNs/s from strangers.\nA provider sends one-time passwords throughout. Each line is one second."
    );

    let otps = Otps::start(&network);
    let mut screen = Screen::new(&gateway, &application);
    for act in Act::ALL {
        screen.announce(act.caption());
        let _playing = act.start(&network)?;
        for _ in 0..seconds_per_act {
            tokio::time::sleep(Duration::from_secs(1)).await;
            screen.show(&otps.sent).await;
        }
    }

    let (sent, slowest) = otps.stop().await?;
    let arrived = application.accepted_keys(sent).await.len();
    let debits = gateway.debits().await;
    let charged = debits.iter().filter(|debit| debit["tenant"] == "bank").count();
    println!(
        "\n{sent} one-time passwords sent, {arrived} delivered to the tenant, {charged} charged. \
         The slowest was acknowledged in {} ms.",
        slowest.as_millis()
    );
    ensure!(arrived == sent && charged == sent, "each should be delivered and charged once");
    println!("The namespaces, the gateway and its data go away with this process.");
    Ok(())
}

async fn open_accounts(gateway: &Gateway, application: &Receiver) {
    for (tenant, number, class) in [("bank", OTP_NUMBER, "critical"), ("shop", BULK_NUMBER, "bulk")]
    {
        gateway.add_tenant(tenant, number).await;
        let holder = json!({"tenant": tenant, "class": class});
        gateway.ok("PUT", &format!("/v1/numbers/{number}"), holder).await;
    }
    gateway.ok("PUT", "/v1/tenants/bank", json!({"webhook_url": application.url()})).await;
}
