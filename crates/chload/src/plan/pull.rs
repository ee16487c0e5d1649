//! For `--pull`: the type in which the server reads each column of a file, or why it could not do so
//! exactly.
//!
//! The server casts what it reads without a check. So it is asked only for the type that the file
//! stores, and the way from there to the table is checked like that of a query's result.

use arrow_schema::{DataType, Field, FieldRef};

use super::fit::Fit;
use crate::base::time;
use crate::convert::{InputColumn, Nulls, Rules};
use crate::schema::types::{
    ColumnType, Member, Nested, children, column_type, is_binary, is_text, list_item, unit_digits,
};

pub(crate) const WITHOUT_PULL: &str = "without --pull, chload reads and converts the files itself";

const AS_JSON: &str =
    "the server would not write its JSON as chload does; a new column can have --nested native";

/// The columns that a Parquet file stores, whatever its writer has noted about them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileSchema {
    pub columns: Vec<FileColumn>,
    /// Whether its dates and times are in Spark's old calendar.
    pub is_legacy: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileColumn {
    pub field: FieldRef,
    /// Why the server might read other values than chload does.
    pub obstacle: Option<&'static str>,
}

/// Where the server gets the values of one of the input's columns.
pub(crate) enum Reading {
    /// From the file, in this type.
    Stored(ColumnType),
    /// Nowhere, so they are null.
    Absent,
    /// From chload, which has one value for each file.
    Constant,
}

impl FileSchema {
    /// How the `input` column is read for the plain type `to`, or why it cannot be.
    pub fn reading(
        &self,
        input: &InputColumn,
        to: &ColumnType,
        rules: &Rules,
    ) -> Result<Reading, String> {
        if input.cells.is_some() {
            let is_scalar = to.base().width().is_some() || *to.base() == ColumnType::String;
            return if is_scalar {
                Ok(Reading::Constant)
            } else {
                Err(format!("the server cannot be given its text as {to}"))
            };
        }
        let stored = self.columns.iter().find(|column| column.field.name() == input.field.name());
        let FileColumn { field, obstacle } = match stored {
            Some(column) if !column.field.data_type().is_null() => column,

            _ if to.nullable().is_none() => {
                return Err(format!("a file has no values for it, and {to} holds no null"));
            }
            _ => return Ok(Reading::Absent),
        };
        if let Some(obstacle) = obstacle {
            return Err((*obstacle).to_owned());
        }
        // A null that the statistics deny still fails the load, since the server has no place for it.
        let field =
            Field::clone(field).with_nullable(field.is_nullable() && input.nulls != Nulls::Absent);
        stored_type(&field, to, rules).map(Reading::Stored)
    }
}

/// The type of `field`, with the members of its structs in the order of `to`.
fn stored_type(field: &Field, to: &ColumnType, rules: &Rules) -> Result<ColumnType, String> {
    use ColumnType as T;
    let ty = field.data_type();
    let inner = |field: &Field, to: &T| stored_type(field, to, rules).map(Box::new);
    let refusal = || format!("the server would not convert {ty} to {to} as chload does");
    match (ty, to.base(), children(ty)) {
        (DataType::Map(..), T::Map(to_key, to_value), [key, value]) => {
            Ok(T::Map(inner(key, to_key)?, inner(value, to_value)?))
        }
        (DataType::Struct(fields), T::Tuple(members), _) if fields.len() == members.len() => {
            let mut stored = Vec::new();
            for (member, by_position) in members.iter().zip(fields) {
                let field = match &member.name {
                    Some(name) => fields.find(name).ok_or_else(refusal)?.1,
                    None => by_position,
                };
                stored.push(Member {
                    name: Some(field.name().clone()),
                    ty: *inner(field, &member.ty)?,
                });
            }
            Ok(T::Tuple(stored))
        }
        (_, T::Array(to_item), [item]) if list_item(ty).is_some() => {
            Ok(T::Array(inner(item, to_item)?))
        }
        (_, T::String, [_, ..]) => Err(AS_JSON.to_owned()),
        _ => {
            let scalar = scalar_type(field, to.base(), rules).ok_or_else(refusal)?;
            Ok(if field.is_nullable() { T::Nullable(Box::new(scalar)) } else { scalar })
        }
    }
}

fn scalar_type(field: &Field, to: &ColumnType, rules: &Rules) -> Option<ColumnType> {
    use ColumnType as T;
    let own = column_type(field, Nested::Native)?;
    let is_alike = match (field.data_type(), to) {
        (DataType::Timestamp(unit, zone), _) => {
            let (_, column_zone) = to.timestamp()?;
            // The server takes a wall clock for UTC.
            if zone.is_none() && !time::is_utc(rules.zone.or(rules.zone_of(column_zone).ok())?) {
                return None;
            }
            let zone = if zone.is_some() { column_zone } else { Some("UTC") };
            return Some(T::DateTime64 {
                digits: unit_digits(*unit),
                zone: zone.map(str::to_owned),
            });
        }
        (DataType::Date32, _) => to.is_date(),
        // Its casts between these go by the binary fraction, and chload's by the digits.
        (DataType::Float32 | DataType::Float64, T::Decimal { .. }) | (DataType::Float16, _) => {
            false
        }
        (ty, T::Float32 | T::Float64 | T::Int { bits: 128.., .. }) if ty.is_decimal() => false,
        (ty, _) if ty.is_numeric() || *ty == DataType::Boolean => Fit::of(&own, to) <= Fit::Checked,
        (DataType::FixedSizeBinary(_), _) => own == *to,
        (ty, _) if is_binary(ty) => *to == T::String,
        (ty, _) => is_text(ty) && !matches!(to, T::Json(_)) && Fit::of(&own, to) <= Fit::Checked,
    };
    if is_alike { Some(own) } else { None }
}
