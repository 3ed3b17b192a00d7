//! `serve` and `mcp`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use skillcell_server::{Metrics, Server, Tokens};

use crate::args::Flags;
use crate::setup::{self, Setup};
use crate::{Exit, print, terminal};

const PATIENCE: Duration = Server::GRACE.saturating_add(Duration::from_secs(4));
const BACKLOG: u32 = 4096;

async fn listen(address: &str) -> std::io::Result<tokio::net::TcpListener> {
    let address = tokio::net::lookup_host(address).await?.next().ok_or(std::io::ErrorKind::NotFound)?;
    let socket =
        if address.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn warn_of_problems(host: &skillcell::Host) {
    host.catalog()
        .problems()
        .filter(|problem| problem.file.is_some())
        .for_each(|problem| print::problem("warning", problem));
}

pub async fn serve(flags: &Flags, address: &str) -> Result<Exit> {
    let metrics = Metrics::new();
    let recorder = metrics.clone();
    let host = Setup::of(flags).builder()?.on_result(move |result| recorder.record(result)).build().await?;
    let tokens = Tokens::open_ambient(&setup::home()?.data, &host.catalog())?;
    host.ping().await?;
    let listener = listen(address).await.with_context(|| format!("{address} can't be listened on"))?;
    let (stop, registration) = (
        terminal::on_interrupt(PATIENCE)?,
        skillcell_server::Registration::new(&host.catalog(), listener.local_addr()?)?,
    );
    warn_of_problems(&host);
    tokens.files.iter().for_each(|file| print::note(format_args!("a bearer token is in {}", file.display())));
    print::note(format_args!("listening on http://{}", listener.local_addr()?));
    let server = Server::new(setup::selector(&host), setup::request_template(flags), stop.clone());
    let registered = async {
        if let Some(registration) = &registration {
            registration.keep(&stop).await;
        }
    };
    tokio::join!(server.serve(listener, tokens, metrics), registered);
    Ok(Exit::Success)
}

pub async fn mcp(flags: &Flags) -> Result<Exit> {
    let host = Setup::of(flags).builder()?.build().await?;
    warn_of_problems(&host);
    let server = Server::new(
        setup::selector(&host),
        setup::request_template(flags),
        terminal::on_interrupt(PATIENCE)?,
    );
    server.serve_stdio().await?;
    Ok(Exit::Success)
}

/// A client starts its servers in a folder of its own choosing, and with a bare environment.
pub async fn print_client_config(flags: &Flags) -> Result<Exit> {
    let setup = Setup::of(flags).absolute();
    setup.host().await?;
    let mut args = vec!["mcp".to_owned()];
    let mut add = |flag: &str, value: String| args.extend([flag.to_owned(), value]);
    setup.skills.iter().for_each(|folder| add("--skills", folder.display().to_string()));
    // Still unnamed: printing a config must not raise a folder's trust.
    setup.unnamed.iter().for_each(|folder| add("--unnamed-skills", folder.display().to_string()));
    setup.config.iter().for_each(|file| add("--config", file.display().to_string()));
    setup.dirs.iter().for_each(|(name, path)| add("--dir", format!("{name}={}", path.display())));
    setup.allow_net.iter().for_each(|host| add("--allow-net", host.clone()));
    flags.context.iter().for_each(|(key, value)| add("--context", format!("{key}={value}")));
    args.extend(
        [("--no-standard-skills", flags.no_standard_skills), ("--yes", flags.yes)]
            .into_iter()
            .filter(|(_, set)| *set)
            .map(|(flag, _)| flag.into()),
    );
    let mut server = json!({"command": std::env::current_exe()?, "args": args});
    if std::env::var_os("SKILLCELL_HOME").is_some_and(|home| !home.is_empty()) {
        server["env"] = json!({"SKILLCELL_HOME": setup::home()?.data});
    }
    print::json(&json!({"mcpServers": {"skillcell": server}}));
    Ok(Exit::Success)
}
