//! `--pull`: the server reads Parquet from a bucket, and the table is as after any other load.

use std::sync::Arc;

use arrow_array::types::{Date32Type, Int32Type};
use arrow_array::*;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::rig::{
    Db, Engine, Fault, Gate, Proxy, Server, Store, listed, parquet_bytes, public_files, table,
};

/// A database, with a folder of its own in a bucket.
struct Lake {
    db: Db,
    url: String,
    store: Store,
}

impl Lake {
    fn new(db: Db) -> Self {
        let store = Store::s3();
        let (db, url) = store.serving(db);
        Self { db, url, store }
    }

    /// Stores `in.parquet` under `key`, which is percent-encoded.
    fn upload(&self, key: &str) {
        let key = key.replace('=', "%3D");
        self.store.put(&format!("{}/{key}", self.url), &self.db.path("in.parquet"));
    }

    fn put(&self, key: &str, query: &str) {
        self.db.input(query);
        self.upload(key);
    }

    fn put_batch(&self, key: &str, batch: &RecordBatch, properties: Option<WriterProperties>) {
        self.db.file("in.parquet", parquet_bytes(batch, properties));
        self.upload(key);
    }

    fn pull(&self, mode: &str) -> String {
        format!("{mode} t {} --pull", self.url)
    }
}

fn suite(route: &str) -> Vec<String> {
    let lake = Lake::new(Db::new());
    for (month, folder) in
        [(1, "site=a%2520b"), (2, "site=%C3%A9%2Cx"), (3, "site=__HIVE_DEFAULT_PARTITION__")]
    {
        for part in 0..2 {
            lake.put(
                &format!("old/{folder}/month=0{month}/{part}%2B%28a{}%29.parquet", ["", "%24"][part]),
                &format!("SELECT toInt32(number + {month}{part}000) AS id, toDate32('2024-0{month}-01') + number % 28 AS d, if(number % 3 = 0, NULL, toString(number)) AS s FROM numbers(900)"),
            );
        }
    }
    lake.put("new/site=z/month=02/a.parquet", "SELECT toInt32(20000 + number % 7) AS id, toDate32('2024-02-02') AS d, toString(number) AS s FROM numbers(9)");
    lake.put(
        "new/site=z/month=02/b.parquet",
        "SELECT toInt64(20001) AS id, toDate32('2024-02-03') AS d, 'TRUE' AS s, 1.5 AS x",
    );
    let commands = [
        "append t LAKE/old --partition-by month(d) --type month=UInt8",
        "append t LAKE/old --load-id a",
        "append t LAKE/old --load-id a",
        "replace t LAKE/old --from 2024-01-05 --to 2024-02",
        "replace t LAKE/old --on month --value 3 --atomic",
        "upsert t LAKE/new --key id --duplicates last --schema-evolution add",
        "upsert t LAKE/new --key id --duplicates last --delete-when s=true",
        "upsert t LAKE/new --key id --duplicates last --delete-when s=8",
        "upsert t LAKE/new --key id --duplicates last --delete-when site=z --ignore x",
        "replace t LAKE/new --present --set batch=7 --type batch=UInt16 --ignore x --schema-evolution add",
    ];
    let mut outcomes = Vec::new();
    for command in commands {
        let command = format!("{} {route}", command.replace("LAKE", &lake.url));
        let plan = lake.db.load(&format!("{command} --dry-run"));
        let mut report = lake.db.load(&command);
        for count in ["rows_written", "rows_outside", "partitions_replaced"] {
            assert_eq!(plan[count], report[count], "{count} of {command}");
        }
        for own in ["id", "seconds", "table", "inputs"] {
            report[own].take();
        }
        let rows = lake.db.sql("SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM t");
        outcomes.push(format!("{report} {} {rows}", lake.db.columns()));
    }
    outcomes
}

#[test]
fn every_mode_gives_the_table_and_the_report_of_a_direct_load() {
    for (pulled, direct) in suite("--pull").into_iter().zip(suite("")) {
        assert_eq!(pulled, direct);
    }
}

