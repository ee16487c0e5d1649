//! Inserting, copying, deleting and counting rows.

use super::condition::Condition;
use super::define::WAIT;
use super::partitions::{stored, within};
use super::statement::{Statement, WIDE};
use crate::native::Layout;
use crate::schema::name::{TableId, literal, literals, quote, quote_all};
use crate::schema::table::{Column, Engine, Table};
use crate::schema::types::ColumnType;

/// The block numbers in the name of a row's part.
pub(crate) const FIRST_BLOCK: &str = "toInt64(splitByChar('_', _part)[2])";
pub(crate) const LAST_BLOCK: &str = "toInt64(splitByChar('_', _part)[3])";

/// Keeps the `JSON` type from turning strings into dates, and mixed arrays into one type.
pub(super) const EXACT_JSON: &[(&str, &str)] = &[
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("input_format_json_try_infer_numbers_from_strings", "0"),
    ("input_format_json_read_bools_as_numbers", "0"),
    ("input_format_json_read_bools_as_strings", "0"),
    ("input_format_json_read_numbers_as_strings", "0"),
    ("input_format_json_read_arrays_as_strings", "0"),
    ("input_format_json_read_objects_as_strings", "0"),
];

/// Rows that equal earlier ones are rows all the same.
pub(super) const KEEP_ALL: &[(&str, &str)] = &[
    ("insert_deduplicate", "0"),
    ("deduplicate_insert", "disable"),
    ("deduplicate_insert_select", "disable"),
    ("deduplicate_blocks_in_dependent_materialized_views", "0"),
    ("max_partitions_per_insert_block", "0"),
    ("insert_null_as_default", "0"),
];

/// An `INSERT` of blocks into a staging table. Under one `token` they land once.
pub(super) fn into_staging(text: String, layout: &Layout, token: &str) -> Statement {
    let columns = layout.columns();
    let has_json = columns.iter().any(|(_, ty)| ty.any(&|ty| matches!(ty, ColumnType::Json(_))));
    // To 26.3, the server counts it as a conversion to put `LowCardinality` back inside a map.
    let has_map = columns.iter().any(|(_, ty)| ty.any(&|ty| matches!(ty, ColumnType::Map(..))));
    Statement::new(text)
        .set("input_format_native_allow_types_conversion", if has_map { "1" } else { "0" })
        .with(&[
            ("insert_deduplicate", "1"),
            ("deduplicate_insert", "enable"),
            // Each block becomes one part, as it was sent.
            ("min_insert_block_size_rows", "0"),
            ("min_insert_block_size_bytes", "0"),
            ("max_insert_threads", "1"),
            ("max_partitions_per_insert_block", "0"),
            ("input_format_skip_unknown_fields", "0"),
            ("input_format_null_as_default", "0"),
        ])
        .with(if has_json { EXACT_JSON } else { &[] })
        .set("insert_deduplication_token", token)
}

/// Rows to be copied by `INSERT … SELECT`. Computed columns keep the values that they have.
pub(crate) struct RowCopy<'a> {
    /// A table or a subquery, as SQL.
    pub from: String,
    /// The engine of the table that the rows belong to.
    pub engine: &'a Engine,
    /// Each column's name in the table that gets the rows, and its name in `from`.
    pub columns: Vec<(String, String)>,
    /// Only the rows of these partitions.
    pub partitions: Option<&'a [String]>,
    /// Only the rows that meet this.
    pub condition: Option<&'a Condition>,
}

impl RowCopy<'_> {
    /// Copies the rows into a staging table, without folding those of a collapsing engine.
    pub fn to_staging(&self, staging: &TableId) -> Statement {
        let condition = self.condition.map_or("1", |condition| &condition.sql);
        let filter =
            format!("{} AND {condition} AND {}", within(self.partitions), not_yet_copied(staging));
        self.statement(staging, &filter).set("optimize_on_insert", "0").under(self.condition)
    }

    fn statement(&self, into: &TableId, filter: &str) -> Statement {
        let text = format!(
            "INSERT INTO {} ({}) SELECT {} FROM {} WHERE {filter}",
            into.sql(),
            quote_all(self.columns.iter().map(|(new, _)| new)),
            quote_all(self.columns.iter().map(|(_, old)| old)),
            self.from
        );
        let statement =
            stored(text).with(WIDE).with(KEEP_ALL).set("insert_allow_materialized_columns", "1");
        if self.engine.collapses() {
            // Among rows with one key the later wins, so their order is kept.
            return statement.with(&[("max_threads", "1"), ("max_insert_threads", "1")]);
        }
        statement
    }
}

