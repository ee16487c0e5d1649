//! Replacing windows, values and whole tables.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::rig::{Db, Engine, Fault, Proxy, eventually, listed};

/// A table `t` of dates and numbers with this partition key, holding 1 and 2 January and 1 February.
fn table(key: &str) -> Db {
    let db = Db::new();
    db.sql(&format!(
        "CREATE TABLE t (d Date32, n Int32) ENGINE = MergeTree PARTITION BY {key} ORDER BY d;
        INSERT INTO t VALUES ('2024-01-01', 1), ('2024-01-02', 2), ('2024-02-01', 3)"
    ));
    db
}

fn days(db: &Db, rows: &str) {
    db.input(&format!("SELECT * FROM values('d Date32, n Int32', {rows})"));
}

#[test]
fn empty_day_inside_a_window_is_cleared() {
    let db = table("toYYYYMMDD(d)");
    days(&db, "('2024-01-01', 10)");
    let report = db.load("replace t in.parquet --from 2024-01-01 --to 2024-01-02");
    assert_eq!(db.rows(), "2024-01-01 10 | 2024-02-01 3");
    assert_eq!(listed(&report["partitions_replaced"]), "20240101");
    assert_eq!(listed(&report["partitions_cleared"]), "20240102");
    assert_eq!(db.tables(), "t");
}

#[test]
fn a_day_is_replaced_inside_a_month_and_inside_no_partition() {
    for key in ["toYYYYMM(d)", "toStartOfYear(d)", "tuple()", "toMonday(d)", "(toYear(d), n % 2)"] {
        let db = table(key);
        days(&db, "('2024-01-02', 21)");
        db.load("replace t in.parquet --on d --from 2024-01-02 --until 2024-01-03");
        assert_eq!(db.rows(), "2024-01-01 1 | 2024-01-02 21 | 2024-02-01 3", "{key}");
    }
}

#[test]
fn each_kind_of_scope_replaces_its_rows() {
    for (scope, rows) in [
        ("--all", "2024-01-02 2"),
        ("--present", "2024-01-02 2 | 2024-02-01 3"),
        ("--present --on n", "2024-01-01 1 | 2024-01-02 2 | 2024-02-01 3"),
        ("--value 2024-01-02 --value 2024-02", "2024-01-01 1 | 2024-01-02 2"),
        ("--from 2024 --to 2024-01", "2024-01-02 2 | 2024-02-01 3"),
        ("--on n --from 2 --to 99999999999999", "2024-01-01 1 | 2024-01-02 2"),
        ("--on n --from -5 --until 3", "2024-01-02 2 | 2024-02-01 3"),
        ("--on n --value 2 --value 3", "2024-01-01 1 | 2024-01-02 2"),
    ] {
        let db = table("toYYYYMM(d)");
        days(&db, "('2024-01-02', 2)");
        db.load(&format!("replace t in.parquet {scope}"));
        assert_eq!(db.rows(), rows, "{scope}");
    }
}

#[test]
fn rows_outside_the_scope_are_counted_or_refused() {
    let db = table("d");
    days(&db, "('2024-01-01', 10), ('2024-02-01', 30)");
    db.refuses(
        "replace t in.parquet --value 2024-01-01 --outside error",
        &["in.parquet, row 2, column `d`", "2024-02-01 is outside"],
    );
    let report = db.load("replace t in.parquet --value 2024-01-01");
    assert_eq!((&report["rows_written"], &report["rows_outside"]), (&1.into(), &1.into()));
    assert!(listed(&report["warnings"]).contains("1 row outside"));
    assert_eq!(db.rows(), "2024-01-01 10 | 2024-01-02 2 | 2024-02-01 3");
}

#[test]
fn a_replace_with_no_row_in_scope_needs_allow_empty() {
    let db = table("d");
    days(&db, "('2030-01-01', 1)");
    db.refuses("replace t in.parquet --from 2024-01 --to 2024-01", &["--allow-empty"]);
    db.load("replace t in.parquet --from 2024-01 --to 2024-01 --allow-empty");
    assert_eq!(db.rows(), "2024-02-01 3");
}

