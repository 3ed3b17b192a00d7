//! One column's running figures, in bounded memory.

use std::collections::HashMap;

use jiff::civil::Date;
use skillcell_sdk::prelude::*;

use super::number;

const MISSING: [&str; 13] =
    ["", "-", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none", "#div/0!", "#value!", "#ref!"];
const MAX_DISTINCT: usize = 1000;
const MAX_SHOWN_BYTES: usize = 200;

pub(super) fn is_missing(cell: &str) -> bool {
    cell.len() < 8 && MISSING.iter().any(|marker| marker.eq_ignore_ascii_case(cell))
}

pub(super) fn shorten(cell: &str) -> String {
    cell[..cell.floor_char_boundary(MAX_SHOWN_BYTES)].into()
}

/// The cell as a date with the day first, and with the month first. They agree if the year leads.
pub(super) fn date(cell: &str) -> Option<[Option<Date>; 2]> {
    if !(6..=35).contains(&cell.len()) || !cell.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let day = cell.split(['T', ' ']).next()?.trim_end_matches('日');
    let mut parts =
        day.split(['-', '/', '.', '年', '月']).map(|part| Some((part.parse::<i16>().ok()?, part.len())));
    let make =
        |year, month: i16, day: i16| Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok();
    let readings = match [parts.next()??, parts.next()??, parts.next()??] {
        _ if parts.next().is_some() => return None,
        [(year, 4), (month, ..=2), (day, ..=2)] => [make(year, month, day); 2],
        [(first, ..=2), (second, ..=2), (year, 4)] => {
            [make(year, second, first), make(year, first, second).filter(|_| !day.contains('.'))]
        }
        _ => return None,
    };
    readings.iter().any(Option::is_some).then_some(readings)
}

/// The values under one reading of the cells.
#[derive(Clone, Copy, Default, PartialEq)]
struct Range<T> {
    count: u64,
    bounds: Option<(T, T)>,
}

impl<T: Copy + PartialOrd> Range<T> {
    fn add(&mut self, value: T) {
        self.count += 1;
        let (min, max) = self.bounds.unwrap_or((value, value));
        self.bounds = Some((if value < min { value } else { min }, if value > max { value } else { max }));
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Numbers {
    range: Range<f64>,
    sum: f64,
    /// What rounding has taken from `sum`.
    lost: f64,
    /// `sum` at the last subtotal.
    before_group: f64,
}

impl Numbers {
    fn add(&mut self, value: f64) {
        self.range.add(value);
        let sum = self.sum + value;
        self.lost +=
            if self.sum.abs() >= value.abs() { self.sum - sum + value } else { value - sum + self.sum };
        self.sum = sum;
    }
}

#[derive(Default)]
pub(super) struct Column {
    name: String,
    present: u64,
    missing: u64,
    numbers: [Numbers; 2],
    dates: [Range<Date>; 2],
    /// The first cell that the two decimal marks read differently.
    two_faced: Option<(u64, String)>,
    /// The first cell that is no number.
    first_text: Option<(u64, String)>,
    /// A bit for each currency or percent sign that its numbers have.
    units: u8,
    /// Dropped once there are too many.
    values: Option<HashMap<String, u64>>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Summary {
    name: String,
    /// number, date, text or empty.
    #[serde(rename = "type")]
    kind: &'static str,
    missing: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean: Option<Value>,
    /// Of text, if there are at most 1,000 different values.
    #[serde(skip_serializing_if = "Option::is_none")]
    distinct: Option<usize>,
    /// The commonest values, with their counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    top: Vec<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Count {
    value: String,
    count: u64,
}

/// To the 15 digits that a spreadsheet shows, so that 0.1 + 0.2 is 0.3.
fn tidy(value: f64) -> Value {
    let rounded = format!("{value:.14e}").parse().unwrap_or(value);
    if value.fract() == 0.0 && value.abs() < 9e15 {
        (value as i64).into()
    } else if rounded.fract() == 0.0 && rounded.abs() < 9e15 {
        (rounded as i64).into()
    } else {
        rounded.into()
    }
}

/// The file's decimal mark (0 for a point), from the columns that can be read in only one way.
pub(super) fn decimal_mark(columns: &[Column], given: Option<&str>, delimiter: u8) -> Option<usize> {
    let shown =
        |mark: usize| columns.iter().any(|column| column.is_numeric(mark) && !column.is_numeric(1 - mark));
    match (given, shown(0), shown(1)) {
        (Some(given), ..) => Some(usize::from(given == ",")),
        (None, true, false) => Some(0),
        (None, false, true) => Some(1),
        // Where the decimal mark is a comma, spreadsheets delimit with something else.
        _ => (delimiter == b',').then_some(0),
    }
}

impl Column {
    pub(super) fn new(name: String) -> Self {
        Self { name, values: Some(HashMap::new()), ..Self::default() }
    }

    pub(super) fn is_used(&self) -> bool {
        self.present > 0 || !self.name.is_empty()
    }

    fn is_numeric(&self, mark: usize) -> bool {
        self.present > 0 && self.numbers[mark].range.count == self.present
    }

    /// Whether `cell` is the sum so far, or since the last subtotal, to as many decimals as it shows.
    pub(super) fn sums_to(&self, cell: &str) -> bool {
        (0..2).zip(number::read(cell)).any(|(mark, total)| {
            let numbers = &self.numbers[mark];
            let decimals = cell
                .rsplit_once(['.', ','][mark])
                .map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
            let is_near = |sum: f64| {
                total.is_some_and(|total| (total - sum).abs() <= 0.51 / 10f64.powi(decimals as i32))
            };
            numbers.range.count > 0 && (is_near(numbers.sum) || is_near(numbers.sum - numbers.before_group))
        })
    }

    pub(super) fn start_group(&mut self) {
        self.numbers.iter_mut().for_each(|numbers| numbers.before_group = numbers.sum);
    }

    pub(super) fn add(&mut self, cell: &str, line: u64) {
        if is_missing(cell) {
            self.missing += 1;
            return;
        }
        let readings = number::read(cell);
        self.numbers
            .iter_mut()
            .zip(readings)
            .for_each(|(numbers, reading)| reading.into_iter().for_each(|value| numbers.add(value)));
        match readings {
            [Some(point), Some(comma)] if point != comma => {
                self.two_faced.get_or_insert_with(|| (line, shorten(cell)));
            }
            [None, None] => {
                self.first_text.get_or_insert_with(|| (line, shorten(cell)));
                let may_be_dates = self.dates.iter().any(|dates| dates.count == self.present);
                let dates = may_be_dates.then(|| date(cell)).flatten().unwrap_or_default();
                self.dates
                    .iter_mut()
                    .zip(dates)
                    .for_each(|(range, date)| date.into_iter().for_each(|date| range.add(date)));
            }
            _ => {}
        }
        if readings != [None; 2] && !cell.bytes().all(|byte| matches!(byte, b','..=b'9')) {
            self.units |= (0..)
                .zip("$€£¥₹元%".chars())
                .filter(|(_, unit)| cell.contains(*unit))
                .map(|(bit, _)| 1 << bit)
                .sum::<u8>();
        }
        self.present += 1;
        if let Some(values) = &mut self.values {
            let is_full = values.len() == MAX_DISTINCT;
            match values.get_mut(cell) {
                Some(count) => *count += 1,
                None if is_full || cell.len() > 10 * MAX_SHOWN_BYTES => self.values = None,
                None => drop(values.insert(cell.into(), 1)),
            }
        }
    }

    pub(super) fn summarise(self, index: usize, file_mark: Option<usize>, is_given: bool) -> Result<Summary> {
        let name = if self.name.is_empty() { format!("column_{}", index + 1) } else { self.name.clone() };
        let mark = match (self.is_numeric(0), self.is_numeric(1), &self.two_faced) {
            _ if is_given => file_mark.filter(|mark| self.is_numeric(*mark)),
            (true, true, Some((line, cell))) => Some(file_mark.ok_or_else(|| {
                Error::failed(format_args!("`{cell}` on line {line}, in `{name}`, could have decimals or thousands; pass `decimal` as \".\" or \",\""))
            })?),
            (true, ..) => Some(0),
            (false, comma, _) => comma.then_some(1),
        };
        let summary = Summary { name, missing: self.missing, ..Summary::default() };
        if let Some(numbers) = mark.map(|mark| self.numbers[mark]) {
            let (sum, (min, max)) = (numbers.sum + numbers.lost, numbers.range.bounds.unwrap_or_default());
            let [min, max, sum, mean] =
                [min, max, sum, sum / self.present as f64].map(|value| Some(tidy(value)));
            let note = (self.units.count_ones() > 1)
                .then(|| "it mixes currencies or units, so these figures may mean nothing".into());
            return Ok(Summary { kind: "number", min, max, sum, mean, note, ..summary });
        }
        let dates: Vec<_> = self
            .dates
            .iter()
            .filter(|dates| dates.count == self.present)
            .filter_map(|dates| dates.bounds)
            .collect();
        Ok(match dates[..] {
            _ if self.present == 0 => Summary { kind: "empty", ..summary },
            [one, other] if one != other => Summary {
                kind: "date",
                note: Some("it is unclear whether the day or the month comes first".into()),
                ..summary
            },
            [(min, max), ..] => Summary {
                kind: "date",
                min: Some(min.to_string().into()),
                max: Some(max.to_string().into()),
                ..summary
            },
            [] => self.as_text(summary),
        })
    }

    fn as_text(&self, summary: Summary) -> Summary {
        let mut counts: Vec<_> = self.values.iter().flatten().collect();
        counts.sort_by_key(|(value, count)| (std::cmp::Reverse(**count), *value));
        let top = counts
            .iter()
            .take(5)
            .map(|(value, count)| Count { value: shorten(value), count: **count })
            .collect();
        let mostly_numbers = self.numbers.iter().any(|numbers| numbers.range.count * 2 > self.present);
        let note = mostly_numbers.then(|| match &self.first_text {
            Some((line, cell)) => format!("most cells are numbers, but `{cell}` on line {line} is not"),
            None => "its numbers do not all use the same decimal mark".into(),
        });
        Summary { kind: "text", distinct: self.values.as_ref().map(HashMap::len), top, note, ..summary }
    }
}
