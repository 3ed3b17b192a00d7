//! `date_format`.

use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Span, Timestamp, ZonedDateTime};
use skillcell_sdk::prelude::*;

/// Forms that can be read in only one way, beside ISO 8601.
#[rustfmt::skip]
const CLEAR_FORMATS: [&str; 11] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y/%m/%d %H:%M:%S", "%Y/%m/%d %H:%M", "%Y年%m月%d日 %H:%M",
    "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y",
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// An ISO 8601 date or time, or Unix seconds. Leave it out for now.
    date: Option<String>,
    /// A strftime format, such as %A, %d %B %Y
    format: Option<String>,
    /// The time zone to show it in, such as Asia/Shanghai. A date with no offset is taken to be in it.
    timezone: Option<String>,
    /// A span to add, such as "3 days" or "2 months ago".
    add: Option<String>,
    /// The strftime format of `date`, if it has another form.
    input_format: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    formatted: String,
    iso: String,
    weekday: String,
    unix: i64,
}

/// The copy inside the component. A cell has no system database to look for.
fn zone(name: &str) -> Result<TimeZone> {
    let unknown =
        |_| Error::invalid_input(format_args!("`{name}` is not a time zone; use a name such as Europe/Oslo"));
    TimeZoneDatabase::bundled().get(name).map_err(unknown)
}

fn parse_as(format: &str, text: &str, home: &TimeZone) -> Result<ZonedDateTime, jiff::Error> {
    let parts = strtime::parse(format, text)?;
    let named = parts.iana_time_zone().map(|name| TimeZoneDatabase::bundled().get(name)).transpose()?;
    let zone = parts.offset().map(TimeZone::fixed).or(named).unwrap_or_else(|| home.clone());
    match parts.timestamp() {
        Some(instant) => Ok(instant.to_zoned_datetime(zone)),
        None => parts.to_datetime()?.to_zoned_datetime(zone),
    }
}

fn parse(text: &str, home: &TimeZone) -> Result<ZonedDateTime> {
    if let Ok(pieces) = Pieces::parse(text) {
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let (named, offset) = (
            pieces.to_time_zone_with(&TimeZoneDatabase::bundled())?,
            pieces.to_numeric_offset().map(TimeZone::fixed),
        );
        let instant = civil.to_zoned_datetime(offset.or(named.clone()).unwrap_or_else(|| home.clone()))?;
        return Ok(named.map_or(instant.clone(), |named| instant.with_time_zone(named)));
    }
    let unix = match (text.parse(), text.len()) {
        (Ok(seconds), 9..=10) => Timestamp::from_second(seconds).ok(),
        (Ok(milliseconds), 13) => Timestamp::from_millisecond(milliseconds).ok(),
        _ => None,
    };
    // `%Y` would also read the `03` of 03/04/05 as a year.
    let has_full_year = |date: &ZonedDateTime| date.year() >= 1000;
    (unix.map(|instant| instant.to_zoned_datetime(home.clone())))
        .or_else(|| {
            CLEAR_FORMATS.iter().find_map(|format| parse_as(format, text, home).ok().filter(has_full_year))
        })
        .or_else(|| jiff::fmt::rfc2822::parse(text).ok())
        .ok_or_else(|| {
            Error::invalid_input(format_args!(
                "`{text}` is not a clear date; write it as YYYY-MM-DD, or pass its `input_format`"
            ))
        })
}

pub fn run(input: Input) -> Result<Output> {
    let asked = input.timezone.as_deref().map(zone).transpose()?;
    let home = asked.clone().unwrap_or(TimeZone::UTC);
    let mut date = match (input.date.as_deref().map(str::trim), &input.input_format) {
        (None | Some("" | "now" | "today"), _) => Timestamp::now().to_zoned_datetime(home),
        (Some(text), Some(format)) => parse_as(format, text, &home).map_err(Error::invalid_input)?,
        (Some(text), None) => parse(text, &home)?,
    };
    if let Some(asked) = asked {
        date = date.with_time_zone(asked);
    }
    if let Some(span) = &input.add {
        date = span.parse().and_then(|span: Span| date.checked_add(span)).map_err(Error::invalid_input)?;
    }
    let format = |format: &str| strtime::format(format, &date).map_err(Error::invalid_input);
    if input.format.as_ref().is_some_and(|format| !format.contains('%')) {
        return Err(Error::invalid_input("`format` uses strftime's codes, such as %Y-%m-%d %H:%M"));
    }
    let iso = format("%Y-%m-%dT%H:%M:%S%.f%:z")?;
    let formatted = input.format.as_deref().map_or(Ok(iso.clone()), format)?;
    Ok(Output { formatted, iso, weekday: format("%A")?, unix: date.timestamp().as_second() })
}
