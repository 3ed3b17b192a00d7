//! Numbers as people write them: `1,200`, `$19.99`, `15%`, `３万`.

use serde_json::{Number, Value};

use super::normalise::Reading;

const CURRENCIES: [&str; 16] =
    ["US$", "$", "€", "£", "¥", "￥", "₹", "₩", "元", "円", "USD", "EUR", "GBP", "CNY", "RMB", "JPY"];
const UNCLEAR_MARK: &str = "it is unclear whether the mark separates decimals or thousands; write a plain number such as 1200 or 1.2";
const MAX_TEXT_BYTES: usize = 100;

/// What the schema expects.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) whole: bool,
    /// Whether `15%` is 15 here, and not 0.15.
    pub(super) percent_points: bool,
}

/// Full-width forms as their ASCII twins.
pub(super) fn narrow(text: &str) -> String {
    let narrow = |letter| match letter {
        '！'..='～' => char::from_u32(letter as u32 - 0xFEE0).unwrap_or(letter),
        '−' => '-',
        '\u{a0}' | '\u{202f}' | '\u{3000}' => ' ',
        _ => letter,
    };
    text.chars().map(narrow).collect()
}

pub(super) fn read(text: &str, wanted: Wanted) -> Reading {
    if text.len() > MAX_TEXT_BYTES {
        return Ok(None);
    }
    let text = narrow(text);
    let is_euro = text.contains('€') || text.contains("EUR");
    let (negative, rest) =
        text.strip_prefix('-').map_or((false, text.strip_prefix('+').unwrap_or(&text)), |rest| (true, rest));
    let bare = CURRENCIES
        .iter()
        .find_map(|sign| rest.strip_prefix(sign).or(rest.strip_suffix(sign)))
        .unwrap_or(rest)
        .trim();
    let (negative, bare) =
        bare.strip_prefix('-').filter(|_| !negative).map_or((negative, bare), |rest| (true, rest));
    let units = [('%', if wanted.percent_points { 0 } else { -2 }), ('万', 4), ('亿', 8)];
    let unit = units.iter().find_map(|(unit, power)| Some((bare.strip_suffix(*unit)?.trim_end(), *power)));
    let (bare, power) = unit.unwrap_or((bare, 0));

    if !bare.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return Ok(None);
    }
    // Where people write euros, the comma is as likely to be the decimal mark.
    if is_euro && bare.split_once(',').is_some_and(|(whole, rest)| rest.len() == 3 && !whole.contains('.')) {
        return Err(UNCLEAR_MARK);
    }
    let sign = if negative { "-" } else { "" };
    if bare.contains(['e', 'E']) {
        return Ok(format!("{sign}{bare}")
            .parse::<Number>()
            .ok()
            .filter(|_| power == 0)
            .and_then(|number| finish(number.as_f64()?, wanted)));
    }
    let Some((whole, fraction)) = split(bare, unit.is_none() && (wanted.whole || is_euro))? else {
        return Ok(None);
    };
    if power == 0 && fraction.bytes().all(|digit| digit == b'0') {
        // Not by way of a float, which would round a long id.
        let exact = format!("{sign}0{whole}").parse::<i128>().ok().and_then(Number::from_i128);
        return Ok(exact.map(Value::Number));
    }
    Ok(format!("{sign}0{whole}.{fraction}0e{power}").parse().ok().and_then(|float| finish(float, wanted)))
}

pub(super) fn finish(float: f64, wanted: Wanted) -> Option<Value> {
    let is_whole = float.fract() == 0.0 && float.abs() < (1u64 << 53) as f64;
    if is_whole {
        Some((float as i64).into())
    } else {
        Number::from_f64(float).filter(|_| !wanted.whole).map(Value::Number)
    }
}

