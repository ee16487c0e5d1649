//! Running a view's query over its source as a change will leave it.

use super::condition::Condition;
use super::partitions::stored;
use super::rows::{KEEP_ALL, not_yet_copied};
use super::statement::{Statement, WIDE};
use crate::plan::rollup::SliceKey;
use crate::schema::name::{TableId, quote, quote_all};
use crate::schema::table::{ComputedKind, Table};
use crate::schema::view::MaterializedView;

/// What a change does to the rows of a table that exists. It holds while staging has only the new rows.
#[derive(Clone, Debug)]
pub(crate) struct ChangedRows {
    pub table: TableId,
    /// Another name that views may read it by: that of the view whose inner table it is.
    pub owner: Option<TableId>,
    /// The columns that it has both before and after.
    pub columns: Vec<String>,
    /// `None` is all rows.
    pub removed: Option<Condition>,
    /// The column whose value alone says whether a row is removed, if there is one.
    pub removed_by: Option<String>,
    /// A table or a subquery of the new rows.
    pub added: Option<String>,
}

impl ChangedRows {
    /// No change to `table`.
    pub fn none(table: &Table) -> Self {
        let readable = table.columns.iter().filter(|c| c.kind() != Some(ComputedKind::Ephemeral));
        Self {
            table: table.id.clone(),
            owner: None,
            columns: readable.map(|column| column.name.clone()).collect(),
            removed: Some(Condition::new("0".to_owned(), Vec::new())),
            removed_by: None,
            added: None,
        }
    }

    pub fn is_named(&self, id: &TableId) -> bool {
        self.table == *id || self.owner.as_ref() == Some(id)
    }

    /// Each value that `key` has in a row which goes or comes, as text.
    pub fn slice(&self, key: &SliceKey) -> Statement {
        let value = format!("toString({})", key.sql);
        let removed = self.removed.as_ref().map_or("1", |removed| &removed.bare);
        let mut text = format!("SELECT DISTINCT {value} FROM {} WHERE {removed}", self.table.sql());
        if let Some(added) = &self.added {
            text += &format!(" UNION ALL SELECT DISTINCT {value} FROM {added}");
        }
        stored(text).under(self.removed.as_ref())
    }

    /// The earliest value of the time `key` in `slice` whose rows are `due` to expire by now and are not
    /// all replaced, if there is one. Every hour since 1970 is tried, since such rows leave no trace.
    pub fn expired(&self, key: &SliceKey, slice: &Condition, due: &str) -> Statement {
        let name = quote(&key.column.name);
        let mut conditions = vec![slice.sql.clone(), format!("({due}) <= now()")];
        let mut params = slice.params.clone();
        if let Some(removed) = &self.removed
            && self.removed_by.as_ref() == Some(&key.column.name)
        {
            conditions.push(removed.negated().sql);
            params.extend_from_slice(&removed.params);
        }
        let hours =
            "toDateTime(3600 * arrayJoin(range(toUInt32(intDiv(toUInt32(now()), 3600) + 1))))";
        Statement::new(format!(
            "SELECT toString({name}) FROM (SELECT CAST({hours} AS {}) AS {name}) WHERE {} ORDER BY {name} LIMIT 1",
            key.column.ty.base(),
            conditions.join(" AND ")
        ))
        .bind_all(&params)
    }

    /// A subquery of the rows `within` a slice, or of all, once the change is made.
    fn afterwards(&self, within: Option<&Condition>) -> String {
        let columns = quote_all(&self.columns);
        let within = within.map_or("1", |slice| &slice.bare);
        let mut kept = format!("SELECT {columns} FROM {} WHERE ({within}) AND ", self.table.sql());
        kept += &self.removed.as_ref().map_or("0".to_owned(), |removed| removed.negated().sql);
        if self.removed.as_ref().is_some_and(|removed| removed.matches_nulls) {
            kept += " SETTINGS transform_null_in = 1";
        }
        match &self.added {
            Some(added) => {
                format!("(({kept}) UNION ALL (SELECT {columns} FROM {added} WHERE {within}))")
            }
            None => format!("({kept})"),
        }
    }
}

/// A view's query, as it reads its tables after their changes.
pub(crate) struct Recomputation {
    pub query: String,
    pub params: Vec<(String, String)>,
}

impl Recomputation {
    /// The query of `view` over the rows of its `source` that are in `slice`, and over any other table that
    /// it reads among `changes`.
    pub fn new(
        view: &MaterializedView,
        source: &ChangedRows,
        slice: Option<&Condition>,
        changes: &[ChangedRows],
    ) -> Self {
        let main = view.source().map(|table| table.span);
        let mut query = view.query.clone();
        let mut params = slice.map(|slice| slice.params.clone()).unwrap_or_default();
        for table in view.tables().into_iter().rev() {
            let (rows, within) = match changes.iter().find(|rows| rows.is_named(&table.id)) {
                _ if slice.is_some() && main.as_ref() == Some(&table.span) => (source, slice),
                Some(rows) => (rows, None),
                None => continue,
            };
            params.extend(rows.removed.iter().flat_map(|removed| removed.params.clone()));
            let replacement = format!("{} AS {}", rows.afterwards(within), quote(&table.alias));
            query.replace_range(table.span, &replacement);
        }
        Self { query, params }
    }

    /// Adds these `columns` of its result to `staging`, converted as the view would convert them.
    pub fn insert(&self, staging: &TableId, columns: &[String]) -> Statement {
        let columns = quote_all(columns);
        stored(format!(
            "INSERT INTO {} ({columns}) SELECT {columns} FROM ({}) WHERE {}",
            staging.sql(),
            self.query,
            not_yet_copied(staging)
        ))
        .bind_all(&self.params)
        .with(WIDE)
        .with(KEEP_ALL)
        .with(&[("optimize_on_insert", "0"), ("max_insert_threads", "1")])
    }
}
