//! A cell as a number, under each of the two decimal marks.

/// Its value if the decimal mark is a point, and if it is a comma.
pub(super) type Readings = [Option<f64>; 2];

const UNITS: [&str; 15] =
    ["US$", "R$", "$", "€", "£", "¥", "￥", "₹", "元", "%", "USD", "EUR", "GBP", "CHF", "CNY"];
const MAX_BYTES: usize = 48;

pub(super) fn read(cell: &str) -> Readings {
    if cell.len() > MAX_BYTES {
        return [None; 2];
    }
    // Most cells of a numeric column are plain integers.
    if let Ok(whole) = cell.parse::<i64>() {
        return [Some(whole as f64).filter(|_| !is_code(cell)); 2];
    }
    // Most other cells are plain decimals, dates or words, which need none of the work below.
    if let Some((whole, fraction)) = cell.split_once('.')
        && is_digits(whole)
        && is_digits(fraction)
        && fraction.len() != 3
    {
        return [cell.parse().ok(), None];
    }
    let is_date =
        |pair: &[u8]| pair[0].is_ascii_digit() && b"-/:".contains(&pair[1]) && pair[2].is_ascii_digit();
    if !cell.bytes().any(|byte| byte.is_ascii_digit()) || cell.as_bytes().windows(3).any(is_date) {
        return [None; 2];
    }
    let bracketed = cell.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
    let (mut negative, mut rest) = (bracketed.is_some(), bracketed.unwrap_or(cell));
    for _ in 0..2 {
        if let Some(unsigned) = rest.strip_prefix(['-', '−']).or(rest.strip_suffix('-')).filter(|_| !negative)
        {
            (negative, rest) = (true, unsigned.trim());
        }
        if !(rest.starts_with(|first: char| first.is_ascii_digit())
            && rest.ends_with(|last: char| last.is_ascii_digit()))
        {
            rest = UNITS
                .iter()
                .find_map(|unit| rest.strip_prefix(unit).or(rest.strip_suffix(unit)))
                .unwrap_or(rest)
                .trim();
        }
    }
    let rest = rest.strip_prefix('+').unwrap_or(rest);
    [('.', ','), (',', '.')].map(|(decimal, group)| {
        unsigned(rest, decimal, group).map(|value| if negative { -value } else { value })
    })
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A leading zero, or more digits than a float holds, marks a postcode or an id.
fn is_code(digits: &str) -> bool {
    digits.len() > 1 && digits.starts_with('0') || digits.trim_start_matches('-').len() > 15
}

fn unsigned(text: &str, decimal: char, group: char) -> Option<f64> {
    let (mantissa, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    if !is_digits(fraction) || whole.len() + fraction.len() == 0 {
        return None;
    }
    if is_digits(whole) && decimal == '.' {
        return text
            .parse()
            .ok()
            .filter(|value: &f64| value.is_finite() && (!is_digits(text) || !is_code(text)));
    }
    let groups: Vec<_> = whole.split([group, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let is_grouped = match &groups[..] {
        // In India the groups before the last have two digits.
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && last.len() == 3
                && middle.iter().all(|group| matches!(group.len(), 2 | 3) && group.len() == middle[0].len())
        }
        _ => !is_digits(text) || !is_code(text),
    };
    let plain = (is_grouped && groups.iter().all(|group| is_digits(group)))
        .then(|| format!("0{}.{fraction}0{exponent}", groups.concat()));
    plain?.parse().ok().filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::read;

    #[test]
    fn each_mark_has_its_reading() {
        for (cell, readings) in [
            ("1,200", [Some(1200.0), Some(1.2)]),
            ("1.200,50 €", [None, Some(1200.5)]),
            ("($1,200.50)", [Some(-1200.5), None]),
            ("0,125", [None, Some(0.125)]),
            ("1,5E+03", [None, Some(1500.0)]),
            ("12,34,567", [Some(1_234_567.0), None]),
            ("02134", [None, None]),
            ("1.2.3", [None, None]),
            ("2027-03-01", [None, None]),
            ("e5", [None, None]),
        ] {
            assert_eq!(read(cell), readings, "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn swapping_the_marks_swaps_the_readings(cell in "[-$(]?[0-9., e]{1,12}[%)]?") {
            let swapped: String = cell.chars().map(|mark| match mark { '.' => ',', ',' => '.', other => other }).collect();
            let [point, comma] = read(&cell);
            prop_assert_eq!(read(&swapped), [comma, point]);
        }
    }
}
