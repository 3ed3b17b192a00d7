//! What happened: every call leaves a span.

mod export;
mod mask;
mod recorder;
mod render;
mod replay;
mod span;
mod tracer;

pub use export::SPAN_TARGET;
pub(crate) use recorder::Recorder;
pub use replay::{Compared, Replay, Replayed};
pub use span::{Payload, Span, SpanKind};
pub(crate) use tracer::Entry;
pub use tracer::Tracer;
