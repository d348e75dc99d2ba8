use std::collections::BTreeSet;

use iosor_tests::{QueueKind, Setup, message};
use serde_json::{Value, json};

use crate::start;

#[tokio::test]
async fn the_document_is_open_and_every_reference_in_it_resolves() {
    let gateway = start().await;
    let url = format!("http://{}/openapi.json", gateway.admin);
    let text = gateway.http.get(url).send().await.unwrap().text().await.unwrap();
    let document: Value = serde_json::from_str(&text).unwrap();
    let references: Vec<_> = text.split("\"$ref\":\"#").skip(1).collect();
    assert!(!references.is_empty());
    for pointer in references.iter().filter_map(|rest| rest.split('"').next()) {
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn an_exported_message_has_the_documented_fields() {
    let gateway = start().await;
    gateway.send(&message("m-1", "YES")).await;
    let names = |object: &Value| BTreeSet::from_iter(object.as_object().unwrap().keys().cloned());
    let mut exported = names(&gateway.messages().await[0]);
    exported.extend(["data_hex".into(), "udh_hex".into()]);
    let document = gateway.get("/openapi.json").await;
    assert_eq!(exported, names(&document["components"]["schemas"]["Message"]["properties"]));
}

#[tokio::test]
async fn a_body_must_be_an_object() {
    let gateway = start().await;
    assert_eq!(gateway.call("PUT", "/v1/tenants/acme", json!([5])).await.status, 400);
    assert_eq!(gateway.get("/v1/tenants/acme").await["price_micros"], 100);
}

#[tokio::test]
async fn sources_and_endpoints_are_paged() {
    let second = "sources.a = {provider = 'generic', token = 'another-source-token'}";
    let gateway = Setup::new(QueueKind::Embedded).settings(second).roles("gateway").start().await;
    let url = "https://example.com/";
    gateway.ok("PUT", "/v1/tenants/t", json!({"webhook_url": url, "keywords": ["A"]})).await;
    gateway.ok("PUT", "/v1/tenants/t/webhook/keywords/A", json!({"url": url})).await;
    for (path, list) in [("/v1/sources", "sources"), ("/v1/tenants/t/webhook", "endpoints")] {
        let (all, first) = (gateway.get(path).await, gateway.get(&format!("{path}?limit=1")).await);
        let rest = gateway.get(&format!("{path}?after={}", first["next"].as_str().unwrap())).await;
        assert_eq!([&first[list], &rest[list]], [&json!([all[list][0]]), &json!([all[list][1]])]);
        assert_eq!(rest["next"], Value::Null);
    }
}

/// Each was found by schemathesis.
#[tokio::test]
async fn the_document_allows_what_the_server_does() {
    let document = start().await.get("/openapi.json").await;
    let (paths, schemas) = (&document["paths"], &document["components"]["schemas"]);
    assert_eq!(schemas["Scope"]["enum"], json!(["full", "read", "sessions"]));
    let last_page = &schemas["Page_Tenant_String"]["properties"]["next"];
    assert_eq!(last_page["type"], json!(["string", "null"]));
    assert_eq!(paths["/v1/drain"]["post"]["requestBody"]["required"], false);
    assert_eq!(paths["/v1/sessions"]["post"]["requestBody"]["required"], true);
    let after = &paths["/v1/set-aside/export"]["get"]["parameters"][0];
    assert_eq!(after["schema"]["maximum"], u64::MAX);
}
