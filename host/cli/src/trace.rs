//! `trace list`, `show`, `replay` and `export`.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use skillcell::{Host, Replay, Span, SpanFilter, SpanKind};

use crate::args::{Flags, TraceCommand, TraceFilter};
use crate::setup::{self, Setup};
use crate::{Exit, jobs, print};

const BAR_WIDTH: f64 = 30.0;
/// Of the spans under one, so many that went well are drawn.
const MAX_DRAWN: usize = 20;
const PAGE: u32 = 10_000;

impl TraceFilter {
    fn into_filter(self, limit: u32, all: bool) -> Result<SpanFilter> {
        let time = |text: &String| {
            let ago = || {
                jiff::ZonedDateTime::now()
                    .checked_sub(text.parse::<jiff::Span>()?.abs())
                    .map(|then| then.timestamp())
            };
            let day = |_| {
                text.parse::<jiff::civil::DateTime>()?
                    .to_zoned_datetime(jiff::tz::TimeZone::system())
                    .map(|then| then.timestamp())
            };
            let time = text.parse::<jiff::Timestamp>().or_else(day).or_else(|_| ago());
            time.map(|time| time.as_millisecond())
                .ok()
                .context("`--since` takes an age such as 90m or 2d, or a time such as 2027-01-02T09:00Z")
        };
        let Self { skill, status, code, caller, since } = self;
        Ok(SpanFilter {
            skill,
            status,
            code,
            caller,
            since_ms: since.as_ref().map(time).transpose()?,
            before_us: None,
            limit: Some(limit),
            all,
        })
    }
}

fn name(span: &Span) -> String {
    let skill =
        [&span.skill_name, &span.skill_version].into_iter().flatten().cloned().collect::<Vec<_>>().join("@");
    match (span.kind, span.step.as_ref().and_then(|path| path.rsplit('/').next())) {
        (SpanKind::Run, _) => "run".into(),
        (SpanKind::Model, _) => format!(
            "model {}",
            span.details.as_ref().and_then(|details| details["model"].as_str()).unwrap_or_default()
        ),
        (SpanKind::Call, Some(step)) => format!("{step}: {skill}"),
        (SpanKind::Call, None) => skill.replace('\n', " "),
    }
}

fn time(span: &Span) -> String {
    let time = jiff::Timestamp::from_microsecond(span.started_at_us).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn duration(span: &Span) -> String {
    if span.duration_ms < 1000.0 {
        format!("{:.2} ms", span.duration_ms)
    } else {
        format!("{:.2} s", span.duration_ms / 1000.0)
    }
}

fn state(span: &Span) -> String {
    span.error_code.clone().unwrap_or_else(|| span.status.clone())
}

/// What an operator looks for first.
fn facts(span: &Span) -> Vec<String> {
    let mut facts = Vec::from_iter(
        span.error_message.iter().cloned().chain(span.error_hint.iter().map(|hint| format!("hint: {hint}"))),
    );
    let job = span.job_id.as_deref().unwrap_or_default();
    match &*span.status {
        "pending" => facts.push(format!("it had to wait for the approval of job {job}")),
        "running" => {
            facts.push(format!("it has started and not ended; `skillcell jobs {job}` says how it stands"))
        }
        _ => {}
    }
    facts.extend(span.denied.iter().map(|denial| format!("denied: {} ({})", denial.target, denial.hint)));
    let candidates = span.details.iter().flat_map(|details| details["candidates"].as_array()).flatten();
    let candidates = candidates.map(|found| {
        format!(
            "{} ({})",
            found["name"].as_str().unwrap_or_default(),
            found["skill_source"].as_str().unwrap_or_default()
        )
    });
    let detail =
        |key: &'static str| span.details.iter().flat_map(move |details| details[key].as_array()).flatten();
    facts.extend(detail("fields").map(|fault| {
        format!(
            "{}: {}",
            fault["field"].as_str().unwrap_or_default(),
            fault["reason"].as_str().unwrap_or_default()
        )
    }));
    facts.extend(detail("requests").filter_map(Value::as_str).map(|request| format!("request: {request}")));
    let skipped = detail("skipped").filter_map(Value::as_str).map(Into::into).collect();
    let lists = [
        ("skipped, as a `when` was false", skipped),
        ("offered", candidates.collect()),
        ("hosts", span.hosts.clone()),
        ("folders", span.folders.clone()),
    ];
    facts.extend(
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(label, list)| format!("{label}: {}", list.join(", "))),
    );
    let said = span.payload.output.as_ref().map(|output| {
        if span.kind == SpanKind::Model { json!([output["text"], output["calls"]]) } else { output.clone() }
    });
    let given = span.payload.input.clone().filter(|_| span.kind != SpanKind::Model);
    facts.extend(
        [("input", given), ("output", said)]
            .into_iter()
            .filter_map(|(label, value)| Some(format!("{label}: {}", print::short(&value?)))),
    );
    facts.extend(
        span.payload
            .logs
            .iter()
            .rev()
            .take(5)
            .rev()
            .map(|line| format!("log: {}", print::short(&Value::from(&*line.message)))),
    );
    facts
}

