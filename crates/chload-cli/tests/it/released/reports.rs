//! The keys of every `--json` output, and the types of their values.

use serde_json::{Value, json};

use crate::rig::Db;

/// Asserts that `actual` has all that `pinned` has. `"<text>"`, `"<count>"` and `"<number>"` stand
/// for any value of that type, and `["<text>", "..."]` for a list of one or more.
#[track_caller]
fn assert_has(actual: &Value, pinned: &Value) {
    match pinned {
        Value::Object(keys) => {
            for (key, value) in keys {
                assert_has(actual.get(key).unwrap_or_else(|| panic!("{key} in {actual}")), value);
            }
        }
        Value::Array(items) if items.last() == Some(&json!("...")) => {
            assert!(!actual.as_array().unwrap().is_empty());
            for item in actual.as_array().unwrap() {
                assert_has(item, &items[0]);
            }
        }
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "{actual}");
            for (index, item) in items.iter().enumerate() {
                assert_has(&actual[index], item);
            }
        }
        _ if pinned == "<text>" => assert!(actual.is_string(), "{actual}"),
        _ if pinned == "<count>" => assert!(actual.is_u64(), "{actual}"),
        _ if pinned == "<number>" => assert!(actual.is_number(), "{actual}"),
        _ => assert_eq!(actual, pinned),
    }
}

/// The keys that reports and plans share, with `changes` to those of a write that did nothing.
fn outcome(db: &Db, changes: &Value) -> Value {
    let mut all = json!({
        "table": format!("{}.t", db.name), "created": false, "skipped": false,
        "rows_written": 0, "rows_outside": 0, "rows_rejected": 0, "rows_deleted": 0,
        "partitions_appended": [], "partitions_replaced": [], "partitions_cleared": [],
        "schema_changes": [], "warnings": [],
    });
    all.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    all
}

#[test]
fn plans_and_reports() {
    let db = Db::new();
    db.file("first.csv", "part,n\n1,10\n2,20\n3,30\n");
    db.file("second.csv", "part,n\n1,11\n3,31\n1,2,3\n");
    let cases = [
        (
            "append t first.csv --partition-by part",
            json!(null),
            json!({ "mode": "append", "created": true, "rows_written": 3,
                    "partitions_appended": ["1", "2", "3"] }),
        ),
        (
            "replace t second.csv --from 1 --to 2 --max-errors 1",
            json!("<text>"),
            json!({ "mode": "replace", "rows_written": 1, "rows_outside": 1, "rows_rejected": 1,
                    "partitions_replaced": ["1"], "partitions_cleared": ["2"],
                    "warnings": ["<text>", "..."] }),
        ),
        (
            "upsert t first.csv --key part",
            json!("<text>"),
            json!({ "mode": "upsert", "rows_written": 3, "partitions_replaced": ["1", "2", "3"] }),
        ),
        (
            "delete t --value 3",
            json!("<text>"),
            json!({ "mode": "delete", "rows_deleted": 1, "partitions_cleared": ["3"] }),
        ),
    ];
    for (arguments, scope, changes) in cases {
        let plan = db.load(&format!("{arguments} --dry-run"));
        assert_has(&plan, &outcome(&db, &changes));
        assert_has(&plan, &json!({ "dry_run": true, "scope": scope, "sql": ["<text>", "..."] }));
        let input = if changes["mode"] == "delete" { json!([]) } else { json!(["<text>", "..."]) };
        assert_has(&plan["input"], &input);

        let report = db.load(arguments);
        assert_has(&report, &outcome(&db, &changes));
        assert_has(&report["seconds"], &json!("<number>"));
        assert!(report["atomic"].is_boolean());
    }
    assert_eq!(db.load("replace t first.csv --all --atomic")["atomic"], true);
}

#[test]
fn a_job_gives_a_list() {
    let db = Db::new();
    db.file("job.toml", "[[table]]\nname = 't'\ninput = 'absent.csv'\noptional = true");
    let skipped = json!([outcome(&db, &json!({ "mode": "append", "skipped": true }))]);
    for arguments in ["run job.toml", "run job.toml --dry-run", "watch job.toml --dry-run"] {
        assert_has(&db.load(arguments), &skipped);
    }
}

#[test]
fn check_clean_count_read_and_sql() {
    let db = Db::new();
    db.sql("CREATE TABLE t (a Nullable(Int8)) ORDER BY ();\nINSERT INTO t VALUES (1), (1), (NULL)");
    let cases = [
        (
            "check",
            json!({ "url": "<text>", "user": "<text>", "version": "<text>", "timezone": "<text>",
                    "databases": ["<text>", "..."],
                    "table": null, "exists": null, "missing_grants": null }),
        ),
        (
            "check t",
            json!({ "table": format!("{}.t", db.name), "exists": true, "missing_grants": null }),
        ),
        ("check other", json!({ "exists": false })),
        ("clean --pin-database", json!({ "removed": [], "finished": [], "spared": "<count>" })),
        ("count t", json!({ "rows": 3 })),
        (
            "count t --by a",
            json!({ "rows": 3, "by": "a",
                    "groups": [{ "value": "1", "rows": 2 }, { "value": null, "rows": 1 }] }),
        ),
        ("read t -o out.csv", json!({ "rows": 3, "output": "out.csv" })),
        ("read t --dry-run", json!({ "rows": 3 })),
        ("sql \"SELECT 1\" --dry-run", json!({ "sql": ["SELECT 1"] })),
        ("sql \"SELECT 1 AS one\"", json!({ "one": 1 })),
    ];
    for (arguments, pinned) in cases {
        assert_has(&db.load(arguments), &pinned);
    }
}

#[test]
fn each_kind_of_schema_change() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (id Int32, narrow Int32, required Int32, old Int32, gone Int32, \
         plain Int32, filled Int32 DEFAULT 1) ORDER BY id",
    );
    db.input(
        "SELECT 1::Int32 AS id, 1::Int64 AS narrow, NULL::Nullable(Int32) AS required, \
         1::Int32 AS old, 1::Int32 AS plain, 1::Int32 AS filled, 1::Int32 AS added",
    );
    let arguments = "append t in.parquet --schema-evolution iceberg --rename old=new \
                     --default plain=7 --no-default filled";
    let pinned = [
        json!({ "change": "add", "column": "added", "type": "Nullable(Int32)" }),
        json!({ "change": "drop", "column": "gone" }),
        json!({ "change": "rename", "column": "old", "to": "new" }),
        json!({ "change": "widen", "column": "narrow", "from": "Int32", "to": "Int64" }),
        json!({ "change": "make_nullable", "column": "required",
                "from": "Int32", "to": "Nullable(Int32)" }),
        json!({ "change": "set_default", "column": "plain", "default": "7" }),
        json!({ "change": "remove_default", "column": "filled" }),
    ];
    for output in [db.load(&format!("{arguments} --dry-run")), db.load(arguments)] {
        let changes = output["schema_changes"].as_array().unwrap();
        assert_eq!(changes.len(), pinned.len(), "{changes:?}");
        for change in &pinned {
            let same_kind = changes.iter().find(|other| other["change"] == change["change"]);
            assert_has(same_kind.unwrap(), change);
        }
    }
}
