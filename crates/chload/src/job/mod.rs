//! Loads that run whenever their inputs have a new version: job files, and subscribers with a
//! transform. What has been consumed is kept in the ledger, so no client keeps any state.

mod collect;
mod connection;
mod file;
mod landed;
mod subscriber;
mod version;
mod watch;

use std::path::Path;

pub use collect::Rows;
pub use subscriber::{Output, Subscriber};
pub use watch::Watch;

use crate::base::dry_run::Plan;
use crate::base::error::Result;
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::destination::Destination;
use crate::options::Connection;
use crate::options::scope::Scope;
use crate::options::{Mode, WriteOptions};

/// The tables of a job file, each with its input and options.
///
/// ```no_run
/// # async fn example() -> chload::Result<()> {
/// let job = chload::Job::load("nightly.toml")?;
/// let destination = chload::Destination::new(job.connection(None)?)?;
/// for report in job.run(&destination, &chload::Monitor::new()).await? {
///     println!("{report}");
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Job {
    connection: connection::ConnectionSection,
    tables: Vec<file::Entry>,
}

impl Job {
    /// Reads and checks a job file. The paths in it are relative to its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::load(path.as_ref())
    }

    /// The connection that the file describes, completed by the `CLICKHOUSE_*` variables. A `url`
    /// takes the place of the file's.
    pub fn connection(&self, url: Option<&str>) -> Result<Connection> {
        self.connection.resolve(url)
    }

    /// The folder that the file names for a local server, if any.
    pub fn local(&self) -> Option<&Path> {
        self.connection.local.as_deref()
    }

    /// `connection` with the file's database, settings and the like, but its own address and user.
    pub fn configure(&self, connection: Connection) -> Connection {
        self.connection.configure(connection)
    }

    /// For a backfill: gives `scope` to every replace but those with `all = true`.
    #[must_use]
    pub fn scope(mut self, scope: &Scope) -> Self {
        for entry in &mut self.tables {
            for output in &mut entry.subscriber.outputs {
                if matches!(&output.mode, Mode::Replace(own) if entry.lacks_scope || *own != Scope::all())
                {
                    output.mode = Mode::Replace(scope.or_on(entry.on.as_deref()));
                    (entry.lacks_scope, entry.subscriber.is_backfill) = (false, true);
                }
            }
        }
        self
    }

    /// Changes the options of every table.
    #[must_use]
    pub fn options(mut self, change: impl Fn(&mut WriteOptions)) -> Self {
        let outputs = self.tables.iter_mut().flat_map(|entry| &mut entry.subscriber.outputs);
        outputs.for_each(|output| change(&mut output.options));
        self
    }

    /// The tables as subscribers, for a [`Watch`].
    pub fn subscribers(&self) -> Result<Vec<Subscriber>> {
        self.tables.iter().map(file::Entry::subscriber).collect()
    }

    /// Loads every table once, and gives their reports in order. All are staged before any is published.
    pub async fn run(&self, destination: &Destination, monitor: &Monitor) -> Result<Vec<Report>> {
        subscriber::run_all(&self.subscribers()?, destination, monitor).await
    }

    /// What [`Job::run`] would do.
    pub async fn dry_run(&self, destination: &Destination, monitor: &Monitor) -> Result<Vec<Plan>> {
        let mut plans = Vec::new();
        for subscriber in self.subscribers()? {
            plans.extend(subscriber.dry_run(destination, monitor).await?);
        }
        Ok(plans)
    }
}
