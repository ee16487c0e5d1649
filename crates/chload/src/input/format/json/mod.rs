//! JSON records: one to a line, one after another, or in an array.
//!
//! A value stays text, with every digit, until it is parsed as its column's type. [`Framing`] finds
//! where the records are, and [`JsonRows`] takes them apart.

mod envelope;
mod framing;
mod keys;
mod rows;
mod syntax;

pub(super) use envelope::Envelope;
pub(super) use framing::{Framing, looks_like_json};
pub(in crate::input) use keys::{Keys, too_many_keys};
pub(super) use rows::JsonRows;
pub(in crate::input) use rows::kind;
pub(crate) use syntax::value_of;
