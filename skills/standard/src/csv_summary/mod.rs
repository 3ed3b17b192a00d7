//! `csv_summary`: one pass over a table as spreadsheets save it.

mod column;
mod layout;
mod number;
mod table;

use std::io::{Cursor, Read};

use skillcell_sdk::prelude::*;

use crate::{text, workspace};
use column::{Column, Summary};
use table::Table;

/// How much of the file's start decides its layout.
const SAMPLE_BYTES: u64 = 256 << 10;
/// Added after the file. The reader takes an unclosed quote without complaint, but then swallows this.
const END: &str = "\n\u{1e}\n";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The CSV or TSV file, such as /workspace/sales.csv
    path: String,
    /// Found from the file if left out.
    delimiter: Option<char>,
    /// The line with the column names, from 1; 0 if there is none. Found from the file if left out.
    header_line: Option<u64>,
    /// "." or ",". Only needed if the file's numbers could mean either.
    #[schemars(regex(pattern = r"^[.,]$"))]
    decimal: Option<String>,
    /// Only for text that is not UTF-8.
    encoding: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    /// Data rows, without the header, empty rows and rows of totals.
    rows: u64,
    columns: Vec<Summary>,
    first_rows: Vec<Vec<String>>,
    /// What was left out, or looks wrong.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

pub fn run(input: Input) -> Result<Output> {
    let mut reader =
        text::decode(workspace::open(&workspace::resolve(&input.path))?, input.encoding.as_deref())?;
    let mut sample = Vec::new();
    reader.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    let layout =
        layout::find(&sample, sample.len() as u64 == SAMPLE_BYTES, input.delimiter, input.header_line)?;
    let mut table = Table::new(&layout);
    let text = Cursor::new(sample).chain(reader).chain(END.as_bytes());
    let (mut records, mut row) = (layout::records(text, layout.delimiter), csv::StringRecord::new());
    while records.read_record(&mut row).map_err(layout::unreadable)? && row.as_slice() != END.trim() {
        let start = row.position().cloned().unwrap_or_else(csv::Position::new);
        if row.as_slice().ends_with(END) {
            return Err(Error::failed(format_args!("a quote on line {} is never closed", start.line())));
        } else if start.byte() >= layout.data_start && row.iter().any(|cell| !cell.trim().is_empty()) {
            table.add(&row, start.line())?;
        }
    }

    // A spreadsheet saves columns that were merely formatted.
    let used: Vec<bool> = table.columns.iter().map(Column::is_used).collect();
    for row in &mut table.first_rows {
        let mut used = used.iter();
        row.retain(|_| used.next() == Some(&true));
    }
    table.columns.retain(Column::is_used);
    let decimal = column::decimal_mark(&table.columns, input.decimal.as_deref(), layout.delimiter);
    let columns = table
        .columns
        .into_iter()
        .enumerate()
        .map(|(index, column)| column.summarise(index, decimal, input.decimal.is_some()));
    Ok(Output {
        rows: table.rows,
        columns: columns.collect::<Result<_>>()?,
        first_rows: table.first_rows,
        notes: table.notes,
    })
}
