//! The commands that take a job file.

use std::time::Duration;

use chload::{Error, Job, Report, Result, Watch};

use super::context::Context;
use crate::panics;

pub async fn run(context: &Context, job: Job) -> Result<()> {
    let Context { destination, console, monitor, .. } = context;
    let mut job = with_flags(context, job)?;
    if let Some(scope) = context.scope()? {
        job = job.scope(&scope);
    }
    for (name, value) in context.flags.scope_options()?.params {
        job = job.param(name, value);
    }
    if context.dry_run {
        return dry_run(context, &job).await;
    }
    let early = job.backfill_warnings();
    for warning in &early {
        console.note(format_args!("warning: {warning}"));
    }
    let reports = console.with_progress(monitor, job.run(destination, monitor)).await?;
    for mut report in reports.iter().cloned() {
        report.warnings.retain(|warning| !early.contains(warning));
        console.summary(&report);
    }
    console.json_of_finished_work(&reports);
    Ok(())
}

pub async fn watch(
    context: &Context,
    job: Job,
    interval: Duration,
    settle: Duration,
) -> Result<()> {
    let job = with_flags(context, job)?;
    if context.dry_run {
        return dry_run(context, &job).await;
    }
    let console = context.console;
    let mut subscribers = Vec::new();
    for subscriber in job.subscribers()? {
        subscribers.push((context.destination.clone(), subscriber));
    }
    // The library logs each run and each failure, so little is left to print.
    let print = move |outcome: Result<&[Report], &Error>| match outcome {
        Ok(reports) => {
            for report in reports {
                console.json_of_finished_work(report);
            }
        }
        Err(error) => panics::print_location(error),
    };
    let watch = Watch::new(context.monitor.clone()).interval(interval).settle(settle).on_run(print);
    console.note("watching; Ctrl-C or SIGTERM stops");
    watch.run(&subscribers).await
}

/// `job` with flags such as `--memory` in place of its tables' own keys.
fn with_flags(context: &Context, job: Job) -> Result<Job> {
    job.try_options(|options| context.flags.apply(options))
}

async fn dry_run(context: &Context, job: &Job) -> Result<()> {
    let plans = job.dry_run(&context.destination, &context.monitor).await?;
    let texts: Vec<String> = plans.iter().map(ToString::to_string).collect();
    context.console.result(&plans, texts.join("\n\n"))
}
