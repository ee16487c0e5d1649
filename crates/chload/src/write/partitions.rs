//! The partitions that a write touches on one shard: counted by the run, or predicted by a dry run.

use std::collections::BTreeSet;

use crate::base::error::Result;
use crate::options::scope::Resolved;
use crate::plan::{Route, TablePlan};
use crate::publish::require_all_visible;
use crate::server::http::Client;
use crate::server::parts::DataPart;
use crate::server::snapshot::{self, Counts, Snapshot};
use crate::sql::{self, Condition};

#[derive(Clone, Debug, Default)]
pub(super) struct Partitions {
    /// The input's rows.
    pub staged: Counts,
    /// The partitions whose contents are replaced: those of the input, and those with a row in scope.
    pub affected: BTreeSet<String>,
    /// The target's rows that lie in an affected partition but outside the scope, and must survive.
    pub carried: Counts,
    /// What the staging table holds once those rows are carried into it.
    pub filled: Counts,
    /// The parts that hold those. A dry run has none.
    pub parts: Vec<DataPart>,
    /// The carried partitions that are linked into staging and masked there. The others are copied.
    pub masked: Vec<String>,
    /// The partitions that must be swapped before the others, in their order.
    pub first: Vec<String>,
    /// The target's rows in the scope.
    pub replaced: u64,
    /// How many of the input's keys, or of its values under `--present`, the target has.
    pub matched_keys: u64,
    /// The affected partitions of the target, as they were.
    pub before: Snapshot,
    pub earlier: EarlierRuns,
}

/// The unfinished runs of an append to a replicated table, which this one takes over.
#[derive(Clone, Debug, Default)]
pub(super) struct EarlierRuns {
    pub loads: Vec<String>,
    /// The partitions that they have published.
    pub landed: Vec<String>,
}

/// The table that an exchange publishes.
#[derive(Clone, Debug, Default)]
pub(super) struct BuiltClone {
    pub identity: String,
    /// The whole target when the clone was built.
    pub target: Snapshot,
    /// The target's partitions that are not affected, and so were linked into the clone.
    pub linked: Counts,
}

impl Partitions {
    /// For a write that replaces nothing: an append, or a first write.
    pub fn added(staged: Counts) -> Self {
        Self { filled: staged.clone(), staged, ..Self::default() }
    }

    /// For a target that has `held` rows, of which `in_scope` are to be replaced.
    pub fn predicted(staged: Counts, held: &Counts, in_scope: &Counts) -> Self {
        let mut partitions = Self::added(staged);
        partitions.affected = partitions.staged.keys().chain(in_scope.keys()).cloned().collect();
        partitions.replaced = in_scope.values().sum();
        for id in partitions.affected.clone() {
            let rows = |counts: &Counts| counts.get(&id).copied().unwrap_or(0);
            let outside = rows(held).saturating_sub(rows(in_scope));
            if outside > 0 {
                partitions.carry(id, outside);
            }
        }
        partitions
    }

    /// Looks at the target, whose rows `in_scope`, or else all, are to be replaced. The guards go by the
    /// `earlier` snapshot of the whole target, if the staged rows rest on one.
    pub async fn observe(
        client: &Client,
        plan: &TablePlan,
        in_scope: Option<Condition>,
        staged: Counts,
        earlier: Option<Snapshot>,
    ) -> Result<Self> {
        let mut partitions = Self::added(staged);
        let Some(target) = plan.before.as_ref().map(|table| &table.id) else {
            return Ok(partitions);
        };
        let Some(scope) = plan.scope_before() else {
            if plan.route != Route::Move && plan.table.shows_parts() {
                let ids = snapshot::ids(&partitions.staged);
                // What a replicated table remembers depends on the inserts into all its partitions.
                let ids = if plan.table.engine.is_replicated() { None } else { Some(&ids[..]) };
                partitions.before = Snapshot::take(client, target, ids).await?;
            }
            return Ok(partitions);
        };
        partitions.affected = partitions.staged.keys().cloned().collect();
        let Some(in_scope) = in_scope else {
            let (visible, before) = tokio::join!(
                require_all_visible(client, target),
                Snapshot::take(client, target, None)
            );
            visible?;
            partitions.before = before?;
            partitions.replaced = partitions.before.rows.values().sum();
            partitions.affected.extend(partitions.before.rows.keys().cloned());
            return Ok(partitions);
        };

        // The target is always asked, since a key that clamps puts 1931 into the partition of 1970.
        let key = if let Resolved::Matching { target, .. } = &scope { &target[..] } else { &[] };
        let holding = sql::partitions::holding(target, &in_scope, key);
        let ((), (hits, matched_keys)) = tokio::try_join!(
            require_all_visible(client, target),
            client.row::<(Counts, u64)>(&holding)
        )?;
        partitions.matched_keys = matched_keys;
        partitions.replaced = hits.values().sum();
        partitions.affected.extend(hits.keys().cloned());
        let ids: Vec<String> = partitions.affected.iter().cloned().collect();
        // The snapshot comes before the count, so that the guards see any row that the count missed.
        partitions.before = match earlier {
            Some(mut snapshot) => {
                snapshot.narrow(ids.clone());
                snapshot
            }
            None => Snapshot::take(client, target, Some(&ids)).await?,
        };
        let mut uncounted = Vec::new();
        for id in ids {
            let rows = partitions.before.rows(&id);
            let replaced = hits.get(&id).copied().unwrap_or(0);
            // Where most rows stay, they are surely carried, and carrying counts them again.
            if rows > 2 * replaced {
                partitions.carry(id, rows - replaced);
            } else {
                uncounted.push(id);
            }
        }
        if !uncounted.is_empty() {
            let outside = in_scope.negated();
            for share in snapshot::shares(client, target, Some(&uncounted), &outside).await? {
                if share.meeting > 0 {
                    partitions.carry(share.id, share.meeting);
                }
            }
        }
        Ok(partitions)
    }

    fn carry(&mut self, id: String, rows: u64) {
        *self.filled.entry(id.clone()).or_default() += rows;
        self.carried.insert(id, rows);
    }

    /// The carried rows of the partitions that are masked.
    pub fn linked(&self) -> Counts {
        let mut rows = self.carried.clone();
        rows.retain(|id, _| self.masked.contains(id));
        rows
    }

    /// The carried rows that are copied.
    pub fn copied(&self) -> Counts {
        let mut rows = self.carried.clone();
        rows.retain(|id, _| !self.masked.contains(id));
        rows
    }

    /// The affected partitions that are left with no rows.
    pub fn cleared(&self) -> Vec<String> {
        self.affected.iter().filter(|id| !self.filled.contains_key(*id)).cloned().collect()
    }

    /// Those of the target's `held` rows that lie in no affected partition.
    pub fn unaffected(&self, held: &Counts) -> Counts {
        let mut rows = held.clone();
        rows.retain(|id, _| !self.affected.contains(id));
        rows
    }
}
