//! Which rows of a view's table must be computed again when its source changes.
//!
//! A *slice* is the rows that have some values of one column, such as three days. It can be computed
//! alone if every view that writes into the table takes that column from one source column, row by row,
//! and the table never folds rows that differ in it.

use crate::base::error::{Error, Result, brief};
use crate::options::Views;
use crate::options::scope::Scope;
use crate::schema::name::{TableId, literal, quote};
use crate::schema::partition::key_elements;
use crate::schema::table::{Column, Table};
use crate::schema::view::MaterializedView;
use crate::schema::{lex, user_sql};

/// The hint when a view cannot be refreshed.
pub(crate) const USE_REBUILD: &str =
    "--views rebuild computes its whole table again, from the rows that its source has now";

/// A view, and the table whose inserts it follows.
#[derive(Clone, Debug)]
pub(crate) struct Feeder {
    pub view: MaterializedView,
    pub source: Table,
}

/// How one table of views is computed again.
#[derive(Clone, Debug)]
pub(crate) struct RollupPlan {
    pub table: Table,
    /// All views that write into it.
    pub feeders: Vec<Feeder>,
    /// `None` if the whole table is computed again.
    pub slicing: Option<Slicing>,
}

/// What tells the slice that a row belongs to.
#[derive(Clone, Debug)]
pub(crate) struct Slicing {
    /// The type of the keys' values.
    pub ty: String,
    /// For a row of the view's table.
    pub key: SliceKey,
    /// For a row of each feeder's source.
    pub source_keys: Vec<SliceKey>,
}

#[derive(Clone, Debug)]
pub(crate) struct SliceKey {
    pub column: Column,
    pub sql: String,
}

/// Refuses a table with views under [`Views::Error`], and gives the warning for [`Views::Warn`].
pub(crate) fn check_views(table: &Table, policy: Views, mode: &str) -> Result<Option<String>> {
    if table.views.is_empty() {
        return Ok(None);
    }
    let views = brief(table.views.iter().map(|view| &view.id));
    let message =
        format!("the {mode} bypasses the materialized views {views}, which keep their rows");
    let way_out = "--views refresh brings them up to date";
    match policy {
        Views::Warn => Ok(Some(format!("{message}; {way_out}"))),
        Views::Error => Err(Error::config(message).with_hint(way_out)),
        Views::Refresh | Views::Rebuild => Ok(None),
    }
}

/// The refusal of a `view` that neither a refresh nor a rebuild can deal with.
pub(crate) fn unsupported(view: &TableId, why: impl std::fmt::Display) -> Error {
    Error::config(format!("the view {view} cannot be computed again: {why}"))
        .with_hint("--views warn leaves all views as they are")
}

impl RollupPlan {
    pub fn new(table: Table, feeders: Vec<Feeder>, policy: Views) -> Result<Self> {
        for feeder in &feeders {
            feeder.require_stored_rows(&table)?;
        }
        let mut plan = Self { table, feeders, slicing: None };
        if policy == Views::Refresh {
            plan.slicing = Some(plan.find_slicing()?);
        }
        Ok(plan)
    }

    /// What people call the table, and what other views may read it by.
    pub fn name(&self) -> &TableId {
        let owner = self.feeders.iter().find(|feeder| feeder.view.has_inner_table);
        owner.map_or(&self.table.id, |feeder| &feeder.view.id)
    }

    /// Refuses a `scope` that would take other rows once this table is swapped, which is before its source.
    pub fn require_unread_by(&self, scope: &Scope) -> Result<()> {
        let mut names = self.feeders.iter().map(|feeder| &feeder.view.id).chain([&self.table.id]);
        let Some(id) = names.find(|id| scope.may_read(&id.table)) else {
            return Ok(());
        };
        Err(Error::config(format!("--where reads {id}, which changes during the run"))
            .with_hint("save what it needs in a table first, with a replace and --query"))
    }

    /// The finest slicing whose source column is in the source's partition key, or else the finest.
    fn find_slicing(&self) -> Result<Slicing> {
        for Feeder { view, source } in &self.feeders {
            require_sliceable(view, source)?;
        }
        let mut slicings = Vec::new();
        for column in self.table.columns.iter().filter(|column| self.keeps_apart(column)) {
            let keys = self.feeders.iter().map(|feeder| feeder.source_key(column));
            if let Some(source_keys) = keys.collect::<Option<Vec<_>>>() {
                let (sql, ty) = slice_key(&quote(&column.name), column);
                let key = SliceKey { column: column.clone(), sql };
                slicings.push(Slicing { ty, key, source_keys });
            }
        }
        let cost = |slicing: &Slicing| {
            let keys = slicing.source_keys.iter().zip(&self.feeders);
            keys.map(|(key, feeder)| (!feeder.is_partitioned_by(&key.column), coarseness(key)))
                .max()
        };
        slicings.into_iter().min_by_key(cost).ok_or_else(|| {
            let views = brief(self.feeders.iter().map(|feeder| &feeder.view.id));
            Error::config(format!(
                "the view {views} cannot be refreshed: {} keeps its rows apart by no day or month of their source, so no slice of it can be computed alone",
                self.name()
            ))
            .with_hint(USE_REBUILD)
        })
    }

    /// Whether the table never folds two rows that differ in `column`.
    fn keeps_apart(&self, column: &Column) -> bool {
        let Table { engine, sorting_key, partition_key, expiring_columns, .. } = &self.table;
        let is_column = |sql: &&str| {
            lex::single(sql).is_some_and(|token| token.identifier() == Some(&column.name))
        };
        let is_in_key =
            key_elements(sorting_key).iter().chain(&key_elements(partition_key)).any(is_column);
        let is_rolled_up =
            engine.ttl().is_some_and(|ttl| lex::split_at_keyword(ttl, "GROUP").is_some());
        column.is_insertable()
            && column.is_stored()
            && !expiring_columns.contains_key(&column.name)
            && (is_in_key || !(engine.collapses() || is_rolled_up))
    }

