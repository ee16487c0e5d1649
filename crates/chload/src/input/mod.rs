//! Where rows come from: files, folders, buckets, pipes and Arrow readers.
//!
//! An input is located first, and then read. [`locate`] turns a path or pattern into a [`Dataset`],
//! and reads no file. [`Input::open`] finds the columns of a [`Source`], and [`Input::tasks`] gives
//! its rows as [`Chunk`]s. A file that is damaged, cut short or changed meanwhile is an error, and
//! never just fewer rows.
//!
//! Everything but `bucket` blocks, and runs on a thread of its own.

pub(crate) mod bucket;
mod chunk;
mod columns;
mod dataset;
mod decoder;
mod delta;
mod file;
mod fingerprint;
mod fitting;
mod folders;
mod format;
mod infer;
mod locate;
mod nulls;
mod opened;
mod pulled;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod workers;

pub use chunk::OMITTED;
pub(crate) use chunk::{Chunk, Task};
pub(crate) use dataset::{Dataset, Fragment, digest};
pub(crate) use delta::{DeltaRows, DeltaTable, Head, Heads};
#[cfg(any(test, fuzzing))]
pub(crate) use file::InputFile;
pub(crate) use file::{read_exact_at, temporary_file};
pub(crate) use fingerprint::Fingerprint;
pub(crate) use fitting::Room;
pub(crate) use folders::{Pruning, Unpruned, own_column, type_of};
pub(crate) use format::json::value_of;
pub(crate) use infer::Survey;
pub(crate) use locate::{absent, is_url, locate, missing_folder};
pub(crate) use opened::Input;
pub(crate) use pulled::PulledFile;
pub use source::Source;
pub(crate) use text::{BadRow, NullKind, Packing, Syntax, over_limit};
pub(crate) use workers::{Workers, threads};
