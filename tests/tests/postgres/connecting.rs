use iosor_tests::loopback_address;
use iosor_tests::postgres::{Postgres, query};

use super::*;

async fn refusal(setup: Setup) -> String {
    setup.try_start().await.err().expect("a refusal")
}

#[tokio::test]
async fn a_server_without_fsync_is_refused_with_the_reason() {
    let server = Postgres::start_with(&["fsync=off"], &[]).await;
    assert_has(&refusal(setup(&server.url("postgres"))).await, "fsync = off");
}

#[tokio::test]
async fn a_bad_url_gets_a_reason_that_shows_no_password() {
    let server = Postgres::shared().await;
    let (address, good) = (server.address, server.url("postgres"));
    query(&good, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0").await;
    for (url, reason) in [
        (server.url("latin"), "UTF8"),
        (format!("postgres://iosor:hunter2@{address}/postgres"), "password authentication failed"),
        (format!("postgres://iosor:hunter2@{}/postgres", loopback_address()), "refused"),
        (format!("postgres://iosor:x?hunter2=@{address}/postgres?no=such"), "percent-encoded"),
        (format!("{good}?sslmode=hunter2"), "sslmode"),
        (format!("{good}?sslmode=require"), "does not support TLS"),
        (server.url("missing"), "does not exist"),
    ] {
        let log = refusal(setup(&url)).await;
        assert_has(&log, reason);
        assert!(!log.contains("hunter2") && !log.contains(&server.password), "{log}");
    }
}

#[tokio::test]
async fn the_first_host_that_answers_is_used_and_the_password_can_come_from_the_environment() {
    let server = Postgres::shared().await;
    let hosts = format!("@{},", loopback_address());
    let url = server.schema().await.replace(&format!(":{}@", server.password), &hosts);
    let gateway = setup(&url).env("PGPASSWORD", &server.password).start().await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({})).await;
}

#[tokio::test]
async fn a_certificate_is_verified_as_far_as_the_settings_ask() {
    let [own, foreign] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["db.test".to_owned()]).unwrap());
    let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
    // Only the harness may connect without TLS.
    let rules = "hostssl all all 127.0.0.0/8 scram-sha-256\nhost postgres all 127.0.0.0/8 password";
    let files = [("server.crt", &*certificate), ("server.key", &key), ("pg_hba.conf", rules)];
    let server = Postgres::start_with(&["ssl=on"], &files).await;
    let folder = tempfile::tempdir().unwrap();
    let [ours, theirs] =
        [("ours", certificate), ("theirs", foreign.cert.pem())].map(|(name, pem)| {
            std::fs::write(folder.path().join(name), pem).unwrap();
            folder.path().join(name).display().to_string()
        });
    let (by_address, ip) = (server.database().await, server.address.ip().to_string());
    let by_name = format!("{}?hostaddr={ip}", by_address.replace(&ip, "db.test"));
    let with_ca = |url, file| setup(url).settings(&format!("ledger.ca_file = '{file}'"));

    for accepted in [
        setup(&by_address),
        setup(&format!("{by_address}?sslmode=verify-ca&sslrootcert={ours}")),
        setup(&format!("{by_name}&sslmode=verify-full&sslrootcert={ours}")),
        with_ca(&by_name, &*ours),
    ] {
        accepted.start().await;
    }
    for (refused, reason) in [
        (setup(&format!("{by_address}?sslmode=disable")), "no encryption"),
        (setup(&format!("{by_name}&sslmode=verify-full")), "invalid peer certificate"),
        (setup(&format!("{by_name}&sslmode=verify-ca&sslrootcert={theirs}")), "invalid peer"),
        (with_ca(&by_name, &theirs), "invalid peer certificate"),
        (with_ca(&by_address, &ours), "not valid for name"),
        (with_ca(&by_name, "/nonexistent"), "cannot read"),
    ] {
        assert_has(&refusal(refused).await, reason);
    }
}
