//! The table of claims, by which loads on different replicas take turns at a target.

use super::cluster::replicated_at;
use super::statement::Statement;
use crate::schema::keeper::KeeperPath;
use crate::schema::name::{TableId, literal};

/// The table itself, or with no `keeper` a plain one whose parts it can take.
pub(crate) fn create(table: &TableId, keeper: Option<&KeeperPath>, comment: &str) -> Statement {
    let engine = keeper.map_or("MergeTree".to_owned(), replicated_at);
    Statement::new(format!(
        "CREATE TABLE IF NOT EXISTS {} (load String, origin String, beat UInt64, is_claimed Bool) \
         ENGINE = {engine} ORDER BY tuple() COMMENT {}",
        table.sql(),
        literal(comment)
    ))
}

/// Adds a row for `load`. Its row with the highest `beat` is the one that counts.
pub(crate) fn add(
    table: &TableId,
    load: &str,
    origin: &str,
    beat: u64,
    is_claimed: bool,
) -> Statement {
    let values = format!("{{load:String}}, {{origin:String}}, {beat}, {is_claimed}");
    Statement::new(format!("INSERT INTO {} SELECT {values}", table.sql()))
        .bind("load", load)
        .bind("origin", origin)
}

/// Each load that has a claim, its origin, and its last beat.
pub(crate) fn standing(table: &TableId) -> Statement {
    Statement::new(format!(
        "SELECT load, any(origin), max(beat) FROM {} GROUP BY load HAVING argMax(is_claimed, beat)",
        table.sql()
    ))
}
