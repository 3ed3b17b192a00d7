//! The `skillcell` command: arguments and printing.

mod args;
mod author;
mod call;
mod catalog;
mod draw;
mod eval;
mod jobs;
mod otlp;
mod print;
mod rollout;
mod run;
mod serve;
mod setup;
mod share;
mod terminal;
mod trace;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use skillcell::InDoubt;
use tokio::runtime::Builder;

use args::{Cli, Command};
use setup::COMPILE_ARGUMENT;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How the process ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Success = 0,
    Failed = 1,
    /// Wrong usage or config. Nearly every `Err` that reaches `main` is one.
    Usage = 2,
    Pending = 3,
}

impl Exit {
    fn of(status: skillcell::Status) -> Self {
        match status {
            skillcell::Status::Pending => Self::Pending,
            status => Self::from_success(status == skillcell::Status::Success),
        }
    }

    fn from_success(succeeded: bool) -> Self {
        if succeeded { Self::Success } else { Self::Failed }
    }
}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == COMPILE_ARGUMENT) {
        return skillcell::serve_compile_request()
            .inspect_err(|error| eprintln!("{error}"))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let cli = Cli::parse();
    let exit = start(cli).unwrap_or_else(|error| {
        print::failure(&error);
        if let Some(skillcell_author::AuthorError::Refused(_)) = error.downcast_ref() {
            Exit::Failed
        } else {
            Exit::Usage
        }
    });
    ExitCode::from(exit as u8)
}

fn start(cli: Cli) -> Result<Exit> {
    let exporter = otlp::Exporter::from_environment()?;
    setup::prepare_process(exporter.clone());
    let serves = matches!(cli.command, Command::Mcp { .. } | Command::Serve { .. });
    let runtime = if serves { Builder::new_multi_thread() } else { Builder::new_current_thread() }
        .enable_all()
        .build()?;
    let exit = runtime.block_on(dispatch(cli));
    // A thread that is stuck on a dead network folder, or on the terminal, must not keep the process.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    exporter.inspect(otlp::Exporter::finish);
    exit
}

async fn dispatch(Cli { command, flags }: Cli) -> Result<Exit> {
    match command {
        Command::Call { name, input, idempotency_key } => {
            call::call(&flags, name, input.as_deref(), idempotency_key).await
        }
        Command::Plan { file, input, idempotency_key } => {
            call::plan(&flags, file, input.as_deref(), idempotency_key).await
        }
        Command::Run { request, plan } => run::run(&flags, request.as_deref(), plan).await,
        Command::Eval(args) => eval::eval(&flags, &args).await,
        Command::Resume { id, rerun, assume } => {
            jobs::resume(
                &flags,
                &id,
                assume.map_or(if rerun { InDoubt::Rerun } else { InDoubt::Stop }, InDoubt::Assume),
            )
            .await
        }
        Command::Trace(command) => trace::run(&flags, command).await,
        Command::Add { source, hold } => share::add(&flags, source.as_deref(), hold).await,
        Command::Push { name, reference } => share::push(&flags, &name, &reference).await,
        Command::Remove { name } => share::remove(&flags, &name),
        Command::Rollout(command) => rollout::run(&flags, command).await,
        Command::List => catalog::list(&flags).await,
        Command::Show { name, mermaid } => catalog::show(&flags, &name, mermaid).await,
        Command::Search { text, k, category } => {
            catalog::search(&flags, skillcell_agent::Search { query: text, k, category }).await
        }
        Command::Mcp { print_config: true } => serve::print_client_config(&flags).await,
        Command::Mcp { print_config: false } => serve::mcp(&flags).await,
        Command::Serve { listen } => serve::serve(&flags, &listen).await,
        Command::Jobs { id } => jobs::list(&flags, id.as_deref()).await,
        Command::Approve { id } => jobs::approve(&flags, &id).await,
        Command::Deny { id } => jobs::end(&flags, &id, skillcell::code::APPROVAL_DENIED).await,
        Command::Cancel { id } => jobs::end(&flags, &id, skillcell::code::CANCELLED).await,
        Command::New { name, lang } => author::new(&flags, &name, lang),
        Command::Build { name, force } => author::build(&flags, name.as_deref(), force).await,
        Command::Check { name, strict } => verify::check(&flags, name.as_deref(), strict).await,
        Command::Test { name, generate, junit } => {
            verify::test(&flags, name.as_deref(), generate, junit.as_deref()).await
        }
        Command::Doctor => author::doctor(&flags),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "skillcell", &mut script);
            print::out(String::from_utf8_lossy(&script));
            Ok(Exit::Success)
        }
    }
}
