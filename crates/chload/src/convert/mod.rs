//! Exact conversion of Arrow arrays into the values that a column stores.
//!
//! Every value is stored as it is or refused with a [`Misfit`], so the server is left nothing to
//! coerce. Start at [`Converter::convert`], which walks nested types and hands each scalar array to
//! `numeric`, `temporal` or `text`. [`render`] goes the other way, from Arrow values to text.

mod context;
mod converter;
mod dates;
pub(crate) mod fast_parse;
mod input;
mod json;
mod lists;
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

pub(crate) use context::Rules;
pub(crate) use converter::{Converter, literals};
pub(crate) use dates::{Dates, has_short_year};
pub(crate) use input::{Inferred, InputColumn, Nulls};
pub(crate) use json::members;
pub(crate) use lists::member_of;
pub(crate) use misfit::Misfit;
pub(crate) use notation::{DecimalStyle, Notation, Placeholders};
pub(crate) use number::{Number, parse_float, parse_short};
pub(crate) use number_extent::NumberExtent;
pub(crate) use text::strings;
