//! Writes tables into ClickHouse, with four promises:
//!
//! 1. **No value changes.** A value is stored exactly, or the load fails and says where it is.
//! 2. **A load that fails before publishing changes nothing**, neither rows nor schema.
//! 3. **Readers never see half a partition**, nor an empty table in the middle of a replace. A delete
//!    and a write in place are the exceptions.
//! 4. **Running it again is safe**: for a replace, an upsert, and an append with a load id.
//!
//! # Replace a window of days
//!
//! ```
//! use chload::{Connection, Destination, Mode, Scope, Source, Write, WriteOptions};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::write("events.csv", "at,page\n2026-03-02T10:00:00Z,/\n")?;
//! # let server = chload::Local::new("db").start()?;
//! # if false {
//! let connection = Connection::from_env()?;
//! # }
//! # let connection = server.connection();
//! let destination = Destination::new(connection)?;
//! let mut options = WriteOptions::default();
//! options.partition_by = Some("day(at)".parse()?);
//! let write = Write::new("raw.events".parse()?, Source::path("events.csv"))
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

// docs/architecture.md has the order in which these build on each other.
mod base;
mod convert;
mod coordinate;
mod destination;
mod input;
mod job;
mod native;
mod options;
mod pipeline;
mod plan;
mod publish;
mod read;
mod schema;
mod server;
mod sql;
mod write;

/// What the command and the Python package share. It is no part of the stable API.
#[doc(hidden)]
pub mod support {
    pub use crate::base::error::{nearest, printable};
    pub use crate::input::OMITTED;
    pub use crate::job::job_schema;
    pub use crate::options::declare::{Declaration, Declared, Offered, heading};
    pub use crate::options::keys::{options_of_a_write, read_keys};
    pub use crate::options::parse::duration;
    pub use crate::options::scope::{ScopeOptions, missing_scope};
    pub use crate::options::spelling::Spelling;
    pub use crate::options::value::Form;
    pub use crate::options::{ConnectionOptions, ModeName, ModeOptions, QueryOptions};
    pub use crate::plan::declare_types;
    pub use crate::read::cells;

    /// The error for a panic in chload's own code.
    pub fn bug(cause: impl std::fmt::Display) -> crate::Error {
        crate::Error::internal(cause)
    }
}

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(test)]
mod testing;

pub use base::dry_run::Plan;
pub use base::error::{Error, ErrorKind, Location, Result};
pub use base::history::HistoryEntry;
pub use base::monitor::{Monitor, Phase, Progress};
pub use base::report::{LoadedFile, Refresh, Report, SchemaChange};
pub use base::secret::Secret;
pub use convert::EpochUnit;
pub use destination::{Check, Destination, SqlOutput};
pub use input::Source;
pub use job::{Job, LazyRows, Output, Rows, Subscriber, Watch};
pub use options::scope::Scope;
pub use options::staging::Staging;
pub use options::{Compression, Connection};
pub use options::{DeleteWhen, Escape, Format, InputOptions, MatchNames, Percent, Query, Views};
pub use options::{Duplicates, Memory, Mode, Nullability, Outside, SchemaEvolution, WriteOptions};
pub use publish::clean::Cleaned;
pub use read::{Read, Reader};
pub use schema::name::TableName;
pub use schema::partition::{PartitionBy, Period};
pub use schema::types::Nested;
pub use server::local::{Local, LocalServer};
pub use write::{Delete, Prepared, Staged, Undo, Write};
/// The versions of the Arrow crates that this one's signatures use.
pub use {arrow_array, arrow_schema};
