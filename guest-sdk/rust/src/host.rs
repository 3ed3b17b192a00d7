//! What a skill can ask of the host.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::skillcell::skill::host;
use crate::{Error, Result};

/// Calls a skill that the manifest names under `permissions.skills`.
pub fn call<O: DeserializeOwned>(skill: &str, input: &impl Serialize) -> Result<O> {
    let output = host::call(skill, &serde_json::to_string(input)?).map_err(Error::from_failure)?;
    Ok(serde_json::from_str(&output)?)
}

/// Tells the caller how far the call has come.
pub fn progress(done: f64, total: Option<f64>, message: &str) {
    host::progress(done, total, message);
}

/// Saves state for a later attempt at this call.
pub fn checkpoint(state: &impl Serialize) -> Result<()> {
    host::checkpoint(&serde_json::to_string(state)?);
    Ok(())
}

/// The state that an earlier attempt at this call saved.
pub fn restore<T: DeserializeOwned>() -> Result<Option<T>> {
    Ok(host::restore().map(|state| serde_json::from_str(&state)).transpose()?)
}

pub(crate) struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let level = match record.level() {
            log::Level::Error => host::Level::Error,
            log::Level::Warn => host::Level::Warn,
            log::Level::Info => host::Level::Info,
            log::Level::Debug | log::Level::Trace => host::Level::Debug,
        };
        host::log(level, &record.args().to_string());
    }

    fn flush(&self) {}
}
