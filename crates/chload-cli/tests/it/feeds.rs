//! Change feeds: versions, deletes and partial rows.

use serde_json::Value;

use crate::rig::{Db, Server, listed};

const FEED: &str = "upsert t in.csv --key id --version-column v --delete-when op=d";

/// The keys 1 to 3, each at version 5, in two partitions.
fn table(engine: &str) -> Db {
    let db = Db::new();
    db.sql(&format!(
        "CREATE TABLE t (id Int32, p Int32, v UInt32, s String) ENGINE = {engine} PARTITION BY p ORDER BY id;
        INSERT INTO t VALUES (1, 1, 5, 'a'), (2, 1, 5, 'b'), (3, 2, 5, 'c')"
    ));
    db
}

/// Writes `in.csv` from lines that are given with spaces between.
fn input(db: &Db, lines: &str) {
    db.file("in.csv", lines.replace(' ', "\n") + "\n");
}

/// The rows inserted, updated, deleted and stale.
fn counts(report: &Value) -> [u64; 4] {
    ["rows_inserted", "rows_updated", "rows_deleted", "rows_stale"]
        .map(|key| report[key].as_u64().unwrap())
}

#[test]
fn the_highest_version_wins_and_a_repeat_changes_nothing() {
    for engine in ["MergeTree", "ReplacingMergeTree(v)"] {
        for route in ["", "--atomic", "--in-place"] {
            let db = table(engine);
            input(
                &db,
                "id,p,v,s,op 1,2,7,new,u 1,1,6,old,u 2,1,4,late,u 3,,6,,d 4,1,1,d,c 4,1,1,d,c 5,,9,,d",
            );
            let command = format!("{FEED} {route}");
            assert_eq!(counts(&db.load(&format!("{command} --dry-run"))), [1, 1, 1, 4]);
            db.run(&command).fails(0, &["rows: 1 inserted, 1 updated, 1 deleted, 4 stale"]);
            let expected = "1 2 7 new | 2 1 5 b | 4 1 1 d";
            assert_eq!(db.rows(), expected);
            assert_eq!(counts(&db.load(&command)), [0, 0, 0, 7]);
            assert_eq!(db.rows(), expected);
            assert_eq!(db.leftovers(), "");
        }
    }
}

#[test]
fn the_engines_version_counts_unasked_and_its_tombstones_stay_dead() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (id Int32, v UInt32, gone UInt8) ENGINE = ReplacingMergeTree(v, gone) ORDER BY id;
        INSERT INTO t VALUES (1, 5, 0), (2, 5, 1), (3, 5, 1)",
    );
    input(&db, "id,v,gone 1,4,0 2,4,0 3,6,0");
    assert_eq!(counts(&db.load("upsert t in.csv --key id")), [1, 0, 0, 2]);
    assert_eq!(db.sql("SELECT id, v FROM t FINAL ORDER BY id"), "1 5 | 3 6");
}

#[test]
fn a_version_that_the_table_computes_from_the_input_counts_too() {
    for kind in ["MATERIALIZED", "DEFAULT"] {
        let db = Db::new();
        db.sql(&format!(
            "CREATE TABLE t (id Int32, day Date, v UInt32 {kind} toYYYYMMDD(day)) ENGINE = ReplacingMergeTree(v) ORDER BY id;
            INSERT INTO t (id, day) VALUES (1, '2024-05-01'), (2, '2024-05-01'), (3, '2024-05-01')"
        ));
        input(&db, "id,day,op 1,2024-01-01,u 2,2024-06-01,u 3,2024-06-01,d");
        for flag in ["--dry-run", ""] {
            let report = db.load(&format!("upsert t in.csv --key id --delete-when op=d {flag}"));
            assert_eq!(counts(&report), [0, 1, 1, 1]);
        }
        assert_eq!(db.sql("SELECT id, v FROM t ORDER BY id"), "1 20240501 | 2 20240601");
    }
}

#[test]
fn a_change_of_the_same_version_replaces_the_columns_that_it_lacks() {
    let db = table("ReplacingMergeTree(v)");
    db.sql("ALTER TABLE t MODIFY COLUMN s DEFAULT 'reset'");
    input(&db, "id,p,v 1,1,5");
    db.load("upsert t in.csv --key id");
    assert_eq!(db.sql("SELECT s FROM t WHERE id = 1"), "reset");
}

