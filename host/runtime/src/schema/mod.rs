//! JSON Schema: compiling it, and bringing a call's input into line with it.

mod date;
mod keywords;
mod normalise;
mod number;
mod shape;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use crate::error::clip;
use crate::source::{Misplaced, at, child};
use crate::{Context, Error, FieldError, code, did_you_mean};
pub use shape::Shape;

const MAX_REPORTED_FIELDS: usize = 10;
/// Collecting every fault of a larger value could cost far more than the value itself.
const MAX_EXPLAINED_BYTES: u64 = 64 << 10;
/// Explaining a fault tries every alternative at every level, which multiplies with depth.
const MAX_EXPLAINED_DEPTH: usize = 8;
const MAX_PATTERN_BYTES: usize = 2 << 20;

/// Who wrote a schema. A person's is searched for slips of the pen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    Person,
    Tool,
}

/// A compiled schema.
pub(crate) struct Schema {
    json: Value,
    validator: Validator,
    injected: Vec<String>,
    has_defaults: bool,
    has_sensitive: bool,
    /// Whether alternatives can recur through a `$ref`.
    has_nested_choices: bool,
}

impl Schema {
    pub(crate) fn new(mut json: Value, author: Author) -> Result<Self, Misplaced> {
        let found = keywords::tidy(&mut json, author)?;
        // Patterns get the linear-time engine, since they run on the host with no fuel.
        let patterns = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES);
        let options =
            jsonschema::options().offline().should_validate_formats(true).with_pattern_options(patterns);
        let validator = options.build(&json).map_err(|error| {
            let pointer = error.instance_path().to_string();
            let advice = if pointer.ends_with("/pattern") {
                "; look-around and back-references are not supported"
            } else {
                ""
            };
            at(pointer, format_args!("the schema is not valid: {}{advice}", clip(error.to_string(), 300)))
        })?;
        let properties = json["properties"].as_object().into_iter().flatten();
        let injected = properties
            .filter(|(_, schema)| schema["injected"] == true)
            .map(|(name, _)| name.clone())
            .collect();
        Ok(Self {
            json,
            validator,
            injected,
            has_defaults: found.defaults,
            has_sensitive: found.sensitive,
            has_nested_choices: found.choices && !found.references.is_empty(),
        })
    }

    pub(crate) fn json(&self) -> &Value {
        &self.json
    }

    /// Sets the injected properties from `context`, and drops what the caller put there.
    pub(crate) fn inject(
        &self,
        input: &mut Value,
        context: Option<&Context>,
        trace_id: &str,
    ) -> Result<(), Error> {
        // The arguments may have come as text, and must be opened before anything can hide in them.
        if !input.is_object() && (!self.injected.is_empty() || !self.validator.is_valid(input)) {
            normalise::open_arguments(Shape::of(&self.json), input);
        }
        let Some(fields) = input.as_object_mut() else { return Ok(()) };
        for name in &self.injected {
            let given = context.and_then(|context| context.get(name)).cloned();
            let is_required = || {
                self.json["required"]
                    .as_array()
                    .is_some_and(|names| names.iter().any(|required| required == name))
            };
            match given.or_else(|| (name == "trace_id").then(|| trace_id.into())) {
                Some(value) => drop(fields.insert(name.clone(), value)),
                None if is_required() && self.json["properties"][name].get("default").is_none() => {
                    let error =
                        Error::new(code::INVALID_INPUT, format_args!("the caller's context has no `{name}`"));
                    return Err(
                        error.with_hint(format!("pass `--context {name}=VALUE`; the input can't set it"))
                    );
                }
                None => drop(fields.shift_remove(name)),
            }
        }
        Ok(())
    }

    /// Fills in defaults, converts what has only one meaning, and validates. Valid input is never converted.
    pub(crate) fn admit(&self, input: &mut Value) -> Result<(), Error> {
        let shape = || Shape::of(&self.json);
        if self.has_defaults || normalise::has_whole_float(input) {
            normalise::fill(&shape(), input);
        }
        if self.validator.is_valid(input) {
            return Ok(());
        }
        let ambiguous = normalise::convert(shape(), input);
        if self.has_defaults {
            normalise::fill(&shape(), input);
        }
        self.check(input, code::INVALID_INPUT, "the input", &ambiguous)
    }

    pub(crate) fn check_output(&self, output: &Value) -> Result<(), Error> {
        self.check(output, code::INVALID_OUTPUT, "the output", &[])
    }

    fn check(
        &self,
        value: &Value,
        code: &'static str,
        what: &str,
        ambiguous: &[FieldError],
    ) -> Result<(), Error> {
        if self.validator.is_valid(value) {
            return Ok(());
        } else if self.has_nested_choices && crate::size::depth(value) > MAX_EXPLAINED_DEPTH {
            let reason = "it does not match the schema, and is nested too deeply to say where".to_owned();
            let error = Error::new(code, format_args!("{what} is not valid: {reason}"));
            return Err(Error { fields: vec![FieldError { field: String::new(), reason }], ..error });
        }
        let faults: Vec<_> = if crate::size::fits(value, MAX_EXPLAINED_BYTES) {
            self.validator.iter_errors(value).take(MAX_REPORTED_FIELDS).collect()
        } else {
            Vec::from_iter(self.validator.validate(value).err())
        };
        let explained = |fault| {
            let fault = self.describe(fault);
            ambiguous.iter().find(|other| other.field == fault.field).cloned().unwrap_or(fault)
        };
        let fields: Vec<_> = faults.iter().map(explained).collect();
        let line = |FieldError { field, reason }: &FieldError| {
            if field.is_empty() { reason.clone() } else { format!("{field}: {reason}") }
        };
        let summary = fields.iter().map(line).collect::<Vec<_>>().join("; ");
        Err(Error { fields, ..Error::new(code, format_args!("{what} is not valid: {summary}")) })
    }

    fn describe(&self, fault: &ValidationError) -> FieldError {
        let field = clip(fault.instance_path().to_string(), 300);
        let (field, reason) = match fault.kind() {
            ValidationErrorKind::Required { property } => {
                (child(&field, property.as_str().unwrap_or_default()), "it is required".into())
            }
            ValidationErrorKind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
                let name = clip(unexpected[0].clone(), 100);
                let owner = fault
                    .schema_path()
                    .as_str()
                    .strip_suffix("/additionalProperties")
                    .and_then(|path| self.json.pointer(path));
                let known = owner.and_then(|owner| owner["properties"].as_object()).into_iter().flatten();
                let advice = did_you_mean(
                    &name,
                    known.filter(|(_, schema)| schema["injected"] != true).map(|(name, _)| &**name),
                );
                (
                    child(&field, name),
                    format!(
                        "there is no such field{}",
                        advice.map(|advice| format!("; {advice}")).unwrap_or_default()
                    ),
                )
            }
            _ if self.has_sensitive || !crate::size::fits(fault.instance(), 100) => {
                (field, fault.masked_with("the value").to_string())
            }
            _ => (field, fault.to_string()),
        };
        FieldError { field, reason: clip(reason, 400) }
    }
}

