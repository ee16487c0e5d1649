//! `--where`, its parameters, the input's own periods, and long lists of values.

use crate::rig::{Db, Server, listed};

/// Two sites, with a row on each of the first three days of a month.
fn table() -> Db {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (site String, d Date, n Int32) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY d;
        INSERT INTO t SELECT ['a', 'it''s\\\\'][number % 2 + 1], toDate('2024-01-01') + intDiv(number, 2), 0 FROM numbers(6)",
    );
    db.file("in.csv", "site,d,n\na,2024-01-02,1\nb,2024-01-03,1\n");
    db
}

fn days_of_a(db: &Db) -> String {
    db.sql("SELECT toDayOfMonth(d), n FROM t WHERE site = 'a' ORDER BY d")
}

#[test]
fn a_condition_narrows_any_scope_or_is_one() {
    for route in ["", "--in-place", "--atomic"] {
        for (scope, replaced, expected) in [
            ("", 3, "2 1"),
            ("--all", 3, "2 1"),
            ("--from 2024-01-02 --to 2024-01-03", 2, "1 0 | 2 1"),
            ("--present", 3, "2 1"),
            ("--present=day", 1, "1 0 | 2 1 | 3 0"),
        ] {
            let db = table();
            let command = format!(
                "replace t in.csv {scope} --where \"site = {{from:String}}\" --param from=a {route}"
            );
            for flag in ["--dry-run", ""] {
                let report = db.load(&format!("{command} {flag}"));
                let counts = ["rows_written", "rows_outside", "rows_replaced"]
                    .map(|key| report[key].as_u64());
                assert_eq!(counts, [1, 1, replaced].map(Some), "{command} {flag}");
            }
            assert_eq!(days_of_a(&db), expected, "{command}");
            assert_eq!(db.sql("SELECT count() FROM t WHERE site != 'a'"), "3");
        }
    }
}

#[test]
fn reads_counts_and_deletes_take_a_condition_whose_values_stay_text() {
    let db = table();
    let scope = r#"--value 2024-01-02 --where "site = {s:String} -- one site" --param "s=it's\""#;
    assert_eq!(db.run(&format!("count t {scope}")).ok(), "1\n");
    assert_eq!(db.run(&format!("read t --columns n {scope}")).ok(), "n\n0\n");
    assert_eq!(db.load(&format!("delete t {scope}"))["rows_deleted"], 1);
    let listed =
        r#"--where "site IN {s:Array(String)} AND d IN (SELECT max(d) FROM t)" --param s=['a']"#;
    assert_eq!(db.run(&format!("count t {listed}")).ok(), "1\n");
    assert_eq!(db.run("count t --where \"d < today()\"").ok(), "5\n");
}

#[test]
fn a_condition_that_is_unbound_unstable_or_no_expression_changes_nothing() {
    let db = table();
    for (condition, word) in [
        ("site = {s:String}", "--param s=VALUE"),
        ("d > today() - 3", "today()"),
        ("1) OR (1", "one piece of SQL"),
        ("1; DROP TABLE t", "one piece of SQL"),
        ("colour = 1", "colour"),
    ] {
        for command in ["replace t in.csv", "delete t"] {
            db.refuses(&format!("{command} --where \"{condition}\""), &[word]);
        }
    }
    db.refuses("replace t in.csv --where \"site = 'a'\" --outside error", &["outside the scope"]);
}

#[test]
fn a_bare_present_warns_of_the_days_that_it_wipes() {
    let db = table();
    for flag in ["--dry-run", ""] {
        let warnings = listed(&db.load(&format!("replace t in.csv --present {flag}"))["warnings"]);
        assert!(
            warnings.contains("2 rows of 1 day that the input lacks, from 2024-01-01"),
            "{warnings}"
        );
    }
    assert_eq!(listed(&db.load("replace t in.csv --present")["warnings"]), "");
    db.refuses("replace t in.csv --present=hour", &["no hours"]);
    db.run("replace t in.csv --present=week").fails(2, &["hour, day, month or year"]);
}