#[test]
fn versions_that_cannot_be_compared_are_refused() {
    let db = Db::new();
    db.sql("CREATE TABLE t (id Int32, v Float64) ENGINE = MergeTree ORDER BY id;\nINSERT INTO t VALUES (1, nan)");
    let command = "upsert t in.csv --key id --version-column v --in-place";
    input(&db, "id,v 2,1 1,nan");
    db.refuses(command, &["line 3", "NaN"]);
    input(&db, "id,v 1,1");
    db.load(command);
    assert_eq!(db.rows(), "1 1");

    let summing = table("SummingMergeTree");
    input(&summing, "id,p,v,s,op 1,1,6,x,u");
    summing.refuses(FEED, &["combines several"]);
}

#[test]
fn a_batch_of_only_deletes_needs_no_other_column_and_alters_none() {
    for policy in ["none", "add", "iceberg"] {
        let db = table("MergeTree");
        let columns = db.columns();
        let command = format!("{FEED} --schema-evolution {policy}");
        input(&db, "id,v,op 1,6,d 2,6,u");
        db.refuses(&command, &["line 3", "`p`", "--partial"]);
        input(&db, "id,v,op 1,6,d");
        db.load(&command);
        assert_eq!(db.rows(), "2 1 5 b | 3 2 5 c");
        assert_eq!(db.columns(), columns);
    }
}

#[test]
fn a_stale_delete_keeps_its_row_and_a_stale_change_revives_a_deleted_key() {
    let db = table("MergeTree");
    input(&db, "id,p,v,s,op 1,,4,,d 2,,6,,d 3,,6,,d 3,2,7,back,c");
    assert_eq!(counts(&db.load(FEED)), [0, 1, 1, 2]);
    assert_eq!(db.rows(), "1 1 5 a | 3 2 7 back");
    input(&db, "id,p,v,s,op 2,1,5,b,u");
    db.load(FEED);
    assert_eq!(db.sql("SELECT v FROM t WHERE id = 2"), "5");
}

#[test]
fn deletes_need_no_version_and_are_marked_alike_in_every_format() {
    for (file, mark) in [("in.csv", "1"), ("in.jsonl", "true"), ("in.parquet", "true")] {
        let db = table("MergeTree");
        input(&db, "id,p,v,s,gone 1,,,,True 2,1,0,x,False");
        db.file("in.jsonl", "{\"id\":1,\"gone\":true}\n{\"id\":2,\"p\":1,\"v\":0,\"s\":\"x\"}\n");
        db.input("SELECT * FROM values('id Int32, p Nullable(Int32), v Nullable(UInt32), s Nullable(String), gone Nullable(Bool)', (1, NULL, NULL, NULL, true), (2, 1, 0, 'x', NULL))");
        let report = db.load(&format!("upsert t {file} --key id --delete-when gone={mark}"));
        assert_eq!(counts(&report), [0, 1, 1, 0], "{file}");
        assert_eq!(db.rows(), "2 1 0 x | 3 2 5 c");
    }
}

#[test]
fn a_first_feed_creates_its_table_without_the_mark() {
    let db = Db::new();
    input(&db, "id,v,s,op 1,1,a,c 1,2,b,u 2,1,c,c 2,2,,d");
    assert_eq!(counts(&db.load(FEED)), [1, 0, 0, 3]);
    assert_eq!(db.rows(), "1 2 b");
}

