//! Once per skill: a compiled, linked component and the export to call.

use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Weak};

use wasmtime::component::{ComponentExportIndex, InstancePre};

use crate::files::TmpRoot;
use crate::spares::Spares;
use crate::state::State;
use crate::{Function, LoadError, Signature};

/// A component that is compiled and linked, and ready to be instantiated.
#[derive(Clone)]
pub struct Prepared {
    pub(crate) instance: InstancePre<State>,
    pub(crate) tmp: Arc<TmpRoot>,
    /// Gone for an engine that makes only a few calls.
    pub(crate) spares: Weak<Spares>,
}

/// One callable export of a [`Prepared`] component.
pub struct Entry {
    pub(crate) prepared: Prepared,
    pub(crate) index: ComponentExportIndex,
    pub(crate) convention: Convention,
    /// How many of its instances in a row have been slow to make.
    pub(crate) slow_starts: AtomicU8,
    /// Whether one can be made ahead of its call.
    pub(crate) takes_spares: AtomicBool,
}

/// How JSON gets into an export and out again.
pub(crate) enum Convention {
    Skill,
    Schemas,
    Command { name: String },
    Typed(Signature),
}

impl Prepared {
    fn entry(
        &self,
        interface: Option<&str>,
        name: &str,
        convention: Convention,
    ) -> Result<Arc<Entry>, LoadError> {
        let component = self.instance.component();
        let parent = interface.and_then(|interface| component.get_export_index(None, interface));
        let index = component.get_export_index(parent.as_ref(), name);
        let index =
            index.ok_or_else(|| LoadError::Invalid(format!("the component does not export `{name}`")))?;
        let takes_spares = matches!(convention, Convention::Skill | Convention::Typed(_)).into();
        Ok(Arc::new(Entry { prepared: self.clone(), index, convention, slow_starts: 0.into(), takes_spares }))
    }

    /// The `run` export of a Skillcell component.
    pub fn skill(&self) -> Result<Arc<Entry>, LoadError> {
        self.entry(None, "run", Convention::Skill)
    }

    /// The `schemas` export of a Skillcell component, if it has one.
    pub fn schemas(&self) -> Option<Arc<Entry>> {
        self.entry(None, "schemas", Convention::Schemas).ok()
    }

    /// A WASI command, which sees `name` as its only argument.
    pub fn command(&self, name: &str) -> Result<Arc<Entry>, LoadError> {
        // Wasmtime matches any 0.2 version to this one.
        self.entry(Some("wasi:cli/run@0.2.0"), "run", Convention::Command { name: name.into() })
    }

    /// A typed export of any component.
    pub fn function(&self, function: &Function) -> Result<Arc<Entry>, LoadError> {
        let signature = function.signature.clone().map_err(LoadError::Invalid)?;
        self.entry(function.interface.as_deref(), &function.name, Convention::Typed(signature))
    }
}
