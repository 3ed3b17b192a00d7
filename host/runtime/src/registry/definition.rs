//! A skill as its files define it, before anything is granted.

use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde_json::Value;
use skillcell_sandbox::{Digest, Function, Kind, LoadError};
use tokio::sync::OnceCell;

use super::{Code, Loader};
use crate::execute::{Execute, Instructions, Rpc, Wasm};
use crate::graph::Graph;
use crate::manifest::Checked;
use crate::schema::{Author, Schema};
use crate::source::{Misplaced, at, unknown};
use crate::{Manifest, Problem, Source};

/// Where a skill comes from, in the order in which names are claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A folder that the operator named, or the embedding program.
    Named,
    /// Inside the binary.
    Standard,
    /// A `./skills` that nobody named. It gets nothing from the config.
    Unnamed,
}

/// A skill that is compiled into a program.
#[derive(Clone, Copy, Debug)]
pub struct Bundled {
    /// Its name.
    pub name: &'static str,
    /// The text of its `skill.yaml`.
    pub manifest: &'static str,
    /// A Skillcell component and the JSON of its schemas; none for a workflow, or if it runs in the Python interpreter.
    pub component: Option<(&'static [u8], &'static str)>,
}

pub(crate) enum Body {
    /// With the typed export to call, unless the component has one entry by convention.
    Wasm(Arc<Code>, Option<Function>),
    Instructions(Arc<Instructions>),
    /// With the hash of its descriptor file.
    Grpc(Arc<Rpc>, Option<Digest>),
    /// Needs no loading, and has these schemas of its own.
    Ready(Arc<dyn Execute>, Value),
}

/// A skill that is ready to be called.
pub(crate) struct Loaded {
    pub(crate) execute: Arc<dyn Execute>,
    pub(crate) input: Option<Arc<Schema>>,
    pub(crate) output: Option<Arc<Schema>>,
}

pub(crate) struct Definition {
    pub(crate) manifest: Manifest,
    pub(crate) checked: Checked,
    pub(crate) version: String,
    pub(crate) source: Source,
    pub(crate) origin: Origin,
    pub(crate) body: Body,
    /// A plan that no planner wrote. No rule of the config is about it.
    pub(crate) is_anonymous: bool,
    /// When a higher major version was installed.
    pub(crate) replaced_at: OnceLock<jiff::Timestamp>,
    /// `{"input": …, "output": …}` as the component has them, once that is known.
    own_schemas: OnceLock<Value>,
    has_sensitive_fields: OnceLock<bool>,
    loaded: OnceCell<Result<Arc<Loaded>, Problem>>,
}

impl Body {
    /// Picks the export that `implementation.export` names.
    pub(crate) fn wasm(code: Arc<Code>, export: Option<&str>) -> Result<Self, Misplaced> {
        const KEY: &str = "/implementation/export";
        let Kind::Functions(functions) = &code.kind else {
            return match export {
                None | Some("run") => Ok(Self::Wasm(code, None)),
                Some(_) => Err(at(KEY, "this component has the one entry `run`")),
            };
        };
        let named = |function: &&Function| {
            export.is_none_or(|export| super::bare::spellings(function).any(|name| name == export))
        };
        let list = |functions: &[&Function]| {
            functions
                .iter()
                .filter_map(|function| {
                    super::bare::spellings(function).nth(1).or(Some(function.name.clone()))
                })
                .collect::<Vec<_>>()
                .join(", ")
        };
        let function = match (&functions.iter().filter(named).collect::<Vec<_>>()[..], export) {
            ([only], _) => (*only).clone(),
            ([], None) => return Err(at(KEY, "the component exports no function")),
            ([], Some(export)) => {
                return Err(at(
                    KEY,
                    unknown("export", export, functions.iter().map(|function| &*function.name)),
                ));
            }
            (several, _) => {
                return Err(at(
                    KEY,
                    format_args!("set `implementation.export` to one of: {}", list(several)),
                ));
            }
        };
        function.signature.as_ref().map_err(|reason| at(KEY, reason))?;
        Ok(Self::Wasm(code, Some(function)))
    }
}

