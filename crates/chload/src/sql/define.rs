//! Creating, altering, renaming and dropping.

use super::{Statement, WIDE};
use crate::base::report::SchemaChange;
use crate::plan::{StagingReplication, TablePlan};
use crate::schema::name::{TableId, literal, quote};
use crate::schema::table::{Column, Engine};

/// The column of an input table that numbers the rows in the order of the input.
pub(crate) const ORDINAL: &str = "_chload_row";

/// Lifts the guards against dropping large tables and partitions, which also stop a swap.
pub(super) const ANY_SIZE: &[(&str, &str)] =
    &[("max_table_size_to_drop", "0"), ("max_partition_size_to_drop", "0")];

/// Waits for every replica, and for the rewriting of parts.
pub(super) const WAIT: &[(&str, &str)] =
    &[("alter_sync", "2"), ("mutations_sync", "2"), ("lightweight_deletes_sync", "2")];

/// The types of a table that exists, or that the user declared, are not ours to call suspicious.
const ANY_TYPE: &[(&str, &str)] = &[
    ("allow_suspicious_low_cardinality_types", "1"),
    ("allow_suspicious_fixed_string_types", "1"),
    ("allow_suspicious_codecs", "1"),
    ("allow_suspicious_primary_key", "1"),
    ("allow_suspicious_ttl_expressions", "1"),
    ("allow_suspicious_indices", "1"),
];

pub(super) fn definition(text: String) -> Statement {
    Statement::new(text).with(WIDE).with(ANY_TYPE)
}

pub(crate) fn create_database(name: &str) -> Statement {
    Statement::new(format!("CREATE DATABASE IF NOT EXISTS {}", quote(name)))
}

