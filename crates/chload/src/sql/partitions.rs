//! Looking at partitions, and moving them between tables.

use super::condition::Condition;
use super::define::{ANY_SIZE, WAIT};
use super::statement::{Statement, WIDE};
use crate::base::release::Release;
use crate::schema::name::{TableId, literal, literals};
use crate::schema::table::Engine;

/// The setting that lets `REPLACE PARTITION` clear a partition. A server that lacks it always does.
pub(crate) const REPLACE_FROM_EMPTY: &str = "allow_replace_partition_from_empty_source";

/// How partition commands are put into statements for one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PartitionDialect {
    /// The commands in one `ALTER`.
    batch: usize,
    /// Whether replaced parts must be taken off the disk at once.
    pub purges: bool,
    has_attach_all: bool,
}

impl PartitionDialect {
    /// Many commands, since each statement has a cost, but far below the parser's limit.
    pub const PLAIN: Self = Self { batch: 500, purges: false, has_attach_all: true };

    /// Few commands, since nothing can stop a statement from another replica, and it must end before
    /// the lease of a client that has died passes on.
    const REPLICATED: Self = Self { batch: 20, purges: false, has_attach_all: false };

    pub fn of(engine: &Engine, release: Release) -> Self {
        if engine.is_replicated() {
            return Self::REPLICATED;
        }
        Self {
            purges: release.revives_replaced_parts(),
            has_attach_all: release.attaches_all_partitions(),
            ..Self::PLAIN
        }
    }

    /// How many partitions one statement attaches.
    pub fn attached_together(self) -> usize {
        if self.has_attach_all { usize::MAX } else { self.batch }
    }

    /// Whether one atomic statement attaches all partitions.
    pub fn attaches_at_once(self) -> bool {
        self.has_attach_all
    }
}

/// The condition for being in one of `ids`, or in any partition.
pub(super) fn within(ids: Option<&[String]>) -> String {
    among("_partition_id", ids)
}

