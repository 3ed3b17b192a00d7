//! `search_files`.

use std::fs::File;
use std::io::{BufRead, Read};
use std::path::Path;

use regex::bytes::{Regex, RegexBuilder};
use skillcell_sdk::prelude::*;

use crate::{text, workspace};

/// A longer line is searched in pieces of this size.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// How much of a line is shown on each side of the match's start.
const CONTEXT_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The text to look for.
    #[schemars(length(min = 1))]
    query: String,
    /// The folder or file to search.
    #[serde(default = "workspace::root")]
    path: String,
    /// Only files that match this glob, such as *.md
    pattern: Option<String>,
    /// Read the query as a regular expression.
    #[serde(default)]
    regex: bool,
    #[serde(default)]
    case_sensitive: bool,
    /// Also search names that start with a dot.
    #[serde(default)]
    hidden: bool,
    #[serde(default = "default_limit")]
    #[schemars(range(min = 1, max = 10_000))]
    limit: usize,
}

fn default_limit() -> usize {
    100
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Output {
    matches: Vec<Match>,
    files_searched: u64,
    /// Whether the limit cut the list short.
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    path: String,
    line: u64,
    text: String,
}

pub fn run(input: Input) -> Result<Output> {
    let query = if input.regex { input.query } else { regex::escape(&input.query) };
    let query =
        RegexBuilder::new(&query).case_insensitive(!input.case_sensitive).multi_line(true).crlf(true).build();
    let query = query.map_err(Error::invalid_input)?;
    let mut output = Output::default();
    for entry in
        workspace::walk(&workspace::resolve(&input.path), usize::MAX, input.hidden, input.pattern.as_deref())?
    {
        if entry.file_type().is_file() || entry.depth() == 0 {
            match search(entry.path(), &query, &mut output.matches, input.limit) {
                Ok(was_text) => output.files_searched += u64::from(was_text),
                Err(error) if entry.depth() == 0 => return Err(error),
                Err(error) => log::warn!("{error}"),
            }
        }
        if output.matches.len() > input.limit {
            output.matches.truncate(input.limit);
            output.truncated = true;
            break;
        }
    }
    Ok(output)
}

/// Searches whole blocks of lines, which is many times faster than a line at a time. Returns false for a binary file.
fn search(path: &Path, query: &Regex, matches: &mut Vec<Match>, limit: usize) -> Result<bool> {
    let mut reader = text::decode(File::open(path).map_err(workspace::at(path))?, None)?;
    let (mut block, mut line) = (Vec::new(), 1);
    while matches.len() <= limit {
        block.clear();
        block.extend_from_slice(reader.fill_buf()?);
        reader.consume(block.len());
        if !block.ends_with(b"\n") {
            reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut block)?;
        }
        if block.is_empty() || line == 1 && block.contains(&0) {
            return Ok(block.is_empty());
        }
        let count = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as u64;
        let mut from = 0;
        while let Some(found) =
            query.find_at(&block, from).filter(|found| found.start() < block.len() && matches.len() <= limit)
        {
            let start = memchr::memrchr(b'\n', &block[..found.start()]).map_or(0, |newline| newline + 1);
            let last = found.end().saturating_sub(1).max(found.start());
            let end = memchr::memchr(b'\n', &block[last..]).map_or(block.len(), |newline| last + newline + 1);
            line += count(&block[from..start]);
            // A match may run over several lines, and then each is tried on its own.
            for text in block[start..end].split_inclusive(|byte| *byte == b'\n') {
                if let Some(found) =
                    query.find(text.strip_suffix(b"\n").unwrap_or(text)).filter(|_| matches.len() <= limit)
                {
                    matches.push(Match {
                        path: path.to_string_lossy().into(),
                        line,
                        text: excerpt(text, found.start()),
                    });
                }
                line += count(text);
            }
            from = end;
        }
        line += count(&block[from..]);
    }
    Ok(true)
}

fn excerpt(line: &[u8], at: usize) -> String {
    let start =
        (at.saturating_sub(CONTEXT_BYTES)..at).find(|&index| line[index] & 0xC0 != 0x80).unwrap_or(at);
    String::from_utf8_lossy(text::whole_characters(&line[start..line.len().min(at + CONTEXT_BYTES)]))
        .trim_end()
        .into()
}