#[test]
fn a_forgotten_or_senseless_scope_changes_nothing() {
    let db = table("d");
    days(&db, "('2024-01-01', 1)");
    for arguments in [
        "",
        "--from 2024",
        "--to 2024",
        "--all --present",
        "--all --to 2024",
        "--from 1 --to 2 --until 3",
    ] {
        db.run(&format!("replace t in.parquet {arguments}")).fails(2, &[]);
    }
    db.run("delete t").fails(2, &[]);
    db.refuses("replace t in.parquet --from 2024-02 --to 2024-01", &["is empty"]);
    db.refuses("replace t in.parquet --from 01/02/2024 --to 2024", &["is not a period"]);
    db.refuses("replace t in.parquet --from 2024-01-01T05 --to 2024", &["cuts through a day"]);
    db.refuses("replace t in.parquet --on dd --value 1", &["did you mean `d`"]);
    db.refuses("replace t in.parquet --on n --value 5000000000", &["does not fit Int32"]);
}

#[test]
fn text_values_are_bound_and_nulls_survive() {
    let db = Db::new();
    db.sql(
        r"CREATE TABLE t (s Nullable(String), n Int32) ENGINE = MergeTree ORDER BY n;
        INSERT INTO t VALUES (NULL, 1), ('it\'s\\;--', 2), ('z', 3)",
    );
    db.input(r"SELECT * FROM values('s Nullable(String), n Int32', ('it\'s\\;--', 20), ('z', 30), (NULL, 40))");
    let report = db.load(r"replace t in.parquet --on s --value it's\;--");
    assert_eq!(db.sql("SELECT n FROM t ORDER BY n"), "1 | 3 | 20");
    assert_eq!(report["rows_outside"], 2);
    db.load("replace t in.parquet --on s --from y --to z");
    assert_eq!(db.sql("SELECT n FROM t ORDER BY n"), "1 | 20 | 30");
    db.refuses(
        "replace t in.parquet --on s --value z --outside error",
        &["2 rows outside the scope"],
    );
    for _ in 0..2 {
        db.load("replace t in.parquet --on s --present");
    }
    assert_eq!(db.sql("SELECT n FROM t ORDER BY n"), "20 | 30 | 40");
}

#[test]
fn a_scope_may_be_on_a_column_that_the_table_computes() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (at DateTime('UTC'), day Date MATERIALIZED toDate(at)) ENGINE = MergeTree PARTITION BY day ORDER BY at;
        INSERT INTO t VALUES ('2024-01-01 10:00:00'), ('2024-01-02 10:00:00')",
    );
    db.input("SELECT toDateTime64('2024-01-01 23:00:00', 3, 'UTC') + number * 3600 AS at FROM numbers(2)");
    assert_eq!(db.load("replace t in.parquet --value 2024-01-02 --dry-run")["rows_outside"], 1);
    assert_eq!(db.load("replace t in.parquet --value 2024-01-02")["rows_outside"], 1);
    assert_eq!(db.rows(), "2024-01-01 10:00:00 | 2024-01-02 00:00:00");
}

#[test]
fn rows_that_a_clamping_key_misplaces_survive() {
    for scope in ["--from 1970-01 --to 1970-01", "--present"] {
        let db = Db::new();
        db.sql(
            "CREATE TABLE t (d Date32, n Int32) ENGINE = MergeTree PARTITION BY toStartOfMonth(d) ORDER BY d;
            INSERT INTO t VALUES ('1960-05-05', 1), ('1970-01-01', 2)",
        );
        days(&db, "('1970-01-09', 3)");
        db.load(&format!("replace t in.parquet {scope}"));
        assert_eq!(db.rows(), "1960-05-05 1 | 1970-01-09 3");
    }
}

#[test]
fn rows_that_a_wrapping_key_misplaces_are_found() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (at DateTime64(3, 'UTC')) ENGINE = MergeTree PARTITION BY toDate(at) ORDER BY at;
        INSERT INTO t VALUES ('2203-10-10 00:00:00'), ('2024-05-04 00:00:00')",
    );
    db.input("SELECT toDateTime64('2150-01-01', 3, 'UTC') AS at");
    db.load("replace t in.parquet --from 2100 --to 2250");
    assert_eq!(db.rows(), "2024-05-04 00:00:00.000 | 2150-01-01 00:00:00.000");
}

