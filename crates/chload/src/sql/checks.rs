//! Questions about the input's rows as a whole.

use super::condition::Condition;
use super::feed::DELETES;
use super::partitions::stored;
use super::statement::Statement;
use crate::schema::name::{TableId, quote_all};

/// A subquery of those of `rows` that meet `filter` and, in a feed, are no deletes. A statement that reads
/// it needs [`Statement::filtered`].
pub(crate) fn written(rows: &str, filter: Option<&Condition>, is_feed: bool) -> String {
    let mut conditions = vec![filter.map_or("1".to_owned(), |filter| filter.sql.clone())];
    if is_feed {
        conditions.push(format!("NOT {DELETES}"));
    }
    format!("(SELECT * FROM {rows} WHERE {})", conditions.join(" AND "))
}

fn fails(assertion: &str) -> String {
    format!("NOT ifNull(({assertion}), 0)")
}

/// How many of `rows` fail `assertion`, and how many there are. The server refuses this for an aggregate.
pub(crate) fn count_failing(rows: &str, assertion: &str) -> Statement {
    stored(format!("SELECT countIf({}), count() FROM {rows}", fails(assertion)))
}

/// The `columns` of up to `limit` of those rows, as JSON.
pub(crate) fn failing(rows: &str, assertion: &str, columns: &[&str], limit: usize) -> Statement {
    stored(format!(
        "SELECT formatRowNoNewline('JSONEachRow', {}) FROM {rows} WHERE {} LIMIT {limit}",
        quote_all(columns),
        fails(assertion)
    ))
}

/// Whether the aggregate `assertion` fails over `rows`, and the value of `figure` as text.
pub(crate) fn aggregate(rows: &str, assertion: &str, figure: &str) -> Statement {
    stored(format!(
        "SELECT toUInt8({}), ifNull(toString({figure}), 'null') FROM {rows}",
        fails(assertion)
    ))
}

/// How many days have rows `in_scope` of `target` but none among `input`, how many rows those are, and
/// the first of the days. `day` is the SQL for a row's day as a number.
pub(crate) fn missing_days(
    target: &TableId,
    in_scope: &Condition,
    day: &str,
    input: &str,
) -> Statement {
    stored(format!(
        "SELECT uniqExact({day}), count(), toUInt32(ifNull(min({day}), 0)) FROM {} \
         WHERE ({}) AND {day} NOT IN (SELECT {day} FROM {input})",
        target.sql(),
        in_scope.bare
    ))
    .under(Some(in_scope))
}
