//! The ledger: a table of facts that are only ever added, so writing one twice is harmless.

use super::cluster::replicated_at;
use super::statement::Statement;
use crate::schema::keeper::KeeperPath;
use crate::schema::name::{TableId, literal, literals};

pub(crate) const NAME: &str = "_chload_ledger";

/// How long the history is kept.
pub(crate) const HISTORY_DAYS: u32 = 90;

const OF_HISTORY: &str = "kind IN ('history', 'undone')";

const COLUMNS: &str = "target, kind, key, value, load, at";

/// The tables that hold the rows about one target.
#[derive(Clone, Debug, Default)]
pub(crate) struct LedgerTables {
    /// That of the database, which serves all its tables.
    pub of_database: Option<TableId>,
    /// That of a replicated target, which is the same on all its replicas.
    pub of_target: Option<TableId>,
}

impl LedgerTables {
    /// A subquery of the rows about `{target:String}`. Replicas may know a table by different names.
    fn rows(&self) -> String {
        match (&self.of_database, &self.of_target) {
            (Some(local), Some(shared)) => format!(
                "({} UNION DISTINCT SELECT {COLUMNS} FROM {})",
                rows_to_share(local),
                shared.sql()
            ),
            (Some(local), None) => format!("({})", rows_about_target(local)),
            (None, shared) => shared.iter().map(TableId::sql).collect(),
        }
    }
}

fn rows_about_target(ledger: &TableId) -> String {
    format!("SELECT {COLUMNS} FROM {} WHERE target = {{target:String}}", ledger.sql())
}

/// The rows of one server's ledger that count on all replicas. Its `created` is not among them, since
/// that may only mean that this server became a replica.
fn rows_to_share(ledger: &TableId) -> String {
    let rows = rows_about_target(ledger);
    format!("{rows} AND at > (SELECT max(at) FROM ({rows}) WHERE kind = 'created')")
}

pub(crate) fn create(ledger: &TableId, engine: &str, comment: &str) -> Statement {
    Statement::new(format!(
        "CREATE TABLE IF NOT EXISTS {} (target String, kind LowCardinality(String), key String, value String, \
         load String, at DateTime64(6, 'UTC') DEFAULT now64(6)) ENGINE = {engine} ORDER BY (target, kind, key) TTL {} COMMENT {}",
        ledger.sql(),
        expiry(),
        literal(comment)
    ))
}

fn expiry() -> String {
    format!("toDateTime(at) + INTERVAL {HISTORY_DAYS} DAY DELETE WHERE {OF_HISTORY}")
}

/// Has the history expire in a ledger that was created without that rule.
pub(crate) fn add_expiry(ledger: &TableId) -> Statement {
    Statement::new(format!("ALTER TABLE {} MODIFY TTL {}", ledger.sql(), expiry()))
        .with(&[("materialize_ttl_after_modify", "0"), ("alter_sync", "0")])
}

/// The kind, the key, the value and the time in microseconds of each row of the history. With a `target`,
/// only its own.
pub(crate) fn history(ledger: &TableId, target: Option<&str>) -> Statement {
    let of_target = if target.is_some() { " AND target = {target:String}" } else { "" };
    Statement::new(format!(
        "SELECT kind, key, value, toUnixTimestamp64Micro(at) FROM {} \
         WHERE {OF_HISTORY} AND at > now() - INTERVAL {HISTORY_DAYS} DAY{of_target}",
        ledger.sql()
    ))
    .bind("target", target.unwrap_or_default())
}

pub(crate) fn create_at(ledger: &TableId, keeper: &KeeperPath, comment: &str) -> Statement {
    create(ledger, &replicated_at(keeper), comment)
}

pub(crate) fn insert(ledger: &TableId) -> Statement {
    Statement::new(format!(
        "INSERT INTO {} (target, kind, key, value, load) FORMAT JSONCompactEachRow",
        ledger.sql()
    ))
}