#[test]
fn present_takes_the_inputs_own_hours_months_or_years() {
    for (period, left) in [("hour", 4), ("day", 3), ("month", 2), ("year", 1)] {
        let db = Db::new();
        db.sql(
            "CREATE TABLE t (at DateTime('UTC')) ENGINE = MergeTree ORDER BY at;
            INSERT INTO t VALUES ('2023-03-05 05:00:00'), ('2024-02-05 05:00:00'), ('2024-03-04 05:00:00'), ('2024-03-05 04:00:00'), ('2024-03-05 05:10:00')",
        );
        db.file("in.csv", "at\n2024-03-05T05:30:00Z\n");
        db.load(&format!("replace t in.csv --present={period} --on at"));
        assert_eq!(db.sql("SELECT count() - 1 FROM t"), left.to_string(), "{period}");
    }
}

#[test]
fn five_thousand_values_are_a_scope() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t ENGINE = MergeTree ORDER BY n AS SELECT number AS n, hex(MD5(toString(n))) AS s, \
        toDate('2000-01-01') + n AS d, toDateTime64(d, 3, 'UTC') + 60 AS at FROM numbers(12000)",
    );
    for (column, value) in [("n", "n"), ("s", "s"), ("d", "d"), ("at", "d")] {
        let values = db.sql(&format!("SELECT {value} FROM t WHERE n % 2 = 1 AND n < 10000"));
        let scope = format!("--on {column} --value {}", values.replace(" | ", " --value "));
        assert_eq!(db.run(&format!("count t {scope}")).ok(), "5000\n", "{column}");
        db.sql("CREATE OR REPLACE TABLE u AS t;\nINSERT INTO u SELECT * FROM t");
        db.load(&format!("replace u --query \"SELECT * FROM t WHERE n < 4\" {scope}"));
        assert_eq!(db.load(&format!("delete u {scope}"))["rows_deleted"], 2);
        assert_eq!(db.sql("SELECT count(), countIf(n % 2 = 1) FROM u"), "7000 1000");
    }
}

#[test]
fn a_jobs_condition_holds_under_a_backfill_and_on_every_shard() {
    let db = Db::on_shards(&Server::two_shards());
    let shards = format!("--shard-url 2={}", db.second_shard.as_ref().unwrap().url);
    db.file(
        "old.csv",
        "site,d,n\na,2024-01-01,0\na,2024-01-02,1\nb,2024-01-02,2\na,2024-01-03,3\n",
    );
    db.load(&format!(
        "append t old.csv --cluster two --shard-by n --partition-by month(d) {shards}"
    ));
    db.file("in.csv", "site,d,n\na,2024-01-02,4\nb,2024-01-03,5\n");
    db.file(
        "job.toml",
        "[defaults]\nwhere = 'site IN {sites:Array(String)}'\nparam = { sites = ['a'] }\n\
        [[table]]\nname = 't'\ninput = 'in.csv'\nmode = 'replace'\npresent = 'day'",
    );
    db.load(&format!("run job.toml {shards}"));
    assert_eq!(db.sql("SELECT n FROM t ORDER BY n"), "0 | 2 | 3 | 4");
    db.load(&format!("run job.toml --value 2024-01 --param sites=['b'] {shards}"));
    assert_eq!(db.sql("SELECT n FROM t ORDER BY n"), "0 | 3 | 4 | 5");
}

#[test]
fn present_matches_nulls_and_leaves_a_conditions_nulls_as_they_are() {
    for route in ["", "--in-place"] {
        let db = Db::new();
        db.sql(
            "CREATE TABLE t (d Nullable(Date), s Nullable(String)) ENGINE = MergeTree ORDER BY tuple();
            INSERT INTO t SELECT arrayJoin([NULL, '2024-01-01', '2024-01-02']), arrayJoin([NULL, 'a', 'old'])",
        );
        db.file("in.csv", "d,s\n2024-01-01,new\n,new\n2024-01-02,\n");
        let report = db
            .load(&format!("replace t in.csv --present --on d --where \"s NOT IN ('a')\" {route}"));
        assert_eq!([&report["rows_replaced"], &report["rows_outside"]], [2, 1]);
        assert_eq!(
            db.sql("SELECT ifNull(s, 'null') AS text, count() FROM t GROUP BY text ORDER BY text"),
            "a 3 | new 2 | null 3 | old 1"
        );
    }
}