    /// What the result may differ in from what the views gave at the time.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for Feeder { view, source } in &self.feeders {
            let id = &view.id;
            let calls = user_sql::calls(&view.query);
            let looks_up = calls.iter().any(|name| name.starts_with("dict") || *name == "joinGet");
            let has_join =
                lex::identifiers(&view.query).iter().any(|word| word == "IN" || word == "JOIN")
                    && view.tables().len() > 1;
            if looks_up || has_join || user_sql::volatile_call(&view.query).is_some() {
                warnings.push(format!(
                    "the view {id} is computed again with today's values of its joins, dictionaries and now()"
                ));
            }
            if source.engine.is_replacing() {
                warnings.push(format!(
                    "the view {id} is computed from the rows that {} stores, among which merges may have dropped superseded ones",
                    source.id
                ));
            }
            if self.slicing.is_none() && !source.engine.expiry_rules().is_empty() {
                warnings.push(format!(
                    "the view {id} loses what it held of the rows that have expired from {}",
                    source.id
                ));
            }
        }
        warnings
    }
}

fn require_sliceable(view: &MaterializedView, source: &Table) -> Result<()> {
    let tables = view.tables();
    let why = if let Some(clause) = view.clause_across_groups() {
        format!("its query has {clause}")
    } else if view.source().is_none_or(|source| source.is_nested) {
        "it reads its source in a subquery".to_owned()
    } else if tables.iter().filter(|table| table.id == source.id).count() > 1 {
        "it reads its source twice".to_owned()
    } else if let Some(name) =
        source.expiring_columns.keys().find(|name| lex::identifiers(&view.query).contains(name))
    {
        format!("the values of `{name}` expire from {}", source.id)
    } else {
        return Ok(());
    };
    let message = format!(
        "the view {} cannot be refreshed: {why}, so no slice of it can be computed alone",
        view.id
    );
    Err(Error::config(message).with_hint(USE_REBUILD))
}

impl Feeder {
    /// Refuses a view whose rows, or whose source's, cannot be read and swapped here.
    fn require_stored_rows(&self, table: &Table) -> Result<()> {
        let Self { view, source } = self;
        let why = if view.is_refreshable {
            "it runs on a schedule".to_owned()
        } else if let Some(other) = [table, source].into_iter().find(|table| !table.shows_parts()) {
            format!(
                "{} is no MergeTree whose parts can be seen, but a {}",
                other.id, other.engine.name
            )
        } else if source.engine.is_replicated() && !table.engine.is_replicated() {
            format!("{} is replicated, but each replica has a {} of its own", source.id, table.id)
        } else {
            return Ok(());
        };
        Err(unsupported(&view.id, why))
    }

    fn is_partitioned_by(&self, column: &Column) -> bool {
        self.source.columns_in(&self.source.partition_key).contains(&column)
    }

    /// The slice of `column`, in the view's table, that a row of the source goes into. It must be a
    /// period of a time, or a column that the source is partitioned by.
    fn source_key(&self, column: &Column) -> Option<SliceKey> {
        let expression = self.view.expression_of(&column.name)?;
        let names = lex::identifiers(&expression);
        let mut names = names.iter().filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()));
        let source = self.source.column(names.next()?)?;
        let calls = user_sql::calls(&expression);
        if names.any(|name| *name != source.name)
            || !calls.iter().all(|name| is_time_function(name))
        {
            return None;
        }
        let is_period = is_time(column)
            || calls.first().is_some_and(|name| name.starts_with("toYYYY") || *name == "toYear");
        let is_partition = calls.is_empty() && self.is_partitioned_by(source);
        if !(is_period || is_partition) || !source.is_stored() {
            return None;
        }
        let mut ty = column.ty.plain();
        if source.ty.is_nullable() {
            // The view's own condition may be what keeps nulls out of its table.
            ty = ty.nullable().unwrap_or(ty);
        }
        let stored = format!("CAST({expression}, {})", literal(&ty.to_string()));
        Some(SliceKey { column: source.clone(), sql: slice_key(&stored, column).0 })
    }
}

fn is_time(column: &Column) -> bool {
    column.ty.is_date() || column.ty.timestamp().is_some()
}

/// Whether `name` is a function of one row that converts or rounds a time.
fn is_time_function(name: &str) -> bool {
    let converts = name.strip_prefix("to").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let others = ["CAST", "DATE", "dateTrunc", "date_trunc", "timeSlot", "intDiv", "assumeNotNull"];
    converts
        || others.iter().any(|other| other.eq_ignore_ascii_case(name))
        || name.starts_with("fromUnixTimestamp")
        || name.starts_with("parseDateTime")
}

/// The key of the slice for a `value` of `column`, and its type. Times are sliced by the day.
fn slice_key(value: &str, column: &Column) -> (String, String) {
    if is_time(column) {
        return (format!("toYYYYMMDD({value})"), "UInt32".to_owned());
    }
    (value.to_owned(), column.ty.base().to_string())
}

/// A rank for how many source rows one value of `key` stands for.
fn coarseness(key: &SliceKey) -> u8 {
    let sql = key.sql.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| sql.contains(word));
    if !is_time(&key.column) {
        4
    } else if has(&["year"]) {
        3
    } else if has(&["month", "quarter", "toyyyymm("]) {
        2
    } else {
        u8::from(has(&["week", "monday"]))
    }
}
