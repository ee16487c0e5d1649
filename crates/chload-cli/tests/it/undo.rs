//! `--keep-old` and `undo`.

use std::time::Duration;

use crate::rig::{Db, Fault, Proxy, When, listed};
use crate::sweep::three_months;

const WINDOW: &str = "replace t in.parquet --from 2024-01-15 --to 2024-03 --keep-old 3d";

fn kept(db: &Db) -> usize {
    db.tables().matches("_chload_kept_").count()
}

#[test]
fn every_change_can_be_undone() {
    for command in [
        "replace t in.parquet --from 2024-01-15 --to 2024-03",
        "replace t in.parquet --from 2024-01-15 --to 2024-03 --in-place",
        "replace t in.parquet --all --atomic",
        "replace t in.parquet --all --in-place",
        "upsert t in.parquet --key id",
        "upsert t in.parquet --key id --in-place --version-column n",
        "delete t --from 2024-01-15 --to 2024-02",
        "delete t --all",
    ] {
        let db = three_months(Db::new());
        let old = db.rows();
        let write = db.load(&format!("{command} --keep-old 3d"));
        db.sql("OPTIMIZE TABLE t FINAL");
        let new = db.rows();
        let plan = db.load("undo t --dry-run");
        assert_eq!(db.rows(), new);
        let report = db.load("undo t");
        assert_eq!(db.rows(), old, "{command}");
        assert_eq!(report["undoes"], write["id"]);
        assert_eq!(listed(&report["warnings"]), "");
        for key in
            ["undoes", "rows_written", "rows_replaced", "partitions_replaced", "partitions_cleared"]
        {
            assert_eq!(plan[key], report[key], "{key} of {command}");
        }
        db.refuses("undo t", &["no write to undo"]);
    }
}

#[test]
fn repeating_it_goes_further_back_unless_it_names_its_write() {
    let db = three_months(Db::new());
    let mut states = vec![db.rows()];
    let mut ids = Vec::new();
    for command in [WINDOW, "delete t --value 2024-01-01 --keep-old 3d --no-history"] {
        ids.push(db.load(command)["id"].as_str().unwrap().to_owned());
        states.push(db.rows());
    }
    db.refuses(&format!("undo t --load {}", ids[0]), &["202401", "later writes"]);
    db.refuses("undo t --load 0123", &["no write 0123"]);
    for is_repeated in [false, true] {
        assert_eq!(db.load(&format!("undo t --load {}", ids[1]))["skipped"], is_repeated);
        assert_eq!(db.rows(), states[1]);
    }
    db.load("undo t");
    assert_eq!(db.rows(), states[0]);
    assert_eq!(db.load("history t")[2]["undone"], true);
}

#[test]
fn it_refuses_to_lose_what_was_written_since() {
    for change in [
        "INSERT INTO t VALUES (9, '2024-02-09', 9)",
        "ALTER TABLE t UPDATE n = 9 WHERE id = 1 SETTINGS mutations_sync = 1",
        "DELETE FROM t WHERE id = 1",
        "ALTER TABLE t ADD COLUMN s String;\nALTER TABLE t UPDATE s = 'x' WHERE id = 1 SETTINGS mutations_sync = 1",
    ] {
        let db = three_months(Db::new());
        db.load(WINDOW);
        db.sql(change);
        let partition = if change.starts_with("INSERT") { "202402" } else { "202401" };
        db.refuses("undo t", &[&format!("partitions {partition} of"), "_before"]);
    }

    let db = three_months(Db::new());
    let id = db.load(WINDOW)["id"].as_str().unwrap().to_owned();
    db.file("later.csv", "id,d,n\n9,2024-09-09,9\n");
    db.load("append t later.csv");
    db.refuses("undo t", &["append", "kept no old rows", "--load"]);
    let undo = format!("undo t --load {id}");
    let proxy =
        Proxy::intruding(&db, "_stage` REPLACE", "INSERT INTO t VALUES (8, '2024-01-08', 8)");
    db.run(&format!("{undo} {}", proxy.flags())).fails(1, &["202401"]);
    db.sql("DELETE FROM t WHERE id = 8");
    db.load(&undo);
    assert_eq!(db.sql("SELECT id, n FROM t ORDER BY id"), "1 0 | 2 0 | 3 0 | 4 0 | 9 9");
}

#[test]
fn it_copes_with_changed_columns_and_says_what_stays_lost() {
    let db = three_months(Db::new());
    db.load(WINDOW);
    db.sql("ALTER TABLE t ADD COLUMN s String DEFAULT 'new', ADD COLUMN at DateTime DEFAULT now()");
    assert!(listed(&db.load("undo t")["warnings"]).contains("`s`, `at` are newer"));
    assert_eq!(db.sql("SELECT count(), sum(n), min(s) FROM t"), "4 0 new");

    for route in ["", "--in-place"] {
        let db = three_months(Db::new());
        db.sql("ALTER TABLE t ADD COLUMN note String DEFAULT 'old'");
        let evolving = "--key id --schema-evolution add --rename note=remark --keep-old 1h";
        db.load(&format!("upsert t wider.parquet {evolving} {route}"));
        db.load("undo t");
        assert_eq!(db.sql("SELECT count(), sum(n), count(s), min(remark) FROM t"), "4 0 0 old");
    }

    let db = three_months(Db::new());
    db.file("in.csv", "id,d\n1,2024-01-01\n");
    db.load("replace t in.csv --all --schema-evolution iceberg --keep-old 1h");
    assert!(listed(&db.load("undo t")["warnings"]).contains("`n` were dropped"));
    assert_eq!(db.sql("SELECT count() FROM t"), "4");

    db.load("replace new in.csv --all --keep-old 1h");
    assert!(listed(&db.load("undo new")["warnings"]).contains("created the table"));
    assert_eq!(db.sql("SELECT count() FROM new"), "0");
}

