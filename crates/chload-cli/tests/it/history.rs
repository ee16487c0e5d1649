//! The record that each change leaves.

use crate::rig::{Db, Fault, Proxy, listed};
use crate::sweep::three_months;

#[test]
fn each_change_leaves_one_record_and_a_refusal_or_a_skip_none() {
    let db = three_months(Db::new());
    assert_eq!(db.run("history t").ok(), "no writes are on record\n");
    let replace = db.load("replace t in.parquet --from 2024-01-15 --to 2024-03");
    for _ in 0..2 {
        db.load("append t in.parquet --load-id a");
    }
    db.load("append other in.parquet");
    db.load("upsert t in.parquet --key id --no-history");
    db.load("upsert t in.parquet --key id --dry-run");
    db.refuses("append t wider.parquet", &[]);
    db.load("delete t --value 2024-03");

    let history = db.load("history t");
    let modes: Vec<_> = history.as_array().unwrap().iter().map(|entry| &entry["mode"]).collect();
    assert_eq!(modes, ["delete", "append", "replace"]);
    let entry = &history[2];
    for key in ["id", "table", "rows_written", "rows_replaced"] {
        assert_eq!(entry[key], replace[key]);
    }
    assert_eq!(entry["user"], db.server.user);
    assert_eq!(entry["scope"], "from 2024-01-15 to 2024-03");
    assert_eq!(listed(&entry["inputs"]), "in.parquet");
    let time = entry["time"].as_str().unwrap();
    assert_eq!(
        db.sql(&format!("SELECT now() - parseDateTimeBestEffort('{time}') BETWEEN 0 AND 600")),
        "1"
    );
    assert!(db.run("history t").ok().ends_with("2 rows in place of 3; read in.parquet\n"));
    assert_eq!(db.load("history --pin-database").as_array().unwrap().len(), 4);
}

#[test]
fn a_record_that_cannot_be_written_is_a_warning_and_a_partial_write_has_one() {
    let db = three_months(Db::new());
    let proxy =
        Proxy::once(&db.server, "_ledger` (target, kind, key, value, load)", || Fault::Answer(403));
    let report = db.load(&format!("append t in.parquet {}", proxy.flags()));
    assert!(listed(&report["warnings"]).contains("the history lacks this append"));

    let proxy = Proxy::once(&db.server, "ATTACH PARTITION", || Fault::Answer(403));
    db.run(&format!("upsert t in.parquet --key id --in-place {}", proxy.flags())).fails(3, &[]);
    assert!(db.run("history t").ok().contains("failed half-way"));
}

#[test]
fn every_statement_has_the_id_in_its_query_id() {
    let db = Db::new();
    let report = db.load("append t --query \"SELECT queryID() AS query\"");
    assert!(db.rows().starts_with(&format!("chload-{}-", report["id"].as_str().unwrap())));
}

#[test]
fn old_records_expire_also_in_a_ledger_of_format_1_whose_load_ids_stay() {
    let db = Db::new();
    db.sql(include_str!("released/format_1.sql"));
    db.file("first.csv", "part,n\n1,10\n2,20\n");
    db.load("append t first.csv");
    db.sql(
        "INSERT INTO _chload_ledger SELECT * REPLACE (at - INTERVAL 91 DAY AS at, 'old' AS key) FROM _chload_ledger WHERE kind = 'history';
        OPTIMIZE TABLE _chload_ledger FINAL",
    );
    assert_eq!(db.sql("SELECT count() FROM _chload_ledger WHERE kind = 'history'"), "1");
    assert_eq!(db.load("append t first.csv --load-id first")["skipped"], true);
}
