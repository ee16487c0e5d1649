//! The commands that give rows back.

use std::io::{BufWriter, IsTerminal, Seek, Write};
use std::path::Path;

use chload::{Error, ErrorKind, Exporter, Format, Reader, Result};
use serde_json::json;

use super::Context;
use crate::args::{ReadArgs, RowsArgs};
use crate::console::{Stdout, unwritable};

/// The most rows of the table on a terminal.
const SHOWN: usize = 100;

pub async fn read(context: &Context, args: &ReadArgs) -> Result<()> {
    let output = args.output.as_deref().filter(|path| *path != Path::new("-"));
    let format = args
        .format
        .or(output.and_then(Format::of_path))
        .or(context.console.json.then_some(Format::Jsonl));
    let on_terminal = output.is_none() && std::io::stdout().is_terminal();
    if on_terminal && matches!(format, Some(Format::Parquet | Format::Arrow)) {
        return Err(Error::new(ErrorKind::Config, "this format is not for a terminal")
            .with_hint("name a file with -o"));
    }
    if output.is_some_and(|path| {
        format.is_none() && path.extension().is_some_and(|extension| extension != "txt")
    }) {
        return Err(Error::new(ErrorKind::Config, "the output's extension names no format")
            .with_hint("name it with --format"));
    }
    let read = args.rows.read()?.columns(&args.columns).binary(&args.binary);
    if context.dry_run {
        return count(context, &args.rows, None).await;
    }
    let reader = context.destination.read(&read).await?;
    match (output, format) {
        (None, None) if on_terminal => show(context, reader).await,
        (None, format) => export(reader, BufWriter::new(Stdout), format, true).await.map(drop),
        (Some(path), format) => {
            let rows = save(reader, path, format).await?;
            context.console.note(format_args!("wrote {rows} rows to {}", path.display()));
            context.console.reports(&[], &json!({ "rows": rows, "output": path }));
            Ok(())
        }
    }
}

/// The file gets its name only when it is whole.
async fn save(reader: Reader, path: &Path, format: Option<Format>) -> Result<u64> {
    let unwritable =
        |cause: std::io::Error| unwritable(format_args!("{}: {cause}", path.display()));
    let stream = path.extension().is_some_and(|extension| extension == "arrows");
    if chload::is_bucket_url(path) {
        let mut file = tempfile::tempfile().map_err(unwritable)?;
        let rows = export(reader, BufWriter::new(&file), format, stream).await?;
        file.rewind().map_err(unwritable)?;
        return chload::upload(file, &path.to_string_lossy()).await.map(|()| rows);
    }
    if path.exists() && !path.is_file() {
        let device = std::fs::File::create(path).map_err(unwritable)?;
        return export(reader, BufWriter::new(device), format, true).await;
    }
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let partial = tempfile::Builder::new()
        .prefix(".chload-")
        .make_in(folder, |path| std::fs::File::create_new(path));
    let partial = partial.map_err(unwritable)?;
    let rows = export(reader, BufWriter::new(partial.as_file()), format, stream).await?;
    partial.persist(path).map_err(|failed| unwritable(failed.error))?;
    Ok(rows)
}

async fn export(
    mut reader: Reader,
    out: impl Write + Send,
    format: Option<Format>,
    stream: bool,
) -> Result<u64> {
    let mut exporter = Exporter::new(out, &reader.schema(), format.unwrap_or(Format::Csv), stream)?;
    let mut rows = 0;
    while let Some(batch) = reader.next().await? {
        rows += batch.num_rows() as u64;
        exporter.write(&batch)?;
    }
    exporter.finish().map(|_| rows)
}

async fn show(context: &Context, mut reader: Reader) -> Result<()> {
    let mut rows = Vec::new();
    while rows.len() <= SHOWN
        && let Some(batch) = reader.next().await?
    {
        rows.extend(chload::cells(&batch.slice(0, batch.num_rows().min(SHOWN + 1)))?);
    }
    let is_cut = rows.len() > SHOWN;
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::UTF8_FULL_CONDENSED);
    table.set_header(reader.schema().fields().iter().map(|field| field.name()));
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
    let Some(by) = by else {
        let count = destination.count(&rows.read()?).await?;
        return console.result(&json!({ "rows": count }), count);
    };
    let counts = destination.count_by(&rows.read()?, by).await?;
    let lines = counts
        .iter()
        .map(|(value, count)| format!("{}\t{count}", value.as_deref().unwrap_or("NULL")));
    let groups: Vec<_> =
        counts.iter().map(|(value, count)| json!({ "value": value, "rows": count })).collect();
    let total: u64 = counts.iter().map(|(_, count)| count).sum();
    console.result(
        &json!({ "rows": total, "by": by, "groups": groups }),
        lines.collect::<Vec<_>>().join("\n"),
    )
}
