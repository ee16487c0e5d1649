//! What belongs to one process, and is made anew in a child after `fork`.
//!
//! The child has none of the parent's threads, shares its sockets, and may find its locks held for
//! ever. So it neither uses nor drops any of them.

use std::collections::VecDeque;
use std::fmt::{Debug, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use pyo3::prelude::*;
use tokio::runtime::Runtime;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// Lines beyond this push out the oldest, should no Python thread come to take them.
const MAX_LOG_LINES: usize = 10_000;

/// The first process. Each points to its child, so finding the current one takes no lock.
static FIRST: OnceLock<Box<Process>> = OnceLock::new();

pub struct Process {
    id: u32,
    pub runtime: Runtime,
    /// Lines wait here, so that the library's threads never wait for the interpreter.
    log: Mutex<VecDeque<(Level, String)>>,
    child: OnceLock<Box<Process>>,
}

impl Process {
    /// The current process, whose runtime is started on first use. The caller holds the interpreter,
    /// so no other thread can start a second runtime or fork meanwhile.
    pub fn current(_: Python<'_>) -> PyResult<&'static Self> {
        if let Some(process) = Self::started() {
            return Ok(process);
        }
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("chload")
            .thread_stack_size(8 << 20)
            .enable_all()
            .build()?;
        let targets = Targets::new().with_target("chload", Level::DEBUG);
        let _ = tracing_subscriber::registry().with(Enqueue).with(targets).try_init();
        let process =
            Self { id: std::process::id(), runtime, log: Mutex::default(), child: OnceLock::new() };
        let slot = Self::latest().map_or(&FIRST, |parent| &parent.child);
        Ok(slot.get_or_init(|| Box::new(process)))
    }

    fn latest() -> Option<&'static Self> {
        std::iter::successors(FIRST.get(), |process| process.child.get()).last().map(|last| &**last)
    }

    fn started() -> Option<&'static Self> {
        Self::latest().filter(|process| process.id == std::process::id())
    }

    /// Hands the waiting lines to the logger `chload`.
    pub fn flush_log(&self, py: Python<'_>) -> PyResult<()> {
        let lines = std::mem::take(&mut *lock(&self.log));
        if lines.is_empty() {
            return Ok(());
        }
        let logger = py.import("logging")?.call_method1("getLogger", ("chload",))?;
        for (level, line) in lines {
            let method = match level {
                Level::ERROR => "error",
                Level::WARN => "warning",
                Level::INFO => "info",
                _ => "debug",
            };
            logger.call_method1(method, (line,))?;
        }
        Ok(())
    }
}

struct Enqueue;

impl<S: Subscriber> Layer<S> for Enqueue {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(process) = Process::started() else { return };
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        let mut log = lock(&process.log);
        if log.len() == MAX_LOG_LINES {
            log.pop_front();
        }
        log.push_back((*event.metadata().level(), line));
    }
}

/// A value that only the process that made it can see, and that any other leaks.
pub struct ProcessLocal<T> {
    id: u32,
    value: Option<T>,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { id: std::process::id(), value: Some(value) }
    }

    pub fn get(&self) -> Option<&T> {
        if self.is_inherited() { None } else { self.value.as_ref() }
    }

    pub fn take(&mut self) -> Option<T> {
        if self.is_inherited() { None } else { self.value.take() }
    }

    fn is_inherited(&self) -> bool {
        self.id != std::process::id()
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
