//! The ledger: a table of facts that are only ever added, so writing one twice is harmless.

use super::Statement;
use crate::schema::name::{TableId, literal, literals};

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

fn about(target: &TableId, text: String) -> Statement {
    Statement::new(text).bind("target", &target.table).set("select_sequential_consistency", "1")
}

/// The entries of `kind` since the target was created, oldest first: key, value, load, and whether
/// that load is done. With `keys`, only those.
pub(crate) fn entries(
    ledger: &TableId,
    target: &TableId,
    kind: &str,
    keys: Option<&[&str]>,
) -> Statement {
    let own = format!("FROM {} WHERE target = {{target:String}}", ledger.sql());
    let among = if keys.is_some() { " AND key IN {keys:Array(String)}" } else { "" };
    let text = format!(
        "SELECT key, value, load, load IN (SELECT load {own} AND kind = 'done') {own} AND kind = {{kind:String}}{among} \
         AND at > (SELECT max(at) {own} AND kind = 'created') ORDER BY at"
    );
    let keys = [("keys".to_owned(), format!("[{}]", literals(keys.unwrap_or_default())))];
    about(target, text).bind("kind", kind).bind_all(&keys)
}
