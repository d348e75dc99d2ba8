use iosor_tests::{Gateway, QueueKind, TO, message};
use serde_json::{Value, json};

#[tokio::test]
async fn a_put_changes_only_the_fields_that_it_names() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    let secret = "whsec_dGVzdC1zZWNyZXQtdGVzdC1zZWNyZXQtdGVzdA==";
    let terms = json!({
        "price_micros": 5, "monthly_limit_micros": 7, "keywords": ["YES"],
        "webhook_url": "https://acme.example/sms", "webhook_secret": secret,
    });
    let created = gateway.ok("PUT", "/v1/tenants/acme", terms).await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({"monthly_limit_micros": null})).await;

    let tenant = gateway.get("/v1/tenants/acme").await;
    let fields = [
        "price_micros",
        "monthly_limit_micros",
        "keywords",
        "webhook_url",
        "balance_micros",
        "active",
    ];
    assert_eq!(
        json!(fields.map(|field| &tenant[field])),
        json!([5, 1_000_000_000, ["YES"], "https://acme.example/sms", 0, false])
    );
    assert!(!format!("{created}{tenant}").contains("whsec_"));
}

#[tokio::test]
async fn bad_calls_are_refused_whole_and_with_the_reason() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("acme", TO).await;
    let (credits, none) = ("/v1/tenants/acme/credits", Value::Null);
    for (method, path, body, status, words) in [
        ("PUT", "/v1/tenants/new", json!({"price": 1}), 400, "unknown field"),
        ("PUT", "/v1/tenants/new", json!({"price_micros": -1}), 400, "price_micros"),
        ("PUT", "/v1/tenants/new", json!({"price_micros": 0.5}), 400, "price_micros"),
        ("PUT", "/v1/tenants/new", json!({"messages_per_second": 0}), 400, "messages_per_second"),
        ("PUT", "/v1/tenants/new", json!({"webhook_url": "ftp://x.example"}), 400, "http"),
        ("PUT", "/v1/tenants/a%20b", json!({}), 400, "letters"),
        ("GET", "/v1/tenants/new", none.clone(), 404, "no tenant"),
        ("GET", "/v1/tenants?limit=0", none.clone(), 400, "from 1 to 1000"),
        ("GET", "/v1/tenants/acme/statements/2027-13", none.clone(), 400, "2027-01"),
        ("POST", credits, json!({"amount_micros": 1}), 400, "reference"),
        ("POST", credits, json!({"amount_micros": 1, "reference": "opening"}), 409, "already"),
        (
            "POST",
            "/v1/tenants/acme/corrections",
            json!({"amount_micros": 1, "reference": "c"}),
            400,
            "corrects",
        ),
        ("PUT", "/v1/numbers/54321", json!({"tenant": "new"}), 404, "no tenant"),
        ("PUT", "/v1/numbers/54321", json!({"tenant": "acme", "class": "top"}), 400, "critical"),
        ("PUT", "/v1/numbers/54321", json!({"tenant": "acme", "since": "today"}), 400, "since"),
        (
            "PUT",
            "/v1/numbers/54321?source=a",
            json!({"tenant": "acme", "source": "b"}),
            400,
            "source",
        ),
        ("DELETE", "/v1/numbers/54321", none.clone(), 404, "not allocated"),
        ("GET", "/v1/messages/export?tennant=acme", none.clone(), 400, "unknown field"),
        ("GET", "/v1/messages/export?tenant=new", none.clone(), 404, "no tenant"),
        ("GET", "/v1/ledger/export?key=zz", none.clone(), 400, "hexadecimal"),
        ("GET", "/v1/ledger/export?format=xml", none.clone(), 400, "csv"),
    ] {
        let reply = gateway.call(method, path, body).await;
        assert!(reply.status == status && reply.body.contains(words), "{path}: {reply:?}");
        assert_eq!(reply.header("content-type"), "application/problem+json");
    }
}

#[tokio::test]
async fn lists_are_paged() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    for index in 0..3 {
        gateway.add_tenant(&format!("t{index}"), &format!("5432{index}")).await;
    }
    for (path, field) in [("/v1/tenants", "id"), ("/v1/numbers", "tenant")] {
        let first = gateway.get(&format!("{path}?limit=2")).await;
        let after = first["next"].to_string().replace('"', "");
        let second = gateway.get(&format!("{path}?limit=2&after={after}")).await;
        let items = [&first["items"][0], &first["items"][1], &second["items"][0]];
        assert_eq!(items.map(|item| &item[field]), ["t0", "t1", "t2"]);
        assert_eq!(second["next"], Value::Null);
    }
    assert_eq!(gateway.get("/v1/numbers?tenant=t1").await["items"][0]["number"], "54321");
}

#[tokio::test]
async fn exports_take_filters_in_both_formats() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("acme", TO).await;
    gateway.send(&message("other", "hello")).await;
    let key = gateway.send(&message("m-1", "=1+1, \"x\"")).await.key().to_owned();
    gateway.settled().await;

    let debits = gateway.export(&format!("/v1/ledger/export?key={key}")).await;
    let fields = ["tenant", "kind", "amount_micros", "key"].map(|field| &debits[0][field]);
    assert_eq!((json!(fields), debits.len()), (json!(["acme", "debit", 100, key]), 1));
    let path = format!("/v1/messages/export?to={TO}&format=csv&id=m-1&after=0");
    let csv = gateway.call("GET", &path, Value::Null).await.body;
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).records().flatten().collect();
    let cells: Vec<_> = rows.iter().flat_map(|row| row.iter().take(8)).collect();
    assert_eq!(cells, [&key, "main", "m-1", "+12025550143", TO, "'=1+1, \"x\"", "acme", "billed"]);
}
