//! Registering this daemon with a Consul agent.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};
use skillcell::{Catalog, ConsulConfig, Problem, read_secret};

/// An agent that has restarted may have forgotten it.
const INTERVAL: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(3);

/// This daemon's entry in Consul.
pub struct Registration {
    client: reqwest::Client,
    agent: String,
    token: Option<String>,
    service: Value,
}

impl Registration {
    /// One if the config has `server.consul`.
    pub fn new(catalog: &Catalog, listening: SocketAddr) -> Result<Option<Self>, Problem> {
        let Some(ConsulConfig { url, name, address, tags, token_env }) = &catalog.config().server.consul
        else {
            return Ok(None);
        };
        let problem = |reason: String| catalog.config().source.problem_at("/server/consul", reason);
        if address.is_none() && listening.ip().is_unspecified() {
            return Err(problem(format!(
                "nobody can reach {}, so give this daemon's own `address`",
                listening.ip()
            )));
        }
        let (name, port) = (name.as_deref().unwrap_or("skillcell"), listening.port());
        let address = address.clone().unwrap_or_else(|| listening.ip().to_string());
        let host = if address.contains(':') { format!("[{address}]") } else { address.clone() };
        // The daemon answers to its own address under any config, but not to every name.
        let check = json!({"HTTP": format!("http://{host}:{port}/readyz"), "Header": {"Host": ["localhost"]}, "Interval": "2s", "Timeout": "2s",
            "DeregisterCriticalServiceAfter": "10m"});
        Ok(Some(Self {
            client: catalog
                .ambient_client(
                    &url.parse().map_err(|error| problem(format!("`{url}` is not a URL: {error}")))?,
                )
                .map_err(problem)?,
            agent: format!("{}/v1/agent/service", url.trim_end_matches('/')),
            token: token_env
                .as_deref()
                .map(|variable| read_secret(Some(variable), None))
                .transpose()
                .map_err(problem)?,
            service: json!({"ID": format!("{name}-{address}-{port}"), "Name": name, "Address": address, "Port": port, "Tags": tags, "Check": check}),
        }))
    }

    async fn put(&self, path: &str) {
        let request = self.client.put(format!("{}/{path}", self.agent)).timeout(TIMEOUT).json(&self.service);
        let sent = self.token.iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await;
        if let Err(error) = sent.and_then(reqwest::Response::error_for_status) {
            tracing::warn!(
                "Consul at {} can't be told of this daemon: {}",
                self.agent,
                skillcell::root_cause(&error)
            );
        }
    }

    /// Keeps the daemon registered until `stop`, and then takes it off.
    pub async fn keep(&self, stop: &skillcell::CancellationToken) {
        let renew = async {
            loop {
                self.put("register").await;
                tokio::time::sleep(INTERVAL).await;
            }
        };
        stop.run_until_cancelled(renew).await;
        let id = self.service["ID"].as_str().unwrap_or_default();
        self.put(&format!(
            "deregister/{}",
            percent_encoding::utf8_percent_encode(id, percent_encoding::NON_ALPHANUMERIC)
        ))
        .await;
    }
}
