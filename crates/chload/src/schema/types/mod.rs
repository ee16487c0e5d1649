//! ClickHouse column types: their names, what each can hold, and which one an Arrow field becomes.
//!
//! Every type name parses, so an unknown type stops only a load that supplies its column. Start at
//! [`ColumnType`].

mod arrow;
mod carrier;
mod column_type;
mod from_arrow;
mod geo;
#[cfg(test)]
mod tests;

pub(crate) use arrow::{MAX_DEPTH, children, depth, is_binary, is_text, is_uuid};
pub(crate) use arrow::{list_item, unit_digits, value_type};
pub(crate) use carrier::{NULL_VARIANT, carrier, variants};
pub(crate) use column_type::{ColumnType, Member};
pub use from_arrow::Nested;
pub(crate) use from_arrow::{Note, column_type};
pub(crate) use geo::Geo;