fn more_cases() -> Vec<(ArrayRef, &'static str)> {
    let day = |day: i32| Arc::new(Date32Array::from(vec![day])) as ArrayRef;
    let micros = |micros: i64| {
        Arc::new(TimestampMicrosecondArray::from(vec![micros]).with_timezone("Asia/Tokyo"))
            as ArrayRef
    };
    let wall_clock = || Arc::new(TimestampMillisecondArray::from(vec![1500])) as ArrayRef;
    let days = |day| {
        Arc::new(ListArray::from_iter_primitive::<Date32Type, _, _>([Some([Some(day), None])]))
            as ArrayRef
    };
    let lists = |second| {
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1)]), second]))
            as ArrayRef
    };
    let bytes =
        || Arc::new(FixedSizeBinaryArray::try_from_iter([b"a\0"].into_iter()).unwrap()) as ArrayRef;
    vec![
        (day(-25_567), "Date32"),
        (day(-25_568), "Date32"),
        (day(2_932_896), "Date32"),
        (day(i32::MAX), "Date32"),
        (day(-1), "Date"),
        (day(65_535), "Date"),
        (micros(-1), "DateTime64(6)"),
        (micros(-1_000), "DateTime64(3, 'Europe/Berlin')"),
        (micros(1), "DateTime64(3)"),
        (micros(1), "DateTime64(9)"),
        (micros(i64::MAX / 2), "DateTime64(6)"),
        (micros(9_300_000_000_000_000), "DateTime64(9)"),
        (micros(-1_000_000), "DateTime"),
        (micros(4_294_967_295_000_000), "DateTime"),
        (micros(4_294_967_296_000_000), "DateTime"),
        (wall_clock(), "DateTime64(3)"),
        (wall_clock(), "DateTime64(3, 'Europe/Berlin')"),
        (days(1), "Array(Nullable(Date))"),
        (days(1), "Array(Date)"),
        (days(9_000_000), "Array(Nullable(Date32))"),
        (lists(Some(vec![])), "Array(Int64)"),
        (lists(None), "Array(Int32)"),
        (bytes(), "FixedString(2)"),
        (bytes(), "String"),
        (Arc::new(Float64Array::from(vec![1e20])), "Int128"),
        (Arc::new(BinaryArray::from(vec![&b"\xff\0"[..]])), "LowCardinality(String)"),
        (Arc::new(UInt64Array::from(vec![u64::MAX])), "UInt64"),
        (Arc::new(UInt32Array::from(vec![u32::MAX])), "Int64"),
        (Arc::new(Int32Array::from(vec![None, Some(1)])), "Int32"),
        (Arc::new(Float32Array::from(vec![f32::NAN, -0.0, 0.1])), "Float64"),
        (
            Arc::new(Decimal128Array::from(vec![-5]).with_precision_and_scale(38, 2).unwrap()),
            "Decimal(9, 3)",
        ),
    ]
}

#[test]
fn a_value_is_pulled_as_a_direct_load_stores_it_or_is_refused() {
    let lake = Lake::new(Db::new());
    let db = &lake.db;
    let known =
        crate::types::into_existing().into_iter().map(|(input, ty, flags, _)| (input, ty, flags));
    let mut pulled = 0;
    for (input, ty, flags) in
        known.chain(more_cases().into_iter().map(|(input, ty)| (input, ty, "--cast")))
    {
        let from = input.data_type().clone();
        lake.put_batch("a.parquet", &batch!("c" => input), None);
        let load = |route| {
            db.sql(&format!(
                "CREATE OR REPLACE TABLE t (c {ty}) ENGINE = MergeTree ORDER BY tuple()"
            ));
            let status = db.run(&format!("append t {}/a.parquet {flags} {route}", lake.url)).status;
            (status, db.server.bytes(&db.name, "SELECT c FROM t FORMAT RowBinary").unwrap())
        };
        let outcome = load("--pull");
        if outcome != (Some(1), Vec::new()) {
            assert_eq!(outcome, load(""), "{from} into {ty}");
            pulled += 1;
        }
    }
    assert!(pulled >= 33, "only {pulled} were pulled");
}

#[test]
#[ignore = "needs the public test files"]
fn a_public_file_is_pulled_as_a_direct_load_stores_it_or_is_refused() {
    let lake = Lake::new(Db::new());
    let db = &lake.db;
    let mut pulled = 0;
    for file in public_files("parquet-testing", "parquet") {
        std::fs::copy(&file, db.path("in.parquet")).unwrap();
        lake.upload("a.parquet");
        db.sql("DROP TABLE IF EXISTS t;\nDROP TABLE IF EXISTS direct");
        let run = db.run(&format!("{} --nested native", lake.pull("append")));
        if run.status != Some(0) {
            run.fails(1, &[]);

            continue;
        }
        db.load("append direct in.parquet --nested native");
        let [pull, direct] = ["t", "direct"].map(|table| {
            db.sql(&format!(
                "SELECT count(), sum(cityHash64(formatRow('RowBinary', *))) FROM {table}"
            ))
        });
        assert_eq!(pull, direct, "{file:?}");
        pulled += 1;
    }
    assert!(pulled >= 9, "only {pulled} were pulled");
}

