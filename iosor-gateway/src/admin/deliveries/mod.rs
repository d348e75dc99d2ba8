//! A tenant's webhook and a source's forwarding, which have the same calls.

mod control;
mod history;
mod setup;

use std::sync::Arc;

use axum::Router;
use axum::routing::{delete, get, post, put};

use crate::delivery::Dispatcher;
use crate::ledger::deliveries::endpoints::{
    self, Endpoint, FORWARDED_EVENTS, FORWARDED_MESSAGES, Kind, MAIN, Owner,
};
use crate::ledger::{Ledger, tenants};
use crate::problem::Problem;

#[derive(Clone)]
struct Api {
    dispatcher: Arc<Dispatcher>,
    kind: Kind,
}

pub fn routes(dispatcher: Arc<Dispatcher>) -> Router {
    let api = |kind| Api { dispatcher: dispatcher.clone(), kind };
    let webhook = shared_routes()
        .route("/rotate-secret", post(setup::rotate_secret))
        .route("/keywords/{keyword}", put(setup::put_keyword).delete(setup::delete_keyword));
    Router::new()
        .nest("/v1/tenants/{id}/webhook", webhook.with_state(api(Kind::Tenant)))
        .nest("/v1/sources/{name}/forwarding", shared_routes().with_state(api(Kind::Source)))
}

fn shared_routes() -> Router<Api> {
    Router::new()
        .route("/", get(control::show))
        .route("/test", post(control::test))
        .route("/pause", post(control::pause))
        .route("/resume", post(control::resume))
        .route("/attempts", get(history::attempts))
        .route("/dead-letters", get(history::dead_letters))
        .route("/dead-letters/replay", post(history::replay_range))
        .route("/dead-letters/{key}", delete(history::discard))
        .route("/dead-letters/{key}/replay", post(history::replay_one))
}

impl Api {
    fn ledger(&self) -> &Ledger {
        &self.dispatcher.ledger
    }

    /// The endpoint of `owner` that is called `name`, or all of them, with the usual one first.
    async fn endpoints(&self, owner: &str, name: Option<&str>) -> Result<Vec<Endpoint>, Problem> {
        let owner = Owner { kind: self.kind, name: owner.into() };
        let mut found = match self.kind {
            Kind::Tenant => self.tenant_endpoints(owner.clone()).await?,
            Kind::Source => self.source_endpoints(owner.clone()).await?,
        };
        found.sort_by_key(|endpoint| ![MAIN, FORWARDED_MESSAGES].contains(&&*endpoint.name));
        if let Some(name) = name {
            found.retain(|endpoint| endpoint.name == name);
            if found.is_empty() {
                return Err(Problem::not_found(format_args!("{owner} has no endpoint {name:?}")));
            }
        }
        Ok(found)
    }

    async fn tenant_endpoints(&self, owner: Owner) -> Result<Vec<Endpoint>, Problem> {
        let read = self.ledger().read(move |tx| {
            tenants::require(tx, &owner.name)?;
            endpoints::all(tx, &owner)
        });
        Ok(read.await?)
    }

    /// Those in the settings, which can be paused before their first request, and any from before.
    async fn source_endpoints(&self, owner: Owner) -> Result<Vec<Endpoint>, Problem> {
        let wanted = owner.clone();
        let mut found = self.ledger().read(move |tx| endpoints::all(tx, &wanted)).await?;
        for name in [FORWARDED_MESSAGES, FORWARDED_EVENTS] {
            let is_set = self.dispatcher.destinations.forwarding(&owner.name, name).is_some();
            if is_set && found.iter().all(|endpoint| endpoint.name != name) {
                let owner = owner.clone();
                let create = self.ledger().write(move |tx| {
                    let id = endpoints::ensure(tx, &owner, name)?;
                    endpoints::get(tx, id)
                });
                found.push(create.await?);
            }
        }
        if found.is_empty() {
            let name = owner.name;
            return Err(Problem::not_found(format_args!("no source {name:?} forwards anything")));
        }
        Ok(found)
    }
}
