//! The README's first screen, typed into a shell as it stands. This builds the release binary.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use iosor_tests::{Process, loopback_address, wait_until};
use tempfile::TempDir;

/// Inside the checkout, so that cargo finds it, and apart from any settings and data that it has.
fn folder() -> TempDir {
    let inside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target");
    std::fs::create_dir_all(&inside).unwrap();
    let folder = TempDir::new_in(inside).unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    symlink(target, folder.path().join("target")).unwrap();
    folder
}

#[tokio::test]
async fn the_readmes_commands_show_one_event_for_two_copies() {
    let blocks = include_str!("../../README.md").split("```sh\n").skip(1);
    let mut commands = blocks.filter_map(|rest| rest.split("```").next()).flat_map(str::lines);
    let (folder, webhooks, admin) = (folder(), loopback_address(), loopback_address());
    let shell = |line: &str| {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("exec {line}")).current_dir(&folder).env("no_proxy", "*");
        shell.env("IOSOR_LISTEN__WEBHOOKS", webhooks.to_string());
        shell.env("IOSOR_LISTEN__ADMIN", admin.to_string());
        shell
    };
    let run = |line: &str| {
        let output = shell(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };

    let log = folder.path().join("log");
    let mut server = Process::spawn(&mut shell(commands.next().unwrap()), &log);
    // No deadline, since this is a whole build.
    while !server.log().contains("\"listening\"") {
        assert_eq!(server.exit_status(), None);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let printed = server.log();
    let curls: Vec<_> = printed.lines().filter(|line| line.starts_with("  curl ")).collect();
    let [send, show] = curls[..] else { panic!("expected two curl lines") };
    for result in ["accepted", "duplicate"] {
        assert!(run(send).contains(&format!("iosor-result: {result}")));
    }
    wait_until("the debit", async || run(show).contains("\"billed\"")).await;
    let shown = run(show);
    for once in ["\"billed\"", "\"debit\"", "\"seen_at\""] {
        assert_eq!(shown.matches(once).count(), 1, "{once} in {shown}");
    }
    assert!(commands.map(run).count() > 0);
}
