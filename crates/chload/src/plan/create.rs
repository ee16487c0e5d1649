//! The table that a first write creates.

use chrono_tz::Tz;

use super::request::{Request, Sharding};
use super::shape::{ColumnMapping, Problem, TableShape, refuse};
use super::ttl;
use crate::base::error::{Error, Result};
use crate::convert::{InputColumn, Nulls};
use crate::options::{Mode, Nullability, WriteOptions, fragment};
use crate::schema::lex;
use crate::schema::name::{literal, quote};
use crate::schema::partition::key_elements;
use crate::schema::table::{
    Column, Computed, ComputedKind, Engine, Replication, Table, unknown_column,
};
use crate::schema::types::{ColumnType, Note};

pub(super) fn shape(request: &Request) -> Result<TableShape> {
    let options = &request.options;
    let sorting = sorting_key(request)?;
    let mut engine = engine(request)?;
    let ttl = options.ttl.as_deref().map(|ttl| fragment(ttl, "--ttl")).transpose()?;
    let mappings = mappings(request)?;
    let columns: Vec<Column> = mappings.iter().map(|mapping| mapping.column.clone()).collect();
    let partition_key = partition_key(request, &columns)?;
    let sorting_key = sorting.join(", ");

    let mut clauses = Vec::new();
    if !partition_key.is_empty() {
        clauses.push(format!("PARTITION BY {partition_key}"));
    }
    match &sorting[..] {
        [] if !engine.is_merge_tree() => {}
        [] => clauses.push("ORDER BY tuple()".to_owned()),
        [only] => clauses.push(format!("ORDER BY {only}")),
        _ => clauses.push(format!("ORDER BY ({sorting_key})")),
    }
    match ttl {
        Some(ttl) if request.release.has_wide_ttl() => clauses.push(format!("TTL {ttl}")),
        Some(ttl) => clauses.push(format!("TTL {}", ttl::narrowed(ttl, &columns))),
        None => {}
    }
    engine.clauses = clauses.join(" ");
    engine.settings =
        options.table_settings.iter().map(|(name, value)| setting(name, value)).collect();

    let table = Table {
        id: request.target.clone(),
        keeper: engine.keeper_path(&request.target, "{uuid}"),
        engine,
        columns,
        partition_key,
        sorting_key,
        extras: Vec::new(),
        expiring_columns: Default::default(),
        views: Vec::new(),
    };
    Ok(TableShape {
        table,
        mappings,
        changes: Vec::new(),
        warnings: Vec::new(),
        problems: Vec::new(),
    })
}

/// The engine and its arguments, still without clauses and settings.
fn engine(request: &Request) -> Result<Engine> {
    let text = request.options.engine.as_deref().unwrap_or("MergeTree");
    let mut engine = Engine::parse(fragment(text, "--engine")?);
    if !engine.clauses.is_empty() || !engine.settings.is_empty() {
        return Err(Error::config("--engine takes only an engine and its arguments")
            .with_hint("use --order-by, --partition-by, --ttl and --table-setting for the rest"));
    }
    if request.replication != Replication::None && engine.is_merge_tree() && !engine.is_replicated()
    {
        engine.name.insert_str(0, "Replicated");
    }
    if request.replication == Replication::ByTable
        && let Some(Sharding { cluster, index, .. }) = &request.sharding
        && engine.keeper_path(&request.target, "").is_none()
    {
        if !engine.is_replicated() {
            let name = &engine.name;
            let message =
                format!("the shards of {cluster} have replicas, and {name} cannot replicate");
            return Err(Error::config(message));
        }
        // The macro `{shard}` may number the shards of another cluster.
        let path = format!("/clickhouse/tables/{cluster}/{}/{{database}}/{{table}}", index + 1);
        engine.arguments.splice(..0, [literal(&path), literal("{replica}")]);
    }
    Ok(engine)
}

/// A new column for each column of the input.
fn mappings(request: &Request) -> Result<Vec<ColumnMapping>> {
    let names: Vec<&str> = request.names().collect();
    let sharding_key = request.sharding_key().map(String::as_str);
    let keys = key_columns(&request.options, &request.mode, sharding_key, &names);
    let mut mappings = Vec::new();
    let mut problems = Vec::new();
    for (position, input) in request.columns.iter().enumerate() {
        let is_key = keys.iter().any(|key| key == request.name_of(input));
        // An unnamed pandas index of integers only numbers the rows that a frame once had.
        let is_row_number = input.is_optional
            && request.name_of(input).starts_with("__index_level_")
            && input.field.data_type().is_integer();
        if (request.is_delete_mark(input) || is_row_number) && !is_key {
            continue;
        }
        let holds_nulls = match request.options.nullability() {
            _ if input.field.data_type().is_null() => true,
            Nullability::Schema => input.field.is_nullable(),
            Nullability::Data => input.nulls != Nulls::Absent || input.is_sparse,
        };
        match new_column(request, input, holds_nulls && !is_key)? {
            Ok(column) if is_key && column.ty.is_nullable() => {
                let name = column.name;
                return Err(Error::config(format!(
                    "--type makes `{name}` nullable, which a key cannot be"
                )));
            }
            Ok(column) => mappings.push(ColumnMapping::whole(position, column)),
            Err(problem) => problems.push(problem),
        }
    }
    refuse(&problems, &request.target)?;
    Ok(mappings)
}

