//! The names and comments of a load's tables. They are a stored format.

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::schema::name::{RESERVED, TableId, random_id};

/// The version of the names and comments of a load's tables, and of a database's ledger.
pub(super) const FIRST_FORMAT: u32 = 1;

/// The newest version that can be read. It adds the tables that a replicated target has of its own.
pub(super) const FORMAT: u32 = 2;

/// What sets the name of a kept table apart from those of a load's own.
const KEPT: &str = "kept_";

/// The id under which a dry run shows a load's tables.
const DRY_RUN: &str = "0000000000000000";

/// What one of a load's tables is for. A load's tables are dropped in this order: first those
/// that it could still publish from, and its lease only when those are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// A `Distributed` table that sends rows to the shards' staging tables.
    Router,
    /// The table that is to take the target's name, and after the exchange the old target.
    Clone,
    /// The staging table.
    Stage,
    /// A second staging table, for when the server must filter or reorder the rows of the first.
    Spare,
    /// The keys of the whole input, on a shard that gets only some of its rows.
    Keys,
    /// For each key of a feed, which of its changes wins and what that does to the target.
    Verdicts,
    /// Links to partitions of the target, in which the rows in the scope are masked.
    Links,
    /// An empty table that a write in place names in its deletes, so that dropping it stops them.
    Latch,
    /// The affected partitions as they are before a change, and as it will leave them.
    Before,
    After,
    /// The same once they are whole. They outlive the load, and a statement that comes late misses them.
    KeptBefore,
    KeptAfter,
    /// The staging table of an append that is committed. Its rows must reach the target.
    Moves,
    /// The contents with which the table of claims begins anew.
    Reset,
    Lease,
    Heartbeat,
}

impl Role {
    /// All that die with their load.
    const ALL: [Self; 14] = [
        Self::Router,
        Self::Clone,
        Self::Stage,
        Self::Spare,
        Self::Keys,
        Self::Verdicts,
        Self::Links,
        Self::Latch,
        Self::Before,
        Self::After,
        Self::Moves,
        Self::Reset,
        Self::Lease,
        Self::Heartbeat,
    ];

    fn suffix(self) -> &'static str {
        match self {
            Self::Router => "route",
            Self::Clone => "clone",
            Self::Stage => "stage",
            Self::Spare => "spare",
            Self::Keys => "match",
            Self::Verdicts => "judge",
            Self::Links => "links",
            Self::Latch => "latch",
            Self::Before | Self::KeptBefore => "before",
            Self::After | Self::KeptAfter => "after",
            Self::Moves => "moves",
            Self::Reset => "reset",
            Self::Lease => "lease",
            Self::Heartbeat => "pulse",
        }
    }

    /// The load and the role in the name of a table that is kept.
    pub(super) fn parse_kept(name: &str) -> Option<(&str, Self)> {
        let (load, suffix) = name.strip_prefix(RESERVED)?.strip_prefix(KEPT)?.split_once('_')?;
        let role =
            [Self::KeptBefore, Self::KeptAfter].into_iter().find(|role| role.suffix() == suffix)?;
        Some((load, role))
    }

    /// The load and the role in a table's name.
    pub(super) fn parse(name: &str) -> Option<(&str, Self)> {
        let (load, suffix) = name.strip_prefix(RESERVED)?.split_once('_')?;
        if load.len() != 16 || !load.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        let role = Self::ALL.into_iter().find(|role| role.suffix() == suffix)?;
        Some((load, role))
    }
}

/// Names the tables of one load into one target.
#[derive(Clone, Debug)]
pub(crate) struct LoadTables {
    pub target: TableId,
    /// Sixteen hexadecimal digits.
    pub load: String,
}

impl LoadTables {
    /// For a load with a new id.
    pub fn new(target: &TableId) -> Result<Self> {
        Ok(Self { target: target.clone(), load: random_id()? })
    }

    pub fn for_dry_run(target: &TableId) -> Self {
        Self { target: target.clone(), load: DRY_RUN.to_owned() }
    }

    /// `_chload_<load>_<role>`, which is short whatever the target is called.
    pub fn get(&self, role: Role) -> TableId {
        let kept = if matches!(role, Role::KeptBefore | Role::KeptAfter) { KEPT } else { "" };
        self.target.sibling(&format!("{RESERVED}{kept}{}_{}", self.load, role.suffix()))
    }

    /// The comment for a table that is created now.
    pub fn comment(&self) -> String {
        let mut label = Label { chload: FIRST_FORMAT, table: self.target.table.clone(), at: None };
        if self.load != DRY_RUN {
            label.at = Some(chrono::Utc::now().timestamp());
        }
        label.text()
    }
}

/// The comment by which a table is known to be chload's.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Label {
    /// The version of the format.
    pub chload: u32,
    /// The target's name. A database's ledger, which serves all targets, has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub table: String,
    /// When the table was created, by the client's clock, for databases that do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<i64>,
}

impl Label {
    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}
