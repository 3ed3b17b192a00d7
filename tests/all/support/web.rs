//! Servers on loopback for skills to talk to.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Query, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

use super::{Value, json};

pub type Log<T> = Arc<Mutex<Vec<T>>>;

pub struct Web {
    pub port: u16,
    /// `127.0.0.1:PORT`.
    pub host: String,
    pub url: String,
    pub seen: Log<Value>,
}

pub async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn drip(bytes: impl Iterator<Item = u8> + Send + 'static, pause: Duration) -> Body {
    Body::from_stream(stream::iter(bytes).then(move |byte| async move {
        tokio::time::sleep(pause).await;
        Ok::<_, Infallible>(vec![byte])
    }))
}

async fn answer(request: Request, seen: Log<Value>) -> Response {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
    let headers: HashMap<_, _> =
        head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    let echo = json!({"method": head.method.as_str(), "uri": head.uri.to_string(), "headers": headers, "body": body});
    seen.lock().push(echo.clone());
    let Query(query) = Query::<HashMap<String, String>>::try_from_uri(&head.uri).unwrap();
    let credential = headers.get("authorization").copied().unwrap_or_default().to_owned();
    match head.uri.path() {
        "/missing" => (StatusCode::NOT_FOUND, r#"{"error":"no such thing"}"#).into_response(),
        "/taken" => (StatusCode::CONFLICT, r#"{"code":"BUSI_TAKEN"}"#).into_response(),
        "/flaky" if seen.lock().len() < 3 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        "/busy" => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response(),
        "/redirect" => (StatusCode::FOUND, [("location", query["to"].clone())]).into_response(),
        "/drip" => drip(std::iter::repeat(b'.'), Duration::from_millis(100)).into_response(),
        "/endless" => {
            Body::from_stream(stream::repeat(Ok::<_, Infallible>("字".repeat(5000)))).into_response()
        }
        "/token-by-the-byte" => {
            drip(credential.into_bytes().into_iter(), Duration::from_millis(2)).into_response()
        }
        "/token-compressed" => ([("content-encoding", "gzip")], credential).into_response(),
        "/body" => body.into_response(),
        _ => ([("x-echo", credential)], echo.to_string()).into_response(),
    }
}

impl Web {
    /// Echoes each request as JSON, apart from a few paths that misbehave.
    pub async fn start() -> Self {
        let ((listener, port), seen) = (listen().await, Log::default());
        let log = seen.clone();
        let app = axum::Router::new().fallback(move |request| answer(request, log.clone()));
        tokio::spawn(async { axum::serve(listener, app).await });
        Self { port, host: format!("127.0.0.1:{port}"), url: format!("http://127.0.0.1:{port}"), seen }
    }

    /// A TLS front for `localhost`. Returns its port, its certificate in PEM, and an entry for each connection.
    pub async fn behind_tls(&self) -> (u16, String, Log<()>) {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key)
            .unwrap();
        let (acceptor, backend) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), self.host.clone());
        let ((listener, port), connections) = (listen().await, Log::default());
        let log = connections.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                log.lock().push(());
                let (handshake, backend) = (acceptor.accept(client), backend.clone());
                tokio::spawn(async move {
                    copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(backend).await?).await
                });
            }
        });
        (port, identity.cert.pem(), connections)
    }
}

/// A proxy that tunnels to one loopback port, whatever it is asked for. Returns its port and the requests' first lines.
pub async fn proxy_to(backend: u16) -> (u16, Log<String>) {
    let ((listener, port), asked) = (listen().await, Log::default());
    let log = asked.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            log.lock().push(head.lines().next().unwrap().to_owned());
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move {
                copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", backend)).await?).await
            });
        }
    });
    (port, asked)
}
