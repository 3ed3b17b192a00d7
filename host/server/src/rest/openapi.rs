//! The OpenAPI document, generated from the types that the routes use and from the caller's skills.

use axum::extract::State;
use axum::http::StatusCode;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};
use skillcell::{CallResult, Error, Job, Problem};
use skillcell_agent::tools::moved;
use skillcell_agent::{Candidate, RunResult, Search};

use super::calls::{CallBody, PlanBody};
use super::guard::Bearer;
use super::jobs::ResumeBody;
use super::runs::RunBody;
use super::{Reply, Shared, json_reply};

const SCHEMAS: &str = "#/components/schemas";
const FAILURES: [(&str, &str); 12] = [
    ("400", "The input is not valid"),
    ("401", "The token is missing or unknown"),
    ("403", "It was denied"),
    ("404", "There is no such skill or job"),
    ("408", "The body came too slowly"),
    ("409", "The job had already gone ahead, or its outcome is unknown"),
    ("413", "The body is too large"),
    ("422", "The skill failed"),
    ("429", "The token has used up its rate; see Retry-After"),
    ("502", "Something that the skill depends on failed"),
    ("503", "The daemon is overloaded; see Retry-After"),
    ("504", "The call timed out"),
];

fn content(schema: impl serde::Serialize) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn named(name: &str) -> Value {
    json!({"$ref": format!("{SCHEMAS}/{name}")})
}

fn lists(fields: &[(&str, Value)]) -> Value {
    let properties: Map<_, _> = fields
        .iter()
        .map(|(name, item)| (name.to_string(), json!({"type": "array", "items": item})))
        .collect();
    json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties})
}

fn operation(id: &str, summary: &str, success: Value) -> Value {
    let failures = FAILURES
        .iter()
        .map(|(status, _)| (status.to_string(), json!({"$ref": format!("#/components/responses/{status}")})));
    let responses: Map<_, _> =
        [("200".into(), json!({"description": "Success", "content": content(success)}))]
            .into_iter()
            .chain(failures)
            .collect();
    json!({"operationId": id, "summary": summary, "parameters": [], "responses": responses})
}

fn with_parameter(mut operation: Value, place: &str, name: &str, description: &str) -> Value {
    let parameter = json!({"in": place, "name": name, "required": place == "path", "description": description, "schema": {"type": "string", "minLength": 1}});
    operation["parameters"]
        .as_array_mut()
        .into_iter()
        .for_each(|parameters| parameters.push(parameter.clone()));
    operation
}

fn with_query(mut operation: Value, schema: schemars::Schema) -> Value {
    let fields = schema.as_value()["properties"].as_object().into_iter().flatten();
    operation["parameters"] =
        fields.map(|(name, schema)| json!({"in": "query", "name": name, "schema": schema})).collect();
    operation
}

fn with_body(mut operation: Value, schema: impl serde::Serialize) -> Value {
    operation["requestBody"] = json!({"required": true, "content": content(schema)});
    operation
}

fn may_be_pending(mut operation: Value) -> Value {
    let result = operation["responses"]["200"]["content"]["application/json"]["schema"].clone();
    operation["responses"]["202"] = json!({"description": "It waits for approval, or runs in the background", "content": content(result)});
    operation
}

fn call_operation(id: &str, summary: &str, body: &Value, success: Value) -> Value {
    let headers = [
        ("Idempotency-Key", "A repeat with the same key returns the first result"),
        ("traceparent", "The W3C trace to join"),
        ("Prefer", "`respond-async` or `wait=SECONDS`"),
    ];
    let operation = with_body(may_be_pending(operation(id, summary, success)), body);
    headers.into_iter().fold(operation, |operation, (name, description)| {
        with_parameter(operation, "header", name, description)
    })
}

