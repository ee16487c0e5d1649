//! From staged rows to a changed target, under the lease.

use super::ledger::{Ledger, Receipt};
use super::once::{self, LoadStatus};
use super::retry;
use super::shadow::Shadow;
use super::site::Site;
use super::swap::Swap;
use super::{append, lease};
use crate::base::error::{Error, ErrorKind, RUN_AGAIN, Result, brief};
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::options::scope::Resolved;
use crate::plan::{ColumnMapping, Route};
use crate::schema::name::TableId;
use crate::schema::table::Table;
use crate::server::catalog;
use crate::server::snapshot::{self, Snapshot};
use crate::server::topology::DistributedTable;
use crate::sql;

/// Past this many partitions, a table's inserts and restarts get slow.
const MANY_PARTITIONS: usize = 1000;

/// All that is needed for the statements that change one site's target.
enum Ready {
    Landed,
    Swap(Swap),
    Shadow(Swap, Shadow),
    Attach(Snapshot),
    Once,
    Insert,
}

/// Publishes the staged rows of every site. Nothing changes on any until all are ready.
pub(crate) async fn publish(
    sites: &mut [Site],
    front: Option<&DistributedTable>,
    receipt: Option<&Receipt>,
    monitor: &Monitor,
    report: &mut Report,
) -> Result<()> {
    let mut ready = Vec::new();
    for site in sites.iter_mut() {
        let prepared = site.prepare(receipt, monitor, report).await;
        ready.push(prepared.map_err(|error| site.explain(error))?);
    }
    if monitor.is_cancelled() {
        return Err(Error::cancelled());
    }
    for (done, (site, ready)) in sites.iter().zip(&ready).enumerate() {
        let committed = site.commit(ready, receipt, &mut report.warnings).await;
        committed.map_err(|error| match site.explain(error) {
            error if done == 0 => error,
            error => error
                .partial(format!("{done} of {} shards are published", sites.len()), Vec::new())
                .with_hint(site.rerun_hint()),
        })?;
        site.describe(ready, report);
    }
    if let Some((front, site)) = front
        .zip(sites.first())
        .filter(|(front, site)| !front.exists || site.request.options.schema_evolution.alters())
    {
        site.define_front(front).await.map_err(|error| {
            let state =
                format!("all shards are published, but {} may lack their new definition", front.id);
            error.partial(state, Vec::new()).with_hint(site.rerun_hint())
        })?;
    }
    for ids in [
        &mut report.partitions_appended,
        &mut report.partitions_replaced,
        &mut report.partitions_cleared,
    ] {
        ids.sort();
        ids.dedup();
    }
    let replaced = &report.partitions_replaced;
    report.partitions_cleared.retain(|id| replaced.binary_search(id).is_err());
    if ready.iter().all(|ready| matches!(ready, Ready::Landed))
        && report.partitions_appended.is_empty()
    {
        (report.skipped, report.rows_written) = (true, 0);
    }
    report.atomic = match &ready[..] {
        [Ready::Swap(swap)] => swap.ids().len() <= 1,
        [Ready::Once] => sites[0].blueprint.route == Route::Move && sites[0].staged.len() <= 1,
        [only] => !matches!(only, Ready::Insert),
        _ => false,
    };
    if let Some((site, ready)) = sites.iter().zip(&ready).next() {
        report.warnings.extend(site.crowding(ready).await);
    }
    Ok(())
}

/// Why the earlier `load` of the same input is still unfinished, though taking the lease has tried.
fn unfinished(target: &TableId, load: &str, stuck: Vec<(String, Error)>) -> Error {
    let reason = stuck.into_iter().find(|(id, _)| id == load).map(|(_, error)| error);
    match reason.unwrap_or_else(|| Error::conflict("an earlier run of this load is unfinished")) {
        error if error.kind() == ErrorKind::PartialWrite => error,
        error => {
            error.partial(format!("an earlier run's append to {target} is unfinished"), Vec::new())
        }
    }
}