/// The parameter of [`not_yet_copied`].
pub(crate) const ROWS_BEFORE: &str = "rows_before";

/// Holds while `table` has no more rows than before a copy into it. So a copy that a proxy repeats, or
/// delivers late, adds nothing.
pub(super) fn not_yet_copied(table: &TableId) -> String {
    format!("(SELECT count() FROM {}) <= {{{ROWS_BEFORE}:UInt64}}", table.sql())
}

/// Copies all staged rows into the target as any insert would, so that its views see them.
pub(crate) fn insert_staged(target: &Table, staging: &TableId) -> Statement {
    let stored = target.columns.iter().filter(|column| column.is_stored());
    let copy = RowCopy {
        from: staging.sql(),
        engine: &target.engine,
        columns: stored.map(|column| (column.name.clone(), column.name.clone())).collect(),
        partitions: None,
        condition: None,
    };
    copy.statement(&target.id, "1")
        .set("materialized_views_ignore_errors", "0")
        .unset("insert_quorum")
}

/// An item of a `SELECT` that stands for `column`, with the value that an insert without it gives.
pub(crate) fn computed(column: &Column) -> String {
    let value = match &column.computed {
        Some(computed) => computed.expression.clone(),
        None => format!("defaultValueOfTypeName({})", literal(&column.ty.to_string())),
    };
    format!("CAST({value} AS {}) AS {}", column.ty, quote(&column.name))
}

/// A subquery of the rows of `table`, with more `items`.
pub(crate) fn extended(table: &str, items: &[String]) -> String {
    let more: String = items.iter().map(|item| format!(", {item}")).collect();
    format!("(SELECT *{more} FROM {table})")
}

/// A subquery of the rows of all `tables`.
pub(crate) fn union(tables: impl Iterator<Item = String>) -> String {
    let selects: Vec<_> = tables.map(|table| format!("SELECT * FROM {table}")).collect();
    format!("({})", selects.join(" UNION ALL "))
}

pub(crate) fn count(table: &TableId) -> Statement {
    stored(format!("SELECT count() FROM {}", table.sql()))
}

/// A key that more than one of `rows` has, as text, and how many have it.
pub(crate) fn duplicate_key(rows: &str, key: &[String]) -> Statement {
    let key = quote_all(key);
    stored(format!(
        "SELECT toString(({key})), count() FROM {rows} GROUP BY {key} HAVING count() > 1 LIMIT 1"
    ))
}

/// The value of `column` in some row that meets `condition`.
pub(crate) fn example(rows: &str, column: &str, condition: &Condition) -> Statement {
    let text = format!(
        "SELECT ifNull(toString({}), 'null') FROM {rows} WHERE {} LIMIT 1",
        quote(column),
        condition.sql
    );
    stored(text).under(Some(condition))
}

/// How many rows in some partitions of `staging` have their equal in the newer parts of `table`. Those
/// are the parts whose `block`, which is [`FIRST_BLOCK`] or [`LAST_BLOCK`], is above the number that
/// `after` has for their partition. Their names would not do, since a merge may change those.
pub(crate) fn found_after(
    table: &TableId,
    block: &str,
    after: &[(String, i64)],
    staging: &TableId,
    columns: &[String],
) -> Statement {
    let ids: Vec<String> = after.iter().map(|(id, _)| id.clone()).collect();
    let numbers: Vec<String> = after.iter().map(|(_, number)| number.to_string()).collect();
    let partitions = within(Some(&ids));
    let newer = format!(
        "{partitions} AND {block} > [{}][indexOf([{}], _partition_id)]",
        numbers.join(", "),
        literals(&ids)
    );
    let found = count_found(table, &newer, columns);
    stored(format!("SELECT {found} FROM {} WHERE {partitions}", staging.sql()))
}

