//! Delta tables.
//!
//! `delta_kernel` reads the log and the deletion vectors. The data files go through chload's own
//! Parquet decoder, since the kernel's casts truncate. A table gives exactly the rows of one commit,
//! or the changes up to it. [`DeltaTable::find`] is the entry point.

mod commits;
mod decoder;
mod executor;
mod log;
mod mapping;
mod part;
mod revision;
mod table;

pub(super) use decoder::DeltaDecoder;
pub(super) use revision::Revision;
pub(crate) use revision::{Head, Heads};
pub(super) use table::Lookup;
pub(crate) use table::{DeltaRows, DeltaTable};
