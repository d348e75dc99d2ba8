//! A tenant's webhook and a source's forwarding, which have the same calls.

mod control;
mod history;
mod setup;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::delivery::Dispatcher;
use crate::ledger::deliveries::endpoints::{
    self, Endpoint, FORWARDED_EVENTS, FORWARDED_MESSAGES, Kind, MAIN, Owner,
};
use crate::ledger::{Ledger, tenants};
use crate::problem::Problem;

#[derive(Clone)]
pub struct Api {
    pub dispatcher: Arc<Dispatcher>,
    pub kind: Kind,
}

pub fn webhook_routes() -> OpenApiRouter<Api> {
    let webhook = shared_routes()
        .routes(routes!(setup::rotate_secret))
        .routes(routes!(setup::put_keyword, setup::delete_keyword));
    OpenApiRouter::new().nest("/v1/tenants/{id}/webhook", webhook)
}

pub fn forwarding_routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().nest("/v1/sources/{source}/forwarding", shared_routes())
}

fn shared_routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(control::show))
        .routes(routes!(control::test))
        .routes(routes!(control::pause))
        .routes(routes!(control::resume))
        .routes(routes!(history::attempts))
        .routes(routes!(history::dead_letters))
        .routes(routes!(history::replay_range))
        .routes(routes!(history::discard))
        .routes(routes!(history::replay_one))
}

/// Endpoints are listed by name, with the usual one first.
fn rank(name: &str) -> (bool, &str) {
    (!["", MAIN, FORWARDED_MESSAGES].contains(&name), name)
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
        found.sort_by(|one, other| rank(&one.name).cmp(&rank(&other.name)));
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
