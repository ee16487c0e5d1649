//! Loading the input into a staging table, and verifying it there.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::OptionFuture;

use super::marks::{self, Counts};
use super::relay::Relay;
use super::workspace::{Role, Workspace};
use crate::catalog;
use crate::error::{Error, ErrorKind, Result, Retry, counted};
use crate::http::{Client, Upload};
use crate::monitor::{Monitor, Phase};
use crate::name::TableId;
use crate::options::{Duplicates, Mode, Outside};
use crate::pipeline::{self, Budget, Encoder, Parcel, Tally};
use crate::plan::{Blueprint, Request};
use crate::report::Report;
use crate::scope::Resolved;
use crate::source::Input;
use crate::sql::rows::Condition;
use crate::sql::{self, Statement};
use crate::topology::Front;

/// A write's part on one server.
#[derive(Debug)]
pub(crate) struct Site {
    pub work: Workspace,
    pub request: Arc<Request>,
    pub blueprint: Blueprint,
    /// The table that holds the input's rows.
    pub(super) staging: Role,
    pub(super) staged: Counts,
    /// Whether nothing was staged, because an earlier run has only to be finished.
    pub(super) is_idle: bool,
    /// Whether the keys of the whole input are in a table of their own.
    pub(super) has_keys: bool,
    relay: Option<Relay>,
}

/// Stages `input`. The targets are not touched.
pub(crate) async fn stage(
    sites: &mut [Site],
    front: Option<&Front>,
    input: Arc<Input>,
    monitor: &Monitor,
    report: &mut Report,
) -> Result<()> {
    monitor.enter(Phase::Staging);
    for site in sites.iter_mut() {
        site.is_idle = false;
        site.open().await?;
    }
    if let Some(front) = front {
        for site in sites.iter() {
            site.create_route(front).await?;
        }
    }
    let Some(first) = sites.first_mut() else {
        return Ok(());
    };
    let (request, shrinks) = (first.request.clone(), first.blueprint.table.engine.collapses());
    let (client, entry) = (
        first.client().clone(),
        first.work.table(if front.is_some() { Role::Route } else { Role::Stage }),
    );
    if let Some(staging) = &request.options.staging {
        let stores = request.options.stores();
        first.relay =
            Some(Relay::new(&client, &stores, staging, &entry.database, &first.work.load).await?);
    }
    let tally = first.fill(input, &entry, monitor).await?;

    let mut stored = 0;
    for site in sites.iter_mut() {
        site.recount().await?;
        stored += site.staged.values().sum::<u64>();
    }
    if stored > tally.sent || (stored < tally.sent && !shrinks) {
        let message = format!(
            "{} were sent, but the staging table holds {stored}",
            counted(tally.sent, "row")
        );
        return Err(Error::new(ErrorKind::Server, message).with_hint("run the same command again"));
    }
    (report.rows_written, report.rows_outside) = (tally.sent, tally.outside);
    report.rows_rejected = tally.rejected;
    report.warnings.extend(tally.warnings);
    if let Mode::Upsert { key, duplicates: Duplicates::Error } = &request.mode {
        monitor.unless_cancelled(require_distinct(&client, &entry, key)).await?;
    }
    if front.is_some() {
        for site in sites.iter_mut() {
            site.gather_keys().await?;
        }
    }
    for site in sites {
        monitor.unless_cancelled(site.sift(report)).await?;
    }
    conclude(&request, report.rows_written, report.rows_outside, &mut report.warnings)
}

/// What the counts of rows in and out of scope call for.
pub(super) fn conclude(
    request: &Request,
    written: u64,
    outside: u64,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let Mode::Replace(scope) = &request.mode else {
        return Ok(());
    };
    if written == 0 && !request.options.allow_empty {
        let why = match outside {
            0 => "the input has no rows".to_owned(),
            _ => {
                format!("none of the input's {} is in the scope ({scope})", counted(outside, "row"))
            }
        };
        return Err(Error::data(format!("{why}, so the replace would only delete"))
            .with_hint("if that is meant, add --allow-empty"));
    }
    if outside > 0 {
        warnings.push(format!("left out {} outside the scope ({scope})", counted(outside, "row")));
    }
    Ok(())
}

impl Site {
    pub fn new(work: Workspace, request: Arc<Request>, blueprint: Blueprint) -> Self {
        Self {
            work,
            request,
            blueprint,
            staging: Role::Stage,
            staged: Counts::new(),
            is_idle: true,
            has_keys: false,
            relay: None,
        }
    }

