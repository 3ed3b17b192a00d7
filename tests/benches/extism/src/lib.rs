use extism_pdk::{FnResult, Json, plugin_fn};

#[derive(serde::Deserialize)]
pub struct Input {
    text: String,
}

#[derive(serde::Serialize)]
pub struct Output {
    words: usize,
}

#[plugin_fn]
pub fn word_count(Json(input): Json<Input>) -> FnResult<Json<Output>> {
    Ok(Json(Output { words: input.text.split_whitespace().count() }))
}
