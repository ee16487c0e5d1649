//! The flags that append, replace and upsert share.

use std::path::PathBuf;

use chload::{Memory, Nested, Nullability, PartitionBy, SchemaEvolution};
use chload::{Source, TableName, WriteOptions};
use clap::Args;

use super::input::InputArgs;
use super::{Common, StagingArgs, pair, word};

#[derive(Debug, Args)]
pub struct WriteArgs {
    /// TABLE or DATABASE.TABLE; both are created if they are missing
    pub table: TableName,
    /// Files, globs, folders, bucket URLs, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    columns: ColumnArgs,
    #[command(flatten)]
    staging: StagingArgs,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Layout of a new table")]
struct LayoutArgs {
    /// hour(COL), day(COL), month(COL), year(COL), or COL for one partition per value
    #[arg(long, value_name = "KEY")]
    partition_by: Option<PartitionBy>,
    /// The sorting key [default: the partition column, else the upsert key]
    #[arg(long, value_name = "A,B")]
    order_by: Vec<String>,
    /// The engine, such as 'ReplacingMergeTree(version)' [default: MergeTree]
    #[arg(long)]
    engine: Option<String>,
    /// When rows expire, such as 'at + INTERVAL 90 DAY'
    #[arg(long, value_name = "EXPR")]
    ttl: Option<String>,
    /// A column's codec, such as 'at=Delta, ZSTD(3)'
    #[arg(long, value_name = "COL=CODEC", value_parser = pair)]
    codec: Vec<(String, String)>,
    /// A setting of the table
    #[arg(long, value_name = "K=V", value_parser = pair)]
    table_setting: Vec<(String, String)>,
    /// Create TABLE_local on every shard of this cluster, and TABLE as a Distributed table over them
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The sharding key, such as 'cityHash64(user_id)'
    #[arg(long, value_name = "EXPR", requires = "cluster")]
    shard_by: Option<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Columns")]
struct ColumnArgs {
    /// How far the table may change to suit the input
    #[arg(long, value_name = "POLICY", default_value_t, value_parser = word::<SchemaEvolution>(SchemaEvolution::WORDS))]
    schema_evolution: SchemaEvolution,
    /// A column's ClickHouse type
    #[arg(long = "type", value_name = "COL=TYPE", value_parser = pair)]
    types: Vec<(String, String)>,
    /// A column's default, as SQL
    #[arg(long, value_name = "COL=EXPR", value_parser = pair)]
    default: Vec<(String, String)>,
    /// A column that is to have no default
    #[arg(long, value_name = "COL")]
    no_default: Vec<String>,
    /// Rename a column of the input, and under add or iceberg of the table
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    rename: Vec<(String, String)>,
    /// Which columns of a new table are nullable [default: schema; under iceberg, data]
    #[arg(long, value_parser = word::<Nullability>(Nullability::WORDS))]
    nullable: Option<Nullability>,
    /// The type of new columns for lists, structs and maps
    #[arg(long, default_value_t, value_parser = word::<Nested>(Nested::WORDS))]
    nested: Nested,
    /// Let values cross type families, as long as each stays exact
    #[arg(long)]
    cast: bool,
    /// The time zone of timestamps and bounds that have none, and of a new table's periods
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Resources")]
pub struct Resources {
    /// The most memory for a load; past it, rows wait in a temporary file [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,
    /// Threads that decode and convert a load's input [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl Resources {
    pub fn apply(&self, options: &mut WriteOptions) {
        options.memory = self.memory.unwrap_or(options.memory);
        options.threads = self.threads.or(options.threads);
    }
}

impl WriteArgs {
    pub fn source(&self) -> Source {
        Source::paths(&self.inputs).options(self.input.options())
    }

    pub fn options(&self) -> WriteOptions {
        let Self { layout, columns, .. } = self;
        let map = |pairs: &[(String, String)]| pairs.iter().cloned().collect();
        let mut options = WriteOptions::default();
        options.partition_by = layout.partition_by.clone();
        options.order_by = layout.order_by.clone();
        options.engine = layout.engine.clone();
        options.ttl = layout.ttl.clone();
        options.codecs = map(&layout.codec);
        options.table_settings = map(&layout.table_setting);
        options.cluster = layout.cluster.clone();
        options.shard_by = layout.shard_by.clone();
        options.staging = self.staging.staging();
        options.staging_endpoint = self.staging.staging_endpoint.clone();
        options.schema_evolution = columns.schema_evolution;
        options.types = map(&columns.types);
        options.defaults = map(&columns.default);
        options.no_default = columns.no_default.clone();
        options.renames = map(&columns.rename);
        options.nullable = columns.nullable;
        options.nested = columns.nested;
        options.cast = columns.cast;
        options.timezone = columns.timezone.clone();
        self.common.resources.apply(&mut options);
        options
    }
}
