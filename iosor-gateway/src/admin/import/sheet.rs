//! Finds the table in a CSV file, and reads its rows.

use std::collections::BTreeMap;

use csv::StringRecord;

use super::cells::{self, Spelling};
use crate::ledger::import::{Mistakes, Names, Row};
use crate::ledger::numbers::Claim;

const MAX_ROWS: usize = 1_000_000;
const MAX_TITLE_ROWS: usize = 50;
const SEPARATORS: [u8; 4] = *b",;\t|";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Column {
    Number,
    Tenant,
    Class,
    Since,
    Source,
}

impl Column {
    fn named(heading: &str) -> Option<Self> {
        match heading.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "").as_str() {
            "number" | "phone" | "phonenumber" | "msisdn" => Some(Self::Number),
            "tenant" | "tenantid" => Some(Self::Tenant),
            "class" => Some(Self::Class),
            "since" => Some(Self::Since),
            "source" => Some(Self::Source),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Sheet {
    pub rows: Vec<Row>,
    pub mistakes: Mistakes,
    pub ignored_columns: Vec<String>,
}

/// Fails if there is no table to read. Mistakes in its rows are in the sheet.
pub fn read(file: &[u8], spelling: Spelling, sources: &Names) -> Result<Sheet, String> {
    let (text, _, _) = encoding_rs::UTF_8.decode(file);
    let found = SEPARATORS.into_iter().find_map(|separator| {
        let mut records = records(&text, separator);
        let header = records.by_ref().take(MAX_TITLE_ROWS).find(|(_, record)| is_header(record))?;
        Some((header, records))
    });
    let ((header_position, header), records) = found.ok_or(
        "found no header row with the columns `number` and `tenant`: add one, and save the file as CSV",
    )?;
    let (mut sheet, mut columns) = (Sheet::default(), BTreeMap::new());
    for (index, heading) in header.iter().map(str::trim).enumerate() {
        match Column::named(heading) {
            Some(column) if columns.insert(column, index).is_some() => {
                return Err(format!(
                    "row {header_position}: {heading:?} repeats a column: keep one"
                ));
            }
            None if !heading.is_empty() => sheet.ignored_columns.push(heading.into()),
            _ => {}
        }
    }
    let is_filled = |cell: &str| !cell.trim().is_empty();
    let filled = records.filter(|(_, record)| record.iter().any(is_filled) && *record != header);
    for (count, (position, record)) in filled.enumerate() {
        if count == MAX_ROWS {
            return Err(format!("the file has more than {MAX_ROWS} rows: split it"));
        }
        let cell =
            |column| cells::text(columns.get(&column).and_then(|at| record.get(*at)).unwrap_or(""));
        let read = match record.iter().skip(header.len()).any(is_filled) {
            true => Err(vec![
                "it has more cells than the header: quote any that holds the separator".into(),
            ]),
            false => read_row(cell, spelling, sources),
        };
        match read {
            Ok((number, claim)) => sheet.rows.push(Row { position, number, claim }),
            Err(all) => all.into_iter().for_each(|mistake| sheet.mistakes.add(position, mistake)),
        }
    }
    Ok(sheet)
}

fn is_header(record: &StringRecord) -> bool {
    let has = |column| record.iter().any(|heading| Column::named(heading) == Some(column));
    has(Column::Number) && has(Column::Tenant)
}

/// Each with its row as a spreadsheet counts: empty lines count, and line breaks in a cell do not.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (u32, StringRecord)> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    // Reading text from memory, with rows of any length, cannot fail.
    let records = builder.from_reader(text.as_bytes()).into_records().flatten();
    records.scan(1, |position: &mut u32, record| {
        let (before, after) = text.as_bytes().split_at(record.position()?.byte() as usize);
        let is_break = |byte: &&u8| b"\r\n".contains(byte);
        let gap = before.iter().rev().take_while(is_break).chain(after.iter().take_while(is_break));
        let count = |wanted| gap.clone().filter(|byte| **byte == wanted).count() as u32;
        *position += Some(count(b'\n')).filter(|lines| *lines > 0).unwrap_or_else(|| count(b'\r'));
        Some((*position, record))
    })
}

fn read_row<'a>(
    cell: impl Fn(Column) -> &'a str,
    spelling: Spelling,
    sources: &Names,
) -> Result<(String, Claim), Vec<String>> {
    let mut row = Cells { cell, mistakes: Vec::new() };
    let number = row.read(Column::Number, |text| cells::number(text, spelling));
    let claim = Claim {
        tenant: row.read(Column::Tenant, |text| Ok(text.to_owned())).unwrap_or_default(),
        class: row.read(Column::Class, cells::class),
        since: row.read(Column::Since, |text| cells::time(text, spelling.dates)),
        source: row.read(Column::Source, |text| {
            sources
                .find(text)
                .cloned()
                .ok_or("is no source in the settings: name one, or leave it empty")
        }),
    };
    number.filter(|_| row.mistakes.is_empty()).map(|number| (number, claim)).ok_or(row.mistakes)
}

struct Cells<F> {
    cell: F,
    mistakes: Vec<String>,
}

impl<'a, F: Fn(Column) -> &'a str> Cells<F> {
    fn read<T>(&mut self, column: Column, read: impl Fn(&str) -> cells::Read<T>) -> Option<T> {
        let name = || format!("{column:?}").to_lowercase();
        let mistake = match (self.cell)(column) {
            "" if column > Column::Tenant => return None,
            "" => format!("the {} is missing: fill it in, or delete the row", name()),
            text => match read(text) {
                Ok(value) => return Some(value),
                Err(fix) => format!("{} {:?} {fix}", name(), format!("{text:.70}")),
            },
        };
        self.mistakes.push(mistake);
        None
    }
}
