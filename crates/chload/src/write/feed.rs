//! Applying a feed of changes: checking its input, judging it against the target, and ordering the swaps.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::shard_plan::ShardPlan;
use super::staging_step::run_all;
use crate::base::error::{Error, Result, brief, counted};
use crate::base::outcome::Outcome;
use crate::coordinate::{Role, Workspace};
use crate::options::scope::Resolved;
use crate::pipeline::Places;
use crate::plan::TablePlan;
use crate::server::http::Client;
use crate::sql::feed::FeedSql;
use crate::sql::{self, Statement};

/// What the verdicts on one shard come to. It is a row of [`FeedSql::totals`].
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Totals {
    pub written: u64,
    /// The written rows that keep values of old ones.
    pub completed: u64,
    pub updated: u64,
    pub deleted: u64,
    /// The keys whose change goes to another shard, but depends on a row of this one.
    pub stranded: u64,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.written += other.written;
        self.completed += other.completed;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }

    pub fn describe(self, plan: &TablePlan, outcome: &mut Outcome) {
        outcome.rows_written += self.written;
        outcome.rows_updated += self.updated;
        outcome.rows_deleted += self.deleted;

        let is_partial = plan.feed.as_ref().is_some_and(|feed| feed.is_partial);
        let mut zeroed = plan.table.columns.iter().collect::<Vec<_>>();
        zeroed.retain(|column| {
            plan.mapping(&column.name).is_none()
                && column.computed.is_none()
                && !column.ty.is_nullable()
        });
        if is_partial && self.written > self.completed && !zeroed.is_empty() {
            let keys = counted(self.written - self.completed, "new key");
            let names = brief(zeroed.iter().map(|column| format!("`{}`", column.name)));
            outcome.warnings.push(format!(
                "{keys} had no values to keep, and got zero or empty ones in {names}"
            ));
        }
    }
}

/// Fails if one of `rows` has a version that cannot be compared.
pub(super) async fn require_versions(
    client: &Client,
    feed: FeedSql<'_>,
    rows: &str,
    places: &Places,
    complete: impl FnOnce(Statement) -> Statement,
) -> Result<()> {
    let Some(query) = feed.nan_version(rows) else {
        return Ok(());
    };
    match client.rows(&complete(query)).await?.pop() {
        Some((ordinal, position)) => {
            Err(Error::data("a version cannot be NaN").at(places.locate(ordinal, position)))
        }
        None => Ok(()),
    }
}

/// Fails if two of `rows` differ though they have one key and version. `complete` gives the query
/// anything else that it needs.
pub(super) async fn require_no_conflict(
    client: &Client,
    feed: FeedSql<'_>,
    rows: &str,
    places: &Places,
    complete: impl FnOnce(Statement) -> Statement,
) -> Result<()> {
    let query = complete(feed.conflict(rows));
    let Some((rows, key, version)) =
        client.rows::<([[u64; 2]; 2], String, String)>(&query).await?.pop()
    else {
        return Ok(());
    };
    let [earlier, later] = rows.map(|[ordinal, position]| places.locate(ordinal, position));
    let message = format!(
        "the key {key} has the version {version} here and in {earlier}, but the two rows differ"
    );
    Err(Error::data(message)
        .at(later)
        .with_hint("--duplicates last lets the later of such rows win"))
}

/// Judges the staged changes against the target, and leaves in staging the rows that are to be written.
pub(super) async fn apply(shard: &mut ShardPlan, workspace: &Workspace) -> Result<Totals> {
    let Some(feed) = FeedSql::of(&shard.plan) else {
        return Ok(Totals::default());
    };
    run_all(shard.judge(), workspace).await?;
    let verdicts = workspace.table(Role::Verdicts).sql();
    let totals: Totals = workspace.client.row(&feed.totals(&verdicts)).await?;
    if totals.stranded > 0 {
        let keys = counted(totals.stranded, "key");
        let message = format!(
            "the changes of {keys} go to another shard than the rows that have their versions or their other values"
        );
        return Err(Error::config(message)
            .with_hint("a table that takes such a feed must be sharded by the columns of --key"));
    }
    run_all(shard.apply_verdicts(totals.written, totals.completed), workspace).await?;
    Ok(totals)
}

/// The partitions that rows of a partial upsert move into or out of, with each one that gets a row
/// before the one that loses it. So a failure between two swaps leaves the values for a rerun to keep.
pub(super) async fn order_of_swaps(shard: &ShardPlan, client: &Client) -> Result<Vec<String>> {
    let Some(Resolved::Matching { target: old_key, input: new_key, .. }) =
        shard.plan.scope_before()
    else {
        return Ok(Vec::new());
    };
    let query =
        sql::partitions::moves(&shard.tables.target, &old_key, &shard.staging_table(), &new_key);
    destinations_first(client.rows(&query).await?).map_err(|circle| {
        let message = format!(
            "rows move back and forth between the partitions {}, so a failure between two swaps would lose the values that --partial is to keep",
            brief(circle)
        );
        Error::config(message).with_hint("add --atomic where the table allows it, or load whole rows")
    })
}

/// Sorts the partitions of `moves`, which are pairs of a source and a destination. It fails with the
/// partitions that cannot be sorted.
fn destinations_first(mut moves: Vec<(String, String)>) -> Result<Vec<String>, BTreeSet<String>> {
    let mut left: BTreeSet<String> =
        moves.iter().flat_map(|(from, to)| [from, to]).cloned().collect();
    let mut order = Vec::new();
    while !left.is_empty() {
        let sources: BTreeSet<String> = moves.iter().map(|(from, _)| from.clone()).collect();
        if sources == left {
            return Err(left);
        }
        order.extend(left.difference(&sources).cloned());
        moves.retain(|(_, to)| sources.contains(to));
        left = sources;
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(moves: &[(&str, &str)]) -> Result<Vec<String>, BTreeSet<String>> {
        destinations_first(
            moves.iter().map(|(from, to)| (from.to_string(), to.to_string())).collect(),
        )
    }

    #[test]
    fn a_partition_is_swapped_after_all_that_its_rows_move_to() {
        assert_eq!(sorted(&[("a", "b"), ("b", "c"), ("a", "d")]).unwrap(), ["c", "d", "b", "a"]);
        assert_eq!(sorted(&[("a", "b"), ("b", "a"), ("a", "c")]).unwrap_err().len(), 2);
    }
}
