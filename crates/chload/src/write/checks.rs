//! The checks on a whole input: the user's assertions, and the days that a bare `--present` wipes.

use super::shard_plan::ShardPlan;
use crate::base::error::{Error, Result, counted, shorten};
use crate::schema::lex::{self, Token};
use crate::schema::name::quote;
use crate::server::http::{Client, code};
use crate::sql::{self, Condition, Statement};

/// How many of the rows that fail an assertion are shown.
const EXAMPLES: usize = 3;

/// Fails unless each assertion holds for those of `rows` that are to be written. `keys` is as for
/// [`ShardPlan::filter`], and `complete` gives a query anything else that it needs.
pub(super) async fn require_asserted(
    client: &Client,
    shard: &ShardPlan,
    rows: &str,
    keys: &str,
    complete: impl Fn(Statement) -> Statement,
) -> Result<()> {
    let filter = shard.filter(keys);
    let rows = sql::checks::written(rows, filter.as_ref(), shard.plan.feed.is_some());
    let complete = |query: Statement| complete(query.filtered(filter.as_ref()));
    for assertion in &shard.request.options.asserts {
        let failure = find_failure(client, shard, &rows, assertion, &complete).await;
        let named = |text: &str| format!("--assert '{assertion}' {text}");
        match failure {
            Ok(None) => {}
            Ok(Some(how)) => return Err(Error::data(named(&how))),
            Err(error) => {
                return Err(error.reworded(|cause| named(&format!("cannot be checked: {cause}"))));
            }
        }
    }
    Ok(())
}

/// How `assertion` fails, in words.
async fn find_failure(
    client: &Client,
    shard: &ShardPlan,
    rows: &str,
    assertion: &str,
    complete: impl Fn(Statement) -> Statement,
) -> Result<Option<String>> {
    let counting = complete(sql::checks::count_failing(rows, assertion));
    let (failing, total) = match client.row::<(u64, u64)>(&counting).await {
        Err(error) if error.code() == Some(code::ILLEGAL_AGGREGATION) => {
            let figure = left_of_comparison(assertion).unwrap_or(assertion);
            let query = complete(sql::checks::aggregate(rows, assertion, figure));
            let (fails, value): (u8, String) = client.row(&query).await?;
            return Ok(if fails == 1 { Some(format!("fails: {figure} is {value}")) } else { None });
        }
        counts => counts?,
    };
    if failing == 0 {
        return Ok(None);
    }
    let query =
        complete(sql::checks::failing(rows, assertion, &shown_columns(shard, assertion), EXAMPLES));
    let mut how = format!("fails for {failing} of {}, such as:", counted(total, "row"));
    for row in client.column::<String>(&query).await? {
        how += &format!("\n    {}", shorten(&row, 300));
    }
    Ok(Some(how))
}

/// The columns by which a person can find a row that fails `assertion`: its own, and the input's first.
pub(super) fn shown_columns<'a>(shard: &'a ShardPlan, assertion: &str) -> Vec<&'a str> {
    let plan = &shard.plan;
    let mut columns = plan.table.columns_in(assertion);
    for mapping in plan.mappings.iter().take(6) {
        if !columns.contains(&&mapping.column) {
            columns.push(&mapping.column);
        }
    }
    columns.into_iter().map(|column| column.name.as_str()).collect()
}

/// The `a` of `a > b`.
fn left_of_comparison(sql: &str) -> Option<&str> {
    let mut outer = lex::lex(sql)?;
    outer.retain(|lexeme| lexeme.depth == 0);
    let is_word = |token: &Token, word: &str| {
        token.identifier().is_some_and(|found| found.eq_ignore_ascii_case(word))
    };
    let comparison = outer.iter().position(|lexeme| {
        matches!(lexeme.token, Token::Symbol('<' | '>' | '=' | '!'))
            || is_word(&lexeme.token, "BETWEEN")
    })?;
    let is_nested = |token: &Token| is_word(token, "CASE") || is_word(token, "NOT");
    if outer[..comparison].iter().any(|lexeme| is_nested(&lexeme.token)) {
        return None;
    }
    Some(sql[..outer[comparison].span.start].trim())
}

/// The SQL for the staged rows with every column that an assertion names. A numbered table has only
/// those of the input.
pub(super) fn asserted_rows(shard: &ShardPlan) -> String {
    let plan = &shard.plan;
    let mut expressions = shard.request.options.asserts.clone();
    expressions.extend(plan.filter().map(|filter| filter.sql.clone()));
    let mut items = Vec::new();
    for column in plan.table.columns_in(&expressions.join(", ")) {
        let is_staged =
            plan.mapping(&column.name).is_some() || plan.computed_version() == Some(column);
        if plan.numbers_rows && !is_staged {
            items.push(sql::rows::computed(column));
        } else if !plan.numbers_rows && !column.is_insertable() {
            // `*` leaves it out.
            items.push(quote(&column.name));
        }
    }
    sql::rows::extended(&shard.entry_table().sql(), &items)
}

/// The warning for a write that replaces whole months or years, if `input` lacks days that have rows.
pub(super) async fn wiped_days(
    client: &Client,
    shard: &ShardPlan,
    input: &str,
    complete: impl Fn(Statement) -> Statement,
) -> Result<Option<String>> {
    let plan = &shard.plan;
    let in_scope = plan.scope_before().and_then(|scope| Condition::against(&scope, input));
    let (Some(day), Some(in_scope)) = (&plan.day, in_scope) else {
        return Ok(None);
    };
    let query = complete(sql::checks::missing_days(&plan.table.id, &in_scope, day, input));
    let (days, rows, first): (u64, u64, u32) = client.row(&query).await?;
    if days == 0 {
        return Ok(None);
    }
    Ok(Some(format!(
        "--present takes whole partitions, so it removes {} of {} that the input lacks, from {:04}-{:02}-{:02} on; --present=day would keep them",
        counted(rows, "row"),
        counted(days, "day"),
        first / 10_000,
        first / 100 % 100,
        first % 100
    )))
}
