//! Keeping a client's requests from running once its lease is over.
//!
//! A load on another replica cannot be stopped by dropping its tables, so it must stop itself. It
//! sends a request only while its last renewal is fresh. And the request names a session that the
//! server forgets after a short rest, so one that is held up on its way is refused there. Both
//! spans together are shorter than the silence after which another load takes over.

use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

use crate::base::error::{Error, Result, Retry};

/// A point in time by two clocks, since the steady one stands still while a machine sleeps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClockReading(Instant, SystemTime);

impl ClockReading {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

/// Lets all requests pass until it is first renewed. Clones are the same fence.
#[derive(Clone, Debug)]
pub(crate) struct Fence {
    /// When the last renewal that succeeded was begun.
    renewed: watch::Sender<Option<ClockReading>>,
    expiry: Duration,
}

/// The rest after which the server forgets a session, for a lease of this `expiry`.
pub(super) fn session_timeout(expiry: Duration) -> Duration {
    Duration::from_secs((expiry.as_secs() / 3).max(1))
}

impl Fence {
    /// For a lease that others take over after a silence of `expiry`.
    pub fn new(expiry: Duration) -> Self {
        Self { renewed: watch::Sender::new(None), expiry }
    }

    /// Records a renewal that was `begun` then, and has now succeeded. It counts only if the lease
    /// has not lapsed meanwhile.
    pub fn renew(&self, begun: ClockReading) {
        if !self.has_lapsed() {
            self.renewed.send_replace(Some(begun));
        }
    }

    /// Whether another load may have taken over, or may soon.
    pub fn has_lapsed(&self) -> bool {
        self.age() >= self.expiry * 4 / 5
    }

    /// Whether a request that is sent now runs under the lease, or not at all.
    pub(super) fn is_fresh(&self) -> bool {
        self.age() < self.expiry * 2 / 5
    }

    fn age(&self) -> Duration {
        self.renewed.borrow().map_or(Duration::ZERO, ClockReading::elapsed)
    }

    /// Waits until the lease is fresh, and fails if it lapses first.
    pub(super) async fn pass(&self) -> Result<()> {
        let mut renewals = self.renewed.subscribe();
        while !self.is_fresh() {
            if self.has_lapsed() {
                let message = "the load could not renew its lease in time, so another may have it";
                return Err(Error::conflict(message).with_retry(Retry::Unsent));
            }
            let _ = tokio::time::timeout(self.expiry / 10, renewals.changed()).await;
        }
        Ok(())
    }
}
