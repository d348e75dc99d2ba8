use iosor_tests::{ADMIN_TOKEN, Gateway, binary, message};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::start;

async fn printed(gateway: &Gateway, line: &str) -> String {
    let output = gateway.run(&line.split(' ').collect::<Vec<_>>()).await;
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn rows(gateway: &Gateway, line: &str) -> Vec<Value> {
    let lines = printed(gateway, &format!("{line} --json")).await;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn amounts_are_typed_and_shown_in_dollars() {
    let gateway = start().await;
    let set =
        rows(&gateway, "tenant set b --price 0.0075 --keywords YES,NO --messages-per-second 5")
            .await;
    assert_eq!(set[0]["price_micros"], 7500);
    assert_eq!(set[0]["keywords"].as_array().unwrap().len(), 2);
    printed(&gateway, "tenant credit b --amount 8.20 --reference first").await;
    let unset = rows(&gateway, "tenant set b --unset messages-per-second").await;
    assert_eq!(unset[0]["balance_micros"], 8_200_000);
    assert_eq!(
        [&set[0]["messages_per_second"], &unset[0]["messages_per_second"]],
        [&json!(5), &Value::Null]
    );
    assert!(printed(&gateway, "tenant list").await.contains(" $8.20 "));
    assert_eq!(
        rows(&gateway, "number set +12025550177 --tenant b --class bulk").await[0]["class"],
        "bulk"
    );
    printed(&gateway, "limits set --shed-bulk-at 0.25 --observe-only true").await;
    assert_eq!(
        rows(&gateway, "limits saved").await,
        [json!({"shed_bulk_at": 0.25, "observe_only": true})]
    );
}

#[tokio::test]
async fn a_message_cannot_act_on_the_terminal() {
    let gateway = start().await;
    let text = "a\u{1b}[2J\u{9b}1m\u{202e}\r\nb";
    gateway.send(&message("m-1", text)).await;
    gateway.settled().await;
    for line in ["message export", "message export --json", "inbox read acme"] {
        let shown = printed(&gateway, line).await;
        assert!(
            shown.contains("[2J") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']),
            "{shown:?}"
        );
    }
    assert_eq!(rows(&gateway, "message export --state billed").await[0]["text"], text);
    assert!(printed(&gateway, "message export --format csv").await.starts_with("key,source,"));
}

#[tokio::test]
async fn lists_are_followed_across_pages() {
    let gateway = start().await;
    let batch: Value = (0..550).map(|n| message(&format!("a-{n}"), "YES")).collect();
    gateway.send(&batch).await.result();
    let batch: Value = (0..550).map(|n| message(&format!("b-{n}"), "YES")).collect();
    gateway.send(&batch).await.result();
    gateway.settled().await;
    for (line, count) in [
        ("inbox read acme", 100),
        ("inbox read acme --limit 1001", 1001),
        ("inbox read acme --all", 1100),
        ("message export", 1100),
    ] {
        assert_eq!(rows(&gateway, line).await.len(), count, "{line}");
    }
}

#[tokio::test]
async fn exit_codes_say_what_went_wrong() {
    let mut gateway = start().await;
    for (line, code) in [
        ("limits set --burst 0", 2),
        ("limits reset ..", 2),
        ("tenant show nobody", 3),
        ("tenant credit acme --amount 1 --reference opening", 4),
        ("status --admin-token wrong", 5),
    ] {
        let output = gateway.run(&line.split(' ').collect::<Vec<_>>()).await;
        assert_eq!(output.status.code(), Some(code), "{line}: {output:?}");
    }
    gateway.stop().await;
    assert_eq!(gateway.run(&["status"]).await.status.code(), Some(6));
}

#[tokio::test]
async fn the_environment_names_a_server_and_a_closed_pipe_is_quiet() {
    let gateway = start().await;
    for arguments in [&["status"][..], &["ledger", "export"], &["man"], &["completions", "bash"]] {
        let mut command = Command::new(binary());
        command.args(arguments).env("IOSOR_ADMIN_TOKEN", ADMIN_TOKEN);
        command.env("IOSOR_ADMIN_URL", format!("http://{}", gateway.admin));
        let output = command.output().await.unwrap();
        assert!(output.status.success() && !output.stdout.is_empty(), "{output:?}");

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let child = command.stdout(writer).stderr(std::process::Stdio::piped()).spawn().unwrap();
        let output = child.wait_with_output().await.unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
