//! The four schema policies, and the plan that shows them.

use arrow_array::{Int32Array, RecordBatch};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::rig::{Db, listed, parquet_bytes};

const POLICIES: [&str; 4] = ["none", "tolerate", "add", "iceberg"];

fn table(columns: &str, rest: &str, values: &str) -> Db {
    let db = Db::new();
    db.sql(&format!("CREATE TABLE t (id Int32, {columns}) ENGINE = MergeTree ORDER BY id {rest};\nINSERT INTO t VALUES (1, {values})"));
    db
}

#[test]
fn each_policy_does_what_its_table_says() {
    /// The table's columns and rows after a load, or the cause that a refusal must give.
    type Outcome = Result<&'static str, &'static str>;
    const KEPT: Outcome = Ok("c Int32: 1 5 | 2 6");
    const ADDED: Outcome = Ok("c Int32 | s Nullable(String): 1 5 \\N | 2 6 x");
    const WITH_NULL: Outcome = Ok("c Nullable(Int32): 1 5 | 2 \\N");
    const DROPPED: Outcome = Ok(": 1 | 2");
    const WIDENED: Outcome = Ok("c Int64: 1 5 | 2 6");
    const WIDENED_TO_FIT: Outcome = Ok("c Int64: 1 5 | 2 5000000000");
    const UNKNOWN: Outcome = Err("`s`: the table has no such column");
    const LACKING: Outcome = Err("`c`: the input lacks it\n");
    const LACKING_AND_REQUIRED: Outcome = Err("`c`: the input lacks it, and Int32 holds no null");
    const TOO_LARGE: Outcome = Err("`c`: 5000000000 does not fit Int32");
    const NULL: Outcome = Err("`c`: null does not fit Int32");
    const OTHER_DEFAULT: Outcome = Err("`c`: its default in the table is not the declared one");
    const NARROWER: Outcome = Err("`c`: --type declares Int8, but it is Int32");
    const OTHER_FAMILY: Outcome = Err("`c`: the input is Utf8, and the column is Int32");
    // The table's column, the input's, flags, and the outcome under each policy.
    let cases: [(&str, &str, &str, [Outcome; 4]); 12] = [
        ("Int32", ", toInt32(6) AS c, 'x' AS s", "", [UNKNOWN, KEPT, ADDED, ADDED]),
        ("Nullable(Int32)", "", "", [LACKING, WITH_NULL, WITH_NULL, DROPPED]),
        ("Int32", "", "", [LACKING, LACKING_AND_REQUIRED, WITH_NULL, DROPPED]),
        ("Int32", ", toInt64(6) AS c", "", [KEPT, KEPT, WIDENED, WIDENED]),
        (
            "Int32",
            ", toInt64(5000000000) AS c",
            "",
            [TOO_LARGE, TOO_LARGE, WIDENED_TO_FIT, WIDENED_TO_FIT],
        ),
        ("Int32", ", NULL::Nullable(Int32) AS c", "", [NULL, NULL, WITH_NULL, WITH_NULL]),
        ("Int32", ", 6::Nullable(Int32) AS c", "", [KEPT; 4]),
        (
            "Int32 DEFAULT 7",
            "",
            "--default c=6",
            [OTHER_DEFAULT, Ok("c Int32: 1 5 | 2 7"), KEPT, KEPT],
        ),
        (
            "Int32 DEFAULT 7",
            ", toInt32(6) AS c",
            "--no-default c",
            [OTHER_DEFAULT, KEPT, KEPT, KEPT],
        ),
        ("Int32", ", toInt8(6) AS c", "", [KEPT; 4]),
        ("Int32", ", toInt8(6) AS c", "--type c=Int8", [NARROWER; 4]),
        ("Int32", ", '6' AS c", "", [OTHER_FAMILY; 4]),
    ];
    for (column, input, flags, outcomes) in cases {
        for (policy, outcome) in POLICIES.into_iter().zip(outcomes) {
            let db = table(&format!("c {column}"), "", "5");
            db.input(&format!("SELECT toInt32(2) AS id {input}"));
            let command = format!("append t in.parquet --schema-evolution {policy} {flags}");
            match outcome {
                Err(cause) => {
                    db.refuses(&command, &[cause]);
                    assert_eq!(
                        db.columns(),
                        format!("id Int32 | c {}", column.replace(" DEFAULT 7", ""))
                    );
                    assert_eq!(db.rows(), "1 5");
                }
                Ok(outcome) => {
                    db.load(&command);
                    let columns = db.columns();
                    let columns = columns.trim_start_matches("id Int32").trim_start_matches(" | ");
                    assert_eq!(
                        format!("{columns}: {}", db.rows()),
                        outcome,
                        "{column} {input} {command}"
                    );
                }
            }
        }
    }
}

