//! The entry point: one server, and all that can be done with it.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use crate::base::dry_run::Plan;
use crate::base::error::{Error, Result, Retry};
use crate::base::history::HistoryEntry;
use crate::base::report::Report;
use crate::coordinate::history::History;
use crate::options::staging::Staging;
use crate::options::{Connection, WriteOptions};
use crate::pipeline::RejectsFiles;
use crate::publish::clean::{self, Cleaned};
use crate::read::{Read, Reader};
use crate::schema::name::{TableId, TableName};
use crate::server::http::{Client, Download};
use crate::server::replicas;
use crate::server::topology::Topology;
use crate::sql::{self, Statement};
use crate::write::{self, Delete, Prepared, Undo, Write};

/// A ClickHouse server. Clones share its connections, and serve any number of tasks at once.
///
/// ```
/// use chload::{Delete, Destination, Format, Mode, Read, Scope, Source, TableName, Write};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # let server = chload::Local::new("db").start()?;
/// let destination = Destination::new(server.connection())?;
/// let users: TableName = "crm.users".parse()?;
/// std::fs::write("users.csv", "id,country\n1,NO\n2,SE\n3,NO\n")?;
/// let write = Write::new(users.clone(), Source::path("users.csv")).mode(Mode::upsert(["id"]));
/// assert_eq!(destination.write(write).await?.rows_written, 3);
///
/// let swedes = Scope::values(["SE"]).on("country");
/// assert_eq!(destination.delete(&Delete::new(users.clone(), swedes)).await?.rows_deleted, 1);
///
/// let read = Read::new(users).columns(["id"]);
/// assert_eq!(destination.count_by(&read, "country").await?, [(Some("NO".to_owned()), 2)]);
/// destination.read(&read).await?.save("ids.parquet", Format::Parquet).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Destination {
    client: Client,
}

/// What [`Destination::check`] found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The server's address.
    pub url: String,
    /// The user that is logged in.
    pub user: String,
    /// The server's version.
    pub version: String,
    /// The server's time zone.
    pub timezone: String,
    /// The databases that the user can see.
    pub databases: Vec<String>,
    /// The table that was asked about.
    pub table: Option<String>,
    /// Whether that table exists.
    pub exists: Option<bool>,
    /// The `GRANT` statement for all that the user lacks to write to it.
    pub missing_grants: Option<String>,
    /// Whether the server could say which grants the user has, as one before 25 cannot.
    pub grants_known: Option<bool>,
}

/// The result of [`Destination::sql`], as it arrives.
#[derive(Debug)]
pub struct SqlOutput(Download);

impl SqlOutput {
    /// The next bytes, or `None` after the last. A result that is cut short ends in an error.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        self.0.next().await
    }

    /// All of it, as text.
    pub async fn text(self) -> Result<String> {
        String::from_utf8(self.0.collect().await?)
            .map_err(|_| Error::data("the result is not UTF-8 text"))
    }
}

impl Destination {
    /// Checks the connection's settings. The server is first contacted when it is needed.
    pub fn new(connection: Connection) -> Result<Self> {
        Ok(Self { client: Client::new(connection)? })
    }

    /// Plans, stages and publishes `write`.
    pub async fn write(&self, write: Write) -> Result<Report> {
        self.prepare(write).await?.execute().await
    }

    /// Opens the input, looks at the table and plans `write`, changing nothing.
    pub async fn prepare(&self, write: Write) -> Result<Prepared> {
        let target = self.resolve(&write.table)?;
        Box::pin(Prepared::new(write, &self.client, &target)).await
    }

    /// Writes several tables. All are staged, leased and prepared before any is published, so bad
    /// input or a refusal for one changes none. They are then published in order. A write to a table
    /// that an earlier one also writes, itself or through a view, is prepared only after that one.
    pub async fn write_all(&self, writes: impl IntoIterator<Item = Write>) -> Result<Vec<Report>> {
        let writes: Vec<Write> = writes.into_iter().collect();
        let rejects = RejectsFiles::default();
        let mut prepared = Vec::new();
        for mut write in writes {
            write.rejects.get_or_insert_with(|| rejects.clone());
            prepared.push(self.prepare(write).await?);
        }
        let mut staged = Vec::new();
        for write in prepared {
            match write.stage().await {
                Ok(write) => staged.push(write),
                Err(error) => {
                    for write in staged {
                        write.abandon().await;
                    }
                    return Err(error);
                }
            }
        }
        write::publish_all(staged).await
    }

    /// Starts reading rows.
    pub async fn read(&self, read: &Read) -> Result<Reader> {
        read.start(&self.client, &self.resolve(&read.table)?).await
    }

    /// Counts the rows that `read` would give.
    pub async fn count(&self, read: &Read) -> Result<u64> {
        Ok(self.counts(read, None).await?.iter().map(|(_, rows)| rows).sum())
    }

    /// Counts them for each value of `column`, in order. A value is given as text; `None` is null.
    pub async fn count_by(&self, read: &Read, column: &str) -> Result<Vec<(Option<String>, u64)>> {
        self.counts(read, Some(column)).await
    }