#[test]
fn nested_values_and_odd_names_arrive() {
    let lake = Lake::new(Db::new());
    let values = "SELECT [[1, 2], []] AS `a.b`, CAST((1, 'x'), 'Tuple(n Int8, s String)') AS `it's`, map('k', [toDate32('2024-01-02')]) AS M, 2 AS m, toUUID('00112233-4455-6677-8899-aabbccddeeff')::String AS id";
    lake.put("a.parquet", values);
    lake.db.sql("CREATE TABLE t (`a.b` Array(Array(Int8)), `it's` Tuple(s String, n Int64), M Map(LowCardinality(String), Array(Date)), m UInt8, id UUID, file String) ENGINE = MergeTree ORDER BY m");
    lake.db.load(&format!("{} --file-column file", lake.pull("append")));
    let expected = "[[1,2],[]] ('x',1) {'k':['2024-01-02']} 2 00112233-4455-6677-8899-aabbccddeeff";
    assert_eq!(lake.db.rows(), format!("{expected} {}/a.parquet", lake.url));
}

#[test]
fn what_cannot_be_proved_exact_is_refused_by_its_column() {
    let lake = Lake::new(Db::new());
    let db = &lake.db;
    let append = lake.pull("append");
    let list = || ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
    let optional =
        RecordBatch::try_from_iter_with_nullable([("c", Arc::new(list()) as ArrayRef, true)])
            .unwrap();
    lake.put_batch(
        "a.parquet",
        &optional,
        Some(WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).build()),
    );
    db.refuses(&format!("{append} --nested native"), &["`c`", "null list"]);
    lake.put_batch("a.parquet", &optional, None);
    db.refuses(&append, &["`c`", "--nested native"]);
    db.refuses(&format!("{append} --nested native --round c"), &["--round cannot go with --pull"]);

    lake.put_batch("a.parquet", &batch!("c" => TimestampSecondArray::from(vec![1])), None);
    db.refuses(&append, &["`c`", "writer's notes"]);
    let legacy = WriterProperties::builder().set_key_value_metadata(Some(vec![KeyValue::new(
        "org.apache.spark.legacyDateTime".into(),
        String::new(),
    )]));
    lake.put_batch(
        "a.parquet",
        &batch!("c" => Date32Array::from(vec![-200_000])),
        Some(legacy.build()),
    );
    let says = if db.server.holds_all_years() { "`c`" } else { "Date32" };
    db.refuses(&append, &[says]);

    lake.put("a.parquet", "SELECT 2 AS `a.b`, CAST(tuple(1), 'Tuple(b UInt8)') AS a");
    db.refuses(&format!("{append} --ignore a"), &["`a.b`", "the same path"]);
    lake.put("a.parquet", "SELECT 'stage/other' AS _path");
    db.refuses(&append, &["`_path`", "another meaning"]);

    lake.put("a.parquet", "SELECT 300 AS c");
    db.refuses(
        &format!("{append} --type c=UInt8"),
        &[&format!("{}/a.parquet", lake.url), "`c`", "300"],
    );
    db.refuses("append t in.parquet --pull", &["only files that are in a bucket"]);
    db.file("in.parquet", "c\n1\n");
    lake.upload("b.csv");
    db.refuses(&append, &["b.csv", "only whole Parquet files"]);
}

#[test]
fn the_client_reads_only_the_footers() {
    let lake = Lake::new(Db::new());
    lake.put("a.parquet", "SELECT cityHash64(number) AS n FROM numbers(1000000)");
    let gate = Gate::to(&lake.store.endpoint);
    let endpoints = format!(
        "--staging-endpoint {} --staging-server-endpoint {}",
        gate.url, lake.store.endpoint
    );
    let report = lake.db.load(&format!("{} --load-id a {endpoints}", lake.pull("append")));
    assert_eq!(report["rows_written"], 1_000_000);
    assert!(gate.take_traffic().1 < 80_000);
}

