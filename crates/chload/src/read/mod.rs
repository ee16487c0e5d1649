//! Reading a table back, with the types that went in.
//!
//! No value changes on the way out, and a result that is cut short ends in an error. Start at
//! [`Read::start`], which sends the query and returns a [`Reader`] of its batches.

mod export;
mod packer;
mod query;
mod reader;
mod types;
#[cfg(feature = "spreadsheets")]
mod workbook;

pub use export::cells;
pub use query::Read;
pub use reader::Reader;
pub(crate) use types::field;
