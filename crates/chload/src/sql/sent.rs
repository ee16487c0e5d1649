//! The rows as they are sent, and the SQL that completes them on the server.
//!
//! Most columns are sent as they are stored. A variant is sent in its carrier, and a column whose
//! `DEFAULT` some rows take is sent beside a flag.

use std::sync::Arc;

use super::define::ANY_TYPE;
use super::rows::{computed, extended, into_staging};
use super::statement::Statement;
use crate::native::Layout;
use crate::schema::name::{TableId, literal, quote, quote_all};
use crate::schema::table::{Column, Table};
use crate::schema::types::{ColumnType, carrier, variants};

/// A column of the table that is sent.
pub(crate) struct SentColumn<'a> {
    pub column: &'a Column,
    /// The plain type that its values were converted to.
    pub converted: &'a ColumnType,
    /// Whether a flag follows it, which is 1 for the rows that take its `DEFAULT`.
    pub has_flag: bool,
}

impl SentColumn<'_> {
    /// Whether the server computes the column from what is sent.
    pub fn is_completed(&self) -> bool {
        self.has_flag || self.converted.any(&ColumnType::is_variant)
    }
}

#[derive(Debug)]
pub(crate) struct SentRows {
    pub layout: Arc<Layout>,
    /// The columns of the completed rows.
    names: Vec<String>,
    /// Those, and any that a default has read, since the table might compute them again to other values.
    inserted: Vec<String>,
    /// The items of a `SELECT` that compute those which the layout lacks.
    items: Vec<String>,
}

