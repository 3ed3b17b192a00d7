//! A token's `calls_per_minute`.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(60);

/// A bucket that holds a minute's calls and refills evenly, kept as the time at which it is full again.
#[derive(Default)]
pub(crate) struct Bucket(Mutex<Option<Instant>>);

impl Bucket {
    /// Takes one call, or says how long it is until there is one.
    pub(crate) fn take(&self, per_minute: NonZeroU32, now: Instant) -> Result<(), Duration> {
        let mut full_at = self.0.lock();
        let after = full_at.unwrap_or(now).max(now) + WINDOW / per_minute.get();
        if after > now + WINDOW {
            return Err(after - (now + WINDOW));
        }
        *full_at = Some(after);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minutes_calls_can_come_at_once_and_then_evenly() {
        let (bucket, rate, start) = (Bucket::default(), NonZeroU32::new(6).unwrap(), Instant::now());
        assert!((0..6).all(|_| bucket.take(rate, start).is_ok()));
        assert_eq!(bucket.take(rate, start), Err(Duration::from_secs(10)));
        assert_eq!(bucket.take(rate, start + Duration::from_secs(10)), Ok(()));
        assert!(bucket.take(rate, start + Duration::from_secs(11)).is_err());
        assert_eq!((0..20).filter(|_| bucket.take(rate, start + WINDOW * 5).is_ok()).count(), 6);
    }
}
