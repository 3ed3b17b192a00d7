//! `json_query`.

use jmespath::Variable;
use skillcell_sdk::prelude::*;

use crate::{text, workspace};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// A JMESPath expression, such as users[?age > `30`].name
    query: String,
    /// The JSON to query.
    #[serde(default)]
    data: Value,
    /// A JSON file to query instead, such as /workspace/data.json
    path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    result: Value,
}

pub fn run(input: Input) -> Result<Output> {
    let query = jmespath::compile(&input.query)
        .map_err(|error| Error::invalid_input(format_args!("the query is not JMESPath: {error}")))?;
    // JMESPath compares numbers as floats, so neighbouring long ids would count as equal.
    let is_long =
        |literal: &str| literal.trim().parse::<i128>().is_ok_and(|number| number.unsigned_abs() > 1 << 53);
    if let Some(id) = input.query.split('`').skip(1).step_by(2).find(|literal| is_long(literal)) {
        return Err(Error::invalid_input(format_args!(
            "{id} is too long to compare as a number; write `to_string(FIELD) == '{id}'`"
        )));
    }
    let data = match (input.path, input.data) {
        (Some(path), Value::Null) => {
            let path = workspace::resolve(&path);
            let json = std::io::read_to_string(text::decode(workspace::open(&path)?, None)?)
                .map_err(workspace::at(&path))?;
            Variable::from_json(&json)
                .map_err(|error| Error::failed(format_args!("{} is not JSON: {error}", path.display())))?
        }
        (Some(_), _) | (None, Value::Null) => {
            return Err(Error::invalid_input("give either `data` or `path`"));
        }
        // Models often pass JSON as a string.
        (None, Value::String(json)) if json.trim_start().starts_with(['{', '[']) => {
            Variable::from_json(&json)
                .map_err(|error| Error::invalid_input(format_args!("`data` is not JSON: {error}")))?
        }
        (None, data) => data.try_into()?,
    };
    // `search` would copy all the data first.
    let mut context = jmespath::Context::new(query.as_str(), &jmespath::DEFAULT_RUNTIME);
    let found =
        jmespath::interpret(&data.into(), query.as_ast(), &mut context).map_err(Error::invalid_input)?;
    Ok(Output { result: serde_json::to_value(&*found)? })
}
