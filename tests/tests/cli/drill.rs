//! `iosor send` and `iosor drill`.

use iosor_tests::receiver::Receiver;
use iosor_tests::{Gateway, QueueKind, SOURCE_TOKEN, Setup, TO};

use crate::{assert_says, printed};

pub const TELNYX_PUBLIC_KEY: &str = "s2uu6xrpJDzedwQAsGcHLWZsYsrsrVo4/quDo18lApo=";
const TELNYX_PRIVATE_KEY: &str = "gjKLQaLztf5HL1V+vmIy6ZjTeoHoNzz+0Y4+S9+lZQ4=";

fn source(name: &str, provider: &str, more: &str) -> String {
    let credentials = match provider {
        "telnyx" => format!("public_key = '{TELNYX_PUBLIC_KEY}'"),
        "generic" | "bandwidth" | "infobip" | "jasmin" | "kannel" => "token = 'a-token'".into(),
        _ => "secret = 'c2VjcmV0'\npublic_url = 'https://sms.example.com/in'".into(),
    };
    format!("[sources.{name}]\nprovider = '{provider}'\n{credentials}\n{more}\n")
}

async fn start(settings: &str) -> Gateway {
    let gateway = Setup::new(QueueKind::Embedded).settings(settings).start().await;
    gateway.add_tenant("acme", TO).await;
    gateway
}

#[tokio::test]
async fn every_provider_can_be_drilled_and_no_real_tenant_pays() {
    let mut names: Vec<_> = iosor::providers::names().collect();
    let all = names.iter().map(|name| source(name, name, "default_country = 'DE'"));
    let fenced = source("fenced", "twilio", "allow_networks = ['192.0.2.0/24']");
    let gateway = start(&all.chain([fenced]).collect::<String>()).await;
    names.push("fenced");
    for name in &names {
        let said = printed(gateway.run(&["drill", "--source", name]).await, 0);
        assert_says(&said, &["One event, one inbox row, one debit."]);
        assert_eq!(said.contains("Not proved"), ["telnyx", "fenced"].contains(name), "{said}");
    }
    let debits = gateway.debits().await;
    assert_eq!(debits.len(), names.len());
    assert!(debits.iter().all(|debit| debit["tenant"] == "iosor-drill"));
}

#[tokio::test]
async fn an_application_gets_a_made_up_message_only_when_asked() {
    let application = Receiver::start().await;
    let forward = format!("forward_to = '{}'", application.url());
    let gateway =
        start(&(source("a", "twilio", &forward) + &source("b", "telnyx", &forward))).await;
    assert_says(&printed(gateway.run(&["send", "--to", TO]).await, 1), &["add --forward"]);
    for name in ["a", "b"] {
        let said = printed(gateway.run(&["drill", "--source", name]).await, 0);
        assert_says(&said, &["Not proved: forwarding"]);
    }
    for name in ["a", "b"] {
        let said = printed(gateway.run(&["drill", "--source", name, "--forward"]).await, 0);
        assert_says(&said, &["one delivery", application.received().last().unwrap().key()]);
    }
    assert_eq!(application.received().len(), 2);
}

#[tokio::test]
async fn a_test_key_pair_opens_telnyxs_front_door() {
    let gateway = start(&source("a", "telnyx", "")).await;
    assert_says(&printed(gateway.run(&["send"]).await, 1), &["--private-key"]);
    let file = gateway.folder().join("key");
    let run =
        async |command| gateway.run(&[command, "--private-key", file.to_str().unwrap()]).await;
    std::fs::write(&file, TELNYX_PUBLIC_KEY).unwrap();
    assert_says(&printed(run("send").await, 1), &["not the private key"]);
    std::fs::write(&file, format!("{TELNYX_PRIVATE_KEY}\n")).unwrap();
    assert_says(&printed(run("send").await, 0), &["accepted"]);
    assert!(!printed(run("drill").await, 0).contains("Not proved"));
}

#[tokio::test]
async fn a_sent_message_reaches_its_tenant_and_a_printed_one_goes_nowhere() {
    let gateway = start(&source("a", "vonage-sms", "")).await;
    let request = printed(gateway.run(&["send", "--source", "main", "--print"]).await, 0);
    assert_says(&request, &["POST /in/main\n", SOURCE_TOKEN]);
    printed(gateway.run(&["send", "--to", TO, "--text", "Grüße & co"]).await, 0);
    let [message] = &gateway.messages().await[..] else { panic!("not one message") };
    assert_eq!([&message["tenant"], &message["text"]], ["acme", "Grüße & co"]);
}