impl Site {
    /// Takes the lease, and does all that leaves the target as it is.
    async fn prepare(
        &mut self,
        receipt: Option<&Receipt>,
        monitor: &Monitor,
        report: &mut Report,
    ) -> Result<Ready> {
        let target = self.work.target.clone();
        let was = match receipt.filter(|_| self.is_idle) {
            Some(receipt) => once::standing(self.client(), &target, receipt).await?,
            None => LoadStatus::New,
        };
        let stuck = lease::take(&self.work, monitor).await?;
        let table = catalog::observe(self.client(), &target).await?;
        if let Some(receipt) = receipt.filter(|_| table.is_some()) {
            match once::standing(self.client(), &target, receipt).await? {
                LoadStatus::New => {}
                LoadStatus::Landed => {
                    if let LoadStatus::Interrupted { staged, .. } = was {
                        report.rows_written += staged.values().sum::<u64>();
                        report.partitions_appended.extend(staged.into_keys());
                    }
                    return Ok(Ready::Landed);
                }
                LoadStatus::Interrupted { load, .. } => {
                    return Err(unfinished(&target, &load, stuck));
                }
            }
        }
        if self.is_idle {
            return Err(Error::conflict(
                "the table or its ledger changed while the load was being resumed",
            ));
        }
        let warning = |(_, error): &(_, Error)| format!("an earlier append is unfinished: {error}");
        report.warnings.extend(stuck.iter().map(warning));
        if table != self.blueprint.before {
            self.replan(table.as_ref()).await?;
        }
        report.warnings.extend(self.blueprint.warnings.iter().cloned());

        let warnings = &mut report.warnings;
        let keys = self.keys_table();
        if table.is_some_and(|table| table.engine.is_replicated()) {
            // Rows that only another replica has would be neither seen nor carried.
            monitor
                .unless_cancelled(self.client().run(&sql::cluster::sync_replica(&target)))
                .await?;
        }
        Ok(match self.blueprint.route {
            Route::Swap => {
                Ready::Swap(monitor.unless_cancelled(self.prepare_swap(&keys, warnings)).await?)
            }
            Route::Exchange => {
                let swap = monitor.unless_cancelled(self.prepare_swap(&keys, warnings)).await?;
                let shadow = self.prepare_shadow(&swap, warnings).await?;
                Ready::Shadow(swap, shadow)
            }
            Route::Attach if self.blueprint.before.is_none() => Ready::Attach(Snapshot::default()),
            Route::Attach => Ready::Attach(
                Snapshot::take(self.client(), &target, Some(&snapshot::ids(&self.staged))).await?,
            ),
            Route::Insert if !self.request.exactly_once => Ready::Insert,
            Route::Insert | Route::Move => Ready::Once,
        })
    }

    /// Plans again for a table that another writer has created or altered since staging began, and
    /// brings the staged rows into its new shape.
    async fn replan(&mut self, table: Option<&Table>) -> Result<()> {
        let changed =
            || Error::conflict("another client changed the table's definition during the load");
        let blueprint = crate::plan::plan_table(&self.request, Some(table.ok_or_else(changed)?))?;
        let old = std::mem::replace(&mut self.blueprint, blueprint);
        let holds_the_same = |mapping: &ColumnMapping| {
            let staged = old.mappings.iter().find(|own| own.column.name == mapping.column.name);
            staged.is_some_and(|staged| {
                let (from, to) = (&staged.column.ty, &mapping.column.ty);
                (from.base().plain() == to.base().plain() || from.base().widens_to(to.base()))
                    && (to.is_nullable() || !from.is_nullable())
                    && staged.column.note == mapping.column.note
                    && staged.column.is_stored()
            })
        };
        let same_scope = match (&old.scope, &self.blueprint.scope) {
            (Some(Resolved::Filter(a)), Some(Resolved::Filter(b))) => {
                (&a.column, &a.params) == (&b.column, &b.params)
            }
            _ => true,
        };
        if !same_scope || !self.blueprint.mappings.iter().all(holds_the_same) {
            return Err(changed());
        }
        let columns = self.blueprint.supplied_columns();
        let (source, rows) = (self.staging_table(), self.staged.values().sum());
        self.restage(rows, |into| {
            sql::rows::copy_where(into, (&source, &old.table), &columns, None, None)
        })
        .await
    }

    async fn commit(
        &self,
        ready: &Ready,
        receipt: Option<&Receipt>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let (client, target, blueprint) = (self.client(), &self.work.target, &self.blueprint);
        if matches!(ready, Ready::Landed) {
            return Ok(());
        }
        if blueprint.before.is_none()
            && let Some(ledger) = Ledger::find(client, target).await?
        {
            ledger.mark_created(&self.work.load).await?;
        }
        let defined = !matches!(ready, Ready::Shadow(..)) && self.define().await?;
        let published = match ready {
            Ready::Swap(swap) => self.swap_if_current(swap, defined).await,
            Ready::Shadow(_, shadow) => self.commit_shadow(shadow, warnings).await,
            Ready::Once => self.commit_once(receipt).await,
            _ if self.staged.is_empty() => Ok(()),
            Ready::Attach(before) => self.commit_attach(before, warnings).await,
            _ => append::feed(client, &blueprint.table, &self.staging_table()).await,
        };
        if let Some(receipt) = receipt.filter(|_| published.is_ok() && !self.request.exactly_once) {
            warnings.extend(self.enter(receipt).await);
        }
        published.map_err(|error| match error.kind() {
            ErrorKind::PartialWrite => error,
            _ if defined => {
                let state = format!("{target} has its new definition, but none of the new rows");
                self.explain(error).partial(state, snapshot::ids(&self.staged)).with_hint(RUN_AGAIN)
            }
            _ => error,
        })
    }

