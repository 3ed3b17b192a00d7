//! The benchmarks' skill.

use skillcell_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Input {
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    words: usize,
}

skill!(word_count);
fn word_count(input: Input) -> Result<Output> {
    Ok(Output { words: input.text.split_whitespace().count() })
}
