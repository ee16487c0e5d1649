//! The ways in which one table is saved as delimited text.

use std::io::Write;

use serde_json::Value;

use super::{bare_columns, create, table};
use crate::rig::{Db, listed, public_data, public_files};

const CLEAN: &str = "id,name,price\n1,Zoë,1.5\n2,\"a\"\"b\",20.25\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn each_way_of_saving_gives_the_same_table() {
    let db = Db::new();
    let with = |from: &str, to: &str| CLEAN.replace(from, to);
    // A zstd frame of one block that is stored as it is.
    let block = (CLEAN.len() as u32 * 8 + 1).to_le_bytes();
    let zstd = [b"\x28\xb5\x2f\xfd\0\0", &block[..3], CLEAN.as_bytes()].concat();
    let saved: Vec<(Vec<u8>, &str)> = vec![
        (CLEAN.into(), ""),
        (with(",", "\t").into(), ""),
        (with(",", "|").into(), ""),
        (with(",", ", ").into(), ""),
        (with(",", ";").replace('.', ",").into(), ""),
        (format!("sep=:\n{}", with(",", ":")).into(), ""),
        (with("\n", "\r\n").into(), ""),
        (with("\n", "\r").into(), ""),
        (with("\n", "\r\r\n").into(), ""),
        (with("\n", ",,\n").into(), ""),
        (with("name", " name ").into(), ""),
        (with("\"a\"\"b\"", "a\"b").into(), ""),
        (CLEAN.trim_end().into(), ""),
        (format!("\u{feff}{CLEAN}").into(), ""),
        (utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes), ""),
        (utf16(CLEAN, u16::to_be_bytes), ""),
        (latin1(CLEAN), "Windows-1252"),
        ([gzip(&CLEAN[..20]), gzip(&CLEAN[20..])].concat(), ""),
        (zstd, ""),
        (format!("Sales\n{CLEAN}").into(), "skipped 1 line"),
        (format!("Sales,,\nas of May,,\n,,\n{CLEAN}").into(), "skipped 3 lines"),
        (format!("# made by hand, twice, in May\n{CLEAN}").into(), "skipped 1 line"),
        (format!("{CLEAN},,\n\n").into(), "skipped 1 row of only empty cells"),
    ];
    for (contents, warning) in saved {
        let (warnings, shown) = (create(&db, &contents, ""), contents.escape_ascii());
        assert_eq!(bare_columns(&db), "id Int64 | name String | price Float64", "{shown}");
        assert_eq!(db.rows(), "1 Zoë 1.5 | 2 a\"b 20.25", "{shown}");
        assert!(warnings.contains(warning), "{shown}: {warnings}");
        assert_eq!(warnings.is_empty(), warning.is_empty(), "{shown}: {warnings}");
    }
}

#[test]
fn flags_say_what_cannot_be_detected() {
    let db = Db::new();
    let flags =
        "--skip-rows 1 --delimiter ~ --encoding windows-1251 --no-header --null - --rename c1=id";
    create(&db, b"a,b\n1~\xc4\xe0\n2~-\n", flags);
    assert_eq!(bare_columns(&db), "id Int64 | c2 String");
    assert_eq!(db.rows(), "1 Да | 2 \\N");
    db.refuses("append t in.txt --delimiter ab", &["--delimiter"]);
    db.refuses("append t in.txt --encoding elvish", &["unknown encoding"]);
    db.refuses("append t in.txt --date-format %H", &["does not describe a date"]);
}

#[test]
fn doubtful_headers_are_pointed_out() {
    let db = Db::new();
    assert!(create(&db, "1,x\n2,y\n", "").contains("--no-header"));
    assert!(create(&db, "a,b\n1,2\na,b\n3,4\n", "").contains("header is repeated"));
    assert!(create(&db, "1,5;2,5\n", "--no-header").contains("--delimiter"));
    assert_eq!(db.rows(), "1.5 2.5");
    db.file("in.txt", "tags\nx|y|z\nu|v|w\n");
    db.refuses("append t2 in.txt", &["line 2", "--delimiter or --skip-rows"]);
    assert!(create(&db, ",a\n0,x\n1,y\n", "").contains("`c1`"));
    assert_eq!(db.rows(), "0 x | 1 y");
}

#[test]
fn a_dry_run_shows_what_was_detected() {
    let db = Db::new();
    db.file("in.csv.gz", gzip("a;b\n1,5;31.12.2024\n"));
    let plan = db.run("append t in.csv.gz --dry-run").ok();
    for detected in ["delimiter semicolon", "UTF-8, gzip", "1.234,5", "day before the month"] {
        assert!(plan.contains(detected), "{plan}");
    }
    assert_eq!(db.tables(), "");
}