/// For each of the partitions `ids` of `staging`, how many rows have their equal in `table`.
pub(crate) fn found_by_partition(
    table: &TableId,
    ids: &[String],
    staging: &TableId,
    columns: &[String],
) -> Statement {
    let among = format!("_partition_id IN ({})", literals(ids));
    stored(format!(
        "SELECT _partition_id, {} FROM {} WHERE {among} GROUP BY _partition_id",
        count_found(table, &among, columns),
        staging.sql()
    ))
}

/// How many rows of the partition `id` of `table`, in parts that reach past `block`, have their equal
/// in `staging`.
pub(crate) fn copies_after(
    table: &TableId,
    block: i64,
    staging: &TableId,
    id: &str,
    columns: &[String],
) -> Statement {
    let partition = within(Some(&[id.to_owned()]));
    let found = count_found(staging, &partition, columns);
    stored(format!(
        "SELECT {found} FROM {} WHERE {partition} AND {LAST_BLOCK} > {block}",
        table.sql()
    ))
}

fn count_found(table: &TableId, among: &str, columns: &[String]) -> String {
    let hash = format!("sipHash128(toString(tuple({})))", quote_all(columns));
    format!("countIf({hash} IN (SELECT {hash} FROM {} WHERE {among}))", table.sql())
}

/// Whether [`delete`] is of the lightweight kind, which a table with projections refuses.
pub(crate) fn deletes_lightly(table: &Table) -> bool {
    !table.has_projections()
}

pub(crate) fn delete(table: &Table, condition: &Condition) -> Statement {
    let text = if deletes_lightly(table) {
        format!("DELETE FROM {} WHERE {}", table.id.sql(), condition.bare)
    } else {
        format!("ALTER TABLE {} DELETE WHERE {}", table.id.sql(), condition.bare)
    };
    Statement::new(text).under(Some(condition)).with(WAIT)
}

/// Masks the rows of one of a load's tables that meet `condition`. The masks are in the parts
/// themselves, so they go wherever those are attached.
pub(crate) fn mask(table: &TableId, condition: &Condition) -> Statement {
    Statement::new(format!("DELETE FROM {} WHERE {}", table.sql(), condition.bare))
        .under(Some(condition))
        .with(WAIT)
        .set("lightweight_delete_mode", "alter_update")
}

/// Reads `expressions` as an Arrow stream.
pub(crate) fn select(
    table: &TableId,
    expressions: &[String],
    condition: Option<&Condition>,
    compress: bool,
) -> Statement {
    let filter = condition.map_or(String::new(), |condition| format!(" WHERE {}", condition.bare));
    // Aliases that no column has, so that the filter cannot mean a converted value.
    let named = expressions.iter().enumerate().map(|(at, sql)| format!("{sql} AS _chload_{at}"));
    let list = named.collect::<Vec<_>>().join(", ");
    let statement = Statement::reading(format!(
        "SELECT {list} FROM {}{filter} FORMAT ArrowStream",
        table.sql()
    ))
    .with(&[
        ("output_format_arrow_compression_method", if compress { "zstd" } else { "none" }),
        ("output_format_arrow_string_as_string", "0"),
        ("output_format_arrow_low_cardinality_as_dictionary", "0"),
        ("output_format_json_escape_forward_slashes", "0"),
    ]);
    statement.under(condition)
}

/// Counts, as text for users who may not choose how numbers are printed.
pub(crate) fn count_by(
    table: &TableId,
    by: Option<&str>,
    condition: Option<&Condition>,
) -> Statement {
    let filter = condition.map_or("1", |condition| &condition.bare);
    let text = match by.map(quote) {
        Some(by) => format!(
            "SELECT toString({by}), toString(count()) FROM {} WHERE {filter} GROUP BY {by} ORDER BY {by}",
            table.sql()
        ),
        None => format!("SELECT NULL, toString(count()) FROM {} WHERE {filter}", table.sql()),
    };
    Statement::reading(text).under(condition)
}