#[test]
fn views_come_back_with_their_history_though_merges_have_folded_them() {
    let db = three_months(Db::new());
    db.sql(
        "CREATE MATERIALIZED VIEW v ENGINE = AggregatingMergeTree ORDER BY day AS \
            SELECT d AS day, sumState(id / 7) AS total, uniqState(id) AS ids FROM t GROUP BY day;
        INSERT INTO t VALUES (5, '2020-01-01', 0), (6, '2024-01-01', 0);
        INSERT INTO t VALUES (7, '2024-01-01', 0);
        ALTER TABLE t DROP PARTITION 202001",
    );
    let view = || {
        db.sql("SELECT day, round(sumMerge(total), 6), uniqMerge(ids) FROM v GROUP BY day ORDER BY day")
    };
    let old = view();
    for policy in ["refresh", "rebuild"] {
        db.load(&format!("{WINDOW} --views {policy}"));
        assert_ne!(view(), old);
        db.sql("OPTIMIZE TABLE v FINAL");
        assert_eq!(db.load("undo t")["views"][0]["table"], format!("{}.v", db.name));
        assert_eq!(view(), old);
    }
}

#[test]
fn a_write_that_died_half_way_is_undone() {
    let mut db = three_months(Db::new());
    let old = db.rows();
    db.kill_at(
        "delete t --from 2024-01-15 --to 2024-02 --keep-old 1h",
        "`t` REPLACE PARTITION",
        When::Before,
    );
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), "1 | 4");
    db.shorten_lease(1);
    db.load("undo t");
    assert_eq!(db.rows(), old);
}

#[test]
fn old_rows_go_when_their_time_has_come_and_a_refused_write_keeps_none() {
    let db = three_months(Db::new());
    db.refuses(&format!("{WINDOW} --max-shrink 0%"), &["fewer"]);
    db.refuses("delete t --all --keep-old 91d", &["at most 90 days"]);
    db.load(WINDOW);
    for ending in ["clean --pin-database", "append other in.parquet --no-history"] {
        db.load("upsert t in.parquet --key id --keep-old 0s");
        std::thread::sleep(Duration::from_millis(1100));
        db.load(ending);
        assert_eq!(kept(&db), 2);
        db.refuses("undo t", &["expired"]);
    }
}

#[test]
fn a_link_that_comes_late_does_not_spoil_the_old_rows() {
    let db = three_months(Db::new());
    let old = db.rows();
    let proxy = Proxy::once(&db.server, "_before` REPLACE", || Fault::Late(1000));
    db.load(&format!("{WINDOW} {}", proxy.flags()));
    proxy.deliver_late();
    db.load("undo t");
    assert_eq!(db.rows(), old);
}

#[test]
fn the_least_difference_is_undone_and_a_later_one_is_not_lost() {
    for (column, engine, [old, new, later]) in [
        ("Float64", "ReplacingMergeTree ORDER BY id", ["1234567.89", "1234567.91", "1234567.85"]),
        ("Float64", "SummingMergeTree ORDER BY id", ["20000000.25", "20000000.75", "9"]),
        ("String TTL d + INTERVAL 50 YEAR", "MergeTree ORDER BY id", ["'a'", "'b'", "'c'"]),
        (
            "Nullable(String)",
            "MergeTree ORDER BY id TTL d + INTERVAL 1 DAY DELETE WHERE x = 'tmp'",
            ["NULL", "'b'", "NULL"],
        ),
    ] {
        let db = Db::new();
        db.sql(&format!(
            "CREATE TABLE t (id Int32, d Date, x {column}) ENGINE = {engine};
            INSERT INTO t VALUES (1, '2024-01-01', {old})"
        ));
        let rows = db.rows();
        let query = format!("SELECT 1 AS id, toDate('2024-01-01') AS d, {new} AS x");
        let replace = format!("replace t --all --query \"{query}\" --keep-old 1d");
        db.load(&replace);
        db.load("undo t");
        assert_eq!(db.rows(), rows, "{column}");

        db.load(&replace);
        db.sql(&format!("ALTER TABLE t UPDATE x = {later} WHERE 1 SETTINGS mutations_sync = 1"));
        if later != old {
            db.refuses("undo t", &["have changed"]);
        }
    }
}

#[test]
fn a_state_comes_back_though_its_result_was_the_same() {
    let db = three_months(Db::new());
    db.sql(
        "TRUNCATE t;
        CREATE MATERIALIZED VIEW v ENGINE = AggregatingMergeTree ORDER BY day AS \
            SELECT d AS day, uniqExactState(id) AS ids FROM t GROUP BY day;
        INSERT INTO t VALUES (1, '2024-01-01', 0), (1, '2024-01-02', 0)",
    );
    db.file("in.csv", "id,d,n\n2,2024-01-02,0\n");
    db.load("replace t in.csv --value 2024-01-02 --views refresh --keep-old 1d");
    db.load("undo t");
    assert_eq!(db.sql("SELECT uniqExactMerge(ids) FROM v"), "1");
}
