//! Chromium, driven as a person would drive it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use iosor_tests::{ADMIN_TOKEN, Gateway, Process, eventually, wait_until};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

const ENTER: &str = "\u{e007}";
const SELECT_ALL: &str = "\u{e009}a\u{e000}";

/// Several browsers at once would starve each other on a small machine.
static TURN: Mutex<()> = Mutex::const_new(());

/// ChromeDriver and the browser, which would outlive it, in a process group of their own.
struct Driver(Process, TempDir);

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.pid().cast_signed()), Signal::SIGKILL);
    }
}

pub struct Browser {
    pub client: Client,
    origin: String,
    _driver: Driver,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    /// At the console's first page, not signed in.
    pub async fn start(gateway: &Gateway) -> Self {
        let (turn, folder) = (TURN.lock().await, TempDir::new().unwrap());
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", folder.path()).process_group(0);
        let driver = Driver(Process::spawn(&mut command, &folder.path().join("log")), folder);
        let port: u16 = eventually("ChromeDriver's port", async || {
            driver.0.log().split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        })
        .await;
        let profile = format!("--user-data-dir={}", driver.1.path().join("profile").display());
        #[rustfmt::skip]
        let mut arguments = vec![
            "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
            "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
            "--disable-dev-shm-usage", "--window-size=1280,900", &profile,
        ];
        arguments.extend(geteuid().is_root().then_some("--no-sandbox"));
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(
                [("goog:chromeOptions".into(), json!({"args": arguments}))].into_iter().collect(),
            )
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        let browser = Self {
            client,
            origin: format!("http://{}", gateway.admin),
            _driver: driver,
            _turn: turn,
        };
        browser.open("").await;
        browser
    }

    pub async fn signed_in(gateway: &Gateway) -> Self {
        let browser = Self::start(gateway).await;
        browser.submit("[name=token]", ADMIN_TOKEN).await;
        browser.sees("Sign out").await;
        browser
    }

    pub async fn open(&self, page: &str) {
        self.client.goto(&format!("{}/#/{page}", self.origin)).await.unwrap();
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.client.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }

    pub async fn text(&self) -> String {
        self.evaluate("document.body.innerText").await.as_str().unwrap().into()
    }

    pub async fn sees(&self, text: &str) {
        let what = format!("the page to say {text:?}");
        wait_until(&what, async || self.text().await.contains(text)).await;
    }

    pub async fn find(&self, selector: &str) -> Element {
        eventually(selector, async || self.client.find(Locator::Css(selector)).await.ok()).await
    }

    /// Replaces what a field holds.
    pub async fn fill(&self, selector: &str, text: &str) {
        self.find(selector).await.send_keys(&format!("{SELECT_ALL}{text}")).await.unwrap();
    }

    pub async fn submit(&self, selector: &str, text: &str) {
        self.fill(selector, &format!("{text}{ENTER}")).await;
    }

    /// Presses the first button or link with this text, by keyboard.
    pub async fn press(&self, label: &str) {
        let path = format!("(//button|//a)[normalize-space()='{label}']");
        let find = async || self.client.find(Locator::XPath(&path)).await.ok();
        eventually(label, find).await.send_keys(ENTER).await.unwrap();
    }

    /// Narrows the window to a phone's width, and checks that nothing sticks out.
    pub async fn assert_fits_a_phone(&self) {
        self.client.set_window_size(375, 800).await.unwrap();
        let fits = "innerWidth <= 500 && [document.documentElement, \
            ...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)";
        wait_until("the page to fit", async || self.evaluate(fits).await == true).await;
    }
}
