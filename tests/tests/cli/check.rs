//! `iosor check`.

use std::process::Command;

use iosor_tests::Redis;
use iosor_tests::namespace::{INTERFACE, Network};
use tempfile::TempDir;

use crate::{assert_says, iosor, printed};

fn folder_with(settings: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("iosor.toml"), settings).unwrap();
    folder
}

fn check(folder: &TempDir, code: i32) -> String {
    printed(iosor(folder.path(), &["check"]).output().unwrap(), code)
}

#[test]
fn check_and_serve_place_every_mistake_and_echo_no_value() {
    let folder = folder_with(
        "colour = 'hush'
         [queue]
         max_backlog = 'hush'
         spoool = true
         durability = 'hush'
         url = 'http://user:hush@host'
         [sources.a]
         provider = 'generic'
         token = ['hush']
         forward_to = '//user:hush@app'
         allow_networks = ['192.0.2.0/24', 'hush']
         window = 'hush'
         password_file = 'hush'
         [listen.tls]
         key = 'key.pem'",
    );
    let run = |command| {
        let mut command = iosor(folder.path(), &[command]);
        printed(command.env("IOSOR_BILLING__PRICE_MICROS", "-1").output().unwrap(), 2)
    };
    let report = run("check");
    let places: Vec<_> =
        report.lines().skip(1).filter_map(|line| line.trim().split(':').next()).collect();
    let lines = [1, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14].map(|line| format!("line {line}"));
    assert_eq!(places, [&lines[..], &["IOSOR_BILLING__PRICE_MICROS".into()]].concat(), "{report}");
    assert!(!report.contains("hush"), "{report}");
    assert_eq!(run("serve"), report);
}

#[tokio::test]
async fn redis_is_examined_and_nothing_is_changed() {
    let redis = Redis::start_with(&["--appendfsync", "everysec"]).await;
    let folder = folder_with(&format!("queue.url = '{}'", redis.url()));
    assert_says(&check(&folder, 1), &["set `appendfsync always`"]);
    redis.query::<()>(&["CONFIG", "SET", "appendfsync", "always"]).await;
    assert_says(&check(&folder, 0), &[&format!("suitable: {}", redis.address)]);
    assert_eq!(redis.query::<u64>(&["DBSIZE"]).await, 0);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_certificate_is_a_warning_near_its_end_and_a_fault_past_it() {
    let folder = folder_with("listen.tls = { certificate = 'cert.pem', key = 'key.pem' }");
    assert_says(&check(&folder, 1), &["cannot read"]);
    let today = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date();
    for (days, code, level) in [(-2, 1, "fault  "), (5, 0, "warning"), (60, 0, "ok     ")] {
        let (key, mut terms) =
            (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
        let end = today + jiff::Span::new().days(days);
        terms.not_after =
            rcgen::date_time_ymd(end.year().into(), end.month() as u8, end.day() as u8);
        std::fs::write(folder.path().join("cert.pem"), terms.self_signed(&key).unwrap().pem())
            .unwrap();
        std::fs::write(folder.path().join("key.pem"), key.serialize_pem()).unwrap();
        assert_says(&check(&folder, code), &[&format!("{level}  certificate")]);
    }
}

#[test]
#[ignore = "needs root"]
fn the_interface_is_examined_and_nothing_is_attached() {
    Network::run(async |network| {
        assert_says(&check(&folder_with("xdp.interface = 'absent0'"), 1), &["`ip link` lists"]);
        let folder = folder_with(&format!("xdp.interface = '{INTERFACE}'"));
        assert_says(&check(&folder, 0), &["ok       MTU           1500", "ok       capabilities"]);
        network.inside.ip(&format!("link set {INTERFACE} mtu 9000"))?;
        network.inside.sysctl("ipv4/tcp_syncookies", "0")?;
        assert_says(&check(&folder, 0), &["mtu 3498", "tcp_syncookies=1"]);
        assert!(!network.inside.ip(&format!("link show {INTERFACE}"))?.contains("xdp"));

        let mut powerless = Command::new("setpriv");
        powerless.arg("--bounding-set=-all").arg(iosor_tests::binary()).arg("check");
        assert_says(&printed(powerless.current_dir(&folder).output()?, 0), &["lacks CAP_BPF"]);
        Ok(())
    })
    .unwrap();
}
