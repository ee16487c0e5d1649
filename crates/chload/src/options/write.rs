//! What a write does, and how.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::declare::{declare, heading};
use super::delete_when::DeleteWhen;
use super::mode::ModeName;
use super::parse::{list, optional_duration, scalar, scalars};
use super::percent::Percent;
use super::staging::{Staging, url_or_table};
use super::value::{Form, OptionValue, single};
use crate::base::choice::choice;
use crate::base::error::{Error, Result};
use crate::convert::EpochUnit;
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

choice! {
    /// What a replace, an upsert or a delete does about the table's materialized views.
    #[derive(Default)]
    Views {
        /// They keep their rows, with a warning.
        #[default]
        Warn = "warn",
        /// The days or months of each whose source rows change are computed again.
        Refresh = "refresh",
        /// Each is computed again as a whole.
        Rebuild = "rebuild",
        /// A table that has any is refused.
        Error = "error",
    }
}

choice! {
    /// How the input's columns find those of the table.
    #[derive(Default)]
    MatchNames {
        /// By equal names.
        #[default]
        Exact = "exact",
        /// Also by names that differ only in case, spaces and underscores.
        Loose = "loose",
    }
}

/// The modes that remove rows.
const REMOVING: &[ModeName] = &[ModeName::Replace, ModeName::Upsert];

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
        let text: String = scalar(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

impl OptionValue for Memory {
    const FORM: Form = Form::Text;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        single(values)?.parse()
    }
}

