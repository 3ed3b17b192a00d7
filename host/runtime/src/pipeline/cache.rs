//! Outputs of read-only skills that asked for `cache_ttl_ms`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use skillcell_sandbox::Digest;

use super::Frame;

const MAX_BYTES: usize = 64 << 20;
/// What an entry costs beside its text.
const ENTRY_BYTES: usize = 256;

/// Covers everything that the output may depend on, or that decides who may see it.
pub(super) fn key(frame: &Frame, input: &Value) -> Option<Digest> {
    (frame.skill.manifest().constraints.cache_ttl_ms > 0
        && frame.part.is_none()
        && frame.skill.writes().is_empty())
    .then(|| {
        let chain: Vec<_> = frame.chain().map(|frame| frame.skill.digest()).collect();
        let mut parts =
            json!([chain, frame.catalog.policy.id, frame.request.caller, frame.request.context, input]);
        parts.sort_all_objects();
        Digest::of(parts.to_string().as_bytes())
    })
}

#[derive(Default)]
struct Entries {
    by_key: HashMap<Digest, (Instant, Arc<str>)>,
    /// Oldest first, with each entry's cost.
    order: VecDeque<(Digest, Instant, usize)>,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct ResultCache(Mutex<Entries>);

impl ResultCache {
    pub(super) fn get(&self, key: &Digest) -> Option<Value> {
        let (expires, json) = self.0.lock().by_key.get(key)?.clone();
        (Instant::now() < expires).then(|| serde_json::from_str(&json).ok()).flatten()
    }

    pub(super) fn put(&self, key: Digest, output: &Value, ttl_ms: u64) {
        let json: Arc<str> = output.to_string().into();
        let cost = json.len() + ENTRY_BYTES;
        let entries = &mut *self.0.lock();
        entries.bytes += cost;
        let expires = Instant::now() + Duration::from_millis(ttl_ms.min(u32::MAX.into()));
        entries.order.push_back((key.clone(), expires, cost));
        entries.by_key.insert(key, (expires, json));
        while entries.bytes > MAX_BYTES
            && let Some((oldest, expires, cost)) = entries.order.pop_front()
        {
            // The key may have been put again since.
            if entries.by_key.get(&oldest).is_some_and(|(current, _)| *current == expires) {
                entries.by_key.remove(&oldest);
            }
            entries.bytes -= cost;
        }
    }
}
