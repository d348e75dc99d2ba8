//! The admin API. Each file serves one group of paths, and describes them for `/openapi.json`.

pub mod accounts;
pub mod activity;
pub mod audit_log;
mod auth;
mod console;
mod deliveries;
pub mod drain;
pub mod drill;
pub mod export;
pub mod import;
mod limits;
mod logs;
pub mod openapi;
mod paging;
mod search;
mod sessions;
mod status;
mod tokens;
mod xdp;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::routing::get;
use http::{StatusCode, header};
use serde_json::Value;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use self::accounts::Accounts;
pub use self::audit_log::AuditLog;
pub use self::auth::AdminSettings;
pub use self::tokens::Tokens;
use crate::admission::Tuning;
use crate::broker::Broker;
use crate::delivery::Dispatcher;
use crate::ingress::{Ingress, Parts};
use crate::ledger::Ledger;
use crate::ledger::deliveries::endpoints::Kind;
use crate::problem::Problem;

/// What the API shows and controls.
pub struct Node {
    pub ingress: Arc<Ingress>,
    pub ledger: Ledger,
    pub broker: Option<Broker>,
    pub tuning: Arc<Tuning>,
    pub dispatcher: Arc<Dispatcher>,
    pub tokens: Arc<Tokens>,
    pub audit_log: Arc<AuditLog>,
    pub activity: Arc<activity::Activity>,
    pub queue_kind: &'static str,
    pub roles: Vec<&'static str>,
    pub started: Instant,
}

impl Node {
    fn parts(&self) -> &Parts {
        self.ingress.parts()
    }
}

/// What the admin port serves.
pub fn router(node: &Arc<Node>) -> Router {
    let api = assemble(Some(node));
    let document = Bytes::from(openapi::complete(&api.document).to_string());
    let document = async move || ([(header::CONTENT_TYPE, "application/json")], document.clone());
    with_problems(api.router.merge(console::routes()).route("/openapi.json", get(document)))
        .layer(axum::middleware::from_fn_with_state(node.clone(), auth::guard))
}

/// What the webhook port serves besides webhooks.
pub fn public_router(parts: &Parts, ledger: Ledger) -> Router {
    let health = status::health_routes().with_state((parts.batcher.clone(), parts.drain.clone()));
    with_problems(accounts::inbox_routes(ledger).merge(Router::from(health)))
}

/// The OpenAPI document, which needs no running node.
pub fn document() -> Value {
    openapi::complete(&assemble(None).document)
}

fn assemble(node: Option<&Arc<Node>>) -> Assembly<'_> {
    let mut api = Assembly { node, router: Router::new(), document: openapi::Base::openapi() };
    let deliveries_of = |kind| {
        move |node: &Arc<Node>| deliveries::Api { dispatcher: node.dispatcher.clone(), kind }
    };
    api.mount(accounts::api(), |node| Accounts {
        ledger: node.ledger.clone(),
        ingress: node.ingress.clone(),
    });
    api.mount(activity::routes(), |node| node.activity.clone());
    api.mount(audit_log::routes(), |node| node.audit_log.clone());
    api.mount(deliveries::forwarding_routes(), deliveries_of(Kind::Source));
    api.mount(deliveries::webhook_routes(), deliveries_of(Kind::Tenant));
    api.mount(drain::routes(), |node| node.ingress.clone());
    api.mount(drill::routes(), |node| node.ingress.clone());
    api.mount(import::routes(), import::Importer::new);
    api.mount(limits::routes(), |node| node.tuning.clone());
    api.mount(logs::routes(), |node| (node.parts().logs.clone(), node.ledger.clone()));
    api.mount(search::routes(), |node| node.ledger.clone());
    api.mount(sessions::routes(), |node| node.parts().sessions.clone());
    api.mount(status::health_routes(), |node| {
        (node.parts().batcher.clone(), node.parts().drain.clone())
    });
    api.mount(status::routes(), Arc::clone);
    api.mount(tokens::routes(), |node| node.tokens.clone());
    api.mount(xdp::routes(), |node| node.parts().guard.clone());
    api
}

/// Without a node, only the document grows.
struct Assembly<'a> {
    node: Option<&'a Arc<Node>>,
    router: Router,
    document: utoipa::openapi::OpenApi,
}

impl Assembly<'_> {
    fn mount<S: Clone + Send + Sync + 'static>(
        &mut self,
        routes: OpenApiRouter<S>,
        state: impl FnOnce(&Arc<Node>) -> S,
    ) {
        let (router, document) = routes.split_for_parts();
        self.document.merge(document);
        if let Some(node) = self.node {
            self.router = std::mem::take(&mut self.router).merge(router.with_state(state(node)));
        }
    }
}

/// Answers unknown paths and methods like any other error.
fn with_problems(router: Router) -> Router {
    let wrong_method = "this path does not take that method";
    router
        .fallback(async || Problem::not_found("nothing is served at this path"))
        .method_not_allowed_fallback(async move || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, wrong_method)
        })
}