impl Definition {
    /// Checks `manifest`. `body` is asked only if that passes, and only if the manifest does not say it all.
    pub(crate) fn new(
        manifest: Manifest,
        source: Source,
        origin: Origin,
        loader: &Loader,
        body: impl FnOnce(&Manifest) -> Result<Body, Misplaced>,
    ) -> Result<Arc<Self>, Problem> {
        let problem = |fault| Problem { skill: Some(manifest.name.clone()), ..source.locate(fault) };
        let checked = manifest.check().map_err(problem)?;
        let body = match (&checked.endpoint, &checked.graph) {
            (Some(endpoint), _) => Ok(Body::Ready(endpoint.clone(), Value::Null)),
            (_, Some(graph)) => Ok(Body::Ready(graph.clone(), Value::Null)),
            _ if manifest.implementation.kind == crate::ImplementationType::Planner => {
                let missing = || {
                    at(
                        "/implementation/type",
                        "this program has no planner; skillcell-agent's `with_model_skills` adds one",
                    )
                };
                loader.planner.clone().map(|planner| Body::Ready(planner, Value::Null)).ok_or_else(missing)
            }
            _ => body(&manifest),
        };
        let body = body.map_err(problem)?;
        let own_schemas = match &body {
            Body::Wasm(_, Some(Function { signature: Ok(signature), .. })) => Some(
                serde_json::json!({"input": signature.input_schema(), "output": signature.output_schema()}),
            ),
            Body::Wasm(code, _) if matches!(code.kind, Kind::Skill { .. }) => loader.known_schemas(code),
            Body::Ready(_, schemas) => Some(schemas.clone()),
            Body::Grpc(rpc, _) => rpc.schemas(),
            _ => Some(Value::Null),
        };
        let (version, own_schemas) =
            (checked.version.to_string(), own_schemas.map(OnceLock::from).unwrap_or_default());
        Ok(Arc::new(Self {
            manifest,
            checked,
            version,
            source,
            origin,
            body,
            is_anonymous: false,
            replaced_at: OnceLock::new(),
            has_sensitive_fields: OnceLock::new(),
            own_schemas,
            loaded: OnceCell::new(),
        }))
    }

    pub(super) fn of_plan(
        manifest: Manifest,
        mut checked: Checked,
        graph: Graph,
        source: Source,
        origin: Origin,
        is_anonymous: bool,
    ) -> Arc<Self> {
        let body = Body::Ready(checked.graph.insert(graph.into()).clone(), Value::Null);
        let (version, own_schemas) = (checked.version.to_string(), Value::Null.into());
        Arc::new(Self {
            manifest,
            checked,
            version,
            source,
            origin,
            body,
            is_anonymous,
            replaced_at: OnceLock::new(),
            has_sensitive_fields: OnceLock::new(),
            own_schemas,
            loaded: OnceCell::new(),
        })
    }

    pub(crate) fn graph(&self) -> Option<&Graph> {
        self.checked.graph.as_deref()
    }

    pub(crate) fn rpc(&self) -> Option<&Rpc> {
        if let Body::Grpc(rpc, _) = &self.body { Some(rpc) } else { None }
    }

    /// Whether its server has yet to say what its method takes and does.
    pub(crate) fn awaits_reflection(&self) -> bool {
        self.rpc().is_some_and(|rpc| rpc.level().is_none())
    }

    /// A fault in the manifest, at a JSON Pointer.
    pub(crate) fn problem(&self, pointer: &str, message: impl std::fmt::Display) -> Problem {
        Problem { skill: Some(self.manifest.name.clone()), ..self.source.problem_at(pointer, message) }
    }

    pub(crate) fn code(&self) -> Option<&Arc<Code>> {
        if let Body::Wasm(code, _) = &self.body { Some(code) } else { None }
    }

    pub(crate) fn instructions(&self) -> Option<&Instructions> {
        if let Body::Instructions(instructions) = &self.body { Some(instructions) } else { None }
    }

    /// Covers the manifest and the code.
    pub(crate) fn digest(&self) -> Digest {
        let code = match &self.body {
            Body::Wasm(code, function) => format!(
                "{} {:?}",
                code.digest(),
                function.as_ref().map(|function| (&function.interface, &function.name))
            ),
            Body::Grpc(_, Some(descriptor)) => descriptor.to_string(),
            _ => String::new(),
        };
        Digest::of(format!("{}\n{code}\n{}", self.manifest.name, self.source.text).as_bytes())
    }

