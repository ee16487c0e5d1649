//! Reporting panics as bugs.
//!
//! The library catches a panic on its own threads and returns an error: of the input if a decoder
//! panicked on a damaged file, and otherwise a bug, to which this module adds the place in the
//! source. A panic anywhere else has stopped async work midway, so the outcome is unknown.

use std::io::Write;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::{Mutex, MutexGuard, PoisonError};

use chload::support::bug;
use chload::{Error, ErrorKind, Monitor, Result};

/// The name of the threads on which the runtime runs spawned tasks.
pub const RUNTIME_THREAD: &str = "chload-async";

/// A watch may meet any number of damaged files, so older panics are forgotten.
const MAX_KEPT: usize = 64;

#[derive(Clone)]
struct Panic {
    message: String,
    location: String,
}

struct Panics {
    recent: Vec<Panic>,
    /// The first in a spawned task. Nothing waits for some of those, so it may show nowhere else.
    in_task: Option<Panic>,
}

fn panics() -> MutexGuard<'static, Panics> {
    static PANICS: Mutex<Panics> = Mutex::new(Panics { recent: Vec::new(), in_task: None });
    PANICS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, and turns a panic in it or in a spawned task into an error. The latter also cancels
/// `monitor`, so that `work` ends. If `verbose`, Rust's own report of each panic is printed too.
pub fn guard(monitor: &Monitor, verbose: bool, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let print = panic::take_hook();
    let monitor = monitor.clone();
    panic::set_hook(Box::new(move |info| {
        record(info, &monitor);
        if verbose {
            print(info);
        }
    }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let mut panics = panics();
    match (outcome, panics.in_task.take()) {
        (Ok(outcome), None) => outcome,
        (_, in_task) => Err(unknown_outcome(in_task.or(panics.recent.pop()))),
    }
}

fn record(info: &PanicHookInfo<'_>, monitor: &Monitor) {
    let payload = info.payload();
    let message = match payload.downcast_ref::<String>() {
        Some(message) => message,
        None => payload.downcast_ref::<&str>().copied().unwrap_or("unknown cause"),
    };
    let location = info.location().map(ToString::to_string).unwrap_or_default();
    let panic = Panic { message: message.to_owned(), location };

    let mut panics = panics();
    if std::thread::current().name() == Some(RUNTIME_THREAD) {
        panics.in_task.get_or_insert(panic);
        monitor.cancel();
        return;
    }
    if panics.recent.len() == MAX_KEPT {
        panics.recent.remove(0);
    }
    panics.recent.push(panic);
}

fn unknown_outcome(panic: Option<Panic>) -> Error {
    let cause = match panic {
        Some(Panic { message, location }) => format!("{message}\n  it happened at {location}"),
        None => "it panicked".to_owned(),
    };
    let message = format!("{}\n  the outcome is unknown", bug(cause).message());
    Error::new(ErrorKind::PartialWrite, message)
        .with_hint("run `chload clean`, look at the table, and please report this")
}

/// If `error` reports a panic as a bug, prints where in the source that was.
pub fn print_location(error: &Error) {
    if let Some(location) = location_of(error) {
        let _ = writeln!(std::io::stderr(), "  it happened at {location}");
    }
}

fn location_of(error: &Error) -> Option<String> {
    let is_reported = |panic: &&Panic| error.message().contains(bug(&panic.message).message());
    panics().recent.iter().rfind(is_reported).map(|panic| panic.location.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One test, because the hook belongs to the whole process.
    #[test]
    fn a_panic_on_any_thread_is_reported_with_its_place() {
        let monitor = Monitor::new();
        let escaped = guard(&monitor, false, || panic!("on the main thread")).unwrap_err();

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name(RUNTIME_THREAD)
            .build()
            .unwrap();
        let unawaited = guard(&monitor, false, || {
            runtime.spawn(async { panic!("in a task") });
            runtime.block_on(monitor.cancelled());
            Ok(())
        });

        let caught = |message: &'static str, error: Error| {
            let outcome = guard(&monitor, false, || {
                let _ = std::thread::spawn(move || panic!("{message}")).join();
                Err(error)
            });
            outcome.unwrap_err()
        };
        let ours = caught("row 7 of 3", bug("row 7 of 3"));
        let of_decoder = caught("bad offset", Error::new(ErrorKind::Input, "damaged: bad offset"));
        drop(panic::take_hook());

        for (error, cause) in
            [(escaped, "on the main thread"), (unawaited.unwrap_err(), "in a task")]
        {
            assert_eq!(error.kind(), ErrorKind::PartialWrite);
            assert!(error.message().starts_with(&format!("this is a bug in chload: {cause}")));
            assert!(error.message().contains(file!()), "{error}");
        }
        assert_eq!(ours.kind(), ErrorKind::Internal);
        assert!(location_of(&ours).unwrap().starts_with(file!()));
        assert_eq!(of_decoder.kind(), ErrorKind::Input);
        assert_eq!(location_of(&of_decoder), None);
    }
}