/// A schema as callers and models see it, without the properties that the host injects.
pub(crate) fn without_injected(schema: &Value) -> Value {
    let mut shown = schema.clone();
    let is_injected = |name: &str| schema["properties"][name]["injected"] == true;
    if let Some(properties) = shown.get_mut("properties").and_then(Value::as_object_mut) {
        properties.retain(|name, _| !is_injected(name));
    }
    if let Some(required) = shown.get_mut("required").and_then(Value::as_array_mut) {
        required.retain(|name| !name.as_str().is_some_and(is_injected));
    }
    shown
}

/// Why a scalar can't be of this shape, even when it is converted. Only its type and the choices are looked at.
pub(crate) fn misfit(shape: &Shape, value: &Value) -> Option<String> {
    let fits = |value: &Value| {
        let names: &[_] = match value {
            Value::Null => return true,
            Value::Bool(_) => &["boolean"],
            Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() != 0.0) => {
                &["number"]
            }
            Value::Number(_) => &["integer", "number"],
            Value::String(_) => {
                return shape.takes_any_text() || shape.choices().any(|choice| choice == value);
            }
            Value::Array(_) => &["array"],
            Value::Object(_) => &["object"],
        };
        names.iter().any(|name| shape.has_type(name)) || shape.choices().any(|choice| choice == value)
    };
    let mut converted = value.clone();
    normalise::convert(shape.clone(), &mut converted);
    let wanted = || {
        shape
            .choices()
            .next()
            .map_or_else(|| shape.all("type").collect::<Vec<_>>(), |_| shape.choices().collect())
    };
    let wanted = || wanted().iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
    (shape.is_typed() && !fits(value) && !fits(&converted))
        .then(|| format!("{} can't be {}", clip(value.to_string(), 100), wanted()))
}
