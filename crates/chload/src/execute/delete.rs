//! Deleting the rows of a scope.

use std::time::Instant;

use super::lease;
use super::workspace::Workspace;
use crate::base::dry_run::Plan;
use crate::base::error::{Error, ErrorKind, RUN_AGAIN, Result, Retry};
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::convert::Rules;
use crate::options::scope::Scope;
use crate::schema::name::{TableId, TableName, random_id};
use crate::server::catalog;
use crate::server::http::{Client, code};
use crate::server::snapshot;
use crate::server::topology::{Shard, Topology};
use crate::sql::rows::Condition;
use crate::sql::{self, Statement};

/// Which rows to delete.
#[derive(Clone, Debug)]
pub struct Delete {
    pub(crate) table: TableName,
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

    pub(crate) async fn plan(&self, client: &Client, target: &TableId) -> Result<Plan> {
        let (rules, places) = self.look_up(client, target).await?;
        let mut deletions = Vec::new();
        for Shard { client, id, .. } in &places {
            deletions.push(Deletion::of(client, id, &self.scope, &rules).await?);
        }
        let all = Deletion::merged(deletions);
        Ok(Plan {
            table: target.to_string(),
            mode: MODE.to_owned(),
            scope: Some(self.scope.to_string()),
            dry_run: true,
            rows_deleted: all.rows,
            partitions_cleared: all.cleared,
            sql: all.statements.iter().map(Statement::shown).collect(),
            ..Plan::default()
        })
    }

    pub(crate) async fn run(&self, client: &Client, target: &TableId) -> Result<Report> {
        let (started, load) = (Instant::now(), random_id()?);
        let (rules, places) = self.look_up(client, target).await?;
        let works: Vec<_> = places.iter().map(|place| Workspace::at(place, &load)).collect();
        let outcome = self.under_leases(&places, &works, &rules).await;
        let mut warnings = Vec::new();
        for work in &works {
            warnings.extend(work.close().await);
        }
        let all = Deletion::merged(outcome.map_err(|error| error.writing(target))?);
        Ok(Report {
            table: target.to_string(),
            mode: MODE.to_owned(),
            rows_deleted: all.rows,
            partitions_cleared: all.cleared,
            warnings,
            seconds: started.elapsed().as_secs_f64(),
            ..Report::default()
        })
    }

    async fn look_up(&self, client: &Client, target: &TableId) -> Result<(Rules, Vec<Shard>)> {
        let rules = catalog::rules(client, self.timezone.as_deref(), false).await?;
        catalog::require(client, target).await?;
        Ok((rules, Topology::of(client, target, &Default::default()).await?.places))
    }

    /// Plans the delete on every shard, and only then carries it out on each.
    async fn under_leases(
        &self,
        places: &[Shard],
        works: &[Workspace],
        rules: &Rules,
    ) -> Result<Vec<Deletion>> {
        let mut deletions = Vec::new();
        for (Shard { client, id, table, .. }, work) in places.iter().zip(works) {
            lease::take(work, &self.monitor).await?;
            let planned = async {
                if table.as_ref().is_some_and(|table| table.engine.is_replicated()) {
                    // A replica that lags would take a partition for wholly in scope that is not.
                    client.run(&sql::cluster::sync_replica(id)).await?;
                }
                Deletion::of(client, id, &self.scope, rules).await
            };
            deletions.push(self.monitor.unless_cancelled(planned).await?);
        }
        let mut began = false;
        for (work, deletion) in works.iter().zip(&deletions) {
            deletion.run(work, &mut began).await.map_err(|error| {
                if !began {
                    return error;
                }
                let state = format!("some of the rows may have been deleted from {}", work.target);
                error.partial(state, deletion.cleared.clone()).with_hint(RUN_AGAIN)
            })?;
        }
        Ok(deletions)
    }
}

const MODE: &str = "delete";

/// What a delete does to one table. Partitions that lie wholly in the scope are dropped, which is
/// quick and atomic; the others get a lightweight delete.
#[derive(Default)]
struct Deletion {
    rows: u64,
    cleared: Vec<String>,
    statements: Vec<Statement>,
}

impl Deletion {
    async fn of(client: &Client, target: &TableId, scope: &Scope, rules: &Rules) -> Result<Self> {
        let table = catalog::require(client, target).await?;
        if !table.engine.is_merge_tree() {
            return Err(Error::config(format!(
                "cannot delete from {target}, whose engine is {}",
                table.engine.name
            )));
        }
        let inside = Condition::of(&scope.resolve_stored(&table, rules)?);
        snapshot::require_all_visible(client, target).await?;
        let hits = snapshot::hits(client, target, inside.as_ref()).await?;
        let Some(inside) = inside else {
            let statements = vec![sql::define::truncate(target)];
            return Ok(Self {
                rows: hits.values().sum(),
                cleared: snapshot::ids(&hits),
                statements,
            });
        };
        // Both counts come from one query: a merge between two could make them equal by chance.
        let shares = snapshot::shares(client, target, Some(&snapshot::ids(&hits)), &inside).await?;
        let rows = shares.iter().map(|share| share.meeting).sum();
        let (whole, partly): (Vec<_>, Vec<_>) =
            shares.into_iter().partition(|share| share.meeting == share.rows);
        let mut cleared: Vec<_> = whole.into_iter().map(|share| share.id).collect();
        cleared.sort();
        // The statement that a server may refuse goes first, while nothing has changed.
        let first = (!partly.is_empty()).then(|| sql::rows::delete(&table, &inside));
        let statements = first.into_iter().chain(sql::partitions::drop(target, &cleared)).collect();
        Ok(Self { rows, cleared, statements })
    }

    /// Sets `began` unless it is certain that nothing has changed.
    async fn run(&self, work: &Workspace, began: &mut bool) -> Result<()> {
        let is_refusal = |error: &Error| {
            let unsupported =
                matches!(error.code(), Some(code::NOT_IMPLEMENTED | code::SUPPORT_IS_DISABLED));
            error.retry() == Retry::Never && (unsupported || error.kind() == ErrorKind::Access)
        };
        lease::confirm(work).await?;
        for statement in &self.statements {
            let outcome = work.client.run(statement).await;
            *began |= !outcome.as_ref().is_err_and(is_refusal);
            outcome?;
        }
        Ok(())
    }

    /// Those of all shards as one.
    fn merged(deletions: Vec<Self>) -> Self {
        let mut all = Self::default();
        for Self { rows, cleared, statements } in deletions {
            all.rows += rows;
            all.cleared.extend(cleared);
            all.statements.extend(statements);
        }
        all.cleared.sort();
        all.cleared.dedup();
        all
    }
}
