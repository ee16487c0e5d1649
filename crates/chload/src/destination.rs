//! The entry point: one server, and all that can be done with it.

use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::Serialize;

use crate::conform::Rules;
use crate::error::{Error, ErrorKind, Result, Retry, brief};
use crate::execute::{self, Cleaned, Workspace};
use crate::http::{Client, Connection, Download};
use crate::monitor::Monitor;
use crate::name::{TableId, TableName};
use crate::plan::Plan;
use crate::read::{Read, Reader};
use crate::report::Report;
use crate::scope::Scope;
use crate::sql::rows::Condition;
use crate::sql::{self, Statement};
use crate::staging::Staging;
use crate::topology::{Topology, layout_of};
use crate::write::{Prepared, Staged, Write};
use crate::{catalog, time};

/// A ClickHouse server. Clones share its connections, and serve any number of tasks at once.
#[derive(Clone, Debug)]
pub struct Destination {
    client: Client,
}

/// Which rows to delete.
#[derive(Clone, Debug)]
pub struct Delete {
    table: TableName,
    scope: Scope,
    timezone: Option<String>,
    monitor: Monitor,
}

impl Delete {
    /// The rows of `table` in `scope`.
    pub fn new(table: TableName, scope: Scope) -> Self {
        Self { table, scope, timezone: None, monitor: Monitor::new() }
    }

    /// The IANA zone of the scope's bounds that have no offset.
    #[must_use]
    pub fn timezone(mut self, zone: Option<String>) -> Self {
        self.timezone = zone;
        self
    }

