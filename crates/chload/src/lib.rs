//! Writes tables into ClickHouse, with four promises:
//!
//! 1. **No value changes.** A value is stored exactly, or the load fails and says where it is.
//! 2. **A load that fails before publishing changes nothing**, neither rows nor schema.
//! 3. **Readers never see half a partition**, nor an empty table in the middle of a replace.
//! 4. **Running it again is safe**: for a replace, an upsert, and an append with a load id.
//!
//! # Replace a window of days
//!
//! ```no_run
//! use chload::{Connection, Destination, Mode, Scope, Source, Write, WriteOptions};
//!
//! # async fn example() -> chload::Result<()> {
//! let destination = Destination::new(Connection::from_env()?)?;
//! let mut options = WriteOptions::default();
//! options.partition_by = Some("day(at)".parse()?);
//! let write = Write::new("raw.events".parse()?, Source::path("events.parquet"))
//!     .mode(Mode::Replace(Scope::window("2026-03-01", "2026-03-07")?))
//!     .options(options);
//!
//! let prepared = destination.prepare(write).await?; // changes nothing
//! println!("{}", prepared.plan());
//! println!("{}", prepared.execute().await?);
//! # Ok(())
//! # }
//! ```
//!
//! # Upsert Arrow data, and read it back
//!
//! This one starts its own server on a folder.
//!
//! ```
//! use chload::arrow_array::record_batch;
//! use chload::{Destination, Local, Mode, Read, Write};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let server = Local::new(folder.path()).start()?;
//! let destination = Destination::new(server.connection())?;
//!
//! let users = record_batch!(("id", Int64, [1, 2]), ("name", Utf8, ["Ada", "Bo"]))?;
//! for _ in 0..2 {
//!     let write = Write::new("crm.users".parse()?, users.clone()).mode(Mode::upsert(["id"]));
//!     destination.write(write).await?;
//! }
//!
//! let mut reader = destination.read(&Read::new("crm.users".parse()?)).await?;
//! assert_eq!(reader.next().await?.map(|batch| batch.num_rows()), Some(2));
//! # Ok(())
//! # }
//! ```
//!
//! # When it fails
//!
//! An [`Error`] of the kind [`ErrorKind::PartialWrite`] says that the target has changed, and what
//! to run. After any other, the target is as it was.
//!
//! The functions here need a Tokio runtime with its timers and I/O enabled.

// Vocabulary.
mod error;
mod lex;
mod monitor;
mod name;
mod options;
mod report;
mod secret;
mod staging;
mod time;
mod types;

// Decisions and encodings, without I/O.
mod conform;
mod native;
mod partition;
mod plan;
mod render;
mod scope;
mod sql;
mod table;

// The edges.
mod bucket;
mod http;
mod local;
mod source;

// The work.
mod catalog;
mod execute;
mod pipeline;
mod read;
mod topology;

// The entry point.
mod destination;
mod job;
mod write;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(test)]
mod testing;

pub use bucket::{is_bucket_url, upload};
pub use destination::{Check, Delete, Destination, SqlOutput};
pub use error::{Error, ErrorKind, Location, Result};
pub use execute::Cleaned;
pub use http::{Compression, Connection};
pub use job::{Job, Output, Rows, Subscriber, Watch};
pub use local::{Local, LocalServer};
pub use monitor::{Monitor, Phase, Progress};
pub use name::TableName;
pub use options::keys_of;
pub use options::{
    Duplicates, Memory, Mode, Nested, Nullability, Outside, SchemaEvolution, WriteOptions,
};
pub use partition::{PartitionBy, Period};
pub use plan::Plan;
pub use read::{Exporter, Read, Reader, cells};
pub use report::{Report, SchemaChange};
pub use scope::Scope;
pub use secret::Secret;
pub use source::{Format, InputOptions, Source};
pub use staging::Staging;
pub use write::{Prepared, Staged, Write};
/// The versions of the Arrow crates that this one's signatures use.
pub use {arrow_array, arrow_schema};

/// Sixteen hexadecimal digits that no other process has.
fn random_id() -> Result<String> {
    let number = getrandom::u64().map_err(|cause| Error::disk("get random bytes", cause))?;
    Ok(format!("{number:016x}"))
}
