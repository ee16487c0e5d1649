//! Upserts, and what every mode does to materialized views.

use crate::rig::{Db, Fault, Proxy, listed};

fn table() -> Db {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (shop String, id Int32, d Date32) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY id;
        INSERT INTO t VALUES ('a', 1, '2024-01-01'), ('b', 1, '2024-03-01'), ('a', 2, '2024-04-01'), ('a', 3, '2024-04-02')",
    );
    db
}

fn rows(db: &Db, rows: &str) {
    db.input(&format!("SELECT * FROM values('shop Nullable(String), id Int32, d Date32', {rows})"));
}

#[test]
fn a_key_that_moves_leaves_no_twin_and_other_partitions_alone() {
    let db = table();
    let untouched = || db.sql("SELECT _part FROM t WHERE shop = 'b'");
    let before = untouched();
    rows(&db, "('a', 1, '2024-02-01'), ('a', 2, '2024-04-09'), ('c', 9, '2024-04-09')");
    let report = db.load("upsert t in.parquet --key shop,id");
    assert_eq!(
        db.rows(),
        "a 1 2024-02-01 | a 2 2024-04-09 | a 3 2024-04-02 | b 1 2024-03-01 | c 9 2024-04-09"
    );
    assert_eq!(
        (listed(&report["partitions_replaced"]), listed(&report["partitions_cleared"])),
        ("202402 202404".into(), "202401".into())
    );
    assert_eq!((untouched(), &report["rows_written"]), (before, &3.into()));
}

#[test]
fn a_new_table_is_ordered_by_the_key_which_is_never_null() {
    let db = Db::new();
    rows(&db, "('a', 1, '2024-01-01'), (NULL, 1, '2024-01-01')");
    db.refuses("upsert t in.parquet --key shop", &["row 2", "cannot be null"]);
    db.refuses("upsert t in.parquet --key store", &["`store`"]);
    rows(&db, "('a', 1, '2024-01-01')");
    db.load("upsert t in.parquet --key shop,id");
    assert_eq!(
        db.sql("SELECT sorting_key FROM system.tables WHERE database = currentDatabase() AND name = 't'"),
        "shop, id"
    );
    assert!(db.columns().starts_with("shop String"));
}

#[test]
fn duplicate_keys_are_refused_or_the_last_wins() {
    let db = table();
    rows(&db, "('a', 1, '2024-09-01'), ('a', 1, '2024-05-01')");
    db.refuses(
        "upsert t in.parquet --key shop,id",
        &["duplicate key", "('a',1)", "--duplicates last"],
    );

    db.input("SELECT 'x' AS shop, toInt32(number % 5 + 10) AS id, toDate32('2024-01-01') + (299999 - number) % 90 AS d FROM numbers(300000) SETTINGS output_format_parquet_row_group_size = 10000");
    assert_eq!(db.load("upsert t in.parquet --key id --duplicates last")["rows_written"], 5);
    assert_eq!(
        db.sql("SELECT id, toDayOfYear(d) FROM t WHERE shop = 'x' ORDER BY id"),
        "10 5 | 11 4 | 12 3 | 13 2 | 14 1"
    );
    assert_eq!(db.tables(), "t");
}

#[test]
fn appends_feed_views_once_and_the_other_modes_say_that_they_do_not() {
    let db = table();
    db.sql("CREATE TABLE seen (id Int32) ENGINE = MergeTree ORDER BY id;\nCREATE MATERIALIZED VIEW mv TO seen AS SELECT id FROM t");
    rows(&db, "('z', 7, '2024-01-01')");
    let report = db.load("append t in.parquet");
    assert!(
        listed(&report["warnings"]).contains("not atomic") && report["atomic"] == false,
        "{report}"
    );
    for _ in 0..2 {
        db.load("append t in.parquet --load-id once");
    }
    for command in ["upsert t in.parquet --key id", "replace t in.parquet --all --atomic"] {
        assert!(listed(&db.load(command)["warnings"]).contains(&format!("{}.mv", db.name)));
    }
    assert_eq!(db.sql("SELECT id FROM seen"), "7 | 7");
    db.load("append t in.parquet");
    assert_eq!(db.sql("SELECT count() FROM seen"), "3");
}

#[test]
fn an_engine_without_partitions_takes_only_appends() {
    let db = Db::new();
    db.sql("CREATE TABLE t (id Int32) ENGINE = Memory");
    db.input("SELECT toInt32(1) AS id");
    db.load("append t in.parquet");
    assert_eq!(db.rows(), "1");
    db.refuses("replace t in.parquet --all", &["Memory"]);
}

#[test]
fn an_append_to_views_that_the_server_never_began_can_be_run_again() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (n Int64) ENGINE = MergeTree ORDER BY n;
        CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY n AS SELECT n FROM t",
    );
    db.input("SELECT toInt64(1) AS n");
    let proxy =
        Proxy::start(&db.server, |_, statement| match statement.contains("`t` (`n`) SELECT") {
            true => Fault::Answer(429),
            false => Fault::Pass,
        });
    db.refuses(
        &format!("append t in.parquet --load-id a --retries 1 --url {}", proxy.url),
        &["429"],
    );
    db.load("append t in.parquet --load-id a");
    assert_eq!((db.rows(), db.sql("SELECT n FROM v")), ("1".into(), "1".into()));
}

#[test]
fn text_that_no_survey_would_let_in_is_refused_after_one_pass() {
    for (command, cause) in [
        ("upsert t in.csv --key id", "duplicate key"),
        ("replace t in.csv --value 2024-01 --outside error", "outside the scope"),
        ("replace t in.csv --value 2024-07", "would only delete"),
    ] {
        let db = table();
        db.file("in.csv", "shop,id,d\na,7,2024-01-01\nb,7,2024-02-01\n");
        let proxy = Proxy::start(&db.server, |_, _| Fault::Pass);
        db.refuses(&format!("{command} {}", proxy.flags()), &[cause]);
        let is_staging =
            |statement: &&String| statement.starts_with("CREATE") && statement.contains("_stage`");
        assert_eq!(proxy.seen().iter().filter(is_staging).count(), 1, "{command}");
    }
}
