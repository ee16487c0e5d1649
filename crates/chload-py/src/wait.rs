//! Waiting for the library without holding the interpreter.
//!
//! The work runs on the runtime. The calling thread wakes now and then to pass on the log, show
//! progress and look for Ctrl-C, and it runs whatever Python code the work needs: a generator or a
//! database cursor may belong to that thread.

use std::time::Duration;

use chload::support::bug;
use chload::{Error, ErrorKind, Monitor, Phase};
use pyo3::prelude::*;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::error::{OrRaise, exception, failure};
use crate::process::Process;

const TICK: Duration = Duration::from_millis(100);

/// Python code that one of the library's threads asks the waiting thread to run.
type Errand = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// One call from Python, from its arguments to its result.
pub struct Call {
    monitors: Vec<Monitor>,
    progress: Option<Py<PyAny>>,
    caller: Caller,
    errands: UnboundedReceiver<Errand>,
    changes_tables: bool,
}

/// How the library's threads get Python code run.
#[derive(Clone)]
pub enum Caller {
    /// By the thread that waits in a [`Call`]. An exception cancels the call, which raises it after
    /// cleaning up.
    Waiting(UnboundedSender<Errand>),
    /// By themselves. An exception fails only the work that needed the code.
    InPlace,
}

impl Caller {
    /// Runs `errand`, and blocks until it is done.
    pub fn run<T: Send + 'static>(
        &self,
        errand: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> chload::Result<T> {
        let outcome = match self {
            Self::InPlace => Python::try_attach(|py| errand(py).map_err(|why| failure(py, why))),
            Self::Waiting(errands) => {
                let (reply, answer) = std::sync::mpsc::channel();
                let errand = move |py: Python<'_>| errand(py).map(|value| drop(reply.send(value)));
                let _ = errands.send(Box::new(errand));
                answer.recv().ok().map(Ok)
            }
        };
        outcome.unwrap_or_else(|| Err(Error::new(ErrorKind::Cancelled, "cancelled")))
    }
}

enum Wake<T> {
    Done(T),
    Errand(Errand),
    Tick,
}

impl Call {
    /// `progress` is called with the phase and the rows in all, read and sent.
    pub fn new(progress: Option<Py<PyAny>>) -> Self {
        let (sender, errands) = unbounded_channel();
        Self {
            monitors: Vec::new(),
            progress,
            caller: Caller::Waiting(sender),
            errands,
            changes_tables: false,
        }
    }

    pub fn caller(&self) -> Caller {
        self.caller.clone()
    }

    /// A monitor for part of the work. Work that has one is cancelled and awaited on Ctrl-C; any
    /// other is dropped where it stands.
    pub fn monitor(&mut self) -> Monitor {
        let monitor = Monitor::new();
        self.monitors.push(monitor.clone());
        monitor
    }

    /// Like [`Call::wait`], for work that changes tables. If it ends well although it was told to
    /// stop, the exception says so: a caller who took it for a failure might load the rows again.
    pub fn change<T: Send + 'static>(
        mut self,
        py: Python<'_>,
        work: impl Future<Output = chload::Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        self.changes_tables = true;
        self.wait(py, work)
    }

    pub fn wait<T: Send + 'static>(
        mut self,
        py: Python<'_>,
        work: impl Future<Output = chload::Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        let process = Process::current(py)?;
        let mut task = process.runtime.spawn(work);
        let mut raised: Option<PyErr> = None;
        let outcome = loop {
            let next = async {
                tokio::select! {
                    biased;
                    outcome = &mut task => Wake::Done(outcome),
                    Some(errand) = self.errands.recv() => Wake::Errand(errand),
                    () = tokio::time::sleep(TICK) => Wake::Tick,
                }
            };
            let served = match py.detach(|| process.runtime.block_on(next)) {
                Wake::Done(outcome) => break outcome,
                Wake::Errand(errand) if raised.is_none() => errand(py),
                _ => Ok(()),
            };
            let attended = served.and_then(|()| {
                py.check_signals()?;
                process.flush_log(py)?;
                if raised.is_none() { self.show_progress(py) } else { Ok(()) }
            });
            if let Err(error) = attended {
                if self.monitors.is_empty() {
                    task.abort();
                }
                // A second Ctrl-C leaves the cleaning up to the background.
                if self.monitors.is_empty() || raised.is_some() {
                    return Err(error);
                }
                for monitor in &self.monitors {
                    monitor.cancel();
                }
                raised = Some(error);
            }
        };
        process.flush_log(py)?;
        let outcome = match outcome {
            Err(panic) if self.changes_tables => Err(unknown_outcome(&bug(panic))),
            Err(panic) => Err(bug(panic)),
            Ok(Ok(_)) if raised.is_some() && self.changes_tables => Err(Error::new(
                ErrorKind::PartialWrite,
                "the call was stopped too late, and all its changes are published",
            )
            .with_hint("there is nothing to run again")),
            Ok(outcome) => outcome,
        };
        match (outcome, raised) {
            (outcome, None) => outcome.or_raise(py),
            // That a table has changed matters more than why the work was stopped.
            (Err(error), cause) if error.kind() == ErrorKind::PartialWrite => {
                let error = exception(py, &error);
                error.set_cause(py, cause);
                Err(error)
            }
            (_, Some(raised)) => Err(raised),
        }
    }

    fn show_progress(&self, py: Python<'_>) -> PyResult<()> {
        let Some(show) = &self.progress else { return Ok(()) };
        let all: Vec<_> = self.monitors.iter().map(Monitor::progress).collect();
        let phases = [
            (Phase::Waiting, "waiting"),
            (Phase::Publishing, "publishing"),
            (Phase::Staging, "staging"),
        ];
        let reached = phases.iter().find(|(phase, _)| all.iter().any(|part| part.phase == *phase));
        let total: Option<u64> = all.iter().map(|part| part.rows_total).sum();
        let read: u64 = all.iter().map(|part| part.rows_read).sum();
        let sent: u64 = all.iter().map(|part| part.rows_sent).sum();
        show.call1(py, (reached.map_or("planning", |(_, word)| word), total, read, sent)).map(drop)
    }
}

/// The error for a panic that stopped a write or a delete midway. An `InternalError` would promise
/// that the table is as it was.
fn unknown_outcome(bug: &Error) -> Error {
    Error::new(ErrorKind::PartialWrite, format!("{}\n  the outcome is unknown", bug.message()))
        .with_hint("call clean(), look at the table, and please report this")
}

/// Waits for `work` that changes nothing, or can be dropped at any point.
pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = chload::Result<T>> + Send + 'static,
) -> PyResult<T> {
    Call::new(None).wait(py, work)
}

/// Runs `work` that blocks, as a future.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> chload::Result<T> + Send + 'static,
) -> chload::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(bug)?
}
