//! `list_files`.

use skillcell_sdk::prelude::*;

use crate::workspace;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The folder.
    #[serde(default = "workspace::root")]
    path: String,
    /// Only names that match this glob, such as *.csv
    pattern: Option<String>,
    /// Also look in subfolders.
    #[serde(default)]
    recursive: bool,
    /// Also list names that start with a dot.
    #[serde(default)]
    hidden: bool,
    #[serde(default = "default_limit")]
    #[schemars(range(min = 1, max = 50_000))]
    limit: usize,
}

fn default_limit() -> usize {
    1000
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    files: Vec<File>,
    folders: Vec<String>,
    /// Whether the limit cut the lists short.
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
struct File {
    path: String,
    name: String,
    bytes: u64,
}

pub fn run(input: Input) -> Result<Output> {
    let pattern = input.pattern.as_deref();
    let depth =
        if input.recursive || pattern.is_some_and(|pattern| pattern.contains('/')) { usize::MAX } else { 1 };
    let mut entries = workspace::walk(&workspace::resolve(&input.path), depth, input.hidden, pattern)?;
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for entry in entries.by_ref().take(input.limit) {
        let path = entry.path().to_string_lossy().into_owned();
        if entry.file_type().is_dir() {
            folders.push(path);
        } else if let Ok(file) = entry.metadata() {
            files.push(File { path, name: entry.file_name().to_string_lossy().into(), bytes: file.len() });
        }
    }
    Ok(Output { files, folders, truncated: entries.next().is_some() })
}
