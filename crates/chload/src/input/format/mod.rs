//! The file formats, each turned into Arrow batches.
//!
//! Parquet and Arrow are decoded by their own crates. Those panic on some damaged files, so every
//! call into them is wrapped, and no other code is: a panic elsewhere is reported as our bug.
//!
//! CSV and JSON are read by [`TextFiles`]. One thread at a time cuts a file into `blocks` of whole
//! records, and any thread turns a block into columns of cells, which `convert` parses as the
//! table's types.
//!
//! [`contents`] takes archives and spreadsheets apart, and [`detect`] tells which format a file has.

#[cfg(feature = "archives")]
mod archive;
pub(super) mod arrow;
mod blocks;
mod container;
mod csv;
mod detect;
pub(super) mod json;
pub(super) mod pandas;
pub(super) mod parquet;
#[cfg(feature = "spreadsheets")]
mod spreadsheet;
mod text_file;
mod text_files;

pub(super) use container::{Contents, contents};
pub(super) use detect::{detect, mixed_formats};
pub(super) use text_files::{FileBlock, TextFiles};
