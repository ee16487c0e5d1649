//! A job: the tables of a job file, and its connection.

use std::path::{Path, PathBuf};

use super::file::JobFile;
use super::subscriber::{self, Subscriber};
use super::table::{JobTable, read_tables};
use crate::base::dry_run::Plan;
use crate::base::error::{Error, Result, brief};
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::destination::Destination;
use crate::options::declare::Declared;
use crate::options::scope::Scope;
use crate::options::spelling::Spelling;
use crate::options::{Connection, ConnectionOptions, WriteOptions};
use crate::schema::name::TableName;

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
    connection: ConnectionOptions,
    /// Kept apart from `connection`: a file may name a server too, for callers that start no engine.
    local: Option<PathBuf>,
    tables: Vec<JobTable>,
}

impl Job {
    /// Reads and checks a job file. The paths in it are relative to its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = JobFile::open(path.as_ref())?;
        file.require_known(&file.sections.connection, ConnectionOptions::OPTIONS)?;
        let mut connection: ConnectionOptions = file.read(&[&file.sections.connection])?;
        let local = connection.local.take();
        connection.check(Spelling::Key).map_err(|error| error.in_file(&file.name))?;
        Ok(Self { connection, local, tables: read_tables(&file)? })
    }

    /// The connection that the file describes, completed by the `CLICKHOUSE_*` variables. A `url`
    /// takes the place of the file's.
    pub fn connection(&self, url: Option<&str>) -> Result<Connection> {
        let base = url.map(Connection::with_env).transpose()?;
        self.connection.resolve(base, Spelling::Key)
    }

    /// The folder that the file names for a local server, if any.
    pub fn local(&self) -> Option<&Path> {
        self.local.as_deref()
    }

    /// `connection` with the file's database, settings and the like, but its own address and user.
    pub fn configure(&self, connection: Connection) -> Connection {
        self.connection.configure(connection)
    }

    /// For a backfill: gives `scope` to every replace but those with `all = true`.
    #[must_use]
    pub fn scope(mut self, scope: &Scope) -> Self {
        for table in &mut self.tables {
            table.backfill(scope);
        }
        self
    }

    /// What a backfill is about to do that may not be meant. Its reports and plans repeat this.
    pub fn backfill_warnings(&self) -> Vec<String> {
        self.tables.iter().filter_map(|table| table.backfill_warning.clone()).collect()
    }

    /// The job without the tables that are not among `names`, unless that is empty. A name without a
    /// database stands for the tables of that name in any.
    pub fn only(mut self, names: &[TableName]) -> Result<Self> {
        let is_meant = |name: &TableName, table: &JobTable| {
            *name == table.name || (name.database().is_none() && name.table() == table.name.table())
        };
        for name in names {
            if !self.tables.iter().any(|table| is_meant(name, table)) {
                let known = brief(self.tables.iter().map(|table| &table.name));
                return Err(Error::config(format!(
                    "--only names {name}, which the job does not load"
                ))
                .with_hint(format!("its tables are {known}")));
            }
        }
        if !names.is_empty() {
            self.tables.retain(|table| names.iter().any(|name| is_meant(name, table)));
        }
        Ok(self)
    }

    /// Binds the placeholder `{name:Type}` in every query and condition, whatever the file says.
    #[must_use]
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let params = [(name.into(), value.into())].into();
        for table in &mut self.tables {
            table.bind(&params);
        }
        self
    }

    /// Changes the options of every table.
    #[must_use]
    pub fn options(mut self, change: impl Fn(&mut WriteOptions)) -> Self {
        for table in &mut self.tables {
            change(&mut table.write);
        }
        self
    }

    /// Like [`Job::options`], with a change that can fail.
    #[doc(hidden)]
    pub fn try_options(mut self, change: impl Fn(&mut WriteOptions) -> Result<()>) -> Result<Self> {
        for table in &mut self.tables {
            change(&mut table.write)?;
        }
        Ok(self)
    }

    /// The tables as subscribers, for a [`Watch`].
    pub fn subscribers(&self) -> Result<Vec<Subscriber>> {
        self.tables.iter().map(JobTable::subscriber).collect()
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
