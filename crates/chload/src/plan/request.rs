//! What a write asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pull::FileSchema;
use super::shape::ColumnMapping;
use crate::base::error::{Error, RUN_AGAIN, Result};
use crate::base::release::Release;
use crate::convert::{Allowances, Converter, EpochUnit, InputColumn, Nulls, Rules, ValueContext};
use crate::options::{BoundSql, Duplicates, Mode, Nullability, WriteOptions};
use crate::schema::name::TableId;
use crate::schema::table::{Column, Replication, Table};
use crate::schema::types::{ColumnType, Nested, variants};

/// Everything about a write to one table on one server that does not depend on the table's state.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub target: TableId,
    pub mode: Mode,
    pub options: WriteOptions,
    pub rules: Rules,
    pub release: Release,
    pub columns: Vec<InputColumn>,
    /// The table's names for input columns that were matched by position, or loosely.
    pub matched_names: BTreeMap<String, String>,
    /// Set if the columns are those of a query's result.
    pub query: Option<BoundSql>,
    /// If the server is to read the files itself, each of their schemas.
    pub pulled: Vec<Arc<FileSchema>>,
    /// Whether the rows are not the caller's, but those of a view or of an undo.
    pub is_derived: bool,
    /// Set for an upsert that follows the commits of a Delta table.
    pub commits: Option<Following>,
    /// Whether this is an append that the ledger must keep from landing twice.
    pub exactly_once: bool,
    pub replication: Replication,
    /// Set if the target is a shard of a `Distributed` table.
    pub sharding: Option<Sharding>,
}

/// What an upsert that follows a Delta table's commits is given. Their order decides, whatever the
/// versions of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Following {
    /// All rows of one commit.
    Snapshot,
    /// The rows that leave and enter. If keys are checked, each that enters must be absent by then.
    Changes { checks_keys: bool },
}

/// A target's place under a `Distributed` table.
#[derive(Clone, Debug)]
pub(crate) struct Sharding {
    pub cluster: String,
    /// The sharding key as SQL. It is empty if the table has none.
    pub key: String,
    /// The position among the shards, from 0.
    pub index: usize,
}

impl Request {
    /// The name of an input column in the table.
    pub(super) fn name_of<'a>(&'a self, column: &'a InputColumn) -> &'a str {
        let name = column.field.name();
        self.options.renames.get(name).or(self.matched_names.get(name)).unwrap_or(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| self.name_of(column))
    }

    /// The target's position among the shards, from 0.
    pub fn shard_index(&self) -> usize {
        self.sharding.as_ref().map_or(0, |sharding| sharding.index)
    }

    /// Whether running the write a second time leaves the table as running it once does.
    pub fn is_repeatable(&self) -> bool {
        !self.mode.is_append() || self.exactly_once
    }

    /// Whether no row passes through the client.
    pub fn is_read_by_server(&self) -> bool {
        self.query.is_some() || self.options.pull
    }

    pub(super) fn is_plain_append(&self) -> bool {
        self.mode.is_append() && !self.exactly_once
    }

    /// Whether `--max-shrink` is about the whole table. An upsert's scope is only its own keys.
    pub fn limits_shrinking_of_table(&self) -> bool {
        self.options.max_shrink.is_some() && matches!(self.mode, Mode::Upsert { .. })
    }

    pub fn keeps_last_duplicate(&self) -> bool {
        matches!(self.mode, Mode::Upsert { duplicates: Duplicates::Last, .. })
    }

    /// Whether this is an upsert under which the columns that the input lacks keep their values.
    pub fn is_partial(&self) -> bool {
        self.options.partial && matches!(self.mode, Mode::Upsert { .. })
    }

    pub(super) fn marks_deletes(&self) -> bool {
        self.options.delete_when.is_some() && matches!(self.mode, Mode::Upsert { .. })
    }

    /// Whether the `input` column marks deletes, which is no reason for the table to have it.
    pub(super) fn is_delete_mark(&self, input: &InputColumn) -> bool {
        let mark = self.options.delete_when.as_ref();
        self.marks_deletes() && mark.is_some_and(|mark| mark.column == self.name_of(input))
    }

