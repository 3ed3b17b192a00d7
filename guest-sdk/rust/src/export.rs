//! What [`skill!`](crate::skill) expands to.

use std::io::Write;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::Failure;
use crate::{Error, Result};

/// Exports a function `fn(Input) -> Result<Output>` as the component's skill.
#[macro_export]
macro_rules! skill {
    ($function:path) => {
        // Only a component has exports, so the same crate can be unit-tested natively.
        #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code, reason = "see above"))]
        struct SkillcellExport;

        impl $crate::bindings::Guest for SkillcellExport {
            fn run(input: ::std::string::String) -> ::std::result::Result<::std::string::String, $crate::bindings::Failure> {
                $crate::export::run($function, &input)
            }

            fn schemas() -> ::std::string::String {
                $crate::export::schemas($function)
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::bindings::export!(SkillcellExport with_types_in $crate::bindings);
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() -> ::std::string::String = <SkillcellExport as $crate::bindings::Guest>::schemas;
    };
}

pub fn run<I: DeserializeOwned, O: Serialize>(
    function: impl FnOnce(I) -> Result<O>,
    input: &str,
) -> Result<String, Failure> {
    if log::set_logger(&crate::host::Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    let output = serde_json::from_str(input).map_err(Error::invalid_input).and_then(function);
    // A cell ends without exiting, so nothing else would send a last line that has no newline.
    let _ = std::io::stdout().flush();
    output.and_then(|output| Ok(serde_json::to_string(&output)?)).map_err(Error::into_failure)
}

pub fn schemas<I: JsonSchema, O: JsonSchema>(_: impl FnOnce(I) -> Result<O>) -> String {
    let settings = || {
        SchemaSettings::draft2020_12()
            .with(|settings| (settings.meta_schema, settings.inline_subschemas) = (None, true))
    };
    let mut input = settings().into_generator().into_root_schema_for::<I>();
    let mut output = settings().for_serialize().into_generator().into_root_schema_for::<O>();
    // The names of Rust types mean nothing to a caller.
    input.remove("title");
    output.remove("title");
    serde_json::json!({"input": input, "output": output}).to_string()
}
