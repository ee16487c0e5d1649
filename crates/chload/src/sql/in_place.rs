//! Deleting a scope's rows in the target itself.
//!
//! A mutation that reads one of a load's tables would fail on the other replicas, and once that table
//! is dropped it would block the target for good. So a scope that depends on the input is first turned
//! into a list of *marks*, which are hashes of the values of the rows to delete.

use super::condition::Condition;
use super::partitions::{stored, within};
use super::statement::Statement;
use crate::schema::name::{TableId, literals};
use crate::schema::table::Table;

/// The setting under which a mutation's scalar subqueries are replaced by their values when it is sent.
pub(crate) const SUBQUERIES_AT_ONCE: &str = "mutations_execute_subqueries_on_initiator";

pub(super) fn mark(expressions: &[String]) -> String {
    let values = expressions.iter().map(|sql| format!("isNull({sql}), assumeNotNull({sql})"));
    format!("hex(sipHash128({}))", values.collect::<Vec<_>>().join(", "))
}

/// The partition and the mark of the `expressions` of each row that is `in_scope`.
pub(crate) fn marks(table: &TableId, expressions: &[String], in_scope: &Condition) -> Statement {
    let mark = mark(expressions);
    let table = table.sql();
    stored(format!("SELECT DISTINCT _partition_id, {mark} FROM {table} WHERE {}", in_scope.bare))
        .under(Some(in_scope))
}

/// Holds for the rows of the partitions `ids` whose `expressions` have one of these `marks`, and that
/// meet `condition`.
pub(crate) fn marked(
    expressions: &[String],
    ids: &[String],
    marks: &[&str],
    condition: Option<&Condition>,
) -> Condition {
    let sql = format!("{} AND {} IN ({})", within(Some(ids)), mark(expressions), literals(marks));
    match condition {
        Some(also) => Condition::new(format!("{sql} AND ({})", also.bare), also.params.clone()),
        None => Condition::new(sql, Vec::new()),
    }
}

/// Deletes the rows that meet `condition`, or all. The statement fails once the empty table `latch` is
/// gone.
pub(crate) fn delete(table: &Table, condition: Option<&Condition>, latch: &TableId) -> Statement {
    let mut sql = format!("(SELECT count() FROM {}) = 0", latch.sql());
    let mut params = Vec::new();
    if let Some(condition) = condition {
        sql += &format!(" AND ({})", condition.bare);
        params.clone_from(&condition.params);
    }
    super::rows::delete(table, &Condition::new(sql, params)).set(SUBQUERIES_AT_ONCE, "1")
}
