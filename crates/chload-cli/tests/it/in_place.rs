//! `--in-place`: a replace or an upsert beside other writers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::rig::{Db, Fault, Proxy, When, listed};
use crate::sweep::three_months;

const COMMANDS: [&str; 7] = [
    "replace t in.parquet --all",
    "replace t in.parquet --from 2024-01-15 --to 2024-03",
    "replace t in.parquet --present",
    "replace t in.parquet --present --on id",
    "replace t wider.parquet --value 2024-01-21 --value 2024-03 --schema-evolution add",
    "upsert t in.parquet --key id",
    "upsert t wider.parquet --key id,d --schema-evolution add",
];

#[test]
fn it_leaves_the_rows_that_a_swap_leaves_and_says_that_it_was_not_atomic() {
    for command in COMMANDS {
        let swapped = three_months(Db::new());
        let expected = swapped.load(command);
        let db = three_months(Db::new());
        let report = db.load(&format!("{command} --in-place"));
        assert_eq!(db.rows(), swapped.rows(), "{command}");
        for key in ["rows_written", "rows_updated", "partitions_replaced", "partitions_cleared"] {
            assert_eq!(report[key], expected[key], "{key} of {command}");
        }
        assert_eq!(report["atomic"], false);
        assert_eq!(report["in_place"], true);

        let again = db.run(&format!("{command} --in-place"));
        again.fails(0, &["in place, so not atomic"]);
        assert_eq!(db.rows(), swapped.rows(), "{command}");
        assert_eq!(db.leftovers(), "");
    }
}

#[test]
fn an_insert_before_every_request_is_kept() {
    for command in [COMMANDS[1], COMMANDS[5]] {
        let db = three_months(Db::new());
        let server = db.server.clone();
        let name = db.name.clone();
        let inserted = Arc::new(AtomicUsize::new(0));
        let counter = inserted.clone();
        let proxy = Proxy::start(&db.server, move |number, _| {
            let insert = format!("INSERT INTO t VALUES ({}, '2024-01-02', 9)", 100 + number);
            server.query(&name, &insert).unwrap();
            counter.fetch_add(1, Ordering::SeqCst);
            Fault::Pass
        });
        let report = db.load(&format!("{command} --in-place {}", proxy.flags()));
        assert_eq!(listed(&report["warnings"]), "");
        let expected = inserted.load(Ordering::SeqCst).to_string();
        assert_eq!(db.sql("SELECT count() FROM t WHERE n = 9"), expected);
        assert_eq!(db.sql("SELECT id, n FROM t WHERE id < 4 ORDER BY id"), "1 0 | 2 1 | 3 1");
    }
}

#[test]
fn a_rerun_converges_after_a_death_between_the_delete_and_the_attach() {
    let mut db = three_months(Db::new());
    let upsert = "upsert t in.parquet --key id --in-place";
    db.kill_at(upsert, "ATTACH PARTITION", When::Before);
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), "1 | 4");
    db.shorten_lease(1);
    db.load(upsert);
    assert_eq!(db.sql("SELECT id, n FROM t ORDER BY id"), "1 0 | 2 1 | 3 1 | 4 0");
}

#[test]
fn bad_input_and_options_that_contradict_it_change_nothing() {
    let db = three_months(Db::new());
    db.file("bad.csv", "id,d,n\n2,2024-01-21,1\n3,2024-01-22,x\n");
    db.refuses("upsert t bad.csv --key id --in-place", &["line 3"]);
    db.refuses("upsert t in.parquet --key id --in-place --atomic", &["either"]);
    db.refuses("upsert t in.parquet --key id --in-place --partial", &["--partial"]);
}

#[test]
fn more_keys_than_one_statement_holds_are_replaced() {
    let db = Db::new();
    db.sql("CREATE TABLE t ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id AS SELECT number AS id, toString(number) AS s, 0 AS n FROM numbers(40000)");
    db.input("SELECT number + 5000 AS id, toString(id) AS s, 1 AS n FROM numbers(36000)");
    let report = db.load("upsert t in.parquet --key s --in-place");
    assert_eq!(report["rows_updated"], 35000);
    assert_eq!(db.sql("SELECT count(), uniqExact(id), sum(n) FROM t"), "41000 41000 36000");
}

#[test]
fn a_table_with_a_projection_or_a_folding_engine_takes_it() {
    for rest in [
        ", PROJECTION p (SELECT n, count() GROUP BY n)) ENGINE = MergeTree",
        ") ENGINE = SummingMergeTree",
        ") ENGINE = ReplacingMergeTree",
    ] {
        let db = Db::new();
        db.sql(&format!(
            "CREATE TABLE t (id Int32, n Int32{rest} ORDER BY id;\nINSERT INTO t VALUES (1, 5), (2, 5)"
        ));
        db.file("in.csv", "id,n\n2,7\n");
        db.load("upsert t in.csv --key id --in-place");
        assert_eq!(db.sql("SELECT n, count() FROM t GROUP BY n ORDER BY n"), "5 1 | 7 1");
        db.sql("OPTIMIZE TABLE t FINAL");
        assert_eq!(db.rows(), "1 5 | 2 7");
    }
}
