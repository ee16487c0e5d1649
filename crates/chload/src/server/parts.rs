//! Listing a table's parts.

use super::http::Client;
use crate::base::error::{Error, ErrorKind, Result};
use crate::schema::name::TableId;
use crate::sql;

/// A part, and the block numbers that it covers. Whatever enters a partition gets a number above all
/// before it, and merges keep the range, so the numbers tell old rows from new ones.
#[derive(Clone, Debug)]
pub(crate) struct DataPart {
    pub partition: String,
    pub name: String,
    pub state: PartState,
    /// Rows that a lightweight delete has masked are counted.
    pub rows: u64,
    pub first_block: i64,
    pub last_block: i64,
    /// The number of the last mutation that rewrote it, from the same sequence.
    pub mutation: Option<i64>,
    /// The same for every link to the part, in whichever table. Only `system.parts` tells it.
    pub checksum: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PartState {
    /// It has rows, and readers see them.
    Active,
    /// It is empty, or has been merged, mutated, replaced or dropped and is yet to leave the disk.
    Outdated,
    /// It holds a lightweight `UPDATE` or `DELETE` of rows in other parts.
    Patch,
}

impl DataPart {
    /// Reads a name such as `202401_3_7_1_9`: partition, first and last block, level, mutation. That of
    /// a patch starts with `patch-`, a hash and a dash.
    pub fn parse(name: &str, rows: u64, is_active: bool) -> Option<Self> {
        let (id, numbers) = name.split_once('_')?;
        let numbers: Vec<&str> = numbers.split('_').collect();
        let number = |position: usize| numbers.get(position)?.parse().ok();
        let (partition, state) = match id.strip_prefix("patch-") {
            Some(rest) => (rest.split_once('-')?.1, PartState::Patch),
            None if is_active && rows > 0 => (id, PartState::Active),
            None => (id, PartState::Outdated),
        };
        Some(Self {
            partition: partition.to_owned(),
            name: name.to_owned(),
            state,
            rows,
            first_block: number(0)?,
            last_block: number(1)?,
            mutation: number(3),
            checksum: String::new(),
        })
    }

    /// Whether this part is `other`, or was made from it by merges and mutations.
    pub fn covers(&self, other: &Self) -> bool {
        self.first_block <= other.first_block && other.last_block <= self.last_block
    }

    pub fn highest_number(&self) -> i64 {
        self.last_block.max(self.mutation.unwrap_or(i64::MIN))
    }
}

/// The active parts of `table`, which any user who may read it can list.
pub(crate) async fn active(client: &Client, table: &TableId) -> Result<Vec<DataPart>> {
    let listed: Vec<(String, u64)> = client.rows(&sql::partitions::active_parts(table)).await?;
    listed.iter().map(|(name, rows)| parse(table, name, *rows, true)).collect()
}

/// The active parts and patches of `table`, and the outdated parts of the partitions `ids` or of all.
/// It is `None` if the user may not read `system.parts`.
pub(crate) async fn with_outdated(
    client: &Client,
    table: &TableId,
    ids: Option<&[String]>,
) -> Result<Option<Vec<DataPart>>> {
    let is_denied = &client.server().await?.denies_system_parts;
    if is_denied.get().is_some() {
        return Ok(None);
    }
    let listing = sql::partitions::all_parts(table, ids);
    let listed = match client.rows::<(String, u64, u8, String)>(&listing).await {
        Err(error) if error.kind() == ErrorKind::Access => {
            is_denied.get_or_init(|| ());
            return Ok(None);
        }
        listed => listed?,
    };
    let mut parts = Vec::new();
    for (name, rows, is_active, checksum) in listed {
        parts.push(DataPart { checksum, ..parse(table, &name, rows, is_active == 1)? });
    }
    Ok(Some(parts))
}

/// The active parts of `table`, with their checksums if the user may see those.
pub(crate) async fn with_checksums(client: &Client, table: &TableId) -> Result<Vec<DataPart>> {
    match with_outdated(client, table, Some(&[])).await? {
        // A row policy on `system.parts` may hide them all.
        Some(mut parts) if !parts.is_empty() => {
            parts.retain(|part| part.state == PartState::Active);
            Ok(parts)
        }
        _ => active(client, table).await,
    }
}

fn parse(table: &TableId, name: &str, rows: u64, is_active: bool) -> Result<DataPart> {
    DataPart::parse(name, rows, is_active).ok_or_else(|| {
        Error::new(ErrorKind::Server, format!("{table} has a part with the unusual name {name}"))
    })
}
