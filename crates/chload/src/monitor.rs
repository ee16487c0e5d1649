//! Watching and cancelling work from another task or thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};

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

    /// Makes the write clean up and fail with [`ErrorKind::Cancelled`]. A write that has begun to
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

/// Locks `mutex`. A panic elsewhere is reported where it happened, and is no reason for another.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread of its own. Unlike the runtime's blocking pool, such a thread does not
/// hold up the process's exit when it is stuck on a pipe.
pub(crate) async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    std::thread::Builder::new()
        .name("chload".to_owned())
        .spawn(move || {
            let _entered = runtime.enter();
            drop(sender.send(contained(work)));
        })
        .map_err(|cause| Error::disk("start a thread", cause))?;
    receiver.await.unwrap_or_else(|_| Err(Error::cancelled()))
}

/// Turns a panic into an error. Decoders of other crates panic on some damaged files.
pub(crate) fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let cause = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        Err(Error::new(ErrorKind::Input, format!("the data could not be decoded: {cause}")))
    })
}
