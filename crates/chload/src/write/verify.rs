//! The third step of a write: checking the staged rows, and the rules that need all of them at once.

use super::planned::Planned;
use super::shard_plan::{ShardPlan, total};
use super::staged_shard::StagedShard;
use super::staging_step::run_all;
use super::{checks, feed};
use crate::base::error::{Error, ErrorKind, RUN_AGAIN, Result, counted};
use crate::base::outcome::Outcome;
use crate::options::{Duplicates, Mode, Outside};
use crate::pipeline::{Places, Tally};
use crate::plan::{Following, Request};
use crate::server::http::Client;
use crate::server::snapshot;
use crate::sql::feed::FeedSql;
use crate::sql::{self, Condition, Statement};

pub(super) async fn verify(
    planned: &Planned,
    mut tally: Tally,
    shards: &mut [StagedShard],
    outcome: &mut Outcome,
) -> Result<()> {
    let Planned { request, monitor, .. } = planned;
    let mut stored = 0;
    for shard in shards.iter_mut() {
        stored += shard.count_staged().await?;
    }
    if request.query.is_some() {
        tally.sent = stored;
    }
    let first = &shards[0];
    let may_be_folded = first.shard.plan.table.engine.collapses();
    if stored > tally.sent || (stored < tally.sent && !may_be_folded) {
        let sent = counted(tally.sent, "row");
        let message = format!("{sent} were sent, but the staging table holds {stored}");
        return Err(Error::new(ErrorKind::Server, message).with_hint(RUN_AGAIN));
    }

    let entry = first.shard.entry_table().sql();
    let client = &first.workspace.client;
    let distinct =
        require_distinct_keys(client, &first.shard, &entry, &tally.places, |query| query);
    monitor.unless_cancelled(distinct).await?;
    add_tally(outcome, tally, &first.shard);
    // Every shard must have the keys before any drops its first staging table.
    for StagedShard { shard, workspace, .. } in shards.iter() {
        run_all(shard.gather_keys(), workspace).await?;
    }
    let StagedShard { shard, workspace, .. } = &shards[0];
    let rows = checks::asserted_rows(shard);
    let keys = shard.keys_table().sql();
    let asserting = checks::require_asserted(&workspace.client, shard, &rows, &keys, |query| query);
    monitor.unless_cancelled(asserting).await?;
    for shard in shards {
        monitor.unless_cancelled(filter_staged(shard, outcome)).await?;
    }
    check_totals(request, outcome)
}

pub(super) fn add_tally(outcome: &mut Outcome, tally: Tally, shard: &ShardPlan) {
    outcome.rows_staged = tally.sent;
    // How many of a feed's rows are written is known only once they are judged.
    if shard.plan.feed.is_none() {
        outcome.rows_written = tally.sent;
    }
    if shard.request.commits == Some(Following::Changes { checks_keys: true }) {
        let entering = tally.sent as i64 - tally.deletes as i64;
        outcome.growth = Some(entering - tally.deletes as i64);
    }
    outcome.rows_outside = tally.outside;
    outcome.rows_rejected = tally.rejected;
    outcome.values_rounded = tally.rounded;
    outcome.values_defaulted = tally.defaulted;
    outcome.warnings.extend(tally.warnings);
}

/// Leaves out what only the server can find: earlier rows of a key, and rows outside a scope that
/// the client cannot compute.
async fn filter_staged(staged: &mut StagedShard, outcome: &mut Outcome) -> Result<()> {
    let StagedShard { shard, workspace, .. } = staged;
    let Some(filter) = shard.filter(&shard.keys_table().sql()) else {
        return Ok(());
    };
    let table = shard.staging_table();
    let rows = total(&staged.staged);
    let shares = snapshot::shares(&workspace.client, &table, None, &filter).await?;
    let kept: u64 = shares.iter().map(|share| share.meeting).sum();
    let left_out = rows.saturating_sub(kept);
    if let Some(scope) = shard.plan.filter()
        && left_out > 0
    {
        if shard.request.options.outside == Outside::Error {
            let example = example_outside(&table.sql(), &scope.column, &filter);
            let value: String = workspace.client.value(&example).await?;
            return Err(outside_scope(left_out, &value, &scope.column));
        }
        outcome.rows_outside += left_out;
    }
    outcome.rows_written -= left_out;

    let steps = shard.filter_staged(rows, kept);
    if !steps.is_empty() {
        run_all(steps, workspace).await?;
        staged.count_staged().await?;
    }
    Ok(())
}

/// The query for the value of `column` in one of `rows` that is not `in_scope`.
pub(super) fn example_outside(rows: &str, column: &str, in_scope: &Condition) -> Statement {
    sql::rows::example(rows, column, &in_scope.negated())
}

pub(super) fn outside_scope(rows: u64, example: &str, column: &str) -> Error {
    let rows = counted(rows, "row");
    Error::data(format!("the input has {rows} outside the scope, such as {example}"))
        .in_column(column)
        .with_hint("widen the scope, or leave such rows out with --outside skip")
}

/// Fails if two of `rows` have one key, where the request forbids that and no version decides. `complete` gives the query
/// anything else that it needs.
pub(super) async fn require_distinct_keys(
    client: &Client,
    shard: &ShardPlan,
    rows: &str,
    places: &Places,
    complete: impl Fn(Statement) -> Statement,
) -> Result<()> {
    if let Some(feed) = FeedSql::of(&shard.plan) {
        feed::require_versions(client, feed, rows, places, &complete).await?;
    }
    let Mode::Upsert { key, duplicates: Duplicates::Error } = &shard.request.mode else {
        return Ok(());
    };
    if let Some(feed) = FeedSql::of(&shard.plan)
        && feed.feed.version.is_some()
    {
        return feed::require_no_conflict(client, feed, rows, places, complete).await;
    }
    let query = complete(sql::rows::duplicate_key(rows, key));
    let Some((value, count)) = client.rows::<(String, u64)>(&query).await?.pop() else {
        return Ok(());
    };
    Err(Error::data(format!("the input has a duplicate key: {value} stands in {count} rows"))
        .in_column(&key.join(", "))
        .with_hint("--duplicates last keeps the last row of each key"))
}

/// Refuses a replace that would only delete, and warns of rows outside its scope.
pub(super) fn check_totals(request: &Request, outcome: &mut Outcome) -> Result<()> {
    let Mode::Replace(scope) = &request.mode else {
        return Ok(());
    };
    let outside = counted(outcome.rows_outside, "row");
    if outcome.rows_written == 0 && !request.options.allow_empty {
        let why = match outcome.rows_outside {
            0 => "the input has no rows".to_owned(),
            _ => format!("none of the input's {outside} is in the scope ({scope})"),
        };
        return Err(Error::data(format!("{why}, so the replace would only delete"))
            .with_hint("if that is meant, add --allow-empty"));
    }
    if outcome.rows_outside > 0 {
        outcome.warnings.push(format!("left out {outside} outside the scope ({scope})"));
    }
    Ok(())
}
