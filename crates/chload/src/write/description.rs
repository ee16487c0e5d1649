//! A write as the caller describes it.

use crate::base::monitor::Monitor;
use crate::coordinate::Receipt;
use crate::input::Source;
use crate::options::{Mode, WriteOptions};
use crate::pipeline::RejectsFiles;
use crate::plan::Following;
use crate::schema::name::TableName;

/// Rows, the table they go to, and how.
///
/// [`crate::Destination::write`] takes it through all its steps. They can also be taken one by one:
///
/// ```
/// use chload::{Mode, Source, Write};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # let server = chload::Local::new("db").start()?;
/// # let destination = chload::Destination::new(server.connection())?;
/// std::fs::write("clicks.jsonl", r#"{"page": "/", "n": 3}"#)?;
/// let once = Write::new("raw.clicks".parse()?, Source::path("clicks.jsonl"))
///     .mode(Mode::AppendOnce("2026-03-07".into()));
///
/// let prepared = destination.prepare(once).await?; // changes nothing
/// assert!(prepared.plan().created);
/// let staged = prepared.stage().await?; // the rows are on the server, and checked
/// assert_eq!(staged.publish().await?.rows_written, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Write {
    pub(crate) table: TableName,
    pub(super) source: Source,
    pub(super) mode: Mode,
    pub(super) options: WriteOptions,
    pub(super) monitor: Monitor,
    /// Goes into the ledger with the rows. If it is already there, the write is skipped.
    pub(crate) receipt: Receipt,
    pub(crate) commits: Option<Following>,
    /// Set if the write shares its rejects file with others.
    pub(crate) rejects: Option<RejectsFiles>,
}

impl Write {
    /// An append of `source` to `table`, with the default options.
    pub fn new(table: TableName, source: impl Into<Source>) -> Self {
        Self {
            table,
            source: source.into(),
            mode: Mode::Append,
            options: WriteOptions::default(),
            monitor: Monitor::new(),
            receipt: Receipt::new(),
            commits: None,
            rejects: None,
        }
    }

    /// What becomes of the rows that the table already holds.
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// The layout of a new table, the schema policy, and the rest.
    #[must_use]
    pub fn options(mut self, options: WriteOptions) -> Self {
        self.options = options;
        self
    }

    /// Reports progress to `monitor`, and lets it cancel the write.
    #[must_use]
    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.monitor = monitor;
        self
    }
}
