//! The real `iosor` binary, with settings and a data folder of its own.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::{Client, Process, QueueKind, Redis, eventually, loopback_address};

pub const ADMIN_TOKEN: &str = "test-admin-token";
/// Of the `generic` source `main`, which every gateway has unless its settings define `main`.
pub const SOURCE_TOKEN: &str = "test-source-token";

/// The binary of the same build as the running test or benchmark.
pub fn binary() -> PathBuf {
    let this = std::env::current_exe().expect("our own path");
    let beside = this.ancestors().skip(1).take(2).map(|folder| folder.join("iosor"));
    beside.into_iter().find(|path| path.is_file()).expect("build the iosor binary first")
}

/// How to start a gateway.
#[derive(Clone, Debug)]
pub struct Setup {
    queue: QueueKind,
    settings: toml::Table,
    roles: String,
    environment: Vec<(OsString, OsString)>,
    wrapper: Vec<String>,
}

fn merge(into: &mut toml::Table, from: toml::Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(old)), toml::Value::Table(new)) => merge(old, new),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

impl Setup {
    /// [`QueueKind::Redis`] starts a Redis too.
    pub fn new(queue: QueueKind) -> Self {
        let (settings, environment, wrapper) = Default::default();
        Self { queue, settings, roles: "gateway,worker".into(), environment, wrapper }
    }

    /// Lays TOML over the settings so far, table by table.
    pub fn settings(mut self, text: &str) -> Self {
        merge(&mut self.settings, text.parse().unwrap_or_else(|error| panic!("{error}")));
        self
    }

    /// Uses a Redis that the caller keeps.
    pub fn redis(mut self, redis: &Redis) -> Self {
        self.queue = QueueKind::Embedded;
        self.settings(&format!("queue.url = '{}'", redis.url()))
    }

    /// Uses a SQLite ledger that other processes may share.
    pub fn ledger(self, file: &Path) -> Self {
        self.settings(&format!("ledger.url = 'sqlite://{}'", file.display()))
    }

    pub fn roles(mut self, roles: &str) -> Self {
        self.roles = roles.into();
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Starts iosor through a program that execs it, such as `setpriv` or `taskset`.
    pub fn wrapped_in(mut self, command: &[&str]) -> Self {
        self.wrapper = command.iter().map(ToString::to_string).collect();
        self
    }

    /// Processes start on the calling thread, and so in its namespaces and on its cores.
    pub async fn start(self) -> Gateway {
        self.try_start().await.unwrap_or_else(|log| panic!("iosor did not start:\n{log}"))
    }

    /// Fails with what iosor printed.
    pub async fn try_start(mut self) -> Result<Gateway, String> {
        let redis = match self.queue {
            QueueKind::Redis => Some(Redis::start().await),
            QueueKind::Embedded => None,
        };
        if let Some(redis) = &redis {
            self = self.redis(redis);
        }
        let (webhooks, admin) = (loopback_address(), loopback_address());
        let mut defaults = format!(
            "listen = {{ webhooks = '{webhooks}', admin = '{admin}' }}\nadmin.token = '{ADMIN_TOKEN}'\n"
        );
        if self.settings.get("sources").and_then(|sources| sources.get("main")).is_none() {
            defaults +=
                &format!("sources.main = {{ provider = 'generic', token = '{SOURCE_TOKEN}' }}");
        }
        let own = std::mem::take(&mut self.settings);
        self = self.settings(&defaults);
        merge(&mut self.settings, own);

        let address = |key| self.settings["listen"][key].as_str()?.parse().ok();
        let (webhooks, admin) = address("webhooks").zip(address("admin")).expect("two addresses");
        let folder = TempDir::new().expect("a temporary folder");
        let process = self.spawn(folder.path());
        let client = Client::new(webhooks, admin);
        let mut gateway = Gateway { process, redis, client, setup: self, folder };
        gateway.wait_until_listening().await.map(|()| gateway)
    }

    fn command(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut words = self.wrapper.iter().map(OsString::from).chain([binary().into()]);
        let mut command = Command::new(words.next().expect("at least the binary"));
        command.args(words).args(arguments).arg("--config").arg(folder.join("iosor.toml"));
        command.envs(self.environment.iter().cloned());
        command
    }

    fn spawn(&self, folder: &Path) -> Process {
        std::fs::write(folder.join("iosor.toml"), self.settings.to_string()).expect("settings");
        let mut command = self.command(folder, &["serve", "--role", &self.roles]);
        Process::spawn(&mut command, &folder.join("iosor.log"))
    }
}

/// Also a [`Client`] of itself.
pub struct Gateway {
    pub process: Process,
    /// The Redis that [`QueueKind::Redis`] started.
    pub redis: Option<Redis>,
    client: Client,
    setup: Setup,
    folder: TempDir,
}

impl Deref for Gateway {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Gateway {
    pub async fn start(queue: QueueKind) -> Self {
        Setup::new(queue).start().await
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Of every start so far.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Holds `iosor.toml` and, by default, `data`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// SIGTERM.
    pub async fn stop(&mut self) -> ExitStatus {
        self.process.signal(Signal::SIGTERM);
        self.process.exited().await
    }

    /// `kill -9` if it still runs, then a start on the same addresses and data.
    pub async fn restart(&mut self) {
        self.restart_with(|setup| setup).await;
    }

    pub async fn restart_with(&mut self, change: impl FnOnce(Setup) -> Setup) {
        let restarted = self.try_restart_with(change).await;
        restarted.unwrap_or_else(|log| panic!("iosor did not start again:\n{log}"));
    }

    pub async fn try_restart_with(
        &mut self,
        change: impl FnOnce(Setup) -> Setup,
    ) -> Result<(), String> {
        self.kill();
        self.setup = change(self.setup.clone());
        self.process = self.setup.spawn(self.folder.path());
        self.client = Client::new(self.client.webhooks, self.client.admin);
        self.wait_until_listening().await
    }

    /// Runs another command of the binary, such as `["drill"]`, with these settings.
    pub async fn run(&self, arguments: &[&str]) -> Output {
        let command = self.setup.command(self.folder(), arguments);
        tokio::process::Command::from(command).output().await.expect("the binary runs")
    }

    async fn wait_until_listening(&mut self) -> Result<(), String> {
        eventually("iosor to listen", async || match self.process.exit_status() {
            Some(_) => Some(Err(self.log())),
            None => self.client.is_up().await.then_some(Ok(())),
        })
        .await
    }
}
