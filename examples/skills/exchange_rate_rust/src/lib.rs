use std::collections::HashMap;

use skillcell_sdk::http;
use skillcell_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// How much to convert.
    amount: f64,
    /// The currency that it is in, such as EUR.
    #[schemars(regex(pattern = "^[A-Z]{3}$"))]
    from: String,
    /// The currency to convert to.
    #[schemars(regex(pattern = "^[A-Z]{3}$"))]
    to: String,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    amount: f64,
    /// The day of the rate.
    date: String,
}

#[derive(Deserialize)]
struct Rates {
    date: String,
    rates: HashMap<String, f64>,
}

skill!(convert);
fn convert(Input { amount, from, to }: Input) -> Result<Output> {
    let unknown = |currency| Error::new("BUSI_UNKNOWN_CURRENCY", format!("there is no rate for {currency}"));
    let response = http::get(&format!("https://api.frankfurter.dev/v1/latest?base={from}")).send()?;
    let Rates { date, rates } = match response.status {
        200 => response.json()?,
        404 => return Err(unknown(&from)),
        status => {
            return Err(Error::new("INFRA_UNAVAILABLE", format!("the rates service answered {status}")));
        }
    };
    let rate = if from == to { 1.0 } else { *rates.get(&to).ok_or_else(|| unknown(&to))? };
    Ok(Output { amount: (amount * rate * 100.0).round() / 100.0, date })
}
