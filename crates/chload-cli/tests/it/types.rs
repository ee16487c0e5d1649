//! Every value is stored exactly, or refused.

use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_schema::{DataType, Field};

use crate::rig::{Db, Engine, from_ipc};

fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

fn text(value: &str) -> ArrayRef {
    array(StringArray::from(vec![value]))
}

fn decimal(value: i128, precision: u8, scale: i8) -> ArrayRef {
    array(Decimal128Array::from(vec![value]).with_precision_and_scale(precision, scale).unwrap())
}

fn lists(rows: Vec<Option<Vec<Option<i32>>>>) -> ArrayRef {
    array(LargeListArray::from_iter_primitive::<Int32Type, _, _>(rows))
}

fn map() -> ArrayRef {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    map.keys().append_value("k");
    map.values().append_value(1);
    map.append(true).unwrap();
    array(map.finish())
}

fn pair() -> ArrayRef {
    array(
        StructArray::try_from(vec![("b", text("x")), ("a", array(Int64Array::from(vec![1])))])
            .unwrap(),
    )
}

#[test]
fn each_input_type_gets_its_column_and_reads_back_as_itself() {
    let half = arrow_cast::cast(&Float32Array::from(vec![1.5]), &DataType::Float16).unwrap();
    let cases: Vec<(ArrayRef, &str, &str, bool)> = vec![
        (array(BooleanArray::from(vec![true])), "Bool", "true", true),
        (array(Int8Array::from(vec![-128])), "Int8", "-128", true),
        (array(UInt64Array::from(vec![u64::MAX])), "UInt64", "18446744073709551615", true),
        (half, "Float32", "1.5", false),
        (array(Float64Array::from(vec![f64::NAN])), "Float64", "nan", true),
        (
            decimal(12_345_678_123_456_789_012, 20, 12),
            "Decimal(20, 12)",
            "12345678.123456789012",
            true,
        ),
        (decimal(12, 2, -3), "Decimal(5, 0)", "12000", false),
        (array(Date32Array::from(vec![-5355])), "Date32", "1955-05-05", true),
        (array(Date64Array::from(vec![86_400_000])), "Date32", "1970-01-02", false),
        (
            array(TimestampNanosecondArray::from(vec![1_704_067_200_123_456_789])),
            "DateTime64(9, 'UTC')",
            "2024-01-01 00:00:00.123456789",
            false,
        ),
        (
            array(TimestampSecondArray::from(vec![0]).with_timezone("Asia/Tokyo")),
            "DateTime64(0, 'Asia/Tokyo')",
            "1970-01-01 09:00:00",
            true,
        ),
        (
            array(TimestampMillisecondArray::from(vec![1]).with_timezone("+05:30")),
            "DateTime64(3, 'UTC')",
            "1970-01-01 00:00:00.001",
            false,
        ),
        (array(Time32MillisecondArray::from(vec![5])), "Int32", "5", true),
        (array(Time64NanosecondArray::from(vec![5])), "Int64", "5", true),
        (array(DurationMicrosecondArray::from(vec![-5])), "Int64", "-5", true),
        (text("é"), "String", "é", true),
        (
            array(StringViewArray::from(vec!["longer than twelve bytes"])),
            "String",
            "longer than twelve bytes",
            false,
        ),
        (array(BinaryArray::from(vec![&b"b"[..]])), "String", "b", true),
        (
            array(FixedSizeBinaryArray::try_from_iter([b"ab"].into_iter()).unwrap()),
            "FixedString(2)",
            "ab",
            true,
        ),
        (
            array(DictionaryArray::<Int32Type>::from_iter(["x"])),
            "LowCardinality(String)",
            "x",
            true,
        ),
        (lists(vec![Some(vec![Some(1), None])]), "String", "[1,null]", false),
        (pair(), "String", r#"{"b":"x","a":1}"#, false),
        (map(), "String", r#"{"k":1}"#, false),
        (array(NullArray::new(1)), "Nullable(String)", "\\N", false),
    ];
    let db = Db::new();
    let columns = cases
        .iter()
        .enumerate()
        .map(|(at, (array, ..))| (format!("c{at}"), array.clone(), array.data_type().is_null()));
    db.save("in.arrow", &RecordBatch::try_from_iter_with_nullable(columns).unwrap());
    db.load("append t in.arrow");
    let back = from_ipc(&db.run("read t --format arrow").stdout);
    for (at, (input, ty, stored, same)) in cases.iter().enumerate() {
        assert_eq!(
            db.sql(&format!("SELECT toTypeName(c{at}), c{at} FROM t")),
            format!("{ty} {stored}")
        );
        assert!(!same || back.column(at) == input, "{input:?} read back as {:?}", back.column(at));
    }
}

#[test]
fn a_uuid_stays_one() {
    let db = Db::new();
    let field = Field::new("u", DataType::FixedSizeBinary(16), true)
        .with_extension_type(arrow_schema::extension::Uuid);
    let bytes = [Some(0x0011_2233_4455_6677_8899_aabb_ccdd_eeff_u128.to_be_bytes()), None];
    let uuids =
        array(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes.into_iter(), 16).unwrap());
    let rows = RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(vec![field])), vec![uuids])
        .unwrap();
    db.save("in.parquet", &rows);
    db.load("append t in.parquet");
    assert_eq!(
        (db.columns(), db.rows()),
        ("u Nullable(UUID)".into(), "00112233-4455-6677-8899-aabbccddeeff | \\N".into())
    );
    assert_eq!(from_ipc(&db.run("read t --format arrow").stdout).column(0), rows.column(0));
}

