//! TLS, with both versions of HTTP, and certificates that change.

use std::fs;
use std::sync::Arc;

use iosor::listener::{ListenSettings, Server, TlsSettings};
use ppp::v2::Command;
use rcgen::{CertifiedKey, KeyPair};
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::fixture::{Client, Port, SHORT, patient, soon};
use crate::proxies::{PROXY, WHO, behind_proxy, proxy_header};

struct Certificate(CertifiedKey<KeyPair>);

impl Certificate {
    fn new() -> Self {
        Self(rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap())
    }

    fn install(&self, folder: &TempDir) -> TlsSettings {
        let [certificate, key] = ["cert.pem", "key.pem"].map(|name| folder.path().join(name));
        fs::write(&certificate, self.0.cert.pem()).unwrap();
        fs::write(&key, self.0.signing_key.serialize_pem()).unwrap();
        TlsSettings { certificate, key }
    }

    /// Succeeds only if the server presents this certificate.
    async fn handshake(&self, client: Client) -> std::io::Result<Client<TlsStream<TcpStream>>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.cert.der().clone()).unwrap();
        #[expect(deprecated, reason = "it selects ring, as the server does")]
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let connector = TlsConnector::from(Arc::new(config));
        let stream = connector.connect("127.0.0.1".try_into().unwrap(), client.0.into_inner());
        soon(stream).await.map(Client::new)
    }
}

fn open(settings: ListenSettings) -> (Port, Certificate, TempDir) {
    let (certificate, folder) = (Certificate::new(), TempDir::new().unwrap());
    let port = Port::open(&ListenSettings { tls: Some(certificate.install(&folder)), ..settings });
    (port, certificate, folder)
}

#[tokio::test]
async fn both_versions_of_http_are_spoken() {
    let (port, certificate, _folder) = open(patient());
    let root = reqwest::Certificate::from_der(certificate.0.cert.der()).unwrap();
    let builder = || reqwest::Client::builder().no_proxy().add_root_certificate(root.clone());
    let body = "x".repeat(300_000);
    for (builder, version) in
        [(builder(), http::Version::HTTP_2), (builder().http1_only(), http::Version::HTTP_11)]
    {
        let request = builder.build().unwrap().post(format!("https://{}/", port.address));
        let answer = request.body(body.clone()).send().await.unwrap();
        assert_eq!(answer.version(), version);
        assert!(answer.text().await.unwrap() == body);
    }
}

#[tokio::test]
async fn a_new_certificate_is_used_and_no_connection_dropped() {
    let (port, old, folder) = open(patient());
    let mut open = old.handshake(port.connect().await).await.unwrap();
    open.assert_served().await;

    // Halfway through a renewal the two files do not match.
    let new = Certificate::new();
    fs::write(folder.path().join("cert.pem"), new.0.cert.pem()).unwrap();
    tokio::time::sleep(3 * SHORT).await;
    old.handshake(port.connect().await).await.unwrap().assert_served().await;

    new.install(&folder);
    soon(async {
        while new.handshake(port.connect().await).await.is_err() {
            tokio::time::sleep(SHORT / 10).await;
        }
    })
    .await;
    open.assert_served().await;
}

#[tokio::test]
async fn an_unfinished_handshake_is_closed() {
    let (port, ..) = open(ListenSettings { handshake_timeout: SHORT, ..patient() });
    let (mut silent, mut slow) = (port.connect().await, port.connect().await);
    slow.write(b"\x16\x03\x01\x3f\x00").await;
    slow.trickle_until_closed().await;
    silent.closed().await;
}

#[tokio::test]
async fn the_proxy_header_comes_before_the_handshake() {
    let (port, certificate, _folder) = open(behind_proxy(true));
    let mut proxy = port.connect_from(PROXY).await;
    proxy.write(proxy_header(Command::Proxy, "198.51.100.7:4711")).await;
    let mut proxy = certificate.handshake(proxy).await.unwrap();
    assert_eq!(proxy.ask(WHO).await.body, "127.0.0.9 198.51.100.7");
}

#[test]
fn a_bad_certificate_stops_the_start_with_its_reason() {
    let folders = [TempDir::new().unwrap(), TempDir::new().unwrap()];
    let [good, other] = folders.each_ref().map(|folder| Certificate::new().install(folder));
    let missing = good.key.with_file_name("missing.pem");
    for (certificate, key, reason) in [
        (&missing, &good.key, "missing.pem: No such file"),
        (&good.key, &good.key, "holds no PEM certificate"),
        (&good.certificate, &good.certificate, "holds no unencrypted PEM private key"),
        (&good.certificate, &other.key, "not a usable pair"),
    ] {
        let tls = Some(TlsSettings { certificate: certificate.clone(), key: key.clone() });
        let error = Server::webhooks(&ListenSettings { tls, ..patient() }).err().unwrap();
        assert!(error.to_string().contains(reason), "{error}");
    }
}
