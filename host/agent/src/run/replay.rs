//! Running an agent's trace again, with the replies that its model gave.

use std::collections::VecDeque;

use parking_lot::Mutex;
use skillcell::{Error, Replay, Replayed, SpanKind, code};

use super::Agent;
use crate::{Model, OnText, Prompt, Reply, Selector};

struct Recorded(Mutex<VecDeque<Option<Result<serde_json::Value, Error>>>>);

#[async_trait::async_trait]
impl Model for Recorded {
    async fn reply(&self, _: Prompt<'_>, _: OnText<'_>) -> Result<Reply, Error> {
        let missing = || Error::new(code::NOT_FOUND, "the trace has no further reply of the model");
        serde_json::from_value(self.0.lock().pop_front().flatten().ok_or_else(missing)??)
            .map_err(Error::internal)
    }

    /// Nothing has to be summarised for a model that reads nothing.
    fn context_tokens(&self) -> u64 {
        u64::MAX
    }
}

/// Replays a trace, whether of calls or of an agent run. No model is asked, and nothing is written.
pub async fn replay(selector: Selector, replay: Replay) -> Result<Replayed, Error> {
    let runs: Vec<_> = replay.recorded().filter(|span| span.kind == SpanKind::Run).collect();
    let Some(first) = runs.first() else {
        replay.calls(selector.host()).await?;
        return replay.finish();
    };
    let detail = |span: &skillcell::Span, key: &str| {
        span.details.as_ref().map(|details| details[key].clone()).unwrap_or_default()
    };
    if runs.iter().any(|run| detail(run, "run_id") != detail(first, "run_id")) {
        return Err(Error::new(
            code::INVALID_INPUT,
            "the trace has several runs, and only one with a trace of its own can be replayed",
        ));
    }
    // A turn with no tools was a summary, and one under a call was that skill's own.
    let turns = replay.recorded().filter(|span| {
        span.kind == SpanKind::Model
            && detail(span, "tools")[0].is_string()
            && runs.iter().any(|run| span.parent_span_id.as_ref() == Some(&run.span_id))
    });
    let model = Recorded(Mutex::new(turns.map(skillcell::Span::outcome).collect()));
    let mut template = replay.request(first)?;
    let request = template.input.take();
    let agent = Agent::new(selector, model).with_template(template);
    let agent = if detail(first, "plans") == true { agent.planning() } else { agent };
    agent.run(request.as_str().unwrap_or_default(), &()).await;
    replay.finish()
}