#[test]
fn partial_rows_keep_the_other_values() {
    for engine in ["MergeTree", "ReplacingMergeTree(v)"] {
        let db = table(engine);
        db.sql("ALTER TABLE t ADD COLUMN note String DEFAULT 'none', ADD COLUMN loud String MATERIALIZED upper(s);
            ALTER TABLE t UPDATE note = 'kept' WHERE 1 SETTINGS mutations_sync = 1");
        input(&db, "id,s 1,x 3,y 9,z");
        let command = "upsert t in.csv --key id --partial";
        assert_eq!(counts(&db.load(&format!("{command} --dry-run"))), [1, 2, 0, 0]);
        let report = db.load(command);
        assert_eq!(counts(&report), [1, 2, 0, 0]);
        assert!(listed(&report["warnings"]).contains("1 new key had no values to keep"));
        assert_eq!(
            db.sql("SELECT *, loud FROM t ORDER BY id"),
            "1 1 5 x kept X | 2 1 5 b kept B | 3 2 5 y kept Y | 9 0 0 z none Z"
        );
    }
}

#[test]
fn a_partial_row_keeps_no_value_of_a_superseded_version() {
    let db = table("ReplacingMergeTree(v)");
    db.sql("SYSTEM STOP MERGES t;\nINSERT INTO t VALUES (1, 1, 4, 'superseded')");
    input(&db, "id,p 1,1");
    db.load("upsert t in.csv --key id --partial");
    assert_eq!(db.sql("SELECT v, s FROM t WHERE id = 1"), "5 a");
}

#[test]
fn partial_rows_move_between_partitions_unless_a_failure_could_lose_them() {
    let db = table("MergeTree");
    input(&db, "id,p 1,2 3,1");
    db.refuses("upsert t in.csv --key id --partial", &["back and forth", "--atomic"]);
    db.load("upsert t in.csv --key id --partial --atomic");
    input(&db, "id,p 1,3 3,2");
    db.load("upsert t in.csv --key id --partial");
    assert_eq!(db.rows(), "1 3 5 a | 2 1 5 b | 3 2 5 c");
}

#[test]
fn bad_changes_are_refused_by_file_and_row() {
    let db = table("MergeTree");
    input(&db, "id,p,v,s,op 1,1,6,x,u 2,1,,y,u");
    db.refuses(FEED, &["in.csv, line 3", "`v`"]);
    input(&db, "id,p,v,s,op 1,1,6,x,u 2,,,,d");
    db.refuses(FEED, &["in.csv, line 3", "`v`"]);
    input(&db, "id,p,v,s,op 1,1,6,x,u 2,1,6,y,u 1,1,9,z,u 1,1,6,other,u");
    for flags in ["", "--dry-run"] {
        db.refuses(&format!("{FEED} {flags}"), &["in.csv, line 5", "in.csv, line 2", "differ"]);
    }
    db.refuses("upsert t in.csv --key id --version-column s --delete-when op=d", &["a number"]);
    db.refuses("upsert t in.csv --key id --version-column w --delete-when op=d", &["`w`"]);
    db.refuses("upsert t in.csv --key id --delete-when kind=d", &["`kind`"]);

    input(&db, "id,p,v,s,op 1,1,6,x,u 1,1,6,y,u");
    db.load(&format!("{FEED} --duplicates last"));
    assert_eq!(db.sql("SELECT s FROM t WHERE id = 1"), "y");
}

#[test]
fn an_empty_feed_changes_nothing() {
    let db = table("MergeTree");
    input(&db, "id,p,v,s,op");
    db.file("none.jsonl", "");
    db.file("none.json", "[]");
    let before = db.state();
    for file in ["in.csv", "none.jsonl", "none.json"] {
        assert_eq!(counts(&db.load(&FEED.replace("in.csv", file))), [0; 4], "{file}");
    }
    assert_eq!(db.state(), before);
}

#[test]
fn a_job_applies_a_feed() {
    let db = table("MergeTree");
    input(&db, "id,v,op 1,6,u 2,6,d");
    db.file(
        "job.toml",
        "[[table]]\nname = 't'\ninput = 'in.csv'\nmode = 'upsert'\nkey = ['id']\n\
        version_column = 'v'\ndelete_when = { op = 'd' }\npartial = true",
    );
    db.load("run job.toml");
    assert_eq!(db.rows(), "1 1 6 a | 3 2 5 c");
}

#[test]
fn a_feed_reaches_every_shard() {
    let db = Db::on_shards(&Server::two_shards());
    let second = &db.second_shard.as_ref().unwrap().url;
    let shards = format!("--shard-url 2={second}");
    input(&db, "id,v,s,op 1,5,a,c 2,5,b,c 3,5,c,c 4,5,d,c");
    db.load(&format!("{FEED} {shards} --cluster two --shard-by id"));
    input(&db, "id,v,s,op 1,4,late,u 2,6,new,u 3,6,,d 5,1,e,c");
    assert_eq!(counts(&db.load(&format!("{FEED} {shards} --dry-run"))), [1, 1, 1, 1]);
    assert_eq!(counts(&db.load(&format!("{FEED} {shards}"))), [1, 1, 1, 1]);
    input(&db, "id,v 1,7 4,7");
    db.load(&format!("upsert t in.csv --key id --partial {shards}"));
    input(&db, "id,v,s,op 2,7,,d 5,2,f,u");
    db.load(&format!("{FEED} {shards} --in-place"));
    assert_eq!(db.rows(), "1 7 a | 4 7 d | 5 2 f");
    assert_eq!(db.leftovers(), "");
}