#[test]
fn null_and_empty_lists_stay_apart_or_are_refused() {
    let db = Db::new();
    db.save(
        "in.parquet",
        &batch!("l" => lists(vec![Some(vec![Some(1), None]), Some(vec![]), None])),
    );
    db.refuses(
        "append t in.parquet --nested native",
        &["row 3, column `l`", "null does not fit Array"],
    );
    db.load("append t in.parquet");
    assert_eq!(db.rows(), "[1,null] | [] | \\N");
}

/// An input, a column's type, flags, and what the column then holds or the error says.
pub fn into_existing()
-> Vec<(ArrayRef, &'static str, &'static str, Result<&'static str, &'static str>)> {
    let (int, float) =
        (|n: i64| array(Int64Array::from(vec![n])), |n: f64| array(Float64Array::from(vec![n])));
    let local = |seconds: i64| array(TimestampSecondArray::from(vec![seconds]));
    let most = "115792089237316195423570985008687907853269984665640564039457584007913129639935";
    vec![
        (int(5_000_000_000), "Int32", "", Err("row 1, column `c`: 5000000000 does not fit Int32")),
        (int(-1), "UInt32", "", Err("-1 does not fit UInt32")),
        (int(255), "UInt8", "", Ok("255")),
        (int(-7), "Int256", "", Ok("-7")),
        (text(most), "UInt256", "", Ok(most)),
        (decimal(i128::from(u64::MAX) * 10, 38, 0), "UInt128", "", Ok("184467440737095516150")),
        (int(1), "Float64", "", Err("--cast")),
        (int(1), "Bool", "--cast", Ok("true")),
        (int(9_007_199_254_740_993), "Float64", "--cast", Err("digits would be lost")),
        (float(75.57), "Decimal(10, 2)", "--cast", Ok("75.57")),
        (float(40.16), "Decimal(10, 2)", "--cast", Ok("40.16")),
        (float(1.239), "Decimal(10, 2)", "--cast", Err("1.239 does not fit Decimal(10, 2)")),
        (float(1.9), "Int32", "--cast", Err("1.9 does not fit")),
        (float(1e300), "Float32", "", Err("does not fit Float32")),
        (float(0.5), "Float32", "", Ok("0.5")),
        (decimal(12_345_678, 8, 2), "Decimal(5, 2)", "", Err("123456.78 does not fit")),
        (decimal(-150, 8, 2), "Decimal(76, 40)", "", Ok("-1.5")),
        (decimal(-150, 8, 2), "Decimal(3, 1)", "", Ok("-1.5")),
        (array(Date32Array::from(vec![84_006])), "Date", "", Err("2200-01-01 does not fit Date")),
        (
            array(Date32Array::from(vec![1])),
            "DateTime('Asia/Tokyo')",
            "",
            Ok("1970-01-02 00:00:00"),
        ),
        (local(-1), "DateTime('UTC')", "", Err("does not fit DateTime")),
        (local(3600), "Date32", "", Err("time of day")),
        (local(1_685_620_800), "DateTime('America/Chicago')", "", Ok("2023-06-01 12:00:00")),
        (
            local(1_685_620_800),
            "DateTime('UTC')",
            "--timezone America/Chicago",
            Ok("2023-06-01 17:00:00"),
        ),
        (local(1_699_147_800), "DateTime('America/Chicago')", "", Err("twice")),
        (
            array(TimestampSecondArray::from(vec![1_685_638_800]).with_timezone("-05:00")),
            "DateTime('America/Chicago')",
            "",
            Ok("2023-06-01 12:00:00"),
        ),
        (
            array(TimestampNanosecondArray::from(vec![1_704_067_200_123_456_789])),
            "DateTime64(3, 'UTC')",
            "",
            Err("digits would be lost"),
        ),
        (
            array(TimestampSecondArray::from(vec![None])),
            "DateTime",
            "",
            Err("null does not fit DateTime"),
        ),
        (
            array(DurationSecondArray::from(vec![2])),
            "Int64 COMMENT 'chload:duration[ms]'",
            "",
            Ok("2000"),
        ),
        (text("12"), "Int8", "", Err("--cast")),
        (text("12x"), "Int8", "--cast", Err("not a number")),
        (int(12), "String", "--cast", Ok("12")),
        (text("abc"), "FixedString(2)", "", Err("length in bytes is 3")),
        (text("b"), "Enum16('a' = 1, 'b' = 1000)", "", Ok("b")),
        (text("c"), "Enum8('a' = 1)", "", Err("\"c\" does not fit")),
        (array(StringArray::from(vec![None::<&str>])), "Nullable(Enum8('a' = 1))", "", Ok("\\N")),
        (
            text("00112233-4455-6677-8899-AABBCCDDEEFF"),
            "UUID",
            "",
            Ok("00112233-4455-6677-8899-aabbccddeeff"),
        ),
        (text("10.0.0.1"), "IPv4", "", Ok("10.0.0.1")),
        (text("2001:db8::1"), "IPv6", "", Ok("2001:db8::1")),
        (text("x"), "LowCardinality(Nullable(String))", "", Ok("x")),
        (
            array(DictionaryArray::<Int8Type>::from_iter(["ab"])),
            "LowCardinality(FixedString(2))",
            "",
            Ok("ab"),
        ),
        (int(3), "SimpleAggregateFunction(sum, UInt64)", "", Ok("3")),
        (lists(vec![Some(vec![Some(1), None])]), "Array(Nullable(Int8))", "", Ok("[1,NULL]")),
        (lists(vec![Some(vec![Some(1), None])]), "Array(Int8)", "", Err("holds a null")),
        (
            lists(vec![Some(vec![Some(300)])]),
            "Array(Int8)",
            "",
            Err("[300] does not fit Array(Int8)"),
        ),
        (text(r#"[["a"],[]]"#), "Array(Array(LowCardinality(String)))", "--cast", Ok("[['a'],[]]")),
        (pair(), "Tuple(a Int8, b LowCardinality(String))", "", Ok("(1,'x')")),
        (pair(), "Tuple(String, Int8)", "", Ok("('x',1)")),
        (pair(), "Tuple(a Int8)", "", Err("no element for `b`")),
        (map(), "Map(LowCardinality(String), UInt8)", "", Ok("{'k':1}")),
        (pair(), "JSON", "", Ok(r#"{"a":1,"b":"x"}"#)),
        (
            text(r#"{"at":"2024-01-01T00:00:00Z","l":[true,1]}"#),
            "JSON",
            "",
            Ok(r#"{"at":"2024-01-01T00:00:00Z","l":[true,1]}"#),
        ),
        (text(r#"{"n":123456789012345678901234}"#), "JSON", "", Err("would round")),
        (text(r#"{"n":300}"#), "JSON(n Int8)", "", Err("does not fit")),
        (text("[1]"), "JSON", "", Err("object is expected")),
        (int(1), "Variant(Int64, String)", "", Ok("1")),
        (int(1), "AggregateFunction(sum, Int64)", "", Err("does not write this type")),
    ]
}

#[test]
fn an_existing_column_takes_a_value_exactly_or_not_at_all() {
    let db = Db::new();
    for (input, ty, flags, expected) in into_existing() {
        if ty.starts_with("JSON") && Engine::chosen() == Engine::V24_8 {
            continue;
        }
        db.sql(&format!("CREATE OR REPLACE TABLE t (c {ty}) ENGINE = MergeTree ORDER BY tuple()"));
        db.save("in.arrow", &batch!("c" => input));
        let run = db.run(&format!("append t in.arrow {flags}"));
        match expected {
            Ok(stored) => {
                assert_eq!(
                    (run.status, db.sql("SELECT c FROM t")),
                    (Some(0), stored.into()),
                    "{ty}: {}",
                    run.stderr
                );
                db.run("read t -o back.arrow").ok();
                db.run("replace t back.arrow --all").ok();
                assert_eq!(db.sql("SELECT c FROM t"), stored, "{ty}, read and loaded again");
            }
            Err(words) => {
                run.fails(1, &[words, "nothing was changed"]);
                assert_eq!(db.sql("SELECT count() FROM t"), "0");
            }
        }
    }
}

#[test]
fn a_list_of_structs_fills_a_nested_column() {
    for flatten in [0, 1] {
        let db = Db::new();
        let create =
            "CREATE TABLE t (n Nested(a Int8, b String)) ENGINE = MergeTree ORDER BY tuple()";
        db.run(&format!("sql \"{create}\" --setting flatten_nested={flatten}")).ok();
        db.input("SELECT [(1, 'x'), (2, 'y')]::Array(Tuple(a Int64, b String)) AS n");
        db.load("append t in.parquet");
        db.run("read t -o back.parquet").ok();
        db.load("replace t back.parquet --all");
        assert_eq!(db.sql("SELECT n.a, n.b FROM t"), "[1,2] ['x','y']");
    }
}

#[test]
fn a_nested_time_is_written_the_same_whatever_its_neighbours() {
    use arrow_array::{ListArray, TimestampSecondArray};
    let db = Db::new();
    let times = TimestampSecondArray::from(vec![-3_000_000_000, 1_700_000_000]);
    let times = times.with_timezone("Europe/Berlin");
    let item =
        arrow_schema::Field::new_list_field(arrow_array::Array::data_type(&times).clone(), false);
    let ends = arrow_buffer::OffsetBuffer::from_lengths([1, 1]);
    db.save(
        "in.arrow",
        &batch!("l" => ListArray::new(item.into(), ends, std::sync::Arc::new(times), None)),
    );
    db.load("append t in.arrow");
    assert_eq!(db.rows(), r#"["1874-12-07T18:40:00Z"] | ["2023-11-14T23:13:20+01:00"]"#);
}
