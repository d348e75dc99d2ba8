//! Tenants, numbers and money, through the real binary.

mod api;
mod inbox;
mod long_messages;
mod numbers;
mod wallets;

use iosor_tests::Gateway;

const DOLLAR: i64 = 1_000_000;

async fn assert_audit_passes(gateway: &Gateway) {
    let audit = gateway.run(&["audit"]).await;
    assert!(audit.status.success(), "{audit:?}");
}
