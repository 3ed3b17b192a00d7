//! Jobs as MCP tasks.

use rmcp::model::{DetailedTask, Task, TaskPayload, TaskStatus};
use serde_json::{Value, json};
use skillcell::{Catalog, Job, Status};

const POLL_INTERVAL_MS: u64 = 500;
/// The shortest time for which a job is kept.
const TTL_MS: u64 = 24 * 3600 * 1000;

pub(super) fn task(job: &Job) -> Task {
    let task = Task::new(&job.id, TaskStatus::Working, &job.created_at, jiff::Timestamp::now().to_string());
    let task = task.with_ttl_ms(TTL_MS).with_poll_interval_ms(POLL_INTERVAL_MS);
    if job.result.status == Status::Pending {
        task.with_status_message(super::tools::pending_message(&job.result))
    } else {
        task
    }
}

/// A call that failed is a completed task whose result has `isError`. Only protocol errors fail a task.
pub(super) fn detailed(job: &Job, catalog: &Catalog) -> DetailedTask {
    let payload = match job.result.status {
        Status::Pending => TaskPayload::Working,
        Status::Cancelled => TaskPayload::Cancelled,
        _ => {
            let result = json!(super::tools::result(job.result.clone(), catalog));
            TaskPayload::Completed {
                result: if let Value::Object(fields) = result { fields } else { Default::default() },
            }
        }
    };
    DetailedTask::new(task(job), payload)
}
