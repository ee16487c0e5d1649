//! What cells become, in a new table and in one that exists.

use super::{bare_columns, create, in_order, table};
use crate::rig::{Db, listed};

/// A file with these `cells` in the column `v`.
fn column(cells: &[&str]) -> String {
    cells.iter().fold("v\tk\n".to_owned(), |text, cell| format!("{text}{cell}\t0\n"))
}

#[test]
fn a_new_column_gets_a_type_that_keeps_every_value() {
    let db = Db::new();
    let time = "DateTime64(6, 'UTC')";
    let cases: &[(&[&str], &str, &str)] = &[
        (&["1", "", "-9223372036854775808"], "Int64", "1 | \\N | -9223372036854775808"),
        (&["1", "18446744073709551615"], "UInt64", "1 | 18446744073709551615"),
        (&["-1", "18446744073709551615"], "Decimal(38, 0)", "-1 | 18446744073709551615"),
        (&["0.30000000000000004", "1e-3", "NaN"], "Float64", "0.30000000000000004 | 0.001 | nan"),
        (&["12345678901234567.891", "1"], "Decimal(38, 3)", "12345678901234567.891 | 1"),
        (&["9007199254740993", "0.5"], "Decimal(38, 1)", "9007199254740993 | 0.5"),
        (&["1,234.5", "2,000"], "Float64", "1234.5 | 2000"),
        (&["1.234,5", "2.000"], "Float64", "1234.5 | 2000"),
        (&["1,234,567", "1 000"], "Int64", "1234567 | 1000"),
        (&["1.234", "2.5"], "Float64", "1.234 | 2.5"),
        (&["1", "00123"], "String", "1 | 00123"),
        (&["0E8", "123"], "String", "0E8 | 123"),
        (&["+4930123456"], "String", "+4930123456"),
        (&["192.168.100.200"], "String", "192.168.100.200"),
        (&["TRUE", "false"], "Bool", "true | false"),
        (&["NA", "None", "\"\"", "", "'x"], "String", "NA | None |  | \\N | 'x"),
        (&["1955-05-05", "\"\""], "Date32", "1955-05-05 | \\N"),
        (&["01/02/2024", "13/02/2024"], "Date32", "2024-02-01 | 2024-02-13"),
        (&["1/2/2024", "2/13/2024"], "Date32", "2024-01-02 | 2024-02-13"),
        (
            &["5 Jan 2024", "March 7, 2024", "2024/4/9"],
            "Date32",
            "2024-01-05 | 2024-03-07 | 2024-04-09",
        ),
        (&["2024-01-01T12:00:00+02:00"], time, "2024-01-01 10:00:00.000000"),
        (&["12/31/2024 12:05 AM"], time, "2024-12-31 00:05:00.000000"),
        (
            &["2024-01-01 00:00:00.123456789"],
            "DateTime64(9, 'UTC')",
            "2024-01-01 00:00:00.123456789",
        ),
    ];
    for (cells, ty, stored) in cases {
        assert_eq!(create(&db, column(cells), ""), "", "{cells:?}");
        assert_eq!(bare_columns(&db), format!("v {ty} | k Int64"), "{cells:?}");
        assert_eq!(db.sql("SELECT v FROM t"), *stored);
    }
}

#[test]
fn an_ambiguous_column_stays_text_until_a_flag_settles_it() {
    let db = Db::new();
    let cases: &[(&[&str], &str, &str)] = &[
        (&["01/02/2024"], "--date-format %m/%d/%Y", "2024-01-02"),
        (&["31.12.24"], "--date-format %d.%m.%y", "2024-12-31"),
        (&["1,234"], "--decimal-comma", "1.234"),
        (&["1,234"], "--decimal-comma=false", "1234"),
        (
            &["2024-01-01 00:00Z", "2024-01-01 09:00"],
            "--timezone Asia/Tokyo",
            "2024-01-01 00:00:00.000000 | 2024-01-01 00:00:00.000000",
        ),
        (&["1", "2", "3", "?"], "--null ?", "1 | 2 | 3 | \\N"),
    ];
    for (cells, flag, stored) in cases {
        let warnings = create(&db, column(cells), "");
        assert!(warnings.contains("`v` stays text"), "{cells:?}: {warnings}");
        assert!(warnings.contains(flag.split(' ').next().unwrap()), "{warnings}");
        assert_eq!(db.sql("SELECT v FROM t"), cells.join(" | "));
        assert_eq!(create(&db, column(cells), flag), "");
        assert_eq!(db.sql("SELECT v FROM t"), *stored);
    }
}

