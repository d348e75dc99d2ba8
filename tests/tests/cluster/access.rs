//! TLS, ACL users, and installations that share one Redis.

use iosor_tests::{Redis, loopback_address};
use tempfile::TempDir;

use crate::{accept, assert_rows_and_debits, on, start};

/// As `docs/redis.md` gives it.
const RULES: &str = "~iosor:* &iosor:* +@read +@write +@scripting +@pubsub +@connection -@dangerous \
                     +time +info +config|get +cluster|slots";

#[tokio::test]
async fn an_acl_user_works_over_tls_and_a_wrong_password_or_root_is_refused_at_start() {
    let (folder, address) = (TempDir::new().unwrap(), loopback_address());
    let identity = rcgen::generate_simple_self_signed([address.ip().to_string()]).unwrap();
    let [certificate, key] =
        ["cert.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let port = address.port().to_string();
    let tls = ["--tls-port", &port, "--tls-cert-file", &certificate, "--tls-key-file", &key];
    let redis = Redis::start_with(&[&tls[..], &["--tls-auth-clients", "no"]].concat()).await;
    let user = ["ACL", "SETUSER", "iosor", "on", ">p@ss/word"].into_iter().chain(RULES.split(' '));
    redis.query::<()>(&user.collect::<Vec<_>>()).await;

    let url = |password| format!("rediss://iosor:{password}@{address}");
    let trusting = format!("queue.ca_file = '{certificate}'");
    let gateway =
        start(on(&url("p%40ss%2Fword")).settings(&trusting).settings("queue.spool = false")).await;
    accept(&gateway, 0..3).await;
    assert_rows_and_debits(&gateway, 3).await;

    let refusal = on(&url("not-the-one")).settings(&trusting).try_start().await.err().unwrap();
    assert!(refusal.contains("Redis") && !refusal.contains("not-the-one"), "{refusal}");
    let refusal = on(&url("p%40ss%2Fword")).try_start().await.err().unwrap();
    assert!(refusal.contains("certificate"), "{refusal}");
}

#[tokio::test]
async fn two_ledgers_share_a_redis_only_under_different_prefixes() {
    let redis = Redis::start().await;
    let one = start(on(&redis.url())).await;
    let refusal = on(&redis.url()).try_start().await.err().unwrap();
    assert!(refusal.contains("belongs to ledger"), "{refusal}");

    let other = start(on(&redis.url()).settings("queue.prefix = 'other'")).await;
    accept(&one, 0..2).await;
    accept(&other, 0..3).await;
    assert_rows_and_debits(&one, 2).await;
    assert_rows_and_debits(&other, 3).await;
}
