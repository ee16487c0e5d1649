//! What a table's partitions hold, in enough detail to tell later what happened to them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::http::Client;
use crate::base::error::{Error, ErrorKind, Result};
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

/// How many rows and parts each partition of a table has.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sizes {
    /// Rows that a lightweight delete has masked are counted.
    pub rows: Counts,
    pub parts: Counts,
}

pub(crate) async fn sizes(client: &Client, table: &TableId) -> Result<Sizes> {
    let mut sizes = Sizes::default();
    let listing = sql::partitions::parts(table, None);
    for (id, _, rows) in client.rows::<(String, String, u64)>(&listing).await? {
        *sizes.rows.entry(id.clone()).or_default() += rows;
        *sizes.parts.entry(id).or_default() += 1;
    }
    Ok(sizes)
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

/// A part, and the block numbers that it covers. Whatever enters a partition gets a number above all
/// before it, and merges keep the range, so the numbers tell old rows from new ones.
#[derive(Clone, Debug)]
pub(crate) struct DataPart {
    pub name: String,
    pub first_block: i64,
    pub last_block: i64,
    /// The number of the last mutation that rewrote it, from the same sequence.
    mutation: Option<i64>,
}

impl DataPart {
    /// Reads a name such as `202401_3_7_1_9`: partition, first and last block, level, mutation.
    fn parse(partition: &str, name: &str) -> Option<Self> {
        let numbers: Vec<&str> = name.strip_prefix(partition)?.split('_').skip(1).collect();
        let number = |position: usize| numbers.get(position)?.parse().ok();
        Some(Self {
            name: name.to_owned(),
            first_block: number(0)?,
            last_block: number(1)?,
            mutation: number(3),
        })
    }
}

/// The parts and row counts of some partitions at one time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot {
    /// The partitions that were looked at; `None` for all.
    pub covers: Option<Vec<String>>,
    pub rows: Counts,
    parts: BTreeMap<String, Vec<DataPart>>,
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
        let listing = sql::partitions::parts(table, ids);
        let (names, rows) = tokio::try_join!(
            client.rows::<(String, String, u64)>(&listing),
            counts(client, table, ids)
        )?;
        let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, name, _) in names {
            let Some(part) = DataPart::parse(&id, &name) else {
                let message = format!("{table} has a part with the unusual name {name}");
                return Err(Error::new(ErrorKind::Server, message));
            };
            parts.entry(id).or_default().push(part);
        }
        Ok(Self { covers: ids.map(<[String]>::to_vec), rows, parts, taken_at })
    }

    pub fn rows(&self, id: &str) -> u64 {
        self.rows.get(id).copied().unwrap_or(0)
    }

    pub fn parts(&self, id: &str) -> &[DataPart] {
        self.parts.get(id).map_or(&[], Vec::as_slice)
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

    /// Whether the partition `id` has another newest block or a later mutation than in `before`, or
    /// other rows although the table cannot shrink by itself.
    pub fn has_changed(&self, id: &str, before: &Self, may_shrink: bool) -> bool {
        self.last_block(id) != before.last_block(id)
            || self.last_mutation(id) > before.last_mutation(id)
            || (!may_shrink && self.rows(id) != before.rows(id))
    }

    /// Whether a mutation has rewritten a part in the partitions of `before` since.
    pub fn is_mutated_since(&self, before: &Self) -> bool {
        let last_mutation = |snapshot: &Self| {
            let ids: Vec<&String> = match &before.covers {
                Some(ids) => ids.iter().collect(),
                None => snapshot.parts.keys().collect(),
            };
            ids.into_iter().filter_map(|id| snapshot.last_mutation(id)).max()
        };
        last_mutation(self) > last_mutation(before)
    }
}