pub(super) async fn document(State(daemon): Shared, Bearer(identity): Bearer) -> Reply {
    let settings = || {
        SchemaSettings::draft2020_12().with(|settings| {
            (settings.definitions_path, settings.meta_schema) = ("/components/schemas".into(), None)
        })
    };
    let (mut sent, mut taken) = (settings().for_serialize().into_generator(), settings().into_generator());
    let [rollout, span, bucket, found, run, result, error, job, problem] = [
        sent.subschema_for::<skillcell::RolloutStatus>(),
        sent.subschema_for::<skillcell::Span>(),
        sent.subschema_for::<skillcell::Bucket>(),
        sent.subschema_for::<Candidate>(),
        sent.subschema_for::<RunResult>(),
        sent.subschema_for::<CallResult>(),
        sent.subschema_for::<Error>(),
        sent.subschema_for::<Job>(),
        sent.subschema_for::<Problem>(),
    ]
    .map(|schema| schema.to_value());
    let (call, search) = (taken.root_schema_for::<CallBody>().to_value(), taken.root_schema_for::<Search>());
    let mut schemas = sent.take_definitions(true);
    let skill =
        json!({"type": "object", "required": ["name", "version", "description", "writes", "input_schema"]});
    let by_name = |operation| with_parameter(operation, "path", "name", "NAME, NAME@1 or NAME@1.9.0");
    let on_job =
        |id, summary| with_parameter(operation(id, summary, result.clone()), "path", "id", "The job's id");
    let probe = |id, summary| {
        let mut operation = operation(id, summary, json!({"type": "object"}));
        operation["security"] = json!([]);
        json!({"get": operation})
    };
    let mut paths = json!({
        "/v1/skills": {"get": operation("listSkills", "The skills, and those that could not be loaded", lists(&[("skills", skill.clone()), ("errors", problem)]))},
        "/v1/skills/{name}": {"get": by_name(operation("getSkill", "One skill", skill))},
        "/v1/skills/{name}/call": {"post": by_name(call_operation("callSkill", "Call any skill", &call, result.clone()))},
        "/v1/search": {"post": with_body(operation("searchSkills", "The skills that suit a task", lists(&[("skills", found)])), search)},
        "/v1/plans": {"post": call_operation("runPlan", "Check a plan and run it", taken.root_schema_for::<PlanBody>().as_value(), result.clone())},
        "/v1/jobs/{id}/resume": {"post": with_body(may_be_pending(on_job("resumeJob", "Go on with a job that failed (admin)")), taken.root_schema_for::<ResumeBody>())},
        "/v1/traces": {"get": with_query(operation("listSpans", "The caller's newest spans, or everyone's for the admin token", lists(&[("spans", span.clone())])), taken.root_schema_for::<skillcell::SpanFilter>())},
        "/v1/traces/{id}": {"get": with_parameter(operation("getTrace", "A trace's spans", lists(&[("spans", span)])), "path", "id", "The trace's id")},
        "/v1/stats": {"get": with_query(operation("getStats", "Calls, errors and latency over time (admin)", lists(&[("buckets", bucket)])), taken.root_schema_for::<super::traces::Period>())},
        "/v1/rollouts": {
            "get": operation("listRollouts", "Each skill's last rollout (admin)", lists(&[("rollouts", rollout.clone())])),
            "post": with_body(operation("startRollout", "Start a canary or a shadow (admin)", rollout.clone()), taken.root_schema_for::<skillcell::Start>()),
        },
        "/v1/rollouts/{name}/promote": {"post": by_name(operation("promote", "Make a version the one that serves (admin)", rollout.clone()))},
        "/v1/rollouts/{name}/rollback": {"post": by_name(operation("rollBack", "Go back to the version before (admin)", rollout))},
        "/v1/runs": {"post": with_body(may_be_pending(operation("startRun", "Have the model answer a request with the skills", run.clone())), taken.root_schema_for::<RunBody>())},
        "/v1/runs/{id}": {"get": with_parameter(may_be_pending(operation("getRun", "A run that has had to wait for an approval", run)), "path", "id", "The run's id")},
        "/v1/jobs": {"get": operation("listJobs", "The caller's jobs, or all for the admin token", lists(&[("jobs", job)]))},
        "/v1/jobs/{id}": {"get": may_be_pending(on_job("getJob", "A job's result"))},
        "/v1/jobs/{id}/approve": {"post": may_be_pending(on_job("approveJob", "Approve a job and run it (admin)"))},
        "/v1/jobs/{id}/deny": {"post": on_job("denyJob", "Refuse a job (admin)")},
        "/v1/jobs/{id}/cancel": {"post": on_job("cancelJob", "Cancel a job")},
        "/healthz": probe("health", "Whether the process answers"),
        "/readyz": probe("readiness", "Whether it can take calls"),
    });
    for skill in daemon.server.host.catalog().skills_for(&identity.caller) {
        let mut component = |side: &str, schema: &Value| {
            let name = format!("{}.{side}", skill.name());
            schemas.insert(name.clone(), moved(schema, &format!("{SCHEMAS}/{name}")));
            named(&name)
        };
        let mut body = call.clone();
        body["properties"]["input"] = component("input", &skill.input_schema());
        let output = skill.output_schema().map_or(json!({}), |schema| component("output", schema));
        let success = json!({"allOf": [result, {"properties": {"output": output}}]});
        let operation = call_operation(
            &format!("call_{}", skill.name()),
            skill.manifest().description.trim(),
            &body,
            success,
        );
        paths[format!("/v1/skills/{}/call", skill.name())] = json!({"post": operation});
    }
    let failure = json!({"type": "object", "required": ["status"], "properties": {"status": {"type": "string"}, "error": error, "trace_id": {"type": "string"}}});
    let responses: Map<_, _> = FAILURES
        .iter()
        .map(|(status, text)| {
            (status.to_string(), json!({"description": text, "content": content(&failure)}))
        })
        .collect();
    Ok(json_reply(
        StatusCode::OK,
        &json!({
            "openapi": "3.1.0",
            "info": {"title": "Skillcell", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"bearer": []}],
            "paths": paths,
            "components": {"schemas": schemas, "responses": responses, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
        }),
    ))
}
