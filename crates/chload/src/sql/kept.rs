//! Keeping partitions, and telling later whether the target still holds the same rows.

use std::collections::BTreeMap;

use super::define::definition;
use super::partitions::{stored, within};
use super::rows::computed;
use super::statement::{Statement, WIDE};
use crate::schema::lex;
use crate::schema::name::{TableId, quote};
use crate::schema::table::{Column, Table};
use crate::schema::types::ColumnType;

/// A rename that is harmless to repeat.
pub(crate) fn rename(from: &TableId, to: &TableId) -> Statement {
    definition(format!("RENAME TABLE IF EXISTS {} TO {}", from.sql(), to.sql()))
}

/// What the rows of some partitions are compared by.
pub(crate) struct Comparison<'a> {
    /// The target as it is now.
    pub table: &'a Table,
    pub columns: Vec<&'a Column>,
    pub partitions: &'a [String],
    /// The time in seconds. Rows that have expired by then do not count.
    pub now: i64,
}

impl Comparison<'_> {
    /// Each partition's id and a hash of its rows in `source`, as the target would hold them now. `renamed`
    /// has the names in `source` of columns that now have others.
    pub fn fingerprints(&self, source: &Table, renamed: &BTreeMap<String, String>) -> Statement {
        let mut items = Vec::new();
        for column in &self.table.columns {
            let name = quote(&column.name);
            match source.column(renamed.get(&column.name).unwrap_or(&column.name)) {
                Some(old) if old.is_stored() && old.ty == column.ty && old.name == column.name => {
                    items.push(name);
                }
                Some(old) if old.is_stored() => {
                    items.push(format!("CAST({} AS {}) AS {name}", quote(&old.name), column.ty));
                }
                _ => items.push(computed(column)),
            }
        }
        // Merges fold rows whenever they like.
        let modifier = if self.table.engine.collapses() { " FINAL" } else { "" };
        let rows = format!(
            "SELECT _partition_id AS _chload_id, {} FROM {}{modifier} WHERE {}",
            items.join(", "),
            source.id.sql(),
            within(Some(self.partitions))
        );

        let mut alive = vec!["1".to_owned()];
        for (due, condition) in self.table.engine.expiry_rules() {
            let condition = condition.unwrap_or("1");
            alive.push(format!("NOT ifNull({} AND ({condition}), 0)", self.has_come(due)));
        }
        let values: Vec<String> = self.columns.iter().map(|column| self.value(column)).collect();
        stored(format!(
            "SELECT _chload_id, toString((count(), sum(sipHash64(toString(tuple({})))))) FROM ({rows}) WHERE {} GROUP BY _chload_id",
            values.join(", "),
            alive.join(" AND ")
        ))
        .set("do_not_merge_across_partitions_select_final", "1")
        .with(WIDE)
    }

    fn has_come(&self, due: &str) -> String {
        format!("({due}) <= toDateTime({})", self.now)
    }

    /// The SQL for what is compared of `column`: what no merge changes.
    fn value(&self, column: &Column) -> String {
        let mut value = quote(&column.name);
        if matches!(&column.ty, ColumnType::Other(ty) if ty.starts_with("AggregateFunction(")) {
            value = format!("finalizeAggregation({value})");
        }
        if self.adds_floats(column) {
            // The last digits of the sum depend on the order of the merges.
            value = format!("toFloat32({value})");
        }
        match self.table.expiring_columns.get(&column.name) {
            Some(due) => format!("if({}, '', toString(tuple({value})))", self.has_come(due)),
            None => value,
        }
    }

    /// Whether merges add up floats in `column`.
    fn adds_floats(&self, column: &Column) -> bool {
        let Table { engine, sorting_key, .. } = self.table;
        let is_summing = engine.variant() == "SummingMergeTree";
        if !is_summing && engine.variant() != "AggregatingMergeTree" {
            return false;
        }
        let adds = |word: &String| ["sum", "sumIf", "avg", "avgIf"].contains(&word.as_str());
        match &column.ty {
            ColumnType::Other(ty) => ty.contains("Float") && lex::identifiers(ty).iter().any(adds),
            ty if *ty.base() != ColumnType::Float64 => false,
            ColumnType::SimpleAggregate { function, .. } => function.starts_with("sum"),
            _ => is_summing && !self.table.columns_in(sorting_key).contains(&column),
        }
    }
}
