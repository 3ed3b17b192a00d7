//! What needs a person at the terminal: progress, questions and Ctrl-C.

use std::io::{IsTerminal, stderr, stdin};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use skillcell::{CancellationToken, Job, LoadEvent, OnProgress};
use tokio::signal::unix::{SignalKind, signal};

use crate::print;

fn spinner() -> ProgressBar {
    let bar = ProgressBar::new_spinner();
    bar.set_style(
        ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner()),
    );
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// A spinner on a terminal, and one line for each compile elsewhere.
pub fn compile_progress() -> impl Fn(LoadEvent) + Send + Sync {
    let bar = Mutex::new(None::<ProgressBar>);
    move |event| match event {
        LoadEvent::Compiling(skill, bytes) => {
            let message = format!(
                "compiling {skill} ({}), which is needed only once",
                indicatif::DecimalBytes(bytes as u64)
            );
            if stderr().is_terminal() {
                bar.lock().get_or_insert_with(spinner).set_message(message)
            } else {
                print::note(message)
            }
        }
        LoadEvent::Finished(_) => drop(bar.lock().take().inspect(ProgressBar::finish_and_clear)),
    }
}

/// Shows a skill's progress on a terminal, until the last clone is dropped.
pub fn skill_progress() -> Option<OnProgress> {
    let bar = std::sync::OnceLock::new();
    let show = move |progress: skillcell::Progress| {
        let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
        bar.get_or_init(spinner).set_message(
            print::plain(&format!("{}{total} {}", progress.done, progress.message)).replace('\n', " "),
        );
    };
    stderr().is_terminal().then(|| Arc::new(show) as OnProgress)
}

/// Shows a write with its exact input, and asks. None if nobody is there to answer.
pub async fn ask_approval(job: &Job, cancel: &CancellationToken) -> Option<bool> {
    if !stdin().is_terminal() || !stderr().is_terminal() {
        return None;
    }
    print::job_details(job, print::note);
    confirm(&format!("Run {}?", job.result.skill), cancel).await
}

/// Ctrl-C is no answer.
pub async fn confirm(question: &str, cancel: &CancellationToken) -> Option<bool> {
    // What was typed before the question appeared is no answer to it.
    let _ = rustix::termios::tcflush(stdin(), rustix::termios::QueueSelector::IFlush);
    let answer = read_line(&format!("{question} [y/N] "), cancel).await.ok().flatten().unwrap_or_default();
    (!cancel.is_cancelled()).then(|| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// A token that Ctrl-C or SIGTERM cancels, so that cells end and their `/tmp` is removed. A second
/// signal, or a command that does not end within `grace`, exits at once.
pub fn on_interrupt(grace: Duration) -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        next().await;
        cancel.cancel();
        let _ = tokio::time::timeout(grace, next()).await;
        std::process::exit(130);
    });
    Ok(token)
}

/// The next line of stdin, unless that has ended or Ctrl-C comes first.
pub async fn read_line(prompt: &str, cancel: &CancellationToken) -> std::io::Result<Option<String>> {
    if stdin().is_terminal() && !cancel.is_cancelled() {
        eprint!("{prompt}");
    }
    let line = cancel.run_until_cancelled(tokio::task::spawn_blocking(|| stdin().lines().next())).await;
    line.and_then(|line| line.ok()?).transpose()
}

/// A bar on a terminal, and one line for each task elsewhere.
pub fn progress_bar() -> impl Fn(skillcell_agent::Progress) + Send + Sync {
    let current = Mutex::new(None::<ProgressBar>);
    move |skillcell_agent::Progress { task, done, total }| {
        let mut current = current.lock();
        current.take_if(|bar| bar.message() != task || bar.is_finished());
        let bar = current.get_or_insert_with(|| {
            if !stderr().is_terminal() {
                print::note(task);
            }
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}");
            ProgressBar::new(total)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
                .with_message(task.to_owned())
        });
        if done < total { bar.set_position(done) } else { bar.finish_and_clear() }
    }
}
