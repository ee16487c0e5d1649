//! What a table's partitions hold, in enough detail to tell later what happened to them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::http::Client;
use super::parts::{self, DataPart, PartState};
use crate::base::error::Result;
use crate::schema::name::TableId;
use crate::sql::{self, Condition};

/// Rows by partition id. A partition without rows is absent.
pub(crate) type Counts = BTreeMap<String, u64>;

pub(crate) fn ids(counts: &Counts) -> Vec<String> {
    counts.keys().cloned().collect()
}

/// The rows of the partitions `ids`, or of all.
pub(crate) async fn counts(
    client: &Client,
    table: &TableId,
    ids: Option<&[String]>,
) -> Result<Counts> {
    Ok(client.rows(&sql::partitions::counts(table, ids)).await?.into_iter().collect())
}

/// The rows that `parts` store in each partition, masked ones included.
pub(crate) fn stored_rows(parts: &[DataPart]) -> Counts {
    let mut rows = Counts::new();
    for part in parts {
        *rows.entry(part.partition.clone()).or_default() += part.rows;
    }
    rows
}

/// How many of `parts` each partition has.
pub(crate) fn part_counts(parts: &[DataPart]) -> Counts {
    let mut counts = Counts::new();
    for part in parts {
        *counts.entry(part.partition.clone()).or_default() += 1;
    }
    counts
}

/// The rows that meet `condition`.
pub(crate) async fn hits(
    client: &Client,
    table: &TableId,
    condition: Option<&Condition>,
) -> Result<Counts> {
    Ok(client.rows(&sql::partitions::hits(table, condition)).await?.into_iter().collect())
}

/// A partition's rows, and how many of them meet a condition. Both counts come from one query,
/// since a merge between two queries could make them equal by chance.
#[derive(Debug, Deserialize)]
pub(crate) struct Share {
    pub id: String,
    pub rows: u64,
    pub meeting: u64,
}

pub(crate) async fn shares(
    client: &Client,
    table: &TableId,
    ids: Option<&[String]>,
    condition: &Condition,
) -> Result<Vec<Share>> {
    client.rows(&sql::partitions::shares(table, ids, condition)).await
}

/// The parts and row counts of some partitions at one time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot {
    /// The partitions that were looked at; `None` for all.
    pub covers: Option<Vec<String>>,
    pub rows: Counts,
    /// Whether the user may read `system.parts`, and so sees outdated parts and patches.
    pub sees_outdated: bool,
    /// The active parts.
    parts: BTreeMap<String, Vec<DataPart>>,
    /// The outdated parts and the patches.
    other_parts: BTreeMap<String, Vec<DataPart>>,
    /// The numbers that the names of parts show, in the whole table.
    pub numbers: BTreeSet<i64>,
    taken_at: i64,
}

/// What it takes to tell later which parts are newer than a snapshot. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub rows: Counts,
    /// The highest number of a block or a mutation in each partition.
    pub blocks: BTreeMap<String, i64>,
    /// When the snapshot was taken, by the client's clock.
    pub at: i64,
}

impl Mark {
    pub fn rows(&self, id: &str) -> u64 {
        self.rows.get(id).copied().unwrap_or(0)
    }

    pub fn block(&self, id: &str) -> i64 {
        self.blocks.get(id).copied().unwrap_or(-1)
    }
}

impl Snapshot {
    /// The state of the partitions `ids`, or of all.
    pub async fn take(client: &Client, table: &TableId, ids: Option<&[String]>) -> Result<Self> {
        let taken_at = chrono::Utc::now().timestamp();
        let (listed, rows) =
            tokio::try_join!(parts::with_outdated(client, table, ids), counts(client, table, ids))?;
        let mut snapshot =
            Self { covers: ids.map(<[String]>::to_vec), rows, taken_at, ..Self::default() };
        match listed {
            // A row policy on `system.parts` may hide them all.
            Some(listed) if !listed.is_empty() || snapshot.rows.is_empty() => {
                snapshot.sees_outdated = true;
                snapshot.add_parts(listed);
            }
            _ => snapshot.add_parts(parts::active(client, table).await?),
        }
        Ok(snapshot)
    }

    pub fn add_parts(&mut self, parts: Vec<DataPart>) {
        for part in parts {
            self.numbers.extend([part.first_block, part.last_block]);
            self.numbers.extend(part.mutation);
            let by_partition = match part.state {
                PartState::Active => &mut self.parts,
                PartState::Outdated | PartState::Patch => &mut self.other_parts,
            };
            by_partition.entry(part.partition.clone()).or_default().push(part);
        }
        if let Some(ids) = self.covers.take() {
            self.narrow(ids);
        }
    }

