//! A command for each call of the admin API.

mod commands;
mod dollars;
mod options;
mod output;

use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};
use clap::{ArgMatches, Command};
use reqwest::Response;
use serde_json::Value;

use self::commands::{CALLS, GROUPS};
use self::options::{ALL, Operation, Request};
use self::output::Output;
pub use self::output::harmless;
use super::client::Client;

const DEFAULT_ROWS: u64 = 100;
const MAX_PAGE_ROWS: u64 = 1000;

/// A group that `root` has already is extended.
pub fn add_commands(mut root: Command, document: &Value) -> Command {
    for call in CALLS {
        let (first, second) = call.command.split_once(' ').unwrap_or((call.command, ""));
        if root.find_subcommand(first).is_none() {
            root = root.subcommand(Command::new(first));
        }
        let operation = Operation::new(call, document);
        root = root.mut_subcommand(first, |command| match second {
            "" => operation.describe(command),
            _ => command.subcommand(operation.describe(Command::new(second))),
        });
    }
    GROUPS.iter().fold(root, |root, (name, about)| {
        root.mut_subcommand(name, |group| {
            group.about(about).subcommand_required(true).arg_required_else_help(true)
        })
    })
}

/// The call that the arguments name, if any, and its own arguments.
pub fn chosen<'a>(
    mut given: &'a ArgMatches,
    document: &'a Value,
) -> Option<(Operation<'a>, &'a ArgMatches)> {
    let mut words = Vec::new();
    while let Some((word, inner)) = given.subcommand() {
        words.push(word);
        given = inner;
    }
    let call = CALLS.iter().find(|call| call.command == words.join(" "))?;
    Some((Operation::new(call, document), given))
}

pub async fn run(
    client: &Client,
    operation: &Operation<'_>,
    given: &ArgMatches,
) -> anyhow::Result<()> {
    let mut output = Output::new(given.get_flag("json"), operation.call.columns);
    let request = operation.request(given);
    if operation.is_paged() {
        let wanted = request.query.get("limit").map_or(Some(DEFAULT_ROWS), Value::as_u64);
        let wanted = if given.get_flag(ALL) { u64::MAX } else { wanted.unwrap_or(0) };
        return pages(client, request, wanted, output).await;
    }
    let response = send(client, operation.call.method, &request).await?;
    let content_type = response.headers().get(http::header::CONTENT_TYPE);
    match content_type.map(|name| name.to_str()).transpose()? {
        None => Ok(()),
        Some("application/json") => {
            let mut answer: Value = response.json().await?;
            if operation.call.columns.is_empty() {
                output.object(&answer)?;
            } else {
                take_rows(&mut answer).into_iter().try_for_each(|row| output.row(row))?;
                output.print_rows()?;
            }
            ensure!(answer["ok"] != false, "the endpoint did not accept the test");
            ensure!(answer["breach_count"].as_u64() < Some(1), "the ledger breaks its invariants");
            Ok(())
        }
        Some("application/x-ndjson") => {
            let rows = |lines: &str| {
                lines.lines().try_for_each(|line| Ok(output.row(serde_json::from_str(line)?)?))
            };
            for_whole_lines(response, rows).await?;
            Ok(output.print_rows()?)
        }
        // CSV and metrics go to a file or a pipe as they are.
        Some(_) if !io::stdout().is_terminal() => {
            for_whole_lines(response, |lines| Ok(output.write(lines.as_bytes())?)).await
        }
        Some(_) => {
            let shown =
                |lines: &str| lines.lines().map(|line| harmless(line) + "\n").collect::<String>();
            for_whole_lines(response, |lines| Ok(output.write(shown(lines).as_bytes())?)).await
        }
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

async fn send(client: &Client, method: &str, request: &Request) -> anyhow::Result<Response> {
    let query: Vec<_> = request.query.iter().map(|(name, value)| (name, plain(value))).collect();
    let mut outgoing = client.request(method.parse()?, &request.path).query(&query);
    if let Some(body) = &request.body {
        outgoing = outgoing.json(body);
    }
    client.send(outgoing).await
}

/// The one list in an answer, whatever it is called.
fn take_rows(answer: &mut Value) -> Vec<Value> {
    let mut fields = answer.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
    fields.find_map(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
}

/// A page can be short, or empty, without being the last.
async fn pages(
    client: &Client,
    mut request: Request,
    mut wanted: u64,
    mut output: Output,
) -> anyhow::Result<()> {
    let more_after = loop {
        request.query.insert("limit".into(), wanted.min(MAX_PAGE_ROWS).into());
        let mut page: Value = send(client, "GET", &request).await?.json().await?;
        let (rows, next) = (take_rows(&mut page), page["next"].take());
        wanted = wanted.saturating_sub(rows.len() as u64);
        rows.into_iter().try_for_each(|row| output.row(row))?;
        // An inbox has no last page: at its end, the position stays where it was.
        let before = request.query.insert("after".into(), next.clone());
        if next.is_null() || before.as_ref() == Some(&next) {
            break None;
        } else if wanted == 0 {
            break Some(next);
        }
    };
    output.print_rows()?;
    drop(output);
    if let Some(next) = more_after {
        eprintln!("There may be more: add --all, or --after {}", harmless(&plain(&next)));
    }
    Ok(())
}

async fn for_whole_lines(
    mut response: Response,
    mut visit: impl FnMut(&str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut unread = Vec::new();
    while let Some(chunk) = response.chunk().await.context("the answer was cut short")? {
        unread.extend_from_slice(&chunk);
        let end = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        visit(str::from_utf8(&unread[..end])?)?;
        unread.drain(..end);
    }
    visit(str::from_utf8(&unread)?)
}