#[test]
fn a_deduplication_window_drops_no_row() {
    let db = Db::new();
    db.sql("CREATE TABLE t (d Date32, n Int32) ENGINE = MergeTree ORDER BY n SETTINGS non_replicated_deduplication_window = 100");
    days(&db, "('2024-01-01', 1), ('2024-01-02', 2)");
    for _ in 0..3 {
        db.load("replace t in.parquet --all");
        assert_eq!(db.sql("SELECT count() FROM t"), "2");
    }
    db.load("append t in.parquet");
    db.load("append t in.parquet");
    assert_eq!(db.sql("SELECT count() FROM t"), "6");
}

#[test]
fn the_definition_and_the_computed_values_of_carried_rows_are_kept() {
    for atomic in ["", "--atomic"] {
        let db = Db::new();
        db.sql(
            "CREATE TABLE t (d Date32 CODEC(Delta, ZSTD), n Int32 COMMENT 'c', r UInt64 MATERIALIZED rand64(),
                INDEX i n TYPE minmax GRANULARITY 1, PROJECTION p (SELECT n, count() GROUP BY n), CONSTRAINT c CHECK n > 0)
            ENGINE = MergeTree PARTITION BY toYYYYMM(d) PRIMARY KEY d ORDER BY (d, n) TTL toDate(d) + INTERVAL 100 YEAR
            SETTINGS index_granularity = 128 COMMENT 'ours';
            INSERT INTO t VALUES ('2024-01-01', 1), ('2024-01-02', 2), ('2024-03-01', 4)",
        );
        let kept = || db.sql("SHOW CREATE TABLE t") + &db.sql("SELECT r FROM t WHERE n = 1");
        let before = kept();
        days(&db, "('2024-01-02', 20)");
        db.load(&format!("replace t in.parquet --value 2024-01-02 {atomic}"));
        assert_eq!(
            (kept(), db.rows()),
            (before, "2024-01-01 1 | 2024-01-02 20 | 2024-03-01 4".into())
        );
        days(&db, "('2024-01-02', -1)");
        db.refuses(&format!("replace t in.parquet --all {atomic}"), &["Constraint `c`"]);
    }
}

#[test]
fn in_a_replacing_table_the_last_row_of_the_input_wins() {
    let db = Db::new();
    db.sql("CREATE TABLE t (id UInt64, n UInt64) ENGINE = ReplacingMergeTree ORDER BY id");
    db.input("SELECT toUInt64(number % 10) AS id, number AS n FROM numbers(500000) SETTINGS output_format_parquet_row_group_size = 20000");
    db.load("replace t in.parquet --all --memory 16MiB");
    assert_eq!(db.sql("SELECT count(), min(n) FROM t FINAL"), "10 499990");
}

#[test]
fn a_polling_reader_sees_only_whole_partitions() {
    for atomic in [false, true] {
        let db = Db::new();
        let version = |n: u32| {
            db.input(&format!("SELECT toDate32('2024-01-01') + number % 30 AS d, toInt32({n}) AS n FROM numbers(30000)"))
        };
        version(0);
        db.load("append t in.parquet --partition-by day(d)");
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let mut reads = 0;
                while !done.load(Ordering::Relaxed) {
                    let seen = db.sql("SELECT count(), min(c), max(c), max(v), uniqExact(n) = 1 FROM (SELECT count() c, uniqExact(t.n) v, any(t.n) n FROM t GROUP BY d)");
                    assert!(seen.starts_with(if atomic { "30 1000 1000 1 1" } else { "30 1000 1000 1" }), "{seen}");
                    reads += 1;
                }
                reads
            });
            let statuses: Vec<_> = (1..5)
                .map(|n| {
                    version(n);
                    db.run(if atomic {
                        "replace t in.parquet --all --atomic"
                    } else {
                        "replace t in.parquet --all"
                    })
                    .status
                })
                .collect();
            done.store(true, Ordering::Relaxed);
            assert_eq!(statuses, [Some(0); 4]);
            assert!(reader.join().unwrap() > 0);
        });
        assert_eq!((db.sql("SELECT DISTINCT n FROM t"), db.tables()), ("4".into(), "t".into()));
    }
}