    pub(crate) fn has_schemas(&self) -> bool {
        self.own_schemas.get().is_some() || self.checked.input.is_some() && self.checked.output.is_some()
    }

    /// What the component says of its `input` or `output`.
    pub(crate) fn own_schema(&self, side: &str) -> Option<&Value> {
        self.own_schemas.get()?.get(side).filter(|schema| !schema.is_null())
    }

    /// The schema of its `input` or `output`: the manifest's, or else the component's.
    pub(crate) fn schema(&self, side: &str) -> Option<&Value> {
        let written = if side == "input" { &self.checked.input } else { &self.checked.output };
        written.as_ref().map(|schema| schema.json()).or_else(|| self.own_schema(side))
    }

    /// Whether one of its schemas may mark something as `sensitive`.
    pub(crate) fn has_sensitive_fields(&self) -> bool {
        let look = || {
            ["input", "output"]
                .into_iter()
                .filter_map(|side| self.schema(side))
                .any(|schema| schema.to_string().contains("\"sensitive\":true"))
        };
        if self.has_schemas() { *self.has_sensitive_fields.get_or_init(look) } else { look() }
    }

    pub(crate) fn loaded(&self) -> Option<&Result<Arc<Loaded>, Problem>> {
        self.loaded.get()
    }

    /// Compiles and links, once. That goes on if the caller gives up, since the next one needs it too.
    pub(crate) async fn load(self: &Arc<Self>, loader: &Arc<Loader>) -> Result<Arc<Loaded>, Problem> {
        if let Some(loaded) = self.loaded() {
            return loaded.clone();
        }
        let (this, loader) = (self.clone(), loader.clone());
        let loading = tokio::spawn(async move {
            let problem = |error| this.problem("/implementation/file", error);
            let attempt = || async {
                match this.assemble(&loader).await {
                    // A fault of the disk may pass. One of the component won't.
                    Err(LoadError::Io(error)) => Err(problem(error.into())),
                    assembled => Ok(assembled.map_err(problem)),
                }
            };
            this.loaded.get_or_try_init(attempt).await?.clone()
        });
        loading.await.unwrap_or_else(|error| Err(self.problem("", error)))
    }

    async fn assemble(&self, loader: &Loader) -> Result<Arc<Loaded>, LoadError> {
        let name = &self.manifest.name;
        let execute: Arc<dyn Execute> = match &self.body {
            Body::Ready(execute, _) => execute.clone(),
            Body::Instructions(instructions) => instructions.clone(),
            Body::Grpc(rpc, _) => {
                let schemas =
                    rpc.schemas().ok_or_else(|| std::io::Error::other("its server has not described it"))?;
                self.own_schemas.get_or_init(|| schemas);
                rpc.clone()
            }
            Body::Wasm(code, function) => {
                let prepared = loader.prepare(code, name).await?;
                if !self.has_schemas() {
                    let schemas = loader.schemas(code, &prepared).await?;
                    self.own_schemas.get_or_init(|| schemas);
                }
                Arc::new(Wasm(match (function, &code.kind) {
                    (Some(function), _) => prepared.function(function)?,
                    (None, Kind::Command) => prepared.command(name)?,
                    (None, _) => prepared.skill()?,
                }))
            }
        };
        let schema = |written: &Option<Arc<Schema>>, side| match (written, self.own_schema(side)) {
            (None, Some(own)) => {
                Schema::new(own.clone(), Author::Tool).map(|schema| Some(Arc::new(schema))).map_err(|fault| {
                    LoadError::Invalid(format!(
                        "the component's {side} schema, at `{}`: {}",
                        fault.at, fault.message
                    ))
                })
            }
            _ => Ok(written.clone()),
        };
        // A typed result has already been checked against its type.
        let is_typed = matches!(self.body, Body::Wasm(_, Some(_)) | Body::Grpc(..));
        let output =
            if is_typed { self.checked.output.clone() } else { schema(&self.checked.output, "output")? };
        Ok(Arc::new(Loaded { execute, input: schema(&self.checked.input, "input")?, output }))
    }
}
