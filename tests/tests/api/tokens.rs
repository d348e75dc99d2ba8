use iosor_tests::postgres::Postgres;
use iosor_tests::{Client, FROM, QueueKind, Reply, Setup, TO, wait_until};
use serde_json::{Value, json};

use crate::start;

async fn create(gateway: &Client, name: &str, scope: &str) -> String {
    let made = gateway.ok("POST", "/v1/tokens", json!({"name": name, "scope": scope})).await;
    made["token"].as_str().unwrap().into()
}

async fn call_as(gateway: &Client, token: &str, method: &str, path: &str, body: Value) -> Reply {
    let url = format!("http://{}{path}", gateway.admin);
    let request = gateway.http.request(method.parse().unwrap(), url).bearer_auth(token);
    Reply::of(request.json(&body)).await.unwrap()
}

async fn is_valid(gateway: &Client, token: &str) -> bool {
    call_as(gateway, token, "GET", "/v1/limits", json!({})).await.is_success()
}

#[tokio::test]
async fn a_limited_token_is_refused_on_every_call_outside_its_scope() {
    let gateway = start().await;
    let (reader, opener) =
        (create(&gateway, "r", "read").await, create(&gateway, "s", "sessions").await);
    let document = gateway.get("/openapi.json").await;
    let paths = document["paths"].as_object().unwrap();
    for (path, item) in paths.iter().filter(|(path, _)| path.starts_with("/v1")) {
        for method in item.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let status =
                async |token| call_as(&gateway, token, &method, path, json!({})).await.status;
            assert_eq!(status("wrong").await, 401, "{method} {path}");
            assert_eq!(status(&reader).await == 403, method != "GET", "{method} {path}");
            assert_eq!(status(&opener).await == 403, !path.starts_with("/v1/sessions"), "{path}");
        }
    }
    for name in ["r", "root"] {
        let again = json!({"name": name, "scope": "full"});
        assert_eq!(gateway.call("POST", "/v1/tokens", again).await.status, 409);
    }
}

#[tokio::test]
async fn tokens_reach_every_node_and_outlast_the_ledger() {
    let mut postgres = Postgres::start().await;
    let ledger = format!("ledger.url = '{}'", postgres.database().await);
    let setup = Setup::new(QueueKind::Embedded).settings(&ledger);
    let (one, other) = (setup.clone().start().await, setup.start().await);
    let (kept, revoked) = (create(&one, "kept", "full").await, create(&one, "gone", "read").await);
    wait_until("the new token", async || is_valid(&other, &revoked).await).await;
    one.ok("DELETE", "/v1/tokens/gone", Value::Null).await;
    assert!(!is_valid(&one, &revoked).await);
    wait_until("the revocation", async || !is_valid(&other, &revoked).await).await;

    postgres.kill();
    assert!(call_as(&other, &kept, "DELETE", "/v1/drain", json!({})).await.is_success());
    postgres.restart().await;
    let answers = async || other.call("GET", "/v1/audit-log", Value::Null).await.is_success();
    wait_until("the ledger", answers).await;
    let latest = &other.get("/v1/audit-log").await["items"][0];
    assert_eq!((&latest["token"], &latest["path"]), (&json!("kept"), &json!("/v1/drain")));
}

#[tokio::test]
async fn the_audit_log_names_the_token_and_nothing_secret() {
    let mut gateway = start().await;
    let token = create(&gateway, "billing", "full").await;
    let secret = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0";
    let terms = json!({"price_micros": 7, "webhook_secret": secret});
    assert!(call_as(&gateway, &token, "PUT", "/v1/tenants/acme", terms).await.is_success());
    gateway.ok("DELETE", &format!("/v1/senders/{FROM}"), Value::Null).await;
    gateway.kill();
    gateway.restart().await;
    assert!(is_valid(&gateway, &token).await);
    let mut session = String::new();
    for _ in 0..5 {
        let opening = json!({"from": FROM, "to": TO, "ttl_seconds": 60});
        session =
            gateway.ok("POST", "/v1/sessions", opening).await["token"].as_str().unwrap().into();
    }
    gateway.ok("DELETE", &format!("/v1/sessions/{session}"), Value::Null).await;
    gateway.stop().await;
    gateway.restart().await;

    let own = gateway.export("/v1/audit-log/export?token=billing").await;
    assert_eq!(own.len(), 1);
    assert_eq!(own[0]["fields"], r#"{"price_micros":7,"webhook_secret":"(hidden)"}"#);
    let all = gateway.export("/v1/audit-log/export").await;
    let calls_to = |path| -> u64 {
        all.iter().filter(|row| row["path"] == path).filter_map(|row| row["calls"].as_u64()).sum()
    };
    assert_eq!(
        ["/v1/sessions", "/v1/sessions/{token}", "/v1/senders/{number}"].map(calls_to),
        [5, 1, 1]
    );
    let text = json!(all).to_string();
    for hidden in [secret, &token, &session, &FROM[1..]] {
        assert!(!text.contains(hidden), "{hidden} in {text}");
    }
    let first = gateway.get("/v1/audit-log?limit=2").await;
    let rest = gateway.get(&format!("/v1/audit-log?after={}", first["next"])).await;
    assert_eq!([&first["items"], &rest["items"]], [&json!(all[..2]), &json!(all[2..])]);
}
