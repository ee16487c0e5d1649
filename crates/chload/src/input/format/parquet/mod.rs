//! Parquet files, decoded one row group to a thread.
//!
//! A row group gives exactly the rows that the footer declares, or an error that names the file.
//! The entry point is [`ParquetDecoder::open`].

mod decoder;
mod int96;
mod pages;
mod spark;
mod stored;
mod types;

pub(in crate::input) use decoder::{FooterSummary, ParquetDecoder, read_only_footer};

pub(in crate::input) use types::with_views;
