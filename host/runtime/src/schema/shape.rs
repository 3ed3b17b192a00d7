//! What a schema says about one value, with its `$ref`s and alternatives opened up.

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Bounds the work for one value, whatever the schema.
const MAX_PARTS: usize = 64;

pub(super) fn follow<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
}

/// The subschemas that may apply to one value.
#[derive(Clone)]
pub struct Shape<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    /// The shape of the value that `root` describes.
    pub fn of(root: &'a Value) -> Self {
        Self::gather(root, vec![root])
    }

    fn gather(root: &'a Value, mut parts: Vec<&'a Value>) -> Self {
        let mut next = 0;
        while let Some(part) = parts.get(next).copied().filter(|_| parts.len() < MAX_PARTS) {
            parts.extend(
                part.get("$ref").and_then(Value::as_str).and_then(|reference| follow(root, reference)),
            );
            parts.extend(
                ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| part.get(key)?.as_array()).flatten(),
            );
            next += 1;
        }
        Self { root, parts }
    }

    /// The value of `keyword` in each part that has it.
    pub fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    /// Whether the schema says nothing here.
    pub(crate) fn is_open(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether some part names the JSON type `name`.
    pub fn has_type(&self, name: &str) -> bool {
        self.parts.iter().any(|part| names_type(part, name))
    }

    /// The values that `enum` and `const` list.
    pub fn choices(&self) -> impl Iterator<Item = &'a Value> {
        self.all("enum").filter_map(Value::as_array).flatten().chain(self.all("const"))
    }

    /// Whether some part takes strings other than listed ones.
    pub(super) fn takes_any_text(&self) -> bool {
        self.parts
            .iter()
            .any(|part| names_type(part, "string") && part.get("enum").or(part.get("const")).is_none())
    }

    /// Whether the schema limits the value's type or lists its choices.
    pub(super) fn is_typed(&self) -> bool {
        self.all("type").next().is_some() || self.choices().next().is_some()
    }

    /// Whether objects here come in alternative forms, so that no one property list is sure to apply.
    pub(crate) fn has_rival_objects(&self) -> bool {
        let alternatives = self.all("anyOf").chain(self.all("oneOf")).filter_map(Value::as_array).flatten();
        alternatives
            .filter(|part| Self::gather(self.root, vec![part]).all("properties").next().is_some())
            .count()
            > 1
    }

    /// The declared properties of an object.
    pub fn property_names(&self) -> impl Iterator<Item = &'a String> {
        self.all("properties").filter_map(Value::as_object).flat_map(|properties| properties.keys())
    }

    /// Whether it declares properties, and does not say that there may be others.
    pub(crate) fn lists_all_properties(&self) -> bool {
        let has_others = self
            .all("additionalProperties")
            .chain(self.all("patternProperties"))
            .any(|others| others != false);
        self.property_names().next().is_some() && !has_others
    }

    /// The shape that every item of an array has.
    pub fn any_item(&self) -> Self {
        if self.prefix_length() > 0 { Self::gather(self.root, Vec::new()) } else { self.item(0) }
    }

    /// Whether an object must have the property `name`.
    pub fn requires(&self, name: &str) -> bool {
        self.all("required").filter_map(Value::as_array).flatten().any(|required| required == name)
    }

    /// The shape of an object's property.
    pub fn property(&self, name: &str) -> Self {
        let pick = |part: &&'a Value| {
            part["properties"].get(name).or(part.get("additionalProperties").filter(|rest| rest.is_object()))
        };
        Self::gather(self.root, self.parts.iter().filter_map(pick).collect())
    }

    /// How many of an array's first items have schemas of their own.
    pub fn prefix_length(&self) -> usize {
        self.all("prefixItems").filter_map(Value::as_array).map(Vec::len).max().unwrap_or(0)
    }

    /// The shape of an array's item.
    pub fn item(&self, index: usize) -> Self {
        let pick = |part: &&'a Value| {
            part["prefixItems"].get(index).or(part.get("items").filter(|items| items.is_object()))
        };
        Self::gather(self.root, self.parts.iter().filter_map(pick).collect())
    }
}

fn names_type(schema: &Value, name: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(names)) => names.iter().any(|listed| listed == name),
        named => named.is_some_and(|named| named == name),
    }
}
