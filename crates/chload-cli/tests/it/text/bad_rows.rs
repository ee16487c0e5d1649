//! Rows and files that cannot be loaded.

use serde_json::{Value, json};

use super::table;
use crate::rig::Db;

#[test]
fn a_bad_row_fails_the_load_and_is_located() {
    let db = table("a Int64, b String");
    for (text, words) in [
        (&b"a,b\n1,\"x\ny\"\n12x,z\n"[..], &["in.csv, line 4, column `a`", "\"12x\""][..]),
        (b"a,b\r1,x\r2,y,z\r", &["line 3", "3 fields", "2,y,z"]),
        (b"a,b\n1,x\n2,y,\n", &["line 3", "3 fields"]),
        (b"a,b\n1,x,y\n2,x,y\n", &["line 2", "more fields"]),
        (b"a,b\n1,x\n2\n", &["line 3", "`b`", "1 field"]),
        (b"a,b\n1,\"x\n2,y\n", &["line 2", "`b`", "not closed"]),
        (b"a,b\n1,\"x\\\"y\"\n", &["line 2", "`b`", "not closed"]),
        (b"a,b\n,x\n", &["line 2", "`a`", "null"]),
        (b"a,b\n1,\xc3\xa9\n2,\xff\n", &["line 3", "`b`", "--encoding"]),
        (b"\xff\xfea\0,\0b\0\n\x001\0,\0\0\xd8\n\0", &["line 2", "`b`", "--encoding"]),
        (b"A,b\n1,x\n", &["differs only in case"]),
        (b"", &["empty"]),
        (b"PK\x03\x04....xl/workbook.xml", &["spreadsheet"]),
        (b"\x01\x02\x03\x80", &["not recognised"]),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\xd4", &["cannot read"]),
    ] {
        db.file("in.csv", text);
        db.refuses("append t in.csv", words);
    }
}

#[test]
fn a_record_past_the_limit_is_refused() {
    let db = table("a Int64, b String");
    db.file("in.csv", format!("a,b\n1,x\n2,x\n3,\"{}", "y".repeat(65 << 20)));
    db.refuses("append t in.csv", &["line 4", "64 MiB"]);
}

fn rejects(db: &Db) -> Vec<Value> {
    let text = std::fs::read_to_string(db.path("bad.jsonl")).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn bad_rows_within_the_allowance_are_written_down() {
    let db = table("a Int8, b String");
    db.file("in.csv", "a,b\n1,x\n300,y\n2,\"open\n3,z,z\n4,\"fine\"\n");
    db.refuses("append t in.csv --max-errors 2", &["line 5", "--max-errors 2"]);
    db.refuses("append t in.csv --max-errors 3 --rejects in.csv", &["is an input"]);
    let flags = "--max-errors 3 --rejects bad.jsonl";
    assert_eq!(db.load(&format!("append t in.csv {flags} --dry-run"))["rows_rejected"], 3);
    assert!(!db.path("bad.jsonl").exists());

    let report = db.load(&format!("append t in.csv {flags}"));
    assert_eq!(
        [&report["rows_written"], &report["rows_rejected"], &report["rows_outside"]],
        [2, 3, 0]
    );
    assert_eq!(db.rows(), "1 x | 4 fine");
    let rejects = rejects(&db);
    let reason = "\"300\" does not fit Int8";
    let first =
        json!({"file": "in.csv", "line": 3, "column": "a", "reason": reason, "row": "300,y"});
    assert_eq!(rejects[0], first);
    assert_eq!([&rejects[1]["row"], &rejects[2]["row"]], ["2,\"open", "3,z,z"]);
}

#[test]
fn bad_json_lines_can_be_left_out_and_add_no_column() {
    let db = Db::new();
    db.file("in.jsonl", "{\"a\":1}\n{\"b\":1,\"b\":2}\n{\"a\":\n{\"a\":2}\n");
    db.load("append t in.jsonl --max-errors 2 --rejects bad.jsonl");
    assert_eq!(db.rows(), "1 | 2");
    assert_eq!(rejects(&db).iter().map(|row| &row["line"]).collect::<Vec<_>>(), [2, 3]);
}

#[test]
fn rows_outside_the_scope_are_not_bad_rows() {
    let db = table("a Int8, b Int8");
    db.file("in.csv", "a,b\n1,1\n2,x\n1,y\n");
    let replace = "replace t in.csv --on a --value 1 --max-errors 5";
    db.refuses(&format!("{replace} --outside error"), &["line 3", "outside the scope"]);
    let report = db.load(replace);
    assert_eq!(
        [&report["rows_written"], &report["rows_rejected"], &report["rows_outside"]],
        [1, 1, 1]
    );
}
