//! Loading the result of the user's query, with every value that a conversion could change checked.

use super::condition::ORDINAL;
use super::feed::{DELETES, POSITION};
use super::rows::{EXACT_JSON, KEEP_ALL, ROWS_BEFORE, not_yet_copied};
use super::statement::Statement;
use crate::options::BoundSql;
use crate::plan::{ColumnMapping, Fit, Request, TablePlan};
use crate::schema::name::{TableId, literal, quote, quote_all};
use crate::schema::types::ColumnType;

/// The name and the type of each column of `query`, among other things.
pub(crate) fn describe(query: &str, params: &[(String, String)]) -> Statement {
    Statement::new(format!("DESCRIBE TABLE ({query})"))
        .bind_all(params)
        .with(&[("describe_include_subcolumns", "0"), ("print_pretty_type_names", "0")])
}

/// The queries about one result and one target.
#[derive(Clone, Copy)]
pub(crate) struct QuerySql<'a> {
    query: &'a BoundSql,
    request: &'a Request,
    plan: &'a TablePlan,
}

/// One column on its way from the result to the target.
struct Conversion {
    value: String,
    /// Holds if the value stays the same; `None` if it always does.
    check: Option<String>,
}

impl<'a> QuerySql<'a> {
    pub fn of(request: &'a Request, plan: &'a TablePlan) -> Option<Self> {
        Some(Self { query: request.query.as_ref()?, request, plan })
    }

    /// Gives `statement`, which reads [`Self::rows`], its parameters and settings.
    pub fn complete(self, mut statement: Statement) -> Statement {
        if let Some(mark) = &self.request.options.delete_when {
            statement = statement.bind("delete_marks", &mark.spellings().join("\n"));
        }
        // The order of the result decides among the rows of one key.
        statement.bind_all(&self.query.params).set("query_plan_remove_redundant_sorting", "0")
    }

    /// The result, under names that cannot clash with the target's.
    fn result(self) -> String {
        let mut items = Vec::new();
        for (index, column) in self.request.columns.iter().enumerate() {
            items.push(format!("{} AS _chload_in{index}", quote(column.field.name())));
        }
        if self.plan.numbers_rows {
            items.push(format!("rowNumberInAllBlocks() AS {ORDINAL}"));
        }
        format!("(SELECT {} FROM ({}))", items.join(", "), self.query.text)
    }

    /// Holds for the rows that delete their keys.
    fn deletes(self) -> Option<String> {
        let mark = self.plan.feed.as_ref()?.delete_mark?;
        Some(format!(
            "has(splitByChar('\\n', {{delete_marks:String}}), ifNull(toString(_chload_in{mark}), '\\n'))"
        ))
    }

    fn conversion(self, mapping: &ColumnMapping) -> Conversion {
        let name = &mapping.column.name;
        let mut given = format!("_chload_in{}", mapping.input);
        let to = mapping.column.ty.plain();
        let result = &self.request.columns[mapping.input].result_type;
        let mut from = result.as_ref().map_or(to.clone(), ColumnType::plain);
        if Fit::of(&from, &to) != Fit::Always && with_labels(&from) != from {
            from = with_labels(&from);
            given = cast(&given, &from);
        }
        let is_version = self.plan.feed.iter().any(|feed| feed.version_sources.contains(name));
        let identifies_change = is_version || self.request.mode.key().contains(name);

        let mut check = fits(&given, &from, if identifies_change { to.base() } else { &to }, 0);
        let mut value = given;
        if from.is_nullable() && !to.is_nullable() {
            value = format!("assumeNotNull({value})");
        }
        if let (ColumnType::String, ColumnType::Enum { members, .. }) = (from.base(), to.base())
            && let Some((first, _)) = members.first()
        {
            // Other text would fail the cast, before the check could tell of it.
            let is_unknown = format!("isNotNull({value}) AND NOT {}", is_label(&value, members));
            value = format!("if({is_unknown}, {}, {value})", literal(first));
        }
        value = cast(&value, &to);
        // A delete needs only its key and its version.
        if let Some(deletes) = self.deletes()
            && !identifies_change
        {
            let blank = format!("defaultValueOfTypeName({})", literal(&to.to_string()));
            value = format!("if({deletes}, {blank}, {value})");
            check = check.map(|check| format!("if({deletes}, 1, {check})"));
        }
        Conversion { value, check }
    }

    /// A subquery of the rows as staging takes them. Reading it fails at a value that does not fit.
    pub fn rows(self) -> String {
        let mut items = Vec::new();
        for mapping in &self.plan.mappings {
            let Conversion { mut value, check } = self.conversion(mapping);
            // In a `WHERE`, the check could be moved before the query's own conditions.
            if let Some(check) = check {
                value = format!("[{value}][1 + throwIf(NOT ({check}), 'a value does not fit')]");
            }
            items.push(format!("{value} AS {}", quote(&mapping.column.name)));
        }
        if self.plan.numbers_rows {
            items.push(ORDINAL.to_owned());
        }
        if let Some(feed) = &self.plan.feed {
            let mut deletes = self.deletes().unwrap_or("0".to_owned());
            if !feed.lacking.is_empty() {
                deletes =
                    format!("1 + throwIf(NOT {deletes}, 'a row is no delete, and lacks columns')");
            }
            items.push(format!("{ORDINAL} + 1 AS {POSITION}"));
            items.push(format!("toUInt8({deletes}) AS {DELETES}"));
        }
        format!("(SELECT {} FROM {})", items.join(", "), self.result())
    }

