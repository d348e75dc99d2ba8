//! `/v1/number-imports`: allocates the numbers of a CSV file, all or none.

mod cells;
mod sheet;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::cells::{DateOrder, Spelling};
use super::Node;
use crate::ledger::import::{Imported, Names};
use crate::message::Time;
use crate::problem::{Problem, Query};

pub const MAX_FILE_BYTES: usize = crate::listener::ADMIN_MAX_BODY_BYTES;

pub(super) fn routes() -> OpenApiRouter<Arc<Importer>> {
    OpenApiRouter::new().routes(routes!(import, progress))
}

pub(super) struct Importer {
    node: Arc<Node>,
    /// One at a time, since each holds its whole file in memory.
    turn: Arc<Mutex<()>>,
    rows: AtomicU64,
    rows_done: Arc<AtomicU64>,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Options {
    /// The country of numbers without a plus, such as US.
    country: Option<String>,
    /// Numbers without a plus begin with their country code.
    add_plus: Option<bool>,
    /// How to read a date such as 01/02/2027.
    #[param(inline)]
    dates: Option<DateOrder>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct ImportReport {
    pub allocated: u64,
    /// Their tenants held them already, in another class or since later.
    pub changed: u64,
    pub unchanged: u64,
    pub ignored_columns: Vec<String>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct ImportProgress {
    pub running: bool,
    /// 0 while the file is being read.
    pub rows: u64,
    pub rows_done: u64,
}

/// Allocate the numbers of a CSV file, all or none.
#[utoipa::path(post, path = "/v1/number-imports", params(Options),
    request_body(content = String, content_type = "text/csv"),
    responses((status = OK, body = ImportReport)))]
async fn import(
    State(importer): State<Arc<Importer>>,
    Query(Options { country, add_plus, dates }): Query<Options>,
    body: Body,
) -> Result<Json<ImportReport>, Problem> {
    let country = country.map(|code| code.to_uppercase().parse()).transpose();
    let country =
        country.map_err(|_| Problem::bad_request("country is two letters, such as US"))?;
    let spelling = Spelling { country, add_plus: add_plus == Some(true), dates };
    let file = axum::body::to_bytes(body, MAX_FILE_BYTES).await.map_err(Problem::bad_request)?;
    let turn = Arc::clone(&importer.turn).try_lock_owned();
    let turn = turn.map_err(|_| Problem::unavailable("another import is running"))?;
    // A task of its own keeps the turn until the work is over, even if the caller goes away.
    let running = tokio::spawn(async move {
        let report = importer.run(file, spelling).await;
        drop(turn);
        report
    });
    running.await.map_err(Problem::unavailable)?.map(Json)
}

/// Show how far this node's import of numbers has come.
#[utoipa::path(get, path = "/v1/number-imports", responses((status = OK, body = ImportProgress)))]
async fn progress(State(importer): State<Arc<Importer>>) -> Json<ImportProgress> {
    Json(ImportProgress {
        // The importer's own handle is the only one between imports.
        running: Arc::strong_count(&importer.turn) > 1,
        rows: importer.rows.load(Relaxed),
        rows_done: importer.rows_done.load(Relaxed),
    })
}

impl Importer {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        let (turn, rows, rows_done) = Default::default();
        Arc::new(Self { node: Arc::clone(node), turn, rows, rows_done })
    }

    async fn run(&self, file: bytes::Bytes, spelling: Spelling) -> Result<ImportReport, Problem> {
        self.rows.store(0, Relaxed);
        self.rows_done.store(0, Relaxed);
        let sources = Names::new(self.node.ingress.source_names().iter().map(ToString::to_string));
        let reading = tokio::task::spawn_blocking(move || sheet::read(&file, spelling, &sources));
        let sheet = reading.await.map_err(Problem::unavailable)?.map_err(Problem::bad_request)?;
        self.rows.store(sheet.rows.len() as u64, Relaxed);
        let done = Arc::clone(&self.rows_done);
        let Imported { allocated, changed, unchanged } =
            self.node.ledger.import(sheet.rows, sheet.mistakes, done, Time::now()).await?;
        super::accounts::refresh(&self.node.parts().routes).await;
        Ok(ImportReport { allocated, changed, unchanged, ignored_columns: sheet.ignored_columns })
    }
}
