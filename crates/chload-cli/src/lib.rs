//! The `chload` command, as a function, so that the binary and the Python package share it.
//! To load tables from Rust, use the `chload` crate.

mod args;
mod commands;
mod console;

use std::ffi::OsString;
use std::io::Write;

use chload::{Destination, Error, ErrorKind, Job, Monitor, Result};
use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command, Common};
use crate::commands::Context;
use crate::console::{Console, Stdout};

/// Runs the command line `arguments`, the program's name first, and gives the exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let command = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    if let Command::Completions { shell } = command {
        clap_complete::generate(shell, &mut Cli::command(), "chload", &mut Stdout);
    }
    let Some(Err(error)) = command.common().map(|common| execute(&command, common)) else {
        return 0;
    };
    let _ = writeln!(std::io::stderr(), "error: {error}");
    if error.kind() == ErrorKind::PartialWrite { 3 } else { 1 }
}

fn execute(command: &Command, common: &Common) -> Result<()> {
    let console = Console::new(common);
    if common.verbose == 0 {
        // The library turns a decoder's panic on a damaged file into an error, which says it all.
        let default = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().name() == Some("main") {
                default(panic);
            }
        }));
    }
    let job = command.job().map(Job::load).transpose()?;
    let (connection, _server) = common.connection.connect(job.as_ref())?;
    let job = job.map(|job| job.options(|options| common.resources.apply(options)));
    let context = Context {
        destination: Destination::new(connection)?,
        console,
        monitor: Monitor::new(),
        dry_run: common.dry_run,
    };
    let failed = |cause| Error::new(ErrorKind::Storage, format!("cannot start: {cause}"));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .map_err(failed)?;
    runtime.spawn(cancel_on_signals(context.monitor.clone(), console));
    let outcome = runtime.block_on(commands::run(command, job, &context));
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
