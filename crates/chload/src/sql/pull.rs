//! Having the server read a staged object.

use super::define::ANY_TYPE;
use super::rows::into_staging;
use super::sent::SentRows;
use super::statement::Statement;

use super::remote::{Remote, TableCall};
use crate::schema::name::{TableId, literal, quote};
use crate::schema::types::{ColumnType, Member};

/// Inserts the one object `remote`, which has `rows` rows in blocks of at most that many. It is named
/// exactly, never by a pattern.
pub(crate) fn pull(
    table: &TableId,
    sent: &SentRows,
    remote: &Remote,
    token: &str,
    rows: u64,
) -> Statement {
    let layout = &sent.layout;
    let columns = layout.columns().iter().enumerate();
    let structure: Vec<_> =
        columns.clone().map(|(at, (_, ty))| format!("c{at} {}", raw(ty))).collect();
    let typed: Vec<_> = columns
        .map(|(at, (_, ty))| {
            format!(
                "CAST({}, {}) AS _chload_{at}",
                typed(ty, &format!("c{at}"), 0),
                literal(&ty.to_string())
            )
        })
        .collect();
    let source = TableCall::new(remote, &structure.join(", "), None, "p");
    // The file's names are hidden in a subquery, since a column of the table may have one of them.
    let names = layout
        .columns()
        .iter()
        .enumerate()
        .map(|(at, (name, _))| format!("_chload_{at} AS {}", quote(name)));
    let query = format!(
        "SELECT {} FROM (SELECT {} FROM {})",
        names.collect::<Vec<_>>().join(", "),
        typed.join(", "),
        source.text
    );
    let statement = sent
        .with_settings(into_staging(sent.insert_from(table, &query), layout, token))
        .with(ANY_TYPE)
        .with(&[
            // The token only holds if a repeat cuts the same blocks: one for each row group, in order.
            ("deduplicate_insert_select", "enable_even_for_bad_queries"),
            ("max_threads", "1"),
            ("input_format_parquet_preserve_order", "1"),
            ("input_format_parquet_prefer_block_bytes", "4000000000"),
        ])
        .set("input_format_parquet_max_block_size", rows.max(1).to_string())
        .set("max_block_size", rows.max(1).to_string());
    source.complete(statement)
}

/// The type in the file: see [`crate::input::bucket::to_parquet`].
pub(super) fn raw(ty: &ColumnType) -> ColumnType {
    let tuple = |members: Vec<&ColumnType>| {
        let member = |(at, ty)| Member { name: Some(format!("m{at}")), ty: raw(ty) };
        ColumnType::Tuple(members.into_iter().enumerate().map(member).collect())
    };
    match (ty, ty.width()) {
        (ColumnType::Tuple(members), _) => tuple(members.iter().map(|member| &member.ty).collect()),
        (ColumnType::Map(key, value), _) => ColumnType::Array(Box::new(tuple(vec![key, value]))),
        (ColumnType::Nullable(_) | ColumnType::Array(_), _) => ty.map_inner(raw),
        (_, None) => ColumnType::String,
        (ColumnType::FixedString(_), Some(width)) | (_, Some(width @ 9..)) => {
            ColumnType::FixedString(width)
        }
        (_, Some(width)) => ColumnType::int(width as u16 * 8),
    }
}

/// What `value`, of the raw type, stores, in a form that casts exactly to `ty`.
pub(super) fn typed(ty: &ColumnType, value: &str, depth: usize) -> String {
    use ColumnType as T;
    let members = |of: &str, types: Vec<&T>| {
        let each = types
            .iter()
            .enumerate()
            .map(|(at, ty)| typed(ty, &format!("tupleElement({of}, {})", at + 1), depth + 1));
        format!("tuple({})", each.collect::<Vec<_>>().join(", "))
    };
    let item = format!("x{depth}");
    match ty.base() {
        T::Tuple(tuple) => members(value, tuple.iter().map(|member| &member.ty).collect()),
        T::Array(inner) => {
            format!("arrayMap({item} -> {}, {value})", typed(inner, &item, depth + 1))
        }
        T::Map(key, inner) => {
            format!("arrayMap({item} -> {}, {value})", members(&item, vec![key, inner]))
        }
        T::Date32 => format!("toDate32('1970-01-01') + {value}"),
        T::Time => value.to_owned(),
        T::Time64 { digits } => format!("reinterpret({value}, 'Decimal(18, {digits})')"),
        T::BFloat16 => format!(
            "reinterpretAsFloat32(bitShiftLeft(toUInt32(reinterpretAsUInt16({value})), 16))"
        ),
        T::Ipv4 => format!("reinterpretAsUInt32({value})"),
        T::String | T::FixedString(_) | T::Json(_) | T::Bool | T::Enum { .. } | T::Ipv6 => {
            value.to_owned()
        }
        T::Int { signed: true, bits: ..=64 } => value.to_owned(),
        base => format!("reinterpret({value}, {})", literal(&base.to_string())),
    }
}
