//! The Rust servers that iosor is compared with. Without `--redis` it does nothing at all;
//! with it, it follows the usual recipe: `SET NX`, then `XADD`, which is not atomic. `--idempotent`
//! leaves the twins to Redis 8.6's `XADD IDMP` instead.

use std::borrow::Cow;
use std::net::SocketAddr;

use axum::extract::State;
use axum::routing::{MethodRouter, post};
use axum::serve::ListenerExt;
use bytes::Bytes;
use clap::Parser;
use http::{StatusCode, header, request::Parts};
use redis::aio::MultiplexedConnection;
use serde::Deserialize;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const WINDOW_SECONDS: u64 = 72 * 3600;

#[derive(Parser)]
struct Options {
    listen: SocketAddr,
    /// The `Authorization` header to insist on.
    authorization: String,
    #[arg(long)]
    redis: Option<String>,
    #[arg(long, requires = "redis")]
    idempotent: bool,
}

#[derive(Clone)]
struct Recipe {
    authorization: &'static str,
    redis: MultiplexedConnection,
    is_idempotent: bool,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    from: Cow<'a, str>,
    #[serde(borrow)]
    to: Cow<'a, str>,
}

async fn lock_then_enqueue(
    State(mut recipe): State<Recipe>,
    head: Parts,
    body: Bytes,
) -> Result<(), StatusCode> {
    if head.headers.get(header::AUTHORIZATION).is_none_or(|given| given != recipe.authorization) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let Message { id, from, to } =
        serde_json::from_slice(&body).or(Err(StatusCode::BAD_REQUEST))?;
    let mut append = redis::cmd("XADD");
    append.arg("peer:queue");
    if recipe.is_idempotent {
        // Redis keeps at most 10,000 ids for each producer, so each sender is one.
        append.arg(("IDMP", &*from, format!("{id}|{to}")));
    } else {
        let mut lock = redis::cmd("SET");
        lock.arg(format!("peer:{id}|{from}|{to}")).arg(("1", "NX", "EX", WINDOW_SECONDS));
        let is_new = lock.query_async::<bool>(&mut recipe.redis).await;
        if !is_new.or(Err(StatusCode::SERVICE_UNAVAILABLE))? {
            return Ok(());
        }
    }
    append.arg(("*", "m", &body[..]));
    append.exec_async(&mut recipe.redis).await.or(Err(StatusCode::SERVICE_UNAVAILABLE))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let service: MethodRouter = match options.redis {
        None => post(async |_: Bytes| ()),
        Some(url) => {
            let config = redis::AsyncConnectionConfig::new()
                .set_response_timeout(None)
                .set_pipeline_buffer_size(4096);
            let client = redis::Client::open(url)?;
            let redis = client.get_multiplexed_async_connection_with_config(&config).await?;
            let authorization = options.authorization.leak();
            let is_idempotent = options.idempotent;
            post(lock_then_enqueue).with_state(Recipe { authorization, redis, is_idempotent })
        }
    };
    let listener = tokio::net::TcpListener::bind(options.listen).await?;
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).expect("a TCP socket"));
    Ok(axum::serve(listener, service).await?)
}