#[test]
fn a_legacy_byte_far_into_standard_input_changes_the_encoding() {
    let db = table("n Int32, s String");
    let text = format!("n,s\n{}2,café\n", "1,plain and long enough\n".repeat(100_000));
    let report = db.pipe("append t - --json", &latin1(&text)).json();
    assert!(listed(&report["warnings"]).contains("Windows-1252"));
    assert_eq!(db.sql("SELECT count(), min(s) FROM t"), "100001 café");
}

#[test]
fn files_of_one_load_may_differ_in_dialect_and_order() {
    let db = Db::new();
    db.file("in/1.csv", "a,b\n1,x\n");
    db.file("in/2.tsv.gz", gzip("b\ta\ny\t2.5\n"));
    db.load("append t in --load-id one");
    assert_eq!(db.rows(), "1 x | 2.5 y");
    assert_eq!(db.load("append t in --load-id one")["skipped"], true);
    db.file("in/1.csv", "a,b\n7,x\n");
    db.refuses("append t in --load-id one", &["one"]);
    db.file("in/3.csv", "a,c\n1,x\n");
    db.refuses("append t in", &["3.csv", "disagree", "`c`"]);
    db.file("in/3.csv", "{\"a\": 1}\n");
    db.refuses("append t in", &["3.csv", "format"]);
}

#[test]
fn what_read_writes_loads_back() {
    let all = "n Nullable(Int64), s Nullable(String), f Float64, d Decimal(30, 9), b Bool, \
               at DateTime64(9, 'Asia/Tokyo'), l Array(Nullable(String)), u UUID";
    let rows = "(NULL, '', nan, -0.000000001, true, '2024-01-01 00:00:00.123456789', ['a\"', NULL], \
                generateUUIDv4()), (1, NULL, 0.1 + 0.2, 5, false, 0, [], generateUUIDv4()), \
                (2, ' NA,\\r\\n\"', -1e300, 0, false, 0, [''], generateUUIDv4())";
    for (columns, rows) in [(all, rows), ("s Nullable(String)", "(NULL), (''), ('x'), (NULL)")] {
        let db = table(columns);
        db.sql(&format!("INSERT INTO t VALUES {rows}"));
        let before = db.state();
        for name in ["out.csv", "out.tsv", "out.jsonl", "out.json"] {
            db.run(&format!("read t -o {name}")).ok();
            db.load(&format!("replace t {name} --all"));
            assert_eq!(db.state(), before, "{name}");
        }
    }
}

#[test]
#[ignore = "needs CHLOAD_TEST_DATA with csv-spectrum"]
fn csv_spectrum_is_read_as_its_json_says() {
    for csv in public_files("csv-spectrum", "csv") {
        let json = std::fs::read(csv.with_extension("json")).unwrap();
        let expected: Vec<Value> = serde_json::from_slice(&json).unwrap();
        let names = expected[0].as_object().unwrap().keys();
        let db = table(&names.map(|name| format!("`{name}` String")).collect::<Vec<_>>().join(","));
        db.load(&format!("append t \"{}\"", csv.display()));
        let stored = db.server.query(&db.name, "SELECT * FROM t FORMAT JSONEachRow").unwrap();
        let stored: Vec<Value> = stored.lines().map(|row| row.parse().unwrap()).collect();
        assert_eq!(stored, expected, "{csv:?}");
    }
}

#[test]
#[ignore = "needs CHLOAD_TEST_DATA with vega"]
fn vega_data_sets_load_as_the_server_reads_them() {
    let folder = public_data("vega");
    for (name, types) in [
        ("weather", "date Date32 | precipitation Float64"),
        ("seattle-weather-hourly-normals", "date DateTime64(6, 'UTC') | pressure Float64"),
        ("birdstrikes", "Cost Total $ Int64 | Speed IAS in knots Int64"),
    ] {
        let (db, text) =
            (Db::new(), std::fs::read_to_string(folder.join(format!("{name}.csv"))).unwrap());
        assert_eq!(create(&db, &text, ""), "");
        assert!(bare_columns(&db).contains(types), "{}", db.columns());
        db.sql("CREATE TABLE own AS t");
        let insert = "INSERT INTO own SETTINGS precise_float_parsing = 1 FORMAT CSVWithNames";
        db.server.query(&db.name, &format!("{insert}\n{text}")).unwrap();
        assert_eq!(db.rows(), db.sql("SELECT * FROM own ORDER BY ALL"), "{name}");
    }
}
