//! Tenants, numbers, wallets and their records.
