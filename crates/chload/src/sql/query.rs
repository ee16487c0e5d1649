//! Loading rows that the server gets by itself, with every value that a conversion could change checked.

use super::condition::ORDINAL;
use super::feed::{DELETES, POSITION};
use super::rows::{EXACT_JSON, KEEP_ALL, ROWS_BEFORE, not_yet_copied};
use super::statement::Statement;

use super::result::{self, ResultRows, name};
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
#[derive(Clone)]
pub(crate) struct QuerySql<'a> {
    result: ResultRows,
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
    pub fn new(result: ResultRows, request: &'a Request, plan: &'a TablePlan) -> Self {
        Self { result, request, plan }
    }

    /// For the user's query, if that is the input.
    pub fn of(request: &'a Request, plan: &'a TablePlan) -> Option<Self> {
        Some(Self::new(
            ResultRows::of_query(request.query.as_ref()?, &request.columns),
            request,
            plan,
        ))
    }

    /// Gives `statement`, which reads [`Self::rows`], its parameters and settings.
    pub fn complete(&self, mut statement: Statement) -> Statement {
        if let Some(mark) = &self.request.options.delete_when {
            statement = statement.bind("delete_mark", mark.plain_value());
        }
        if let Some(call) = &self.result.call {
            statement = call.complete(statement);
        }
        // The order of the result decides among the rows of one key.
        statement
            .bind_all(&self.result.params)
            .with(&self.result.settings)
            .set("query_plan_remove_redundant_sorting", "0")
    }

    /// The result, under names that cannot clash with the target's, and with `more` items.
    fn result(&self, more: &[String]) -> String {
        let mut items = more.to_vec();
        for (index, column) in self.result.columns.iter().enumerate() {
            items
                .extend(column.iter().map(|column| format!("{} AS {}", column.value, name(index))));
        }
        format!("(SELECT {} FROM {})", items.join(", "), self.result.from)
    }

    /// The target's column whose cast has failed, if the server's `message` is about one.
    pub fn failed_cast(&self, message: &str) -> Option<&'a str> {
        let (_, call) = message.split_once("while executing 'FUNCTION")?;
        let index = result::first_index(call)?;
        let mapping = self.plan.mappings.iter().find(|mapping| mapping.input == index)?;
        Some(&mapping.column.name)
    }

    /// Holds for the rows that delete their keys. It compares as `DeleteWhen::matches` does.
    fn deletes(&self) -> Option<String> {
        let mark = name(self.plan.feed.as_ref()?.delete_mark?);
        let cell = format!("trimBoth(toString({mark}))");
        // On 25.8, `replaceRegexpOne` would empty a cell that does not match.
        let number = format!(
            "if(match({cell}, '^[+-]?[0-9]+[.]0$'), substring({cell}, 1, length({cell}) - 2), {cell})"
        );
        let plain = format!(
            "multiIf(lower({cell}) IN ('true', 't'), '1', lower({cell}) IN ('false', 'f'), '0', {number})"
        );
        Some(format!("ifNull({plain} = {{delete_mark:String}}, 0)"))
    }

    fn conversion(&self, mapping: &ColumnMapping) -> Conversion {
        let mut given = name(mapping.input);
        let name = &mapping.column.name;
        let to = mapping.column.ty.plain();
        let column = self.result.columns[mapping.input].as_ref();
        let mut from = column.map_or(&to, |column| &column.ty).clone();
        if Fit::of(&from, &to) != Fit::Always && with_labels(&from) != from {
            from = with_labels(&from);
            given = cast(&given, &from);
        }
        let is_version = self.plan.feed.iter().any(|feed| feed.version_sources.contains(name));
        let identifies_change = is_version || self.request.mode.key().contains(name);

        let mut check = fits(&given, &from, if identifies_change { to.base() } else { &to }, 0);
        if let Some(first) = column.and_then(|column| column.check.clone()) {
            check = Some(check.map_or(first.clone(), |check| format!("if({first}, {check}, 0)")));
        }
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
    pub fn rows(&self) -> String {
        let mut items = Vec::new();
        for mapping in &self.plan.mappings {
            let Conversion { mut value, check } = self.conversion(mapping);
            // In a `WHERE`, the check could be moved before the query's own conditions.
            if let Some(check) = check {
                value = format!("[{value}][1 + throwIf(NOT ({check}), 'a value does not fit')]");
            }
            items.push(format!("{value} AS {}", quote(&mapping.column.name)));
        }
        let rows_before = self.result.rows_before;
        let mut numbering = Vec::new();
        if self.plan.numbers_rows {
            numbering.push(format!("rowNumberInAllBlocks() + {rows_before} AS {ORDINAL}"));
            items.push(ORDINAL.to_owned());
        }
        if let Some(feed) = &self.plan.feed {
            let mut deletes = self.deletes().unwrap_or("0".to_owned());
            if !feed.lacking.is_empty() {
                deletes =
                    format!("1 + throwIf(NOT {deletes}, 'a row is no delete, and lacks columns')");
            }
            items.push(format!("toUInt64({ORDINAL} + 1 - {rows_before}) AS {POSITION}"));
            items.push(format!("toUInt8({deletes}) AS {DELETES}"));
        }
        format!("(SELECT {} FROM {})", items.join(", "), self.result(&numbering))
    }

    /// Adds the rows to `staging`, which has only those before them.
    pub fn insert(&self, staging: &TableId) -> Statement {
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
            .bind(ROWS_BEFORE, &self.result.rows_before.to_string())
            .with(KEEP_ALL)
            .set("optimize_on_insert", "0");
        let is_json = |ty: &ColumnType| matches!(ty, ColumnType::Json(_));
        if self.plan.mappings.iter().any(|mapping| mapping.column.ty.any(&is_json)) {
            statement = statement.with(EXACT_JSON);
        }
        if self.plan.table.engine.collapses() {
            statement = statement.set("max_insert_threads", "1");
        } else if self.result.call.is_some() && !self.plan.numbers_rows {
            // One thread writes more slowly than files are read. The server takes at most `max_threads`.
            statement = statement.set("max_insert_threads", "4");
        }
        self.complete(statement)
    }

    /// How many rows the result has, and for each checked column its position among the mappings, a
    /// value that does not fit, and the key of its file.
    pub fn misfits(&self) -> Statement {
        let mut found = Vec::new();
        for (index, mapping) in self.plan.mappings.iter().enumerate() {
            if let Some(check) = self.conversion(mapping).check {
                let value = format!("ifNull(toString({}), 'null')", name(mapping.input));
                found.push(format!(
                    "groupArrayIf(1)(({index}, {value}, _chload_file), NOT ({check}))"
                ));
            }
        }
        let found = format!(
            "arrayConcat([], {})",
            found.into_iter().chain(["[]".to_owned()]).collect::<Vec<_>>().join(", ")
        );
        let result = self.result(&[format!("{} AS _chload_file", self.result.file)]);
        self.complete(Statement::new(format!("SELECT count(), {found} FROM {result}")))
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
    if let (T::String, T::Uuid) = (from, to) {
        return vec![format!("toString({stored}) = lower({value})")];
    }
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
        // The server's cast makes up the low digits of a larger one, which still rounds to the same float.
        T::Int { bits: 128.., .. } if is_float(from) => checks.push(format!("abs({value}) < 9e18")),
        T::FixedString(length) => checks.push(format!("length(toString({value})) = {length}")),
        _ => {}
    }
    checks
}

fn is_label(text: &str, members: &[(String, i16)]) -> String {
    let labels: Vec<String> = members.iter().map(|(label, _)| literal(label)).collect();
    format!("has([{}], {text})", labels.join(", "))
}