impl SentRows {
    /// The rows of `columns` of `table`, followed by `more` columns of chload's own.
    pub fn new(table: &Table, columns: &[SentColumn<'_>], more: &[(&str, ColumnType)]) -> Self {
        let mut sent = Vec::new();
        let mut items = Vec::new();

        for (position, sent_column) in columns.iter().enumerate() {
            let &SentColumn { column, converted, has_flag } = sent_column;
            if !sent_column.is_completed() {
                sent.push((column.name.clone(), carrier(converted)));
                continue;
            }
            let carried = format!("_chload_value_{position}");
            let ty = literal(&column.ty.plain().to_string());
            let mut value = format!("CAST({}, {ty})", assembled(converted, &carried, 0));
            sent.push((carried, carrier(converted)));
            if let Some(default) = &column.computed
                && has_flag
            {
                let flag = format!("_chload_default_{position}");
                value = format!("if({flag}, CAST(({}), {ty}), {value})", default.expression);
                sent.push((flag, ColumnType::uint(8)));
            }
            items.push(format!("{value} AS {}", quote(&column.name)));
        }
        sent.extend(more.iter().map(|(name, ty)| ((*name).to_owned(), ty.clone())));

        let mut names: Vec<String> = columns.iter().map(|sent| sent.column.name.clone()).collect();
        names.extend(more.iter().map(|(name, _)| (*name).to_owned()));

        let mut inserted = names.clone();
        for source in default_sources(table, columns) {
            items.push(computed(source));
            // Numbered rows go to a table that has only the sent columns.
            if source.is_stored() && more.is_empty() {
                inserted.push(source.name.clone());
            }
        }
        let layout = Arc::new(Layout::new(sent.iter().map(|(name, ty)| (name.as_str(), ty))));
        Self { layout, names, inserted, items }
    }

    /// The columns of the layout, as a table function takes them.
    pub fn structure(&self) -> String {
        let columns =
            self.layout.columns().iter().map(|(name, ty)| format!("{} {ty}", quote(name)));
        columns.collect::<Vec<_>>().join(", ")
    }

    /// The completed rows as SQL, given the table or subquery that has them as they were sent.
    pub fn completed(&self, sent: &str) -> String {
        if self.items.is_empty() {
            sent.to_owned()
        } else {
            format!("({})", self.select(&self.names, sent))
        }
    }

    fn select(&self, names: &[String], sent: &str) -> String {
        format!("SELECT {} FROM {}", quote_all(names), extended(sent, &self.items))
    }

    /// Sends blocks into a staging table. Under one `token` they land once, however often they are sent.
    pub fn insert(&self, table: &TableId, token: &str) -> Statement {
        let insert = format!("INSERT INTO {} ({})", table.sql(), quote_all(&self.inserted));
        if self.items.is_empty() {
            return into_staging(format!("{insert} FORMAT Native"), &self.layout, token);
        }
        let select = self.select(&self.inserted, &format!("input({})", literal(&self.structure())));
        self.with_settings(into_staging(
            format!("{insert} {select} FORMAT Native"),
            &self.layout,
            token,
        ))
    }

    /// The text of an `INSERT` of the rows that the `query` gives in the columns of the layout.
    pub(super) fn insert_from(&self, table: &TableId, query: &str) -> String {
        let select = if self.items.is_empty() {
            query.to_owned()
        } else {
            self.select(&self.inserted, &format!("({query})"))
        };
        format!("INSERT INTO {} ({}) {select}", table.sql(), quote_all(&self.inserted))
    }

    /// `statement`, which completes rows, with the settings for that.
    pub fn with_settings(&self, statement: Statement) -> Statement {
        if self.items.is_empty() {
            return statement;
        }
        statement.with(ANY_TYPE).with(&[
            ("cast_string_to_variant_use_inference", "0"),
            ("cast_string_to_dynamic_use_inference", "0"),
            ("cast_keep_nullable", "0"),
            ("insert_allow_materialized_columns", "1"),
            ("insert_null_as_default", "0"),
            // A default is computed only for the rows that take it.
            ("short_circuit_function_evaluation", "enable"),
            // The token only holds if a repeat gives the same blocks in the same order.
            ("deduplicate_insert_select", "enable_even_for_bad_queries"),
            ("max_threads", "1"),
        ])
    }
}

/// The columns of `table` that are not `sent`, and that the defaults of those read.
fn default_sources<'a>(table: &'a Table, sent: &[SentColumn<'a>]) -> Vec<&'a Column> {
    let is_sent = |name: &str| sent.iter().any(|sent| sent.column.name == name);
    let flagged = sent.iter().filter(|sent| sent.has_flag);
    let mut sources: Vec<_> =
        flagged.flat_map(|sent| table.default_sources(sent.column, &is_sent)).collect();
    sources.sort_by_key(|source| &source.name);
    sources.dedup_by_key(|source| &source.name);
    sources
}

/// The value of the plain type `ty`, given the `value` of its carrier.
fn assembled(ty: &ColumnType, value: &str, depth: usize) -> String {
    if !ty.any(&ColumnType::is_variant) {
        return value.to_owned();
    }
    let cast =
        |value: &str, ty: &ColumnType| format!("CAST({value}, {})", literal(&ty.to_string()));
    let element = |position: usize| format!("tupleElement({value}, {})", position + 1);
    let item = format!("_chload_item_{depth}");
    let each = |inner, list: &str| {
        format!("arrayMap({item} -> {}, {list})", assembled(inner, &item, depth + 1))
    };
    match ty {
        ColumnType::Array(inner) => each(inner, value),
        ColumnType::Map(_, inner) => format!(
            "mapFromArrays(mapKeys({value}), {})",
            each(inner, &format!("mapValues({value})"))
        ),
        ColumnType::Tuple(members) => {
            let elements = members
                .iter()
                .enumerate()
                .map(|(position, member)| assembled(&member.ty, &element(position), depth + 1));
            format!("tuple({})", elements.collect::<Vec<_>>().join(", "))
        }
        _ => {
            let mut branches = String::new();
            for (position, member) in variants(ty).into_iter().enumerate() {
                let typed =
                    cast(&assembled(&member.plain(), &element(position + 1), depth + 1), &member);
                // Text that is cast to a variant of several types would be parsed.
                let tagged = cast(&typed, &ColumnType::Variant(vec![member]));
                branches += &format!("{} = {position}, {}, ", element(0), cast(&tagged, ty));
            }
            format!("multiIf({branches}{})", cast("NULL", ty))
        }
    }
}
