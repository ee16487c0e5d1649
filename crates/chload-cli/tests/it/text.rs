//! CSV and JSON input.

mod bad_rows;
mod dialects;
mod escapes;
mod json;
mod late_keys;
mod misreads;
mod types;

use crate::rig::{Db, in_order, listed, table};

/// Loads `contents` into a new table `t`, and gives the warnings.
#[track_caller]
fn create(db: &Db, contents: impl AsRef<[u8]>, flags: &str) -> String {
    db.sql("DROP TABLE IF EXISTS t");
    db.file("in.txt", contents);
    listed(&db.load(&format!("append t in.txt {flags}"))["warnings"])
}

/// The columns of `t`, without the `Nullable` around each.
fn bare_columns(db: &Db) -> String {
    db.sql(
        r"SELECT name, replaceRegexpOne(type, '^Nullable\\((.*)\\)$', '\\1') FROM system.columns
          WHERE database = currentDatabase() AND table = 't' ORDER BY position",
    )
}
