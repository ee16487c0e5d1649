//! Columns that the table and the input cut up differently: `Nested` columns and tuples.

use arrow_schema::DataType;

use super::request::Request;
use super::shape::Supply;
use crate::convert::InputColumn;
use crate::schema::table::Table;
use crate::schema::types::{ColumnType, Geo, Member, carrier, list_item};

/// The server stores `n Nested(a, b)` as the columns `n.a` and `n.b`. If `input` holds lists of structs
/// that such columns take whole, these are their positions in `table`, and what each takes.
pub(super) fn nested_columns(
    request: &Request,
    input: &InputColumn,
    table: &Table,
) -> Option<Vec<(usize, Supply)>> {
    let prefix = format!("{}.", request.name_of(input));
    let mut positions = Vec::new();
    let mut members = Vec::new();
    for (position, column) in table.columns.iter().enumerate() {
        if let Some(name) = column.name.strip_prefix(&prefix)
            && let ColumnType::Array(item) = &column.ty
            && !request.names().any(|supplied| supplied == column.name)
        {
            positions.push((position, name.to_owned()));
            members.push(Member { name: Some(name.to_owned()), ty: item.plain() });
        }
    }

    if input.cells.is_none() {
        let DataType::Struct(fields) = list_item(input.field.data_type())?.data_type() else {
            return None;
        };
        positions.retain(|(_, name)| fields.find(name).is_some());
        if positions.len() < fields.len() {
            return None;
        }
    }
    if positions.is_empty() {
        return None;
    }
    let supply = |(position, name)| (position, Supply::Member { name, members: members.clone() });
    Some(positions.into_iter().map(supply).collect())
}

/// The names of the columns in which ClickHouse writes the column `name` to CSV. A tuple `t` is spread
/// over `t.a` and `t.b`, or `t.1` and `t.2`.
pub(crate) fn csv_columns(name: &str, ty: &ColumnType) -> Vec<String> {
    match ty.plain() {
        point @ ColumnType::Geo(Geo::Point) => csv_columns(name, &carrier(&point)),
        ColumnType::Tuple(members) => {
            let spread = |(index, member): (usize, &Member)| {
                csv_columns(&format!("{name}.{}", member.name_at(index)), &member.ty)
            };
            members.iter().enumerate().flat_map(spread).collect()
        }
        _ => vec![name.to_owned()],
    }
}
