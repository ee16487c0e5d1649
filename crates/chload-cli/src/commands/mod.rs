//! Each command as calls of the library.

mod inspect;
mod job;
mod read;
mod write;

use chload::{Delete, Destination, Error, ErrorKind, Job, Mode, Monitor, Read, Result};

use crate::args::{Command, RowsArgs};
use crate::console::Console;

/// What every command works with.
pub struct Context {
    pub destination: Destination,
    pub console: Console,
    /// Cancelled by Ctrl-C.
    pub monitor: Monitor,
    pub dry_run: bool,
}

pub async fn run(command: &Command, job: Option<Job>, context: &Context) -> Result<()> {
    let no_job = || Error::new(ErrorKind::Config, "no job file is named");
    match command {
        Command::Append { write, load_id } => {
            let mode = load_id.clone().map_or(Mode::Append, Mode::AppendOnce);
            write::write(context, write, mode, write.options()).await
        }
        Command::Replace { write, scope, present, atomic, outside, allow_empty } => {
            let mut options = write.options();
            (options.atomic, options.outside, options.allow_empty) =
                (*atomic, *outside, *allow_empty);
            write::write(context, write, Mode::Replace(scope.scope(*present)?), options).await
        }
        Command::Upsert { write, key, duplicates, atomic } => {
            let mut options = write.options();
            options.atomic = *atomic;
            write::write(
                context,
                write,
                Mode::Upsert { key: key.clone(), duplicates: *duplicates },
                options,
            )
            .await
        }
        Command::Delete(rows) => {
            let delete = Delete::new(rows.table.clone(), rows.scope.scope(false)?)
                .timezone(rows.timezone.clone());
            write::delete(context, delete).await
        }
        Command::Read(args) => context.interruptible(read::read(context, args)).await,
        Command::Count { rows, by } => {
            context.interruptible(read::count(context, rows, by.as_deref())).await
        }
        Command::Sql { query, format, .. } => {
            context.interruptible(inspect::sql(context, query, format.as_deref())).await
        }
        Command::Check { table, .. } => {
            context.interruptible(inspect::check(context, table.as_ref())).await
        }
        Command::Clean { older_than, staging, .. } => {
            context.interruptible(write::clean(context, *older_than, staging.staging())).await
        }
        Command::Run { scope, .. } => job::run(context, job.ok_or_else(no_job)?, scope).await,
        Command::Watch { interval, settle, .. } => {
            job::watch(context, job.ok_or_else(no_job)?, *interval, *settle).await
        }
        Command::Completions { .. } => Ok(()),
    }
}

impl Context {
    /// Runs `work` that can be dropped at any point, until Ctrl-C.
    async fn interruptible(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        tokio::select! {
            outcome = work => outcome,
            () = self.monitor.cancelled() => Err(Error::new(ErrorKind::Cancelled, "cancelled")),
        }
    }
}

impl RowsArgs {
    fn read(&self) -> Result<Read> {
        Ok(Read::new(self.table.clone())
            .scope(self.scope.scope(false)?)
            .timezone(self.timezone.clone()))
    }
}
