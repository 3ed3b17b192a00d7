//! Skills that are functions of the embedding program. They pass through the same pipeline, but
//! run with the program's own privileges.

use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skillcell_sandbox::{Budget, Journal, LogLevel, Services, Usage};

use super::{Attempt, Execute};
use crate::pipeline::Frame;
use crate::registry::{Body, Definition, Loader};
use crate::{Catalog, Config, Context, Error, ImplementationType, Manifest, Origin, Problem, Source, code};

/// A Rust function as a skill. Its schemas come from its types.
///
/// ```
/// # use skillcell::NativeSkill;
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Input { text: String }
///
/// let shout = NativeSkill::new("shout", "Use to write a text in capitals.", |input: Input, _call| async move {
///     Ok(input.text.to_uppercase())
/// })
/// .manifest("constraints: {timeout_ms: 500}");
/// ```
#[derive(Clone)]
pub struct NativeSkill {
    name: String,
    description: String,
    more: String,
    schemas: [Value; 2],
    pub(crate) execute: Arc<dyn Execute>,
    /// For a standard skill: why it is absent under a config.
    pub(crate) absence: Option<fn(&Config) -> Option<&'static str>>,
}

/// What a native skill can ask of the host.
pub struct Call {
    frame: Arc<Frame>,
    journal: Journal,
    budget: Budget,
    spent: Arc<Mutex<Usage>>,
}

impl Call {
    /// The caller's context.
    pub fn context(&self) -> Option<&Context> {
        self.frame.request.context.as_deref()
    }

    /// The catalogue, and with it the config. It is refused if a folder that nobody named led to this call.
    pub fn catalog(&self) -> Result<&Arc<Catalog>, Error> {
        self.frame.check_named().map(|()| &self.frame.catalog)
    }

    /// The call's span.
    pub fn tracer(&self) -> &crate::Tracer {
        &self.frame.tracer
    }

    /// The skill that is being called.
    pub fn skill(&self) -> &crate::Skill {
        &self.frame.skill
    }

    /// For a planner: the skills that its plan may use, with their schemas known.
    pub async fn permitted_skills(&self) -> Vec<Arc<crate::Skill>> {
        let (frame, mut skills) = (&self.frame, Vec::new());
        for skill in frame
            .skill
            .manifest()
            .permissions
            .skills
            .iter()
            .filter_map(|name| frame.catalog.resolve(name, &frame.request.caller).ok())
        {
            skills.extend(frame.host.load_schemas(skill).await.ok().map(|()| skill.clone()));
        }
        skills
    }

    /// For a planner: the faults of `plan`, which would run with `input`, as a `SKILL_INVALID_PLAN`.
    pub async fn check_plan(&self, plan: &Value, input: &Value) -> Result<(), Error> {
        self.frame.adopt(plan, input).await.map(drop)
    }

    /// Adds a line to the call's logs.
    pub fn log(&self, level: LogLevel, message: &str) {
        self.journal.log(level, message);
    }

    /// Tells the caller how far the call has come.
    pub fn progress(&self, done: f64, total: Option<f64>, message: &str) {
        self.frame.progress(done, total, message);
    }

    /// Calls a skill that `permissions.skills` names.
    pub async fn call(&self, skill: &str, input: Value) -> Result<Value, Error> {
        let before = *self.spent.lock();
        let left = Budget {
            fuel: self.budget.fuel.saturating_sub(before.fuel),
            cpu: self.budget.cpu.saturating_sub(before.cpu),
        };
        let (result, spent) = self.frame.call_permitted(skill.into(), input, left, &self.journal).await;
        let total = &mut *self.spent.lock();
        (total.fuel, total.cpu) = (total.fuel + spent.fuel, total.cpu + spent.cpu);
        result
    }
}

impl NativeSkill {
    /// Wraps `function`. It must not block its thread: the deadline ends it only while it waits.
    pub fn new<I, O, F, Run>(name: &str, description: &str, function: F) -> Self
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema,
        F: Fn(I, Call) -> Run + Send + Sync + 'static,
        Run: Future<Output = Result<O, Error>> + Send,
    {
        let settings = || SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
        let input = settings().into_generator().into_root_schema_for::<I>().to_value();
        let output = settings().for_serialize().into_generator().into_root_schema_for::<O>().to_value();
        let execute = Arc::new(Function(function, PhantomData));
        Self {
            name: name.into(),
            description: description.into(),
            more: String::new(),
            schemas: [input, output],
            execute,
            absence: None,
        }
    }

    /// Adds manifest keys, in YAML, such as `side_effects: [write]`. The host can't derive what
    /// native code does, so a skill that writes has to say so.
    pub fn manifest(mut self, yaml: &str) -> Self {
        self.more = format!("{}{yaml}\n", self.more);
        self
    }

    /// Ranks it with the standard skills, which a skill in a named folder replaces. It is listed as
    /// absent whenever `absence` gives a reason.
    pub fn standard(self, absence: fn(&Config) -> Option<&'static str>) -> Self {
        Self { absence: Some(absence), ..self }
    }

    pub(crate) fn define(&self, loader: &Loader) -> Result<Arc<Definition>, Problem> {
        let text = format!(
            "{}name: {}\ndescription: {}\n",
            self.more,
            Value::from(&*self.name),
            Value::from(&*self.description)
        );
        let source = Source { path: format!("native/{}", self.name).into(), text };
        let mut manifest: Manifest = source.parse()?;
        manifest.implementation.kind = ImplementationType::Native;
        let [input, output] = &self.schemas;
        let body = Body::Ready(self.execute.clone(), serde_json::json!({"input": input, "output": output}));
        let origin = if self.absence.is_some() { Origin::Standard } else { Origin::Named };
        Definition::new(manifest, source, origin, loader, |_| Ok(body))
    }
}

struct Function<F, I>(F, PhantomData<fn(I)>);

#[async_trait::async_trait]
impl<I, O, F, Run> Execute for Function<F, I>
where
    I: DeserializeOwned,
    O: Serialize,
    F: Fn(I, Call) -> Run + Send + Sync,
    Run: Future<Output = Result<O, Error>> + Send,
{
    async fn execute(
        &self,
        input: &Value,
        Attempt { frame, limits, journal }: Attempt<'_>,
    ) -> (Result<Value, Error>, Usage) {
        let spent = Arc::<Mutex<Usage>>::default();
        let budget = Budget { fuel: limits.fuel, cpu: limits.cpu };
        let call = Call { frame: frame.clone(), journal: journal.clone(), budget, spent: spent.clone() };
        let run = async {
            let running = (self.0)(
                I::deserialize(input).map_err(|error| Error::new(code::INVALID_INPUT, error))?,
                call,
            );
            let output = running.await.map_err(|error| Error {
                is_skills_own: frame.skill.origin() != Origin::Standard && !frame.skill.is_planner(),
                ..error
            })?;
            serde_json::to_value(output).map_err(|error| Error::new(code::INVALID_OUTPUT, error))
        };
        let result = match frame.within_deadline(AssertUnwindSafe(run).catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => {
                let message = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref::<&str>().copied());
                Err(Error::new(
                    code::CRASHED,
                    format_args!("the skill crashed: {}", message.unwrap_or("it panicked")),
                ))
            }
            Err(ended) => Err(ended),
        };
        (result, *spent.lock())
    }
}