fn among(column: &str, ids: Option<&[String]>) -> String {
    match ids {
        None => "1".to_owned(),
        Some([]) => "0".to_owned(),
        Some(ids) => format!("{column} IN ({})", literals(ids)),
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

/// Each active part's name and rows. In this form the server answers from memory, and needs no grant
/// on `system.parts`.
pub(crate) fn active_parts(table: &TableId) -> Statement {
    let text = format!("SELECT _part, count() FROM {} GROUP BY _part", table.sql());
    stored(text).set("apply_deleted_mask", "0")
}

/// Each part's name and rows, whether it is active, and its checksum. The parts that are not active
/// are those of the partitions `ids` or of all, and patches.
pub(crate) fn all_parts(table: &TableId, ids: Option<&[String]>) -> Statement {
    let text = format!(
        "SELECT name, rows, active, hash_of_all_files FROM system.parts \
         WHERE database = {{database:String}} AND table = {{table:String}} \
         AND (active OR startsWith(name, 'patch-') OR {})",
        among("partition_id", ids)
    );
    Statement::new(text).bind("database", &table.database).bind("table", &table.table)
}

/// How many rows meet `condition` in each partition, and how many values of the expressions `key` those
/// rows have.
pub(crate) fn holding(table: &TableId, condition: &Condition, key: &[String]) -> Statement {
    let keys = match key {
        [] => "0".to_owned(),
        _ => format!("uniqExact(tuple({}))", key.join(", ")),
    };
    stored(format!(
        "SELECT sumMap(map(toString(_partition_id), toUInt64(1))), {keys} FROM {} WHERE {}",
        table.sql(),
        condition.bare
    ))
    .under(Some(condition))
}

/// Each pair of two partitions between which a row moves: from the one that has its key in `table`, as
/// the expressions `old_key`, to the one that has it in `staging`, as `new_key`.
pub(crate) fn moves(
    table: &TableId,
    old_key: &[String],
    staging: &TableId,
    new_key: &[String],
) -> Statement {
    let old_key = old_key.join(", ");
    let new_key = new_key.join(", ");
    let staging = staging.sql();
    stored(format!(
        "SELECT DISTINCT source, destination FROM (\
         SELECT arrayJoin(groupArrayIf(_chload_id, _chload_old)) AS source, anyIf(_chload_id, NOT _chload_old) AS destination FROM (\
         SELECT tuple({new_key}) AS _chload_key, _partition_id AS _chload_id, false AS _chload_old FROM {staging} \
         UNION ALL SELECT tuple({old_key}), _partition_id, true FROM {} WHERE ({old_key}) IN (SELECT {new_key} FROM {staging})\
         ) GROUP BY _chload_key) WHERE source != destination",
        table.sql()
    ))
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

fn alter(table: &TableId, commands: &[String]) -> Statement {
    let text = format!("ALTER TABLE {} {}", table.sql(), commands.join(", "));
    Statement::new(text).with(WIDE).with(ANY_SIZE).with(WAIT)
}

/// The statements that run `command` for each of `ids`, which it gets as literals.
fn for_each(
    table: &TableId,
    ids: &[String],
    dialect: PartitionDialect,
    command: impl Fn(String) -> String,
) -> Vec<Statement> {
    let commands: Vec<String> = ids.iter().map(|id| command(literal(id))).collect();
    commands.chunks(dialect.batch).map(|batch| alter(table, batch)).collect()
}

/// Swaps in `source`'s contents for each of `ids`. Where it has none, the partition is cleared.
/// Unlike a `DROP PARTITION`, that can be stopped from outside, by dropping `source`.
pub(crate) fn replace(
    table: &TableId,
    source: &TableId,
    ids: &[String],
    dialect: PartitionDialect,
) -> Vec<Statement> {
    let command = |id| format!("REPLACE PARTITION ID {id} FROM {}", source.sql());
    let statements = for_each(table, ids, dialect, command).into_iter();
    statements.map(|statement| statement.set(REPLACE_FROM_EMPTY, "1")).collect()
}

/// Takes replaced parts off the disk. No partition has this id, but any drop ends by removing the
/// table's outdated parts.
pub(crate) fn purge(table: &TableId) -> Statement {
    alter(table, &["DROP PARTITION ID 'none'".to_owned()])
}

/// Like [`replace`], but each statement waits until all active replicas have its partition. It then
/// fails as unfinished if there are others.
pub(crate) fn replace_on_active_replicas(
    table: &TableId,
    source: &TableId,
    ids: &[String],
) -> Vec<Statement> {
    let waiting = |statement: Statement| {
        statement.set("alter_sync", "2").set("replication_wait_for_inactive_replica_timeout", "0")
    };
    let dialect = PartitionDialect { batch: 1, ..PartitionDialect::REPLICATED };
    replace(table, source, ids, dialect).into_iter().map(waiting).collect()
}

pub(crate) fn drop(table: &TableId, ids: &[String], dialect: PartitionDialect) -> Vec<Statement> {
    for_each(table, ids, dialect, |id| format!("DROP PARTITION ID {id}"))
}

/// Adds the partitions `ids` of `source`. Where the dialect attaches at once, they must be all.
pub(crate) fn attach(
    table: &TableId,
    source: &TableId,
    ids: &[String],
    dialect: PartitionDialect,
) -> Vec<Statement> {
    let source = source.sql();
    if dialect.has_attach_all && !ids.is_empty() {
        return vec![alter(table, &[format!("ATTACH PARTITION ALL FROM {source}")])];
    }
    for_each(table, ids, dialect, |id| format!("ATTACH PARTITION ID {id} FROM {source}"))
}

/// Adds the partition `id` of `source`, on any version.
pub(crate) fn attach_one(table: &TableId, source: &TableId, id: &str) -> Statement {
    alter(table, &[format!("ATTACH PARTITION ID {} FROM {}", literal(id), source.sql())])
}

pub(crate) fn move_to(table: &TableId, source: &TableId, ids: &[String]) -> Vec<Statement> {
    let command = |id| format!("MOVE PARTITION ID {id} TO TABLE {}", table.sql());
    for_each(source, ids, PartitionDialect::PLAIN, command)
}
