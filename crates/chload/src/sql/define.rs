//! Creating, altering, renaming and dropping.

use super::condition::ORDINAL;
use super::feed::{DELETES, POSITION};
use super::statement::{Statement, WIDE};
use crate::plan::{ColumnMapping, TablePlan};
use crate::schema::lex;
use crate::schema::name::{TableId, literal, quote};
use crate::schema::table::{Column, Engine, Table};

/// Lifts the guards against dropping large tables and partitions, which also stop a swap.
pub(super) const ANY_SIZE: &[(&str, &str)] =
    &[("max_table_size_to_drop", "0"), ("max_partition_size_to_drop", "0")];

/// Waits until the statement has its effect on this replica, rewritten parts included. Waiting for
/// the others would fail while one is down.
pub(super) const WAIT: &[(&str, &str)] =
    &[("alter_sync", "1"), ("mutations_sync", "1"), ("lightweight_deletes_sync", "1")];

/// The types of a table that exists, or that the user declared, are not ours to call suspicious.
pub(super) const ANY_TYPE: &[(&str, &str)] = &[
    ("allow_suspicious_low_cardinality_types", "1"),
    ("allow_suspicious_fixed_string_types", "1"),
    ("allow_suspicious_codecs", "1"),
    ("allow_suspicious_primary_key", "1"),
    ("allow_suspicious_ttl_expressions", "1"),
    ("allow_suspicious_indices", "1"),
    ("allow_experimental_variant_type", "1"),
    ("allow_experimental_dynamic_type", "1"),
    ("allow_suspicious_variant_types", "1"),
    ("allow_experimental_bfloat16_type", "1"),
    ("allow_experimental_time_time64_type", "1"),
    ("enable_time_time64_type", "1"),
];

/// The settings of a staging table. No merges: they would spend the server's time, and make counts
/// move while they are checked. Deduplication goes by our tokens, so a block sent twice lands once.
const STAGING: [&str; 5] = [
    "max_bytes_to_merge_at_max_space_in_pool = 0",
    "parts_to_delay_insert = 100000",
    "parts_to_throw_insert = 100000",
    "max_parts_in_total = 1000000",
    "non_replicated_deduplication_window = 100000",
];

pub(super) fn definition(text: String) -> Statement {
    Statement::new(text).with(WIDE).with(ANY_TYPE)
}

pub(crate) fn create_database(name: &str) -> Statement {
    Statement::new(format!("CREATE DATABASE IF NOT EXISTS {}", quote(name)))
}

pub(super) fn column(column: &Column, plan: &TablePlan) -> String {
    let mut sql = format!("{} {}", quote(&column.name), column.ty);
    if let Some(computed) = &column.computed {
        sql += &format!(" DEFAULT {}", computed.expression);
    }
    if let Some(note) = column.note {
        sql += &format!(" COMMENT {}", literal(&note.to_string()));
    }
    if let Some(codec) = plan.codecs.get(&column.name) {
        sql += &match lex::split_call(codec) {
            Some((name, _)) if name.eq_ignore_ascii_case("CODEC") => format!(" {codec}"),
            _ => format!(" CODEC({codec})"),
        };
    }
    sql
}

/// A table with the target's columns as they are now, or for a new target as they will be.
fn like_target(id: &TableId, plan: &TablePlan, rest: &str) -> Statement {
    let structure = match &plan.before {
        Some(table) => format!("AS {}", table.id.sql()),
        None => {
            let columns: Vec<_> = plan.table.columns.iter().map(|c| column(c, plan)).collect();
            format!("(\n    {}\n)", columns.join(",\n    "))
        }
    };
    definition(format!("CREATE TABLE IF NOT EXISTS {} {structure}{rest}", id.sql()))
}

/// The target itself, or a table that is to take its place.
pub(crate) fn create_target(id: &TableId, plan: &TablePlan) -> Statement {
    match plan.before {
        Some(_) => like_target(id, plan, ""),
        None => like_target(id, plan, &format!("\nENGINE = {}", plan.table.engine.sql())),
    }
}

/// A replica of the table whose `CREATE TABLE` statement, as the server prints it, is `original`.
pub(crate) fn create_replica(original: &str) -> Statement {
    definition(original.replacen("CREATE TABLE ", "CREATE TABLE IF NOT EXISTS ", 1))
}

/// A table whose parts the target can take.
pub(crate) fn create_staging(id: &TableId, plan: &TablePlan, comment: &str) -> Vec<Statement> {
    let comment = format!("\nCOMMENT {}", literal(comment));
    if plan.copies_own_disk() {
        // The LTS versions cannot change a setting of such a table.
        let no_merges = Statement::new(format!("SYSTEM STOP MERGES {}", id.sql()));
        return vec![like_target(id, plan, &comment), no_merges];
    }
    let engine = staging_engine(&plan.table.engine, plan.replicates_staging).sql();
    vec![like_target(id, plan, &format!("\nENGINE = {engine}{comment}"))]
}

/// An empty table from which the partitions of `target` can be replaced.
pub(crate) fn create_empty_source(
    id: &TableId,
    target: &Table,
    is_replicated: bool,
    comment: &str,
) -> Statement {
    definition(format!(
        "CREATE TABLE IF NOT EXISTS {} AS {}\nENGINE = {}\nCOMMENT {}",
        id.sql(),
        target.id.sql(),
        staging_engine(&target.engine, is_replicated).sql(),
        literal(comment)
    ))
}

