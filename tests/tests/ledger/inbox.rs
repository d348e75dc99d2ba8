use iosor_tests::{Gateway, QueueKind, Reply, TO, message};
use serde_json::{Value, json};

async fn pull(gateway: &Gateway, key: &Value, query: &str) -> Reply {
    let request = gateway.http.get(gateway.url(&format!("/inbox?{query}")));
    Reply::of(request.bearer_auth(key.as_str().unwrap())).await.unwrap()
}

/// Reads to the end, a row at a time, and gives each message's id or event's type.
async fn read_on(gateway: &Gateway, key: &Value, cursor: &mut Value) -> Vec<Value> {
    gateway.settled().await;
    let mut seen = Vec::new();
    loop {
        let page = pull(gateway, key, &format!("limit=1&after={cursor}")).await.json();
        *cursor = page["next"].clone();
        let Some(item) = page["items"].get(0) else { return seen };
        seen.push(item["data"].get("id").unwrap_or(&item["type"]).clone());
    }
}

#[tokio::test]
async fn a_cursor_skips_no_row_even_if_it_was_held() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("acme", TO).await;
    let key = &gateway.ok("POST", "/v1/tenants/acme/inbox-keys", Value::Null).await["key"];
    let cursor = &mut json!(0);
    gateway.ok("PUT", "/v1/tenants/acme", json!({"monthly_limit_micros": 0})).await;
    gateway.send(&message("held", "hello")).await;
    assert_eq!(read_on(&gateway, key, cursor).await, ["hold.started"]);
    gateway.send(&message("opt-out", "STOP")).await;
    assert_eq!(read_on(&gateway, key, cursor).await, ["opt-out"]);
    gateway.ok("PUT", "/v1/tenants/acme", json!({"monthly_limit_micros": null})).await;
    assert_eq!(read_on(&gateway, key, cursor).await, ["held", "hold.ended"]);
}

#[tokio::test]
async fn a_key_shows_one_tenants_inbox_until_it_is_deleted() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("acme", TO).await;
    gateway.add_tenant("beta", "54321").await;
    gateway.send(&message("for acme", "hello")).await;
    gateway.send(&json!({"id": "for beta", "from": "MYBANK", "to": "54321", "text": "hi"})).await;
    let created = gateway.ok("POST", "/v1/tenants/beta/inbox-keys", Value::Null).await;
    let (key, id) = (&created["key"], &created["id"]);
    assert_eq!(read_on(&gateway, key, &mut json!(0)).await, ["for beta"]);
    assert_eq!(pull(&gateway, key, "tenant=acme").await.status, 400);
    assert_eq!(pull(&gateway, &json!("inbox_wrong"), "").await.status, 401);
    assert_eq!(Reply::of(gateway.http.get(gateway.url("/inbox"))).await.unwrap().status, 401);
    assert_eq!(gateway.get("/v1/tenants/beta/inbox-keys").await["items"][0].get("key"), None);

    for (tenant, status) in [("acme", 404), ("beta", 204)] {
        let path = format!("/v1/tenants/{tenant}/inbox-keys/{id}");
        assert_eq!(gateway.call("DELETE", &path, Value::Null).await.status, status);
    }
    assert_eq!(pull(&gateway, key, "").await.status, 401);
}
