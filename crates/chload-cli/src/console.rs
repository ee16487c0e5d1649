//! What the command prints: results on standard output, and everything else on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chload::support::printable;
use chload::{Error, ErrorKind, Monitor, Phase, Report, Result};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::args::OutputArgs;

/// Whether standard output has its one JSON document, as after a `check` that then fails.
static HAS_RESULT: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug)]
pub struct Console {
    pub json: bool,
    quiet: bool,
    shows_progress: bool,
}

impl Console {
    /// Also sends the library's log to standard error.
    pub fn new(output: &OutputArgs) -> Self {
        let level = if output.quiet {
            Level::ERROR
        } else if output.verbose == 0 {
            Level::INFO
        } else {
            Level::DEBUG
        };
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(|| Printable(io::stderr()))
            .without_time()
            .with_target(false)
            .with_level(false);
        let _ = tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("chload", level))
            .try_init();
        Self {
            json: output.json,
            quiet: output.quiet,
            shows_progress: level == Level::INFO && io::stderr().is_terminal(),
        }
    }

    /// Prints a result: `value` under `--json`, else `text`.
    pub fn result(self, value: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json {
            HAS_RESULT.store(true, Ordering::Relaxed);
            return print_json(Stdout, value);
        }
        writeln!(Stdout, "{text}").map_err(unwritable)
    }

    /// Prints a report's warnings and its one-line summary.
    pub fn summary(self, report: &Report) {
        for warning in &report.warnings {
            self.note(format_args!("warning: {warning}"));
        }
        self.note(report);
    }

    /// Prints `value` under `--json`. If that fails it only warns: the work is done, and a failing
    /// exit status would have the caller run it again.
    pub fn json_of_finished_work(self, value: &impl Serialize) {
        if self.json
            && let Err(error) = print_json(io::stdout(), value)
        {
            self.note(format_args!("warning: {error}"));
        }
    }

    pub fn note(self, text: impl Display) {
        if !self.quiet {
            let _ = writeln!(Printable(io::stderr()), "{text}");
        }
    }

    /// Runs `work`, and on a terminal shows what `monitor` says of it.
    pub async fn with_progress<T>(self, monitor: &Monitor, work: impl Future<Output = T>) -> T {
        if !self.shows_progress {
            return work.await;
        }
        let bar = ProgressBar::new_spinner();
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(Duration::from_millis(120), &mut work).await {
                Ok(outcome) => {
                    bar.finish_and_clear();
                    return outcome;
                }
                Err(_) => draw(&bar, monitor),
            }
        }
    }
}

/// Prints the JSON of a failure, unless a result stands in its place.
pub fn print_failure(error: &impl Serialize) {
    #[derive(Serialize)]
    struct Failure<T> {
        error: T,
    }
    if !HAS_RESULT.load(Ordering::Relaxed) {
        let _ = print_json(io::stdout(), &Failure { error });
    }
}

fn print_json(mut out: impl Write, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value).map_err(unwritable)?;
    writeln!(out, "{json}").map_err(unwritable)
}

fn draw(bar: &ProgressBar, monitor: &Monitor) {
    let progress = monitor.progress();
    let template = match (progress.phase, progress.rows_total) {
        (Phase::Staging, Some(_)) => {
            "{spinner} loading [{wide_bar}] {percent}% of {msg} rows, {elapsed}"
        }
        (Phase::Staging, None) => "{spinner} loading, {msg} rows so far, {elapsed}",
        (Phase::Waiting, _) => "{spinner} waiting for another writer, {elapsed}",
        (Phase::Publishing, _) => "{spinner} publishing, {elapsed}",
        _ => "{spinner} planning, {elapsed}",
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style.progress_chars("=> "));
    }
    // Reading and sending are half of the work each.
    let rows = progress.rows_total.unwrap_or(progress.rows_read);
    bar.set_length(rows * 2);
    bar.set_position(progress.rows_read + progress.rows_sent);
    bar.set_message(indicatif::HumanCount(rows).to_string());
    bar.tick();
}

pub fn unwritable(cause: impl Display) -> Error {
    Error::new(ErrorKind::Storage, format!("cannot write the output: {cause}"))
}

/// Keeps the control characters of names and values from a terminal, which would obey them.
struct Printable<W>(W);

impl<W: Write> Write for Printable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for chunk in bytes.utf8_chunks() {
            self.0.write_all(printable(chunk.valid()).as_bytes())?;
            self.0.write_all(chunk.invalid())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Standard output, which is verbatim unless it is a terminal. When its reader closes the pipe, as
/// `head` does, the command ends quietly.
pub struct Stdout;

impl Stdout {
    fn checked<T>(outcome: io::Result<T>) -> io::Result<T> {
        if outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            std::process::exit(0);
        }
        outcome
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if io::stdout().is_terminal() {
            return Printable(io::stdout()).write(bytes);
        }
        Self::checked(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Self::checked(io::stdout().flush())
    }
}
