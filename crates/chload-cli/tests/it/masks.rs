//! A small change to a large partition links it and masks the old rows, where that is better than a copy.

use crate::rig::{Db, Fault, Proxy};

const ROWS: u64 = 150_000;

/// One month, with 5,000 rows a day.
fn table(more_columns: &str, engine: &str) -> Db {
    let db = Db::new();
    db.sql(&format!(
        "CREATE TABLE t (id UInt64, d Date, n UInt64{more_columns}) ENGINE = {engine} PARTITION BY toYYYYMM(d) ORDER BY id;
        INSERT INTO t (id, d, n) SELECT number, toDate('2024-01-01') + number % 30, 0 FROM numbers({ROWS})"
    ));
    db
}

/// Gives every tenth of the first ids the value `n`.
fn change(db: &Db, keys: u64, n: u64) {
    db.input(&format!(
        "SELECT number * 10 AS id, toDate32('2024-01-01') + id % 30 AS d, {n} AS n FROM numbers({keys})"
    ));
}

/// Runs a command, and says whether it copied the target's rows.
fn copies(db: &Db, command: &str) -> bool {
    let proxy = Proxy::start(&db.server, |_, _| Fault::Pass);
    db.load(&format!("{command} {}", proxy.flags()));
    assert_eq!(db.leftovers(), "");
    let is_carry = |statement: &String| {
        statement.starts_with("INSERT") && statement.contains("`t` WHERE _partition_id")
    };
    proxy.seen().iter().any(is_carry)
}

fn totals(db: &Db) -> String {
    db.sql("SELECT count(), uniqExact(id), sum(n) FROM t")
}

#[test]
fn upserts_and_unaligned_windows_mask() {
    let db = table("", "MergeTree");
    for round in 1..=3 {
        change(&db, 100, round);
        assert!(!copies(&db, "upsert t in.parquet --key id"));
        assert_eq!(totals(&db), format!("{ROWS} {ROWS} {}", 100 * round));
    }
    assert!(!copies(&db, "upsert t in.parquet --key id --atomic"));
    assert_eq!(totals(&db), format!("{ROWS} {ROWS} 300"));

    db.file("day.csv", "id,d,n\n1,2024-01-02,7\n");
    assert!(!copies(&db, "replace t day.csv --value 2024-01-02"));
    assert_eq!(totals(&db), "145001 145001 307");
    db.sql("OPTIMIZE TABLE t FINAL");
    assert_eq!(totals(&db), "145001 145001 307");
}

#[test]
fn masked_rows_are_bounded_by_a_copy() {
    let db = table("", "MergeTree");
    db.sql("ALTER TABLE t MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1");
    let mut copied = Vec::new();
    for round in 1..=3 {
        change(&db, 15_000, round);
        copied.push(copies(&db, "upsert t in.parquet --key id"));
    }
    assert_eq!(copied, [false, false, true]);
    assert_eq!(totals(&db), format!("{ROWS} {ROWS} 45000"));
    let stored = "SELECT sum(rows) FROM system.parts WHERE database = currentDatabase() AND table = 't' AND active";
    assert_eq!(db.sql(stored), ROWS.to_string());
}

#[test]
fn projections_summing_engines_and_schema_changes_are_copied() {
    let projected = table(", PROJECTION p (SELECT d, sum(n) GROUP BY d)", "MergeTree");
    for db in [projected, table(", k UInt8 DEFAULT 1", "SummingMergeTree")] {
        change(&db, 100, 1);
        assert!(copies(&db, "upsert t in.parquet --key id"));
        assert_eq!(db.sql("SELECT sum(n) FROM t"), "100");
    }
    let db = table("", "MergeTree");
    db.file("in.csv", "id,d,n,s\n1,2024-01-02,7,x\n");
    assert!(copies(&db, "upsert t in.csv --key id --schema-evolution add"));
    assert_eq!(totals(&db), format!("{ROWS} {ROWS} 7"));
}

#[test]
fn a_masked_row_of_a_replacing_table_never_wins() {
    for engine in ["ReplacingMergeTree", "ReplacingMergeTree(d)"] {
        let db = table("", engine);
        for round in 1..=2 {
            change(&db, 100, round);
            assert!(!copies(&db, "upsert t in.parquet --key id"));
        }
        assert_eq!(db.sql("SELECT count(), sum(n) FROM t FINAL"), format!("{ROWS} 200"));
        db.sql("OPTIMIZE TABLE t FINAL");
        assert_eq!(totals(&db), format!("{ROWS} {ROWS} 200"));
    }
}

#[test]
fn other_clients_are_guarded_against_as_in_a_copy() {
    let upsert = "upsert t in.parquet --key id";
    let insert = "INSERT INTO t VALUES (999999, '2024-01-01', 1000)";
    let update = "ALTER TABLE t UPDATE n = 1000 WHERE id = 1 SETTINGS mutations_sync = 1";
    for (moment, change_by_other) in
        [("_links` REPLACE", insert), ("DELETE FROM", insert), ("DELETE FROM", update)]
    {
        let db = table("", "MergeTree");
        change(&db, 100, 1);
        let proxy = Proxy::intruding(&db, moment, change_by_other);
        db.run(&format!("{upsert} {}", proxy.flags())).fails(1, &["another"]);
        assert_eq!(db.sql("SELECT sum(n) FROM t"), "1000");
    }
    let db = table("", "MergeTree");
    change(&db, 100, 1);
    let proxy = Proxy::intruding(&db, "`t` REPLACE PARTITION", insert);
    db.run(&format!("{upsert} {}", proxy.flags())).fails(3, &["202401"]);
}
