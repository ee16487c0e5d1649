//! The ledger: a table of facts that are only ever added, so writing one twice is harmless.

use super::statement::Statement;
use crate::schema::name::{TableId, literal};

pub(crate) const NAME: &str = "_chload_ledger";

pub(crate) fn create(ledger: &TableId, engine: &str, comment: &str) -> Statement {
    Statement::new(format!(
        "CREATE TABLE IF NOT EXISTS {} (target String, kind LowCardinality(String), key String, value String, \
         load String, at DateTime64(6, 'UTC') DEFAULT now64(6)) ENGINE = {engine} ORDER BY (target, kind, key) COMMENT {}",
        ledger.sql(),
        literal(comment)
    ))
}

pub(crate) fn insert(ledger: &TableId) -> Statement {
    Statement::new(format!(
        "INSERT INTO {} (target, kind, key, value, load) FORMAT JSONCompactEachRow",
        ledger.sql()
    ))
}

/// The entries of `kind` since the target was created, oldest first: key, value, load, and whether
/// that load is done. With a `key`, only its own.
pub(crate) fn entries(
    ledger: &TableId,
    target: &TableId,
    kind: &str,
    key: Option<&str>,
) -> Statement {
    let of_target = format!("FROM {} WHERE target = {{target:String}}", ledger.sql());
    let of_key = if key.is_some() { " AND key = {key:String}" } else { "" };
    let text = format!(
        "SELECT key, value, load, load IN (SELECT load {of_target} AND kind = 'done') \
         {of_target} AND kind = {{kind:String}}{of_key} \
         AND at > (SELECT max(at) {of_target} AND kind = 'created') ORDER BY at"
    );
    Statement::new(text)
        .bind("target", &target.table)
        .bind("kind", kind)
        .bind("key", key.unwrap_or_default())
        .set("select_sequential_consistency", "1")
}
