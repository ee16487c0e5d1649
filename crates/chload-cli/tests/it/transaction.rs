//! Several tables in one job: all are prepared before any is published.

use crate::rig::{Db, Fault, Proxy, Run, eventually, listed, signal};

/// The tables `t` and `u`, each with the days 1 and 2 in one partition, and an input for day 2.
fn tables() -> Db {
    let db = Db::new();
    for table in ["t", "u"] {
        db.sql(&format!(
            "CREATE TABLE {table} (day Int64, n Int64) ENGINE = MergeTree ORDER BY day;
            INSERT INTO {table} VALUES (1, 0), (2, 0)"
        ));
    }
    db.file("in.csv", "day,n\n2,7\n");
    db
}

fn replace(table: &str) -> String {
    format!(
        "[[table]]\nname = '{table}'\ninput = 'in.csv'\nmode = 'replace'\non = 'day'\nvalue = 2\n"
    )
}

fn append(table: &str) -> String {
    format!("[[table]]\nname = '{table}'\ninput = 'more.csv'\n")
}

fn rows_of_u(db: &Db) -> String {
    db.sql("SELECT * FROM u ORDER BY ALL")
}

#[test]
fn a_refusal_of_the_second_table_leaves_the_first_unchanged() {
    for first in [replace("t"), append("t")] {
        let db = tables();
        db.file("more.csv", "day,n\n3,9\n");
        db.sql(
            "CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT n FROM t;
            SYSTEM STOP MERGES u;
            ALTER TABLE u DELETE WHERE day = 1 SETTINGS mutations_sync = 0, alter_sync = 0",
        );
        db.file("job.toml", first + &replace("u"));
        db.refuses("run job.toml", &["u has an unfinished mutation", "nothing was changed"]);
    }
}

#[test]
fn an_insert_into_one_table_while_a_later_one_is_prepared_changes_none() {
    let db = tables();
    db.sql("CREATE TABLE w AS t;\nINSERT INTO w VALUES (1, 0)");
    db.file("job.toml", replace("t") + &replace("u") + &replace("w"));
    let proxy = Proxy::intruding(
        &db,
        "`w` WHERE _partition_id IN ('all') AND NOT",
        "INSERT INTO u VALUES (5, 5)",
    );
    db.run(&format!("run job.toml {}", proxy.flags())).fails(1, &["another client wrote"]);
    assert_eq!(db.rows(), "1 0 | 2 0");
    assert_eq!(rows_of_u(&db), "1 0 | 2 0 | 5 5");
}

#[test]
fn an_insert_into_the_second_table_while_the_first_is_published_is_not_lost() {
    let db = tables();
    db.file("job.toml", replace("t") + &replace("u"));
    let proxy = Proxy::intruding(&db, "`t` REPLACE PARTITION", "INSERT INTO u VALUES (5, 5)");
    let run = db.run(&format!("run job.toml {}", proxy.flags()));
    run.fails(3, &["another client wrote", "published before", "again"]);
    assert_eq!(rows_of_u(&db), "1 0 | 2 0 | 5 5");

    db.load("run job.toml");
    assert_eq!(db.rows(), "1 0 | 2 7");
    assert_eq!(rows_of_u(&db), "1 0 | 2 7 | 5 5");
}

#[test]
fn a_second_write_to_a_table_sees_the_first() {
    let db = tables();
    db.file("more.csv", "day,n\n2,8\n3,9\n");
    db.file("job.toml", append("t") + &replace("t"));
    db.load("run job.toml");
    assert_eq!((db.rows(), db.tables()), ("1 0 | 2 7 | 3 9".into(), "t | u".into()));
}

#[test]
fn a_write_to_a_table_sees_what_an_earlier_one_fed_it_through_views() {
    let db = tables();
    db.sql(
        "CREATE TABLE `in between` AS t ENGINE = Null;
        CREATE MATERIALIZED VIEW first TO `in between` AS SELECT * FROM t;
        CREATE MATERIALIZED VIEW second TO u AS SELECT * FROM `in between`",
    );
    db.file("more.csv", "day,n\n2,8\n3,9\n");
    db.file("job.toml", append("t") + &replace("u"));
    db.load("run job.toml");
    assert_eq!(rows_of_u(&db), "1 0 | 2 7 | 3 9");
}

