//! What a table's partitions hold, in enough detail to tell later what happened to them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::base::error::{Error, ErrorKind, Result};
use crate::schema::name::TableId;
use crate::schema::table::Table;
use crate::server::http::Client;
use crate::sql;
use crate::sql::rows::Condition;

/// Rows by partition id. A partition without rows is absent.
pub(crate) type Counts = BTreeMap<String, u64>;

pub(crate) async fn counts(
    client: &Client,
    table: &TableId,
    ids: Option<&[String]>,
) -> Result<Counts> {
    Ok(client.rows(&sql::partitions::counts(table, ids)).await?.into_iter().collect())
}

/// The rows that meet `condition`.
pub(crate) async fn hits(
    client: &Client,
    table: &TableId,
    condition: Option<&Condition>,
) -> Result<Counts> {
    Ok(client.rows(&sql::partitions::hits(table, condition)).await?.into_iter().collect())
}

/// A partition's rows, and how many of them meet a condition, counted at one instant.
#[derive(Deserialize)]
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

pub(crate) fn ids(counts: &Counts) -> Vec<String> {
    counts.keys().cloned().collect()
}

/// A part, and the block numbers that it covers. Whatever enters a partition gets a number above all
/// before it, and merges keep the range, so the numbers tell old rows from new ones.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub name: String,
    pub first_block: i64,
    pub last_block: i64,
    /// The number of the last mutation that rewrote it, from the same sequence.
    mutation: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot {
    pub rows: Counts,
    parts: BTreeMap<String, Vec<Part>>,
}

impl Snapshot {
    /// The state of the partitions `ids`, or of all.
    pub async fn take(client: &Client, table: &TableId, ids: Option<&[String]>) -> Result<Self> {
        let listing = sql::partitions::parts(table, ids);
        let (names, rows) = tokio::try_join!(
            client.rows::<(String, String, u64)>(&listing),
            counts(client, table, ids)
        )?;
        let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, name, _) in names {
            let number = |at| name.strip_prefix(&id)?.split('_').nth(at)?.parse().ok();
            let (first_block, last_block) = number(1).zip(number(2)).ok_or_else(|| {
                Error::new(
                    ErrorKind::Server,
                    format!("{table} has a part with the unusual name {name}"),
                )
            })?;
            let mutation = number(4);
            parts.entry(id).or_default().push(Part { name, first_block, last_block, mutation });
        }
        Ok(Self { rows, parts })
    }

    pub fn rows(&self, id: &str) -> u64 {
        self.rows.get(id).copied().unwrap_or(0)
    }

    pub fn parts(&self, id: &str) -> &[Part] {
        self.parts.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn last_block(&self, id: &str) -> i64 {
        self.parts(id).iter().map(|part| part.last_block).max().unwrap_or(i64::MIN)
    }

    /// The number of the last mutation that has reached any of the parts.
    pub fn last_version(&self) -> Option<i64> {
        self.parts.values().flatten().filter_map(|part| part.mutation).max()
    }

    /// The partitions that someone has inserted into or deleted from since `before`.
    pub fn written_since(&self, before: &Self, table: &Table) -> Vec<String> {
        let changed = |id: &&String| {
            self.last_block(id) > before.last_block(id)
                || (!table.engine.shrinks() && self.rows(id) != before.rows(id))
        };
        let all: std::collections::BTreeSet<_> =
            self.rows.keys().chain(before.rows.keys()).collect();
        all.into_iter().filter(changed).cloned().collect()
    }
}

/// Refuses to go on if a row policy hides rows from this user: they would be lost, or left behind.
pub(crate) async fn require_all_visible(client: &Client, table: &TableId) -> Result<()> {
    let statement = sql::catalog::stored_and_visible(table);
    let mut hidden = 0;
    // An insert or a merge between the two counts sets them apart for a moment; a policy does for good.
    for _ in 0..10 {
        let (stored, visible): (Option<u64>, Option<u64>) = client.row(&statement).await?;
        hidden = stored.unwrap_or(0).saturating_sub(visible.unwrap_or(0));
        if hidden == 0 {
            return Ok(());
        }
    }
    let message = format!(
        "a row policy hides {hidden} of the rows of {table} from this user, and they would be lost or left behind"
    );
    Err(Error::new(ErrorKind::Access, message).with_hint("use a user that sees every row"))
}

/// Refuses to copy rows that an unfinished mutation is yet to change, since the copies would escape
/// it. Where the user cannot see mutations, it gives a warning instead.
pub(crate) async fn require_no_mutation(
    client: &Client,
    table: &TableId,
) -> Result<Option<String>> {
    match client.column::<String>(&sql::catalog::pending_mutations(table)).await {
        Ok(pending) if pending.is_empty() => Ok(None),
        Ok(pending) => {
            let message = format!(
                "{table} has an unfinished mutation ({}), whose effect would be lost",
                pending.join(", ")
            );
            Err(Error::conflict(message)
                .with_hint("wait for it, or end it with KILL MUTATION, and run again"))
        }
        Err(error) if error.kind() == ErrorKind::Access => Ok(Some(format!(
            "rows were copied without checking for unfinished mutations of {table}, which needs SELECT on system.mutations"
        ))),
        Err(error) => Err(error),
    }
}
