//! MCP over stdio.
//!
//! rmcp's own transport tries each kind of message in turn on every line, and writes each reply
//! separately. That costs more than a call does, so this one reads a call directly and batches writes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::*;
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::io::{StdioReader, StdioWriter, stdio_pipes};
use rmcp::{ErrorData, RoleServer, ServiceExt};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::runtime::Builder;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::lanes::Lanes;
use super::{Handler, Local};
use crate::Server;
use crate::auth::Identity;

const BUFFER_BYTES: usize = 64 << 10;
const QUEUED_MESSAGES: usize = 256;
/// How long the last replies wait for a client that may have stopped reading.
const LAST_WRITE_TIME: Duration = Duration::from_secs(2);

impl Server {
    /// Serves one MCP client on stdin and stdout, as the operator, until it leaves or the server is stopped.
    ///
    /// The protocol and short calls share one thread of their own, since handing a message from thread
    /// to thread costs more than such a call. Longer ones run on the current runtime.
    pub async fn serve_stdio(self: Arc<Self>) -> io::Result<()> {
        let end = CancellationToken::new();
        let handler = Handler::new(
            self.clone(),
            Some(Local { identity: Identity::operator(), lanes: Lanes::new() }.into()),
        );
        let limit = self.host.catalog().config().server.max_body_kb as usize * 1024;
        let protocol = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("skillcell-mcp")
            .enable_all()
            .build()?;
        let stopping = async {
            self.stop.cancelled().await;
            let _ = tokio::time::timeout(Self::GRACE, self.drain()).await;
            end.cancel();
        };
        let served = tokio::select! {
            served = protocol.spawn(converse(handler, limit, end.clone())) => served.map_err(io::Error::other).flatten(),
            _ = async { tokio::join!(self.host.watch(), stopping) } => Ok(()),
        };
        self.host.shutdown(Self::GRACE).await;
        protocol.shutdown_background();
        served
    }
}

async fn converse(handler: Handler, limit: usize, end: CancellationToken) -> io::Result<()> {
    let ((reader, writer), (outgoing, lines)) = (stdio_pipes(), mpsc::channel(QUEUED_MESSAGES));
    let writing = tokio::spawn(write_lines(writer, lines));
    let reader = BufReader::with_capacity(BUFFER_BYTES, reader);
    let transport = Lines { reader, line: Vec::new(), is_too_long: false, limit, outgoing };
    let served = match handler.serve_with_ct(transport, end).await {
        Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(error) => Err(io::Error::other(error)),
    };
    let _ = tokio::time::timeout(LAST_WRITE_TIME, writing).await;
    served
}

async fn write_lines(mut writer: StdioWriter, mut lines: mpsc::Receiver<Vec<u8>>) -> io::Result<()> {
    while let Some(mut batch) = lines.recv().await {
        while batch.len() < BUFFER_BYTES
            && let Ok(line) = lines.try_recv()
        {
            batch.extend(line);
        }
        writer.write_all(&batch).await?;
        writer.flush().await?;
    }
    Ok(())
}

struct Lines {
    reader: BufReader<StdioReader>,
    /// Kept here, since rmcp may drop `receive` in the middle of a line.
    line: Vec<u8>,
    is_too_long: bool,
    limit: usize,
    outgoing: mpsc::Sender<Vec<u8>>,
}

#[derive(Deserialize)]
struct ToolCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    id: RequestId,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    params: CallToolRequestParams,
}

fn parse(line: &[u8]) -> serde_json::Result<ClientJsonRpcMessage> {
    let Ok(ToolCall { id, mut params, .. }) = serde_json::from_slice(line) else {
        return serde_json::from_slice(line);
    };
    let meta = params.meta.take();
    let mut request = CallToolRequest::new(params);
    meta.map(|meta| request.extensions.insert(meta));
    Ok(ClientJsonRpcMessage::request(ClientRequest::CallToolRequest(request), id))
}

/// The reply to a line that is no message, unless it is a notification, which never gets one.
fn complaint(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    Some(match serde_json::from_slice::<serde_json::Value>(line) {
        Ok(json) if json["method"].is_string() && json.get("id").is_none() => return None,
        Ok(json) => ServerJsonRpcMessage::error(
            ErrorData::invalid_request("this is not a valid JSON-RPC request", None),
            RequestId::deserialize(&json["id"]).ok(),
        ),
        Err(error) => ServerJsonRpcMessage::error(ErrorData::parse_error(error.to_string(), None), None),
    })
}

/// The id of a request that was cut off, if it came before the cut.
fn id_before_cut(start: &[u8]) -> Option<RequestId> {
    struct FindId<'a>(&'a mut Option<RequestId>);

    impl<'de> serde::de::Visitor<'de> for FindId<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a request")
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while fields.next_key::<String>()?.is_some_and(|key| key != "id") {
                fields.next_value::<serde::de::IgnoredAny>()?;
            }
            fields.next_value().map(|id| *self.0 = Some(id))
        }
    }

    let mut id = None;
    let _ = serde::Deserializer::deserialize_map(
        &mut serde_json::Deserializer::from_slice(start),
        FindId(&mut id),
    );
    id
}

impl Lines {
    fn complain(&mut self, message: Option<ServerJsonRpcMessage>) {
        message.map(|message| tokio::spawn(self.send(message)));
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let mut line = Vec::with_capacity(1024);
        let written = serde_json::to_writer(&mut line, &message).map(|()| line.push(b'\n'));
        let unsent = written.map(|()| {
            self.outgoing.try_send(line).err().map(|refused| (self.outgoing.clone(), refused.into_inner()))
        });
        async move {
            match unsent? {
                Some((outgoing, line)) => {
                    outgoing.send(line).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
                }
                None => Ok(()),
            }
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let room = (self.limit + 1).saturating_sub(self.line.len()) as u64;
            if (&mut self.reader).take(room).read_until(b'\n', &mut self.line).await.ok()? == 0
                && self.line.is_empty()
            {
                return None;
            }
            let line = std::mem::take(&mut self.line);
            let is_cut = line.len() > self.limit && !line.ends_with(b"\n");
            let is_rest = std::mem::replace(&mut self.is_too_long, is_cut);
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if is_rest || text.is_empty() {
                continue;
            } else if is_cut {
                let error = ErrorData::invalid_request(
                    format!("a message may have at most {} KiB (`server.max_body_kb`)", self.limit >> 10),
                    None,
                );
                self.complain(Some(ServerJsonRpcMessage::error(error, id_before_cut(text))));
            } else if let Ok(message) = parse(text) {
                return Some(message);
            } else {
                self.complain(complaint(text));
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