    /// What to do when another client's inserts have stopped the write.
    pub fn hint_for_other_writers(&self) -> &'static str {
        if self.is_partial() || self.is_derived {
            RUN_AGAIN
        } else if self.options.atomic {
            "run the same command again; --in-place, instead of --atomic, works beside other writers"
        } else {
            "run the same command again; --in-place works beside other writers"
        }
    }

    pub fn sharding_key(&self) -> Option<&String> {
        self.sharding.as_ref().map(|sharding| &sharding.key)
    }

    /// The column of `table` that an input column goes into, under its new name or its old one.
    fn column_for<'a>(&self, input: &InputColumn, table: &'a Table) -> Option<&'a Column> {
        let name = self.name_of(input);
        table.column(name).or_else(|| table.column(self.old_name(name)?))
    }

    /// The name that `--rename` turns into `name`.
    pub(super) fn old_name(&self, name: &str) -> Option<&str> {
        let (old, _) = self.options.renames.iter().find(|(_, new)| *new == name)?;
        Some(old)
    }

    /// For each input column, the type that it is declared to have, or has in `table`.
    pub fn target_types(&self, table: Option<&Table>) -> Vec<Option<ColumnType>> {
        let target_type = |input| {
            let declared = self.declared(self.name_of(input)).ok().flatten();
            declared
                .or_else(|| Some(self.column_for(input, table?)?.ty.clone()))
                .or_else(|| self.epoch_type(input))
        };
        self.columns.iter().map(target_type).collect()
    }

    /// Whether the plan depends on something that only reading all rows can tell. Columns that are
    /// `provisional` are tried as they are, unless a column must be created for one.
    pub fn needs_survey(&self, table: Option<&Table>, provisional: bool) -> bool {
        if self.is_read_by_server() {
            return false;
        }
        let Some(table) = table else {
            let by_data = self.options.nullability() == Nullability::Data;
            let is_unknown = |column: &InputColumn| column.nulls == Nulls::Unknown;
            return provisional || (by_data && self.columns.iter().any(is_unknown));
        };
        let may_change = |input: &InputColumn| match self.column_for(input, table) {
            None => provisional && !self.is_delete_mark(input),
            Some(column) => {
                let may_relax = column.ty.nullable().is_some_and(|ty| ty != column.ty);
                !provisional && may_relax && matches!(input.nulls, Nulls::Unknown | Nulls::Unstated)
            }
        };
        self.options.schema_evolution.alters() && self.columns.iter().any(may_change)
    }

    /// The converter for the `input` column that goes into `column`.
    pub fn converter<'a>(&'a self, input: usize, column: &Column) -> Converter<'a> {
        let options = &self.options;
        let allowances = Allowances {
            rounds: options.round.contains(&column.name),
            null_as_default: options.null_as_default,
            epoch: options.epoch.get(&column.name).copied(),
        };
        Converter(ValueContext { note: column.note, allowances, ..self.exact_converter(input).0 })
    }

    /// The same without any allowance.
    pub fn exact_converter(&self, input: usize) -> Converter<'_> {
        Converter(ValueContext::exact(&self.rules, self.columns[input].cells.as_ref()))
    }

    /// The type of a new column that `--epoch` names. Seconds may have a fraction, unless they are integers.
    pub(super) fn epoch_type(&self, input: &InputColumn) -> Option<ColumnType> {
        let digits = match self.options.epoch.get(self.name_of(input))? {
            EpochUnit::Seconds if !input.field.data_type().is_integer() => 6,
            unit => unit.digits(),
        };
        Some(ColumnType::DateTime64 { digits, zone: Some("UTC".to_owned()) })
    }

    /// The plain type that the values of `mapping` are converted to. A `Dynamic` column gets a typed
    /// input in its own type.
    pub fn converted_type(&self, mapping: &ColumnMapping) -> ColumnType {
        let plain = mapping.column.ty.plain();
        let input = &self.columns[mapping.input];
        if let ColumnType::Dynamic(_) = plain
            && input.cells.is_none()
            && let Some(own) = input.new_type(Nested::Native).map(|own| own.plain())
            && !variants(&plain).contains(&own)
        {
            return ColumnType::Variant([variants(&plain), vec![own]].concat());
        }
        plain
    }

    /// The type that `--type` gives the column `name`.
    pub(super) fn declared(&self, name: &str) -> Result<Option<ColumnType>> {
        let Some(text) = self.options.types.get(name) else {
            return Ok(None);
        };
        let ty = ColumnType::parse(text);
        if !ty.is_writable() {
            let message =
                format!("--type gives `{name}` the type {ty}, which is not one that chload writes");
            return Err(Error::config(message).with_hint(
                "spell it as ClickHouse prints it, such as Int64, Decimal(10, 2) or Nullable(String)",
            ));
        }
        Ok(Some(ty))
    }
}
