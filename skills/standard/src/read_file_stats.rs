//! `read_file_stats`.

use std::io::BufRead;

use skillcell_sdk::prelude::*;

use crate::{text, workspace};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The file, such as /workspace/notes.txt
    path: String,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Output {
    path: String,
    /// A last line counts even if it has no line break.
    lines: u64,
    /// Runs of text between spaces, tabs and line breaks.
    words: u64,
    characters: u64,
    bytes: u64,
}

/// Counts the neighbouring pairs for which `test` holds. Sums of one byte, with no branch, become vector code.
fn count_pairs(text: &[u8], test: impl Fn(u8, u8) -> bool) -> u64 {
    let blocks = text.chunks(240).zip(text[1..].chunks(240));
    blocks
        .map(|(left, right)| {
            u64::from(left.iter().zip(right).map(|(left, right)| u8::from(test(*left, *right))).sum::<u8>())
        })
        .sum()
}

pub fn run(input: Input) -> Result<Output> {
    let path = workspace::resolve(&input.path);
    let file = workspace::open(&path)?;
    let mut output =
        Output { path: path.to_string_lossy().into(), bytes: file.metadata()?.len(), ..Output::default() };
    let mut reader = text::decode(file, None)?;
    let is_space = |byte: u8| (byte == b' ') | (byte.wrapping_sub(b'\t') < 5);
    let mut last = b'\n';
    while let chunk @ [first, .., _] | chunk @ [first] = reader.fill_buf()? {
        for text in [&[last, *first], chunk] {
            // A line starts after LF, and after a CR on its own, as old Mac programs write it.
            output.lines +=
                count_pairs(text, |before, byte| (before == b'\n') | (before == b'\r') & (byte != b'\n'));
            output.words += count_pairs(text, |before, byte| is_space(before) & !is_space(byte));
            output.characters += count_pairs(text, |_, byte| byte & 0xC0 != 0x80);
        }
        let length = chunk.len();
        last = chunk[length - 1];
        reader.consume(length);
    }
    Ok(output)
}
