use std::os::unix::fs::PermissionsExt;

use iosor_tests::postgres::Postgres;
use iosor_tests::{TO, on_both_queues, wait_until};

use super::*;

on_both_queues!(
    after_a_restore_to_sqlite_a_resent_message_is_accepted,
    after_a_restore_to_postgres_a_resent_message_is_accepted,
);

async fn after_a_restore_to_sqlite_a_resent_message_is_accepted(queue: QueueKind) {
    let folder = tempfile::tempdir().unwrap();
    let url = |name| format!("sqlite://{}/{name}", folder.path().display());
    back_up_and_restore(queue, &url("lost"), &url("new")).await;
}

async fn after_a_restore_to_postgres_a_resent_message_is_accepted(queue: QueueKind) {
    let server = Postgres::shared().await;
    back_up_and_restore(queue, &server.schema().await, &server.schema().await).await;
}

async fn back_up_and_restore(queue: QueueKind, lost: &str, new: &str) {
    let mut gateway = on_ledger(Setup::new(queue), lost).start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, 0..20).await;
    gateway.settled().await;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("backup");
    let [backup, restore] = ["backup", "restore"].map(|verb| [verb, path.to_str().unwrap()]);
    let (saved, ()) = tokio::join!(run(&gateway, &backup), send_many(&gateway, 20..400));
    saved.unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_has(&run(&gateway, &backup).await.unwrap_err(), "exists");
    send_many(&gateway, 400..410).await;
    gateway.settled().await;

    assert_has(&run(&gateway, &restore).await.unwrap_err(), "another iosor is using");
    gateway.stop().await;
    assert_has(&run(&gateway, &restore).await.unwrap_err(), "holds a ledger");
    let mut command = tokio::process::Command::new(iosor_tests::binary());
    command.current_dir(gateway.folder()).args(restore).env("IOSOR_LEDGER__URL", new);
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);

    gateway.restart_with(|setup| on_ledger(setup, new)).await;
    assert_eq!(gateway.send(&message("409", "hi")).await.result(), "accepted");
    wait_until("the locks", async || gateway.status().await["queue"]["locks"].as_u64() > Some(20))
        .await;
    assert_eq!(gateway.send(&message("0", "hi")).await.result(), "duplicate");
    send_many(&gateway, 0..410).await;
    assert_each_charged_once(&gateway, 410).await;
}

#[tokio::test]
async fn no_command_takes_an_absent_ledger_for_an_empty_one() {
    let (server, folder) = (Postgres::shared().await, tempfile::tempdir().unwrap());
    for settings in [String::new(), format!("ledger.url = '{}'", server.schema().await)] {
        std::fs::write(folder.path().join("iosor.toml"), settings).unwrap();
        for arguments in [&["audit"][..], &["backup", "copy"], &["restore", "copy"]] {
            let mut command = tokio::process::Command::new(iosor_tests::binary());
            let output = command.current_dir(&folder).args(arguments).output().await.unwrap();
            assert_has(&String::from_utf8_lossy(&output.stderr), "there is no ledger");
            assert_eq!(output.status.code(), Some(1));
        }
    }
}