#[test]
fn a_file_that_changes_meanwhile_fails_the_load() {
    let lake = Lake::new(table("n UInt8"));
    lake.put("a.parquet", "SELECT 1 AS n");
    lake.put("b.parquet", "SELECT 2 AS n");
    let (store, key, file) =
        (lake.store.clone(), format!("{}/a.parquet", lake.url), lake.db.path("in.parquet"));
    let proxy = Proxy::once(&lake.db.server, "FROM s3(", move || {
        store.put(&key, &file);
        Fault::Pass
    });
    lake.db.refuses(
        &format!("{} --url {}", lake.pull("append"), proxy.url),
        &["a.parquet", "changed during the load"],
    );
}

#[test]
fn a_server_that_finds_other_rows_than_the_footers_declare_fails_the_load() {
    let lake = Lake::new(table("n UInt64"));
    lake.put("a.parquet", "SELECT number AS n FROM numbers(3)");
    lake.put(
        &format!("{}/a.parquet", lake.url.trim_start_matches("s3://")),
        "SELECT number AS n FROM numbers(2)",
    );
    // The server's way to the bucket leads to that other folder.
    let endpoint = format!("{}/{}", lake.store.endpoint, lake.url.trim_start_matches("s3://"));
    let append =
        format!("append t {}/a.parquet --pull --staging-server-endpoint {endpoint}", lake.url);
    lake.db.refuses(&append, &["3 rows", "holds 2"]);
    lake.db.refuses(&format!("{append} --dry-run"), &["2 rows", "declare 3"]);
}

#[test]
fn a_lost_reply_doubles_nothing() {
    let lake = Lake::new(table("n Int64"));
    lake.put("a.parquet", "SELECT toInt8(1) AS n");
    lake.put("b.parquet", "SELECT toInt16(2) AS n");
    let proxy = Proxy::once(&lake.db.server, "Int16", || Fault::CutAfter);
    lake.db.load(&format!("{} --url {}", lake.pull("append"), proxy.url));
    assert_eq!((lake.db.rows(), lake.db.leftovers()), ("1 | 2".into(), String::new()));
}

#[test]
fn many_files_take_several_statements_and_the_last_row_of_a_key_wins() {
    let lake = Lake::new(Db::new());
    lake.db.input("SELECT 1 AS n");
    lake.store.put_many(&format!("{}/many/", lake.url), 600, &lake.db.path("in.parquet"));
    lake.db.load(&format!("append many {}/many --pull --file-column file", lake.url));
    assert_eq!(lake.db.sql("SELECT count(), uniqExact(file) FROM many"), "600 600");

    lake.db.sql("CREATE TABLE t (id UInt8, n UInt64) ENGINE = ReplacingMergeTree ORDER BY id");
    for (name, rows) in [("a", 300_000), ("b", 200_000)] {
        lake.put(&format!("{name}.parquet"), &format!("SELECT 1 AS id, number AS n FROM numbers({rows}) SETTINGS output_format_parquet_row_group_size = 10000"));
    }
    lake.db.load(&format!("append t {}/*.parquet --pull", lake.url));
    assert_eq!(lake.db.sql("SELECT n FROM t FINAL"), "199999");
}

#[test]
fn each_provider_is_pulled_from_on_one_server_and_on_two_shards() {
    let shards = Server::two_shards();
    for store in [Store::s3(), Store::azure(), Store::gcs()] {
        let (db, url) = store.serving(Db::on_shards(&shards));
        for part in 0..4 {
            db.sql(&format!("CREATE OR REPLACE TABLE source ENGINE = Memory AS SELECT number + {part}0 AS id FROM numbers(10)"));
            db.run(&format!(r#"read source -o "{url}/part={part}/a b.parquet""#)).ok();
        }
        db.load(&format!("append lone {url} --pull"));
        let append = format!("append t {url} --pull --cluster two --shard-by id");
        let is_shared =
            listed(&db.load(&format!("{append} --dry-run"))["sql"]).contains("Cluster('two'");
        assert_eq!(is_shared, !url.starts_with("az") || Engine::chosen() > Engine::V24_8);
        let run = db.run(&format!("{append} -v"));
        assert!(!(run.ok() + &run.stderr).contains(store.secret()));
        db.load(&format!("replace t {url} --pull --on part --from 1 --to 2"));
        for table in ["lone", "t"] {
            assert_eq!(
                db.sql(&format!(
                    "SELECT count(), uniqExact(id), countIf(part = intDiv(id, 10)) FROM {table}"
                )),
                "40 40 40"
            );
        }
        assert_eq!(db.sql_on(&shards[1], "SELECT count(), countIf(id % 2) FROM t_local"), "20 20");
    }
}