    /// Lets `monitor` cancel the delete before it begins.
    #[must_use]
    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.monitor = monitor;
        self
    }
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
        Client::new(connection).map(|client| Self { client })
    }

    /// Plans, stages and publishes `write`.
    pub async fn write(&self, write: Write) -> Result<Report> {
        self.prepare(write).await?.execute().await
    }

    /// Opens the input, looks at the table and plans `write`, changing nothing.
    pub async fn prepare(&self, write: Write) -> Result<Prepared> {
        Box::pin(write.prepare(self)).await
    }

    /// Writes several tables. All are planned and staged before any is published, so bad input for
    /// one changes none. They are then published in order, each on its own.
    pub async fn write_all(&self, writes: impl IntoIterator<Item = Write>) -> Result<Vec<Report>> {
        let mut prepared = Vec::new();
        for write in writes.into_iter().collect::<Vec<_>>() {
            prepared.push(self.prepare(write).await?);
        }
        let mut staged = Vec::new();
        for write in prepared {
            match write.stage().await {
                Ok(write) => staged.push(write),
                Err(error) => return Err(abandon(staged, error).await),
            }
        }
        let mut reports: Vec<Report> = Vec::new();
        let mut staged = staged.into_iter();
        while let Some(write) = staged.next() {
            match write.publish().await {
                Ok(report) => reports.push(report),
                Err(error) if reports.iter().all(|report| report.skipped) => {
                    return Err(abandon(staged, error).await);
                }
                Err(error) => {
                    let done = brief(
                        reports.iter().filter(|report| !report.skipped).map(|report| &report.table),
                    );
                    let state = format!(
                        "published before {} failed: {done}",
                        error.table().unwrap_or("a table")
                    );
                    return Err(abandon(staged, error.partial(state, Vec::new())).await);
                }
            }
        }
        Ok(reports)
    }

    /// Starts reading rows.
    pub async fn read(&self, read: &Read) -> Result<Reader> {
        let rules = self.rules(read.timezone.as_deref(), false).await?;
        let table = catalog::require(&self.client, &self.resolve(&read.table)?).await?;
        read.start(&self.client, &table, &layout_of(&self.client, &table).await?, &rules).await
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
        let rules = self.rules(read.timezone.as_deref(), false).await?;
        let table = catalog::require(&self.client, &self.resolve(&read.table)?).await?;
        by.map(|name| table.require(name, "--by")).transpose()?;
        let condition = Condition::of(
            &read.scope.resolve_stored(&layout_of(&self.client, &table).await?, &rules)?,
            "",
        );
        let rows: Vec<(Option<String>, String)> =
            self.client.rows(&sql::rows::count_by(&table.id, by, condition.as_ref())).await?;
        let parsed = |(value, count): (_, String)| Some((value, count.parse().ok()?));
        let counts = rows.into_iter().map(parsed).collect::<Option<_>>();
        counts.ok_or_else(|| Error::new(ErrorKind::Server, "the server's count is not a number"))
    }

    /// Deletes rows. Whole partitions go atomically, and the delete is safe to run again.
    pub async fn delete(&self, delete: &Delete) -> Result<Report> {
        let (started, target) = (Instant::now(), self.resolve(&delete.table)?);
        let rules = self.rules(delete.timezone.as_deref(), false).await?;
        catalog::require(&self.client, &target).await?;
        let (topology, load) =
            (Topology::of(&self.client, &target, &Default::default()).await?, crate::random_id()?);
        let works: Vec<_> =
            topology.places.iter().map(|place| Workspace::at(place, &load)).collect();
        let outcome = execute::delete(&works, &delete.scope, &rules, &delete.monitor).await;
        let mut warnings = Vec::new();
        for work in &works {
            warnings.extend(work.close().await);
        }
        let done = merged(outcome.map_err(|error| error.writing(&target))?, &target);
        Ok(Report {
            table: done.table,
            mode: done.mode,
            rows_deleted: done.rows_deleted,
            partitions_cleared: done.partitions_cleared,
            warnings,
            seconds: started.elapsed().as_secs_f64(),
            ..Report::default()
        })
    }

    /// What [`Destination::delete`] would do.
    pub async fn plan_delete(&self, delete: &Delete) -> Result<Plan> {
        let target = self.resolve(&delete.table)?;
        let rules = self.rules(delete.timezone.as_deref(), false).await?;
        let mut plans = Vec::new();
        for place in Topology::of(&self.client, &target, &Default::default()).await?.places {
            plans.push(
                execute::plan_delete(&place.client, &place.id, &delete.scope, &rules).await?.0,
            );
        }
        Ok(merged(plans, &target))
    }

    /// Logs in and describes the server. With a `table`, it also finds the grants that the user
    /// lacks to append to it, replace in it and delete from it.
    pub async fn check(&self, table: Option<&TableName>) -> Result<Check> {
        let (client, server) = (&self.client, self.client.server().await?);
        let mut check = Check {
            url: client.connection().url().to_owned(),
            user: client.connection().user.clone(),
            version: server.version.clone(),
            timezone: server.zone.name().to_owned(),
            databases: self.databases().await?,
            table: None,
            exists: None,
            missing_grants: None,
        };
        if let Some(name) = table {
            let target = self.resolve(name)?;
            let table = catalog::observe(client, &target).await?;
            let needs = execute::needs_of_any_write(client, &target, table.as_ref()).await?;
            check.missing_grants = execute::missing_grants(client, &target, &needs).await?;
            (check.table, check.exists) = (Some(target.to_string()), Some(table.is_some()));
        }
        Ok(check)
    }

    /// The databases that the user can see, without the server's own.
    pub async fn databases(&self) -> Result<Vec<String>> {
        self.client.column(&sql::catalog::databases()).await
    }

    /// Removes what dead loads left behind, and finishes their appends that had a load id. Loads
    /// that are alive, or began less than `older_than` ago, are spared. It looks in all databases,
    /// unless one is pinned, and takes up to 15 s to tell a load that has just died from a live one.
    pub async fn clean(&self, older_than: Duration) -> Result<Cleaned> {
        execute::clean(&self.client, self.pinned(), older_than, false).await
    }

    /// What [`Destination::clean`] would do.
    pub async fn plan_clean(&self, older_than: Duration) -> Result<Cleaned> {
        execute::clean(&self.client, self.pinned(), older_than, true).await
    }

    /// Deletes the objects that dead loads left under `staging`, and gives their URLs. A load counts
    /// as dead once [`Destination::clean`] has removed its tables. A `dry_run` only lists them.
    pub async fn clean_staging(&self, staging: &Staging, dry_run: bool) -> Result<Vec<String>> {
        let databases = match self.pinned() {
            Some(only) => vec![only.to_owned()],
            None => self.databases().await?,
        };
        let stores = crate::bucket::Stores::new(Some(staging), None);
        execute::clean_bucket(&self.client, &stores, staging, &databases, dry_run).await
    }

    /// Runs one statement, once. Its result comes in `format`, any that ClickHouse has, unless the
    /// statement names its own.
    pub async fn sql(&self, query: &str, format: &str) -> Result<SqlOutput> {
        let mut statement =
            Statement::verbatim(query, format).set("http_write_exception_in_output_format", "0");
        // The server refuses every statement in a database that is yet to be created.
        let database = &self.client.connection().database;
        if database != "default"
            && catalog::database_engine(&self.client, database).await?.is_some()
        {
            statement.options.push(("database".to_owned(), database.clone()));
        }
        self.client.download(&statement, Retry::Unsent).await.map(SqlOutput)
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    fn pinned(&self) -> Option<&str> {
        let connection = self.client.connection();
        connection.pin_database.then_some(&connection.database)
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

    pub(crate) async fn rules(&self, zone: Option<&str>, cast: bool) -> Result<Rules> {
        let zone = zone.map(time::zone).transpose()?;
        let server = self.client.server().await?;
        Ok(Rules { cast, zone, server_zone: server.zone, calendar: server.calendar })
    }
}

async fn abandon(staged: impl IntoIterator<Item = Staged>, error: Error) -> Error {
    for write in staged.into_iter().collect::<Vec<_>>() {
        write.abandon().await;
    }
    error
}

/// The plans of a delete on each shard, as one for `target`.
fn merged(plans: Vec<Plan>, target: &TableId) -> Plan {
    let merged = plans.into_iter().reduce(|mut all, next| {
        all.rows_deleted += next.rows_deleted;
        all.partitions_cleared.extend(next.partitions_cleared);
        all.sql.extend(next.sql);
        all
    });
    let mut merged = merged.unwrap_or_default();
    merged.table = target.to_string();
    merged.partitions_cleared.sort();
    merged.partitions_cleared.dedup();
    merged
}

/// Fails to compile if one of these futures can no longer be spawned on a multi-threaded runtime.
#[cfg(test)]
#[expect(dead_code, reason = "compiling it is the check")]
fn futures_are_send(
    d: &Destination,
    w: [Write; 2],
    job: &crate::Job,
    delete: &Delete,
    read: &Read,
) {
    fn send(_: impl Send) {}
    let ([first, second], monitor) = (w, Monitor::new());
    send(async { d.write_all(vec![first]).await });
    send(async { d.prepare(second).await?.dry_run().await });
    send(async { (d.delete(delete).await, d.read(read).await, d.clean(Duration::ZERO).await) });
    send(async { job.run(d, &monitor).await });
    send(async { crate::Watch::new(monitor.clone()).run(&[]).await });
}
