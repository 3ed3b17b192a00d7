//! A running `skillcell serve`, and a running `skillcell mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};

use super::{Running, Site, Value, json};

pub const CALLER: &str = "the-callers-token";
pub const ADMIN: &str = "the-admins-token";

pub struct Daemon {
    pub process: Running,
    pub url: String,
    client: Client,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// The text itself if it is not JSON.
    pub body: Value,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers, text) =
            (response.status().as_u16(), response.headers().clone(), response.text().await.unwrap());
        Self { status, headers, body: text.parse().unwrap_or(text.into()) }
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.2000}", self.body.to_string());
        self.body
    }
}

impl Daemon {
    /// Serves the site's skills folder, under its config.
    pub fn start(site: &Site) -> Self {
        Self::of(
            site.command(&["serve", "--listen", "127.0.0.1:0", "--skills", "skills"])
                .env("SKILLCELL_TOKEN", CALLER)
                .env("SKILLCELL_ADMIN_TOKEN", ADMIN),
        )
    }

    pub fn of(command: &mut Command) -> Self {
        let mut process = Running(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = lines
            .by_ref()
            .inspect(|line| eprintln!("{line}"))
            .find_map(|line| Some(line.strip_prefix("listening on ")?.to_owned()))
            .expect("it starts");
        std::thread::spawn(|| lines.for_each(drop));
        Self { process, url, client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }
    }

    pub fn request(&self, method: Method, path: &str, token: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(token)
    }

    pub async fn get(&self, path: &str, token: &str) -> Answer {
        Answer::to(self.request(Method::GET, path, token)).await
    }

    pub async fn post(&self, path: &str, token: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::POST, path, token).json(&body)).await
    }

    pub fn calling(&self, skill: &str, token: &str, input: Value) -> RequestBuilder {
        self.request(Method::POST, &format!("/v1/skills/{skill}/call"), token).json(&json!({"input": input}))
    }

    pub async fn call(&self, skill: &str, input: Value) -> Answer {
        Answer::to(self.calling(skill, CALLER, input)).await
    }

    pub async fn metric(&self, name: &str) -> Option<f64> {
        self.get("/metrics", ADMIN)
            .await
            .is(200)
            .as_str()?
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
    }
}

/// An MCP client over stdio that fails on any line which is not JSON-RPC.
pub struct Mcp {
    pub process: Running,
    output: BufReader<ChildStdout>,
    /// What each request carries under revision 2026-07-28.
    meta: Option<Value>,
    last_id: u64,
    /// The notifications that have come.
    pub notices: Vec<Value>,
}

impl Mcp {
    pub fn start(command: &mut Command, revision: &str, capabilities: Value) -> Self {
        let mut process = Running(
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
        );
        let (output, client) =
            (BufReader::new(process.0.stdout.take().unwrap()), json!({"name": "tests", "version": "1"}));
        let keys = [
            ("protocolVersion", json!(revision)),
            ("clientCapabilities", capabilities.clone()),
            ("clientInfo", client.clone()),
        ];
        let meta = (revision >= "2026-07-28").then(|| {
            keys.into_iter().map(|(key, value)| (format!("io.modelcontextprotocol/{key}"), value)).collect()
        });
        let mut mcp = Self { process, output, meta, last_id: 0, notices: Vec::new() };
        if mcp.meta.is_none() {
            mcp.request(
                "initialize",
                json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client}),
            );
            mcp.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        }
        mcp
    }

    pub fn write(&mut self, line: impl std::fmt::Display) {
        self.process.0.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        for (key, value) in self.meta.iter().flat_map(|meta| meta.as_object().unwrap()) {
            params["_meta"][key] = value.clone();
        }
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn read(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.parse()
            .ok()
            .filter(|message: &Value| message["jsonrpc"] == "2.0")
            .unwrap_or_else(|| panic!("not JSON-RPC: {line:?}"))
    }

    /// The next reply, or request from the server.
    pub fn receive(&mut self) -> Value {
        loop {
            match self.read() {
                notice if notice["method"].is_string() && notice.get("id").is_none() => {
                    self.notices.push(notice)
                }
                message => return message,
            }
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.receive()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take()
    }
}
