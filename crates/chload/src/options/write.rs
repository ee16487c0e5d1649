//! What a write does, and how.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use crate::base::choice::choice;
use crate::base::error::{Error, Result};
use crate::options::parse::{Scalar, list, scalars};
use crate::options::staging::Staging;
use crate::schema::partition::PartitionBy;
use crate::schema::types::Nested;

choice! {
    /// What a replace does with input rows outside its scope.
    #[derive(Default)]
    Outside {
        /// They are counted and not written.
        #[default]
        Skip = "skip",
        /// The load fails.
        Error = "error",
    }
}

choice! {
    /// How far a table may change to suit the input.
    #[derive(Default)]
    SchemaEvolution {
        /// The columns must match, and the table is never altered.
        #[default]
        None = "none",
        /// New columns are left out and missing ones are null; the table is never altered.
        Tolerate = "tolerate",
        /// Columns are added, widened and made nullable.
        Add = "add",
        /// Like `Add`, and columns that the input lacks are dropped.
        Iceberg = "iceberg",
    }
}

impl SchemaEvolution {
    pub(crate) fn alters(self) -> bool {
        matches!(self, Self::Add | Self::Iceberg)
    }
}

choice! {
    /// Which columns of a new table are nullable.
    Nullability {
        /// Those that the input declares nullable.
        Schema = "schema",
        /// Those that hold a null.
        Data = "data",
    }
}

/// An amount of memory, such as `256MiB` or `2GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory(pub u64);

impl Default for Memory {
    fn default() -> Self {
        Self(1 << 30)
    }
}

impl FromStr for Memory {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let size = text.parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.as_u64()))
            .map_err(|_| Error::config(format!("{text:?} is not a size such as 256MiB or 2GB")))
    }
}

impl<'de> Deserialize<'de> for Memory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Scalar(text) = Scalar::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

/// The options of a write. Each has the name and meaning of the command's flag.
///
/// ```
/// let mut options = chload::WriteOptions::default();
/// options.partition_by = Some("month(at)".parse()?);
/// options.types.insert("country".into(), "LowCardinality(String)".into());
/// # Ok::<(), chload::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WriteOptions {
    /// The partitioning of a new table. An existing table must be partitioned the same way.
    pub partition_by: Option<PartitionBy>,
    /// The sorting key of a new table: column names or SQL expressions.
    #[serde(deserialize_with = "list")]
    pub order_by: Vec<String>,
    /// The engine of a new table, such as `ReplacingMergeTree(version)`.
    pub engine: Option<String>,
    /// The TTL of a new table, such as `at + INTERVAL 90 DAY`.
    pub ttl: Option<String>,
    /// Codecs of new columns, such as `Delta, ZSTD(3)`.
    #[serde(rename = "codec", alias = "codecs")]
    pub codecs: BTreeMap<String, String>,
    /// Settings of a new table.
    #[serde(rename = "table_setting", alias = "table_settings", deserialize_with = "scalars")]
    pub table_settings: BTreeMap<String, String>,
    /// Creates a new table on every shard of this cluster, behind a `Distributed` one.
    pub cluster: Option<String>,
    /// The sharding key of a table created with `cluster`.
    pub shard_by: Option<String>,

    /// ClickHouse types for columns, in place of those that follow from the input.
    #[serde(rename = "type", alias = "types")]
    pub types: BTreeMap<String, String>,
    /// SQL expressions that columns default to.
    #[serde(rename = "default", alias = "defaults", deserialize_with = "scalars")]
    pub defaults: BTreeMap<String, String>,
    /// Columns that are to have no default.
    #[serde(deserialize_with = "list")]
    pub no_default: Vec<String>,
    /// New names for columns, by their old names.
    #[serde(rename = "rename", alias = "renames")]
    pub renames: BTreeMap<String, String>,
    /// Which columns of a new table are nullable; by default `Data` under `Iceberg`, else `Schema`.
    pub nullable: Option<Nullability>,
    /// The type of new columns for lists, structs and maps.
    pub nested: Nested,
    /// Lets values cross type families, as long as each stays exact.
    pub cast: bool,
    /// The IANA zone of timestamps and bounds that have none, and of a new table's periods.
    pub timezone: Option<String>,
    /// How far the table may change to suit the input.
    pub schema_evolution: SchemaEvolution,

    /// Makes a whole replace or upsert visible at once, not partition by partition.
    pub atomic: bool,
    /// What a replace does with input rows outside its scope.
    pub outside: Outside,
    /// Lets a replace go ahead with no row in scope, which clears the scope.
    pub allow_empty: bool,

    /// Sends the rows through this bucket, from which the server pulls them.
    #[serde(deserialize_with = "crate::options::staging::url_or_table")]
    pub staging: Option<Staging>,
    /// The address of the store for staging and for inputs, if it is not the provider's own.
    pub staging_endpoint: Option<String>,

    /// The most memory for the load; past it, rows wait in a temporary file.
    pub memory: Memory,
    /// Threads that decode and convert; by default one per core.
    pub threads: Option<usize>,
}

impl WriteOptions {
    pub(crate) fn nullability(&self) -> Nullability {
        self.nullable.unwrap_or(match self.schema_evolution {
            SchemaEvolution::Iceberg => Nullability::Data,
            _ => Nullability::Schema,
        })
    }
}
