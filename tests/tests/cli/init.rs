//! `iosor init`.

use std::os::unix::fs::PermissionsExt;

use iosor_tests::{Process, loopback_address, wait_until};
use tempfile::TempDir;

use crate::drill::TELNYX_PUBLIC_KEY;
use crate::{assert_says, iosor, printed};

#[tokio::test]
async fn the_demo_serves_and_its_tenant_pays_for_a_message() {
    let folder = TempDir::new().unwrap();
    let (webhooks, admin) = (loopback_address(), loopback_address());
    let command = |arguments: &[&str]| {
        let mut command = iosor(folder.path(), arguments);
        command.env("IOSOR_LISTEN__WEBHOOKS", webhooks.to_string());
        command.env("IOSOR_LISTEN__ADMIN", admin.to_string());
        command
    };
    let run = |arguments: &[&str]| command(arguments).output().unwrap();
    assert_says(&printed(run(&["init"]), 0), &[&format!("curl -i http://{webhooks}/in/main")]);
    assert_says(&printed(run(&["init"]), 1), &["exists already"]);
    let file = folder.path().join("iosor.toml").metadata().unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);

    let _server = Process::spawn(&mut command(&["serve"]), &folder.path().join("log"));
    let send = ["send", "--to", "+12025550100", "--id", "m-1"];
    wait_until("a first message", async || run(&send).status.success()).await;
    assert_says(&printed(run(&send), 0), &["duplicate"]);
    let messages = || printed(run(&["message", "export", "--json"]), 0);
    wait_until("the debit", async || messages().contains("billed")).await;
    assert_says(&messages(), &["\"demo\""]);
}

#[test]
fn every_providers_settings_are_valid_once_what_they_ask_for_is_filled_in() {
    let values = [
        ("public_url", "https://sms.example.com/in/main"),
        ("secret", "c2VjcmV0"),
        ("public_key", TELNYX_PUBLIC_KEY),
    ];
    for provider in iosor::providers::names() {
        let folder = TempDir::new().unwrap();
        let run = |arguments: &[&str]| iosor(folder.path(), arguments).output().unwrap();
        let guide = printed(run(&["init", "--provider", provider]), 0);
        assert_says(&guide, &["https://HOST/in/main"]);
        let file = folder.path().join("iosor.toml");
        for (key, value) in values {
            let (text, blank) = (std::fs::read_to_string(&file).unwrap(), format!("{key} = \"\""));
            let Some(index) = text.lines().position(|line| line == blank) else { continue };
            assert_says(&guide, &[&format!("`{key}`")]);
            assert_says(&printed(run(&["check"]), 2), &[&format!("line {}: ", index + 1)]);
            std::fs::write(&file, text.replace(&blank, &format!("{key} = \"{value}\""))).unwrap();
        }
        printed(run(&["check"]), 0);
    }
}
