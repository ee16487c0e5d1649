//! The `chload` command, as a function, so that the binary and the Python package share it.
//! To load tables from Rust, use the `chload` crate.

mod args;
mod commands;
mod console;
mod panics;

use std::ffi::OsString;
use std::io::Write;

use chload::support::job_schema;
use chload::{Destination, Error, ErrorKind, Job, Monitor, Result};

use crate::args::{Command, Invocation};
use crate::commands::Context;
use crate::console::{Console, Stdout, unwritable};

/// Runs the command line `arguments`, the program's name first, and gives the exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    let invocation = match args::parse(&arguments) {
        Ok(invocation) => invocation,
        Err(usage) => {
            let _ = usage.print();
            if !usage.use_stderr() {
                return 0;
            }
            if arguments.iter().any(|argument| argument == "--json") {
                console::print_failure(&args::usage_as_json(&usage));
            }
            return 2;
        }
    };
    let monitor = Monitor::new();
    let verbose = invocation.output.verbose > 0;
    let json = invocation.output.json;
    let Err(error) = panics::guard(&monitor, verbose, || execute(invocation, &monitor)) else {
        return 0;
    };
    let _ = writeln!(std::io::stderr(), "error: {error}");
    panics::print_location(&error);
    if json {
        console::print_failure(&error);
    }
    if error.kind() == ErrorKind::PartialWrite { 3 } else { 1 }
}

fn execute(invocation: Invocation, monitor: &Monitor) -> Result<()> {
    let Invocation { command, output, flags } = invocation;
    if let Command::Completions { shell } = command {
        clap_complete::generate(shell, &mut args::grammar(), "chload", &mut Stdout);
        return Ok(());
    }
    if let Command::JobSchema = command {
        return writeln!(Stdout, "{:#}", job_schema()).map_err(unwritable);
    }
    let console = Console::new(&output);
    let job = command.job().map(Job::load).transpose()?;
    let (connection, _local_server) = commands::connect(&flags.read()?, job.as_ref())?;
    let context = Context {
        destination: Destination::new(connection)?,
        flags,
        console,
        monitor: monitor.clone(),
        dry_run: output.dry_run,
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name(panics::RUNTIME_THREAD)
        .enable_all()
        .build()
        .map_err(|cause| Error::new(ErrorKind::Storage, format!("cannot start: {cause}")))?;
    runtime.spawn(cancel_on_signals(context.monitor.clone(), console));
    let outcome = runtime.block_on(commands::run(&command, job, &context));
    runtime.shutdown_background();
    outcome
}

/// The first Ctrl-C or SIGTERM lets the work clean up. The second ends the process where it is.
async fn cancel_on_signals(monitor: Monitor, console: Console) -> std::io::Result<()> {
    signal().await?;
    console.note("stopping; a second Ctrl-C ends it without cleaning up");
    monitor.cancel();
    signal().await?;
    let _ = writeln!(
        std::io::stderr(),
        "error: ended at once, so the outcome is unknown\n  hint: run `chload clean`"
    );
    std::process::exit(3)
}

async fn signal() -> std::io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            interrupt = tokio::signal::ctrl_c() => interrupt,
            _ = terminate.recv() => Ok(()),
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}
