//! `iosor number import`.

use std::fmt::Write;

use iosor_tests::postgres::Postgres;
use iosor_tests::{Gateway, QueueKind, Setup, TO, message};
use serde_json::{Value, json};

use crate::{assert_says, printed};

async fn start(settings: &str) -> Gateway {
    let gateway = Setup::new(QueueKind::Embedded).settings(settings).start().await;
    gateway.add_tenant("acme", "11111").await;
    gateway.add_tenant("zeta", "22222").await;
    gateway
}

async fn import(gateway: &Gateway, file: impl AsRef<[u8]>, options: &[&str], code: i32) -> String {
    let path = gateway.folder().join("numbers.csv");
    std::fs::write(&path, file).unwrap();
    let arguments = [&["number", "import", path.to_str().unwrap()], options].concat();
    printed(gateway.run(&arguments).await, code)
}

async fn holdings(gateway: &Gateway, number: &str) -> Vec<Value> {
    let history = gateway.get(&format!("/v1/numbers/{number}")).await;
    let brief = |row: &Value| json!(["tenant", "class", "since", "source"].map(|name| &row[name]));
    history["items"].as_array().unwrap().iter().map(brief).collect()
}

#[tokio::test]
async fn a_spreadsheets_file_means_the_same_as_a_clean_one() {
    let gateway = start("").await;
    let saved = "\u{feff}Our numbers;;\r\n\r\nTenant;Phone Number;CLASS;Since;Source;Notes\r\n\
                 ACME;12025550100;Bulk;31/01/2026;;\"two\nlines\"\r\n;;;;;\r\n\
                 zeta; 54321.0 ;;01/02/2026 12:30;MAIN\r\n";
    assert_says(
        &import(&gateway, saved, &[], 2).await,
        &["row 4: number \"12025550100\"", "row 6: since"],
    );
    let said = import(&gateway, saved, &["--add-plus", "--dates", "dmy"], 0).await;
    assert_says(&said, &["2 allocated", "Ignored columns: Notes"]);
    assert_eq!(
        holdings(&gateway, TO).await,
        [json!(["acme", "bulk", "2026-01-31T00:00:00.000Z", null])]
    );
    assert_eq!(
        holdings(&gateway, "54321").await,
        [json!(["zeta", "normal", "2026-02-01T12:30:00.000Z", "main"])]
    );
    let unicode_text = "\u{feff}number\ttenant\r\n+12025550100\tacme\r\n".encode_utf16();
    let unicode_text: Vec<_> = unicode_text.flat_map(u16::to_le_bytes).collect();
    assert_says(&import(&gateway, unicode_text, &[], 0).await, &["1 as they were"]);
}

async fn an_import_is_all_or_nothing_under_the_rules_of_one_allocation(settings: &str) {
    let gateway = start(settings).await;
    gateway.send(&message("early", "hello")).await;
    gateway.settled().await;
    gateway.ok("DELETE", "/v1/numbers/22222", Value::Null).await;
    let good = "number,tenant,class,source,since\n+12025550100,acme,,,2026-01-01\n11111,acme,critical\n33333,acme\n";
    let bad = "11111,zeta,,main\n22222,acme\n33333,zeta\n1.2E+10,acme\n44444,nobody\n55555,acme,,other\n33333,zeta,,main\n";
    let report = import(&gateway, format!("{good}{bad}"), &[], 2).await;
    assert_says(
        &report,
        &[
            "row 5: 11111 is held by acme",
            "row 6: 22222 was held by zeta and is in quarantine",
            "row 7: 33333 is in row 4 too",
            "row 8: number \"1.2E+10\" was rounded",
            "row 9: there is no tenant",
            "row 10: source \"other\"",
            "row 11: 33333 is held by acme",
        ],
    );
    assert!(holdings(&gateway, "33333").await.is_empty());
    assert_eq!(gateway.messages().await[0]["state"], "unrouted");

    assert_says(&import(&gateway, good, &[], 0).await, &["2 allocated, 1 changed, 0 as"]);
    assert_eq!(gateway.messages().await[0]["state"], "billed");
    assert_says(&import(&gateway, good, &[], 0).await, &["0 allocated, 0 changed, 3 as"]);
}

#[tokio::test]
async fn all_or_nothing_on_sqlite() {
    an_import_is_all_or_nothing_under_the_rules_of_one_allocation("").await;
}

#[tokio::test]
async fn all_or_nothing_on_postgres() {
    let postgres = Postgres::start().await;
    let settings = format!("ledger.url = '{}'", postgres.database().await);
    an_import_is_all_or_nothing_under_the_rules_of_one_allocation(&settings).await;
}

#[tokio::test]
async fn a_file_may_be_far_larger_than_a_webhook() {
    let gateway = start("").await;
    let mut file = "number,tenant,notes\n".to_owned();
    (0..25_000).for_each(|index| {
        writeln!(file, "+1303{:07},acme,{:100}", 2_000_000 + index, "x").unwrap()
    });
    assert_says(&import(&gateway, &file, &[], 0).await, &["25000 allocated"]);
    let refused = import(&gateway, file.replace("acme", "nobody"), &[], 2).await;
    assert_says(&refused, &["row 101: ", "and 24900 more"]);
}

#[tokio::test]
async fn one_allocation_needs_a_source_that_exists_too() {
    let gateway = start("").await;
    for (source, status) in [("other", 404), ("main", 200)] {
        let claim = json!({"tenant": "acme", "source": source});
        assert_eq!(gateway.call("PUT", "/v1/numbers/54321", claim).await.status, status);
    }
}
