//! What each provider's format and signature cost, and what TLS costs, against plain `generic`.

mod requests;

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ed25519_dalek::{Signer, Verifier};
use iosor::message::number::{self, Country};
use iosor_tests::{QueueKind, SOURCE_TOKEN};
use tempfile::TempDir;

use self::requests::{Format, telnyx_key};
use crate::Options;
use crate::kit::load::Load;
use crate::kit::messages::distinct_among;
use crate::kit::process::cpu_time;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::servers::Server;
use crate::kit::table::Table;
use crate::kit::tls::self_signed;
use crate::kit::wrk::{Traffic, Wrk};

const CONNECTIONS: usize = 512;
/// Enough to keep the queue busy with batches, and few enough that none is shed.
const BATCH_CONNECTIONS: usize = 16;
/// The size of a Telnyx request.
const SIGNED_BYTES: usize = 640;

struct Sample {
    messages_per_second: f64,
    cpu_per_message: Duration,
}

pub async fn run(options: &Options) -> Result<()> {
    let (rounds, messages, seconds) = if options.quick { (1, 1_000, 2) } else { (3, 200_000, 4) };
    let formats = formats();
    let samples = interleave(rounds, &formats, async |format| {
        measure(*format, messages).await.with_context(|| format.name())
    })
    .await?;
    println!("## Providers\n");
    println!(
        "The gateway role on the embedded queue, with 20% twins, over {CONNECTIONS} connections \
         ({BATCH_CONNECTIONS} for batches); medians of {rounds} interleaved rounds. Requests are \
         signed beforehand. In every round, what was stored matched what was acknowledged.\n"
    );
    println!("{}", table(formats.iter().map(|format| format.name()), &samples));

    // An unoptimised build would spend a quick run on handshakes.
    let connections = if options.quick { 4 } else { CONNECTIONS };
    let samples =
        interleave(rounds, &[false, true], async |tls| with_wrk(*tls, connections, seconds).await);
    println!(
        "The same server driven by wrk, with one handshake for each of {connections} connections.\n"
    );
    println!("{}", table(["`generic`", "`generic` over TLS"].map(String::from), &samples.await?));
    println!("{}", bare_costs(if options.quick { 50 } else { 20_000 }));
    Ok(())
}

/// Plain `generic` comes first, as the one that the others are compared with.
fn formats() -> Vec<Format> {
    let variants = |provider| match provider {
        "plivo" => vec![Some(("scheme", "v2")), Some(("scheme", "v3"))],
        "vonage-sms" => vec![Some(("algorithm", "md5hash")), Some(("algorithm", "sha512"))],
        _ => vec![None],
    };
    let each = iosor::providers::names().flat_map(|provider| {
        variants(provider)
            .into_iter()
            .map(move |variant| Format { variant, ..Format::of(provider) })
    });
    each.chain([Format { messages_per_request: 100, ..Format::of("generic") }]).collect()
}

async fn measure(format: Format, messages: u64) -> Result<Sample> {
    // Signing with Ed25519 is slow too, and fewer requests already take long enough.
    let messages = if format.provider == "telnyx" { messages / 4 } else { messages };
    let count = messages / format.messages_per_request;
    let ids =
        (0..count).map(|n| if n % 5 == 4 { distinct_among(n) / 2 } else { distinct_among(n) });
    let requests = format.requests(ids)?;
    let server = Server::iosor(QueueKind::Embedded, "gateway", &format.settings_toml()).await?;
    let connections = if format.messages_per_request > 1 { BATCH_CONNECTIONS } else { CONNECTIONS };

    let cpu_before = cpu_time(&server.pids())?;
    let load = Load::closed(server.address, connections, Duration::from_secs(120));
    let tally = load.send_prepared(requests.into()).await?;
    let cpu = cpu_time(&server.pids())? - cpu_before;

    ensure!(tally.accepted == count, "{} of {count} requests were accepted", tally.accepted);
    let (stored, distinct) =
        (server.queued().await?, distinct_among(count) * format.messages_per_request);
    ensure!(stored == distinct, "{stored} messages stored for {distinct} distinct ids");
    let messages = count * format.messages_per_request;
    Ok(Sample {
        messages_per_second: tally.per_second(messages),
        cpu_per_message: cpu.div_f64(messages as f64),
    })
}

async fn with_wrk(tls: bool, connections: usize, seconds: u64) -> Result<Sample> {
    let folder = TempDir::new()?;
    let (scheme, settings) =
        if tls { ("https", self_signed(&folder)?.0) } else { ("http", String::new()) };
    let server = Server::iosor(QueueKind::Embedded, "gateway", &settings).await?;
    let url = format!("{scheme}://{}/in/main", server.address);
    let cpu_before = cpu_time(&server.pids())?;
    let report =
        Wrk { url: &url, token: SOURCE_TOKEN, connections, seconds, traffic: Traffic::Usual }
            .run()
            .await?;
    let cpu = cpu_time(&server.pids())? - cpu_before;
    report.check_stored(server.queued().await?)?;
    Ok(Sample {
        messages_per_second: report.acknowledged_per_second(),
        cpu_per_message: cpu.div_f64(report.acknowledged() as f64),
    })
}

fn table(names: impl IntoIterator<Item = String>, samples: &[Vec<Sample>]) -> Table {
    let rate = |samples: &[Sample]| Spread::of(samples, |sample| sample.messages_per_second);
    let mut table =
        Table::new(["Source", "Messages/s (range)", "Against `generic`", "CPU per message"]);
    for (name, own) in names.into_iter().zip(samples) {
        let cpu = Spread::of(own, |sample| sample.cpu_per_message.as_secs_f64()).median;
        table.row([
            name,
            rate(own).whole_numbers(),
            format!("{:.0}%", 100.0 * rate(own).median / rate(&samples[0]).median),
            format!("{:.1} µs", cpu * 1e6),
        ]);
    }
    table
}

fn bare_costs(repeats: u32) -> Table {
    let mut table = Table::new(["On one core, with no server", "Time"]);
    let mut time = |name: String, step: &dyn Fn()| {
        step();
        let start = Instant::now();
        (0..repeats).for_each(|_| step());
        table.row([name, format!("{:.1?}", start.elapsed() / repeats)]);
    };
    let (key, body) = (telnyx_key(), [b'x'; SIGNED_BYTES]);
    let (public_key, signature) = (key.verifying_key(), key.sign(&body));
    time(format!("Verifying Ed25519 over {SIGNED_BYTES} bytes"), &|| {
        assert!(public_key.verify(black_box(&body), &signature).is_ok());
    });
    for (raw, country) in [
        ("+12025550100", None),
        ("12025550100", Some(Country::US)),
        ("(202) 555-0100", Some(Country::US)),
        ("07700900123", Some(Country::GB)),
    ] {
        let place = country.map(|country| format!(" in {country:?}")).unwrap_or_default();
        time(format!("Normalising `{raw}`{place}"), &|| {
            black_box(number::normalise(black_box(raw), country));
        });
    }
    table
}
