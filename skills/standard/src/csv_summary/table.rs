//! Telling a table's data rows from its totals and footers.

use skillcell_sdk::prelude::*;

use super::column::{self, Column};
use super::layout::Layout;

const FIRST_ROWS: usize = 5;
const MAX_NOTES: usize = 20;
#[rustfmt::skip]
const TOTAL_WORDS: [&str; 14] = [
    "total", "totals", "subtotal", "sum", "summe", "gesamt", "zwischensumme", "totale", "totaal", "合计", "总计",
    "小计", "合計", "小計",
];

#[derive(Default)]
pub(super) struct Table {
    pub(super) columns: Vec<Column>,
    pub(super) rows: u64,
    pub(super) first_rows: Vec<Vec<String>>,
    pub(super) notes: Vec<String>,
    delimiter: u8,
    follows_total: bool,
}

/// `Total`, `Total sales`, `North total:`.
fn is_total_label(cell: &str) -> bool {
    let mut words = cell.split(|letter: char| !letter.is_alphabetic()).filter(|word| word.len() > 2);
    cell.len() <= 40
        && !cell.starts_with(|first: char| first.is_ascii_digit())
        && words.any(|word| TOTAL_WORDS.iter().any(|total| word.eq_ignore_ascii_case(total)))
}

impl Table {
    pub(super) fn new(layout: &Layout) -> Self {
        let columns = layout.names.iter().map(|name| Column::new(name.clone())).collect();
        Self { columns, delimiter: layout.delimiter, ..Self::default() }
    }

    fn note(&mut self, line: u64, what: &str) {
        if self.notes.len() < MAX_NOTES {
            self.notes.push(format!("line {line} {what}"));
        }
    }

    pub(super) fn add(&mut self, row: &csv::StringRecord, line: u64) -> Result<()> {
        let (cells, width) = (row.len(), self.columns.len());
        if cells > width && row.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            return Err(Error::failed(format_args!(
                "line {line} has {cells} cells, but the table has {width} columns; check its quotes, or pass \
                 `delimiter` or `header_line`"
            )));
        }
        if self.is_left_out(row, line) {
            return Ok(());
        }
        let (text, delimiter) = (row.as_slice(), self.delimiter);
        let is_row = |text: &str| text.bytes().filter(|byte| *byte == delimiter).count() + 1 == width;
        if width > 2 && text.contains('\n') && row.iter().any(|cell| cell.lines().skip(1).any(is_row)) {
            self.note(line, "has a quoted cell that seems to hold further rows; check its quotes");
        }
        let cell = |index| row.get(index).unwrap_or_default().trim();
        self.columns.iter_mut().enumerate().for_each(|(index, column)| column.add(cell(index), line));
        self.rows += 1;
        if self.first_rows.len() < FIRST_ROWS {
            self.first_rows.push((0..width).map(|index| column::shorten(cell(index))).collect());
        }
        Ok(())
    }

    /// Counting a row that repeats a column's sum would double that sum.
    fn is_left_out(&mut self, row: &csv::StringRecord, line: u64) -> bool {
        let filled = || row.iter().map(str::trim).filter(|cell| !cell.is_empty());
        if self.follows_total && filled().count() == 1 && !filled().any(super::layout::is_value) {
            self.note(line, "is a remark after the totals, and was left out");
            return true;
        }
        let is_labelled = filled().take(2).any(is_total_label);
        self.follows_total =
            is_labelled && self.columns.iter().zip(row).any(|(column, cell)| column.sums_to(cell.trim()));
        if self.follows_total {
            self.columns.iter_mut().for_each(Column::start_group);
            self.note(line, "holds totals, and was left out");
        } else if is_labelled {
            self.note(line, "is labelled as a total but is not the sum of the rows above, and was counted");
        }
        self.follows_total
    }
}
