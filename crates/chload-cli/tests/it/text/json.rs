//! JSON Lines and JSON arrays.

use super::{bare_columns, create, in_order, table};
use crate::rig::Db;

#[test]
fn lines_arrays_and_indented_objects_give_the_same_table() {
    let db = Db::new();
    let first =
        r#"{"n": 9007199254740993, "s": "007", "o": {"a": [1.50, null]}, "m": 1, "f": NaN}"#;
    let second = r#"{"m": "x", "n": null, "s": "\u00e9", "f": -Infinity, "d": "2024-01-02"}"#;
    for text in [
        format!("{first}\r\n\r\n{second}"),
        format!("\u{feff}[{first},{second}]"),
        format!("[\n{first},\n{second}\n]\n").replace(", \"", ",\n  \""),
        format!("{first}\n{second}\n").replace(", \"", ",\n  \""),
    ] {
        assert_eq!(create(&db, &text, ""), "");
        assert_eq!(
            bare_columns(&db),
            "n Int64 | s String | o String | m String | f Float64 | d Date32"
        );
        assert_eq!(
            in_order(&db),
            r#"9007199254740993 007 {"a":[1.50,null]} 1 nan \N | \N é \N x -inf 2024-01-02"#
        );
    }
}

#[test]
fn a_key_on_the_last_line_is_a_column() {
    let db = table("n Int64");
    db.file(
        "in.jsonl",
        format!("{}{{\"n\":2,\"late\":true}}\n", format!("{{\"n\":1{:90}}}\n", "").repeat(25_000)),
    );
    db.refuses("append t in.jsonl", &["`late`"]);
    db.load("append t in.jsonl --schema-evolution add");
    assert_eq!(db.columns(), "n Int64 | late Nullable(Bool)");
    assert_eq!(db.sql("SELECT count(), count(late) FROM t"), "25001 1");
}

#[test]
fn nested_values_can_be_native() {
    let db = Db::new();
    let text =
        r#"[{"l": [1, null], "o": {"z": [], "a": 1}}, {"l": [2.5], "o": {"z": ["x"], "a": "y"}}]"#;
    create(&db, text, "--nested native");
    assert_eq!(
        db.columns().replace("\\n", "").replace("    ", ""),
        "l Array(Nullable(Float64)) | o Tuple(z Array(Nullable(String)), a Nullable(String))"
    );
    assert_eq!(in_order(&db), "[1,NULL] ([],'1') | [2.5] (['x'],'y')");
}

#[test]
fn bad_json_is_refused_with_its_line() {
    let db = table("a Nullable(Int64)");
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for (text, words) in [
        ("{\"a\":1}\n{\"a\":1.5}\n", &["line 2", "`a`", "1.5"][..]),
        ("{\"a\":1}\n{\"a\":\n{\"a\":1}\n", &["line 2", "not valid"]),
        ("{\"a\":1}\n\n{\"a\":1,\"a\":2}\n", &["line 3", "`a`", "twice"]),
        ("{\"a\":1}\n{\"a\":[NaN]}\n", &["line 2", "NaN"]),
        ("[{\"a\":1},\n7]", &["line 2", "not an object"]),
        ("[{\"a\":1},\n{\"a\":2}", &["line 2", "ends inside the array"]),
        ("[{\"a\":1},\n{\"a\":\n}]", &["line 3", "not valid"]),
        ("[]", &["no columns"]),
        (&deep, &["line 1", "limit of 512"]),
    ] {
        db.file("in.json", text);
        db.refuses("append t in.json", words);
    }
}
