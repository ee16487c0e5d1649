//! What ClickHouse and other programs export, loaded into the column types that tables have.

mod metadata;

use crate::rig::{Db, Engine, Store, in_order, table};

/// Each type with two values. The second of a type that may be null is null.
const EVERY_TYPE: &[(&str, &str, &str)] = &[
    ("Bool", "true", "false"),
    ("Int8", "-128", "127"),
    ("UInt64", "18446744073709551615", "0"),
    ("Int128", "'-170141183460469231731687303715884105728'", "'5'"),
    (
        "UInt256",
        "'1157920892373161954235709850086879078532699846656405640394575840079131296399'",
        "'0'",
    ),
    ("Float32", "0.1", "-3e38"),
    ("Nullable(Float64)", "1.5e-300", "NULL"),
    ("Decimal(9, 2)", "'-1234567.89'", "'0'"),
    ("Decimal(60, 20)", "'1234567890123456789012345678901234567890.5'", "'0.00000000000000000001'"),
    ("String", r#"'O\'Neil "said",\n\tC:\\tmp\r é'"#, "''"),
    ("Nullable(String)", r"'\\N'", "NULL"),
    ("LowCardinality(Nullable(String))", "''", "NULL"),
    ("FixedString(3)", "'a'", "''"),
    ("Enum8('a\\'b' = -1, 'c' = 2)", "'a\\'b'", "'c'"),
    ("Nullable(Enum16('a' = 300))", "'a'", "NULL"),
    ("UUID", "'61f0c404-5cb3-11e7-907b-a6006ad3dba0'", "'00000000-0000-0000-0000-000000000001'"),
    ("IPv4", "'10.0.0.1'", "'255.0.0.0'"),
    ("IPv6", "'2001:db8::1'", "'::ffff:1.2.3.4'"),
    ("Date", "'2149-06-06'", "'1970-01-01'"),
    ("Date32", "'1900-01-01'", "'2299-12-31'"),
    ("DateTime('Asia/Tokyo')", "'2106-01-01 00:00:00'", "'2024-03-01 10:00:00'"),
    ("DateTime64(9, 'UTC')", "'2024-03-01 10:00:00.123456789'", "'1950-01-01 00:00:00'"),
    ("DateTime64(2, 'Europe/Berlin')", "'2024-07-01 10:00:00.12'", "'2024-01-01 00:00:00'"),
    ("Array(Nullable(String))", r#"['a\'b', NULL, 'NULL', '\\n\n"]']"#, "[]"),
    ("Array(Array(Date))", "[['2024-01-01'], []]", "[]"),
    ("Array(IPv4)", "['1.2.3.4']", "[]"),
    ("Map(UInt8, Array(String))", r"map(1, ['a:\\'])", "map()"),
    ("Map(LowCardinality(String), String)", r"map('k\'', 'v\t')", "map()"),
    (
        "Tuple(a Int8, b Tuple(c String, d Date))",
        r"(1, ('x\ty', '2024-01-01'))",
        "(0, ('', '1970-01-01'))",
    ),
    ("Array(Tuple(Int8, String))", "[(1, 'a')]", "[]"),
    ("SimpleAggregateFunction(sum, Int64)", "5", "0"),
    ("Point", "(1.5, -2)", "(0, 0)"),
    ("Ring", "[(0, 0), (1, 0.1), (0, 0)]", "[]"),
    ("LineString", "[(0, 0), (1, 0.1)]", "[]"),
    ("MultiLineString", "[[(0, 0), (1, 0.1)]]", "[]"),
    ("Polygon", "[[(0, 0), (1, 1), (0, 0)], [(2, 2), (3, 3), (2, 2)]]", "[]"),
    ("MultiPolygon", "[[[(0, 0), (1, 1), (0, 0)]]]", "[]"),
    ("Variant(Array(UInt8), Date, String, UInt8)", "toDate('2024-01-01')", "NULL"),
    ("Variant(Array(String), Int64)", r"['a\'b']", "toInt64(5)"),
    ("Dynamic", "'text'", "NULL"),
];

/// Those that ClickHouse 24.8 lacks.
const NEWER_TYPES: &[(&str, &str, &str)] = &[
    ("BFloat16", "1.1", "-3e38"),
    ("Time", "'08:30:00'", "'23:59:59'"),
    ("Time64(3)", "'08:30:00.125'", "'00:00:00'"),
    ("JSON", r#"'{"a":{"b":"x\\n"},"n":1.5}'"#, "'{}'"),
];

/// The clause under which 25.8 takes the type `Time`.
fn settings() -> &'static str {
    if Engine::chosen() == Engine::V24_8 { "" } else { "SETTINGS enable_time_time64_type = 1" }
}

fn create(db: &Db, name: &str, columns: &str) {
    db.sql(&format!(
        "CREATE TABLE {name} ({columns}) ENGINE = MergeTree ORDER BY tuple() {}",
        settings()
    ));
}

/// The table `source` with every type, and an empty table `t` like it. Gives the names of those columns.
fn every_type(db: &Db) -> Vec<String> {
    let mut types = EVERY_TYPE.to_vec();
    if Engine::chosen() > Engine::V24_8 {
        types.extend(NEWER_TYPES);
    }
    let names: Vec<String> = (0..types.len()).map(|position| format!("x{position}")).collect();
    let columns: Vec<_> =
        names.iter().zip(&types).map(|(name, (ty, ..))| format!("{name} {ty}")).collect();
    for name in ["source", "t"] {
        create(db, name, &format!("id UInt8, {}", columns.join(", ")));
    }
    let settings = settings();
    for id in [1, 2] {
        let values: Vec<_> = types
            .iter()
            .map(|(ty, first, second)| {
                format!("CAST({} AS {ty})", if id == 1 { first } else { second })
            })
            .collect();
        db.sql(&format!("INSERT INTO source SELECT {id}, {} {settings}", values.join(", ")));
    }
    names
}

#[track_caller]
fn assert_same(db: &Db, columns: &[String], about: &str) {
    let rows = |table| {
        db.sql(&format!("SELECT {} FROM {table} ORDER BY id FORMAT TSKV", columns.join(", ")))
    };
    assert_eq!(rows("t"), rows("source"), "{about}");
}

#[test]
fn the_exports_of_clickhouse_load_back() {
    let db = Db::new();
    let names = every_type(&db);
    for (format, flags) in [
        ("CSVWithNames", ""),
        ("CSV", "--no-header"),
        ("TSVWithNamesAndTypes", "--escape backslash"),
        ("TSV", "--escape backslash --no-header"),
        ("JSONEachRow", ""),
        ("JSON", "--records data"),
        ("Parquet", "--cast"),
        ("Arrow", "--cast"),
        ("ArrowStream", "--cast"),
    ] {
        let export = |columns: &str| {
            db.server.bytes(
                &db.name,
                &format!("SELECT {columns} FROM source ORDER BY id FORMAT {format}"),
            )
        };
        let mut columns = names.clone();
        if flags == "--cast" {
            columns.retain(|name| export(name).is_ok());
        }

        db.file("export", export(&format!("id, {}", columns.join(", "))).unwrap());
        let lacking =
            if columns == names { "" } else { "--schema-evolution tolerate --null-as-default" };
        db.load(&format!("replace t export --all {flags} {lacking}"));
        assert_same(&db, &columns, format);
    }
}

#[test]
fn all_that_is_read_loads_back() {
    let db = Db::new();
    let names = every_type(&db);
    for (name, flags) in
        [("out.csv", ""), ("out.jsonl", ""), ("out.parquet", "--cast"), ("out.arrow", "--cast")]
    {
        db.run(&format!("read source -o {name}")).ok();
        db.load(&format!("upsert t {name} --key id {flags} --dry-run"));
        db.load(&format!("upsert t {name} --key id {flags} --duplicates last"));
        assert_same(&db, &names, name);
    }
}

#[test]
fn every_type_and_defaults_pass_through_a_bucket() {
    let (db, folder) = Store::s3().serving(Db::new());
    let names = every_type(&db);
    db.run("read source -o out.jsonl").ok();
    db.load(&format!("append t out.jsonl --staging {folder}"));
    assert_same(&db, &names, "staged");

    db.file("in.jsonl", "{\"c1\": 1, \"c0\": 5}\n{\"c1\": 2}\n");
    db.load(&format!("append u in.jsonl --default c0=c1*10 --staging {folder}"));
    assert_eq!(db.sql("SELECT * FROM u ORDER BY c1"), "1 5 | 2 20");
}

#[test]
fn lists_load_as_python_and_postgres_print_them() {
    let db = table(
        "tags Array(Nullable(String)), grid Array(Array(Int8)), m Map(Int8, Bool), one Tuple(Float64)",
    );
    db.file(
        "in.tsv",
        "tags\tgrid\tm\tone\n['a', \"it's\", None, '\\xe9']\t[[1], []]\t{1: True}\t(nan,)\n{a,\"b \\\"c\",NULL,\"NULL\"}\t{{1,2},{3,4}}\t{}\t(1)\n",
    );
    db.load("append t in.tsv --escape none");
    assert_eq!(in_order(&db), r#"['a','it\'s',NULL,'é'] [[1],[]] {1:true} (nan) | ['a','b "c',NULL,'NULL'] [[1,2],[3,4]] {} (1)"#.replace("\\'", "'"));
    for bad in ["[a, b]", "['a' 'b']", "{'a', 'b'}", "['a'"] {
        db.file("in.tsv", format!("tags\tgrid\tm\tone\n{bad}\t[]\t{{}}\t(1)\n"));
        db.refuses("append t in.tsv", &["`tags`", "an array such as"]);
    }
}

#[test]
fn json_goes_into_nested_columns() {
    let db = table("id Int32, items Nested(sku String, n Int32)");
    db.file(
        "in.jsonl",
        "{\"id\": 1, \"items\": [{\"n\": 2, \"sku\": \"a\"}]}\n{\"id\": 2, \"items\": []}\n",
    );
    db.load("append t in.jsonl");
    assert_eq!(in_order(&db), "1 ['a'] [2] | 2 [] []");
    db.file("in.jsonl", "{\"id\": 1, \"items\": []}\n{\"id\": 2, \"items\": [{\"n\": 2, \"sku\": \"a\", \"price\": 1}]}\n");
    db.refuses("append t in.jsonl", &["line 2", "no element `price`"]);
}

#[test]
fn booleans_are_numbers_with_cast() {
    let db = table("ok UInt8");
    db.file("in.jsonl", "{\"ok\": true}\n{\"ok\": false}\n");
    db.refuses("append t in.jsonl", &["--cast"]);
    db.load("append t in.jsonl --cast");
    assert_eq!(in_order(&db), "1 | 0");
}

#[test]
fn geometries_load_from_wkt_and_wkb() {
    let db = table("p Point, r Ring, m MultiPolygon");
    let wkb = "0101000020E6100000000000000000F83F00000000000000C0";
    db.file("in.tsv", format!("p\tr\tm\nPOINT(1.5 -2)\tPOLYGON ((0 0, 1 .5, 0 0))\tMULTIPOLYGON EMPTY\n{wkb}\t[]\tMULTIPOLYGON(((0 0,1 1,0 0)),((2 2,3 3,2 2)))\n"));
    db.load("append t in.tsv");
    assert_eq!(
        in_order(&db),
        "(1.5,-2) [(0,0),(1,0.5),(0,0)] [] | (1.5,-2) [] [[[(0,0),(1,1),(0,0)]],[[(2,2),(3,3),(2,2)]]]"
    );
    for (point, why) in
        [("POINT(1 2 3)", "two dimensions"), ("LINESTRING(0 0, 1 1)", "it is a LineString")]
    {
        db.file("in.tsv", format!("p\tr\tm\n{point}\t[]\t[]\n"));
        db.refuses("append t in.tsv", &[why]);
    }
}

#[test]
fn a_variant_keeps_the_kind_of_each_value() {
    let db = table(
        "v Variant(Bool, Float64, Int64, String), d Dynamic, m Map(String, Variant(Int64, String))",
    );
    let values = [
        "1",
        "\"1\"",
        "1.0",
        "true",
        "\"007\"",
        "[1,null]",
        "[\"1\"]",
        "18446744073709551617",
        "null",
    ];
    db.file(
        "in.jsonl",
        values
            .map(|value| format!("{{\"v\": {value}, \"d\": {value}, \"m\": {{\"k\": {value}}}}}\n"))
            .concat(),
    );
    db.load("append t in.jsonl");
    assert_eq!(
        db.sql("SELECT variantType(v) FROM t"),
        "Int64 | String | Float64 | Bool | String | String | String | String | None"
    );
    assert_eq!(
        db.sql("SELECT dynamicType(d) FROM t"),
        "Int64 | String | Float64 | Bool | String | Array(Nullable(Int64)) | Array(Nullable(String)) | String | None"
    );
    assert_eq!(db.sql("SELECT m FROM t LIMIT 2"), "{'k':1} | {'k':'1'}");
    let read = db.run("read t --columns v,d --format jsonl").ok();
    assert_eq!(read.lines().last(), Some(r#"{"v":null,"d":null}"#));

    db.file("in.csv", "v,d,m\n007,1e3x,{}\n");
    db.load("replace t in.csv --all");
    assert_eq!(in_order(&db), "007 1e3x {}");
    db.input("SELECT toInt8(1) AS v, toDate32('2024-01-01') AS d, map('k', 'x') AS m");
    db.load("replace t in.parquet --all");
    assert_eq!(db.sql("SELECT variantType(v), dynamicType(d), m FROM t"), "Int64 Date32 {'k':'x'}");
}

#[test]
fn times_of_day_short_floats_and_dotted_keys_are_exact() {
    if Engine::chosen() == Engine::V24_8 {
        return;
    }
    let db = Db::new();
    create(&db, "t", "at Time64(3), b BFloat16, j JSON(a.b UInt8)");
    let write = |at: &str, b: &str, j: &str| {
        db.file("in.jsonl", format!("{{\"at\": \"{at}\", \"b\": {b}, \"j\": {j}}}\n"))
    };
    write("-108:30:00.125", "1.5", r#"{"a.b": 1, "a": {"c": "x"}}"#);
    db.load("append t in.jsonl");
    assert_eq!(in_order(&db), r#"-108:30:00.125 1.5 {"a":{"b":1,"c":"x"}}"#);

    for (at, b, j, why) in [
        ("1000:00:00", "1", "{}", "`at`"),
        ("8:30:00.0001", "1", "{}", "--round 'at'"),
        ("8:30", "1.1", "{}", "--round 'b'"),
        ("8:30", "1", r#"{"a.b": 300}"#, "`j`"),
        ("8:30", "1", r#"{"x.y": 1, "x": {"y": 2}}"#, "the path `x.y` twice"),
    ] {
        write(at, b, j);
        db.refuses("append t in.jsonl", &[why]);
    }
    write("8:30", "1.123456789123", "{}");
    assert_eq!(db.load("replace t in.jsonl --all --round b")["values_rounded"], 1);
    assert_eq!(db.sql("SELECT at, b FROM t"), "08:30:00.000 1.125");
}

#[test]
fn an_apostrophe_does_not_keep_the_escapes_of_postgres() {
    let db = table("id Int32, a Array(String), v String");
    db.file("in.tsv", "1\t{it's,\"a\\tb\"}\tx\n2\t['a\\tb']\tx\n");
    db.load("append t in.tsv --no-header --escape backslash");
    assert_eq!(db.sql("SELECT countIf(has(a, 'a\\tb')) FROM t"), "2");

    db.file("in.csv", "id,a,v\n3,\"['a','b')\",x\n");
    db.refuses("append t in.csv", &["`a`"]);
}

#[test]
fn text_that_only_resembles_another_member_of_a_variant_stays_text() {
    let db = table("id Int32, v Variant(String, Float64, Array(Int64))");
    let cells = ["1.10", "1e5", "(1)", "it's\\tso", "1.5", "[1]"];
    let rows = cells.iter().enumerate().map(|(id, cell)| format!("{id}\t{cell}\n"));
    db.file("in.tsv", rows.collect::<String>());
    db.load("append t in.tsv --no-header --escape backslash");
    assert_eq!(
        db.sql("SELECT v.String FROM t ORDER BY id"),
        r"1.10 | 1e5 | (1) | it's\tso | \N | \N"
    );
}

#[test]
fn rows_that_happen_to_name_types_are_loaded() {
    for text in [
        "word\nTime\nMoney\n",
        "kind\nPoint\nLine\n",
        "a,b\nDate,String\nfoo,bar\n",
        "a,b\nString,String\nx,y\n",
    ] {
        let db = Db::new();
        db.file("in.csv", text);
        assert_eq!(db.load("append t in.csv")["rows_written"], 2, "{text}");
    }
}

#[test]
fn database_text_keeps_its_rows_around_comments_and_in_one_column() {
    let db = table("s String");
    db.file("dump", "# from C:\\\n\"c\"\na,b\nd\n");
    db.load("append t dump --no-header --escape backslash --comment #");
    assert_eq!(db.rows(), "\"c\" | a,b | d");
}

#[test]
fn a_row_of_types_is_skipped_above_words_that_are_values() {
    for text in [
        "a\tb\nNullable(UInt8)\tString\nNIL\tx\n",
        "a\tb\nUInt8\tString\nN/A\tx\n",
        "a\tb\nBool\tString\nyes\tx\n",
    ] {
        let db = Db::new();
        db.file("in.tsv", text);
        assert_eq!(db.load("append t in.tsv --null N/A")["rows_written"], 1, "{text}");
    }
    let db = table("a Tuple(p String, q String), b String");
    db.file(
        "in.csv",
        "\"a\",\"b\"\n\"Tuple(p String, q String)\",\"String\"\n\"abc\",\"def\",\"x\"\n",
    );
    db.load("append t in.csv");
    assert_eq!(db.rows(), "('abc','def') x");
}
