//! MCP, on rmcp: which of Skillcell's parts answers each method.

#![allow(deprecated, reason = "clients of revisions before 2026-07-28 use logging")]

mod approval;
mod call;
mod folders;
mod http;
mod lanes;
mod stdio;
mod tasks;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::*;
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

pub(crate) use http::Http;

use crate::Server;
use crate::auth::Identity;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

/// Several changes in a row make one notice.
const NOTICE_DELAY: Duration = Duration::from_millis(50);

/// One client's connection or session.
#[derive(Clone)]
struct Handler {
    server: Arc<Server>,
    local: Option<Arc<Local>>,
    log_level: Arc<Mutex<Option<LoggingLevel>>>,
}

/// What only a connection over stdio has. Over HTTP, each request brings its own identity and thread.
struct Local {
    identity: Identity,
    lanes: lanes::Lanes,
}

fn protocol_error(error: skillcell::Error) -> ErrorData {
    let (message, data) = (error.to_string(), serde_json::to_value(&error).ok());
    if error.code.starts_with("SYS_") {
        ErrorData::internal_error(message, data)
    } else {
        ErrorData::invalid_params(message, data)
    }
}

/// Whether the request is of revision 2026-07-28 or later.
fn is_stateless(context: &Context) -> bool {
    context
        .protocol_version()
        .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

impl Handler {
    fn new(server: Arc<Server>, local: Option<Arc<Local>>) -> Self {
        Self { server, local, log_level: Arc::default() }
    }

    fn identity<'a>(&'a self, context: &'a Context) -> Answer<&'a Identity> {
        let sent =
            || context.extensions.get::<axum::http::request::Parts>()?.extensions.get::<Arc<Identity>>();
        self.local
            .as_ref()
            .map(|local| &local.identity)
            .or_else(|| sent().map(Arc::as_ref))
            .ok_or_else(|| ErrorData::invalid_request("the request has no token", None))
    }
}

/// Calls `notify` after each change of the catalogue, until that fails.
async fn on_changes<Sent: Future<Output = bool>>(server: &Server, notify: impl Fn() -> Sent) {
    let mut changes = server.host.changes();
    while changes.changed().await.is_ok() {
        tokio::time::sleep(NOTICE_DELAY).await;
        changes.mark_unchanged();
        if !notify().await {
            return;
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_logging()
            .enable_resources();
        ServerConfig::new(capabilities.enable_skills().enable_tasks().build())
            .with_server_info(Implementation::new("skillcell", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(tools::list(
            &self.server.host.catalog(),
            &self.identity(&context)?.caller,
        )))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Answer<CallToolResponse> {
        // rmcp copies the future of every request several times, so it is kept small.
        Box::pin(self.call(request, &context)).await
    }

    /// rmcp asks on every call over HTTP, to check `Mcp-Param-*` headers against the schema.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let catalog = self.server.host.catalog();
        catalog
            .resolve(name, &Default::default())
            .ok()
            .filter(|skill| skill.has_input_keyword("x-mcp-header"))
            .map(|skill| tools::describe(skill))
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Answer<()> {
        *self.log_level.lock() = Some(request.level);
        Ok(())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let (server, peer) = (self.server.clone(), context.peer);
        tokio::spawn(async move {
            let closed = async {
                while !peer.is_transport_closed() {
                    tokio::time::sleep(Duration::from_secs(10)).await;
                }
            };
            tokio::select! {
                () = closed => {}
                () = on_changes(&server, || async { peer.notify_tool_list_changed().await.is_ok() }) => {}
            }
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Answer<()> {
        let wants_tools = subscription.accepted().tools_list_changed == Some(true);
        tokio::select! {
            () = subscription.cancelled() => {}
            () = self.server.stop.cancelled() => {}
            () = on_changes(&self.server, || async { subscription.sink().notify_tool_list_changed().await.is_ok() }), if wants_tools => {}
        }
        Ok(())
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Answer<GetTaskResult> {
        let job =
            self.server.own_job(self.identity(&context)?, &request.task_id).await.map_err(protocol_error)?;
        Ok(GetTaskResult::new(tasks::detailed(&job, &self.server.host.catalog())))
    }

    /// No task asks for input, so there is nothing to update.
    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Answer<()> {
        self.server
            .own_job(self.identity(&context)?, &request.task_id)
            .await
            .map(drop)
            .map_err(protocol_error)
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Answer<()> {
        let job =
            self.server.own_job(self.identity(&context)?, &request.task_id).await.map_err(protocol_error)?;
        self.server.host.cancel(&job.id).await.map(drop).map_err(protocol_error)
    }

    async fn list_skills(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListSkillsResult> {
        self.in_folders(&context, |folders| Ok(ListSkillsResult::with_all_items(folders.skills()))).await
    }

    async fn get_skill(&self, request: GetSkillRequestParams, context: Context) -> Answer<GetSkillResult> {
        self.in_folders(&context, move |folders| folders.skill(&request.uri).map(GetSkillResult::new)).await
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourcesResult> {
        self.in_folders(&context, |folders| Ok(ListResourcesResult::with_all_items(folders.resources())))
            .await
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Answer<ReadResourceResponse> {
        self.in_folders(&context, move |folders| {
            Ok(ReadResourceResult::new(vec![folders.read(&request.uri)?]).into())
        })
        .await
    }
}
