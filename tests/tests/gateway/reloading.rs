//! Settings and the process itself change without a message being refused.

use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};

use iosor_tests::{
    Gateway, QueueKind, Reply, SOURCE_TOKEN, Setup, loopback_address, message, wait_until,
};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::Signal;

async fn reload(gateway: &mut Gateway, edit: impl Fn(String) -> String, logged: &str) {
    let file = gateway.folder().join("iosor.toml");
    std::fs::write(&file, edit(std::fs::read_to_string(&file).unwrap())).unwrap();
    gateway.process.signal(Signal::SIGHUP);
    wait_until(logged, async || gateway.log().contains(logged)).await;
}

#[tokio::test]
async fn sighup_reloads_sources_and_a_bad_file_changes_nothing() {
    let mut gateway = Gateway::start(QueueKind::Embedded).await;
    let added = format!("\n[sources.added]\nprovider = 'generic'\ntoken = '{SOURCE_TOKEN}'\n");
    reload(&mut gateway, |old| old.replace(SOURCE_TOKEN, "rotated") + &added, "reloaded sources")
        .await;
    assert_eq!(gateway.send(&message("a", "YES")).await.status, 401);
    assert_eq!(gateway.send_to("added", &message("a", "YES")).await.result(), "accepted");

    reload(&mut gateway, |old| old.replace("added", "renamed") + "typo = 1", "not reloaded").await;
    assert_eq!(gateway.send_to("added", &message("b", "YES")).await.result(), "accepted");
    assert_eq!(gateway.send_to("renamed", &message("b", "YES")).await.status, 404);
}

#[tokio::test]
async fn with_socket_activation_a_restart_refuses_no_connection() {
    let address = loopback_address();
    let socket = OwnedFd::from(TcpListener::bind(address).unwrap());
    fcntl(&socket, FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
    // What systemd does: the socket as descriptor 3, and two variables.
    let script = format!("LISTEN_FDS=1 LISTEN_PID=$$ exec \"$@\" 3<&{}", socket.as_raw_fd());
    let setup = Setup::new(QueueKind::Embedded).wrapped_in(&["bash", "-c", &script, "bash"]);
    let mut gateway = setup.settings(&format!("listen.webhooks = '{address}'")).start().await;
    assert_eq!(gateway.send(&message("a", "YES")).await.result(), "accepted");

    assert!(gateway.stop().await.success());
    let meanwhile = std::net::TcpStream::connect(address);
    assert!(meanwhile.is_ok(), "{meanwhile:?}");
    let waiting = tokio::spawn(Reply::of(gateway.request("main", &message("b", "YES"))));
    gateway.restart().await;
    assert_eq!(waiting.await.unwrap().unwrap().result(), "accepted");
}
