//! The numbers in `constraints.quota`, and the operator's ceilings on them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use skillcell_sandbox::Limits;

const KIB_PER_GIB: u64 = 1 << 20;

macro_rules! quota {
    ($($(#[$doc:meta])* $key:ident: $default:expr, at most $ceiling:expr;)*) => {
        /// Limits, by their key names. What is left out has its default.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Quota {
            $($(#[$doc])* pub $key: Option<u64>,)*
        }

        impl Quota {
            pub(crate) const UNBOUNDED: Self = Self { $($key: Some(u64::MAX),)* };

            /// Every limit as it is enforced: asked for or the default, and under the ceiling.
            pub(crate) fn under(self, ceilings: &Self) -> Self {
                Self { $($key: Some(self.$key.unwrap_or($default).min(ceilings.$key.unwrap_or($ceiling))),)* }
            }
        }
    };
}

// The ceilings here apply until the operator sets others, so that no manifest can ask for the machine.
quota! {
    /// The wall clock. A manifest has this directly under `constraints`.
    timeout_ms: 30_000, at most 3_600_000;
    /// Instructions.
    fuel: Limits::default().fuel, at most i64::MAX as u64;
    /// Measured CPU time.
    cpu_ms: Limits::default().cpu.as_millis() as u64, at most 600_000;
    /// All of a cell's memories.
    memory_kb: Limits::default().memory_bytes >> 10, at most 4 * KIB_PER_GIB;
    /// Data added to `/tmp`.
    tmp_kb: Limits::default().tmp_bytes >> 10, at most 4 * KIB_PER_GIB;
    /// Files and folders made in `/tmp`.
    tmp_files: Limits::default().tmp_files, at most 100_000;
    /// Data added to granted folders.
    write_kb: Limits::default().write_bytes >> 10, at most 16 * KIB_PER_GIB;
    /// Files and folders made in granted folders.
    write_files: Limits::default().write_files, at most 100_000;
    /// The input, as JSON.
    input_kb: 16 << 10, at most 256 << 10;
    /// The output, as JSON.
    output_kb: Limits::default().output_bytes >> 10, at most 256 << 10;
    /// HTTP bodies, sent and received.
    network_kb: Limits::default().network_bytes >> 10, at most KIB_PER_GIB;
    /// HTTP requests.
    requests: Limits::default().requests, at most 10_000;
}

fn bytes(kilobytes: Option<u64>) -> u64 {
    kilobytes.unwrap_or(0).saturating_mul(1024)
}

/// These read a quota that [`Quota::under`] has filled in.
impl Quota {
    pub(crate) fn limits(&self) -> Limits {
        Limits {
            fuel: self.fuel.unwrap_or(0),
            cpu: Duration::from_millis(self.cpu_ms.unwrap_or(0)),
            memory_bytes: bytes(self.memory_kb),
            tmp_bytes: bytes(self.tmp_kb),
            tmp_files: self.tmp_files.unwrap_or(0),
            write_bytes: bytes(self.write_kb),
            write_files: self.write_files.unwrap_or(0),
            output_bytes: bytes(self.output_kb),
            network_bytes: bytes(self.network_kb),
            requests: self.requests.unwrap_or(0),
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        // A deadline further off than this would overflow the clock.
        Duration::from_millis(self.timeout_ms.unwrap_or(0).min(u32::MAX.into()))
    }

    pub(crate) fn input_bytes(&self) -> u64 {
        bytes(self.input_kb)
    }
}
