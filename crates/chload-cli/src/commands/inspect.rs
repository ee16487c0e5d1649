//! The commands that look at a server.

use std::io::{IsTerminal, Write};

use chload::{Error, ErrorKind, Result, TableName};

use super::context::Context;
use crate::console::{Stdout, unwritable};

pub async fn check(context: &Context, table: Option<&TableName>) -> Result<()> {
    let check = context.destination.check(table).await?;
    let mut lines = vec![
        format!("server     {} (ClickHouse {}, {})", check.url, check.version, check.timezone),
        format!("user       {}", check.user),
        format!("databases  {}", check.databases.join(", ")),
    ];
    if let Some(table) = &check.table {
        let state = if check.exists == Some(true) {
            "exists"
        } else {
            "would be created, unless it is hidden from this user"
        };
        lines.push(format!("table      {table} ({state})"));
        lines.push(match &check.missing_grants {
            Some(grant) => {
                format!("grants     some are missing; as an administrator, run:\n\n{grant};")
            }
            None if check.grants_known == Some(false) => {
                "grants     unknown: this version of ClickHouse cannot check them".to_owned()
            }
            None => "grants     none is missing".to_owned(),
        });
    }
    context.console.result(&check, lines.join("\n"))?;
    if check.missing_grants.is_some() {
        return Err(Error::new(ErrorKind::Access, "the user lacks grants"));
    }
    Ok(())
}

pub async fn history(context: &Context, table: Option<&TableName>) -> Result<()> {
    let entries = context.destination.history(table).await?;
    let lines: Vec<String> = entries.iter().map(ToString::to_string).collect();
    let text =
        if lines.is_empty() { "no writes are on record".to_owned() } else { lines.join("\n") };
    context.console.result(&entries, text)
}

pub async fn sql(context: &Context, query: &str, format: Option<&str>) -> Result<()> {
    if context.dry_run {
        return context.console.result(&serde_json::json!({ "sql": [query] }), query);
    }
    let format = match format {
        Some("jsonl") => "JSONEachRow",
        Some("csv") => "CSVWithNames",
        Some(format) => format,
        None if context.console.json => "JSONEachRow",
        None if std::io::stdout().is_terminal() => "PrettyCompact",
        None => "TSV",
    };
    let mut output = context.destination.sql(query, format).await?;
    while let Some(bytes) = output.next().await? {
        Stdout.write_all(&bytes).map_err(unwritable)?;
    }
    Stdout.flush().map_err(unwritable)
}
