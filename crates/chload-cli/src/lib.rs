//! The `chload` command, as a function, so that the binary and the Python package share it.
//! To load tables from Rust, use the `chload` crate.

mod args;
mod commands;
mod console;
mod panics;

use std::ffi::OsString;
use std::io::Write;

use chload::{Destination, Error, ErrorKind, Job, Monitor, Result};

use crate::args::{Command, Invocation};
use crate::commands::Context;
use crate::console::{Console, Stdout};

/// Runs the command line `arguments`, the program's name first, and gives the exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let invocation = match args::parse(arguments) {
        Ok(invocation) => invocation,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let monitor = Monitor::new();
    let verbose = invocation.output.verbose > 0;
    let Err(error) = panics::guard(&monitor, verbose, || execute(invocation, &monitor)) else {
        return 0;
    };
    let _ = writeln!(std::io::stderr(), "error: {error}");
    panics::print_location(&error);
    if error.kind() == ErrorKind::PartialWrite { 3 } else { 1 }
}

fn execute(invocation: Invocation, monitor: &Monitor) -> Result<()> {
    let Invocation { command, output, flags } = invocation;
    if let Command::Completions { shell } = command {
        clap_complete::generate(shell, &mut args::grammar(), "chload", &mut Stdout);
        return Ok(());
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
