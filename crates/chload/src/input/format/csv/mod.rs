//! Delimited text: CSV, TSV and their relatives.
//!
//! [`Dialect::detect`] takes the layout from the start of a file, and [`CsvRows`] checks every row
//! against it. So a wrong guess ends in an error, and not in wrong rows.

mod dialect;
mod doubts;
mod quotes;
mod rows;
mod sample;
mod titles;
mod types_row;

pub(super) use dialect::Dialect;
pub(super) use quotes::Separator;
pub(super) use rows::CsvRows;