    /// Fills the empty table `staging`.
    pub fn insert(self, staging: &TableId) -> Statement {
        let mut names: Vec<&str> =
            self.plan.mappings.iter().map(|mapping| mapping.column.name.as_str()).collect();
        if self.plan.numbers_rows {
            names.push(ORDINAL);
        }
        if self.plan.feed.is_some() {
            names.extend([POSITION, DELETES]);
        }
        let names = quote_all(names);
        let text = format!(
            "INSERT INTO {} ({names}) SELECT {names} FROM {} WHERE {}",
            staging.sql(),
            self.rows(),
            not_yet_copied(staging)
        );
        let mut statement = Statement::new(text)
            .bind(ROWS_BEFORE, "0")
            .with(KEEP_ALL)
            .set("optimize_on_insert", "0");
        let is_json = |ty: &ColumnType| matches!(ty, ColumnType::Json(_));
        if self.plan.mappings.iter().any(|mapping| mapping.column.ty.any(&is_json)) {
            statement = statement.with(EXACT_JSON);
        }
        if self.plan.table.engine.collapses() {
            statement = statement.set("max_insert_threads", "1");
        }
        self.complete(statement)
    }

    /// How many rows the result has, and for each checked column its position among the mappings and a
    /// value that does not fit.
    pub fn misfits(self) -> Statement {
        let mut found = Vec::new();
        for (index, mapping) in self.plan.mappings.iter().enumerate() {
            if let Some(check) = self.conversion(mapping).check {
                let value = format!("ifNull(toString(_chload_in{}), 'null')", mapping.input);
                found.push(format!("groupArrayIf(1)(({index}, {value}), NOT ({check}))"));
            }
        }
        let found = format!(
            "arrayConcat([], {})",
            found.into_iter().chain(["[]".to_owned()]).collect::<Vec<_>>().join(", ")
        );
        self.complete(Statement::new(format!("SELECT count(), {found} FROM {}", self.result())))
    }
}

/// `ty` with text in place of its enums. Their values are their labels, and a cast goes by their numbers.
fn with_labels(ty: &ColumnType) -> ColumnType {
    match ty {
        ColumnType::Enum { .. } => ColumnType::String,
        other => other.map_inner(with_labels),
    }
}

fn cast(value: &str, ty: &ColumnType) -> String {
    format!("CAST({value}, {})", literal(&ty.to_string()))
}

/// The condition under which `value` stays the same in the type `to`; `None` if it always does. Both
/// types are plain, and `depth` counts the lambdas around it.
fn fits(value: &str, from: &ColumnType, to: &ColumnType, depth: usize) -> Option<String> {
    use ColumnType as T;
    if Fit::of(from, to) == Fit::Always {
        return None;
    }
    let each = |list: String, from: &T, to: &T| {
        let item = format!("_chload_item{depth}");
        Some(format!("arrayAll({item} -> {}, {list})", fits(&item, from, to, depth + 1)?))
    };
    let checks = match (from, to) {
        (T::Nullable(from), _) => {
            let inner = fits(&format!("assumeNotNull({value})"), from, to.base(), depth);
            let takes_nulls = u8::from(to.is_nullable());
            vec![format!("if(isNull({value}), {takes_nulls}, {})", inner.as_deref().unwrap_or("1"))]
        }
        (_, T::Nullable(to)) => return fits(value, from, to, depth),
        (T::Array(from), T::Array(to)) => return each(value.to_owned(), from, to),
        (T::Map(from_key, from_value), T::Map(to_key, to_value)) => {
            let keys = each(format!("mapKeys({value})"), from_key, to_key);
            let values = each(format!("mapValues({value})"), from_value, to_value);
            keys.into_iter().chain(values).collect()
        }
        (T::Tuple(from), T::Tuple(to)) => {
            let mut checks = Vec::new();
            for (number, (from, to)) in (1..).zip(from.iter().zip(to)) {
                let member = format!("tupleElement({value}, {number})");
                checks.extend(fits(&member, &from.ty, &to.ty, depth));
            }
            checks
        }
        _ => scalar_checks(value, from, to),
    };
    Some(checks.join(" AND "))
}

/// A value fits if it comes back from the new type as it was, without having wrapped or been padded.
fn scalar_checks(value: &str, from: &ColumnType, to: &ColumnType) -> Vec<String> {
    use ColumnType as T;
    let is_float = |ty: &T| matches!(ty, T::Float32 | T::Float64);
    let is_number = |ty: &T| is_float(ty) || matches!(ty, T::Int { .. } | T::Decimal { .. });
    if let (T::String, T::Enum { members, .. }) = (from, to) {
        return vec![is_label(value, members)];
    }
    let stored = cast(value, to);
    let returns = format!("{} = {value}", cast(&stored, from));
    if is_float(from) && is_float(to) {
        return vec![format!("({returns} OR isNaN({value}))")];
    }
    let mut checks = vec![returns];
    if is_number(from) && is_number(to) {
        checks.push(format!("({value} < 0) = ({stored} < 0)"));
    }
    match to {
        T::Decimal { precision, scale } => {
            let whole = format!("toInt256(abs({stored}))");
            checks.push(format!(
                "({whole} = 0 OR length(toString({whole})) <= {})",
                precision - scale
            ));
        }
        T::FixedString(length) => checks.push(format!("length(toString({value})) = {length}")),
        _ => {}
    }
    checks
}

fn is_label(text: &str, members: &[(String, i16)]) -> String {
    let labels: Vec<String> = members.iter().map(|(label, _)| literal(label)).collect();
    format!("has([{}], {text})", labels.join(", "))
}
