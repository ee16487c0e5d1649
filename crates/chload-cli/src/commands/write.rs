//! The commands that change tables.

use std::time::Duration;

use chload::support::{ModeName, ModeOptions, QueryOptions, Spelling, missing_scope};
use chload::{Delete, Result, Source, TableName, Undo, Write, WriteOptions};

use super::context::Context;
use crate::args::{RowsArgs, WriteArgs};

pub async fn write(context: &Context, args: &WriteArgs, mode: ModeName) -> Result<()> {
    let Context { destination, flags, console, monitor, .. } = context;
    let mode = flags.read::<ModeOptions>()?.resolve(mode, context.scope()?, Spelling::Flag)?;
    let source = match flags.read::<QueryOptions>()?.resolve(&flags.scope_options()?) {
        Some(query) => query.into(),
        None => Source::paths(&args.inputs).options(flags.read()?),
    };
    let write = Write::new(args.table.clone(), source)
        .mode(mode)
        .options(flags.write_options()?)
        .monitor(monitor.clone());
    if context.dry_run {
        let dry_run = async { destination.prepare(write).await?.dry_run().await };
        let plan = console.with_progress(monitor, dry_run).await?;
        return console.result(&plan, &plan);
    }
    let report = console.with_progress(monitor, destination.write(write)).await?;
    console.summary(&report);
    console.json_of_finished_work(&report);
    Ok(())
}

pub async fn delete(context: &Context, rows: &RowsArgs) -> Result<()> {
    let Context { destination, console, monitor, .. } = context;
    let scope = context.scope()?.ok_or_else(|| missing_scope("delete", Spelling::Flag))?;
    let options: WriteOptions = context.flags.read()?;
    let delete = Delete::new(rows.table.clone(), scope)
        .timezone(rows.timezone.clone())
        .views(options.views)
        .keep_old(options.keep_old)
        .no_history(options.no_history);
    if context.dry_run {
        let plan = destination.plan_delete(&delete).await?;
        return console.result(&plan, &plan);
    }
    let delete = delete.monitor(monitor.clone());
    let report = console.with_progress(monitor, destination.delete(&delete)).await?;
    console.summary(&report);
    console.json_of_finished_work(&report);
    Ok(())
}

pub async fn undo(context: &Context, table: &TableName, load: Option<String>) -> Result<()> {
    let Context { destination, console, monitor, .. } = context;
    let undo = Undo::new(table.clone()).load(load).monitor(monitor.clone());
    if context.dry_run {
        let plan = destination.plan_undo(&undo).await?;
        return console.result(&plan, &plan);
    }
    let report = console.with_progress(monitor, destination.undo(&undo)).await?;
    console.summary(&report);
    console.json_of_finished_work(&report);
    Ok(())
}

pub async fn clean(context: &Context, older_than: Duration) -> Result<()> {
    let Context { destination, console, dry_run, .. } = context;
    let mut cleaned = if *dry_run {
        destination.plan_clean(older_than).await?
    } else {
        destination.clean(older_than).await?
    };
    if let Some(staging) = context.flags.write_options()?.staging {
        cleaned.removed.extend(destination.clean_staging(&staging, *dry_run).await?);
    }

    let removed = if *dry_run { "would remove" } else { "removed" };
    for table in &cleaned.removed {
        console.note(format_args!("{removed} {table}"));
    }
    let finished = if *dry_run { "would finish" } else { "finished" };
    for table in &cleaned.finished {
        console.note(format_args!("{finished} an append to {table}"));
    }
    if cleaned.removed.is_empty() && cleaned.finished.is_empty() {
        console.note("nothing to clean");
    }
    if cleaned.spared > 0 {
        console.note(format_args!("live or recent loads left alone: {}", cleaned.spared));
    }
    console.json_of_finished_work(&cleaned);
    Ok(())
}
