//! Reading YAML so that every error, also one found later, has its file and line.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::{Location, MessageFormatter, Spanned, UserMessageFormatter};

use crate::did_you_mean;
use crate::error::clip;

/// The largest manifest or config.
pub(crate) const MAX_SOURCE_BYTES: u64 = 1 << 20;

/// Something wrong with a skill or the config.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Problem {
    /// The skill that it keeps from loading.
    #[serde(rename = "name", skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// The file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    /// The line, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The cause.
    pub message: String,
    /// The text of that line.
    #[serde(skip)]
    pub excerpt: Option<String>,
}

impl Problem {
    /// A problem with no file.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: clip(message.to_string(), 2000), ..Self::default() }
    }

    /// A problem with the whole of `file`.
    pub fn in_file(file: impl Into<PathBuf>, message: impl fmt::Display) -> Self {
        Self { file: Some(file.into()), ..Self::new(message) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: {}", file.display(), self.message),
            (Some(file), None) => write!(f, "{}: {}", file.display(), self.message),
            (None, _) => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Problem {}

/// A fault at a place in a document, before that place has been turned into a line.
#[derive(Debug)]
pub(crate) struct Misplaced {
    /// A JSON Pointer.
    pub(crate) at: String,
    pub(crate) message: String,
}

pub(crate) fn at(pointer: impl Into<String>, message: impl fmt::Display) -> Misplaced {
    Misplaced { at: pointer.into(), message: message.to_string() }
}

/// `pointer`, one key deeper.
pub(crate) fn child(pointer: &str, key: impl fmt::Display) -> String {
    format!("{pointer}/{}", key.to_string().replace('~', "~0").replace('/', "~1"))
}

/// "there is no skill named …", with the nearest one.
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = did_you_mean(name, known).map(|nearest| format!("; {nearest}")).unwrap_or_default();
    format!("there is no {what} named `{name}`{nearest}")
}

/// A YAML file's name and text.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Where it came from.
    pub path: PathBuf,
    /// What it says.
    pub text: String,
}

impl Source {
    /// Reads at most 1 MiB of UTF-8 from `reader`.
    pub fn read(path: PathBuf, reader: std::io::Result<impl std::io::Read>) -> Result<Self, Problem> {
        Self::read_up_to(MAX_SOURCE_BYTES, path, reader)
    }

    /// Reads at most `limit` bytes, which are a whole number of MiB.
    pub fn read_up_to(
        limit: u64,
        path: PathBuf,
        reader: std::io::Result<impl std::io::Read>,
    ) -> Result<Self, Problem> {
        match reader.and_then(|reader| std::io::read_to_string(reader.take(limit + 1))) {
            Ok(text) if text.len() as u64 > limit => {
                Err(Problem::in_file(path, format_args!("the file is over {} MiB", limit >> 20)))
            }
            Ok(text) => Ok(Self { path, text }),
            Err(error) => Err(Problem::in_file(path, error)),
        }
    }

    /// Reads the file as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let options = serde_saphyr::options! {
            // `NO` is Norway, and `007` is not seven.
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
            budget: serde_saphyr::budget! { max_total_scalar_bytes: 8 << 20, max_nodes: 200_000 },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 100_000 },
        };
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| {
            let message = match error.original_error() {
                serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
                    let advice = did_you_mean(field, expected.iter().copied());
                    format!(
                        "unknown key `{field}`; {}",
                        advice.unwrap_or_else(|| format!("the keys here are {}", expected.join(", ")))
                    )
                }
                other => UserMessageFormatter.format_message(other).into(),
            };
            self.problem_on(error.location(), message)
        })
    }

    /// A problem at the place that the JSON Pointer names, or as near to it as the file goes.
    pub fn problem_at(&self, pointer: &str, message: impl fmt::Display) -> Problem {
        let outline = self.parse::<Outline>().unwrap_or_default();
        let (mut node, mut location) = (&outline, None);
        for key in pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")) {
            // A schema keyword may have been written in snake case.
            let same = |name: &String| name.replace('_', "").eq_ignore_ascii_case(&key);
            let entries = || node.0.iter();
            let found =
                entries().find(|(name, ..)| *name == key).or_else(|| entries().find(|(name, ..)| same(name)));
            let Some((_, here, inner)) = found else { break };
            (node, location) = (inner, Some(*here));
        }
        self.problem_on(location, message)
    }

    pub(crate) fn locate(&self, fault: Misplaced) -> Problem {
        self.problem_at(&fault.at, fault.message)
    }

    fn problem_on(&self, location: Option<Location>, message: impl fmt::Display) -> Problem {
        let line = location.map(|location| location.line() as u32).filter(|line| *line > 0);
        // A line with a URL's password in it is not shown.
        let excerpt = line
            .and_then(|line| self.text.lines().nth(line as usize - 1))
            .filter(|text| {
                !text
                    .split_once("://")
                    .is_some_and(|(_, rest)| rest.contains('@') || rest.contains("password"))
            })
            .map(|text| clip(text.into(), 200));
        Problem { line, excerpt, ..Problem::in_file(&self.path, message) }
    }
}

/// The keys and items of a document, and where each starts.
#[derive(Default)]
struct Outline(Vec<(String, Location, Outline)>);

macro_rules! scalars {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<Outline, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((self.0.len().to_string(), item.referenced, item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, Self>()? {
            self.0.push((key.value, key.referenced, value));
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

/// A value with a short form (text or a list) and a long one (a map). Serde's `untagged` would lose
/// the line and the cause of an error inside it.
#[derive(Clone, Debug)]
pub(crate) enum Either<Short, Long> {
    Short(Short),
    Long(Long),
}

impl<'de, Short: Deserialize<'de>, Long: Deserialize<'de>> Deserialize<'de> for Either<Short, Long> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms<Short, Long>(PhantomData<(Short, Long)>);

        impl<'de, Short: Deserialize<'de>, Long: Deserialize<'de>> Visitor<'de> for Forms<Short, Long> {
            type Value = Either<Short, Long>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("text, a list or a map")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Short::deserialize(StrDeserializer::new(text)).map(Either::Short)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                Short::deserialize(SeqAccessDeserializer::new(items)).map(Either::Short)
            }

            fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
                Long::deserialize(MapAccessDeserializer::new(entries)).map(Either::Long)
            }
        }

        deserializer.deserialize_any(Forms(PhantomData))
    }
}

/// A key whose entries have all been commented out is as good as absent.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads either form of a value into its long one.
pub(crate) fn either<
    'de,
    D: Deserializer<'de>,
    Short: Deserialize<'de>,
    Long: Deserialize<'de> + From<Short>,
>(
    deserializer: D,
) -> Result<Long, D::Error> {
    Either::<Short, Long>::deserialize(deserializer).map(Either::long)
}

impl<Short, Long: From<Short>> Either<Short, Long> {
    pub(crate) fn long(self) -> Long {
        match self {
            Self::Short(short) => short.into(),
            Self::Long(long) => long,
        }
    }
}

/// Reads a text, or a list of them.
pub fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let items = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Array(items) => items,
        serde_json::Value::Null => Vec::new(),
        one => vec![one],
    };
    let text = |item| match item {
        serde_json::Value::String(text) => Ok(text),
        serde_json::Value::Number(number) => Ok(number.to_string()),
        _ => Err(serde::de::Error::custom("this is a text, or a list of texts")),
    };
    items.into_iter().map(text).collect()
}
