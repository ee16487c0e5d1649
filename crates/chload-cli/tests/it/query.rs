//! `--query`: a result that goes from the server into staging.

use crate::rig::{Db, Fault, Proxy, Server};
use crate::sweep::three_months;

#[test]
fn every_mode_takes_a_query() {
    let query = "--query \"SELECT number + {start:UInt8} AS id, toDate('2024-01-21') AS d, 1 AS n FROM numbers(2);\" --param start=2";
    for (mode, expected) in [
        ("append", "1 0 | 2 0 | 2 1 | 3 0 | 3 1 | 4 0"),
        ("append --load-id a", "1 0 | 2 0 | 2 1 | 3 0 | 3 1 | 4 0"),
        ("replace --value 2024-01", "2 1 | 3 0 | 3 1 | 4 0"),
        ("replace --on id --value 2 --in-place", "1 0 | 2 1 | 3 0 | 4 0"),
        ("replace --present=day --atomic", "1 0 | 2 0 | 2 1 | 3 0 | 3 1 | 4 0"),
        ("upsert --key id", "1 0 | 2 1 | 3 1 | 4 0"),
        ("upsert --key id --version-column n", "1 0 | 2 1 | 3 1 | 4 0"),
    ] {
        let db = three_months(Db::new());
        let command = format!("{mode} t {query}");
        let plan = db.load(&format!("{command} --dry-run"));
        let proxy = Proxy::start(&db.server, |_, _| Fault::Pass);
        let report = db.load(&format!("{command} {}", proxy.flags()));
        assert_eq!(db.sql("SELECT id, n FROM t ORDER BY ALL"), expected, "{mode}");
        assert!(!proxy.seen().iter().any(|statement| statement.contains("FORMAT Native")));
        for key in ["rows_written", "rows_replaced", "rows_outside", "partitions_replaced"] {
            assert_eq!(plan[key], report[key], "{key} of {mode}");
        }
        if mode.contains("--load-id") {
            assert_eq!(db.load(&command)["skipped"], true);
            db.refuses(&command.replace("start=2", "start=3"), &["other input"]);
        }
    }
}

#[test]
fn a_feed_comes_from_a_query_in_its_order() {
    let db = three_months(Db::new());
    let rows = "values('id Int32, n Nullable(Int32), gone Bool, at UInt8', (1, NULL, true, 0), (2, 8, false, 2), (2, 7, false, 1))";
    let feed = "--key id --partial --duplicates last --delete-when gone=1";
    db.load(&format!("upsert t {feed} --query \"SELECT id, n, gone FROM {rows} ORDER BY at\""));
    assert_eq!(db.sql("SELECT id, n FROM t ORDER BY id"), "2 8 | 3 0 | 4 0");
    db.refuses(
        "upsert t --key id --partial --query \"SELECT CAST(NULL AS Nullable(Int32)) AS id\"",
        &["`id`", "null"],
    );
}

#[test]
fn a_new_table_has_the_types_of_the_result_and_takes_aggregate_states() {
    let db = Db::new();
    db.sql("CREATE TABLE states ENGINE = MergeTree ORDER BY k AS SELECT toLowCardinality(toString(number % 2)) AS k, \
        toNullable(1) AS one, map('a', [1]) AS m, uniqState(number) AS u FROM numbers(10) GROUP BY k");
    for _ in 0..2 {
        db.load("replace t --all --query \"SELECT * FROM states\" --order-by k");
    }
    assert_eq!(
        db.columns().replace("(1, uniq", "(uniq"),
        "k LowCardinality(String) | one Nullable(UInt8) | m Map(String, Array(UInt8)) | u AggregateFunction(uniq, UInt64)"
    );
    assert_eq!(db.sql("SELECT count(), uniqMerge(u) FROM t"), "2 10");
    db.refuses("append t --query \"SELECT k, one, m FROM states\"", &["`u`", "lacks"]);
    db.load("append t --query \"SELECT *, 'x' AS more FROM states\" --schema-evolution add");
    assert_eq!(db.sql("SELECT uniqMerge(u) FROM t WHERE more = 'x'"), "10");
}

#[test]
fn a_value_is_stored_exactly_or_refused() {
    let db = Db::new();
    for (ty, fitting, misfit) in [
        ("UInt8", "toInt8(7)", "toInt8(-1)"),
        ("Int8", "toUInt64(127)", "toUInt64(128)"),
        ("Int32", "2.0", "1.5"),
        ("Int32", "toNullable(1)", "CAST(NULL AS Nullable(Int32))"),
        ("Bool", "1", "2"),
        ("Float32", "nan", "0.1"),
        ("Float64", "toInt64(1)", "9007199254740993"),
        ("Decimal(4, 2)", "toDecimal64('99.99', 3)", "toDecimal64('0.001', 3)"),
        ("Decimal(4, 2)", "99", "100"),
        ("Date", "toDate32('2000-01-01')", "toDate32('1960-01-01')"),
        (
            "DateTime('UTC')",
            "toDateTime64('2000-01-01 00:00:00', 3, 'Asia/Tokyo')",
            "toDateTime64('2000-01-01 00:00:00.5', 3)",
        ),
        (
            "Enum8('ok' = 1, 'failed' = 2)",
            "CAST('failed', 'Enum8(''failed'' = 1)')",
            "CAST('error', 'Enum8(''error'' = 1)')",
        ),
        ("Nullable(Enum8('ok' = 1))", "toNullable('ok')", "toNullable('1')"),
        ("FixedString(2)", "'ab'", "'a'"),
        ("Array(Nullable(UInt8))", "[toInt16(1), NULL]", "[NULL, 256]"),
        ("Map(String, Tuple(UInt8, String))", "map('k', (toInt16(1), 'a'))", "map('k', (-1, 'a'))"),
    ] {
        db.sql(&format!("CREATE OR REPLACE TABLE t (x {ty}) ENGINE = MergeTree ORDER BY tuple()"));
        let append = |value: &str| {
            format!("append t --query \"SELECT materialize({value}) AS x FROM numbers(1)\"")
        };
        for flag in ["", "--dry-run"] {
            db.refuses(&format!("{} {flag}", append(misfit)), &["`x`", "does not fit"]);
        }
        db.load(&append(fitting));
        let is_equal = if ty.contains("Enum") {
            format!("SELECT toString(x) = toString({fitting}) FROM t")
        } else {
            format!("SELECT x = {fitting} OR toString(x) = toString({fitting}) FROM t")
        };
        assert_eq!(db.sql(&is_equal).replace("true", "1"), "1", "{ty}");
    }
}

