//! Looking at partitions, and moving them between tables.

use super::condition::Condition;
use super::define::{ANY_SIZE, WAIT};
use super::statement::{Statement, WIDE};
use crate::schema::name::{TableId, literal, literals};

/// Commands in one `ALTER`: many, since each statement has a cost, but far below the parser's limit.
const BATCH: usize = 500;

/// The condition for being in one of `ids`, or in any partition.
pub(super) fn within(ids: Option<&[String]>) -> String {
    match ids {
        None => "1".to_owned(),
        Some([]) => "0".to_owned(),
        Some(ids) => format!("_partition_id IN ({})", literals(ids)),
    }
}

/// A question about rows as they are stored, not as `FINAL` would fold them.
pub(super) fn stored(text: String) -> Statement {
    Statement::new(text).set("final", "0")
}

/// Each partition's id, and its rows.
pub(crate) fn counts(table: &TableId, ids: Option<&[String]>) -> Statement {
    counting(table, "count()", &within(ids))
}

/// Like [`counts`], of only the rows that meet `condition`.
pub(crate) fn hits(table: &TableId, condition: Option<&Condition>) -> Statement {
    counting(table, "count()", condition.map_or("1", |condition| &condition.bare)).under(condition)
}

/// Each partition's id, its rows, and how many of them meet `condition`.
pub(crate) fn shares(table: &TableId, ids: Option<&[String]>, condition: &Condition) -> Statement {
    let counts = format!("count(), countIf({})", condition.sql);
    counting(table, &counts, &within(ids)).under(Some(condition))
}

fn counting(table: &TableId, counts: &str, filter: &str) -> Statement {
    let table = table.sql();
    stored(format!(
        "SELECT _partition_id, {counts} FROM {table} WHERE {filter} GROUP BY _partition_id"
    ))
}

/// Each part's partition, name and rows. In this form the server answers from memory, and needs no
/// grant on `system.parts`.
pub(crate) fn parts(table: &TableId, ids: Option<&[String]>) -> Statement {
    let text = format!(
        "SELECT _partition_id, _part, count() FROM {} WHERE {} GROUP BY _partition_id, _part",
        table.sql(),
        within(ids)
    );
    stored(text).set("apply_deleted_mask", "0")
}

/// The partitions that hold a row which meets `condition`.
pub(crate) fn holding(table: &TableId, condition: &Condition) -> Statement {
    stored(format!("SELECT DISTINCT _partition_id FROM {} WHERE {}", table.sql(), condition.bare))
        .under(Some(condition))
}

/// Like [`hits`], and apart for each value of `expressions`, which is given as a hash.
pub(crate) fn hits_by_value(
    table: &TableId,
    expressions: &[String],
    condition: &Condition,
) -> Statement {
    stored(format!(
        "SELECT _partition_id, hex(sipHash128(toString(tuple({})))) AS _chload_value, count() \
         FROM {} WHERE {} GROUP BY _partition_id, _chload_value",
        expressions.join(", "),
        table.sql(),
        condition.bare
    ))
    .under(Some(condition))
}

/// Like [`shares`], for `rows` that are in no table yet, under a partition key of these elements.
/// Each result begins with the value of `slot`, an expression that stands for a row's shard.
pub(crate) fn predicted_shares(
    rows: &str,
    slot: &str,
    key: &[&str],
    condition: Option<&Condition>,
) -> Statement {
    let id = if key.is_empty() {
        "'all'".to_owned()
    } else {
        format!("ifNull(partitionId({}), 'null')", key.join(", "))
    };
    let meeting = condition.map_or("1", |condition| &condition.sql);
    let text = format!(
        "SELECT {slot} AS _chload_slot, {id} AS _chload_id, count(), countIf({meeting}) \
         FROM {rows} GROUP BY _chload_slot, _chload_id"
    );
    Statement::new(text).under(condition)
}

fn alter(table: &TableId, commands: impl Iterator<Item = String>) -> Vec<Statement> {
    let commands: Vec<String> = commands.collect();
    let statement = |batch: &[String]| {
        Statement::new(format!("ALTER TABLE {} {}", table.sql(), batch.join(", ")))
            .with(WIDE)
            .with(ANY_SIZE)
            .with(WAIT)
    };
    commands.chunks(BATCH).map(statement).collect()
}

/// Swaps in `source`'s contents for each of `ids`. Where it has none, the partition is cleared.
/// Unlike a `DROP PARTITION`, that can be stopped from outside, by dropping `source`.
pub(crate) fn replace(table: &TableId, source: &TableId, ids: &[String]) -> Vec<Statement> {
    let commands =
        ids.iter().map(|id| format!("REPLACE PARTITION ID {} FROM {}", literal(id), source.sql()));
    alter(table, commands)
        .into_iter()
        .map(|statement| statement.set(REPLACE_FROM_EMPTY, "1"))
        .collect()
}

/// The setting that lets `REPLACE PARTITION` clear a partition.
pub(crate) const REPLACE_FROM_EMPTY: &str = "allow_replace_partition_from_empty_source";

pub(crate) fn drop(table: &TableId, ids: &[String]) -> Vec<Statement> {
    alter(table, ids.iter().map(|id| format!("DROP PARTITION ID {}", literal(id))))
}

pub(crate) fn attach_all(table: &TableId, source: &TableId) -> Statement {
    Statement::new(format!(
        "ALTER TABLE {} ATTACH PARTITION ALL FROM {}",
        table.sql(),
        source.sql()
    ))
    .with(WIDE)
}

pub(crate) fn move_to(table: &TableId, source: &TableId, ids: &[String]) -> Vec<Statement> {
    alter(
        source,
        ids.iter().map(|id| format!("MOVE PARTITION ID {} TO TABLE {}", literal(id), table.sql())),
    )
}
