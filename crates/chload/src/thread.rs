//! Work that blocks: on a thread of its own, or shared between several.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, ErrorKind, Result};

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

/// An item's place among those that [`share`] works through.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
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
    let (queue, first_failed) = (Mutex::new((items, 0)), AtomicU64::new(u64::MAX));
    let worker = || {
        let mut gathered = G::default();
        while first_failed.load(Ordering::Relaxed) == u64::MAX {
            let (item, number) = {
                let (items, count) = &mut *lock(&queue);
                *count += 1;
                (contained(|| items.next().transpose()).transpose(), *count)
            };
            let Some(item) = item else { break };
            let turn = Turn { number, first_failed: &first_failed };
            if let Err(error) = contained(|| work(item?, turn, &mut gathered)) {
                first_failed.fetch_min(number, Ordering::Relaxed);
                return Err((number, error));
            }
        }
        Ok(gathered)
    };
    let mut outcomes: Vec<_> = std::thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let own = worker();
        let ended = helpers.into_iter().map(|helper| helper.join());
        let ended = ended.map(|ended| ended.unwrap_or_else(|why| std::panic::resume_unwind(why)));
        ended.chain([own]).collect()
    });
    outcomes.sort_by_key(|outcome| outcome.as_ref().err().map(|(number, _)| *number));
    outcomes.into_iter().map(|outcome| outcome.map_err(|(_, error)| error)).collect()
}