#[test]
fn enums_inside_an_array_go_by_their_labels() {
    let db = Db::new();
    db.sql("CREATE TABLE t (x Array(Enum8('a' = 1, 'b' = 2))) ENGINE = MergeTree ORDER BY tuple()");
    let append = |label: &str| {
        format!("append t --query \"SELECT [CAST('{label}', 'Enum8(''{label}'' = 1)')] AS x\"")
    };
    db.refuses(&append("c"), &["'c'"]);
    db.load(&append("b"));
    assert_eq!(db.sql("SELECT x[1] FROM t"), "b");
}

#[test]
fn type_families_are_crossed_only_with_cast() {
    let db = Db::new();
    db.sql("CREATE TABLE t (x Int32) ENGINE = MergeTree ORDER BY x");
    db.refuses("append t --query \"SELECT '7' AS x\"", &["String", "--cast"]);
    db.refuses("append t --query \"SELECT '007' AS x\" --cast", &["007"]);
    db.refuses("append t --query \"SELECT [1] AS x\" --cast", &["convert it in the query"]);
    db.refuses(
        "append t --query \"SELECT throwIf(number = 200000) AS x FROM numbers(300000)\"",
        &["395"],
    );
    db.load("append t --query \"SELECT '7' AS x\" --cast");
    db.load("append t --query \"SELECT number AS x FROM numbers(4294967290, 10) WHERE x < 0\"");
    assert_eq!(db.rows(), "7");
    db.run("append t in.csv --query \"SELECT 1\"").fails(2, &["cannot be used with"]);
}

#[test]
fn the_password_of_a_table_function_is_in_no_output() {
    let port = crate::rig::free_port();
    let db = Db::on(&Server::start(&format!("<tcp_port>{port}</tcp_port>"), ""));
    let remote = |password: &str| {
        format!("FROM remote('127.0.0.1:{port}', system.one, 'admin', {password})")
    };
    for query in [
        format!("\"SELECT dummy {}\"", remote("'secret'")),
        format!("\"SELECT dummy {}\" --param p=secret", remote("{p:String}")),
        format!("\"SELECT colour {}\"", remote("'secret'")),
        format!("\"SELECT dummy dummy dummy {}\"", remote("'secret'")),
    ] {
        for flag in ["-v", "--dry-run"] {
            let run = db.run(&format!("append t --query {query} {flag}"));
            let printed = run.stderr + &String::from_utf8_lossy(&run.stdout);
            assert!(!printed.contains("secret"), "{printed}");
        }
    }
    assert_eq!(db.sql("SELECT count() FROM t"), "2");
    let history = db.run("history t --json").ok();
    assert!(history.contains("remote(") && !history.contains("secret"), "{history}");
}

#[test]
fn a_job_runs_a_query_into_shards() {
    let db = Db::on_shards(&Server::two_shards());
    let shards = format!("--shard-url 2={}", db.second_shard.as_ref().unwrap().url);
    db.file(
        "job.toml",
        "[[table]]\nname = 't'\nmode = 'upsert'\nkey = 'id'\ncluster = 'two'\nshard_by = 'id'\nparam = { rows = 4 }\n\
        query = \"\"\"\n-- It's a comment.\nSELECT number AS id FROM numbers({rows:UInt8})\"\"\"",
    );
    db.load(&format!("run job.toml {shards}"));
    db.load(&format!("run job.toml --param rows=6 {shards}"));
    assert_eq!(db.sql("SELECT count(), uniqExact(_shard_num) FROM t"), "6 2");
}

#[test]
fn a_mark_of_deletes_matches_as_it_does_in_a_file() {
    let db = crate::rig::table("k UInt8");
    for (cell, mark) in
        [("'d'", "d"), ("' d '", "d"), ("'TRUE'", "1"), ("'2.0'", "2"), ("2", "2.0")]
    {
        db.sql("INSERT INTO t VALUES (3)");
        db.load(&format!(r#"upsert t --key k --delete-when op={mark} --query "SELECT 3 AS k, materialize({cell}) AS op""#));
        assert_eq!(db.rows(), "", "{cell}");
    }
}
