//! Exports, streamed a page at a time as JSON Lines or CSV.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use http::header;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::problem::Problem;

#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Jsonl,
    Csv,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Shape {
    #[serde(default)]
    pub format: Format,
}

/// `columns` names the fields of `T` that CSV shows, in order. An error in the first page is the
/// answer. A later one cuts the connection, so that a partial export never looks whole.
pub async fn respond<T: Serialize + Send + 'static>(
    format: Format,
    columns: &'static [&'static str],
    pages: impl Stream<Item = Result<Vec<T>, Problem>> + Send + 'static,
) -> Result<Response, Problem> {
    let mut pages = Box::pin(pages.fuse());
    let first = pages.try_next().await?.unwrap_or_default();
    let (content_type, heading) = match format {
        Format::Jsonl => ("application/x-ndjson", String::new()),
        Format::Csv => ("text/csv; charset=utf-8", columns.join(",") + "\r\n"),
    };
    let rows = stream::once(future::ok(first)).chain(pages).map(move |page| {
        let page = page.map_err(|problem| anyhow::anyhow!(problem.detail))?;
        match format {
            Format::Jsonl => json_lines(&page),
            Format::Csv => csv_rows(&page, columns),
        }
    });
    let body = Body::from_stream(stream::once(future::ok(heading.into_bytes())).chain(rows));
    Ok(([(header::CONTENT_TYPE, content_type)], body).into_response())
}

fn json_lines<T: Serialize>(page: &[T]) -> anyhow::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for row in page {
        serde_json::to_writer(&mut lines, row)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

fn csv_rows<T: Serialize>(page: &[T], columns: &[&str]) -> anyhow::Result<Vec<u8>> {
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for row in page {
        let mut row = serde_json::to_value(row)?;
        writer.write_record(columns.iter().map(|column| cell(row[column].take())))?;
    }
    Ok(writer.into_inner()?)
}

fn cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if reads_as_formula(&text) => format!("'{text}"),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// A spreadsheet runs a cell that starts like a formula. A plus and digits alone can run nothing.
fn reads_as_formula(text: &str) -> bool {
    let is_phone_number =
        text.strip_prefix('+').is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_digit()));
    let starts_like_one = text.trim_start().starts_with(['=', '+', '-', '@']);
    (starts_like_one || text.starts_with(['\t', '\r'])) && !is_phone_number
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text_in_a_spreadsheet() {
        let rows = ["=1+1", " @SUM(A1)", "+1+cmd", "-2", "+12025550143", "a,\"b\"\nc"]
            .map(|text| json!({"text": text, "amount": -5}));
        let csv = csv_rows(&rows, &["text", "absent", "amount"]).unwrap();
        assert_eq!(
            String::from_utf8(csv).unwrap(),
            "'=1+1,,-5\r\n' @SUM(A1),,-5\r\n'+1+cmd,,-5\r\n'-2,,-5\r\n+12025550143,,-5\r\n\
             \"a,\"\"b\"\"\nc\",,-5\r\n"
        );
    }
}
