//! Attempts and dead letters. Both are read a page at a time, so that no call holds up the ledger.

use std::pin::pin;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::Api;
use super::control::Choice;
use crate::admin::export::{self, Format};
use crate::ledger::db::Tx;
use crate::ledger::deliveries::dead_letters::{self, DeadLetter};
use crate::ledger::deliveries::endpoints::Endpoint;
use crate::ledger::deliveries::results::{self, Attempt};
use crate::ledger::{self, Ledger};
use crate::message::{Key, Time};
use crate::problem::{JsonBody, Path, Problem, Query};

const PAGE_ROWS: u32 = 1000;

#[derive(Clone, Default, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    endpoint: Option<String>,
    key: Option<Key>,
    since: Option<Time>,
    until: Option<Time>,
    format: Format,
}

trait Listed: Serialize + Send + Sized + 'static {
    const COLUMNS: &[&str];
    fn page(tx: &mut Tx<'_>, endpoint: i64, after: i64) -> ledger::Result<Vec<(i64, Self)>>;
    fn key_and_time(&self) -> (Key, Time);
}

impl Listed for Attempt {
    const COLUMNS: &[&str] = &["endpoint", "key", "number", "at", "duration_ms", "status", "error"];

    fn page(tx: &mut Tx<'_>, endpoint: i64, after: i64) -> ledger::Result<Vec<(i64, Self)>> {
        results::attempts(tx, endpoint, after, PAGE_ROWS)
    }

    fn key_and_time(&self) -> (Key, Time) {
        (self.key, self.at)
    }
}

impl Listed for DeadLetter {
    const COLUMNS: &[&str] = &["endpoint", "key", "created_at", "attempts", "dead_at", "reason"];

    fn page(tx: &mut Tx<'_>, endpoint: i64, after: i64) -> ledger::Result<Vec<(i64, Self)>> {
        dead_letters::list(tx, endpoint, after, PAGE_ROWS)
    }

    fn key_and_time(&self) -> (Key, Time) {
        (self.key, self.created_at)
    }
}

#[derive(Serialize, utoipa::ToSchema)]
struct Found<T> {
    endpoint: String,
    #[serde(skip)]
    seq: i64,
    #[serde(flatten)]
    row: T,
}

impl Filter {
    fn admits(&self, row: &impl Listed) -> bool {
        let (key, time) = row.key_and_time();
        self.key.is_none_or(|wanted| wanted == key)
            && self.since.is_none_or(|since| since <= time)
            && self.until.is_none_or(|until| time < until)
    }
}

/// The rows of one endpoint that pass the filter. A page can be empty.
fn pages<T: Listed>(
    ledger: Ledger,
    endpoint: Endpoint,
    filter: Filter,
) -> impl Stream<Item = Result<Vec<Found<T>>, Problem>> {
    let id = endpoint.id;
    let all = stream::try_unfold((ledger, 0), move |(ledger, after)| async move {
        let page = ledger.read(move |tx| T::page(tx, id, after)).await?;
        Ok(page.last().map(|&(last, _)| last).map(|last| (page, (ledger, last))))
    });
    all.map_ok(move |page: Vec<(i64, T)>| {
        let admitted = page.into_iter().filter(|(_, row)| filter.admits(row));
        admitted.map(|(seq, row)| Found { endpoint: endpoint.name.clone(), seq, row }).collect()
    })
}

async fn list<T: Listed>(api: Api, owner: &str, filter: Filter) -> Result<Response, Problem> {
    let (endpoints, format) =
        (api.endpoints(owner, filter.endpoint.as_deref()).await?, filter.format);
    let of_each = move |endpoint| pages::<T>(api.ledger().clone(), endpoint, filter.clone());
    export::respond(format, T::COLUMNS, stream::iter(endpoints).flat_map(of_each)).await
}

/// Export the attempts to deliver.
#[utoipa::path(get, path = "/attempts", params(Filter),
    responses((status = OK, content((Found<Attempt> = "application/x-ndjson"), (String = "text/csv")))))]
pub async fn attempts(
    State(api): State<Api>,
    Path(owner): Path<String>,
    Query(filter): Query<Filter>,
) -> Result<Response, Problem> {
    list::<Attempt>(api, &owner, filter).await
}

/// Export the deliveries that were given up.
#[utoipa::path(get, path = "/dead-letters", params(Filter),
    responses((status = OK, content((Found<DeadLetter> = "application/x-ndjson"), (String = "text/csv")))))]
pub async fn dead_letters(
    State(api): State<Api>,
    Path(owner): Path<String>,
    Query(filter): Query<Filter>,
) -> Result<Response, Problem> {
    list::<DeadLetter>(api, &owner, filter).await
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    since: Option<Time>,
    until: Option<Time>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Replayed {
    replayed: u64,
}

/// Deliver dead letters again: all, or those of a time.
#[utoipa::path(post, path = "/dead-letters/replay", params(Choice), request_body = Range,
    responses((status = OK, body = Replayed)))]
pub async fn replay_range(
    State(api): State<Api>,
    Path(owner): Path<String>,
    Query(Choice { endpoint }): Query<Choice>,
    JsonBody(Range { since, until }): JsonBody<Range>,
) -> Result<Json<Replayed>, Problem> {
    let filter = Filter { endpoint, since, until, ..Filter::default() };
    Ok(Json(Replayed { replayed: change_all(&api, &owner, filter, replay).await? }))
}

/// Deliver one dead letter again.
#[utoipa::path(post, path = "/dead-letters/{key}/replay",
    responses((status = OK, body = Replayed)))]
pub async fn replay_one(
    State(api): State<Api>,
    Path((owner, key)): Path<(String, Key)>,
) -> Result<Json<Replayed>, Problem> {
    change_one(&api, &owner, key, replay).await?;
    Ok(Json(Replayed { replayed: 1 }))
}

/// Discard a dead letter.
#[utoipa::path(delete, path = "/dead-letters/{key}", responses((status = NO_CONTENT)))]
pub async fn discard(
    State(api): State<Api>,
    Path((owner, key)): Path<(String, Key)>,
) -> Result<StatusCode, Problem> {
    change_one(&api, &owner, key, |tx, _, seqs| dead_letters::discard(tx, seqs)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Acts on some of an endpoint's dead letters, and returns on how many.
type Action = fn(&mut Tx<'_>, i64, &[i64]) -> ledger::Result<u64>;

fn replay(tx: &mut Tx<'_>, endpoint: i64, seqs: &[i64]) -> ledger::Result<u64> {
    dead_letters::replay(tx, endpoint, seqs, Time::now())
}

async fn change_one(api: &Api, owner: &str, key: Key, action: Action) -> Result<(), Problem> {
    match change_all(api, owner, Filter { key: Some(key), ..Filter::default() }, action).await? {
        0 => Err(Problem::not_found(format_args!("{owner} has no dead letter {key}"))),
        _ => Ok(()),
    }
}

async fn change_all(
    api: &Api,
    owner: &str,
    filter: Filter,
    action: Action,
) -> Result<u64, Problem> {
    let mut changed = 0;
    for endpoint in api.endpoints(owner, filter.endpoint.as_deref()).await? {
        let id = endpoint.id;
        let mut pages = pin!(pages::<DeadLetter>(api.ledger().clone(), endpoint, filter.clone()));
        while let Some(page) = pages.try_next().await? {
            let seqs: Vec<i64> = page.iter().map(|found| found.seq).collect();
            if !seqs.is_empty() {
                changed += api.ledger().write(move |tx| action(tx, id, &seqs)).await?;
            }
        }
    }
    Ok(changed)
}
