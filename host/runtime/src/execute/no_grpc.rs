//! Stands in for the `grpc` type where the feature is off. No value of it exists.

use serde_json::Value;
use skillcell_sandbox::Usage;

use super::{Attempt, Execute};
use crate::config::Policy;
use crate::registry::Definition;
use crate::source::{Misplaced, at};
use crate::{Error, Implementation};

pub(crate) enum Rpc {}

impl Rpc {
    pub(crate) fn new(_: &Implementation, _: Option<&[u8]>) -> Result<Self, Misplaced> {
        Err(at("/implementation/type", "this program was built without Skillcell's feature `grpc`"))
    }

    pub(crate) fn level(&self) -> Option<(&str, i32)> {
        match *self {}
    }

    pub(crate) fn schemas(&self) -> Option<Value> {
        match *self {}
    }

    pub(crate) async fn reflect(&self, _: &Definition, _: &Policy) -> Result<(), Error> {
        match *self {}
    }
}

#[async_trait::async_trait]
impl Execute for Rpc {
    async fn execute(&self, _: &Value, _: Attempt<'_>) -> (Result<Value, Error>, Usage) {
        match *self {}
    }
}
