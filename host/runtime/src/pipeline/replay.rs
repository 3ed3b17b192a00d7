//! What is different for a call while a trace is replayed.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use skillcell_sandbox::{GrantedDir, Grants, Journal, Mount};

use super::Frame;
use crate::registry::{PLAN, Skill};
use crate::{Catalog, Error, ImplementationType, Request, Span, Tracer, code};

/// The most that is copied of one file, for a call that writes.
const MAX_COPIED_BYTES: u64 = 256 << 20;

/// A call's part in a replay.
pub(crate) struct Part {
    /// None if the trace has no such call.
    recorded: Option<Arc<Span>>,
}

/// Finds the call's part, and pins its request to the version and the plan that it had.
pub(super) fn cast(
    tracer: &Tracer,
    catalog: &Catalog,
    request: &mut Request,
    step: Option<&str>,
) -> Option<Arc<Part>> {
    let script = tracer.script()?;
    let name = request.skill.split('@').next().filter(|name| !name.is_empty()).unwrap_or(PLAN).to_owned();
    let recorded = script.take(tracer.id(), &name, step, &request.input);
    if let Some(span) = recorded.as_ref().filter(|_| request.plan.is_none()) {
        request.plan.clone_from(&span.payload.plan);
        match span
            .skill_version
            .as_ref()
            .filter(|_| !script.is_latest)
            .map(|version| format!("{name}@{version}"))
        {
            Some(pinned) if catalog.resolve(&pinned, &request.caller).is_ok() => request.skill = pinned,
            Some(pinned) => script.note(format!("{pinned} is no longer here")),
            None => {}
        }
    }
    Some(Part { recorded }.into())
}

/// Whether a cell or the tape stands between the skill and the world.
fn can_run(skill: &Skill) -> bool {
    use ImplementationType::{Http, Instructions, Wasm};
    skill.definition.graph().is_some()
        || [Wasm, Http, Instructions].contains(&skill.manifest().implementation.kind)
}

impl Frame {
    /// The recorded outcome, for a call that is not to be made again.
    pub(super) fn stand_in(&self) -> Option<Result<Value, Error>> {
        let (recorded, name) = (self.part.as_ref()?.recorded.as_ref(), self.skill.name());
        let was_refused = recorded.is_some_and(|span| {
            span.error_code.as_deref() == Some(code::APPROVAL_DENIED) && span.attempts == Some(0)
        });
        if can_run(&self.skill) && !was_refused {
            return None;
        } else if !was_refused {
            self.tracer
                .script()?
                .note(format!("{name} does not run in a cell, so its result was taken from the trace"));
        }
        Some(recorded.and_then(|span| span.outcome()).unwrap_or_else(|| {
            Err(Error::failed(format_args!("the trace has no result for this call of `{name}`")))
        }))
    }

    pub(super) fn journal(&self) -> Journal {
        let tape = |part: &Arc<Part>| {
            part.recorded.as_ref().and_then(|span| span.payload.tape.clone()).unwrap_or_default()
        };
        self.part.as_ref().map(tape).map_or_else(Journal::default, Journal::playing)
    }

    /// Swaps each folder that the call could write to for a scratch one, with copies of the files that it used.
    /// Later calls read that one too.
    pub(super) fn without_effects(&self, part: &Part, mut grants: Grants) -> Grants {
        let used = part.recorded.iter().flat_map(|span| &span.payload.tape).flat_map(|tape| &tape.files);
        let scratch = self
            .tracer
            .script()
            .and_then(|script| script.scratch.get_or_init(|| tempfile::tempdir().ok()).as_ref());
        let is_swapped = |mount: &&mut Mount| {
            mount.read_only.is_none()
                || scratch.is_some_and(|scratch| scratch.path().join(&mount.name).exists())
        };
        for Mount { name, granted, .. } in grants.mounts.iter_mut().filter(is_swapped) {
            let Ok(real) = granted.clone() else { continue };
            let swap = || {
                let scratch = scratch.ok_or(std::io::ErrorKind::NotFound)?;
                let folder = scratch.path().join(&*name);
                std::fs::create_dir_all(&folder)?;
                let paths = used.clone().filter_map(|(path, stamp)| {
                    Some((Path::new(path).strip_prefix(format!("/{name}")).ok()?, stamp))
                });
                for (path, stamp) in paths {
                    // What the call itself made is left out. A file that is gone by now is reported as changed.
                    let path = if stamp.is_empty() { path.parent().unwrap_or(path) } else { path };
                    if !folder.join(path).exists() {
                        let _ = real.copy_into(path, &folder, MAX_COPIED_BYTES);
                    }
                }
                GrantedDir::open_ambient(&folder, &[])
            };
            *granted =
                swap().map(Arc::new).map_err(|error| format!("a scratch folder can't be made: {error}"));
        }
        grants
    }
}
