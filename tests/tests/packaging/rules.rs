//! The files, on their own.

use serde_json::json;

use crate::{dashboard_queries, promtool, read};

#[test]
fn each_alert_fires_and_stays_quiet_when_it_should() {
    promtool(&["check", "rules", "--lint-fatal", "alerts.yml"], "");
    promtool(&["test", "rules", "alerts.test.yml"], "");
}

#[test]
fn each_alert_is_tested_and_has_advice() {
    let rules = read("packaging/monitoring/alerts.yml");
    let (tests, manual) =
        (read("packaging/monitoring/alerts.test.yml"), read("docs/monitoring.md"));
    let alerts: Vec<_> =
        rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(tests.contains(&format!("alertname=\"{alert}\"")), "{alert} has no test");
        assert!(manual.contains(&format!("| `{alert}` |")), "{alert} has no advice");
    }
}

#[test]
fn the_dashboards_queries_are_valid() {
    let rules = dashboard_queries().into_iter().enumerate().map(|(number, query)| {
        json!({"record": format!("query{number}"), "expr": query.replace("$__rate_interval", "1m")})
    });
    let groups = json!({"groups": [{"name": "dashboard", "rules": rules.collect::<Vec<_>>()}]});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, groups.to_string()).unwrap();
    promtool(&["check", "rules", file.path().to_str().unwrap()], "");
}
