//! One RabbitMQ for the tests that run at the same time, with a virtual host for each.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use iosor_tests::loopback_address;
use iosor_tests::rabbitmq::RabbitMq;
use lapin::options::QueueDeclareOptions;
use lapin::{Channel, Connection, ConnectionProperties};
use tempfile::TempDir;
use tokio::sync::{Mutex, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

const VIRTUAL_HOSTS: usize = 16;

pub struct Server {
    pub rabbit: RabbitMq,
    pub tls_address: SocketAddr,
    pub certificate: PathBuf,
    _folder: TempDir,
}

impl Server {
    async fn start() -> Self {
        let (folder, tls_address) = (TempDir::new().unwrap(), loopback_address());
        let pair = rcgen::generate_simple_self_signed([tls_address.ip().to_string()]).unwrap();
        let [certificate, key] = ["cert.pem", "key.pem"].map(|name| folder.path().join(name));
        std::fs::write(&certificate, pair.cert.pem()).unwrap();
        std::fs::write(&key, pair.signing_key.serialize_pem()).unwrap();
        let settings = format!(
            "listeners.ssl.1 = {tls_address}\nssl_options.certfile = {}\nssl_options.keyfile = {}",
            certificate.display(),
            key.display()
        );
        let hosts: Vec<_> = (0..VIRTUAL_HOSTS).map(|number| number.to_string()).collect();
        let rabbit = RabbitMq::start_with(&settings, &hosts).await;
        Self { rabbit, tls_address, certificate, _folder: folder }
    }

    /// Of a virtual host that no test has used.
    pub fn fresh_url(&self) -> String {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let number = NEXT.fetch_add(1, Relaxed);
        assert!(number < VIRTUAL_HOSTS, "raise VIRTUAL_HOSTS");
        self.rabbit.url_of(&number.to_string())
    }
}

/// A static is never dropped, so the tests own the server, and the last of them stops it.
async fn server() -> Arc<RwLock<Server>> {
    static RUNNING: Mutex<Weak<RwLock<Server>>> = Mutex::const_new(Weak::new());
    let mut running = RUNNING.lock().await;
    if let Some(server) = running.upgrade() {
        return server;
    }
    let server = Arc::new(RwLock::new(Server::start().await));
    *running = Arc::downgrade(&server);
    server
}

pub async fn shared() -> OwnedRwLockReadGuard<Server> {
    server().await.read_owned().await
}

/// For a test that disturbs the whole broker.
pub async fn alone() -> OwnedRwLockWriteGuard<Server> {
    server().await.write_owned().await
}

/// A channel of the test's own, as an operator's tool would have.
pub async fn channel(url: &str) -> Channel {
    let connection = Connection::connect(url, ConnectionProperties::default()).await.unwrap();
    connection.create_channel().await.unwrap()
}

/// How many messages wait in a queue, which must exist.
pub async fn waiting(channel: &Channel, queue: &str) -> u32 {
    let passive = QueueDeclareOptions::default().passive();
    channel.queue_declare(queue.into(), passive, Default::default()).await.unwrap().message_count()
}