/// The columns that cannot be nullable in a new table, because a key, a version, the engine or the TTL uses
/// them. `columns` are the names that `--order-by` may give without quotes.
pub(super) fn key_columns(
    options: &WriteOptions,
    mode: &Mode,
    sharding_key: Option<&str>,
    columns: &[&str],
) -> Vec<String> {
    let mut keys = mode.key().to_vec();
    keys.extend(options.version_column.clone());
    if let Some(partition_by) = &options.partition_by {
        keys.push(partition_by.column().to_owned());
    }
    for element in order_by_elements(options, columns) {
        if columns.contains(&element) {
            keys.push(element.to_owned());
        } else {
            keys.extend(lex::identifiers(element));
        }
    }
    if let Some(engine) = &options.engine {
        for argument in Engine::parse(engine.trim()).variant_arguments() {
            keys.extend(lex::identifiers(argument));
        }
    }
    for expression in [sharding_key, options.ttl.as_deref()].into_iter().flatten() {
        keys.extend(lex::identifiers(expression));
    }
    keys
}

/// The column for `input`, in a new table or added to one.
pub(super) fn new_column(
    request: &Request,
    input: &InputColumn,
    nullable: bool,
) -> Result<Result<Column, Problem>> {
    let name = request.name_of(input);
    let options = &request.options;
    let inferred = request.epoch_type(input).or_else(|| input.new_type(options.nested));
    let ty = match (request.declared(name)?, &inferred) {
        (Some(declared), _) => declared,
        (None, Some(ty)) if nullable => ty.nullable().unwrap_or_else(|| ty.clone()),
        (None, Some(ty)) => ty.clone(),
        (None, None) => {
            return Ok(Err(Problem {
                column: name.to_owned(),
                what: format!("no ClickHouse type holds {}", input.field.data_type()),
                hint: Some("convert such columns before loading".to_owned()),
            }));
        }
    };
    // A note describes the input, and is kept only if `--type` has not made it untrue.
    let note = Note::of(&input.field, options.nested).filter(|note| match note {
        Note::Binary => ty.any(&|ty| matches!(ty, ColumnType::String | ColumnType::FixedString(_))),
        _ => inferred.as_ref() == Some(ty.base()),
    });
    let computed = options
        .defaults
        .get(name)
        .map(|expression| Computed { kind: ComputedKind::Default, expression: expression.clone() });
    Ok(Ok(Column { name: name.to_owned(), computed, ty, note }))
}

/// The partition key as SQL. It is empty for a table without partitions.
fn partition_key(request: &Request, columns: &[Column]) -> Result<String> {
    let Some(partition_by) = &request.options.partition_by else {
        return Ok(String::new());
    };
    let name = partition_by.column();
    let Some(column) = columns.iter().find(|column| column.name == name) else {
        return Err(unknown_column(name, "--partition-by", "the input", request.names()));
    };
    partition_by.key(&column.ty, request.rules.zone.unwrap_or(Tz::UTC))
}

/// The elements of the sorting key, as SQL.
fn sorting_key(request: &Request) -> Result<Vec<String>> {
    let options = &request.options;
    if options.order_by.is_empty() {
        return Ok(match &options.partition_by {
            Some(partition_by) => vec![quote(partition_by.column())],
            None => request.mode.key().iter().map(|name| quote(name)).collect(),
        });
    }
    let columns: Vec<&str> = request.names().collect();
    let mut elements = Vec::new();
    for element in order_by_elements(options, &columns) {
        if columns.contains(&element) {
            elements.push(quote(element));
        } else if let Some(lex::Token::Word(name)) = lex::single(element) {
            return Err(unknown_column(&name, "--order-by", "the input", request.names()));
        } else {
            elements.push(fragment(element, "--order-by")?.to_owned());
        }
    }
    Ok(elements)
}

/// The values of `--order-by`, split at their commas. One that is among `columns` stays whole.
fn order_by_elements<'a>(options: &'a WriteOptions, columns: &[&str]) -> Vec<&'a str> {
    let mut elements = Vec::new();
    for given in &options.order_by {
        if columns.contains(&given.as_str()) {
            elements.push(given.as_str());
        } else {
            elements.extend(key_elements(given));
        }
    }
    elements
}

/// One element of a `SETTINGS` clause.
fn setting(name: &str, value: &str) -> String {
    let is_number = value.parse::<f64>().is_ok_and(f64::is_finite);
    let value = match lex::text_literal(value) {
        Some(text) => literal(&text),
        None if is_number || value == "true" || value == "false" => value.to_owned(),
        None => literal(value),
    };
    let is_plain = matches!(lex::single(name), Some(lex::Token::Word(_)));
    format!("{} = {value}", if is_plain { name.trim().to_owned() } else { quote(name) })
}
