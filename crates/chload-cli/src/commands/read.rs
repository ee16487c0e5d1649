//! The commands that give rows back.

use std::io::{IsTerminal, Write};
use std::path::Path;

use chload::{Error, ErrorKind, Format, Read, Reader, Result};
use serde_json::json;

use super::context::Context;
use crate::args::{ReadArgs, RowsArgs};
use crate::console::{Stdout, unwritable};

/// The most rows of the table on a terminal.
const SHOWN: usize = 100;

pub async fn read(context: &Context, args: &ReadArgs) -> Result<()> {
    let output = args.output.as_deref().filter(|path| !is_standard_output(path));
    let mut format = args.format.or(output.and_then(Format::of_packed));
    if format.is_none() && context.console.json {
        format = Some(Format::Jsonl);
    }
    let on_terminal = output.is_none() && std::io::stdout().is_terminal();
    if on_terminal && matches!(format, Some(Format::Parquet | Format::Arrow | Format::Xlsx)) {
        return Err(Error::new(ErrorKind::Config, "this format is not for a terminal")
            .with_hint("name a file with -o"));
    }
    let extension = output.and_then(Path::extension);
    if format.is_none() && extension.is_some_and(|extension| extension != "txt") {
        return Err(Error::new(ErrorKind::Config, "the output's extension names no format")
            .with_hint("name it with --format"));
    }
    let read = rows_in_scope(context, &args.rows)?.columns(&args.columns).binary(&args.binary);
    if context.dry_run {
        return count(context, &args.rows, None).await;
    }
    let reader = context.destination.read(&read).await?;
    match (output, format) {
        (None, None) if on_terminal => show(context, reader).await,
        (None, format) => reader.write_to(Stdout, format.unwrap_or(Format::Csv)).await.map(drop),
        (Some(path), format) => {
            let rows = reader.save(path, format.unwrap_or(Format::Csv)).await?;
            context.console.note(format_args!("wrote {rows} rows to {}", path.display()));
            context.console.json_of_finished_work(&json!({ "rows": rows, "output": path }));
            Ok(())
        }
    }
}

/// A terminal is written to in one way, whatever it is called.
fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || (path == Path::new("/dev/stdout") && std::io::stdout().is_terminal())
}

/// The rows in the scope that the flags give. Without one, a read is about the whole table.
fn rows_in_scope(context: &Context, rows: &RowsArgs) -> Result<Read> {
    let mut read = Read::new(rows.table.clone()).timezone(rows.timezone.clone());
    if let Some(scope) = context.scope()? {
        read = read.scope(scope);
    }
    Ok(read)
}

/// Prints the first rows as a table.
async fn show(context: &Context, mut reader: Reader) -> Result<()> {
    let mut rows = Vec::new();
    while rows.len() <= SHOWN
        && let Some(batch) = reader.next().await?
    {
        rows.extend(chload::support::cells(&batch.slice(0, batch.num_rows().min(SHOWN + 1)))?);
    }
    let is_cut = rows.len() > SHOWN;
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::UTF8_FULL_CONDENSED);
    table.set_header(
        reader.schema().fields().iter().map(|field| chload::support::printable(field.name())),
    );
    for row in rows.into_iter().take(SHOWN) {
        table.add_row(row.into_iter().map(|cell| cell.unwrap_or_else(|| "NULL".to_owned())));
    }
    writeln!(Stdout, "{table}").map_err(unwritable)?;
    if is_cut {
        context
            .console
            .note(format_args!("these are the first {SHOWN} rows; -o FILE or --format gives all"));
    }
    Ok(())
}

pub async fn count(context: &Context, rows: &RowsArgs, by: Option<&str>) -> Result<()> {
    let Context { destination, console, .. } = context;
    let read = rows_in_scope(context, rows)?;
    let Some(by) = by else {
        let count = destination.count(&read).await?;
        return console.result(&json!({ "rows": count }), count);
    };
    let counts = destination.count_by(&read, by).await?;
    let mut lines = Vec::new();
    let mut groups = Vec::new();
    for (value, count) in &counts {
        lines.push(format!("{}\t{count}", value.as_deref().unwrap_or("NULL")));
        groups.push(json!({ "value": value, "rows": count }));
    }
    let total: u64 = counts.iter().map(|(_, count)| count).sum();
    console.result(&json!({ "rows": total, "by": by, "groups": groups }), lines.join("\n"))
}
