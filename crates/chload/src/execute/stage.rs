//! Loading the input into a staging table, and verifying it there.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::relay::Relay;
use super::retry::{alter, copy};
use super::site::Site;
use super::workspace::Role;
use crate::base::error::{Error, ErrorKind, RUN_AGAIN, Result, counted};
use crate::base::monitor::{Monitor, Phase};
use crate::base::report::Report;
use crate::input::Input;
use crate::input::bucket::Stores;
use crate::options::scope::Resolved;
use crate::options::{Duplicates, Mode, Outside};
use crate::pipeline::{self, Budget, Encoder, InsertBatch, Tally};
use crate::plan::Request;
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::{Client, Upload};
use crate::server::snapshot;
use crate::server::topology::DistributedTable;
use crate::sql::rows::Condition;
use crate::sql::{self, Statement};

/// Stages `input`. The targets are not touched.
pub(crate) async fn stage(
    sites: &mut [Site],
    front: Option<&DistributedTable>,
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
    let (request, collapses) = (first.request.clone(), first.blueprint.table.engine.collapses());
    let (client, entry) = (
        first.client().clone(),
        first.work.table(if front.is_some() { Role::Route } else { Role::Stage }),
    );
    if let Some(staging) = &request.options.staging {
        let stores = Stores::of(&request.options);
        first.relay =
            Some(Relay::new(&client, &stores, staging, &entry.database, &first.work.load).await?);
    }
    let tally = first.fill(input, &entry, monitor).await?;

    let mut stored = 0;
    for site in sites.iter_mut() {
        site.recount().await?;
        stored += site.staged.values().sum::<u64>();
    }
    if stored > tally.sent || (stored < tally.sent && !collapses) {
        let message = format!(
            "{} were sent, but the staging table holds {stored}",
            counted(tally.sent, "row")
        );
        return Err(Error::new(ErrorKind::Server, message).with_hint(RUN_AGAIN));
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
    /// Creates the table that the input is sent to, and before it the database if that is missing.
    async fn open(&self) -> Result<()> {
        if self.blueprint.before.is_none() {
            catalog::ensure_database(self.client(), &self.work.target.database).await?;
        }
        if !self.is_numbered() {
            return self.create_staging(Role::Stage).await;
        }
        let (table, comment) = (self.work.table(Role::Stage), self.work.comment());
        let definition = sql::define::create_numbered(&table, &self.blueprint, &comment);
        self.work.create(Role::Stage, &definition).await
    }

    async fn create_staging(&self, role: Role) -> Result<()> {
        let (table, comment) = (self.work.table(role), self.work.comment());
        let definition = sql::define::create_staging(&table, &self.blueprint, &comment);
        self.work.create(role, &definition).await?;
        alter(self.client(), &table, &self.blueprint, false).await
    }

    async fn fill(&self, input: Arc<Input>, table: &TableId, monitor: &Monitor) -> Result<Tally> {
        let encoder = Arc::new(Encoder::new(&self.request, &self.blueprint));
        let is_upsert = matches!(self.request.mode, Mode::Upsert { .. });
        let budget = Budget::new(
            &self.request.options,
            self.blueprint.table.engine.collapses() && !is_upsert,
        );
        if self.relay.is_none() {
            // Timing the link is only fair before the decoders take the cores.
            self.client().compression_for(input.size()).await;
        }
        let sent = AtomicU64::new(0);
        // Duplicates must still be there to be found.
        let adjust = move |statement: Statement| {
            if is_upsert { statement.set("optimize_on_insert", "0") } else { statement }
        };
        let send = |parcel: InsertBatch| {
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
        self.staged = snapshot::counts(self.client(), &self.staging_table(), None).await?;
        Ok(())
    }

    /// Deals with what only the server can find: duplicate keys, and rows outside the scope.
    async fn sift(&mut self, report: &mut Report) -> Result<()> {
        let request = self.request.clone();
        let (source, rows) = (self.staging_table(), self.staged.values().sum::<u64>());
        match (&request.mode, &self.blueprint.scope) {
            (Mode::Upsert { key, .. }, _) if self.is_numbered() => {
                let last = sql::rows::is_last(&self.keys_table(), key);
                let distinct =
                    snapshot::hits(self.client(), &source, Some(&last)).await?.values().sum();
                let (like, columns) =
                    (self.blueprint.table.clone(), self.blueprint.supplied_columns());
                self.restage(distinct, |into| {
                    sql::rows::copy_where(into, (&source, &like), &columns, None, Some(&last))
                })
                .await?;
                report.rows_written -= rows - distinct;
            }
            (_, Some(scope @ Resolved::Filter(filter))) => {
                let Some(inside) = Condition::of(scope) else { return Ok(()) };
                let shares = snapshot::shares(self.client(), &source, None, &inside).await?;
                let outside: u64 = shares.iter().map(|share| share.rows - share.meeting).sum();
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
                let columns = self.blueprint.columns_carried_from(&like);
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
