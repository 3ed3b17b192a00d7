//! Results go to stdout, and all else to stderr. No text from a skill or a model can steer the terminal.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};

use serde::Serialize;
use serde_json::json;
use skillcell::{CallResult, Error, Job, LogLevel, Problem, Waiting};

use crate::Exit;

/// Control characters, and those that reverse the direction of text, as JSON's escapes.
pub fn plain(text: &str) -> String {
    let steers = |letter: char| {
        letter.is_control() && !"\n\t".contains(letter)
            || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut safe = String::with_capacity(text.len());
    for piece in text.split_inclusive(steers) {
        match piece.chars().next_back().filter(|last| steers(*last)) {
            Some(last) => {
                safe += &format!("{}\\u{:04x}", &piece[..piece.len() - last.len_utf8()], last as u32)
            }
            None => safe += piece,
        }
    }
    safe
}

/// A reader that has gone, such as `head`, is no error.
pub fn out(text: impl Display) {
    let _ = stdout().write_all((plain(&text.to_string()) + "\n").as_bytes());
}

pub fn note(text: impl Display) {
    let _ = stderr().write_all((plain(&text.to_string()) + "\n").as_bytes());
}

pub fn json(value: &impl Serialize) {
    out(serde_json::to_string_pretty(value).unwrap_or_default());
}

/// The cause, the place, and that line of the file.
pub fn problem(label: &str, problem: &Problem) {
    note(format_args!("{label}: {problem}"));
    if let (Some(line), Some(excerpt)) = (problem.line, &problem.excerpt) {
        note(format_args!("{line:>5} | {}", excerpt.trim_start_matches('\u{feff}')));
    }
}

pub fn failure(failure: &anyhow::Error) {
    match (failure.downcast_ref(), failure.downcast_ref(), failure.downcast_ref()) {
        (Some(found), ..) | (_, Some(skillcell_author::AuthorError::Problem(found)), _) => {
            problem("error", found)
        }
        (.., Some(found)) => error(found),
        _ => note(format_args!("error: {failure:#}")),
    }
}

pub fn error(error: &Error) {
    note(format_args!("error {}: {}", error.code, error.message));
    if let Some(traceback) = error
        .details
        .as_ref()
        .and_then(|details| details["traceback"].as_str())
        .filter(|text| !error.message.contains(text.trim()))
    {
        note(traceback.trim_end());
    }
    error.hint.iter().for_each(|hint| note(format_args!("hint: {hint}")));
}

pub fn job_details(job: &Job, print: fn(String)) {
    let mut input = job.input.clone().unwrap_or_default();
    if let Some(fields) = input.as_object_mut() {
        // The longest first, so that none pushes a short one, such as a path, off the screen.
        let mut sorted: Vec<_> = std::mem::take(fields).into_iter().collect();
        sorted.sort_by_cached_key(|(_, value)| std::cmp::Reverse(value.to_string().len() / 200));
        fields.extend(sorted);
    }
    print(format!("{} wants to run with this input:\n{input:#}", job.result.skill));
    job.plan.iter().for_each(|plan| print(format!("and this plan:\n{plan:#}")));
    job.writes.iter().for_each(|reason| print(format!("  {reason}")));
}

/// What a call leaves on stderr.
pub fn side_notes(result: &CallResult) {
    // A crash's message already has the end of stderr.
    let is_quoted = |message: &str| {
        result
            .error
            .as_ref()
            .is_some_and(|error| error.message.contains(message.trim()) || message.contains("RUST_BACKTRACE"))
    };
    for line in result.logs.iter().filter(|line| line.level != LogLevel::Stderr || !is_quoted(&line.message))
    {
        note(format_args!(
            "[{}] {}",
            json!(line.level).as_str().unwrap_or_default(),
            line.message.trim_end_matches('\r')
        ));
    }
    for denial in result
        .denied
        .iter()
        .filter(|denial| result.error.as_ref().is_none_or(|error| !error.message.starts_with(&denial.target)))
    {
        note(format_args!("denied: {} ({})", denial.target, denial.hint));
    }
    result.error.iter().for_each(error);
}

pub fn result(result: &CallResult, as_json: bool) -> Exit {
    let id = result.job_id.as_deref().unwrap_or_default();
    let next = result.waiting_for.map(|waiting| match waiting {
        Waiting::Approval => (format!("skillcell approve {id}"), "needs approval; to give it, run"),
        Waiting::Completion => (format!("skillcell jobs {id}"), "is still running; to look again, run"),
    });
    if as_json {
        match next {
            Some((command, _)) => {
                let mut whole = json!(result);
                whole["command"] = command.into();
                json(&whole);
            }
            None => json(result),
        }
    } else {
        side_notes(result);
        next.inspect(|(command, why)| note(format_args!("pending: `{}` {why}\n  {command}", result.skill)));
        result.output.iter().for_each(json);
        if result.error.is_some() && result.usage.attempts > 0 {
            note(format_args!("trace: {}", result.trace_id));
        }
        if let (Some(id), Some(true)) = (
            &result.job_id,
            result
                .error
                .as_ref()
                .map(|error| error.details.as_ref().is_some_and(|details| details["step"].is_string())),
        ) {
            note(format_args!("job: {id}"));
        }
    }
    Exit::of(result.status)
}

/// Columns as wide as their widest cell.
pub fn table(rows: &[Vec<String>]) {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
            .trim_end()
            .to_owned()
    };
    out(rows.iter().map(line).collect::<Vec<_>>().join("\n"));
}

/// A value on about three lines.
pub fn short(value: &serde_json::Value) -> String {
    const SHOWN_BYTES: usize = 300;
    let text = value.to_string();
    if text.len() > SHOWN_BYTES {
        format!("{}…", &text[..text.floor_char_boundary(SHOWN_BYTES)])
    } else {
        text
    }
}

pub fn change(change: &skillcell::Change) {
    let [before, after] =
        [&change.before, &change.after].map(|value| value.as_ref().map_or("nothing".into(), short));
    out(format_args!(
        "  {}\n    - {before}\n    + {after}",
        if change.path.is_empty() { "/" } else { &change.path }
    ));
}