/// The digits before and after the decimal mark. With `dots_may_group`, `1.200` could be 1200.
fn split(text: &str, dots_may_group: bool) -> Result<Option<(String, &str)>, &'static str> {
    if !text.chars().all(|letter| letter.is_ascii_digit() || ".,' ".contains(letter))
        || !text.ends_with(|last: char| last.is_ascii_digit())
    {
        return Ok(None);
    }
    let grouped = |digits: &str, mark: char| {
        let mut groups = digits.split(mark);
        let first =
            groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
        first
            && digits.contains(mark)
            && groups.all(|group| group.len() == 3)
            && digits.chars().all(|letter| letter == mark || letter.is_ascii_digit())
    };
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect();
    let Some(last) = text.rfind(|letter: char| !letter.is_ascii_digit()) else {
        return Ok(Some((text.into(), "")));
    };
    let (whole, mark, fraction) = (&text[..last], text.as_bytes()[last] as char, &text[last + 1..]);
    let plain_whole = whole.bytes().all(|digit| digit.is_ascii_digit());
    match mark {
        '.' if plain_whole && dots_may_group && grouped(text, '.') => Err(UNCLEAR_MARK),
        '.' if plain_whole => Ok(Some((whole.into(), fraction))),
        _ if grouped(text, mark) => Ok(Some((digits(text), ""))),
        '.' | ',' if ".,' ".chars().any(|other| other != mark && grouped(whole, other)) => {
            Ok(Some((digits(whole), fraction)))
        }
        ',' => Err(UNCLEAR_MARK),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const NUMBER: Wanted = Wanted { whole: false, percent_points: false };
    const INTEGER: Wanted = Wanted { whole: true, percent_points: true };

    #[test]
    fn clear_numbers_are_read() {
        let cases = json!({
            "120": 120, "1,200": 1200, "-$1,200.50": -1200.5, "$-3": -3, "1.200,50 €": 1200.5, "1 200": 1200, "15%": 0.15, "7%": 0.07,
            "1.5万元": 15000, "１２０": 120, ".5": 0.5, "1e3": 1000, "1.200": 1.2, "1.200.300": 1200300, "18446744073709551615": u64::MAX,
        });
        for (text, expected) in cases.as_object().unwrap() {
            assert_eq!(read(text, NUMBER), Ok(Some(expected.clone())), "{text}");
        }
        assert_eq!(read("15%", INTEGER), Ok(Some(json!(15))));
    }

    #[test]
    fn unclear_numbers_are_left() {
        for (text, wanted) in [
            ("1,2", NUMBER),
            ("0,200", NUMBER),
            ("12,34,5", NUMBER),
            ("€1.200", NUMBER),
            ("1,200 €", NUMBER),
            ("1.000", INTEGER),
        ] {
            assert_eq!(read(text, wanted), Err(UNCLEAR_MARK), "{text}");
        }
        for text in
            ["", "$", "1.2.3", "NaN", "inf", "1 2", "12 apples", "--1", "1e999", "99999999999999999999999"]
        {
            assert_eq!(read(text, NUMBER), Ok(None), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn grouping_never_changes_a_whole_number(number: i64, mark in "[,' ]") {
            let digits: Vec<char> = number.unsigned_abs().to_string().chars().collect();
            let groups: Vec<String> = digits.rchunks(3).rev().map(String::from_iter).collect();
            let text = format!("{}{}", if number < 0 { "-" } else { "" }, groups.join(&mark));
            prop_assert_eq!(read(&text, INTEGER), Ok(Some(json!(number))));
        }

        #[test]
        fn a_plain_decimal_is_read_as_rust_reads_it(text in "-?[0-9]{1,9}\\.[0-9]{1,6}") {
            prop_assert_eq!(read(&text, NUMBER).unwrap().unwrap().as_f64(), text.parse().ok());
        }

        #[test]
        fn an_integer_field_never_gets_a_fraction(text in "[-0-9.,%$万e ]{0,9}") {
            prop_assert!(read(&text, INTEGER).ok().flatten().is_none_or(|number| !number.is_f64()));
        }
    }
}
