//! `csv_summary`: one pass over a table as spreadsheets save it.

mod column;
mod layout;
mod number;

use std::io::{Cursor, Read};

use skillcell_sdk::prelude::*;

use crate::{text, workspace};
use column::{Column, Summary};

/// How much of the file's start decides its layout.
const SAMPLE_BYTES: u64 = 256 << 10;
const FIRST_ROWS: usize = 5;
const TOTAL_LABELS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計"];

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
    /// Data rows, without the header, empty rows and a closing row of totals.
    rows: u64,
    columns: Vec<Summary>,
    first_rows: Vec<Vec<String>>,
}

#[derive(Default)]
struct Table {
    columns: Vec<Column>,
    rows: u64,
    first_rows: Vec<Vec<String>>,
}

impl Table {
    fn add(&mut self, row: &csv::StringRecord) -> Result<()> {
        let line = row.position().map_or(0, csv::Position::line);
        if row.len() > self.columns.len()
            && row.iter().skip(self.columns.len()).any(|cell| !cell.trim().is_empty())
        {
            let (cells, names) = (row.len(), self.columns.len());
            return Err(Error::failed(format_args!(
                "line {line} has {cells} cells, but the table has {names} columns; check its quotes, or pass `delimiter` or `header_line`"
            )));
        }
        let cell = |index| row.get(index).unwrap_or_default().trim();
        self.columns.iter_mut().enumerate().for_each(|(index, column)| column.add(cell(index), line));
        self.rows += 1;
        if self.first_rows.len() < FIRST_ROWS {
            self.first_rows.push((0..self.columns.len()).map(|index| column::shorten(cell(index))).collect());
        }
        Ok(())
    }

    /// Whether `row` is labelled as a total and repeats a column's sum. Counting it would double that sum.
    fn is_total(&self, row: &csv::StringRecord) -> bool {
        let labelled = row
            .iter()
            .any(|cell| TOTAL_LABELS.contains(&cell.trim().trim_end_matches(':').to_lowercase().as_str()));
        labelled && self.columns.iter().zip(row).any(|(column, cell)| column.sums_to(cell.trim()))
    }
}

pub fn run(input: Input) -> Result<Output> {
    let mut reader =
        text::decode(workspace::open(&workspace::resolve(&input.path))?, input.encoding.as_deref())?;
    let mut sample = Vec::new();
    reader.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    let layout =
        layout::find(&sample, sample.len() as u64 == SAMPLE_BYTES, input.delimiter, input.header_line)?;
    let mut table = Table {
        columns: layout.names.iter().map(|name| Column::new(name.clone())).collect(),
        ..Table::default()
    };
    let mut records = layout::records(Cursor::new(sample).chain(reader), layout.delimiter);

    // A row is held back until the next has been read, as the last one may be a total.
    let (mut row, mut held, mut is_held) = (csv::StringRecord::new(), csv::StringRecord::new(), false);
    while records.read_record(&mut row).map_err(layout::unreadable)? {
        if row.position().is_some_and(|start| start.byte() < layout.data_start)
            || row.iter().all(|cell| cell.trim().is_empty())
        {
            continue;
        }
        if is_held {
            table.add(&held)?;
        }
        std::mem::swap(&mut row, &mut held);
        is_held = true;
    }
    if is_held && table.is_total(&held) {
        log::info!("the last row holds totals, and was left out");
    } else if is_held {
        table.add(&held)?;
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
    Ok(Output { rows: table.rows, columns: columns.collect::<Result<_>>()?, first_rows: table.first_rows })
}
