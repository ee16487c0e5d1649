//! Files that look like another table than they are.

use super::{bare_columns, create};
use crate::rig::{Db, in_order, table};

#[test]
fn records_are_found_inside_an_envelope() {
    let db = Db::new();
    let envelope = "{\"meta\": [{\"name\": \"data\"}], \"x\": {\"data\": [{\"no\": 1}]}, \"s\": \"\\\"data\\\":[\",\n\
                    \"data\": [\n{\"id\": 1, \"s\": \"]}\"},\n{\"id\": 2}\n], \"rows\": 2}\n";
    assert!(
        create(&db, envelope, "")
            .contains("--records KEY reads the objects under a key as rows: `meta`, `data`")
    );
    assert_eq!(create(&db, envelope.repeat(2), "--records data"), "");
    assert_eq!(in_order(&db), r"1 ]} | 2 \N | 1 ]} | 2 \N");
    db.file("in.txt", envelope);
    db.refuses("append t in.txt", &["--records KEY"]);

    db.file("in.txt", envelope.replace("\"id\": 2", "\"id\": \"two\""));
    db.refuses("append t in.txt --records data", &["line 4", "\"two\""]);
    db.refuses("append t in.txt --records rows", &["no array under that key"]);
    db.file("in.txt", envelope.trim_end_matches(['}', '\n']));
    db.refuses("append t in.txt --records data", &["ends inside"]);
    db.file("in.txt", envelope.replace("\"rows\": 2", "\"exception\": \"Code: 241\""));
    db.refuses("append t in.txt --records data", &["the query that wrote them failed"]);

    create(&db, envelope, "--records x.data");
    assert_eq!(bare_columns(&db), "no Int64");
}

#[test]
fn a_row_of_types_is_not_data() {
    let db = Db::new();
    let text = "code,name\nString,\"Nullable(Decimal(9, 2))\"\nNO,1.5\n";
    assert!(create(&db, text, "").contains("--skip-rows 0"));
    assert_eq!(in_order(&db), "NO 1.5");
    create(&db, text, "--skip-rows 0");
    assert_eq!(db.sql("SELECT count() FROM t"), "2");
    assert_eq!(create(&db, "old,new\nInt8,Int16\nDate,Date32\n", ""), "");
    assert_eq!(in_order(&db), "Int8 Int16 | Date Date32");
}

#[test]
fn a_lone_row_and_a_lone_header_get_warnings() {
    let db = Db::new();
    assert!(create(&db, "17,2.5,pear\n", "").contains("if it is data, give --no-header"));
    assert!(create(&db, "id,name\n", "").contains("the types of new columns are guesses"));
    assert_eq!(db.warnings("append t in.txt"), "");
}

#[test]
fn whole_lines_in_one_column_get_a_warning() {
    let db = Db::new();
    let text = "# nightly export\n10;20 #late;ok\n30;40\n";
    assert!(
        create(&db, text, "")
            .contains("each line is read as one column, though many hold a semicolon")
    );
    assert_eq!(create(&db, text, "--delimiter ,"), "");
    assert_eq!(create(&db, "name\n\"Doe, J\"\n\"Roe, R\"\n", ""), "");
}

#[test]
fn repeated_names_become_distinct() {
    let db = Db::new();
    assert!(
        create(&db, "Other,Other,Other_2,Other\na,b,c,d\n", "")
            .contains("`Other` again in column 2")
    );
    assert_eq!(
        bare_columns(&db),
        "Other String | Other_3 String | Other_2 String | Other_4 String"
    );
    assert_eq!(in_order(&db), "a b c d");
}

#[test]
fn control_characters_are_shown_escaped() {
    let db = table("id Int32");
    db.file("in.jsonl", "{\"id\": \"\\u001b[2J\\u009b\", \"\\u001b]0;x\\u0007\": 1}\n");
    for flags in
        ["", "--schema-evolution tolerate", "--schema-evolution add --ignore id --dry-run -v"]
    {
        let run = db.run(&format!("append t in.jsonl {flags}"));
        let shown = run.stderr + &String::from_utf8(run.stdout).unwrap();
        assert!(shown.contains("1b"), "{shown}");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
}