/// Adds a row of `kind` without key or value, unless `load` has one. The statement fails once the
/// load's `lease` table is gone, however long it was held up on its way.
pub(crate) fn insert_under_lease(
    ledger: &TableId,
    lease: &TableId,
    [target, kind, load]: [&str; 3],
) -> Statement {
    let ledger = ledger.sql();
    Statement::new(format!(
        "INSERT INTO {ledger} (target, kind, key, value, load) \
         SELECT {{target:String}}, {{kind:String}}, '', '', {{load:String}} FROM (SELECT count() FROM {}) \
         WHERE (SELECT count() FROM {ledger} WHERE kind = {{kind:String}} AND load = {{load:String}}) = 0",
        lease.sql()
    ))
    .bind("target", target)
    .bind("kind", kind)
    .bind("load", load)
}

/// The statement by which a person adds a `row`: its target, kind, key, value and load.
pub(crate) fn insert_by_hand(ledger: &TableId, row: [&str; 5]) -> String {
    format!(
        "INSERT INTO {} (target, kind, key, value, load) VALUES ({})",
        ledger.sql(),
        literals(row)
    )
}

/// Copies the rows about `target` that `into` lacks.
pub(crate) fn copy(from: &TableId, into: &TableId, target: &TableId) -> Statement {
    let into = into.sql();
    Statement::new(format!(
        "INSERT INTO {into} ({COLUMNS}) {} AND (load, key, at) NOT IN (SELECT load, key, at FROM {into})",
        rows_to_share(from)
    ))
    .bind("target", &target.table)
}

/// The names of the tables that `ledger` has rows about.
pub(crate) fn targets(ledger: &TableId) -> Statement {
    Statement::new(format!("SELECT DISTINCT target FROM {}", ledger.sql()))
}

/// The entries of `kind` since the target was created, oldest first: key, value, load, and whether
/// that load is done. With a `key`, only its own. Those of a load that is void are left out.
pub(crate) fn entries(
    tables: &LedgerTables,
    target: &TableId,
    kind: &str,
    key: Option<&str>,
) -> Statement {
    let rows = tables.rows();
    let of_key = if key.is_some() { " AND key = {key:String}" } else { "" };
    let text = format!(
        "SELECT key, value, load, load IN (SELECT load FROM {rows} WHERE kind = 'done') AS is_done \
         FROM {rows} WHERE kind = {{kind:String}}{of_key} \
         AND (is_done OR {0}) \
         AND at > (SELECT max(at) FROM {rows} WHERE kind = 'created' OR (kind = 'creating' AND {0})) \
         ORDER BY at",
        is_not_void(&rows)
    );
    Statement::new(text)
        .bind("target", &target.table)
        .bind("kind", kind)
        .bind("key", key.unwrap_or_default())
}

/// The kind, the value and the load of each `commit` and `creating` that nothing has closed.
pub(crate) fn open_ends(tables: &LedgerTables, target: &TableId) -> Statement {
    let rows = tables.rows();
    let text = format!(
        "SELECT DISTINCT kind, value, load FROM {rows} WHERE kind IN ('commit', 'creating') \
         AND load NOT IN (SELECT load FROM {rows} WHERE kind = 'done') AND {} \
         AND at > (SELECT max(at) FROM {rows} WHERE kind = 'created')",
        is_not_void(&rows)
    );
    Statement::new(text).bind("target", &target.table)
}

/// How many loads are done since the last `created`.
pub(crate) fn landed_loads(tables: &LedgerTables, target: &TableId) -> Statement {
    let rows = tables.rows();
    Statement::new(format!(
        "SELECT count() FROM {rows} WHERE kind = 'done' AND at > (SELECT max(at) FROM {rows} WHERE kind = 'created')"
    ))
    .bind("target", &target.table)
}

fn is_not_void(rows: &str) -> String {
    format!("load NOT IN (SELECT key FROM {rows} WHERE kind = 'void')")
}
