//! Finding a file's delimiter and header from its start.

use std::io::Read;

use skillcell_sdk::prelude::*;

use super::number;
use crate::text;

/// Where two fit equally well, the earlier wins: a comma is the one that also occurs inside cells.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
const SAMPLE_ROWS: usize = 200;

pub(super) struct Layout {
    pub(super) delimiter: u8,
    pub(super) names: Vec<String>,
    /// The offset at which the data rows start.
    pub(super) data_start: u64,
}

struct Row {
    cells: Vec<String>,
    line: u64,
    start: u64,
    end: u64,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

pub(super) fn records<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(text::CHUNK_BYTES)
        .from_reader(text)
}

pub(super) fn unreadable(error: csv::Error) -> Error {
    match error.kind() {
        csv::ErrorKind::Utf8 { pos, .. } => text::not_utf8(pos.as_ref().map_or(1, csv::Position::line)),
        _ => error.into(),
    }
}

/// The first rows that hold anything.
fn rows(sample: &[u8], is_cut: bool, delimiter: u8) -> Vec<Row> {
    let (mut reader, mut record, mut rows) = (records(sample, delimiter), csv::ByteRecord::new(), Vec::new());
    while rows.len() < SAMPLE_ROWS && reader.read_byte_record(&mut record).unwrap_or(false) {
        let (start, end) = (record.position().map_or(0, csv::Position::byte), reader.position().byte());
        // The reader counts a record from the blank lines before it.
        let first = start as usize
            + sample[start as usize..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let line = memchr::memchr_iter(b'\n', &sample[..first]).count() as u64 + 1;
        let row = Row {
            cells: record.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect(),
            line,
            start,
            end,
        };
        if row.filled() > 0 && !(is_cut && end == sample.len() as u64 && !rows.is_empty()) {
            rows.push(row);
        }
    }
    rows
}

/// The commonest of `values`, the larger where two are as common, and how often it occurs.
fn commonest(values: impl Iterator<Item = usize> + Clone) -> (usize, usize) {
    let tally = values.clone().map(|value| (values.clone().filter(|other| *other == value).count(), value));
    tally.max().map_or((0, 0), |(count, value)| (value, count))
}

fn find_delimiter(sample: &[u8], is_cut: bool) -> u8 {
    let fit = |delimiter| {
        let rows = rows(sample, is_cut, delimiter);
        let (width, count) = commonest(rows.iter().map(|row| row.cells.len()).filter(|width| *width > 1));
        let mut wide = rows.iter().filter(|row| row.cells.len() == width);
        // One column of numbers with decimal commas looks like two columns, under a header of one.
        let are_numbers = delimiter == b','
            && rows.first().is_some_and(|first| first.cells.len() == 1)
            && wide.all(|row| number::read(&row.cells.join(",")).iter().any(Option::is_some));
        if are_numbers || count * 3 < rows.len() { 0 } else { count }
    };
    let best =
        DELIMITERS.into_iter().rev().map(|delimiter| (fit(delimiter), delimiter)).max_by_key(|(fit, _)| *fit);
    // With one column, no byte may split a cell.
    best.filter(|(fit, _)| *fit > 0).map_or(0x1F, |(_, delimiter)| delimiter)
}

pub(super) fn is_value(cell: &str) -> bool {
    super::column::date(cell).is_some() || number::read(cell).iter().any(Option::is_some)
}

/// The header is the first row about as full as the table is wide. Titles and notes above it are not.
fn find_header(rows: &[Row]) -> usize {
    let columns = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let is_used =
        |column: &usize| rows.iter().any(|row| row.cells.get(*column).is_some_and(|cell| !cell.is_empty()));
    let used = (0..columns).filter(is_used).count();
    let (width, _) = commonest(rows.iter().map(|row| row.cells.len()));
    let is_wide =
        |row: &Row| row.filled() * 2 > used.min(width) && (row.cells.len() >= width || row.filled() >= used);
    let first = rows.iter().position(is_wide).unwrap_or(0);
    // A note such as `Exported, 2027-01-02` can be that full, but has a value or a gap where the header has neither.
    let is_names =
        |row: &Row| row.filled() >= used.min(width) && !row.cells.iter().any(|cell| is_value(cell));
    let has_values = |row: &Row| row.cells.iter().any(|cell| is_value(cell));
    let is_note = |row: &Row| {
        row.filled() < used && (has_values(row) || row.cells.first().is_some_and(|cell| cell.ends_with(':')))
    };
    let later =
        (first..rows.len().min(first + 10)).find(|index| !is_note(&rows[*index]) && is_wide(&rows[*index]));
    later
        .filter(|index| is_names(&rows[*index]) && rows.get(index + 1).is_some_and(has_values))
        .unwrap_or(first)
}

/// Years and dates do head columns, so a first row is data only if it is like the rows below.
fn is_data(row: &Row, below: &[Row]) -> bool {
    let is_period = |cell: &str| {
        super::column::date(cell).is_some()
            || cell.parse().is_ok_and(|year: u16| (1900..2200).contains(&year))
    };
    let mut cells = row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
    let heads_values = |(column, cell): (usize, &String)| {
        !is_value(cell)
            && !super::column::is_missing(cell)
            && below.iter().any(|row| row.cells.get(column).is_some_and(|cell| is_value(cell)))
    };
    cells.clone().any(|(_, cell)| is_value(cell) && !is_period(cell)) && !cells.any(heads_values)
}

pub(super) fn find(
    sample: &[u8],
    is_cut: bool,
    delimiter: Option<char>,
    header_line: Option<u64>,
) -> Result<Layout> {
    if sample.starts_with(b"PK\x03\x04") || sample.starts_with(b"\xD0\xCF\x11\xE0") {
        return Err(Error::failed("this is a spreadsheet's own format; save the sheet as CSV"));
    } else if sample.contains(&0) {
        return Err(text::not_utf8(1));
    }
    // Excel's way of naming the delimiter.
    let declared = match sample.strip_prefix(b"sep=").or(sample.strip_prefix(b"\"sep=")) {
        Some([delimiter, b'\r' | b'\n' | b'"', ..]) => Some(*delimiter),
        _ => None,
    };
    let given = delimiter.map(|given| {
        u8::try_from(given)
            .ok()
            .filter(u8::is_ascii)
            .ok_or(Error::invalid_input("`delimiter` must be an ASCII character"))
    });
    let delimiter = given.transpose()?.or(declared).unwrap_or_else(|| find_delimiter(sample, is_cut));
    let all = rows(sample, is_cut, delimiter);
    let rows = &all[usize::from(declared.is_some()).min(all.len())..];
    let index = match header_line {
        Some(0) => 0,
        Some(line) => rows
            .iter()
            .position(|row| row.line == line)
            .ok_or_else(|| Error::invalid_input(format_args!("no row starts on line {line}")))?,
        None => find_header(rows),
    };
    let header = rows.get(index).ok_or_else(|| Error::failed("the file is empty"))?;
    if header_line == Some(0) || header_line.is_none() && is_data(header, &rows[index + 1..]) {
        log::info!("the table has no header, so its columns are numbered");
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        return Ok(Layout { delimiter, names: vec![String::new(); width], data_start: header.start });
    }
    if header.cells.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(text::not_utf8(header.line));
    }
    if index > 0 {
        log::info!("the header is on line {}, and what is above it was left out", header.line);
    }
    Ok(Layout { delimiter, names: header.cells.clone(), data_start: header.end })
}