fn show(spans: &[Span]) {
    let ids: HashSet<_> = spans.iter().map(|span| &span.span_id).collect();
    let mut children = HashMap::<_, Vec<_>>::new();
    spans.iter().for_each(|span| {
        children.entry(span.parent_span_id.as_ref().filter(|id| ids.contains(id))).or_default().push(span)
    });
    let (start, end_of) =
        (spans[0].started_at_us, |span: &Span| span.started_at_us + (span.duration_ms * 1000.0) as i64);
    let length = (spans.iter().map(end_of).max().unwrap_or(start) - start).max(1) as f64;
    let column =
        |time: i64| (((time - start) as f64 / length * BAR_WIDTH) as usize).min(BAR_WIDTH as usize - 1);

    let under = |parent, depth: usize| {
        let all = children.get(&parent).map_or(&[][..], Vec::as_slice);
        let (fine, others): (Vec<_>, Vec<_>) =
            (0..all.len()).partition(|index| all[*index].status == "success");
        let drawn = (0..all.len()).filter(|index| {
            fine.iter().take(MAX_DRAWN).chain(others.iter().take(MAX_DRAWN)).any(|kept| kept == index)
        });
        drawn.rev().map(|index| (all[index], depth)).collect::<Vec<_>>()
    };
    let (mut open, mut rows, mut notes) = (under(None, 0), Vec::new(), Vec::new());
    while let Some((span, depth)) = open.pop() {
        let (from, to) = (column(span.started_at_us), column(end_of(span)));
        let bar = format!(
            "│{}{}{}│",
            " ".repeat(from),
            "█".repeat(to - from + 1),
            " ".repeat(BAR_WIDTH as usize - 1 - to)
        );
        rows.push(vec![
            (rows.len() + 1).to_string(),
            "  ".repeat(depth) + &name(span),
            bar,
            duration(span),
            state(span),
        ]);
        notes.extend(facts(span).into_iter().enumerate().map(|(line, fact)| {
            vec![if line == 0 { rows.len().to_string() } else { String::new() }, fact.replace('\n', "\\n")]
        }));
        open.extend(under(Some(&span.span_id), depth + 1));
    }
    let caller = Some(&*spans[0].caller).filter(|caller| !caller.is_empty()).unwrap_or("the operator");
    print::out(format_args!("trace {}, {}, by {caller}\n", spans[0].trace_id, time(&spans[0])));
    print::table(&rows);
    if rows.len() < spans.len() {
        print::out(format_args!("… and {} more spans, which --json has", spans.len() - rows.len()));
    }
    print::out("");
    print::table(&notes);
}

async fn export(host: &Host, id: Option<String>, mut filter: SpanFilter) -> Result<()> {
    let print =
        |span: &Span| print::out(json!(Span { payload: Default::default(), details: None, ..span.clone() }));
    if let Some(id) = id {
        host.trace(&id, None).await?.iter().rev().for_each(print);
        return Ok(());
    }
    // Spans that started in the same microsecond may lie on both sides of a page's end.
    let mut seen = HashSet::new();
    loop {
        let page = host.spans(&filter).await?;
        page.iter().filter(|span| !seen.contains(&span.span_id)).for_each(print);
        let Some(last) = page.last().filter(|_| page.len() == PAGE as usize).map(|span| span.started_at_us)
        else {
            return Ok(());
        };
        filter.before_us = Some(last + 1);
        seen = page.into_iter().filter(|span| span.started_at_us == last).map(|span| span.span_id).collect();
    }
}

async fn replay(flags: &Flags, clerk: Host, id: &str, is_latest: bool) -> Result<Exit> {
    let spans = clerk.trace(id, None).await?;
    let original =
        clerk.label_of(&spans[0]).await?.and_then(|label| serde_json::from_str::<Setup>(&label).ok());
    let host =
        original.map_or_else(|| Setup::of(flags), |original| original.overridden_by(flags)).host().await?;
    let replayed = skillcell_agent::replay(setup::selector(&host), Replay::new(spans, is_latest)).await?;
    if flags.json {
        print::json(&replayed);
        return Ok(Exit::from_success(replayed.is_same));
    }
    for call in replayed.calls.iter().filter(|call| !call.changes.is_empty()) {
        let [before, after] = call.versions.each_ref().map(|version| version.as_deref().unwrap_or("-"));
        let step = call.step.as_ref().map(|step| format!(" at {step}")).unwrap_or_default();
        print::out(
            call.skill
                .as_ref()
                .map_or("the run".into(), |skill| format!("{skill}{step}, {before} → {after}")),
        );
        call.changes.iter().for_each(print::change);
    }
    let differing = replayed.calls.iter().filter(|call| !call.changes.is_empty()).count();
    print::out(format_args!("{} the same, {differing} different", replayed.calls.len() - differing));
    replayed.notes.iter().for_each(|note| print::out(format_args!("note: {note}")));
    Ok(Exit::from_success(replayed.is_same))
}

pub async fn run(flags: &Flags, command: TraceCommand) -> Result<Exit> {
    let host = jobs::clerk(flags).await?;
    match command {
        TraceCommand::List { filter, limit } => {
            let spans = host.spans(&filter.into_filter(limit, false)?).await?;
            let row = |span: &Span| {
                vec![
                    span.trace_id.clone(),
                    time(span),
                    name(span),
                    state(span),
                    duration(span),
                    span.caller.clone(),
                ]
            };
            let header = ["TRACE", "STARTED", "WHAT", "STATUS", "TOOK", "CALLER"].map(String::from).to_vec();
            if flags.json {
                print::json(&json!({"spans": spans}))
            } else {
                print::table(&Vec::from_iter([header].into_iter().chain(spans.iter().map(row))))
            }
        }
        TraceCommand::Show { id } if flags.json => {
            print::json(&json!({"spans": host.trace(&id, None).await?}))
        }
        TraceCommand::Show { id } => show(&host.trace(&id, None).await?),
        TraceCommand::Export { id, filter } => export(&host, id, filter.into_filter(PAGE, true)?).await?,
        TraceCommand::Replay { id, latest } => return replay(flags, host, &id, latest).await,
    }
    Ok(Exit::Success)
}