declare! {
    #[options(heading = heading::COLUMNS)]
    /// The options of a write. Each has the name and meaning of the command's flag.
    ///
    /// ```
    /// let mut options = chload::WriteOptions::default();
    /// options.partition_by = Some("month(at)".parse()?);
    /// options.types.insert("country".into(), "LowCardinality(String)".into());
    /// # Ok::<(), chload::Error>(())
    /// ```
    WriteOptions {
        /// hour(COL), day(COL), month(COL), year(COL), or COL for one partition per value. An
        /// existing table must be partitioned the same way.
        #[option(heading = heading::LAYOUT, value_name = "KEY")]
        partition_by: Option<PartitionBy>,
        /// The sorting key of a new table, as columns or SQL; by default the partition column, else
        /// the upsert key.
        #[serde(deserialize_with = "list")]
        #[option(heading = heading::LAYOUT, value_name = "A,B")]
        order_by: Vec<String>,
        /// The engine of a new table, such as `ReplacingMergeTree(version)`; by default `MergeTree`.
        #[option(heading = heading::LAYOUT)]
        engine: Option<String>,
        /// When the rows of a new table expire, such as `at + INTERVAL 90 DAY`.
        #[option(heading = heading::LAYOUT, value_name = "EXPR")]
        ttl: Option<String>,
        /// The codec of a new column, such as `at=Delta, ZSTD(3)`; may be repeated.
        #[option(heading = heading::LAYOUT, value_name = "COL=CODEC")]
        codecs as "codec" | "codecs": BTreeMap<String, String>,
        /// Settings of a new table.
        #[serde(deserialize_with = "scalars")]
        #[option(heading = heading::LAYOUT, value_name = "K=V")]
        table_settings as "table_setting" | "table_settings": BTreeMap<String, String>,
        /// Create TABLE_local on every shard of this cluster, and TABLE as a Distributed table over
        /// them.
        #[option(heading = heading::LAYOUT, value_name = "NAME")]
        cluster: Option<String>,
        /// The sharding key of that table, such as `cityHash64(user_id)`.
        #[option(heading = heading::LAYOUT, value_name = "EXPR")]
        shard_by: Option<String>,

        /// How far the table may change to suit the input; by default `none`.
        #[option(value_name = "POLICY")]
        schema_evolution: SchemaEvolution,
        /// ClickHouse types for columns, in place of those that follow from the input.
        #[option(value_name = "COL=TYPE")]
        types as "type" | "types": BTreeMap<String, String>,
        /// SQL expressions that columns default to.
        #[serde(deserialize_with = "scalars")]
        #[option(value_name = "COL=EXPR")]
        defaults as "default" | "defaults": BTreeMap<String, String>,
        /// Columns that are to have no default.
        #[serde(deserialize_with = "list")]
        #[option(value_name = "COL")]
        no_default: Vec<String>,
        /// New names for columns of the input, and under `add` or `iceberg` of the table.
        #[option(value_name = "OLD=NEW")]
        renames as "rename" | "renames": BTreeMap<String, String>,
        /// With `loose`, names match whatever their case, spaces and underscores; by default `exact`.
        #[option(value_name = "HOW")]
        match_names: MatchNames,
        /// A column of the input that is left out; may be repeated.
        #[serde(deserialize_with = "list")]
        #[option(value_name = "COL")]
        ignore: Vec<String>,
        /// A column that the input lacks, and its value in every row; may be repeated.
        #[serde(deserialize_with = "scalars")]
        #[option(value_name = "COL=VALUE")]
        set: BTreeMap<String, String>,
        /// A column that gets the name of each row's file.
        #[option(value_name = "COL")]
        file_column: Option<String>,
        /// Which columns of a new table are nullable; by default `schema`, but `data` if the schema
        /// evolution is `iceberg`.
        nullable: Option<Nullability>,
        /// The type of new columns for lists, structs and maps; by default `json`.
        nested: Nested,
        /// Let values cross type families, as long as each stays exact.
        cast: bool,
        /// Give a null the column's default, where the column is not nullable.
        null_as_default: bool,
        /// A column whose numbers count time since 1970, in `s`, `ms`, `us` or `ns`; may be repeated.
        #[option(value_name = "COL=UNIT")]
        epoch: BTreeMap<String, EpochUnit>,
        /// A column whose values may be rounded to fit it; may be repeated.
        #[serde(deserialize_with = "list")]
        #[option(value_name = "COL")]
        round: Vec<String>,
        /// The IANA zone of timestamps and bounds that have none, and of a new table's periods.
        #[option(value_name = "ZONE")]
        timezone: Option<String>,

        /// Let the load id alone decide whether the input has landed, for a rerun whose rows may come
        /// in another order.
        #[option(heading = heading::MODE, modes = &[ModeName::Append])]
        trust_load_id: bool,
        /// Show readers the whole change at once, not partition by partition.
        #[option(heading = heading::MODE, modes = REMOVING)]
        atomic: bool,
        /// Delete the old rows in the table itself, and add the new. It works beside any other writer,
        /// but readers may see a gap.
        #[option(heading = heading::MODE, modes = REMOVING)]
        in_place: bool,
        /// The column whose highest value wins, in the input and against the table; by default the
        /// version of a `ReplacingMergeTree`.
        #[option(heading = heading::MODE, modes = &[ModeName::Upsert], value_name = "COL")]
        version_column: Option<String>,
        /// Rows that hold this value delete their key. The table need not have the column.
        #[option(heading = heading::MODE, modes = &[ModeName::Upsert], value_name = "COL=VALUE")]
        delete_when: Option<DeleteWhen>,
        /// Let the columns that the input lacks keep their values.
        #[option(heading = heading::MODE, modes = &[ModeName::Upsert])]
        partial: bool,
        /// What a replace does with input rows outside its scope; by default `skip`.
        #[option(heading = heading::MODE, modes = &[ModeName::Replace])]
        outside: Outside,
        /// Let a replace go ahead even if no input row is in scope, which clears the scope.
        #[option(heading = heading::MODE, modes = &[ModeName::Replace])]
        allow_empty: bool,

        /// What to do about the table's materialized views; by default `warn`.
        #[option(heading = heading::SAFETY, modes = REMOVING)]
        views: Views,
        /// Refuse to leave the scope, or for an upsert the table, with more than this share fewer rows.
        #[option(heading = heading::SAFETY, modes = REMOVING, value_name = "N%", needs_input = true)]
        max_shrink: Option<Percent>,
        /// A condition for every row of the input, or for their aggregate; may be repeated.
        #[serde(deserialize_with = "list")]
        #[option(heading = heading::SAFETY, value_name = "SQL", needs_input = true)]
        asserts as "assert" | "asserts": Vec<String>,
        /// Keep the rows that are removed for this long, such as `3d`, so that `undo` can restore them.
        #[serde(deserialize_with = "optional_duration")]
        #[option(heading = heading::SAFETY, modes = REMOVING, value_name = "D")]
        keep_old: Option<Duration>,
        /// Leave no record in the history.
        #[option(heading = heading::SAFETY)]
        no_history: bool,

        /// Upload the rows under `s3://…`, `az://…` or `gs://…`, and have the server pull them.
        #[serde(deserialize_with = "url_or_table")]
        #[option(heading = heading::STAGING, value_name = "URL")]
        staging: Option<Staging>,
        /// Have the server read the input, which is Parquet in a bucket, so that no row passes
        /// through this machine.
        #[option(heading = heading::STAGING, needs_input = true)]
        pull: bool,
        /// The address of the store, for staging and for inputs, if it is not the provider's own.
        #[option(heading = heading::STAGING, value_name = "URL")]
        staging_endpoint: Option<String>,

        /// The most memory for a load; by default 1GiB. Past it, rows wait in a temporary file.
        #[option(heading = heading::RESOURCES, value_name = "SIZE")]
        memory: Memory,
        /// Threads that decode and convert a load's input; by default one per core.
        #[option(heading = heading::RESOURCES, value_name = "N")]
        threads: Option<usize>,
    }
}

impl WriteOptions {
    pub(crate) fn nullability(&self) -> Nullability {
        self.nullable.unwrap_or(match self.schema_evolution {
            SchemaEvolution::Iceberg => Nullability::Data,
            _ => Nullability::Schema,
        })
    }
}