fn staging_engine(target: &Engine, is_replicated: bool) -> Engine {
    let mut engine = if target.is_merge_tree() { target.clone() } else { unsorted_engine() };
    // A replicated one gets its Keeper path from its database.
    engine.arguments = engine.variant_arguments().to_vec();
    if !is_replicated {
        engine.name = engine.variant().to_owned();
    } else if !engine.is_replicated() {
        engine.name.insert_str(0, "Replicated");
    }
    let mut ours = STAGING.to_vec();
    if is_replicated {
        ours.push("replicated_deduplication_window = 100000");
    }
    if target.is_replicated() {
        // A replicated table passes over an attached part that equals one it has had. With an id in
        // each part, it passes over only the very same part.
        ours.push("assign_part_uuids = 1");
    }
    let name = |setting: &str| setting.split('=').next().unwrap_or_default().trim().to_owned();
    engine.settings.retain(|setting| !ours.iter().any(|ours| name(ours) == name(setting)));
    if target.has_own_disk() && target.is_replicated() {
        // Such a target attaches parts from any disk, and is never swapped.
        engine.settings.retain(|setting| name(setting) != "disk");
    }
    engine.settings.extend(ours.into_iter().map(str::to_owned));
    engine
}

fn unsorted_engine() -> Engine {
    Engine::parse("MergeTree ORDER BY tuple()")
}

/// A table of just the supplied columns and each row's number, for choosing among the rows of a key.
pub(crate) fn create_numbered(id: &TableId, plan: &TablePlan, comment: &str) -> Statement {
    let columns = plan.mappings.iter().map(|ColumnMapping { column, .. }| {
        format!("{} {}, ", quote(&column.name), column.ty.plain())
    });
    let mut of_feed = String::new();
    if plan.feed.is_some() {
        of_feed = format!(", {POSITION} UInt64, {DELETES} UInt8");
    }
    if let Some(version) = plan.computed_version() {
        of_feed += &format!(", {}", column(version, plan));
    }
    definition(format!(
        "CREATE TABLE IF NOT EXISTS {} ({}{ORDINAL} UInt64{of_feed}) ENGINE = {} COMMENT {}",
        id.sql(),
        columns.collect::<String>(),
        staging_engine(&unsorted_engine(), plan.replicates_staging).sql(),
        literal(comment)
    ))
}

/// A table that only says that its load is there: a lease, or a record of heartbeats.
pub(crate) fn create_marker(id: &TableId, comment: &str, replicated: bool) -> Statement {
    Statement::new(format!(
        "CREATE TABLE IF NOT EXISTS {} (at DateTime) ENGINE = {}MergeTree ORDER BY tuple() COMMENT {}",
        id.sql(),
        if replicated { "Replicated" } else { "" },
        literal(comment)
    ))
}

/// Has the server look at once for parts of `id` to mutate.
pub(crate) fn wake_merges(id: &TableId) -> Statement {
    Statement::new(format!("SYSTEM START MERGES {}", id.sql()))
}

pub(crate) fn heartbeat(id: &TableId) -> Statement {
    Statement::new(format!("INSERT INTO {} SELECT now()", id.sql()))
}

/// Seconds since the last heartbeat.
pub(crate) fn silence(id: &TableId) -> Statement {
    Statement::new(format!("SELECT toInt64(now()) - toInt64(max(at)) FROM {}", id.sql()))
}

pub(crate) fn rename(from: &TableId, to: &TableId) -> Statement {
    definition(format!("RENAME TABLE {} TO {}", from.sql(), to.sql()))
}

pub(crate) fn exchange(a: &TableId, b: &TableId) -> Statement {
    definition(format!("EXCHANGE TABLES {} AND {}", a.sql(), b.sql()))
}

/// Returns once no query uses the table any more. A `Replicated` database takes only the kind that
/// outlasts a restart, and runs it on every replica.
pub(crate) fn detach(id: &TableId, is_replicated: bool) -> Statement {
    let kind = if is_replicated { " PERMANENTLY" } else { "" };
    Statement::new(format!("DETACH TABLE IF EXISTS {}{kind} SYNC", id.sql()))
}

pub(crate) fn attach(id: &TableId) -> Statement {
    definition(format!("ATTACH TABLE IF NOT EXISTS {}", id.sql()))
}

/// Returns once no statement reads from the table any more. After that, the load that owned it can
/// publish nothing from it.
pub(crate) fn drop_table(id: &TableId) -> Statement {
    drop_tables(std::slice::from_ref(id))
}

/// Like [`drop_table`] for each in turn, until one fails.
pub(crate) fn drop_tables(ids: &[TableId]) -> Statement {
    let names: Vec<_> = ids.iter().map(TableId::sql).collect();
    Statement::new(format!("DROP TABLE IF EXISTS {} SYNC", names.join(", "))).with(ANY_SIZE)
}

pub(crate) fn truncate(id: &TableId) -> Statement {
    Statement::new(format!("TRUNCATE TABLE {}", id.sql())).with(ANY_SIZE).with(WAIT)
}
