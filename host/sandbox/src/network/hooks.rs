//! `wasi:http`, routed through [`Traffic`].

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::bindings::http::types::{HostOutgoingRequest, Method, OutgoingRequest, Scheme};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks, WasiHttpView};

use super::{HttpError, NetworkGrant, Traffic};
use crate::limits::MAX_HTTP_HEAD_BYTES;
use crate::state::State;
use crate::stdio::WRITE_PERMIT;
use crate::{Journal, Limits};

/// The version that Wasmtime defines. A test fails if the setters below stop replacing its own.
const HTTP_TYPES: &str = "wasi:http/types@0.2.12";

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// A cell's way out. It allocates nothing until the first request.
pub(crate) struct Outbound {
    grant: Arc<NetworkGrant>,
    limits: Limits,
    journal: Journal,
    traffic: Option<Arc<Traffic>>,
}

impl Outbound {
    pub(crate) fn new(grant: Arc<NetworkGrant>, limits: &Limits, journal: Journal) -> Self {
        Self { grant, limits: *limits, journal, traffic: None }
    }
}

impl From<HttpError> for Error {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Denied(_) => Self::HttpRequestDenied,
            // No code of WASI's can carry the reason.
            other => Self::InternalError(Some(other.to_string())),
        }
    }
}

/// A request is sent whole, so that it has a length and is never sent in part.
async fn gather(mut body: WasiBody, traffic: &Traffic) -> Result<Bytes, Error> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let chunk = frame?.into_data().unwrap_or_default();
        traffic.take_bytes(chunk.len())?;
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        let start = || Traffic::new(self.grant.clone(), &self.limits, self.journal.clone());
        let traffic = self.traffic.get_or_insert_with(start).clone();
        let (head, body) = request.into_parts();
        let url = head.uri.to_string().parse().map_err(|_| HttpError::Invalid("the URL can't be read"));
        let cleared = url.and_then(|url| traffic.clear(head.method, url));
        // The cell's deadline ends the request in any case.
        let patience = options.and_then(|options| options.first_byte_timeout);
        Box::new(async move {
            // Even a refused body is read, so that the guest hears of the refusal and not of a closed pipe.
            let body = gather(body, &traffic).await;
            let response = traffic.dispatch(cleared?, head.headers, body?);
            let response = match patience {
                Some(patience) => {
                    tokio::time::timeout(patience, response).await.or(Err(Error::HttpResponseTimeout))?
                }
                None => response.await,
            };
            let response = response?.map(|body| body.map_err(Error::from).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        WRITE_PERMIT
    }
}

pub(crate) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    // Wasmtime keeps these texts at any length, so a table full of requests could hold gigabytes.
    let mut types = linker.instance(HTTP_TYPES)?;
    macro_rules! bounded {
        ($name:literal, $setter:ident, $value:ty, $text:pat => $length:expr) => {
            types.func_wrap(
                concat!("[method]outgoing-request.", $name),
                |mut store: StoreContextMut<State>, (request, value): (Resource<OutgoingRequest>, $value)| {
                    if matches!(&value, $text if $length > MAX_HTTP_HEAD_BYTES) {
                        return Ok((Err(()),));
                    }
                    Ok((store.data_mut().http().$setter(request, value)?,))
                },
            )?
        };
    }
    bounded!("set-method", set_method, Method, Method::Other(text) => text.len());
    bounded!("set-scheme", set_scheme, Option<Scheme>, Some(Scheme::Other(text)) => text.len());
    bounded!("set-authority", set_authority, Option<String>, Some(text) => text.len());
    bounded!("set-path-with-query", set_path_with_query, Option<String>, Some(text) => text.len());
    Ok(())
}
