//! Work that blocks: on a thread of its own, or shared between several.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::error::{Error, Result};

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
            // The receiver is gone if the work was cancelled.
            let _ = sender.send(catch_bug(work));
        })
        .map_err(|cause| Error::disk("start a thread", cause))?;
    receiver.await.unwrap_or_else(|_| Err(Error::cancelled()))
}

/// Runs a call into another crate's decoder. Those panic on some damaged files, so a panic in
/// `decode` is blamed on the input. It must hold as little of chload's own code as it can.
pub(crate) fn catch_decoder_panic<T>(decode: impl FnOnce() -> T) -> Result<T> {
    catch_panic(decode)
        .map_err(|cause| Error::input(format!("the data could not be decoded: {cause}")))
}

/// Runs the caller's own code, which `what` names: a transform, or a reader of batches.
pub(crate) fn catch_caller_panic<T>(what: &str, work: impl FnOnce() -> T) -> Result<T> {
    catch_panic(work).map_err(|cause| Error::input(format!("{what} panicked: {cause}")))
}

/// A panic that no decoder or caller has answered for is chload's own.
fn catch_bug<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(work).map_err(Error::internal)?
}

/// Gives the message of a panic in `work`.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        if let Some(message) = panic.downcast_ref::<String>() {
            return message.clone();
        }
        panic.downcast_ref::<&str>().unwrap_or(&"unknown cause").to_string()
    })
}

/// An item's position among those that [`share`] works through.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
    /// Counted from 1.
    pub number: u64,
    first_failed: &'a AtomicU64,
}

impl Turn<'_> {
    /// Whether an earlier item has failed, so that this one no longer matters.
    pub fn is_moot(self) -> bool {
        self.first_failed.load(Ordering::Relaxed) < self.number
    }
}

/// Has up to `threads` threads take `items` in order, and gives what each has gathered. Earlier
/// items are finished after a failure, so the error is always that of the first bad one.
pub(crate) fn share<I, G: Default + Send>(
    items: impl Iterator<Item = Result<I>> + Send,
    threads: usize,
    work: impl Fn(I, Turn<'_>, &mut G) -> Result<()> + Sync,
) -> Result<Vec<G>> {
    let queue = Mutex::new((items, 0));
    let take_next = || {
        let (items, taken) = &mut *lock(&queue);
        *taken += 1;
        let item = catch_bug(|| items.next().transpose()).transpose()?;
        Some((*taken, item))
    };
    let first_failed = AtomicU64::new(u64::MAX);
    let worker = || {
        let mut gathered = G::default();
        while first_failed.load(Ordering::Relaxed) == u64::MAX
            && let Some((number, item)) = take_next()
        {
            let turn = Turn { number, first_failed: &first_failed };
            if let Err(error) = catch_bug(|| work(item?, turn, &mut gathered)) {
                first_failed.fetch_min(number, Ordering::Relaxed);
                return Err((number, error));
            }
        }
        Ok(gathered)
    };
    let mut outcomes = Vec::new();
    std::thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        outcomes.push(worker());
        for helper in helpers {
            outcomes.push(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
    });
    outcomes.sort_by_key(|outcome| outcome.as_ref().err().map(|(number, _)| *number));
    outcomes.into_iter().map(|outcome| outcome.map_err(|(_, error)| error)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;

    #[tokio::test]
    async fn a_panic_of_our_own_is_reported_as_our_bug() {
        let alone = on_thread(|| -> Result<()> { panic!("row 7 of 3") }).await;
        let items = [1, 2, 3].into_iter().map(Ok);
        let shared = share(items, 2, |item, _, (): &mut ()| panic!("row 7 of {}", item + 2));
        for error in [alone.unwrap_err(), shared.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Internal);
            assert_eq!(error.message(), "this is a bug in chload: row 7 of 3");
            assert!(!error.is_transient());
        }
    }

    #[tokio::test]
    async fn a_panic_of_a_decoder_is_blamed_on_the_input() {
        let error = on_thread(|| catch_decoder_panic(|| panic!("bad offset"))).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert_eq!(error.message(), "the data could not be decoded: bad offset");
    }
}
