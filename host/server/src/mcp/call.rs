//! `tools/call`.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::*;
use serde_json::{Value, json};
use skillcell::{CallResult, CancellationToken, Error, LogLevel, Progress, Request, Status, Waiting, code};
use skillcell_agent::tools::{self, FIND_SKILLS};

use super::{Answer, Context, Handler, protocol_error, tasks};

/// The `_meta` keys under which a client gives a call's context and idempotency key.
const CONTEXT_KEY: &str = "skillcell/context";
const IDEMPOTENCY_KEY: &str = "skillcell/idempotencyKey";
/// A guest that reports faster than the client reads loses reports, and is not slowed.
const PROGRESS_QUEUE: usize = 32;

impl Handler {
    pub(super) async fn call(
        &self,
        mut params: CallToolRequestParams,
        context: &Context,
    ) -> Answer<CallToolResponse> {
        let (host, identity) = (&self.server.host, self.identity(context)?);
        let arguments = Value::Object(params.arguments.take().unwrap_or_default());
        let capabilities = context.client_capabilities().unwrap_or_default();
        let takes_tasks = capabilities.supports_tasks() && super::is_stateless(context);
        let patience =
            takes_tasks.then(|| Duration::from_millis(host.catalog().config().server.background_after_ms));
        let failed = |error| CallResult::new(params.name.to_string(), skillcell::new_trace_id(), Err(error));
        if params.name == FIND_SKILLS {
            let found =
                Box::pin(tools::find_skills(&self.server.selector, &identity.caller, arguments)).await;
            return Ok(found
                .map_or_else(
                    |error| super::tools::result(failed(error), &host.catalog()),
                    CallToolResult::structured,
                )
                .into());
        }

        let mut result = match &params.request_state {
            Some(state) => Box::pin(self.resume(state, &params, patience, context)).await?,
            None => match self.request(&params.name, arguments, context).await {
                Ok(mut request) => {
                    request.background_after = patience;
                    match context.meta.get_progress_token() {
                        Some(token) => Box::pin(self.run_with_progress(request, token, context)).await,
                        None => self.run(request, context).await,
                    }
                }
                Err(error) => failed(error),
            },
        };
        // A skill that passes on its child's error has a version. An unknown tool has none.
        let is_unknown = |error: &mut Error| {
            result.version.is_none() && error.code == code::NOT_FOUND && params.name != tools::CALL_SKILL
        };
        if let Some(error) = result.error.take_if(is_unknown) {
            return Err(protocol_error(error));
        }
        let can_ask = identity.approves
            && capabilities.elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        if result.waiting_for == Some(Waiting::Approval) && can_ask {
            match Box::pin(self.ask(&result, &params.name, patience, context)).await? {
                Ok(decided) => result = decided,
                Err(question) => return Ok(CallToolResponse::InputRequired(question)),
            }
        }
        if let (Status::Pending, Some(id), true) = (result.status, &result.job_id, takes_tasks) {
            return Ok(CallToolResponse::Task(CreateTaskResult::new(tasks::task(
                &Box::pin(host.job(id)).await.map_err(protocol_error)?,
            ))));
        }
        if !result.logs.is_empty() {
            Box::pin(self.send_logs(&result, context)).await;
        }
        Ok(super::tools::result(result, &host.catalog()).into())
    }

    async fn request(&self, tool: &str, arguments: Value, context: &Context) -> Result<Request, Error> {
        let identity = self
            .identity(context)
            .map_err(|error: ErrorData| Error::new(code::PERMISSION_DENIED, error.message))?;
        let stated = context.meta.get(CONTEXT_KEY).map(|stated| {
            stated.as_object().cloned().ok_or_else(|| {
                Error::new(code::INVALID_INPUT, format_args!("`{CONTEXT_KEY}` must be an object"))
            })
        });
        let mut request = identity.request(&self.server.template, stated.transpose()?)?;
        (request.skill, request.input) =
            tools::skill_call(&self.server.host, &identity.caller, tool, arguments).await?;
        request.idempotency_key = context
            .meta
            .get(IDEMPOTENCY_KEY)
            .map(|key| key.as_str().map_or_else(|| key.to_string(), Into::into));
        crate::rest::join_trace(&mut request, context.meta.get_traceparent());
        Ok(request)
    }

    /// Runs the call until it ends or the client cancels it.
    async fn run(&self, mut request: Request, context: &Context) -> CallResult {
        // Not rmcp's own token, which it also cancels once it has replied with a task.
        let cancel = request.cancel.insert(CancellationToken::new()).clone();
        let running = async {
            match &self.local {
                Some(local) => local.lanes.run(&self.server.host, request).await,
                None => self.server.host.request(request).await,
            }
        };
        context.ct.run_until_cancelled(running).await.unwrap_or_else(|| {
            cancel.cancel();
            CallResult::new(
                String::new(),
                String::new(),
                Err(Error::new(code::CANCELLED, "the client cancelled")),
            )
        })
    }

    async fn run_with_progress(
        &self,
        mut request: Request,
        token: ProgressToken,
        context: &Context,
    ) -> CallResult {
        let (sender, mut reports) = tokio::sync::mpsc::channel(PROGRESS_QUEUE);
        let end = sender.clone();
        request.on_progress = Some(Arc::new(move |progress| drop(sender.try_send(Some(progress)))));
        let running = async {
            let result = self.run(request, context).await;
            let _ = end.send(None).await;
            result
        };
        let forwarding = async {
            let mut last = f64::NEG_INFINITY;
            while let Some(Some(Progress { done, total, message })) = reports.recv().await {
                // The protocol wants each value above the last.
                if done.is_finite() && done > last {
                    let mut notice = ProgressNotificationParam::new(token.clone(), done);
                    (last, notice.total, notice.message) =
                        (done, total.filter(|total| total.is_finite()), Some(message));
                    let _ = context.peer.notify_progress(notice).await;
                }
            }
        };
        tokio::join!(running, forwarding).0
    }

    async fn send_logs(&self, result: &CallResult, context: &Context) {
        let Some(least) = context.meta.log_level().or(*self.log_level.lock()) else { return };
        for line in &result.logs {
            let level = match line.level {
                LogLevel::Debug => LoggingLevel::Debug,
                LogLevel::Info | LogLevel::Stdout | LogLevel::Stderr => LoggingLevel::Info,
                LogLevel::Warn => LoggingLevel::Warning,
                LogLevel::Error => LoggingLevel::Error,
            };
            if level as u8 >= least as u8 {
                let notice = LoggingMessageNotificationParam::new(level, json!(line.message))
                    .with_logger(&result.skill);
                let _ = context.peer.notify_logging_message(notice).await;
            }
        }
    }
}
