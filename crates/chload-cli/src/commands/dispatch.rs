//! From a command to the function that runs it.

use chload::support::{ModeName, bug};
use chload::{Job, Result};

use super::context::Context;
use super::{inspect, job, read, write};
use crate::args::Command;

/// Runs `command`. `job` is the file that it names, if it names one.
pub async fn run(command: &Command, job: Option<Job>, context: &Context) -> Result<()> {
    let loaded = || job.ok_or_else(|| bug("the job file was not read"));
    match command {
        Command::Append(args) => write::write(context, args, ModeName::Append).await,
        Command::Replace(args) => write::write(context, args, ModeName::Replace).await,
        Command::Upsert(args) => write::write(context, args, ModeName::Upsert).await,
        Command::Delete(rows) => write::delete(context, rows).await,
        Command::Undo { table, load } => write::undo(context, table, load.clone()).await,
        Command::History { table } => {
            context.interruptible(inspect::history(context, table.as_ref())).await
        }
        Command::Read(args) => context.interruptible(read::read(context, args)).await,
        Command::Count { rows, by } => {
            context.interruptible(read::count(context, rows, by.as_deref())).await
        }
        Command::Sql { query, format } => {
            context.interruptible(inspect::sql(context, query, format.as_deref())).await
        }
        Command::Check { table } => {
            context.interruptible(inspect::check(context, table.as_ref())).await
        }
        Command::Clean { older_than } => {
            context.interruptible(write::clean(context, *older_than)).await
        }
        Command::Run { only, .. } => job::run(context, loaded()?.only(only)?).await,
        Command::Watch { interval, settle, .. } => {
            job::watch(context, loaded()?, *interval, *settle).await
        }
        Command::Completions { .. } | Command::JobSchema => Ok(()),
    }
}
