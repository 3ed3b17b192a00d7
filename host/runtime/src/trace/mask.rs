//! Keeping secrets and `sensitive` values out of traces. A value that one schema marks is masked wherever
//! else it turns up in the same tree: in logs, in replies, in a model's words and in other calls.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;
use skillcell_sandbox::Network;

use crate::Shape;

pub(super) const MASK: &str = "***";
/// A shorter text would be found inside harmless ones, so it is masked only where it stands alone.
const MIN_SEARCHED_BYTES: usize = 4;

/// No longer text is stored.
const MAX_SEARCHED_BYTES: usize = 256 << 10;
const PIECE_CHARACTERS: usize = 24;

fn is_marked(shape: &Shape) -> bool {
    shape.all("sensitive").any(|mark| mark == true)
}

/// The sensitive values of one tree.
#[derive(Clone, Default)]
pub(super) struct Known(BTreeSet<String>);

impl Known {
    fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) if !text.is_empty() => {
                // Logs are kept line by line, and messages are cut short.
                let start = &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)];
                self.0.extend(
                    start
                        .lines()
                        .map(str::trim)
                        .filter(|line| line.len() >= MIN_SEARCHED_BYTES)
                        .map(Into::into),
                );
                if text.len() > 3 * PIECE_CHARACTERS {
                    self.0.extend(
                        Vec::from_iter(start.chars()).chunks_exact(PIECE_CHARACTERS).map(String::from_iter),
                    );
                }
                if start.len() < text.len() {
                    return;
                }
                // As it stands in a model's raw arguments, and in a URL.
                let quoted = value.to_string();
                let encoded =
                    percent_encoding::utf8_percent_encode(text, crate::execute::RESERVED).to_string();
                let ascii = text.encode_utf16().map(|unit| {
                    char::from_u32(unit.into())
                        .filter(char::is_ascii)
                        .map_or(format!("\\u{unit:04x}"), Into::into)
                });
                self.0.extend([
                    text.clone(),
                    quoted[1..quoted.len() - 1].into(),
                    encoded.replace("%20", "+"),
                    encoded,
                    ascii.collect(),
                ]);
            }
            Value::Number(number) => {
                self.0.extend(Some(number.to_string()).filter(|digits| digits.len() >= MIN_SEARCHED_BYTES))
            }
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add(field)),
            _ => {}
        }
    }

    /// With `is_unchecked`, whatever the schema does not account for may be a sensitive value out of place.
    pub(super) fn learn(&mut self, shape: &Shape, value: &Value, is_unchecked: bool) {
        match value {
            _ if is_marked(shape) => self.add(value),
            Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| self.learn(&shape.property(name), field, is_unchecked))
            }
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(index, item)| self.learn(&shape.item(index), item, is_unchecked)),
            Value::String(text)
                if is_unchecked
                    && (shape.has_type("object")
                        || shape.has_type("array")
                        || shape.property_names().next().is_some()) =>
            {
                match text.parse().ok().filter(|inner: &Value| inner.is_object() || inner.is_array()) {
                    Some(inner) => self.learn(shape, &inner, true),
                    None => self.add(value),
                }
            }
            _ if is_unchecked && shape.is_open() => self.add(value),
            _ => {}
        }
    }
}

pub(super) struct Mask<'a> {
    known: &'a Known,
    searcher: Option<AhoCorasick>,
    secrets: Option<&'a Network>,
}

impl<'a> Mask<'a> {
    /// None if there is nothing to look for.
    pub(super) fn new(known: &'a Known, network: &'a Network) -> Option<Self> {
        let secrets = Some(network).filter(|network| network.has_secrets());
        if known.0.is_empty() && secrets.is_none() {
            return None;
        }
        let searched = known.0.iter().filter(|text| text.len() >= MIN_SEARCHED_BYTES);
        let mut builder = AhoCorasick::builder();
        // The default is a table, which takes a kilobyte for each byte of a value.
        builder
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA));
        Some(Self {
            known,
            searcher: (!known.0.is_empty()).then(|| builder.build(searched).ok()).flatten(),
            secrets,
        })
    }

    pub(super) fn has_values(&self) -> bool {
        !self.known.0.is_empty()
    }

    /// Returns whether anything was masked.
    pub(super) fn text(&self, text: &mut String) -> bool {
        let mut clean = match &self.searcher {
            _ if self.known.0.contains(text) => Some(MASK.into()),
            Some(searcher) if searcher.is_match(&**text) => {
                let mut clean = String::new();
                searcher.replace_all_with(text, &mut clean, |_, _, clean| {
                    clean.push_str(MASK);
                    true
                });
                Some(clean)
            }
            // There was too much to search for.
            None if !self.known.0.is_empty() => Some(MASK.into()),
            _ => None,
        };
        clean = self
            .secrets
            .map(|secrets| secrets.scrub(clean.as_ref().unwrap_or(text)))
            .filter(|scrubbed| scrubbed != text)
            .or(clean);
        clean.map(|clean| *text = clean).is_some()
    }

    pub(super) fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.text(text),
            Value::Number(number) if self.known.0.contains(&number.to_string()) => {
                std::mem::replace(value, MASK.into()).is_number()
            }
            Value::Array(items) => {
                items.iter_mut().filter_map(|item| self.value(item).then_some(())).count() > 0
            }
            Value::Object(fields) => {
                let mut has_masked = false;
                let mask = |(mut name, mut field): (String, Value)| {
                    has_masked |=
                        (name.len() >= MIN_SEARCHED_BYTES && self.text(&mut name)) | self.value(&mut field);
                    (name, field)
                };
                *fields = std::mem::take(fields).into_iter().map(mask).collect();
                has_masked
            }
            _ => false,
        }
    }
}

/// Masks the fields that a schema marks, whatever their type. Returns whether there were any.
pub(super) fn fields(shape: &Shape, value: &mut Value) -> bool {
    let masked = match value {
        _ if shape.is_open() => 0,
        _ if is_marked(shape) => return !std::mem::replace(value, MASK.into()).is_null(),
        Value::Object(all) => all
            .iter_mut()
            .filter_map(|(name, field)| fields(&shape.property(name), field).then_some(()))
            .count(),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .filter_map(|(index, item)| fields(&shape.item(index), item).then_some(()))
            .count(),
        _ => 0,
    };
    masked > 0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::{Known, Mask, Network, Shape};

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_marked_value_is_gone_from_every_place_and_nothing_else_is(secret in "Z[a-z\"\\\\é\n ]{3,12}", around in "[a-y ]{0,8}") {
            let (schema, input) = (json!({"properties": {"a": {"items": {"sensitive": true}}}}), json!({"a": [secret]}));
            let (mut known, network) = (Known::default(), Network::default());
            known.learn(&Shape::of(&schema), &input, false);
            let mut value = json!({"raw": input.to_string(), "log": format!("{around}{secret}{around}"), &secret: around});
            prop_assert!(Mask::new(&known, &network).unwrap().value(&mut value));
            prop_assert_eq!(value, json!({"raw": r#"{"a":["***"]}"#, "log": format!("{around}***{around}"), "***": around}));
        }
    }
}
