//! Watching and cancelling work from another task or thread.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::base::error::{Error, Result};
use crate::base::thread::lock;

/// A handle on a write: it shows how far the write is, and cancels it. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    progress: Arc<Mutex<Progress>>,
    token: CancellationToken,
}

/// How far a write is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What the write is doing.
    pub phase: Phase,
    /// Rows in the input, if that is known before reading it.
    pub rows_total: Option<u64>,
    /// Rows read and checked.
    pub rows_read: u64,
    /// Rows that the server has taken.
    pub rows_sent: u64,
}

/// The steps of a write, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Looking at the input and the table.
    #[default]
    Planning,
    /// Loading the staging table.
    Staging,
    /// Waiting for another writer to finish with the table.
    Waiting,
    /// Changing the target.
    Publishing,
}

impl Monitor {
    /// A handle that is not yet attached to a write.
    pub fn new() -> Self {
        Self::default()
    }

    /// How far the write is now.
    pub fn progress(&self) -> Progress {
        lock(&self.progress).clone()
    }

    /// Makes the write clean up and fail with [`crate::ErrorKind::Cancelled`]. A write that has begun to
    /// change its target finishes instead.
    pub fn cancel(&self) {
        self.token.cancel();
    }

    /// Whether [`Monitor::cancel`] was called.
    pub fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Waits until [`Monitor::cancel`] is called.
    pub async fn cancelled(&self) {
        self.token.cancelled().await;
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut lock(&self.progress));
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.update(|progress| progress.phase = phase);
    }

    /// Runs `work` unless, or until, the write is cancelled.
    pub(crate) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = self.token.cancelled() => Err(Error::cancelled()),
            result = work => result,
        }
    }
}
