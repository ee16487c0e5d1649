//! A program that names the whole public API of the `chload` crate. Most of it only has to compile.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use chload::arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader, record_batch};
use chload::arrow_schema::SchemaRef;
use chload::{
    Check, Cleaned, Compression, Connection, Delete, Destination, Duplicates, Error, ErrorKind,
    Format, InputOptions, Job, Local, LocalServer, Location, Memory, Mode, Monitor, Nested,
    Nullability, Output, Outside, PartitionBy, Period, Phase, Plan, Prepared, Progress, Read,
    Reader, Report, Result, Rows, SchemaChange, SchemaEvolution, Scope, Secret, Source, SqlOutput,
    Staged, Staging, Subscriber, TableName, Watch, Write, WriteOptions,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::rig::{Db, block_on};

/// Compiles if each type has the bounds.
macro_rules! implement {
    ($($ty:ty),+ : $($bound:tt)+) => {{
        fn check<T: $($bound)+>() {}
        $(check::<$ty>();)+
    }};
}

/// Compiles if the struct has public fields of these types.
macro_rules! fields {
    ($name:ty { $($field:ident: $ty:ty),+ $(,)? }) => {
        $(let _: fn(&$name) -> &$ty = |value| &value.$field;)+
    };
}

/// Compiles if each function can be called with exactly this signature.
macro_rules! functions {
    ($($function:expr => $signature:ty;)+) => {
        $(let _: $signature = $function;)+
    };
}

/// Compiles if `future` gives a `T` and can move between threads.
fn sendable<T>(_future: impl Future<Output = T> + Send) {}

#[test]
fn types_keep_their_traits() {
    implement!(Check, Cleaned, Connection, Delete, Destination, Error, ErrorKind, InputOptions,
        Local, Location, Memory, Mode, Monitor, Output, PartitionBy, Period, Phase, Plan, Progress,
        Read, Report, Rows, SchemaChange, Scope, Secret, Staging, Subscriber, TableName, Watch,
        WriteOptions: Clone + Debug + Send + Sync + Unpin + 'static);
    implement!(Job, LocalServer: Debug + Send + Sync + 'static);
    implement!(Prepared, Reader, Source, SqlOutput, Staged, Write: Debug + Send + 'static);
    implement!(Check, Cleaned, Connection, InputOptions, Mode, Plan, Report, Scope, Secret,
        Staging, TableName, WriteOptions, Error: UnwindSafe + RefUnwindSafe);
    implement!(Compression, Duplicates, Format, Nested, Nullability, Outside, SchemaEvolution:
        Copy + Debug + Eq + Display + FromStr<Err = Error> + DeserializeOwned + Send + Sync);
    implement!(ErrorKind, Memory, Period, Phase: Copy + Eq);
    implement!(Check, Cleaned, Location, Mode, PartitionBy, Plan, Progress, SchemaChange, Scope: Eq);
    implement!(Report: PartialEq);
    implement!(TableName: Eq + Hash);
    implement!(Cleaned, Compression, Duplicates, InputOptions, Location, Memory, Mode, Monitor,
        Nested, Outside, Phase, Plan, Progress, Report, SchemaEvolution, Scope, Staging,
        WriteOptions: Default);
    implement!(Error, Location, PartitionBy, Plan, Report, SchemaChange, Scope: Display);
    implement!(Memory, PartitionBy, TableName: FromStr<Err = Error>);
    implement!(PartitionBy: TryFrom<String, Error = Error>);
    implement!(Check, Cleaned, Plan, Report, SchemaChange: Serialize);
    implement!(InputOptions, Memory, PartitionBy, Secret, Staging, WriteOptions: DeserializeOwned);
    implement!(Source: From<RecordBatch> + From<Rows>);
    implement!(Error: std::error::Error);
}

#[test]
fn structs_keep_their_fields() {
    type Map = BTreeMap<String, String>;
    fields!(WriteOptions {
        partition_by: Option<PartitionBy>, order_by: Vec<String>, engine: Option<String>,
        ttl: Option<String>, codecs: Map, table_settings: Map, cluster: Option<String>,
        shard_by: Option<String>, types: Map, defaults: Map, no_default: Vec<String>, renames: Map,
        nullable: Option<Nullability>, nested: Nested, cast: bool, timezone: Option<String>,
        schema_evolution: SchemaEvolution, atomic: bool, outside: Outside, allow_empty: bool,
        staging: Option<Staging>, staging_endpoint: Option<String>, memory: Memory,
        threads: Option<usize>,
    });
    fields!(InputOptions {
        format: Option<Format>, delimiter: Option<String>, encoding: Option<String>,
        null: Vec<String>, date_format: Option<String>, decimal_comma: Option<bool>,
        skip_rows: Option<usize>, no_header: bool, max_errors: u64, rejects: Option<PathBuf>,
    });
    fields!(Staging {
        url: String, endpoint: Option<String>, server_endpoint: Option<String>,
        region: Option<String>, access_key_id: Option<Secret>, secret_access_key: Option<Secret>,
        session_token: Option<Secret>, account: Option<String>, account_key: Option<Secret>,
        sas: Option<Secret>, service_account_key: Option<Secret>, server_credentials: bool,
        named_collection: Option<String>,
    });
    fields!(Report {
        table: String, mode: String, rows_written: u64, rows_outside: u64, rows_rejected: u64,
        rows_deleted: u64, partitions_appended: Vec<String>, partitions_replaced: Vec<String>,
        partitions_cleared: Vec<String>, created: bool, schema_changes: Vec<SchemaChange>,
        warnings: Vec<String>, skipped: bool, atomic: bool, seconds: f64,
    });
    fields!(Plan {
        table: String, mode: String, scope: Option<String>, input: Vec<String>, created: bool,
        schema_changes: Vec<SchemaChange>, dry_run: bool, rows_written: u64, rows_outside: u64,
        rows_rejected: u64, rows_deleted: u64, partitions_appended: Vec<String>,
        partitions_replaced: Vec<String>, partitions_cleared: Vec<String>, warnings: Vec<String>,
        skipped: bool, sql: Vec<String>,
    });
    fields!(Check {
        url: String, user: String, version: String, timezone: String, databases: Vec<String>,
        table: Option<String>, exists: Option<bool>, missing_grants: Option<String>,
    });
    fields!(Cleaned { removed: Vec<String>, finished: Vec<String>, spared: u64 });
    fields!(Location {
        file: Option<String>, row: Option<u64>, line: Option<u64>, column: Option<String>,
        value: Option<String>,
    });
    fields!(Progress { phase: Phase, rows_total: Option<u64>, rows_read: u64, rows_sent: u64 });
    fields!(Output { table: TableName, mode: Mode, options: WriteOptions });
    fields!(Rows { schema: SchemaRef, batches: Vec<RecordBatch> });
}

#[test]
fn enums_keep_their_variants_words_and_defaults() {
    macro_rules! words {
        ($name:ident: $($variant:ident $word:literal),+) => {$(
            assert_eq!($word.parse::<$name>().unwrap(), $name::$variant);
            assert_eq!($name::$variant.to_string(), $word);
            assert!($name::WORDS.contains(&$word));
        )+};
    }
    words!(Compression: Auto "auto", None "none", Lz4 "lz4", Zstd "zstd");
    words!(Duplicates: Error "error", Last "last");
    words!(Format: Parquet "parquet", Arrow "arrow", Csv "csv", Tsv "tsv", Jsonl "jsonl", Json "json");
    words!(Nested: Json "json", Native "native");
    words!(Nullability: Schema "schema", Data "data");
    words!(Outside: Skip "skip", Error "error");
    words!(SchemaEvolution: None "none", Tolerate "tolerate", Add "add", Iceberg "iceberg");
    assert_eq!(Compression::default(), Compression::Auto);
    assert_eq!(Duplicates::default(), Duplicates::Error);
    assert_eq!(Nested::default(), Nested::Json);
    assert_eq!(Outside::default(), Outside::Skip);
    assert_eq!(SchemaEvolution::default(), SchemaEvolution::None);
    assert_eq!(Memory::default(), Memory(1 << 30));
    assert_eq!(Mode::default(), Mode::Append);
    assert_eq!(Phase::default(), Phase::Planning);
    assert_eq!(Scope::default(), Scope::all());

    let text = String::new;
    let _ = [Mode::AppendOnce(text()), Mode::Replace(Scope::all())];
    let upsert = Mode::Upsert { key: vec!["id".to_owned()], duplicates: Duplicates::Error };
    assert_eq!(Mode::upsert(["id"]), upsert);
    let _ = [Phase::Staging, Phase::Waiting, Phase::Publishing];
    // This one is exhaustive, so callers may match it without a wildcard.
    let (Period::Hour | Period::Day | Period::Month | Period::Year) = Period::Day;
    let _ = [
        SchemaChange::Add { column: text(), ty: text() },
        SchemaChange::Drop { column: text() },
        SchemaChange::Rename { column: text(), to: text() },
        SchemaChange::Widen { column: text(), from: text(), to: text() },
        SchemaChange::MakeNullable { column: text(), from: text(), to: text() },
        SchemaChange::SetDefault { column: text(), default: text() },
        SchemaChange::RemoveDefault { column: text() },
    ];
    let _ = [
        ErrorKind::Config,
        ErrorKind::Input,
        ErrorKind::Schema,
        ErrorKind::Data,
        ErrorKind::TableNotFound,
        ErrorKind::Connection,
        ErrorKind::Access,
        ErrorKind::Server,
        ErrorKind::Conflict,
        ErrorKind::Storage,
        ErrorKind::Cancelled,
        ErrorKind::PartialWrite,
    ];
}

/// A generic parameter is tried with a borrowed value, which one of a fixed owned type would refuse.
#[test]
#[allow(clippy::type_complexity, reason = "the signatures are spelled out")]
fn functions_keep_their_signatures() {
    type Text = &'static str;
    type Transform = fn(Vec<Option<Rows>>) -> Result<Vec<Option<Source>>>;
    functions! {
        Connection::new => fn(&str) -> Result<Connection>;
        Connection::from_env => fn() -> Result<Connection>;
        Connection::with_env => fn(&str) -> Result<Connection>;
        Connection::url_of => fn(&str, Option<u16>, bool) -> String;
        Connection::user => fn(Connection, Text) -> Connection;
        Connection::password => fn(Connection, Secret) -> Connection;
        Connection::database => fn(Connection, Text) -> Connection;
        Connection::pin_database => fn(Connection, bool) -> Connection;
        Connection::ca_file => fn(Connection, Text) -> Connection;
        Connection::setting => fn(Connection, Text, String) -> Connection;
        Connection::shard_url => fn(Connection, u32, Text) -> Connection;
        Connection::compression => fn(Connection, Compression) -> Connection;
        Connection::timeout => fn(Connection, Duration) -> Connection;
        Connection::retries => fn(Connection, usize) -> Connection;
        Connection::url => fn(&Connection) -> &str;
        Delete::new => fn(TableName, Scope) -> Delete;
        Delete::timezone => fn(Delete, Option<String>) -> Delete;
        Delete::monitor => fn(Delete, Monitor) -> Delete;
        Destination::new => fn(Connection) -> Result<Destination, Error>;
        Error::new => fn(ErrorKind, Text) -> Error;
        Error::kind => fn(&Error) -> ErrorKind;
        Error::message => fn(&Error) -> &str;
        Error::location => fn(&Error) -> &Location;
        Error::hint => fn(&Error) -> Option<&str>;
        Error::table => fn(&Error) -> Option<&str>;
        Error::code => fn(&Error) -> Option<u32>;
        Error::partitions => fn(&Error) -> &[String];
        Error::with_hint => fn(Error, Text) -> Error;
        Format::of_path => fn(Text) -> Option<Format>;
        Job::load => fn(Text) -> Result<Job>;
        Job::connection => fn(&Job, Option<&str>) -> Result<Connection>;
        Job::local => fn(&Job) -> Option<&Path>;
        Job::configure => fn(&Job, Connection) -> Connection;
        Job::scope => fn(Job, &Scope) -> Job;
        Job::options => fn(Job, fn(&mut WriteOptions)) -> Job;
        Job::subscribers => fn(&Job) -> Result<Vec<Subscriber>>;
        Local::new => fn(Text) -> Local;
        Local::python => fn(Local, Text) -> Local;
        Local::site_packages => fn(Local, Text) -> Local;
        Local::config_xml => fn(Local, &str) -> Local;
        Local::users_xml => fn(Local, &str) -> Local;
        Local::port => fn(Local, u16) -> Local;
        Local::timezone => fn(Local, Text) -> Local;
        Local::start => fn(&Local) -> Result<LocalServer>;
        LocalServer::connection => fn(&LocalServer) -> Connection;
        LocalServer::password => fn(&LocalServer) -> Result<String>;
        Memory => fn(u64) -> Memory;
        Mode::upsert => fn([Text; 1]) -> Mode;
        Monitor::new => fn() -> Monitor;
        Monitor::progress => fn(&Monitor) -> Progress;
        Monitor::cancel => fn(&Monitor);
        Monitor::is_cancelled => fn(&Monitor) -> bool;
        Output::new => fn(TableName, Mode, WriteOptions) -> Output;
        PartitionBy::period => fn(Period, Text) -> PartitionBy;
        PartitionBy::value => fn(Text) -> PartitionBy;
        Prepared::plan => fn(&Prepared) -> &Plan;
        Read::new => fn(TableName) -> Read;
        Read::scope => fn(Read, Scope) -> Read;
        Read::timezone => fn(Read, Option<String>) -> Read;
        Read::columns => fn(Read, [Text; 1]) -> Read;
        Read::binary => fn(Read, [Text; 1]) -> Read;
        Reader::schema => fn(&Reader) -> SchemaRef;
        Scope::all => fn() -> Scope;
        Scope::window => fn(Text, String) -> Result<Scope>;
        Scope::until => fn(Text, String) -> Result<Scope>;
        Scope::values => fn([Text; 1]) -> Scope;
        Scope::present => fn() -> Scope;
        Scope::on => fn(Scope, Text) -> Scope;
        Secret::literal => fn(Text) -> Secret;
        Secret::env => fn(Text) -> Secret;
        Secret::file => fn(Text) -> Secret;
        Source::path => fn(Text) -> Source;
        Source::paths => fn([Text; 1]) -> Source;
        Source::reader => fn(Box<dyn RecordBatchReader + Send>) -> Source;
        Source::batches => fn(SchemaRef, Vec<RecordBatch>) -> Source;
        Source::options => fn(Source, InputOptions) -> Source;
        Staging::new => fn(Text) -> Staging;
        Subscriber::new => fn([Text; 1], Vec<Output>, Transform) -> Subscriber;
        Subscriber::trigger_by => fn(Subscriber, [Text; 1]) -> Subscriber;
        Subscriber::input_options => fn(Subscriber, InputOptions) -> Subscriber;
        TableName::new => fn(Option<&str>, &str) -> Result<TableName>;
        TableName::database => fn(&TableName) -> Option<&str>;
        TableName::table => fn(&TableName) -> &str;
        Watch::new => fn(Monitor) -> Watch;
        Watch::interval => fn(Watch, Duration) -> Watch;
        Watch::settle => fn(Watch, Duration) -> Watch;
        Watch::on_run => fn(Watch, fn(Result<&[Report], &Error>)) -> Watch;
        Write::new => fn(TableName, RecordBatch) -> Write;
        Write::mode => fn(Write, Mode) -> Write;
        Write::options => fn(Write, WriteOptions) -> Write;
        Write::monitor => fn(Write, Monitor) -> Write;
    }
}

#[test]
fn futures_keep_their_outputs_and_are_send() {
    let _ = |destination: &Destination, [one, two, three]: [Write; 3], read: &Read| {
        sendable::<Result<Report>>(destination.write(one));
        sendable::<Result<Prepared>>(destination.prepare(two));
        sendable::<Result<Vec<Report>>>(destination.write_all([three]));
        sendable::<Result<Reader>>(destination.read(read));
        sendable::<Result<u64>>(destination.count(read));
        sendable::<Result<Vec<(Option<String>, u64)>>>(destination.count_by(read, "column"));
    };
    let _ = |destination: &Destination, delete: &Delete, table: &TableName, staging: &Staging| {
        sendable::<Result<Report>>(destination.delete(delete));
        sendable::<Result<Plan>>(destination.plan_delete(delete));
        sendable::<Result<Check>>(destination.check(Some(table)));
        sendable::<Result<Vec<String>>>(destination.databases());
        sendable::<Result<Cleaned>>(destination.clean(Duration::ZERO));
        sendable::<Result<Cleaned>>(destination.plan_clean(Duration::ZERO));
        sendable::<Result<Vec<String>>>(destination.clean_staging(staging, true));
        sendable::<Result<SqlOutput>>(destination.sql("query", "format"));
    };
    let _ = |[one, two, three]: [Prepared; 3], [kept, dropped]: [Staged; 2]| {
        sendable::<Result<Plan>>(one.dry_run());
        sendable::<Result<Staged>>(two.stage());
        sendable::<Result<Report>>(three.execute());
        sendable::<Result<Report>>(kept.publish());
        sendable::<()>(dropped.abandon());
    };
    let _ = |[mut one, two]: [Reader; 2], mut output: SqlOutput| {
        sendable::<Result<Option<RecordBatch>>>(one.next());
        sendable::<Result<u64>>(one.write_to(Vec::new(), Format::Csv));
        sendable::<Result<u64>>(two.save("path", Format::Csv));
        sendable::<Result<Option<bytes::Bytes>>>(output.next());
        sendable::<Result<String>>(output.text());
    };
    let _ = |job: &Job, watch: &Watch, pair: (Destination, Subscriber), monitor: &Monitor| {
        sendable::<Result<Vec<Report>>>(job.run(&pair.0, monitor));
        sendable::<Result<Vec<Plan>>>(job.dry_run(&pair.0, monitor));
        sendable::<Result<Vec<Report>>>(pair.1.run(&pair.0, monitor));
        sendable::<Result<()>>(watch.run(&[pair]));
        sendable::<()>(monitor.cancelled());
    };
}

#[test]
fn a_program_writes_reads_and_deletes() {
    let db = Db::new();
    block_on(write_read_and_delete(db.destination())).unwrap();
    assert_eq!(db.rows(), "eu 2 Bo | eu 3 Cy");
    assert_eq!(db.tables(), "t");
}

async fn write_read_and_delete(destination: Destination) -> Result<()> {
    let table: TableName = "t".parse()?;
    let people = |regions: [&str; 2], ids: [i64; 2], names: [&str; 2]| {
        record_batch!(
            ("region", Utf8, [regions[0], regions[1]]),
            ("id", Int64, [ids[0], ids[1]]),
            ("name", Utf8, [names[0], names[1]])
        )
        .unwrap()
    };
    let mut options = WriteOptions::default();
    options.partition_by = Some(PartitionBy::value("region"));
    options.nullable = Some(Nullability::Data);
    let monitor = Monitor::new();
    let first = Write::new(table.clone(), people(["us", "eu"], [1, 2], ["Ada", "?"]));
    let prepared = destination.prepare(first.options(options).monitor(monitor.clone())).await?;
    assert!(prepared.plan().created && !prepared.plan().dry_run);
    assert_eq!(prepared.stage().await?.publish().await?.rows_written, 2);
    assert_eq!(monitor.progress().rows_sent, 2);

    let batch = people(["eu", "eu"], [2, 3], ["Bo", "Cy"]);
    let abandoned = destination.prepare(Write::new(table.clone(), batch.clone())).await?;
    abandoned.stage().await?.abandon().await;
    let stream = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    let upsert = Write::new(table.clone(), Source::reader(stream)).mode(Mode::upsert(["id"]));
    assert_eq!(destination.write(upsert).await?.mode, "upsert");

    let all = Read::new(table.clone());
    let counts = destination.count_by(&all, "region").await?;
    assert_eq!(counts, [(Some("eu".to_owned()), 2), (Some("us".to_owned()), 1)]);
    let american = all.clone().scope(Scope::values(["us"])).columns(["name"]);
    let mut csv = Vec::new();
    destination.read(&american).await?.write_to(&mut csv, Format::Csv).await?;
    assert_eq!(csv, b"name\nAda\n");

    let delete = Delete::new(table, Scope::until("1", "2")?.on("id"));
    assert_eq!(destination.plan_delete(&delete).await?.rows_deleted, 1);
    assert_eq!(destination.delete(&delete).await?.rows_deleted, 1);
    assert_eq!(destination.count(&all).await?, 2);

    let missing = destination.count(&Read::new("absent".parse()?)).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::TableNotFound);
    Ok(())
}
