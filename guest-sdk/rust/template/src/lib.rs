use skillcell_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Input {
    name: String,
}
skill!(hello);
fn hello(input: Input) -> Result<Value> {
    Ok(json!({"greeting": format!("Hello, {}!", input.name)}))
}
