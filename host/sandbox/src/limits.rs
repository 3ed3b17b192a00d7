//! What one cell may use.

use std::time::Duration;

const MIB: u64 = 1 << 20;

/// Host resources (files, streams, requests) that a cell may hold at once. Each can pin a file
/// descriptor or a buffer, so this bounds both.
pub(crate) const MAX_HOST_HANDLES: usize = 256;
/// Handles to the guest's own resources, which cost the host a few bytes each.
pub(crate) const MAX_GUEST_HANDLES: usize = 10_000;
/// Random bytes per request. They are made without a pause, so a request must stay short.
pub(crate) const MAX_RANDOM_BYTES: u64 = MIB;
/// One set of HTTP headers, and each part of a request line.
pub(crate) const MAX_HTTP_HEAD_BYTES: usize = 32 << 10;
/// Core instances in one component. A Python component links about twenty.
pub(crate) const MAX_INSTANCES: u32 = 128;
/// Memories in one component: one for each component that was composed into it.
pub(crate) const MAX_MEMORIES: u32 = 8;
/// Tables in one component.
pub(crate) const MAX_TABLES: u32 = 32;
/// Entries in one table. Go puts every function of a program there.
pub(crate) const MAX_TABLE_ELEMENTS: usize = 250_000;

/// The budget of one call.
///
/// ```
/// let limits = skillcell_sandbox::Limits::default();
/// assert_eq!(limits.memory_bytes, 256 << 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Instructions. The default, 50 billion, covers 5 MB of the densest JSON in Go, the hungriest language.
    pub fuel: u64,
    /// Measured CPU time. The default, 5 s, ends a loop however slowly it burns fuel.
    pub cpu: Duration,
    /// All memories and tables together; 256 MiB.
    pub memory_bytes: u64,
    /// Bytes added to `/tmp`; 64 MiB.
    pub tmp_bytes: u64,
    /// Files and folders made in `/tmp`; 10,000.
    pub tmp_files: u64,
    /// Bytes added to granted folders; 256 MiB.
    pub write_bytes: u64,
    /// Files and folders made in granted folders; 10,000.
    pub write_files: u64,
    /// The result, as JSON; 16 MiB.
    pub output_bytes: u64,
    /// HTTP bodies, sent and received; 64 MiB.
    pub network_bytes: u64,
    /// HTTP requests; 100.
    pub requests: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 50_000_000_000,
            cpu: Duration::from_secs(5),
            memory_bytes: 256 * MIB,
            tmp_bytes: 64 * MIB,
            tmp_files: 10_000,
            write_bytes: 256 * MIB,
            write_files: 10_000,
            output_bytes: 16 * MIB,
            network_bytes: 64 * MIB,
            requests: 100,
        }
    }
}
