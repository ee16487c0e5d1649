//! The commands that change tables.

use std::time::Duration;

use chload::{Delete, Mode, Result, Staging, Write, WriteOptions};

use super::Context;
use crate::args::WriteArgs;

pub async fn write(
    context: &Context,
    args: &WriteArgs,
    mode: Mode,
    options: WriteOptions,
) -> Result<()> {
    let Context { destination, console, monitor, .. } = context;
    let write = Write::new(args.table.clone(), args.source())
        .mode(mode)
        .options(options)
        .monitor(monitor.clone());
    if context.dry_run {
        let plan = console
            .with_progress(monitor, async { destination.prepare(write).await?.dry_run().await })
            .await?;
        return console.result(&plan, &plan);
    }
    let report = console.with_progress(monitor, destination.write(write)).await?;
    console.reports(std::slice::from_ref(&report), &report);
    Ok(())
}

pub async fn delete(context: &Context, delete: Delete) -> Result<()> {
    let Context { destination, console, monitor, .. } = context;
    if context.dry_run {
        let plan = destination.plan_delete(&delete).await?;
        return console.result(&plan, &plan);
    }
    let report = console
        .with_progress(monitor, destination.delete(&delete.monitor(monitor.clone())))
        .await?;
    console.reports(std::slice::from_ref(&report), &report);
    Ok(())
}

pub async fn clean(
    context: &Context,
    older_than: Duration,
    staging: Option<Staging>,
) -> Result<()> {
    let Context { destination, console, .. } = context;
    let (mut cleaned, removed, finished) = match context.dry_run {
        true => (destination.plan_clean(older_than).await?, "would remove", "would finish"),
        false => (destination.clean(older_than).await?, "removed", "finished"),
    };
    if let Some(staging) = &staging {
        cleaned.removed.extend(destination.clean_staging(staging, context.dry_run).await?);
    }
    cleaned.removed.iter().for_each(|table| console.note(format_args!("{removed} {table}")));
    cleaned
        .finished
        .iter()
        .for_each(|table| console.note(format_args!("{finished} an append to {table}")));
    if cleaned.removed.is_empty() && cleaned.finished.is_empty() {
        console.note("nothing to clean");
    }
    if cleaned.spared > 0 {
        console.note(format_args!("live or recent loads left alone: {}", cleaned.spared));
    }
    console.reports(&[], &cleaned);
    Ok(())
}
