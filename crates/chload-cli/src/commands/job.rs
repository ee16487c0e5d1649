//! The commands that take a job file.

use std::time::Duration;

use chload::{Job, Result, Watch};

use super::Context;
use crate::args::ScopeArgs;

pub async fn run(context: &Context, mut job: Job, scope: &ScopeArgs) -> Result<()> {
    let Context { destination, console, monitor, .. } = context;
    if scope.is_given() {
        job = job.scope(&scope.scope(false)?);
    }
    if context.dry_run {
        return dry_run(context, &job).await;
    }
    let reports = console.with_progress(monitor, job.run(destination, monitor)).await?;
    console.reports(&reports, &reports);
    Ok(())
}

async fn dry_run(context: &Context, job: &Job) -> Result<()> {
    let plans = job.dry_run(&context.destination, &context.monitor).await?;
    context
        .console
        .result(&plans, plans.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"))
}

pub async fn watch(
    context: &Context,
    job: Job,
    interval: Duration,
    settle: Duration,
) -> Result<()> {
    if context.dry_run {
        return dry_run(context, &job).await;
    }
    let console = context.console;
    let subscribers: Vec<_> =
        job.subscribers()?.into_iter().map(|each| (context.destination.clone(), each)).collect();
    // The library logs each run, so only the JSON is left to print.
    let watch = Watch::new(context.monitor.clone()).interval(interval).settle(settle).on_run(
        move |outcome| {
            outcome.into_iter().flatten().for_each(|report| console.reports(&[], report));
        },
    );
    console.note("watching; Ctrl-C or SIGTERM stops");
    watch.run(&subscribers).await
}