#[test]
fn only_widening_pairs_widen() {
    let types = [
        "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64", "Float32",
        "Float64",
    ];
    let family = |at: usize| at / 4;
    let pairs: Vec<_> = (0..10)
        .flat_map(|from| (0..10).map(move |to| (from, to)))
        .filter(|(from, to)| (*from < 8) == (*to < 8))
        .collect();
    let list = |item: &dyn Fn(usize, usize) -> String| {
        pairs.iter().map(|(from, to)| item(*from, *to)).collect::<Vec<_>>().join(", ")
    };
    let db = table(
        &list(&|from, to| format!("c{from}{to} {}", types[from])),
        "",
        &list(&|_, _| "1".into()),
    );
    db.input(&format!(
        "SELECT toInt32(2) AS id, {}",
        list(&|from, to| format!("to{}(1) AS c{from}{to}", types[to]))
    ));
    db.load("append t in.parquet --schema-evolution add");
    let expected = list(&|from, to| {
        format!(
            "c{from}{to} {}",
            types[if family(from) == family(to) { from.max(to) } else { from }]
        )
    });
    assert_eq!(db.columns(), format!("id Int32 | {}", expected.replace(", ", " | ")));
}

#[test]
fn computed_columns_may_be_absent_and_are_never_dropped() {
    for policy in POLICIES {
        let db = Db::new();
        db.sql("CREATE TABLE t (a Int64, b Int64 DEFAULT 7, m Int64 MATERIALIZED a * 2, z ALIAS a + 1, e Int8 EPHEMERAL) ENGINE = MergeTree ORDER BY a");
        db.input("SELECT toInt64(3) AS a");
        assert_eq!(
            db.load(&format!("append t in.parquet --schema-evolution {policy}"))["schema_changes"],
            serde_json::json!([])
        );
        assert_eq!(db.sql("SELECT a, b, m, z FROM t"), "3 7 6 4");
    }
}

#[test]
fn a_key_column_is_never_altered() {
    let db = table("c Int32", "", "5");
    db.input("SELECT 2::Nullable(Int64) AS id, toInt32(6) AS c");
    assert_eq!(
        db.load("append t in.parquet --schema-evolution iceberg")["schema_changes"],
        serde_json::json!([])
    );
    db.input("SELECT toInt64(5000000000) AS id, toInt32(6) AS c");
    db.refuses("append t in.parquet --schema-evolution add", &["5000000000 does not fit Int32"]);
    db.input("SELECT toInt32(6) AS c");
    db.refuses("append t in.parquet --schema-evolution iceberg", &["`id`", "the table's key"]);
}

#[test]
fn all_that_the_server_would_refuse_is_listed_in_one_error() {
    let columns = "p Int32, i Int32, v Int32, s Int32, m Int32 MATERIALIZED s, INDEX ix i TYPE minmax GRANULARITY 1, PROJECTION pr (SELECT sum(p))";
    let db = table(columns, "", "1, 1, 1, 1");
    db.sql("CREATE MATERIALIZED VIEW mv ENGINE = MergeTree ORDER BY v AS SELECT v FROM t");
    db.input("SELECT toInt32(2) AS id, toInt64(1) AS p, toInt64(1) AS v, 'new' AS n");
    let words = ["4 ways", "projection `pr`", "index `ix`", "materialized view", "column `m`"];
    db.refuses("append t in.parquet --schema-evolution iceberg", &words);
}

#[test]
fn a_failed_load_leaves_the_schema_alone() {
    let db = table("c Int32, d Date", "", "5, '2024-01-01'");
    db.input("SELECT toInt32(2) AS id, toInt64(6) AS c, toDate32('2200-01-01') AS d, 'x' AS s");
    db.refuses("append t in.parquet --schema-evolution add", &["2200-01-01 does not fit Date"]);
}

