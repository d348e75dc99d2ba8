//! The Rust servers that iosor is compared with. Given no store, it does nothing at all.

mod dedup;
mod worker;

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::extract::State;
use axum::routing::{MethodRouter, post};
use axum::serve::ListenerExt;
use bytes::Bytes;
use clap::Parser;
use http::{StatusCode, header, request::Parts};
use iosor_bench::bare_ledger::BareLedger;

use self::dedup::Dedup;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    listen: SocketAddr,
    /// The `Authorization` header to insist on.
    authorization: String,
    #[arg(long)]
    redis: Option<String>,
    /// Leaves the twins to `XADD IDMP`.
    #[arg(long, requires = "redis")]
    idempotent: bool,
    /// Also runs a worker, which settles into this SQLite file.
    #[arg(long, requires = "redis")]
    ledger: Option<PathBuf>,
    #[arg(long, conflicts_with = "redis")]
    nats: Option<String>,
}

async fn take_in(
    State((authorization, dedup)): State<(&'static str, Dedup)>,
    head: Parts,
    body: Bytes,
) -> Result<(), StatusCode> {
    if head.headers.get(header::AUTHORIZATION).is_none_or(|given| given != authorization) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let message = serde_json::from_slice(&body).or(Err(StatusCode::BAD_REQUEST))?;
    dedup.store(message, &body).await.or(Err(StatusCode::SERVICE_UNAVAILABLE))
}

async fn connect(options: &Options) -> anyhow::Result<Option<Dedup>> {
    if let Some(url) = &options.nats {
        let context = async_nats::jetstream::new(async_nats::connect(url).await?);
        return Ok(Some(Dedup::JetStream(Box::leak(context.into()))));
    }
    let Some(url) = options.redis.as_deref() else { return Ok(None) };
    let client = redis::Client::open(url)?;
    if let Some(path) = &options.ledger {
        let (redis, ledger) = (client.get_connection()?, BareLedger::create(path)?);
        std::thread::spawn(|| worker::run(redis, ledger).expect("the worker keeps running"));
    }
    let config = redis::AsyncConnectionConfig::new()
        .set_response_timeout(None)
        .set_pipeline_buffer_size(4096);
    let redis = client.get_multiplexed_async_connection_with_config(&config).await?;
    Ok(Some(if options.idempotent { Dedup::Idempotent(redis) } else { Dedup::Recipe(redis) }))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let service: MethodRouter = match connect(&options).await? {
        None => post(async |_: Bytes| ()),
        Some(dedup) => post(take_in).with_state((&*options.authorization.leak(), dedup)),
    };
    let listener = tokio::net::TcpListener::bind(options.listen).await?;
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).expect("a TCP socket"));
    Ok(axum::serve(listener, service).await?)
}