#[test]
fn the_last_row_of_a_large_input_has_its_say() {
    let db = Db::new();
    let many = "1,01/02/2024,7,some text to fill blocks\n".repeat(120_000);
    create(&db, format!("a,b,c,d\n{many}0.5,02/13/2024,007,x\n"), "--nullable data");
    assert_eq!(db.columns(), "a Float64 | b Date32 | c String | d String");
    assert_eq!(
        db.sql("SELECT count(), min(a), min(b), min(c) FROM t"),
        "120001 0.5 2024-01-02 007"
    );
}

#[test]
fn cells_are_parsed_as_the_types_of_an_existing_table() {
    let db = table("s String, n Nullable(Int16), d Decimal(9, 2), day Date, e Enum8('NA' = 1)");
    db.file("in.csv", "e;day;d;n;s\nNA;01.02.2024;1.234,50;NA; 1,50\nNA;13.02.2024;2;007;NA\n");
    let report = db.load("append t in.csv");
    assert_eq!(in_order(&db), " 1,50 \\N 1234.5 2024-02-01 NA | NA 7 2 2024-02-13 NA");
    assert!(listed(&report["warnings"]).contains("read as null"));
}

#[test]
fn ambiguous_cells_do_not_go_into_an_existing_table() {
    let db = table("n Float64, day Date");
    db.file("in.csv", "n;day\n1;2024-01-01\n1.234;2024-01-01\n");
    db.refuses("append t in.csv", &["line 3", "`n`", "1.234", "--decimal-comma"]);
    db.load("append t in.csv --decimal-comma");
    db.file("in.csv", "n,day\n1.234,01/02/2024\n");
    db.refuses("append t in.csv", &["line 2", "`day`", "01/02/2024", "--date-format"]);
    db.load("append t in.csv --date-format %d/%m/%Y");
    assert_eq!(db.rows(), "1 2024-01-01 | 1.234 2024-02-01 | 1234 2024-01-01");
}

#[test]
fn a_column_changes_only_when_a_value_needs_it() {
    let db = table("a Int8, b Int32, f Float32, g Float32, s String");
    db.file("in.csv", "a,b,f,g,s\n1,2,0.1,0.5,x\n");
    db.load("append t in.csv --schema-evolution add");
    assert_eq!(db.columns(), "a Int8 | b Int32 | f Float32 | g Float32 | s String");
    db.file("in.csv", "a,b,f,g,s\n1,5000000000,0.1,0.123456789,\n");
    db.refuses("append t in.csv", &["line 2", "`b`", "5000000000", "widens the column to Int64"]);
    db.load("append t in.csv --schema-evolution add");
    assert_eq!(db.columns(), "a Int8 | b Int64 | f Float32 | g Float64 | s Nullable(String)");
    assert_eq!(db.rows(), "1 2 0.1 0.5 x | 1 5000000000 0.1 0.123456789 \\N");
}

#[test]
fn a_date_pattern_leaves_columns_of_numbers_alone() {
    let db = Db::new();
    create(&db, "id,at\n1,1700000000\n", "--date-format %s");
    assert_eq!(bare_columns(&db), "id Int64 | at DateTime64(6, 'UTC')");
    create(&db, "PAR1,day\n20240102,20240102\n5,20240103\n", "--date-format %Y%m%d");
    assert_eq!(bare_columns(&db), "PAR1 Int64 | day Date32");
}

#[test]
fn clocks_go_on_changing_after_2099_as_they_do_on_the_server() {
    let db = table("at DateTime64(0, 'Europe/Berlin')");
    let times = ["2100-07-01 12:00:00", "2150-03-28 12:00:00", "2150-03-29 12:00:00"];
    db.file("in.csv", format!("at\n{}", times.join("\n")));
    db.load("append t in.csv");
    assert_eq!(db.rows(), times.join(" | "));
}
