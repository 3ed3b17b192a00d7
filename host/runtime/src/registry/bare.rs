//! A `.wasm` file with no manifest: a skill for each function, with no permissions.

use std::path::Path;
use std::sync::Arc;

use skillcell_sandbox::{Digest, Function, Kind};

use super::{Body, Code, Definition, Loader, Origin};
use crate::error::clip;
use crate::source::at;
use crate::{Manifest, Problem, Source};

const MAX_NAME_BYTES: usize = 63;

/// The ways in which `implementation.export` may name a function.
pub(super) fn spellings(function: &Function) -> impl Iterator<Item = String> {
    let name = &function.name;
    let full = function.interface.as_deref();
    let interfaces =
        [function.interface_name(), full.and_then(|full| full.split('@').next()), full].into_iter().flatten();
    [name.clone()].into_iter().chain(
        interfaces.flat_map(move |interface| [format!("{interface}.{name}"), format!("{interface}#{name}")]),
    )
}

/// The nearest valid tool name. One that has to be shortened ends in a hash, to keep it apart from others.
pub(super) fn tool_name(text: &str) -> String {
    let mut name: String = text
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' })
        .collect();
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name.insert_str(0, "skill_");
    }
    if name.len() > MAX_NAME_BYTES || !text.is_ascii() {
        name.truncate(MAX_NAME_BYTES - 9);
        name = format!("{}_{:.8}", name.trim_end_matches('_'), Digest::of(text.as_bytes()).to_string());
    }
    name
}

pub(super) fn define(
    path: &Path,
    code: &Arc<Code>,
    origin: Origin,
    loader: &Loader,
) -> Vec<Result<Arc<Definition>, Problem>> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let define = |name: &str, description: String, function: Option<&Function>| {
        let manifest =
            Manifest { name: tool_name(name), description: clip(description, 4000), ..Manifest::default() };
        let source = Source { path: path.into(), text: String::new() };
        Definition::new(manifest, source, origin, loader, |_| {
            match function.map(|function| &function.signature) {
                Some(Err(reason)) => Err(at("", reason)),
                _ => Ok(Body::Wasm(code.clone(), function.cloned())),
            }
        })
    };
    let functions = match &code.kind {
        Kind::Functions(functions) if functions.is_empty() => {
            return vec![Err(Problem::in_file(path, "the component exports no function"))];
        }
        Kind::Functions(functions) => functions,
        Kind::Command => {
            return vec![define(
                &stem,
                format!("Runs the command {stem}, with the input on its stdin."),
                None,
            )];
        }
        Kind::Skill { schemas } => {
            let described = schemas.as_ref().and_then(|schemas| schemas["input"]["description"].as_str());
            return vec![define(&stem, described.map_or_else(|| format!("Runs {stem}."), Into::into), None)];
        }
    };
    let skill = |function: &Function| {
        let shares_name = functions.iter().filter(|other| other.name == function.name).count() > 1;
        let name = match function.interface_name() {
            _ if functions.len() == 1 => stem.to_string(),
            Some(interface) if shares_name => format!("{stem}_{interface}_{}", function.name),
            _ => format!("{stem}_{}", function.name),
        };
        let docs = function.docs.clone().filter(|docs| !docs.trim().is_empty());
        define(
            &name,
            docs.unwrap_or_else(|| format!("Calls the function `{}` of {stem}.", function.name)),
            Some(function),
        )
    };
    functions.iter().map(skill).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_gives_a_valid_name_and_a_valid_one_is_kept(text in "\\PC{0,80}|[a-z_.:/-]{0,70}") {
            let name = super::tool_name(&text);
            prop_assert!(crate::is_valid_name(&name), "{name}");
            prop_assert_eq!(crate::is_valid_name(&text), name == text);
        }
    }
}
