//! What a call leaves beside its result: logs, denials, and a limit that it met. All of it is capped.

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Fault, Tape};

const MAX_LOG_BYTES: usize = 64 << 10;
const MAX_LOG_LINES: usize = 1000;
/// Enough for a panic's message or a traceback, however much was printed before.
const LAST_WORDS_BYTES: usize = 4 << 10;
const MAX_DENIALS: usize = 32;
const MAX_TARGET_BYTES: usize = 512;

/// Where a log line came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
    Stdout,
    Stderr,
}

/// One line of a call's logs. The text is the guest's, and not to be trusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    /// The level, or the stream that it was printed to.
    pub level: LogLevel,
    /// The text.
    pub message: String,
}

/// What sort of thing was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum DenialKind {
    File,
    Network,
    Secret,
    Skill,
}

/// Something that a call was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    /// What sort of thing it is.
    pub kind: DenialKind,
    /// The path, request, secret or skill.
    pub target: String,
    /// The manifest line or flag that would allow it, or why nothing can.
    pub hint: String,
}

/// A finished [`Journal`].
#[derive(Debug, Default)]
pub struct Report {
    /// The logs, in order.
    pub logs: Vec<LogLine>,
    /// Each distinct denial.
    pub denied: Vec<Denial>,
    /// The first limit that the guest was told of and could have coped with, such as a full `/tmp`.
    pub limit_met: Option<Fault>,
    /// What it took from the world.
    pub tape: Tape,
}

/// The shared record of one call.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Pages>>);

#[derive(Default)]
struct Pages {
    lines: Vec<(LogLevel, Vec<u8>)>,
    /// The unfinished line of stdout and of stderr.
    open: [Option<usize>; 2],
    log_bytes: usize,
    cut: bool,
    stderr_tail: Vec<u8>,
    denied: Vec<Denial>,
    limit_met: Option<Fault>,
    tape: Tape,
    /// What it is given in place of the world, in a replay.
    played: Option<Box<Tape>>,
}

impl Pages {
    /// Adds to the line at `index`, or starts one. Returns that line while there is room left.
    fn append(&mut self, index: Option<usize>, level: LogLevel, text: &[u8]) -> Option<usize> {
        self.cut |= index.is_none() && self.lines.len() == MAX_LOG_LINES;
        if self.cut {
            return None;
        }
        let index = index.unwrap_or_else(|| {
            self.lines.push((level, Vec::new()));
            self.lines.len() - 1
        });
        let kept = text.len().min(MAX_LOG_BYTES - self.log_bytes);
        let line = &mut self.lines[index].1;
        line.extend_from_slice(&text[..kept]);
        self.log_bytes += kept;
        if kept < text.len() {
            self.cut = true;
            let partial = line.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            line.truncate(line.len() - partial);
        }
        Some(index)
    }
}

impl Journal {
    /// For a call that takes its time, chance and replies from `tape`. None of its requests leaves the process.
    pub fn playing(tape: Box<Tape>) -> Self {
        Self(Arc::new(Pages { played: Some(tape), ..Pages::default() }.into()))
    }

    /// The tape that is being recorded, and the one that is being played.
    pub(crate) fn with_tapes<T>(&self, work: impl FnOnce(&mut Tape, Option<&mut Tape>) -> T) -> T {
        let Pages { tape, played, .. } = &mut *self.0.lock();
        work(tape, played.as_deref_mut())
    }

    /// Adds a line to the logs.
    pub fn log(&self, level: LogLevel, message: &str) {
        self.0.lock().append(None, level, message.as_bytes());
    }

    /// Adds bytes that the guest printed, which may end in the middle of a line or a character.
    pub(crate) fn print(&self, level: LogLevel, bytes: &[u8]) {
        let pages = &mut *self.0.lock();
        let stream = usize::from(level == LogLevel::Stderr);
        if level == LogLevel::Stderr {
            let tail = &mut pages.stderr_tail;
            tail.extend_from_slice(&bytes[bytes.len().saturating_sub(LAST_WORDS_BYTES)..]);
            if tail.len() > 2 * LAST_WORDS_BYTES {
                tail.drain(..tail.len() - LAST_WORDS_BYTES);
            }
        }
        if pages.cut {
            return;
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let finished = piece.strip_suffix(b"\n");
            let line = pages.append(pages.open[stream], level, finished.unwrap_or(piece));
            pages.open[stream] = line.filter(|_| finished.is_none());
        }
    }

    /// Records a refusal, once.
    pub fn deny(&self, mut denial: Denial) {
        denial.target.truncate(denial.target.floor_char_boundary(MAX_TARGET_BYTES));
        let denied = &mut self.0.lock().denied;
        if denied.len() < MAX_DENIALS && !denied.contains(&denial) {
            denied.push(denial);
        }
    }

    pub(crate) fn meet_limit(&self, limit: Fault) {
        self.0.lock().limit_met.get_or_insert(limit);
    }

    /// The end of stderr.
    pub(crate) fn last_words(&self) -> String {
        let tail = &self.0.lock().stderr_tail;
        let text = String::from_utf8_lossy(&tail[tail.len().saturating_sub(LAST_WORDS_BYTES)..]);
        let lines = text.trim_start_matches(char::REPLACEMENT_CHARACTER).trim().lines();
        // Rust's advice is of no use in a cell, which has no environment.
        lines.filter(|line| !line.contains("RUST_BACKTRACE=1")).collect::<Vec<_>>().join("\n")
    }

    /// Takes everything recorded so far.
    pub fn finish(&self) -> Report {
        let pages = std::mem::take(&mut *self.0.lock());
        let line =
            |(level, text): (_, Vec<u8>)| LogLine { level, message: String::from_utf8_lossy(&text).into() };
        let mut logs: Vec<_> = pages.lines.into_iter().map(line).collect();
        if pages.cut {
            let message = format!("logs were cut at {MAX_LOG_LINES} lines or {} KiB", MAX_LOG_BYTES >> 10);
            logs.push(LogLine { level: LogLevel::Warn, message });
        }
        Report { logs, denied: pages.denied, limit_met: pages.limit_met, tape: pages.tape.finish() }
    }
}
