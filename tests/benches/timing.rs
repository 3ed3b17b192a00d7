//! Timing one thing at a time.

use std::time::{Duration, Instant};

/// The times of each run of something, in µs.
#[derive(Default)]
pub struct Times(Vec<f64>);

impl Times {
    /// Runs `work` again and again for about `span`.
    pub async fn add(&mut self, span: Duration, mut work: impl AsyncFnMut()) {
        let end = Instant::now() + span;
        while Instant::now() < end {
            let start = Instant::now();
            work().await;
            self.push(start.elapsed());
        }
    }

    pub fn push(&mut self, time: Duration) {
        self.0.push(time.as_secs_f64() * 1e6);
    }

    pub fn percentile(&mut self, share: f64) -> f64 {
        self.0.sort_by(f64::total_cmp);
        self.0[(self.0.len() as f64 * share) as usize]
    }

    pub fn median(&mut self) -> f64 {
        self.percentile(0.5)
    }
}

/// The median time of `work` over a second, in µs, after one run to warm up.
pub async fn median(mut work: impl AsyncFnMut()) -> f64 {
    work().await;
    let mut times = Times::default();
    times.add(Duration::from_secs(1), work).await;
    times.median()
}

/// A time in µs, to three digits or so.
pub fn shown(micros: f64) -> String {
    match micros {
        ..1e3 => format!("{micros:.0} µs"),
        ..1e5 => format!("{:.1} ms", micros / 1e3),
        _ => format!("{:.0} ms", micros / 1e3),
    }
}