    async fn counts(&self, read: &Read, by: Option<&str>) -> Result<Vec<(Option<String>, u64)>> {
        read.count(&self.client, &self.resolve(&read.table)?, by).await
    }

    /// Deletes rows, in the table itself. Whole partitions go atomically, and the delete is safe to
    /// run again.
    pub async fn delete(&self, delete: &Delete) -> Result<Report> {
        Box::pin(delete.run(&self.client, &self.resolve(&delete.table)?)).await
    }

    /// What [`Destination::delete`] would do.
    pub async fn plan_delete(&self, delete: &Delete) -> Result<Plan> {
        delete.dry_run(&self.client, &self.resolve(&delete.table)?).await
    }

    /// Takes back a write that kept its old rows, with the views that it refreshed. It refuses if that
    /// would lose rows that were written since.
    pub async fn undo(&self, undo: &Undo) -> Result<Report> {
        let target = self.resolve(&undo.table)?;
        Box::pin(undo.run(&self.client, &target)).await.map_err(|error| error.writing(&target))
    }

    /// What [`Destination::undo`] would do.
    pub async fn plan_undo(&self, undo: &Undo) -> Result<Plan> {
        Box::pin(undo.dry_run(&self.client, &self.resolve(&undo.table)?)).await
    }

    /// The writes, deletes and undos of the last 90 days, newest first: those of `table`, or of all.
    pub async fn history(&self, table: Option<&TableName>) -> Result<Vec<HistoryEntry>> {
        let Some(name) = table else {
            return Ok(History::of_all(&self.client, self.pinned()).await?.newest_first());
        };
        let topology =
            Topology::of(&self.client, &self.resolve(name)?, &WriteOptions::default()).await?;
        Ok(History::of_table(&topology.shards[0]).await?.newest_first())
    }

    /// Logs in and describes the server. With a `table`, it also finds the grants that the user
    /// lacks to append to it, replace in it and delete from it.
    pub async fn check(&self, table: Option<&TableName>) -> Result<Check> {
        let client = &self.client;
        let server = client.server().await?;
        let mut check = Check {
            url: client.connection().url().to_owned(),
            user: client.connection().user.clone(),
            version: server.version.clone(),
            timezone: server.zone.name().to_owned(),
            databases: self.databases().await?,
            table: None,
            exists: None,
            missing_grants: None,
            grants_known: None,
        };
        if let Some(name) = table {
            let target = self.resolve(name)?;
            let readiness = write::readiness(client, &target).await?;
            check.missing_grants = readiness.missing_grants;
            check.grants_known = Some(readiness.knows_grants);
            check.table = Some(target.to_string());
            check.exists = Some(readiness.exists);
        }
        Ok(check)
    }

    /// The databases that the user can see, without the server's own.
    pub async fn databases(&self) -> Result<Vec<String>> {
        self.client.column(&sql::catalog::databases()).await
    }

    /// Removes what dead loads left behind, and old rows whose time has come, and finishes appends that had a load id. Loads
    /// that are alive, or began less than `older_than` ago, are spared. It looks in all databases,
    /// unless one is pinned, and takes up to 15 s to tell a load that has just died from a live one.
    pub async fn clean(&self, older_than: Duration) -> Result<Cleaned> {
        clean::clean(&self.client, self.pinned(), older_than, false).await
    }

    /// What [`Destination::clean`] would do.
    pub async fn plan_clean(&self, older_than: Duration) -> Result<Cleaned> {
        clean::clean(&self.client, self.pinned(), older_than, true).await
    }

    /// Deletes the objects that dead loads left under `staging`, and gives their URLs. A load counts
    /// as dead once [`Destination::clean`] has removed its tables. A `dry_run` only lists them.
    pub async fn clean_staging(&self, staging: &Staging, dry_run: bool) -> Result<Vec<String>> {
        let databases = match self.pinned() {
            Some(only) => vec![only.to_owned()],
            None => self.databases().await?,
        };
        let mut removed = Vec::new();
        for server in replicas::each_server(&self.client).await? {
            removed.extend(write::clean_bucket(&server, staging, &databases, dry_run).await?);
        }
        Ok(removed)
    }

    /// Runs one statement, once. Its result comes in `format`, any that ClickHouse has, unless the
    /// statement names its own.
    pub async fn sql(&self, query: &str, format: &str) -> Result<SqlOutput> {
        let statement =
            Statement::verbatim(query, format).set("http_write_exception_in_output_format", "0");
        let client = self.client.for_user_sql().await?;
        client.download(&statement, Retry::Unsent).await.map(SqlOutput)
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    fn pinned(&self) -> Option<&str> {
        let connection = self.client.connection();
        if connection.pin_database { Some(&connection.database) } else { None }
    }

    pub(crate) fn resolve(&self, name: &TableName) -> Result<TableId> {
        let id = TableId::new(
            name.database().unwrap_or(&self.client.connection().database),
            name.table(),
        );
        match self.pinned() {
            Some(pinned) if pinned != id.database => {
                Err(Error::config(format!("{id} is outside the pinned database {pinned}")))
            }
            _ => Ok(id),
        }
    }
}