#[test]
fn names_that_differ_in_case_are_reported_and_can_be_mapped() {
    let db = table("`unit price` Int32", "", "5");
    db.input("SELECT toInt32(6) AS Unit_Price, toInt32(2) AS id");
    for policy in POLICIES {
        db.refuses(
            &format!("append t in.parquet --schema-evolution {policy}"),
            &["`Unit_Price`", "`unit price`", "--rename"],
        );
    }
    db.load(r#"append t in.parquet --rename "Unit_Price=unit price""#);
    assert_eq!(db.rows(), "1 5 | 2 6");
}

#[test]
fn a_renamed_column_keeps_its_data_in_every_mode() {
    for command in [
        "append t in.parquet",
        "upsert t in.parquet --key new",
        "replace t in.parquet --on new --value 6 --atomic",
    ] {
        let db = table("old Int32", "", "5");
        db.input("SELECT toInt32(2) AS id, toInt64(6) AS new");
        db.refuses(&format!("{command} --rename old=new"), &["would alter the table"]);
        let run = db.run(&format!("{command} --rename old=new --schema-evolution iceberg --json"));
        assert_eq!(
            run.json()["schema_changes"][0],
            serde_json::json!({"change": "rename", "column": "old", "to": "new"})
        );
        assert!(
            run.stderr.contains("rename `old` to `new`, widen `new` from Int32 to Int64"),
            "{}",
            run.stderr
        );
        assert_eq!((db.columns(), db.rows()), ("id Int32 | new Int64".into(), "1 5 | 2 6".into()));
        let again = db.load(&format!("{command} --rename old=new --schema-evolution iceberg"));
        assert_eq!(again["schema_changes"], serde_json::json!([]));
    }
}

#[test]
fn old_rows_read_the_same_as_defaults_come_and_go() {
    let db = table("c Int32", "", "0");
    db.sql("SYSTEM STOP MERGES t;\nALTER TABLE t ADD COLUMN late Nullable(Int32), ADD COLUMN five Int32 DEFAULT 5;\nSYSTEM START MERGES t");
    let load = |id: i32, input: &str, flags: &str| {
        db.input(&format!("SELECT toInt32({id}) AS id, toInt32(0) AS c {input}"));
        db.load(&format!("append t in.parquet --schema-evolution add {flags}"))["schema_changes"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(load(2, "", "--default late=1+1 --default five=6"), 2);
    assert_eq!(load(3, "", "--default late=1+1 --default five=6"), 0);
    assert_eq!(load(4, ", toInt32(9) AS five", "--no-default five --no-default late"), 2);
    assert_eq!(
        db.sql("SELECT id, late, five FROM t ORDER BY id"),
        "1 \\N 5 | 2 2 6 | 3 2 6 | 4 \\N 9"
    );
}

#[test]
fn nullability_comes_from_the_data() {
    let columns = [("full", Some(1)), ("holey", None)]
        .map(|(name, value)| (name, std::sync::Arc::new(Int32Array::from(vec![value])) as _, true));
    let rows = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let blind = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).build();
    for (file, flags, full) in [
        ("in.parquet", "", "Nullable(Int32)"),
        ("in.parquet", "--nullable data", "Int32"),
        ("in.arrow", "--schema-evolution iceberg", "Int32"),
        ("blind.parquet", "--nullable data", "Nullable(Int32)"),
    ] {
        let db = Db::new();
        db.save("in.parquet", &rows);
        db.save("in.arrow", &rows);
        db.file("blind.parquet", parquet_bytes(&rows, Some(blind.clone())));
        db.load(&format!("append t {file} {flags}"));
        assert_eq!(db.columns(), format!("full {full} | holey Nullable(Int32)"), "{file} {flags}");
    }
}

#[test]
fn a_dry_run_shows_the_write_and_changes_nothing() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (d Date, n Int32) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY d;
        INSERT INTO t VALUES ('2024-01-01', 1), ('2024-01-20', 2), ('2024-02-01', 3), ('2024-04-01', 4)",
    );
    db.input("SELECT * FROM values('d Date32, n Int64, s String', ('2024-03-01', 1, 'x'), ('2025-01-01', 6, 'y'))");
    let before = db.state();
    let replace = "replace t in.parquet --from 2024-01-15 --to 2024-03 --schema-evolution add";
    let shown = db.run(&format!("{replace} --dry-run")).ok().replace(&db.name, "db");
    // The target's own settings vary with the server's version.
    let line = |line: &str| line.split_once(" SETTINGS").map_or(line, |(head, _)| head).to_owned();
    pin_statements!(shown.lines().map(line).collect::<Vec<_>>().join("\n"));
    assert_eq!(db.state(), before);

    for command in [
        replace,
        "upsert t in.parquet --key n",
        "replace t in.parquet --present",
        "append u in.parquet --partition-by s",
    ] {
        let plan = db.load(&format!("{command} --dry-run"));
        let report = db.load(command);
        for key in [
            "rows_written",
            "rows_outside",
            "partitions_replaced",
            "partitions_cleared",
            "partitions_appended",
            "schema_changes",
            "created",
        ] {
            assert!(report.get(key).is_some(), "{command}: the report has no {key}");
            assert_eq!(plan[key], report[key], "{command}: {key}");
        }
        assert_eq!(listed(&plan["warnings"]), listed(&report["warnings"]));
    }
}

#[test]
fn old_zeros_stay_zeros_in_a_column_that_becomes_nullable() {
    let db = table("c Int32", "", "5");
    db.sql("ALTER TABLE t ADD COLUMN late Int32");
    db.input("SELECT toInt32(2) AS id, toInt32(6) AS c");
    db.load("append t in.parquet --schema-evolution add");
    assert_eq!(db.rows(), "1 5 0 | 2 6 \\N");
}

#[test]
fn a_column_is_not_rewritten_under_one_that_is_materialized_from_it() {
    let db = table("c Int32, m UInt64 MATERIALIZED ifNull(c, 0) + rand()", "", "5");
    db.input("SELECT toInt32(2) AS id, NULL::Nullable(Int32) AS c");
    db.refuses("append t in.parquet --schema-evolution add", &["made nullable", "column `m`"]);
}
