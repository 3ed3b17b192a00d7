//! Dates as people write them: `2027年3月1日`, `2027/3/1`, `1 March 2027`, `25/12/2026`.

use jiff::civil::Date;

use super::normalise::Reading;
use super::number::narrow;

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december",
];
const UNCLEAR_ORDER: &str =
    "it is unclear which is the day and which the month; write the date as YYYY-MM-DD";
const NO_OFFSET: &str = "it has no time zone; end it with `Z` or an offset such as `+08:00`";
const MAX_TEXT_BYTES: usize = 100;

pub(super) fn date(text: &str) -> Reading {
    Ok(parse(text)?.map(|date| date.to_string().into()))
}

fn parse(text: &str) -> Result<Option<Date>, &'static str> {
    if text.len() > MAX_TEXT_BYTES {
        return Ok(None);
    }
    let text = narrow(text).to_lowercase();
    let words: Vec<_> =
        text.split(|letter| "-/., 年月日号년월일".contains(letter)).filter(|word| !word.is_empty()).collect();
    let number = |word: &str| {
        word.bytes().all(|digit| digit.is_ascii_digit()).then(|| word.parse::<i16>().ok()).flatten()
    };
    let year = |word: &str| number(word).filter(|_| word.len() == 4);
    let small = |word: &str| number(word).filter(|_| word.len() <= 2).map(|number| number as i8);
    let day = |word: &str| {
        small(["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word))
    };
    let named = |word: &str| {
        MONTHS
            .iter()
            .position(|month| word.len() >= 3 && month.starts_with(word))
            .map(|index| index as i8 + 1)
    };
    let make = |year: Option<i16>, month: Option<i8>, day: Option<i8>| Date::new(year?, month?, day?).ok();
    match words[..] {
        [all] if all.len() == 8 && all.is_ascii() => {
            Ok(make(year(&all[..4]), small(&all[4..6]), small(&all[6..])))
        }
        [first, month, last] if year(first).is_some() => {
            Ok(make(year(first), small(month).or(named(month)), day(last)))
        }
        [first, second, last] => {
            let day_first = make(year(last), small(second).or(named(second)), day(first));
            let month_first = make(year(last), small(first).or(named(first)), day(second));
            match (day_first, month_first) {
                (Some(one), Some(other)) if one != other => Err(UNCLEAR_ORDER),
                _ => Ok(day_first.or(month_first)),
            }
        }
        _ => Ok(None),
    }
}

/// A date in any form, a time, and an offset.
pub(super) fn date_time(text: &str) -> Reading {
    let text = narrow(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
    let Some(colon) = text.find(':') else { return Ok(None) };
    let date = text[..colon].trim_end_matches(|digit: char| digit.is_ascii_digit());
    let (date, rest) = (date.trim_end_matches(['T', 't', ' ']), &text[date.len()..]);
    let Some(date) = parse(date)? else { return Ok(None) };
    let (time, offset) = rest.split_at(
        rest.find(|letter: char| !letter.is_ascii_digit() && !":.".contains(letter)).unwrap_or(rest.len()),
    );
    let Ok(time) =
        format!("{}{time}", if time.find(':') == Some(1) { "0" } else { "" }).parse::<jiff::civil::Time>()
    else {
        return Ok(None);
    };
    let offset = match offset.trim() {
        "" => return Err(NO_OFFSET),
        "Z" | "z" | "UTC" | "GMT" => "Z".to_owned(),
        offset if offset.len() == 5 && offset.is_ascii() && !offset.contains(':') => {
            format!("{}:{}", &offset[..3], &offset[3..])
        }
        offset => offset.to_owned(),
    };
    let whole = format!("{date}T{time}{offset}");
    Ok(whole.parse::<jiff::Timestamp>().is_ok().then(|| whole.into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn unclear_or_impossible_dates_are_left() {
        assert_eq!(date("03/04/2026"), Err(UNCLEAR_ORDER));
        assert_eq!(date_time("2027-03-01 09:00"), Err(NO_OFFSET));
        for text in ["2027-02-30", "1/2/03", "tomorrow", "2027年3月", "ma 1 2027", "2027-03-01T09:00:00Z"] {
            assert_eq!(date(text), Ok(None), "{text}");
        }
        assert_eq!(date_time("2027-03-01 9:00 PM Z"), Ok(None));
    }

    #[test]
    fn a_time_with_an_offset_is_read() {
        assert_eq!(date_time("2027年3月1日 9:30 +0800"), Ok(Some("2027-03-01T09:30:00+08:00".into())));
        assert_eq!(date_time("2027-03-01T09:30:00.5Z"), Ok(Some("2027-03-01T09:30:00.5Z".into())));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_spelling_gives_the_same_day(year in 1000i16..9999, month in 1i8..=12, day in 1i8..=28) {
            let expected = Date::new(year, month, day).unwrap();
            for format in ["%Y年%-m月%-d日", "%Y/%-m/%-d", "%Y%m%d", "%B %-d, %Y", "%-d %b %Y", "%d/%m/%Y", "%m/%d/%Y"] {
                let unclear = format.ends_with("/%Y") && day <= 12 && day != month;
                let reading = if unclear { Err(UNCLEAR_ORDER) } else { Ok(Some(expected.to_string().into())) };
                prop_assert_eq!(date(&expected.strftime(format).to_string()), reading);
            }
        }

        #[test]
        fn whatever_is_read_is_a_real_instant(text in "[0-9]{0,4}[-/年é][0-9]{0,2}[-/月][0-9]{0,2}[T ]?[0-9:]{0,8}[Z+é:0-9]{0,6}") {
            if let Ok(Some(instant)) = date_time(&text) {
                prop_assert!(instant.as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
            }
        }
    }
}
