//! Finding out whether staged rows have been attached to the target, when no reply says so.

use super::guard::require_all_visible;
use crate::base::error::Result;
use crate::coordinate::Workspace;
use crate::schema::name::TableId;
use crate::schema::table::Engine;
use crate::server::catalog;
use crate::server::snapshot::{Counts, Mark, Snapshot};
use crate::sql;
use crate::sql::rows::{FIRST_BLOCK, LAST_BLOCK};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arrival {
    Absent,
    Landed,
    /// Either way, attaching the same parts again leaves them in the target once.
    Repeatable,
    Unknown,
}

/// The rows of an append, and the target as it was before they were sent.
pub(super) struct Search<'a> {
    pub workspace: &'a Workspace,
    /// A table that has the rows.
    pub source: &'a TableId,
    pub staged: &'a Counts,
    pub before: &'a Mark,
    /// The stored columns that the input supplies, by which its rows are recognised.
    pub columns: &'a [String],
    pub engine: &'a Engine,
}

impl Search<'_> {
    /// Looks at the target. Of a replicated one it takes all partitions, for [`Self::remembers`].
    pub async fn look(&self, ids: &[String]) -> Result<Snapshot> {
        // Rows that a policy hides would look as if they had not landed.
        require_all_visible(&self.workspace.client, self.workspace.target()).await?;
        self.workspace.snapshot(if self.engine.is_replicated() { None } else { Some(ids) }).await
    }

    /// Whether the target would still pass over a part that it got since `before`. A replicated table
    /// remembers so many blocks for so long, and half of each is kept as a margin.
    pub async fn remembers(&self, now: &Snapshot) -> Result<bool> {
        if !self.engine.is_replicated() || self.engine.is_shared() {
            return Ok(false);
        }
        let setting = |name| catalog::table_setting(&self.workspace.client, self.engine, name);
        let blocks = setting("replicated_deduplication_window").await?.unwrap_or(0);
        let seconds = setting("replicated_deduplication_window_seconds").await?.unwrap_or(0);
        let elapsed = chrono::Utc::now().timestamp().abs_diff(self.before.at);
        Ok(now.blocks_since(self.before) < blocks / 2 && elapsed < seconds / 2)
    }

    /// What has become of the partitions `ids`, which one atomic command attaches. With `remembers`,
    /// the source has the very parts that were sent, and [`Self::remembers`] holds.
    pub async fn arrival(
        &self,
        ids: &[String],
        now: &Snapshot,
        remembers: bool,
    ) -> Result<Arrival> {
        let before = self.before;
        if !ids.iter().any(|id| self.may_have_arrived(id, now)) {
            return Ok(Arrival::Absent);
        }
        if ids.iter().any(|id| self.may_be_cancelled(id, now)) {
            return Ok(Arrival::Unknown);
        }
        // A swap makes the table forget the blocks of its partition.
        if remembers && ids.iter().all(|id| self.is_unswapped(id, now)) {
            return Ok(Arrival::Repeatable);
        }

        // The new parts may be another client's insert, so they are searched for the rows. A part
        // that a merge has mixed with old rows may hold equal rows from before.
        let may_shrink = self.engine.shrinks();
        let found = self.rows_found(ids, LAST_BLOCK).await?;
        // A swap carries old rows into new parts, and may have taken the staged ones out.
        let has_only_gained_parts =
            ids.iter().all(|id| before.rows(id) == 0 || self.is_unswapped(id, now));
        let is_mutated = ids.iter().any(|id| self.is_mutated(id, now));
        if found == 0 && has_only_gained_parts && !may_shrink && !is_mutated {
            return Ok(Arrival::Absent);
        }
        let staged: u64 = ids.iter().map(|id| self.rows(id)).sum();
        if found < staged {
            return Ok(Arrival::Unknown);
        }
        if !may_shrink && ids.iter().all(|id| now.rows(id) == before.rows(id) + self.rows(id)) {
            return Ok(Arrival::Landed);
        }
        if has_only_gained_parts
            && (may_shrink || ids.iter().all(|id| !self.is_short(id, &now.rows)))
            && self.rows_found(ids, FIRST_BLOCK).await? == staged
        {
            return Ok(Arrival::Landed);
        }
        Ok(Arrival::Unknown)
    }

    pub fn rows(&self, id: &str) -> u64 {
        self.staged.get(id).copied().unwrap_or(0)
    }

    /// Whether the partition `id` has fewer rows `now` than the append leaves.
    pub fn is_short(&self, id: &str, now: &Counts) -> bool {
        now.get(id).copied().unwrap_or(0) < self.before.rows(id) + self.rows(id)
    }

    /// Whether the partition `id` has a new part, or may have had one.
    pub fn may_have_arrived(&self, id: &str, now: &Snapshot) -> bool {
        now.last_block(id) > self.before.block(id) || self.may_be_cancelled(id, now)
    }

    /// Rows that cancel those of the newest part leave, once they are merged, no trace but the lack
    /// of that part.
    fn may_be_cancelled(&self, id: &str, now: &Snapshot) -> bool {
        let newest = now.last_block(id).max(now.last_mutation(id).unwrap_or(-1));
        self.engine.collapses() && newest < self.before.block(id)
    }

    pub fn is_mutated(&self, id: &str, now: &Snapshot) -> bool {
        now.last_mutation(id).is_some_and(|mutation| mutation > self.before.block(id))
    }

    /// Whether the partition `id` still has a block from before, or else the first that a partition
    /// of a replicated table can have.
    pub fn is_unswapped(&self, id: &str, now: &Snapshot) -> bool {
        now.parts(id).iter().any(|part| part.first_block <= self.before.block(id).max(0))
    }

    /// How many staged rows are in the parts whose `block` is later than all from before.
    async fn rows_found(&self, ids: &[String], block: &str) -> Result<u64> {
        let after: Vec<_> = ids.iter().map(|id| (id.clone(), self.before.block(id))).collect();
        let target = self.workspace.target();
        let query = sql::rows::found_after(target, block, &after, self.source, self.columns);
        self.workspace.client.value(&query).await
    }
}
