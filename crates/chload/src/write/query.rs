//! A query as the input of a write.

use super::shard_plan::ShardPlan;
use crate::base::error::{Error, Result, Retry, shorten};
use crate::convert::InputColumn;
use crate::input::{Input, digest};
use crate::options::BoundSql;
use crate::schema::types::ColumnType;
use crate::schema::user_sql;
use crate::server::http::Client;
use crate::sql;
use crate::sql::query::QuerySql;

/// The name and the type of each column of `query`.
pub(super) async fn columns(
    client: &Client,
    query: &str,
    params: &[(String, String)],
) -> Result<Vec<(String, ColumnType)>> {
    let described: Vec<Vec<String>> = client.rows(&sql::query::describe(query, params)).await?;
    let mut columns = Vec::new();
    for row in &described {
        if let [name, ty, ..] = &row[..] {
            columns.push((name.clone(), ColumnType::parse(ty)));
        }
    }
    Ok(columns)
}

pub(super) async fn open(client: &Client, query: &BoundSql) -> Result<Input> {
    let described = columns(client, &query.text, &query.params).await;
    let described =
        described.map_err(|error| error.reworded(|cause| format!("--query: {cause}")))?;
    Input::of_query(
        described.into_iter().map(|(name, ty)| InputColumn::of_query(&name, ty)).collect(),
    )
}

/// What a load id stands for. It is kept in the ledger, so what goes into it must never change.
pub(super) fn fingerprint(query: &BoundSql) -> String {
    let mut parts = vec![query.text.clone()];
    parts.extend(query.params.iter().map(|(name, value)| format!("{name}={value}")));
    format!("query:{}", digest(parts))
}

/// The query for the history: on one line, short, and without secrets.
pub(super) fn outline(query: &BoundSql) -> String {
    let public = user_sql::without_secrets(&query.text).replace("{user_", "{");
    shorten(&public.split_whitespace().collect::<Vec<_>>().join(" "), 500)
}

/// Runs the query into staging. It is sent once, since nothing would tell a part of its rows from all.
pub(super) async fn stage(client: &Client, shard: &ShardPlan, query: &QuerySql<'_>) -> Result<()> {
    let Err(error) = client.run_once(&query.insert(&shard.entry_table())).await else {
        return Ok(());
    };
    if error.retry() == Retry::Never
        && error.message().contains("a value does not fit")
        && let Err(misfit) = count_checked(client, shard, query).await
    {
        return Err(misfit);
    }
    Err(with_column(error, query))
}

/// Some values fail their cast before their check can tell of them.
fn with_column(error: Error, query: &QuerySql<'_>) -> Error {
    /// The codes for text that does not parse or is too long, a null, and a number out of range.
    const MISFITS: [u32; 10] = [6, 376, 675, 676, 131, 349, 69, 70, 321, 407];
    let (Some(code), Some(column)) =
        (error.code().filter(|code| MISFITS.contains(code)), query.failed_cast(error.message()))
    else {
        return error;
    };
    let cause = error.message().split(": while executing").next().unwrap_or_default();
    Error::data(format!("a value does not fit: {cause}")).with_code(code).in_column(column)
}

/// Gives the number of the result's rows, and fails at a value that does not fit its column.
pub(super) async fn count_checked(
    client: &Client,
    shard: &ShardPlan,
    query: &QuerySql<'_>,
) -> Result<u64> {
    let (rows, misfits): (u64, Vec<(usize, String, String)>) =
        client.row(&query.misfits()).await.map_err(|error| with_column(error, query))?;
    let Some((index, value, file)) = misfits.first() else {
        return Ok(rows);
    };
    let column = &shard.plan.mappings[*index].column;
    let source = if file.is_empty() { "query" } else { "file" };
    let message = match value.as_str() {
        "null" if column.ty.is_nullable() => "a key or a version cannot be null".to_owned(),
        _ => {
            format!("the {source} gives {}, which does not fit {}", shorten(value, 100), column.ty)
        }
    };
    let error = Error::data(message).in_column(&column.name);
    if file.is_empty() {
        return Err(error.with_hint("convert or leave out such values in the query"));
    }
    Err(error
        .in_file(file)
        .with_hint("without --pull, chload converts the values itself, and names the row of any that does not fit"))
}
