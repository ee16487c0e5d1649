//! Exact conversion of Arrow arrays into the values that a column stores.
//!
//! Every value is stored as it is or refused with a [`Misfit`], so the server is left nothing to
//! coerce. Start at [`Converter::convert`], which walks nested types and hands each scalar array to
//! `numeric`, `temporal` or `text`. [`render`] goes the other way, from Arrow values to text.

mod clock_time;
mod context;
mod converter;
mod dates;
mod escapes;
mod exported;
pub(crate) mod fast_parse;
mod floats;
mod geometry;
mod input;
mod json;
mod json_scan;
#[cfg(any(test, fuzzing))]
mod json_scan_check;
mod lists;
mod literal;
mod misfit;
mod notation;
mod number;
mod number_extent;
mod numeric;
pub(crate) mod render;
mod stored_range;
mod temporal;
#[cfg(test)]
mod tests;
mod text;
mod variant;

pub use context::EpochUnit;
pub(crate) use context::{Allowances, Quotes, Rules, ValueContext, ValueCounts};
pub(crate) use converter::{Converter, literals};
pub(crate) use dates::{Dates, has_short_year};
pub(crate) use escapes::{has_escapes, unescape};
pub(crate) use input::{Inferred, InputColumn, Nulls, VARIANT};
pub(crate) use json::{member_of_cells, members};
pub(crate) use json_scan::{JsonPart, scan_object};
#[cfg(any(test, fuzzing))]
pub(crate) use json_scan_check::assert_scan_agrees;
pub(crate) use lists::member_of;
pub(crate) use literal::is_clickhouse_literal;
pub(crate) use misfit::Misfit;
pub(crate) use notation::{DecimalStyle, Notation, Placeholders};
pub(crate) use number::{Number, parse_float, parse_short};
pub(crate) use number_extent::NumberExtent;
pub(crate) use text::strings;
