//! Answers as tables for people or JSON Lines for scripts. Nothing in them can act on a terminal.

use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

use super::dollars;

/// A longer list comes as several tables, so that memory stays constant.
const TABLE_ROWS: usize = 1000;
const MAX_CELL_CHARS: usize = 200;

pub struct Output {
    is_json: bool,
    columns: Vec<&'static str>,
    unprinted: Vec<Value>,
    /// Drawn only where standard error is a terminal.
    progress: ProgressBar,
}

impl Output {
    pub fn new(is_json: bool, columns: &'static str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}").expect("well formed");
        let progress =
            ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(200));
        Self {
            is_json,
            columns: columns.split_whitespace().collect(),
            unprinted: Vec::new(),
            progress,
        }
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.progress.suspend(|| {
            let mut stdout = io::stdout().lock();
            stdout.write_all(bytes).and_then(|()| stdout.flush())
        })
    }

    pub fn object(&self, object: &Value) -> io::Result<()> {
        if self.is_json {
            return self.write(json_line(object).as_bytes());
        }
        let mut table = Table::new();
        add_fields(&mut table, "", object);
        self.table(table)
    }

    pub fn row(&mut self, row: Value) -> io::Result<()> {
        self.progress.inc(1);
        if self.unprinted.len() == TABLE_ROWS {
            self.progress.set_message(format!("{} rows", self.progress.position()));
            self.print_rows()?;
        }
        self.unprinted.push(row);
        Ok(())
    }

    /// Ends a list.
    pub fn print_rows(&mut self) -> io::Result<()> {
        let rows = std::mem::take(&mut self.unprinted);
        if self.is_json {
            return self.write(rows.iter().map(json_line).collect::<String>().as_bytes());
        }
        let mut table = Table::new();
        table.add_row(
            self.columns
                .iter()
                .map(|column| label(column.trim_start_matches("data/")).to_uppercase()),
        );
        for row in &rows {
            table.add_row(self.columns.iter().map(|column| {
                shortened(cell(column, column.split('/').fold(row, |value, part| &value[part])))
            }));
        }
        self.table(table)
    }

    fn table(&self, mut table: Table) -> io::Result<()> {
        table.load_preset(presets::NOTHING);
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        self.write((table.trim_fmt() + "\n").as_bytes())
    }
}

fn add_fields(table: &mut Table, name: &str, value: &Value) {
    let inner = |part: &str| if name.is_empty() { part.into() } else { format!("{name}.{part}") };
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(part, value)| add_fields(table, &inner(part), value))
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (index, item) in items.iter().enumerate() {
                add_fields(table, &inner(&index.to_string()), item);
            }
        }
        _ => _ = table.add_row([harmless(label(name)), cell(name, value)]),
    }
}

fn label(name: &str) -> &str {
    name.trim_end_matches(dollars::SUFFIX)
}

fn cell(name: &str, value: &Value) -> String {
    let micros = value.as_number().and_then(serde_json::Number::as_i128);
    match (value, micros.filter(|_| name.ends_with(dollars::SUFFIX))) {
        (_, Some(micros)) => dollars::show(micros),
        (Value::Null, _) => "-".into(),
        (Value::String(text), _) => harmless(text),
        (Value::Array(items), _) => {
            items.iter().map(|item| cell(name, item)).collect::<Vec<_>>().join(", ")
        }
        (other, _) => harmless(&other.to_string()),
    }
}

/// One long text would widen every row.
fn shortened(cell: String) -> String {
    cell.char_indices()
        .nth(MAX_CELL_CHARS)
        .map(|(end, _)| format!("{}…", &cell[..end]))
        .unwrap_or(cell)
}

fn json_line(value: &Value) -> String {
    harmless(&value.to_string()) + "\n"
}

/// Spells out controls, and the marks that reorder a line, as JSON would.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => shown.push_str("\\n"),
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                shown.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => shown.push(character),
        }
    }
    shown
}
