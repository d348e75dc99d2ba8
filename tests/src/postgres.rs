//! A PostgreSQL of our own, as durable as it is by default.

use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, geteuid};
use tempfile::TempDir;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::{PATIENCE, Process, loopback_address, wait_until};

pub struct Postgres {
    pub address: SocketAddr,
    pub password: String,
    process: Process,
    command: Command,
    folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::start_with(&[], &[]).await
    }

    /// One server for all tests that run at the same time. Leave it as it is.
    pub async fn shared() -> Arc<Self> {
        static SHARED: tokio::sync::Mutex<Weak<Postgres>> =
            tokio::sync::Mutex::const_new(Weak::new());
        let mut shared = SHARED.lock().await;
        let server = match shared.upgrade() {
            Some(server) => server,
            None => Arc::new(Self::start().await),
        };
        *shared = Arc::downgrade(&server);
        server
    }

    /// Each of `settings` is `name=value`, and wins over ours. `files` go in the data folder.
    pub async fn start_with(settings: &[&str], files: &[(&str, &str)]) -> Self {
        let (folder, address) = (TempDir::new().expect("a temporary folder"), loopback_address());
        let password = hex::encode(rand::random::<[u8; 12]>());
        hand_over(folder.path(), 0o700);
        write(&folder.path().join("password"), &password);
        let mut initdb = program("initdb", folder.path());
        initdb.args(["--username=iosor", "--pwfile=password", "--auth=password"]);
        initdb.args(["--encoding=UTF8", "--no-locale", "--no-sync"]);
        let output = tokio::process::Command::from(initdb).output().await.expect("initdb");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // SCRAM takes an unoptimised client a tenth of a second for each connection.
        for (name, text) in
            [("pg_hba.conf", "host all all 127.0.0.0/8 password")].iter().chain(files)
        {
            write(&folder.path().join("data").join(name), text);
        }

        let mut command = program("postgres", folder.path());
        command.args(["-h", &address.ip().to_string(), "-p", &address.port().to_string()]);
        let ours =
            ["unix_socket_directories=", "dynamic_shared_memory_type=mmap", "max_connections=300"];
        command.args(ours.iter().chain(settings).flat_map(|setting| ["-c", setting]));
        let process = Process::spawn(&mut command, &folder.path().join("postgres.log"));
        let mut server = Self { address, password, process, command, folder };
        server.wait_until_ready().await;
        server
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://iosor:{}@{}/{database}", self.password, self.address)
    }

    /// The URL of a new, empty database.
    pub async fn database(&self) -> String {
        let name = format!("iosor_{:x}", rand::random::<u64>());
        query(&self.url("postgres"), &format!("CREATE DATABASE {name}")).await;
        self.url(&name)
    }

    /// The URL of a new, empty schema, which is much cheaper than a database.
    pub async fn schema(&self) -> String {
        let (url, name) = (self.url("postgres"), format!("iosor_{:x}", rand::random::<u64>()));
        query(&url, &format!("CREATE SCHEMA {name}")).await;
        format!("{url}?options=-csearch_path%3D{name}")
    }

    /// `kill -9`, to every process of the server.
    pub fn kill(&mut self) {
        self.pause();
        self.signal_children(Signal::SIGKILL);
        self.process.kill();
    }

    /// Connections stay open, and nothing answers.
    pub fn pause(&mut self) {
        self.process.signal(Signal::SIGSTOP);
        self.signal_children(Signal::SIGSTOP);
    }

    pub fn resume(&mut self) {
        self.signal_children(Signal::SIGCONT);
        self.process.signal(Signal::SIGCONT);
    }

    /// `kill -9` if it still runs, then a start from what is on disk.
    pub async fn restart(&mut self) {
        self.kill();
        self.wait_until_ready().await;
    }

    /// Starts the server whenever it is not running: it gives up while old backends are dying.
    async fn wait_until_ready(&mut self) {
        let url = self.url("postgres");
        wait_until("PostgreSQL", async || {
            if self.process.exit_status().is_some() {
                let log = self.folder.path().join("postgres.log");
                self.process = Process::spawn(&mut self.command, &log);
            }
            try_query(&url, "SELECT 1").await.is_ok()
        })
        .await;
    }

    /// Each child leads a process group of its own.
    fn signal_children(&mut self, signal: Signal) {
        if self.process.exit_status().is_some() {
            return;
        }
        let list = format!("/proc/{0}/task/{0}/children", self.pid());
        for child in std::fs::read_to_string(list).expect("a live child").split_whitespace() {
            // It may have ended since.
            let _ = kill(Pid::from_raw(child.parse().expect("a process id")), signal);
        }
    }
}

impl Drop for Postgres {
    /// SIGQUIT, since `kill -9` would leave a segment of shared memory behind.
    fn drop(&mut self) {
        self.resume();
        self.process.signal(Signal::SIGQUIT);
        let deadline = Instant::now() + PATIENCE;
        while self.process.exit_status().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// The first column of each row, as text. Null is empty.
pub async fn query(url: &str, sql: &str) -> Vec<String> {
    try_query(url, sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}"))
}

pub async fn try_query(url: &str, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
    let first_column = |message| match message {
        SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
        _ => None,
    };
    let messages = connect(url).await?.simple_query(sql).await?;
    Ok(messages.into_iter().filter_map(first_column).collect())
}

pub async fn connect(url: &str) -> Result<tokio_postgres::Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// PostgreSQL refuses to run as root.
fn stand_in() -> Option<User> {
    geteuid().is_root().then(|| User::from_name("nobody").ok().flatten().expect("the user nobody"))
}

fn hand_over(path: &Path, mode: u32) {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).expect("our own file");
    if let Some(user) = stand_in() {
        chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw())).expect("we are root");
    }
}

fn write(path: &Path, text: &str) {
    std::fs::write(path, text).expect("our own folder");
    hand_over(path, 0o600);
}

/// Debian keeps the server's programs off the `PATH`, in a folder for each version.
fn program(name: &str, folder: &Path) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let installed = versions.map(|version| version.path().join("bin").join(name));
    let newest = installed.filter(|path| path.is_file()).max();
    let mut command = Command::new(newest.unwrap_or_else(|| PathBuf::from(name)));
    command.current_dir(folder).args(["-D", "data"]);
    if let Some(user) = stand_in() {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    command
}