    pub(super) fn client(&self) -> &Client {
        &self.work.client
    }

    pub(super) fn staging_table(&self) -> TableId {
        self.work.table(self.staging)
    }

    /// The table that has the keys of the whole input.
    pub(super) fn keys_table(&self) -> TableId {
        if self.has_keys { self.work.table(Role::Match) } else { self.staging_table() }
    }

    /// Removes the staged objects and the load's tables, and gives warnings about what is left.
    pub async fn close(&self) -> Vec<String> {
        let objects = OptionFuture::from(self.relay.as_ref().map(Relay::close)).await.flatten();
        objects.into_iter().chain(self.work.close().await).collect()
    }

    pub(super) fn is_numbered(&self) -> bool {
        matches!(self.request.mode, Mode::Upsert { duplicates: Duplicates::Last, .. })
    }

    /// Creates the table that the input is sent to, and before it the database if that is missing.
    async fn open(&self) -> Result<()> {
        let (client, database) = (self.client(), &self.work.target.database);
        if self.blueprint.before.is_none()
            && catalog::database_engine(client, database).await?.is_none()
        {
            client.run(&sql::define::create_database(database)).await?;
        }
        if !self.is_numbered() {
            return self.create_staging(Role::Stage).await;
        }
        let numbered = sql::define::create_numbered(
            &self.work.table(Role::Stage),
            &self.blueprint,
            &self.work.comment(),
        );
        self.work.create(Role::Stage, &numbered).await
    }

    async fn create_staging(&self, role: Role) -> Result<()> {
        let table = self.work.table(role);
        self.work
            .create(
                role,
                &sql::define::create_staging(&table, &self.blueprint, &self.work.comment()),
            )
            .await?;
        alter(self.client(), &table, &self.blueprint, false).await
    }

    async fn fill(&self, input: Arc<Input>, table: &TableId, monitor: &Monitor) -> Result<Tally> {
        let encoder = Arc::new(Encoder::new(&self.request, &self.blueprint));
        let is_upsert = matches!(self.request.mode, Mode::Upsert { .. });
        let budget = Budget::new(
            &self.request.options,
            self.blueprint.table.engine.collapses() && !is_upsert,
        );
        let sent = AtomicU64::new(0);
        // Duplicates must still be there to be found.
        let adjust = move |statement: Statement| {
            if is_upsert { statement.set("optimize_on_insert", "0") } else { statement }
        };
        let send = |parcel: Parcel| {
            let token = format!("{}-{}", self.work.load, sent.fetch_add(1, Ordering::Relaxed));
            let layout = encoder.layout.clone();
            async move {
                if let Some(relay) = &self.relay {
                    return relay
                        .send(self.client(), (table, &layout), parcel, &token, adjust)
                        .await;
                }
                let statement = adjust(sql::rows::insert(table, &layout, &token));
                let blocks: Arc<[_]> = parcel.blocks.into();
                let rows: Upload =
                    Arc::new(move || Box::new(layout.clone().encode(blocks.clone())));
                self.client().insert(&statement, rows, parcel.bytes).await.map(drop)
            }
        };
        pipeline::run(input, encoder.clone(), budget, monitor, send).await
    }

    async fn recount(&mut self) -> Result<()> {
        self.staged = marks::counts(self.client(), &self.staging_table(), None).await?;
        Ok(())
    }