#[test]
fn a_write_to_a_table_sees_what_an_earlier_one_sent_it_through_a_buffer() {
    let db = tables();
    db.sql("CREATE TABLE buffer AS u ENGINE = Buffer(currentDatabase(), u, 1, 0, 0, 0, 0, 0, 0)");
    db.file("more.csv", "day,n\n2,8\n3,9\n");
    db.file("job.toml", append("buffer") + &replace("u"));
    db.load("run job.toml");
    assert_eq!(rows_of_u(&db), "1 0 | 2 7 | 3 9");
}

#[test]
fn a_replace_of_all_rows_clears_a_partition_that_came_while_an_earlier_table_was_published() {
    let db = tables();
    db.sql("CREATE OR REPLACE TABLE u AS t ENGINE = MergeTree PARTITION BY day ORDER BY day");
    let all = "[[table]]\nname = 'u'\ninput = 'in.csv'\nmode = 'replace'\nall = true";
    db.file("job.toml", replace("t") + all);
    let proxy =
        Proxy::intruding(&db, "`t` REPLACE PARTITION", "INSERT INTO u VALUES (2, 5), (5, 5)");
    let reports = db.load(&format!("run job.toml {}", proxy.flags()));
    assert_eq!(rows_of_u(&db), "2 7");
    assert_eq!(listed(&reports[1]["partitions_cleared"]), "5");
}

#[test]
fn a_view_that_came_while_an_earlier_table_was_published_is_not_bypassed() {
    for input in ["day,n\n3,9\n", "day,n,new\n3,9,x\n"] {
        let db = tables();
        db.file("more.csv", input);
        db.file("job.toml", replace("t") + &append("u") + "schema_evolution = 'add'");
        let view = "CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT n FROM u";
        let proxy = Proxy::intruding(&db, "`t` REPLACE PARTITION", view);
        let run = db.run(&format!("run job.toml {}", proxy.flags()));
        run.fails(3, &["or its views meanwhile", "published before"]);
        assert_eq!(rows_of_u(&db), "1 0 | 2 0");

        db.load("run job.toml");
        assert_eq!(db.sql("SELECT n FROM v"), "9");
    }
}

#[test]
fn jobs_that_list_their_tables_in_opposite_orders_take_their_leases_in_the_same() {
    let db = tables();
    for (first, second) in [("t", "u"), ("u", "t")] {
        db.file("job.toml", replace(first) + &replace(second));
        let proxy = Proxy::start(&db.server, |_, _| Fault::Pass);
        db.load(&format!("run job.toml {}", proxy.flags()));
        let mut leases = proxy.seen();
        leases.retain(|statement| statement.starts_with("CREATE") && statement.contains("_lease`"));
        let targets: Vec<_> =
            leases.iter().map(|lease| &lease.split(r#""table":""#).nth(1).unwrap()[..1]).collect();
        assert_eq!(targets, ["t", "u"]);
    }
}

fn job_with_a_bad_row_for_each_table(db: &Db) {
    db.file("t.csv", "day,n\n3,3\nbad for t,1\n");
    db.file("u.csv", "day,n\n3,3\nbad for u,1\n");
    db.file("bad.jsonl", "{\"row\":\"of an earlier run\"}\n");
    db.file(
        "job.toml",
        "[defaults]\nmax_errors = 1\nrejects = 'bad.jsonl'\n\
        [[table]]\nname = 't'\ninput = 't.csv'\n\
        [[table]]\nname = 'u'\ninput = 'u.csv'\nrejects = './bad.jsonl'\n",
    );
}

fn rejected_rows(db: &Db) -> Vec<String> {
    let text = std::fs::read_to_string(db.path("bad.jsonl")).unwrap();
    let row =
        |line: &str| line.parse::<serde_json::Value>().unwrap()["row"].as_str().unwrap().to_owned();
    let mut rows: Vec<_> = text.lines().map(row).collect();
    rows.sort();
    rows
}

#[test]
fn tables_that_share_a_rejects_file_all_have_their_rows_in_it() {
    let db = tables();
    job_with_a_bad_row_for_each_table(&db);
    for _ in 0..2 {
        db.load("run job.toml");
        assert_eq!(rejected_rows(&db), ["bad for t,1", "bad for u,1"]);
    }
}

#[test]
fn tables_of_a_watch_share_a_rejects_file_too() {
    let db = tables();
    job_with_a_bad_row_for_each_table(&db);
    let watcher = db.spawn("watch job.toml --interval 50ms --settle 100ms");
    eventually(|| db.sql("SELECT count() FROM merge('^[tu]$') WHERE day = 3") == "2");
    signal(&watcher, "TERM");
    Run::of(watcher).ok();
    assert_eq!(rejected_rows(&db), ["bad for t,1", "bad for u,1"]);
}
