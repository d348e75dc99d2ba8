//! The ledger: tenants, numbers, inbox, wallets and deliveries.
