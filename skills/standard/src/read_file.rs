//! `read_file`.

use std::io::{BufRead, Read};

use skillcell_sdk::prelude::*;

use crate::{text, workspace};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The file, such as /workspace/notes.txt
    path: String,
    /// The first line to return, from 1.
    #[schemars(range(min = 1))]
    start_line: Option<u64>,
    #[schemars(range(min = 1))]
    max_lines: Option<u64>,
    #[serde(default = "default_max_bytes")]
    #[schemars(range(min = 4, max = 8_000_000))]
    max_bytes: usize,
    /// Only for text that is not UTF-8.
    encoding: Option<String>,
}

fn default_max_bytes() -> usize {
    256 << 10
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    path: String,
    content: String,
    /// The size of the whole file.
    bytes: u64,
    /// Whether the file goes on after `content`.
    truncated: bool,
    /// The `start_line` that continues it.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_line: Option<u64>,
    /// Whether one line was longer than `max_bytes`, so that only its start is here.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    line_cut: bool,
}

pub fn run(input: Input) -> Result<Output> {
    let path = workspace::resolve(&input.path);
    let file = workspace::open(&path)?;
    let bytes = file.metadata()?.len();
    let mut reader = text::decode(file, input.encoding.as_deref())?;
    let first = input.start_line.unwrap_or(1);
    for skipped in 1..first {
        if reader.skip_until(b'\n')? == 0 {
            return Err(Error::invalid_input(format_args!("the file has only {} lines", skipped - 1)));
        }
    }
    let (mut content, mut number, mut line) = (String::new(), first, Vec::new());
    let (mut is_full, mut line_cut) = (false, false);
    while !is_full && input.max_lines.is_none_or(|most| number - first < most) {
        line.clear();
        let room = input.max_bytes - content.len();
        is_full = reader.by_ref().take(room as u64 + 1).read_until(b'\n', &mut line)? > room;
        if line.is_empty() || is_full && number > first {
            break;
        }
        line_cut = is_full;
        let kept = if line_cut { text::whole_characters(&line[..room]) } else { &line };
        content.push_str(
            std::str::from_utf8(kept)
                .ok()
                .filter(|line| !line.contains('\0'))
                .ok_or_else(|| text::not_utf8(number))?,
        );
        number += 1;
    }
    let truncated = is_full || !reader.fill_buf()?.is_empty();
    Ok(Output {
        path: path.to_string_lossy().into(),
        content,
        bytes,
        truncated,
        next_line: truncated.then_some(number),
        line_cut,
    })
}
