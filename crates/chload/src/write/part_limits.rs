//! Refusing a write that would take its table past a limit on parts. Partition commands do not check
//! those limits, and beyond them the server refuses every client's inserts.

use super::partitions::Partitions;
use super::shard_plan::total;
use crate::base::error::{Error, ErrorKind, Result};
use crate::plan::{Route, TablePlan};
use crate::server::http::Client;
use crate::server::snapshot::{self, Counts};
use crate::server::{catalog, parts};

const IN_TABLE: &str = "max_parts_in_total";
const IN_PARTITION: &str = "parts_to_throw_insert";

/// ClickHouse's defaults, for a user who may not see the server's own.
const USUAL_IN_TABLE: u64 = 100_000;
const USUAL_IN_TABLE_ON_CLOUD: u64 = 10_000;
const USUAL_IN_PARTITION: u64 = 3000;

/// The server's limits are asked for only from this many parts on, which saves small writes the time.
const FEW_PARTS: u64 = 100;

/// The target has `held` parts.
pub(super) async fn require_room(
    client: &Client,
    plan: &TablePlan,
    partitions: &Partitions,
    held: u64,
) -> Result<()> {
    let engine = &plan.table.engine;
    let staged = &snapshot::part_counts(&partitions.parts);
    let has_own_limit = engine.setting(IN_TABLE).or(engine.setting(IN_PARTITION)).is_some();
    if !plan.table.shows_parts() || (held + total(staged) < FEW_PARTS && !has_own_limit) {
        return Ok(());
    }
    let target = &plan.table.id;
    let mut before = Counts::new();
    if plan.before.is_some() {
        before = snapshot::part_counts(&parts::active(client, target).await?);
    }
    let mut after =
        if plan.route == Route::InPlace { before.clone() } else { partitions.unaffected(&before) };
    for (id, parts) in staged {
        // An insert forms its own parts, and at least one in each partition.
        *after.entry(id.clone()).or_default() +=
            if plan.route == Route::Insert { 1 } else { *parts };
    }

    let refusal = |place: String, parts: u64, name: &str, limit: u64| {
        let message = format!("{place} would have {parts} parts, and its {name} is {limit}");
        Error::new(ErrorKind::Server, message).with_hint(
            "wait for merges, use fewer partitions, raise --memory for larger parts, or raise that setting",
        )
    };
    let usual =
        if client.server().await?.is_cloud() { USUAL_IN_TABLE_ON_CLOUD } else { USUAL_IN_TABLE };
    let limit = catalog::table_setting(client, engine, IN_TABLE).await?.unwrap_or(usual);
    if total(&after) > limit.max(total(&before)) {
        return Err(refusal(target.to_string(), total(&after), IN_TABLE, limit));
    }
    let limit =
        catalog::table_setting(client, engine, IN_PARTITION).await?.unwrap_or(USUAL_IN_PARTITION);
    for (id, parts) in after {
        if parts > limit.max(before.get(&id).copied().unwrap_or(0)) {
            return Err(refusal(
                format!("the partition {id} of {target}"),
                parts,
                IN_PARTITION,
                limit,
            ));
        }
    }
    Ok(())
}