fn column(column: &Column, plan: &TablePlan) -> String {
    let mut sql = format!("{} {}", quote(&column.name), column.ty);
    if let Some(computed) = &column.computed {
        sql += &format!(" DEFAULT {}", computed.expression);
    }
    if let Some(note) = column.note {
        sql += &format!(" COMMENT {}", literal(&note.to_string()));
    }
    if let Some(codec) = plan.codecs.get(&column.name) {
        sql += &match crate::schema::lex::split_call(codec) {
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

/// A table whose parts the target can take.
pub(crate) fn create_staging(id: &TableId, plan: &TablePlan, comment: &str) -> Statement {
    let engine = staging_engine(&plan.table.engine, plan.staging_replication, id).sql();
    like_target(id, plan, &format!("\nENGINE = {engine}\nCOMMENT {}", literal(comment)))
}

fn staging_engine(target: &Engine, replication: StagingReplication, id: &TableId) -> Engine {
    // No merges: they would spend the server's time, and make counts move while they are checked.
    // Deduplication goes by our tokens alone, so that a block that is sent twice lands once.
    const OWN: [&str; 5] = [
        "max_bytes_to_merge_at_max_space_in_pool = 0",
        "parts_to_delay_insert = 100000",
        "parts_to_throw_insert = 100000",
        "max_parts_in_total = 1000000",
        "non_replicated_deduplication_window = 100000",
    ];
    let mut engine = match target.is_merge_tree() {
        true => target.clone(),
        false => Engine::parse("MergeTree ORDER BY tuple()"),
    };
    let target_path =
        engine.arguments.first().and_then(|path| crate::schema::lex::text_literal(path));
    engine.arguments = engine.variant_arguments().to_vec();
    match replication {
        StagingReplication::OwnPath { shard } => {
            // A Keeper other than the default one is named before a colon.
            let keeper = target_path.as_deref().and_then(|path| path.split_once(":/"));
            let keeper = keeper.map_or(String::new(), |(name, _)| format!("{name}:"));
            let own =
                [format!("{keeper}/clickhouse/chload/{}_{shard}", id.table), "staging".to_owned()];
            engine.arguments.splice(..0, own.map(|argument| literal(&argument)));
        }
        StagingReplication::ByDatabase => {}
        StagingReplication::None => engine.name = engine.variant().to_owned(),
    }
    let name = |setting: &str| setting.split('=').next().unwrap_or_default().trim().to_owned();
    engine.settings.retain(|setting| !OWN.iter().any(|own| name(own) == name(setting)));
    engine.settings.extend(OWN.map(str::to_owned));
    engine
}

/// A table of just the supplied columns and each row's number, for choosing among duplicates.
pub(crate) fn create_numbered(id: &TableId, plan: &TablePlan, comment: &str) -> Statement {
    let columns = plan
        .mappings
        .iter()
        .map(|b| format!("{} {}, ", quote(&b.column.name), b.column.ty.plain()));
    definition(format!(
        "CREATE TABLE IF NOT EXISTS {} ({}{ORDINAL} UInt64) ENGINE = {} COMMENT {}",
        id.sql(),
        columns.collect::<String>(),
        staging_engine(&Engine::parse("MergeTree ORDER BY tuple()"), StagingReplication::None, id)
            .sql(),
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

pub(crate) fn heartbeat(id: &TableId) -> Statement {
    Statement::new(format!("INSERT INTO {} SELECT now()", id.sql()))
}

/// Seconds since the last heartbeat.
pub(crate) fn silence(id: &TableId) -> Statement {
    Statement::new(format!("SELECT toInt64(now()) - toInt64(max(at)) FROM {}", id.sql()))
}

/// The statements that make the plan's changes to `id`, each harmless to repeat. `has_rows`
/// adds those that keep old rows reading as they do.
pub(crate) fn alter(id: &TableId, plan: &TablePlan, has_rows: bool) -> Vec<Statement> {
    let (mut renames, mut before, mut changes, mut removals, mut after) =
        (vec![], vec![], vec![], vec![], vec![]);
    // Parts that lack a column compute it from its default of the day, so they are given it first.
    let freeze = |name: &str| format!("UPDATE {0} = {0} WHERE 1", quote(name));
    let mut modified = std::collections::HashSet::new();
    for change in &plan.changes {
        match change {
            SchemaChange::Rename { column, to } => {
                renames.push(format!("RENAME COLUMN IF EXISTS {} TO {}", quote(column), quote(to)));
            }
            SchemaChange::Drop { column } => {
                changes.push(format!("DROP COLUMN IF EXISTS {}", quote(column)))
            }
            SchemaChange::Add { column: name, .. } => {
                let added = plan.table.column(name);
                changes
                    .extend(added.map(|c| format!("ADD COLUMN IF NOT EXISTS {}", column(c, plan))));
                after.extend(added.filter(|c| c.computed.is_some()).map(|_| freeze(name)));
            }
            SchemaChange::RemoveDefault { column } => {
                before.push(freeze(column));
                removals.push(format!("MODIFY COLUMN {} REMOVE DEFAULT", quote(column)));
            }
            SchemaChange::Widen { column: name, .. }
            | SchemaChange::MakeNullable { column: name, .. }
            | SchemaChange::SetDefault { column: name, .. } => {
                let new_default = |c: &SchemaChange| matches!(c, SchemaChange::SetDefault { column, .. } if column == name);
                if let Some(own) = plan.table.column(name).filter(|_| modified.insert(name)) {
                    let mut sql = format!("MODIFY COLUMN {} {}", quote(name), own.ty);
                    if let Some(computed) =
                        own.computed.as_ref().filter(|_| plan.changes.iter().any(new_default))
                    {
                        before.push(freeze(name));
                        sql += &format!(" DEFAULT {}", computed.expression);
                    }
                    // A part that lacks the column reads zero, and as a nullable one would read null.
                    let relaxes = |c: &SchemaChange| matches!(c, SchemaChange::MakeNullable { column, .. } if column == name);
                    if own.computed.is_none()
                        && plan.changes.iter().any(relaxes)
                        && !before.contains(&freeze(name))
                    {
                        before.push(freeze(name));
                    }
                    changes.push(sql);
                }
            }
        }
    }
    if !has_rows {
        before.clear();
        after.clear();
    }
    let statement = |commands: Vec<String>| {
        definition(format!("ALTER TABLE {} {}", id.sql(), commands.join(", "))).with(WAIT)
    };
    let steps = [renames, before, removals, changes, after];
    steps.into_iter().filter(|commands| !commands.is_empty()).map(statement).collect()
}

pub(crate) fn rename(from: &TableId, to: &TableId) -> Statement {
    definition(format!("RENAME TABLE {} TO {}", from.sql(), to.sql()))
}

pub(crate) fn exchange(a: &TableId, b: &TableId) -> Statement {
    definition(format!("EXCHANGE TABLES {} AND {}", a.sql(), b.sql()))
}

/// Returns once no query uses the table any more.
pub(crate) fn detach(id: &TableId) -> Statement {
    Statement::new(format!("DETACH TABLE IF EXISTS {} SYNC", id.sql()))
}

pub(crate) fn attach(id: &TableId) -> Statement {
    definition(format!("ATTACH TABLE IF NOT EXISTS {}", id.sql()))
}

/// Returns once no statement can read from the table any more, which is what fences its writer.
pub(crate) fn drop_table(id: &TableId) -> Statement {
    Statement::new(format!("DROP TABLE IF EXISTS {} SYNC", id.sql())).with(ANY_SIZE)
}

pub(crate) fn truncate(id: &TableId) -> Statement {
    Statement::new(format!("TRUNCATE TABLE {}", id.sql())).with(ANY_SIZE).with(WAIT)
}