#[test]
fn in_a_replacing_table_a_new_row_beats_a_carried_one() {
    let db = Db::new();
    db.sql("CREATE TABLE t (d Date32, n Int32) ENGINE = ReplacingMergeTree ORDER BY n;\nINSERT INTO t VALUES ('2024-01-01', 1), ('2024-01-01', 2)");
    days(&db, "('2024-01-07', 1)");
    db.load("replace t in.parquet --on d --value 2024-01-07");
    assert_eq!(
        (db.sql("SELECT * FROM t FINAL ORDER BY n"), db.tables()),
        ("2024-01-07 1 | 2024-01-01 2".into(), "t".into())
    );
}

#[test]
fn another_clients_rows_in_a_new_partition_are_not_taken_for_a_swap_whose_reply_was_lost() {
    // A replace of all rows may remove the other client's row, and an upsert may not.
    for (command, status, rows) in
        [("upsert t in.csv --key n", 3, "1 0 | 3 1 | 3 99"), ("replace t in.csv --all", 0, "3 1")]
    {
        let db = Db::new();
        db.sql(
            "CREATE TABLE t (day Int64, n Int64) ENGINE = MergeTree PARTITION BY day ORDER BY n;
            INSERT INTO t VALUES (1, 0)",
        );
        db.file("in.csv", "day,n\n3,1\n");
        // A server that has only just started may seem to have restarted during the swap.
        eventually(|| db.sql("SELECT uptime() >= 2") == "1");
        let server = db.server.clone();
        let database = db.name.clone();
        let proxy = Proxy::once(&db.server, "REPLACE PARTITION", move || {
            server.query(&database, "INSERT INTO t VALUES (3, 99)").unwrap();
            Fault::CutBefore
        });
        let run = db.run(&format!("{command} {}", proxy.flags()));
        assert_eq!(run.status, Some(status), "{}", run.stderr);
        if status != 0 {
            db.load(command);
        }
        assert_eq!(db.rows(), rows, "{command}");
    }
}

#[test]
fn a_swap_is_not_sent_again_over_another_clients_delete() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (day Int64, n Int64) ENGINE = ReplacingMergeTree ORDER BY day;
        INSERT INTO t VALUES (1, 0), (2, 0)",
    );
    db.file("in.csv", "day,n\n2,7\n");
    eventually(|| db.sql("SELECT uptime() >= 2") == "1");
    let server = db.server.clone();
    let database = db.name.clone();
    let proxy = Proxy::once(&db.server, "REPLACE PARTITION", move || {
        let delete = "ALTER TABLE t DELETE WHERE day = 1 SETTINGS mutations_sync = 1";
        server.query(&database, delete).unwrap();
        Fault::CutBefore
    });
    let command = "replace t in.csv --on day --value 2";
    db.run(&format!("{command} {}", proxy.flags())).fails(3, &["changed while the swap"]);
    db.load(command);
    assert_eq!(db.rows(), "2 7");
}

#[test]
fn a_lost_reply_is_survived_in_a_new_partition_and_after_a_column_is_widened() {
    for fault in [|| Fault::CutBefore, || Fault::CutAfter] {
        let db = Db::new();
        db.sql(
            "CREATE TABLE t (day Int64, k Int64, n Int8) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY k;
            INSERT INTO t VALUES (1, 1, 0)",
        );
        db.file("in.csv", "day,k,n\n1,2,300\n2,3,400\n");
        let proxy = Proxy::once(&db.server, "`t` REPLACE PARTITION", fault);
        db.load(&format!("upsert t in.csv --key k --schema-evolution add {}", proxy.flags()));
        assert_eq!(db.rows(), "1 1 0 | 1 2 300 | 2 3 400");
    }
}

#[test]
fn a_small_replace_sends_at_most_17_requests() {
    let db = table("tuple()");
    db.file("in.csv", "d,n\n2024-01-01,7\n");
    db.load("replace t in.csv --all");
    let proxy = Proxy::for_db(&db, |_, _| Fault::Pass);
    db.load(&format!("replace t in.csv --all {}", proxy.flags()));
    // A heartbeat starts only if the machine is so busy that the load takes seconds.
    let mut requests = proxy.seen();
    requests.retain(|request| !request.contains("_pulse`"));
    if Engine::chosen() == Engine::Current {
        assert!(requests.len() <= 17, "{requests:#?}");
    }
    assert_eq!(db.rows(), "2024-01-01 7");
}
