//! CSV and JSON input.

mod bad_rows;
mod dialects;
mod json;
mod types;

use crate::rig::{Db, listed};

/// Loads `contents` into a new table `t`, and gives the warnings.
#[track_caller]
fn create(db: &Db, contents: impl AsRef<[u8]>, flags: &str) -> String {
    db.sql("DROP TABLE IF EXISTS t");
    db.file("in.txt", contents);
    listed(&db.load(&format!("append t in.txt {flags}"))["warnings"])
}

/// A database with the empty table `t` of these columns.
fn table(columns: &str) -> Db {
    let db = Db::new();
    db.sql(&format!("CREATE TABLE t ({columns}) ENGINE = MergeTree ORDER BY tuple()"));
    db
}

/// The rows of `t` in the order of a small input.
fn in_order(db: &Db) -> String {
    db.sql("SELECT * FROM t")
}

/// The columns of `t`, without the `Nullable` around each.
fn bare_columns(db: &Db) -> String {
    db.sql(
        r"SELECT name, replaceRegexpOne(type, '^Nullable\\((.*)\\)$', '\\1') FROM system.columns
          WHERE database = currentDatabase() AND table = 't' ORDER BY position",
    )
}