    /// Deals with what only the server can find: duplicate keys, and rows outside the scope.
    async fn sift(&mut self, report: &mut Report) -> Result<()> {
        let request = self.request.clone();
        let (source, rows) = (self.staging_table(), self.staged.values().sum::<u64>());
        match (&request.mode, &self.blueprint.scope) {
            (Mode::Upsert { key, .. }, _) if self.is_numbered() => {
                let last = sql::rows::is_last(&self.keys_table(), key);
                let counts: Vec<(String, u64, u64)> =
                    self.client().rows(&sql::partitions::hits(&source, Some(&last))).await?;
                let distinct = counts.iter().map(|(_, rows, _)| rows).sum();
                let (like, columns) = (self.blueprint.table.clone(), self.blueprint.supplied());
                self.restage(distinct, |into| {
                    sql::rows::copy_where(into, (&source, &like), &columns, None, Some(&last))
                })
                .await?;
                report.rows_written -= rows - distinct;
            }
            (_, Some(scope @ Resolved::Filter(filter))) => {
                let Some(inside) = Condition::of(scope, "") else { return Ok(()) };
                let counts: Vec<(String, u64, u64)> = self
                    .client()
                    .rows(&sql::partitions::counts(&source, None, Some(&inside)))
                    .await?;
                let outside: u64 = counts.iter().map(|(_, all, inside)| all - inside).sum();
                if outside == 0 {
                    return Ok(());
                }
                if request.options.outside == Outside::Error {
                    let value: String = self
                        .client()
                        .value(&sql::rows::example(&source, &filter.column, &inside.negated()))
                        .await?;
                    return Err(strays(outside, Some(&value), &filter.column));
                }
                let like = self.blueprint.table.clone();
                let columns = self.blueprint.carried_from(&like);
                self.restage(rows - outside, |into| {
                    sql::rows::copy_where(into, (&source, &like), &columns, None, Some(&inside))
                })
                .await?;
                report.rows_outside += outside;
                report.rows_written -= outside;
            }
            _ => {}
        }
        Ok(())
    }

    /// Creates whichever of the two staging tables is not in use.
    pub(super) async fn create_next(&self) -> Result<Role> {
        let next = if self.staging == Role::Stage { Role::Spare } else { Role::Stage };
        self.create_staging(next).await.map(|()| next)
    }

    /// Fills a new staging table from the present one, with a statement that copies `rows` rows.
    pub(super) async fn restage(
        &mut self,
        rows: u64,
        statement: impl FnOnce(&TableId) -> Statement,
    ) -> Result<()> {
        let next = self.create_next().await?;
        let table = self.work.table(next);
        copy(self.client(), &statement(&table), &table, 0, Some(rows)).await?;
        self.work.discard(std::mem::replace(&mut self.staging, next)).await?;
        self.recount().await
    }
}

pub(super) fn strays(count: u64, example: Option<&str>, column: &str) -> Error {
    let example = example.map(|value| format!(", such as {value}")).unwrap_or_default();
    Error::data(format!("the input has {} outside the scope{example}", counted(count, "row")))
        .in_column(column)
        .with_hint("widen the scope, or leave such rows out with --outside skip")
}

async fn require_distinct(client: &Client, table: &TableId, key: &[String]) -> Result<()> {
    let Some((value, count)) =
        client.rows::<(String, u64)>(&sql::rows::duplicate_key(table, key)).await?.pop()
    else {
        return Ok(());
    };
    Err(Error::data(format!("the input has a duplicate key: {value} stands in {count} rows"))
        .in_column(&key.join(", "))
        .with_hint("--duplicates last keeps the last row of each key"))
}

/// Makes the blueprint's changes to `table`.
pub(super) async fn alter(
    client: &Client,
    table: &TableId,
    blueprint: &Blueprint,
    has_rows: bool,
) -> Result<()> {
    const BAD_ARGUMENTS: u32 = 36;
    for statement in sql::define::alter(table, blueprint, has_rows) {
        match client.run(&statement).await {
            // Removing a default has no IF EXISTS, so it fails when it is repeated after a lost reply.
            Err(error)
                if error.code() == Some(BAD_ARGUMENTS)
                    && statement.text.ends_with("REMOVE DEFAULT") => {}
            outcome => drop(outcome?),
        }
    }
    Ok(())
}

/// Runs an `INSERT … SELECT` into `table`, which holds `before` rows, and checks that it adds the
/// `expected` number if that is certain. After a lost reply it is sent again only if nothing landed.
pub(super) async fn copy(
    client: &Client,
    statement: &Statement,
    table: &TableId,
    before: u64,
    expected: Option<u64>,
) -> Result<()> {
    let mut delays = client.delays();
    loop {
        let lost = match client.run_once(statement).await {
            Err(error) if error.retry() != Retry::Uncertain => return Err(error),
            outcome => outcome.err(),
        };
        let added = client.value::<u64>(&sql::rows::count(table)).await?.saturating_sub(before);
        match (lost, expected) {
            (_, Some(expected)) if added == expected => return Ok(()),
            (None, None) => return Ok(()),
            (None, Some(expected)) => {
                return Err(Error::conflict(format!(
                    "{added} rows were copied in place of {expected}, so another writer has changed them"
                )));
            }
            (Some(error), _) => {
                tokio::time::sleep(delays.next().filter(|_| added == 0).ok_or(error)?).await
            }
        }
    }
}
