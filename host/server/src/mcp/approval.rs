//! Asking the client's user to approve a write.
//!
//! The write is a waiting job, as on every interface, so it runs once however often an answer is replayed.

use std::sync::LazyLock;
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::*;
use serde::Deserialize;
use skillcell::{CallResult, Job};

use super::{Answer, Context, Handler, protocol_error};

const QUESTION: &str = "approval";
const ANSWER_TIME: Duration = Duration::from_secs(900);

/// State that was sealed before a restart no longer opens. The job is still there to be asked about again.
static CODEC: LazyLock<RequestStateCodec> =
    LazyLock::new(|| RequestStateCodec::new(skillcell::new_secret_id() + &skillcell::new_secret_id()));

fn question(job: &Job) -> ElicitRequestParams {
    let input = job.input.clone().unwrap_or_default();
    let message = format!("Allow `{}` to run? {}.\n\n{input:#}", job.result.skill, job.writes.join("; "));
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema: ElicitationSchema::new(Default::default()),
    }
}

impl Handler {
    /// What a state is bound to: the caller and the tool.
    fn binding(&self, tool: &str, context: &Context) -> Answer<Vec<u8>> {
        Ok(serde_json::json!([self.identity(context)?.caller.name, tool]).to_string().into())
    }

    /// Dismissing the question is no yes either.
    async fn decide(
        &self,
        id: &str,
        action: ElicitationAction,
        patience: Option<Duration>,
        context: &Context,
    ) -> Answer<CallResult> {
        let host = &self.server.host;
        if action != ElicitationAction::Accept {
            return host.deny(id).await.map_err(protocol_error);
        }
        match context.ct.run_until_cancelled(host.approve_within(id, patience.unwrap_or(Duration::MAX))).await
        {
            Some(result) => result,
            None => host.cancel(id).await,
        }
        .map_err(protocol_error)
    }

    /// The call's result once the user has decided, or the question for a client that answers by retrying.
    pub(super) async fn ask(
        &self,
        pending: &CallResult,
        tool: &str,
        patience: Option<Duration>,
        context: &Context,
    ) -> Answer<Result<CallResult, InputRequiredResult>> {
        let job = self
            .server
            .host
            .job(pending.job_id.as_deref().unwrap_or_default())
            .await
            .map_err(protocol_error)?;
        if super::is_stateless(context) {
            let binding = self.binding(tool, context)?;
            let state = CODEC
                .seal_with(job.id.as_bytes(), &SealOptions::new().associated_data(&binding).ttl(ANSWER_TIME));
            let questions = InputRequests::from([(
                QUESTION.into(),
                InputRequest::Elicitation(ElicitRequest::new(question(&job))),
            )]);
            return Ok(Err(InputRequiredResult::new(Some(questions), Some(state))));
        }
        match context
            .ct
            .run_until_cancelled(
                context.peer.create_elicitation_with_timeout(question(&job), Some(ANSWER_TIME)),
            )
            .await
        {
            Some(Ok(answer)) => self.decide(&job.id, answer.action, patience, context).await.map(Ok),
            // With no answer, it stays pending.
            _ => Ok(Ok(job.result)),
        }
    }

    /// Takes the retry that carries the user's answer. What runs is the stored input that the user saw.
    pub(super) async fn resume(
        &self,
        state: &str,
        retry: &CallToolRequestParams,
        patience: Option<Duration>,
        context: &Context,
    ) -> Answer<CallResult> {
        let refused = || {
            ErrorData::invalid_params(
                "the request state is not valid for this call, or has expired; see `skillcell jobs` before you make the call again",
                None,
            )
        };
        let id = CODEC
            .open_with(state, &self.binding(&retry.name, context)?)
            .ok()
            .and_then(|id| String::from_utf8(id).ok())
            .ok_or_else(refused)?;
        let job = self.server.own_job(self.identity(context)?, &id).await.map_err(protocol_error)?;
        if !self.identity(context)?.approves {
            return Err(refused());
        } else if job.state != skillcell::JobState::Waiting {
            // It was decided before, so this answer decides nothing. An error would invite a second write.
            return Ok(self
                .server
                .host
                .wait_for_job(&id, patience.unwrap_or(Duration::MAX))
                .await
                .map_err(protocol_error)?
                .result);
        }
        match retry
            .input_responses
            .as_ref()
            .and_then(|answers| ElicitResult::deserialize(answers.get(QUESTION)?).ok())
        {
            Some(answer) => self.decide(&id, answer.action, patience, context).await,
            None => Ok(job.result),
        }
    }
}
