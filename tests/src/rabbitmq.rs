//! A RabbitMQ of our own, with its own Erlang port mapper, all on loopback.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use lapin::{Connection, ConnectionProperties};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, loopback_address, wait_until};

pub const PASSWORD: &str = "test-broker-password";
const USER: &str = "iosor";
/// Debian's `/usr/sbin` has wrappers that switch to the system's user and folders.
const DEBIAN_SCRIPTS: &str = "/usr/lib/rabbitmq/bin";
/// Names the folder of another release's `rabbitmq-server`, whose Erlang must be on the `PATH`.
const SCRIPTS_VARIABLE: &str = "IOSOR_TEST_RABBITMQ";
const ERLANG_ON_LOOPBACK: &str = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";
/// Few schedulers, which sleep rather than spin when idle.
const SMALL_ERLANG: &str = "-noinput +S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none";

pub struct RabbitMq {
    /// The Erlang machine itself, so that a signal pauses or kills the broker.
    pub process: Process,
    pub address: SocketAddr,
    port_mapper: PortMapper,
    folder: TempDir,
}

/// Erlang would otherwise start an `epmd` that listens everywhere and outlives the test.
struct PortMapper {
    port: u16,
    _process: Process,
}

impl RabbitMq {
    pub async fn start() -> Self {
        Self::start_with("", &[]).await
    }

    /// `settings` are lines of `rabbitmq.conf`. `virtual_hosts` come in addition to `/`.
    pub async fn start_with(settings: &str, virtual_hosts: &[String]) -> Self {
        let (folder, address) = (TempDir::new().expect("a temporary folder"), loopback_address());
        let write = |name, text: &str| {
            std::fs::write(folder.path().join(name), text).expect("a file in our own folder");
        };
        let definitions_file = folder.path().join("definitions.json");
        let own = format!("listeners.tcp.1 = {address}\ndisk_free_limit.absolute = 10MB");
        let own = format!("{own}\nload_definitions = {}", definitions_file.display());
        write("rabbitmq.conf", &format!("{own}\n{settings}\n"));
        write("definitions.json", &definitions(virtual_hosts).to_string());
        write("enabled_plugins", "[].");
        let port_mapper = PortMapper::start(folder.path()).await;
        let process = spawn(folder.path(), &port_mapper);
        let mut broker = Self { process, address, port_mapper, folder };
        broker.wait_until_ready().await;
        broker
    }

    /// `kill -9` if it still runs, then a start on the same address and data.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = spawn(self.folder.path(), &self.port_mapper);
        self.wait_until_ready().await;
    }

    async fn wait_until_ready(&mut self) {
        let url = self.url();
        // Erlang loads a thousand modules first, which takes a loaded machine over a minute.
        for _ in 0..3000 {
            assert!(self.process.exit_status().is_none(), "RabbitMQ exited");
            if TcpStream::connect(self.address).is_ok() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let connect = async || Connection::connect(&url, ConnectionProperties::default()).await;
        wait_until("RabbitMQ", async || connect().await.is_ok()).await;
    }

    pub fn url(&self) -> String {
        self.url_of("%2f")
    }

    pub fn url_of(&self, virtual_host: &str) -> String {
        format!("amqp://{USER}:{PASSWORD}@{}/{virtual_host}", self.address)
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Runs `rabbitmqctl`, which takes seconds, and returns what it printed.
    pub async fn control(&self, arguments: &[&str]) -> String {
        let mut command = script("rabbitmqctl", self.folder.path(), &self.port_mapper);
        command.args(arguments);
        let output = tokio::process::Command::from(command).kill_on_drop(true).output().await;
        let output = output.expect("rabbitmqctl runs");
        assert!(output.status.success(), "rabbitmqctl {arguments:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

impl PortMapper {
    async fn start(folder: &Path) -> Self {
        let port = free_port();
        let mut command = Command::new("epmd");
        command.args(["-address", "127.0.0.1", "-port", &port.to_string()]);
        let process = Process::spawn(&mut command, &folder.join("epmd.log"));
        wait_until("epmd", async || TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
        Self { port, _process: process }
    }
}

/// Erlang's nodes find each other at 127.0.0.1 only, which other test processes share.
fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr()).expect("a port").port()
}

fn definitions(virtual_hosts: &[String]) -> Value {
    let hosts = || virtual_hosts.iter().map(String::as_str).chain(["/"]);
    let permit =
        |host| json!({"user": USER, "vhost": host, "configure": ".*", "write": ".*", "read": ".*"});
    json!({
        "users": [{"name": USER, "password": PASSWORD, "tags": ""}],
        "vhosts": hosts().map(|host| json!({"name": host})).collect::<Vec<_>>(),
        "permissions": hosts().map(permit).collect::<Vec<_>>(),
    })
}

fn script(name: &str, folder: &Path, port_mapper: &PortMapper) -> Command {
    let scripts = std::env::var_os(SCRIPTS_VARIABLE).unwrap_or_else(|| DEBIAN_SCRIPTS.into());
    let mut command = Command::new(PathBuf::from(scripts).join(name));
    command
        .current_dir(folder)
        .env("HOME", folder)
        .env("ERL_AFLAGS", ERLANG_ON_LOOPBACK)
        .env("ERL_EPMD_ADDRESS", "127.0.0.1")
        .env("ERL_EPMD_PORT", port_mapper.port.to_string())
        .env("RABBITMQ_NODENAME", "rabbit@localhost")
        .env("RABBITMQ_LOGS", "-");
    for (variable, file) in [
        ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
        ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
        ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins"),
        ("RABBITMQ_MNESIA_BASE", "data"),
        ("RABBITMQ_LOG_BASE", "log"),
    ] {
        command.env(variable, folder.join(file));
    }
    command
}

fn spawn(folder: &Path, port_mapper: &PortMapper) -> Process {
    let mut command = script("rabbitmq-server", folder, port_mapper);
    command
        // Makes the script become Erlang, rather than run it as a child that a kill would miss.
        .env("RABBITMQ_ALLOW_INPUT", "true")
        .env("RABBITMQ_DIST_PORT", free_port().to_string())
        .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", SMALL_ERLANG);
    Process::spawn(&mut command, &folder.join("rabbitmq.log"))
}
