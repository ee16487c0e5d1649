//! A reload with a rollup, its history and its undo, on replicas.

use super::{Setup, contents, create_table, input};
use crate::rig::{Cluster, Database, Db, listed};

in_every_setup!(a_reload_is_refreshed_recorded_and_undone_from_either_replica);

fn daily(db: &Db) -> String {
    for server in db.servers() {
        db.catch_up(server, "daily");
    }
    db.agreed("SELECT d, sum(rows) FROM daily GROUP BY d ORDER BY d")
}

fn a_reload_is_refreshed_recorded_and_undone_from_either_replica(db: Setup) {
    create_table(&db);
    db.replicate("daily", "d Date32, rows UInt64", "PARTITION BY toYYYYMM(d) ORDER BY d");
    db.define("CREATE MATERIALIZED VIEW v TO daily AS SELECT d, count() AS rows FROM t GROUP BY d");
    db.sql("INSERT INTO daily SELECT d, 1 FROM t");
    let old = daily(&db);

    let safely = "--views refresh --keep-old 1h";
    let query =
        "--query \"SELECT 7 + number AS id, toDate('2024-01-21') AS d, 1 AS n FROM numbers(2)\"";
    let reload =
        format!("replace t {query} --where \"d > '2024-01-15'\" --assert \"n = 1\" {safely}");
    assert_eq!(listed(&db.load(&db.by(0, &reload))["warnings"]), "");
    input(&db, "in.csv", "8,2024-01-22,2");
    db.load(&db.by(1, &format!("upsert t in.csv --key id --in-place {safely}")));
    db.load(&db.by(0, &format!("delete t --on id --value 1 {safely}")));
    assert_eq!(contents(&db), "7:1 8:2");
    assert_eq!(daily(&db), "2024-01-21 1 | 2024-01-22 1");

    assert_eq!(db.load(&db.by(1, "history t")).as_array().unwrap().len(), 3);
    for client in [1, 0, 1] {
        db.load(&db.by(client, "undo t"));
    }
    assert_eq!(contents(&db), "1:0 2:0 3:0");
    assert_eq!(daily(&db), old);
    assert_eq!(db.leftovers(), "");
}

#[test]
fn a_rollup_that_each_replica_has_for_itself_is_refused() {
    let db = Cluster::shared().db(Database::Ordinary);
    create_table(&db);
    db.define("CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY d AS SELECT * FROM t");
    db.refuses("delete t --all --views refresh", &["each replica has"]);
}
