//! `cargo xtask schema`: schemathesis against a gateway of its own, on loopback.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::host::{self, Package};
use crate::test;

const VERSION: &str = "4.32.5";
const TOKEN: &str = "schema-test-token";
const START_TIMEOUT: Duration = Duration::from_secs(60);

pub fn run() -> Result<()> {
    let schemathesis = install()?;
    let folder = host::fresh_folder("schema")?;
    let gateway = Gateway::start(&folder)?;
    host::run(
        Command::new(schemathesis)
            .current_dir(&folder)
            .env("no_proxy", "*")
            .arg("--config-file")
            .arg(host::workspace().join("xtask/schemathesis.toml"))
            .args(["run", &format!("http://{}/openapi.json", gateway.admin)])
            .args(["--header", &format!("Authorization: Bearer {TOKEN}")]),
    )
}

/// Into a virtual environment in the user's cache.
fn install() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache =
        cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("no home folder")?;
    let environment = cache.join(format!("iosor/schemathesis-{VERSION}"));
    let program = environment.join("bin/schemathesis");
    if !program.exists() {
        let create = || host::run(Command::new("python3").args(["-m", "venv"]).arg(&environment));
        create().or_else(|_| {
            host::install(&[Package {
                name: "python3-venv",
                provides: "/usr/share/doc/python3-venv",
            }])?;
            create()
        })?;
        let pinned = format!("schemathesis=={VERSION}");
        host::run(Command::new(environment.join("bin/pip")).args(["install", "--quiet", &pinned]))?;
    }
    Ok(program)
}

/// It has no worker, so nothing is delivered to the URLs that the run makes up.
struct Gateway {
    process: Child,
    admin: SocketAddr,
}

impl Gateway {
    fn start(folder: &Path) -> Result<Self> {
        let admin = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let settings = format!(
            "listen = {{ webhooks = '127.0.0.1:0', admin = '{admin}' }}\n\
             admin.token = '{TOKEN}'\n\
             sources.main = {{ provider = 'generic', token = '{TOKEN}' }}\n"
        );
        fs::write(folder.join("iosor.toml"), settings)?;
        let log = folder.join("iosor.log");
        // The environment could name real stores.
        let process = Command::new(test::build()?.join("iosor"))
            .env_clear()
            .current_dir(folder)
            .args(["serve", "--config", "iosor.toml", "--role", "gateway"])
            .stderr(fs::File::create(&log)?)
            .spawn()?;
        let (mut gateway, started) = (Self { process, admin }, Instant::now());
        loop {
            std::thread::sleep(Duration::from_millis(200));
            let is_alive = gateway.process.try_wait()?.is_none();
            ensure!(
                is_alive && started.elapsed() < START_TIMEOUT,
                "iosor did not start: see {}",
                log.display()
            );
            if TcpStream::connect(admin).is_ok() {
                return Ok(gateway);
            }
        }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