    /// Takes a last look at the target where time has passed since the swap was prepared, and swaps.
    async fn swap_if_current(&self, swap: &Swap, was_altered: bool) -> Result<()> {
        let Self { blueprint, request, .. } = self;
        // Rewriting columns, or the other shards, can take long enough for others to insert.
        let was_slow = was_altered || request.sharding.is_some();
        if was_slow && blueprint.before.is_some() && blueprint.scope != Some(Resolved::All) {
            self.require_untouched(&swap.before, Some(&swap.ids())).await?;
        }
        // Losing the lease does not stop a `DROP PARTITION`.
        if !swap.cleared.is_empty()
            && !self.client().server().await?.accepts(sql::partitions::CLEARS)
        {
            lease::confirm(&self.work).await?;
        }
        self.commit_swap(swap).await
    }

    /// Enters a write that is safe to repeat in the ledger, after the fact. Gives a warning if that fails.
    async fn enter(&self, receipt: &Receipt) -> Option<String> {
        let entered = async {
            let mut rows = receipt.rows();
            rows.push(["done", &self.work.load, ""]);
            Ledger::open(self.client(), &self.work.target).await?.add(&self.work.load, &rows).await
        };
        let error = entered.await.err()?;
        Some(format!(
            "the ledger does not have this load, so it may run again: {}",
            error.message()
        ))
    }

    /// Creates or alters the target, and says whether there was anything to do.
    async fn define(&self) -> Result<bool> {
        let (client, target, blueprint) = (self.client(), &self.work.target, &self.blueprint);
        if blueprint.before.is_some() && blueprint.changes.is_empty() {
            return Ok(false);
        }
        lease::confirm(&self.work).await?;
        let defined = match blueprint.before {
            Some(_) => retry::alter(client, target, blueprint, true).await,
            None => client.run(&sql::define::create_target(target, blueprint)).await.map(drop),
        };
        let Err(error) = defined else {
            return Ok(true);
        };
        match catalog::observe(&client.impatient(), target).await {
            Ok(table) if table == blueprint.before && error.code().is_some() => Err(error),
            _ => {
                let state = format!(
                    "the definition of {target} may have changed, but none of its rows: {}",
                    brief(&blueprint.changes)
                );
                Err(error.partial(state, snapshot::ids(&self.staged)).with_hint(RUN_AGAIN))
            }
        }
    }

    /// A load that finds its own tables gone was taken for dead.
    pub(super) fn explain(&self, error: Error) -> Error {
        if error.misses_table(&self.work.load) { lease::lost() } else { error }
    }

    fn describe(&self, ready: &Ready, report: &mut Report) {
        match ready {
            Ready::Landed => return,
            Ready::Swap(swap) | Ready::Shadow(swap, _) if !self.request.mode.is_append() => {
                report.partitions_replaced.extend(swap.filled.keys().cloned());
                report.partitions_cleared.extend(swap.cleared.iter().cloned());
            }
            _ => report.partitions_appended.extend(self.staged.keys().cloned()),
        }
        report.created |= self.blueprint.before.is_none();
        if report.schema_changes.is_empty() {
            report.schema_changes = self.blueprint.changes.clone();
        }
    }

    /// The warning for a load that has taken its table past many partitions.
    async fn crowding(&self, ready: &Ready) -> Option<String> {
        let before = match ready {
            Ready::Swap(swap) | Ready::Shadow(swap, _) => &swap.before,
            Ready::Attach(before) => before,
            Ready::Once | Ready::Insert => &Snapshot::default(),
            Ready::Landed => return None,
        };
        let table = &self.blueprint.table;
        let added = self.staged.keys().filter(|id| before.rows(id) == 0).count();
        let now = match self.blueprint.before {
            _ if added == 0 || table.partition_key.is_empty() => return None,
            Some(_) => {
                snapshot::counts(&self.client().impatient(), &table.id, None).await.ok()?.len()
            }
            None => added,
        };
        (now > MANY_PARTITIONS && now - added.min(now) <= MANY_PARTITIONS).then(|| {
            format!("{} now has {now} partitions, and ClickHouse slows down past about {MANY_PARTITIONS}; consider partitioning by month", table.id)
        })
    }
}
