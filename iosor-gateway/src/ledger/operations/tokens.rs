//! Named admin tokens, of which only hashes are stored.

use serde::Serialize;
use utoipa::ToSchema;

use crate::ledger::db::{Record, names, params, record};
use crate::ledger::{Ledger, LedgerError, Result};
use crate::message::{Key, Time};

/// Every node holds them all in memory.
const MAX_TOKENS: i64 = 1000;
const COUNTER: &str = "admin_token_changes";

names! {
    /// What a token may do.
    #[derive(ToSchema)]
    pub enum Scope {
        Full = "full",
        Read = "read",
        Sessions = "sessions",
    }
}

record! {
    #[derive(Clone, Serialize, ToSchema)]
    pub struct Token {
        pub name: String,
        pub scope: Scope,
        pub created_at: Time,
        #[serde(skip)]
        pub digest: Key,
    }
}

impl Ledger {
    pub async fn add_token(&self, token: Token) -> Result<()> {
        self.write(move |tx| {
            if tx.one::<i64>("SELECT count(*) FROM admin_tokens", &[])? >= MAX_TOKENS {
                return Err(LedgerError::conflict(format_args!(
                    "there are {MAX_TOKENS} tokens: revoke one first"
                )));
            }
            let Token { name, scope, created_at, digest } = token;
            let insert = "INSERT INTO admin_tokens (name, scope, created_at, digest)
                          VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name) DO NOTHING";
            match tx.execute(insert, params![name, scope, created_at, digest])? {
                0 => Err(LedgerError::conflict(format_args!("a token is already called {name:?}"))),
                _ => tx.next_ids(COUNTER, 1).map(drop),
            }
        })
        .await
    }

    pub async fn revoke_token(&self, name: String) -> Result<()> {
        let delete = "DELETE FROM admin_tokens WHERE name = ?1";
        self.write(move |tx| match tx.execute(delete, params![name])? {
            0 => Err(LedgerError::not_found("no token has this name")),
            _ => tx.next_ids(COUNTER, 1).map(drop),
        })
        .await
    }

    /// Every token and the version of the set, unless that is still `known_version`.
    pub async fn changed_tokens(&self, known_version: i64) -> Result<Option<(i64, Vec<Token>)>> {
        self.read(move |tx| {
            let version = tx.last_id(COUNTER)?;
            if version == known_version {
                return Ok(None);
            }
            let select = format!("SELECT {} FROM admin_tokens", Token::COLUMNS);
            Ok(Some((version, tx.all(&select, &[])?)))
        })
        .await
    }
}
