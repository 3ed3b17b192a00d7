//! A response's body, counted and scrubbed as it is read.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame};

use super::scrub::{Needles, Scrubber};
use super::traffic::describe;
use super::{HttpError, Traffic};

/// The body of a response. Trailers are dropped.
pub struct ResponseBody {
    /// None once it has ended.
    inner: Option<reqwest::Body>,
    scrubber: Option<Scrubber>,
    traffic: Arc<Traffic>,
    /// Its place on the tape.
    number: Option<usize>,
}

impl ResponseBody {
    pub(super) fn new(
        inner: reqwest::Body,
        needles: Arc<Needles>,
        traffic: Arc<Traffic>,
        number: Option<usize>,
    ) -> Self {
        Self {
            inner: Some(inner),
            scrubber: (!needles.is_empty()).then(|| Scrubber::new(needles)),
            traffic,
            number,
        }
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        while let Some(inner) = &mut self.inner {
            let chunk = match ready!(Pin::new(inner).poll_frame(cx)) {
                Some(Ok(frame)) => {
                    let chunk = frame.into_data().unwrap_or_default();
                    self.traffic.take_bytes(chunk.len()).map(|()| match &mut self.scrubber {
                        Some(scrubber) => scrubber.push(&chunk).into(),
                        None => chunk,
                    })
                }
                Some(Err(error)) => Err(HttpError::Broken(describe(error))),
                None => {
                    self.inner = None;
                    Ok(self.scrubber.take().map(Scrubber::finish).unwrap_or_default().into())
                }
            };
            if chunk.is_err() {
                // What the scrubber holds back goes with it.
                self.inner = None;
            }
            if !chunk.as_ref().is_ok_and(Bytes::is_empty) {
                self.number
                    .zip(chunk.as_ref().ok())
                    .inspect(|(number, chunk)| self.traffic.note_body(*number, chunk));
                return Poll::Ready(Some(chunk.map(Frame::data)));
            }
        }
        Poll::Ready(None)
    }
}
