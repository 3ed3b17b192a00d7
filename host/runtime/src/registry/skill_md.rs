//! A folder in the Agent Skills format: `SKILL.md`, with scripts and references beside it.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use skillcell_sandbox::Access;

use super::{Body, Code, Definition, Folder, Loader, Origin};
use crate::execute::Instructions;
use crate::{ImplementationType, Manifest, Problem, Source};

/// The format has more keys, and tells loaders to let unknown ones pass.
#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: String,
}

/// The front matter, with its first `---` so that lines keep their numbers, and the rest.
fn split(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let mut lines = text.split_inclusive('\n');
    let mut length = lines.next().filter(|first| first.trim_end() == "---")?.len();
    for line in lines {
        if line.trim_end() == "---" {
            return Some((&text[..length], text[length + line.len()..].trim()));
        }
        length += line.len();
    }
    None
}

/// `description: Use when: …` and `hint: [a] [b]` are not YAML, but many published skills have such lines.
fn with_loose_values_quoted(front: &str) -> String {
    let is_yaml =
        |text: &str| Source { text: text.into(), ..Source::default() }.parse::<serde_json::Value>().is_ok();
    let quote = |line: &str| match line.trim_end().split_once(": ") {
        Some((key, value)) if !key.starts_with(' ') && !is_yaml(line) => {
            format!("{key}: {}\n", serde_json::Value::from(value))
        }
        _ => format!("{line}\n"),
    };
    if is_yaml(front) { front.into() } else { front.lines().map(quote).collect() }
}

pub(super) fn define(
    folder: &Arc<Folder>,
    dir: &Path,
    origin: Origin,
    python: Result<Arc<Code>, String>,
    loader: &Loader,
) -> Result<Arc<Definition>, Problem> {
    let source = folder.source(&dir.join("SKILL.md"))?;
    let missing = || {
        Problem::in_file(&source.path, "it must start with `name` and `description` between two `---` lines")
    };
    let (front, body) = split(&source.text).ok_or_else(missing)?;
    let front = Source { path: source.path.clone(), text: with_loose_values_quoted(front) };
    let (all_keys, front): (_, FrontMatter) = (front.parse()?, front.parse()?);
    let folder_name = dir.file_name().or(folder.path.file_name()).unwrap_or_default().to_string_lossy();
    let name = front.name.unwrap_or_else(|| folder_name.to_string());
    if name != folder_name {
        tracing::warn!("{}: the name `{name}` differs from the folder's", source.path.display());
    }
    let instructions = Instructions::new(folder.clone(), dir.into(), all_keys, body.into(), python);
    let mut manifest = Manifest {
        name: super::bare::tool_name(&name),
        description: front.description,
        ..Manifest::default()
    };
    manifest.implementation.kind = ImplementationType::Instructions;
    manifest.input_schema = Some(Instructions::input_schema());
    manifest.permissions.dirs.insert("workspace".into(), Access::Read);
    Definition::new(manifest, source, origin, loader, |_| Ok(Body::Instructions(instructions.into())))
}