    /// Forgets all partitions but `ids`.
    pub fn narrow(&mut self, ids: Vec<String>) {
        let kept: BTreeSet<&String> = ids.iter().collect();
        self.rows.retain(|id, _| kept.contains(id));
        self.parts.retain(|id, _| kept.contains(id));
        self.other_parts.retain(|id, _| kept.contains(id));
        self.covers = Some(ids);
    }

    pub fn rows(&self, id: &str) -> u64 {
        self.rows.get(id).copied().unwrap_or(0)
    }

    pub fn parts(&self, id: &str) -> &[DataPart] {
        self.parts.get(id).map_or(&[], Vec::as_slice)
    }

    /// The outdated parts and the patches of the partition `id`.
    pub fn other_parts(&self, id: &str) -> &[DataPart] {
        self.other_parts.get(id).map_or(&[], Vec::as_slice)
    }

    /// The highest number that any part of the partition `id` shows.
    pub fn highest_number(&self, id: &str) -> Option<i64> {
        self.parts(id).iter().chain(self.other_parts(id)).map(DataPart::highest_number).max()
    }

    pub fn last_block(&self, id: &str) -> i64 {
        self.parts(id).iter().map(|part| part.last_block).max().unwrap_or(i64::MIN)
    }

    /// Whether something has entered the partition `id` since `before`.
    pub fn has_new_part(&self, id: &str, before: &Self) -> bool {
        self.last_block(id) > before.last_block(id)
    }

    /// The mark of this snapshot, with the rows of only the partitions `ids`.
    pub fn mark(&self, ids: &[String]) -> Mark {
        let newest = |id: &String| self.last_block(id).max(self.last_mutation(id).unwrap_or(0));
        let mut rows = self.rows.clone();
        rows.retain(|id, _| ids.contains(id));
        let blocks = self.parts.keys().map(|id| (id.clone(), newest(id))).collect();
        Mark { rows, blocks, at: self.taken_at }
    }

    /// At least as many as the blocks that these partitions of a replicated table have got since
    /// `mark`. Each of its partitions numbers them from 0.
    pub fn blocks_since(&self, mark: &Mark) -> u64 {
        let added = |id: &String| (self.last_block(id) - mark.block(id)).max(0).unsigned_abs();
        self.parts.keys().map(added).sum()
    }

    pub fn last_mutation(&self, id: &str) -> Option<i64> {
        self.parts(id).iter().filter_map(|part| part.mutation).max()
    }

    /// The partitions of `before` that someone has inserted into or deleted from since. In a table
    /// that `may_shrink` by itself, only inserts can be told.
    pub fn written_since(&self, before: &Self, may_shrink: bool) -> Vec<String> {
        let is_written = |id: &&String| {
            self.has_new_part(id, before) || (!may_shrink && self.rows(id) != before.rows(id))
        };
        let ids: BTreeSet<&String> = match &before.covers {
            Some(ids) => ids.iter().collect(),
            None => self.rows.keys().chain(before.rows.keys()).collect(),
        };
        ids.into_iter().filter(is_written).cloned().collect()
    }

    /// The partitions that have a part which is newer than all parts of `before`, a snapshot of a
    /// whole table that is not replicated. Such a table numbers all its blocks in one sequence.
    pub fn with_parts_after(&self, before: &Self) -> Vec<String> {
        let newest = before.parts.keys().map(|id| before.last_block(id)).max();
        self.parts.keys().filter(|id| Some(self.last_block(id)) > newest).cloned().collect()
    }

    /// Whether the partition `id` has another newest block than in `before`, has been mutated, or has
    /// other rows although the table cannot shrink by itself.
    pub fn has_changed(&self, id: &str, before: &Self, may_shrink: bool) -> bool {
        self.last_block(id) != before.last_block(id)
            || self.is_mutated(id, before)
            || (!may_shrink && self.rows(id) != before.rows(id))
    }

    /// The partitions of `before` whose rows have been changed or removed since.
    pub fn mutated_since(&self, before: &Self) -> Vec<String> {
        before.parts.keys().filter(|id| self.is_mutated(id, before)).cloned().collect()
    }

    /// Whether the partition `id` has got a mutation or a patch since `before`, or has lost a part, as
    /// by `TRUNCATE` or `DROP PARTITION`.
    fn is_mutated(&self, id: &str, before: &Self) -> bool {
        let is_new_patch = |part: &DataPart| {
            part.state == PartState::Patch && Some(part.last_block) > before.highest_number(id)
        };
        let is_lost = |old: &DataPart| !self.parts(id).iter().any(|part| part.covers(old));
        // A part whose rows are all masked may go by itself.
        let has_fewer_rows = self.rows(id) < before.rows(id);
        self.last_mutation(id) > before.last_mutation(id)
            || self.other_parts(id).iter().any(is_new_patch)
            || (has_fewer_rows && before.parts(id).iter().any(is_lost))
    }
}
