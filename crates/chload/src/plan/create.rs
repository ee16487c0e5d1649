//! The table that a first write creates.

use chrono_tz::Tz;

use super::request::Request;
use super::shape::{ColumnMapping, Problem, TableShape, refuse};
use crate::base::error::{Error, Result};
use crate::convert::{InputColumn, Nulls};
use crate::options::{Nullability, fragment};
use crate::schema::lex;
use crate::schema::name::{literal, quote};
use crate::schema::table::{
    Column, Computed, ComputedKind, Engine, Replication, Table, unknown_column,
};
use crate::schema::types::{ColumnType, Note};

pub(super) fn shape(request: &Request) -> Result<TableShape> {
    let options = &request.options;
    let sorting = sorting_key(request)?;
    let mut engine =
        Engine::parse(fragment(options.engine.as_deref().unwrap_or("MergeTree"), "--engine")?);
    if !engine.clauses.is_empty() || !engine.settings.is_empty() {
        return Err(Error::config("--engine takes only an engine and its arguments")
            .with_hint("use --order-by, --partition-by, --ttl and --table-setting for the rest"));
    }
    if request.replication == Replication::ByDatabase
        && engine.is_merge_tree()
        && !engine.is_replicated()
    {
        engine.name.insert_str(0, "Replicated");
    }
    let ttl = options.ttl.as_deref().map(|ttl| fragment(ttl, "--ttl")).transpose()?;

    let mut keys = request.mode.key().to_vec();
    keys.extend(options.partition_by.iter().map(|by| by.column().to_owned()));
    let others = sorting.iter().chain(engine.variant_arguments()).chain(request.sharding_key());
    keys.extend(others.map(String::as_str).chain(ttl).flat_map(lex::identifiers));

    let (mut mappings, mut problems) = (Vec::new(), Vec::new());
    for (at, input) in request.columns.iter().enumerate() {
        let is_key = keys.iter().any(|key| key == request.name_of(input));
        let nullable = match options.nullability() {
            _ if is_key => false,
            _ if input.field.data_type().is_null() => true,
            Nullability::Schema => input.field.is_nullable(),
            Nullability::Data => input.nulls != Nulls::Absent,
        };
        match new_column(request, input, nullable)? {
            Ok(column) if is_key && column.ty.is_nullable() => {
                let name = column.name;
                return Err(Error::config(format!(
                    "--type makes `{name}` nullable, which a key cannot be"
                )));
            }
            Ok(column) => mappings.push(ColumnMapping { input: at, member: None, column }),
            Err(problem) => problems.push(problem),
        }
    }
    refuse(&problems, &request.target)?;
    let columns: Vec<Column> = mappings.iter().map(|mapping| mapping.column.clone()).collect();

    let partition_key = match &options.partition_by {
        Some(by) => {
            let unknown =
                || unknown_column(by.column(), "--partition-by", "the input", request.names());
            let column = columns.iter().find(|column| column.name == by.column());
            by.key(&column.ok_or_else(unknown)?.ty, request.rules.zone.unwrap_or(Tz::UTC))?
        }
        None => String::new(),
    };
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
    clauses.extend(ttl.map(|ttl| format!("TTL {ttl}")));
    engine.clauses = clauses.join(" ");
    engine.settings = options.table_settings.iter().map(setting).collect();

    let table = Table {
        id: request.target.clone(),
        engine,
        columns,
        partition_key,
        sorting_key,
        extras: Vec::new(),
        views: Vec::new(),
    };
    Ok(TableShape { table, changes: Vec::new(), mappings, warnings: Vec::new(), problems })
}

/// The column for `input`, in a new table or added to one.
pub(super) fn new_column(
    request: &Request,
    input: &InputColumn,
    nullable: bool,
) -> Result<Result<Column, Problem>> {
    let (name, options) = (request.name_of(input), &request.options);
    let natural = input.new_type(options.nested);
    let relaxed =
        |ty: &ColumnType| ty.nullable().filter(|_| nullable).unwrap_or_else(|| ty.clone());
    let Some(ty) = request.declared(name)?.or(natural.as_ref().map(relaxed)) else {
        return Ok(Err(Problem {
            column: name.to_owned(),
            what: format!("no ClickHouse type holds {}", input.field.data_type()),
            hint: Some("convert such columns before loading".to_owned()),
        }));
    };
    let note = Note::of(&input.field, options.nested).filter(|note| match note {
        Note::Binary => ty.any(&|ty| matches!(ty, ColumnType::String | ColumnType::FixedString(_))),
        _ => natural.as_ref() == Some(ty.base()),
    });
    Ok(Ok(Column {
        name: name.to_owned(),
        computed: options.defaults.get(name).map(|expression| Computed {
            kind: ComputedKind::Default,
            expression: expression.clone(),
        }),
        ty,
        note,
    }))
}

/// The elements of the sorting key, as SQL.
fn sorting_key(request: &Request) -> Result<Vec<String>> {
    let options = &request.options;
    if options.order_by.is_empty() {
        return Ok(match &options.partition_by {
            Some(by) => vec![quote(by.column())],
            None => request.mode.key().iter().map(|name| quote(name)).collect(),
        });
    }
    let is_column = |text: &str| request.names().any(|name| name == text);
    let mut elements = Vec::new();
    for given in &options.order_by {
        let items = if is_column(given) {
            vec![given.as_str()]
        } else {
            crate::schema::partition::key_elements(given)
        };
        for item in items {
            elements.push(match lex::single(item) {
                _ if is_column(item) => quote(item),
                Some(lex::Token::Word(name)) => {
                    return Err(unknown_column(&name, "--order-by", "the input", request.names()));
                }
                _ => fragment(item, "--order-by")?.to_owned(),
            });
        }
    }
    Ok(elements)
}

fn setting((name, value): (&String, &String)) -> String {
    let is_number = value.parse::<f64>().is_ok_and(f64::is_finite);
    let value = match lex::text_literal(value) {
        Some(text) => literal(&text),
        None if is_number || value == "true" || value == "false" => value.clone(),
        None => literal(value),
    };
    let is_plain = matches!(lex::single(name), Some(lex::Token::Word(_)));
    format!("{} = {value}", if is_plain { name.trim().to_owned() } else { quote(name) })
}
