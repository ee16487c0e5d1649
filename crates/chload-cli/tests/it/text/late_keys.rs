//! JSON for an existing table is read once, by the keys of its first records. Later ones may differ.

use super::table;
use crate::rig::Db;

/// Two files of records with only `id` and `n`, and then a file that holds `last`.
fn records(db: &Db, last: impl AsRef<[u8]>) {
    db.file("in/a.jsonl", "{\"id\":1,\"n\":1}\n{\"id\":2,\"n\":1}\n");
    db.file("in/b.jsonl", "{\"id\":3,\"n\":1}\n{\"id\":4,\"n\":1}\n");
    db.file("in/c.jsonl", last);
}

fn last_rows(db: &Db) -> String {
    db.sql("SELECT * FROM t WHERE id >= 4 ORDER BY id")
}

#[test]
fn records_are_read_again_only_if_their_keys_differ() {
    for (last, is_read_again) in [(r#"{"n":2,"id":5}"#, false), (r#"{"id":5}"#, true)] {
        let db = table("id Int32, n Int32 DEFAULT 2");
        records(&db, last);
        let run = db.run("append t in -v");
        run.ok();
        assert_eq!(run.stderr.contains("reading the input again"), is_read_again, "{last}");
        assert_eq!(db.rows(), "1 1 | 2 1 | 3 1 | 4 1 | 5 2");
    }
}

#[test]
fn a_late_key_fills_its_column_under_every_policy() {
    for policy in ["none", "tolerate", "add", "iceberg"] {
        for (column, earlier) in [("Nullable(String)", r"\N"), ("String DEFAULT 'old'", "old")] {
            let db = table(&format!("id Int32, n Int32, late {column}"));
            records(&db, r#"{"id":5,"n":2,"late":"x"}"#);
            let command = format!("append t in --schema-evolution {policy}");
            let plan = db.load(&format!("{command} --dry-run"));
            let report = db.load(&command);
            assert_eq!(last_rows(&db), format!("4 1 {earlier} | 5 2 x"), "{policy}");
            assert_eq!(db.sql("SELECT count() FROM t"), "5");
            for key in ["rows_written", "values_defaulted", "schema_changes", "warnings"] {
                assert_eq!(plan[key], report[key], "{key} under {policy}");
            }
            assert_eq!(report["warnings"], serde_json::json!([]), "{policy}");
        }
    }
}

#[test]
fn a_late_record_without_a_needed_key_is_refused() {
    let db = table("id Int32, n Int32");
    records(&db, r#"{"id":5}"#);
    db.refuses("append t in", &["c.jsonl", "`n`"]);

    let db = table("id Int32, n Nullable(Int32), s String");
    records(&db, r#"{"id":5}"#);
    db.refuses("upsert t in --key id --partial", &["`n`"]);
}

#[test]
fn a_late_key_is_part_of_a_partial_upsert_or_refused() {
    let db = table("id Int32, n Int32, late Nullable(String)");
    db.sql("INSERT INTO t VALUES (1, 0, 'kept'), (5, 0, 'old')");
    records(&db, r#"{"id":5,"n":2,"late":"new"}"#);
    db.refuses("upsert t in --key id --partial", &["`late`"]);
}

#[test]
fn a_feed_may_name_its_deletes_only_in_late_records() {
    let db = table("id Int32, n Int32");
    db.sql("INSERT INTO t VALUES (5, 0)");
    records(&db, r#"{"id":5,"op":"d"}"#);
    db.load("upsert t in --key id --delete-when op=d");
    assert_eq!(db.rows(), "1 1 | 2 1 | 3 1 | 4 1");
}

#[test]
fn added_columns_and_a_load_id_outlast_the_second_reading() {
    let db = table("id Int32, n Nullable(Int32), site String, k Int32, source String");
    db.file("k=7/a.jsonl", "{\"id\":1,\"n\":1}\n{\"id\":2,\"n\":1}\n");
    db.file("k=7/b.jsonl", "{\"id\":3,\"n\":1}\n{\"id\":4,\"n\":1}\n");
    db.file("k=7/c.jsonl", r#"{"id":5}"#);
    let command = "append t k=7 --set site=eu --file-column source --load-id once";
    assert_eq!(db.load(command)["rows_written"], 5);
    assert_eq!(db.load(command)["skipped"], true);
    assert_eq!(last_rows(&db), r"4 1 eu 7 k=7/b.jsonl | 5 \N eu 7 k=7/c.jsonl");
}

#[test]
fn a_pipe_with_a_late_key_and_another_encoding_is_read_again() {
    let db = table("id Int32, s Nullable(String), late Nullable(Int32)");
    let mut text = format!("{{\"id\":1,\"s\":\"a\"{:900}}}\n", "").repeat(10_000).into_bytes();
    text.extend(b"{\"id\":5,\"s\":\"caf\xe9\",\"late\":7}\n");
    let report = db.pipe("append t - --json", &text).json();
    assert_eq!(report["rows_written"], 10_001);
    assert_eq!(report["warnings"].as_array().unwrap().len(), 1, "{report}");
    assert_eq!(last_rows(&db), "5 café 7");
}

#[test]
fn a_late_key_takes_the_place_of_a_folder_s_column_in_the_warnings() {
    let db = table("id Int32, n Int32");
    records(&db, r#"{"id":5,"n":1,"k":4}"#);
    std::fs::rename(db.path("in"), db.path("k=1")).unwrap();
    let warnings = db.warnings("append t k=1 --schema-evolution tolerate");
    assert!(warnings.contains("`k` is not a column") && !warnings.contains("folder"), "{warnings}");
}
