//! Publishing changes, and what follows that: their records in the history, and the end of what has expired.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::history::HistoryEntry;
use crate::base::outcome::Outcome;
use crate::coordinate::registry::{self, ReservedTable};
use crate::coordinate::{history, kept};
use crate::publish::transaction::{self, Participant, TableChange};
use crate::server::http::Client;
use crate::server::shard::Shard;
use crate::sql;

/// What the history says of a change besides its outcome.
#[derive(Clone, Debug, Default)]
pub(super) struct Provenance {
    pub scope: Option<String>,
    pub inputs: Vec<String>,
}

/// Publishes `changes`. Each that has a provenance is recorded, also if it fails half-way.
pub(super) async fn commit<P: Participant>(
    changes: &mut [TableChange<P>],
    provenances: &[Option<Provenance>],
) -> Result<()> {
    let result = Box::pin(transaction::commit(changes)).await;
    let last = changes.iter().rposition(|change| change.has_changed);
    for (index, (change, provenance)) in changes.iter_mut().zip(provenances).enumerate() {
        if !change.has_changed {
            continue;
        }
        let has_failed = result.as_ref().is_err_and(|error| {
            Some(index) == last && error.table() == Some(&change.table.to_string())
        });
        let entry =
            provenance.as_ref().map(|provenance| entry(&change.outcome, provenance, has_failed));
        for shard in &change.shards {
            let warning = Box::pin(follow_up(shard, entry.clone(), result.is_ok())).await;
            change.outcome.warnings.extend(warning);
        }
    }
    result
}

fn entry(outcome: &Outcome, provenance: &Provenance, failed: bool) -> HistoryEntry {
    let report = outcome.clone().into_report(Duration::ZERO);
    HistoryEntry {
        id: report.id,
        table: report.table,
        mode: report.mode,
        scope: provenance.scope.clone(),
        inputs: provenance.inputs.clone(),
        rows_written: report.rows_written,
        rows_replaced: report.rows_replaced,
        rows_deleted: report.rows_deleted,
        views: report.views.into_iter().map(|refresh| refresh.table).collect(),
        kept_until: report.kept_until,
        undoes: report.undoes,
        failed,
        ..HistoryEntry::default()
    }
}

/// Records `entry` on one shard, and drops the expired tables beside its own. It gives a warning if the
/// former fails. The report of a failure is not held up by retries.
async fn follow_up(
    shard: &impl Participant,
    entry: Option<HistoryEntry>,
    is_patient: bool,
) -> Option<String> {
    let own = &shard.workspace().shard;
    let client = if is_patient { own.client.impatient() } else { own.client.with_retries(0) };
    let earlier = shard.workspace().listing();
    let listing = if history::has_ledger(own, earlier) {
        Ok(earlier.to_vec())
    } else {
        registry::reserved_tables(&client, Some(&own.id.database)).await
    };
    let mut warning = None;
    if let Some(mut entry) = entry {
        entry.user.clone_from(&client.connection().user);
        let own = Shard { client: client.clone(), ..own.clone() };
        let recorded = match &listing {
            Ok(listing) => history::record(&own, listing, &entry).await,
            Err(error) => Err(error.clone()),
        };
        warning = recorded.err().map(|error| {
            format!(
                "the history lacks this {}: {}; --no-history does not try",
                entry.mode,
                error.message()
            )
        });
    }

    drop_expired(&client, &listing.unwrap_or_default()).await;
    let mut databases: BTreeSet<&str> =
        shard.members().into_iter().map(|member| member.target().database.as_str()).collect();
    databases.remove(own.id.database.as_str());
    for database in databases {
        let listing = registry::reserved_tables(&client, Some(database)).await;
        drop_expired(&client, &listing.unwrap_or_default()).await;
    }
    warning
}

/// What cannot be dropped now is left to a later write, or to `clean`.
async fn drop_expired(client: &Client, listing: &[ReservedTable]) {
    for table in kept::expired(listing) {
        if let Err(error) = client.run(&sql::define::drop_table(&table)).await {
            tracing::debug!("{table} has expired, and was not dropped: {}", error.message());
        }
    }
}
