//! The standard skills that need a model.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillcell::{Builder, Call, Config, Error, NativeSkill};

use crate::model::Asker;
use crate::summary::summarise;
use crate::{Model, ProviderModel, Tokens};

/// Each of a long text's pieces is a request that someone pays for.
const LIMITS: &str =
    "category: language\nconstraints: {timeout_ms: 900000, max_concurrency: 16, quota: {input_kb: 1024}}";

/// Adds only the planner.
pub fn with_planner(builder: Builder, model: Option<Arc<dyn Model>>) -> Builder {
    builder.planner(crate::planner::planner(Chosen(model)))
}

/// The names of the skills that [`with_model_skills`] adds.
pub const MODEL_SKILLS: [&str; 2] = ["llm_complete", "summarize_text"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    /// What to ask.
    #[schemars(length(min = 1))]
    prompt: String,
    /// Instructions for the model.
    #[serde(default)]
    system: String,
}

#[derive(Serialize, JsonSchema)]
struct Completion {
    text: String,
    #[serde(flatten)]
    tokens: Tokens,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Text {
    /// The text to shorten.
    text: String,
    /// About how many words the summary may have. The default is 150.
    #[schemars(range(min = 1, max = 2000))]
    max_words: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    summary: String,
    #[serde(flatten)]
    tokens: Tokens,
}

/// The embedder's own model, or else the one that the config names at the time of a call.
#[derive(Clone)]
pub(crate) struct Chosen(pub(crate) Option<Arc<dyn Model>>);

impl Chosen {
    pub(crate) fn for_call(&self, call: &Call) -> Result<Arc<dyn Model>, Error> {
        let catalog = call.catalog()?;
        self.0.clone().map_or_else(|| Ok(Arc::new(ProviderModel::configured(catalog)?) as _), Ok)
    }
}

/// Adds `llm_complete`, `summarize_text` and the planner behind `type: planner`. They use `model`, or without one the config's.
pub fn with_model_skills(builder: Builder, model: Option<Arc<dyn Model>>) -> Builder {
    let absence: fn(&Config) -> _ = match model {
        Some(_) => |_| None,
        None => |config| config.model.is_none().then_some("it needs a `model` in the config"),
    };
    let builder = with_planner(builder, model.clone());
    let (first, second) = (Chosen(model.clone()), Chosen(model));
    let description = "Use to have a language model write, classify or answer from a prompt. Do not use for facts or sums that another skill can give.";
    let complete =
        NativeSkill::new(MODEL_SKILLS[0], description, move |Question { prompt, system }, call| {
            let model = first.for_call(&call);
            async move {
                let reply =
                    Asker { model: &*model?, tracer: call.tracer() }.ask_once(&system, prompt).await?;
                Ok(Completion { text: reply.text, tokens: reply.tokens })
            }
        });
    let description = "Use to summarise or shorten a long text, such as an article or a report. Do not use for a file: read it first.";
    let shorten = NativeSkill::new(MODEL_SKILLS[1], description, move |Text { text, max_words }, call| {
        let model = second.for_call(&call);
        async move {
            let task = format!(
                "Summarise a text in its own language, in at most {} words.",
                max_words.unwrap_or(150)
            );
            let (summary, tokens) =
                summarise(Asker { model: &*model?, tracer: call.tracer() }, &task, &text).await?;
            Ok(Summary { summary, tokens })
        }
    });
    [complete, shorten]
        .into_iter()
        .fold(builder, |builder, skill| builder.native(skill.manifest(LIMITS).standard(absence)))
}
