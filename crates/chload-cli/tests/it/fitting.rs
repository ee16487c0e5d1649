//! Fitting a file to a table: its columns' names, columns that it lacks or has to spare, epochs and rounding.

use arrow_array::types::Float64Type;
use arrow_array::{Float64Array, Int64Array, ListArray, TimestampMillisecondArray};

use crate::rig::{Db, in_order, table};

#[test]
fn without_a_header_columns_go_by_the_order_of_the_table() {
    let db = table("id Int32, m Int32 MATERIALIZED id, source String, name String");
    db.file("in.csv", "1,x,ann\n");
    db.load("append t in.csv --no-header");
    db.load("append t in.csv --no-header --ignore c2 --set source=y");
    db.load("append t in.csv --no-header --rename c1=id --rename c2=name --rename c3=source");
    assert_eq!(db.rows(), "1 ann x | 1 x ann | 1 y ann");
    db.refuses(
        "append t in.csv --no-header --ignore c2",
        &["the input has 2 columns, and the table has 3"],
    );
}

#[test]
fn names_match_loosely_on_request() {
    let db = table("order_id Int32, UnitPrice Float32");
    db.file("in.csv", "Order ID,unit_price\n1,2.123456789\n");
    db.refuses("append t in.csv", &["--match-names loose"]);
    db.load("upsert t in.csv --match-names loose --key order_id --round UnitPrice");
    assert_eq!(in_order(&db), "1 2.1234567");

    db.file("in.csv", "Order ID,ORDER_ID,UnitPrice\n1,2,3\n");
    db.refuses("append t in.csv --match-names loose", &["do not pair off", "--ignore"]);
}

#[test]
fn columns_are_left_out_and_added() {
    let db = Db::new();
    db.sql("CREATE TABLE t (id Int64, day Date, file String) ENGINE = MergeTree PARTITION BY day ORDER BY id");
    db.file("a.csv", "id,junk\n1,x\n");
    db.file("b.csv", "junk,id\ny,2\n");
    db.save(
        "c.parquet",
        &batch!["id" => Int64Array::from(vec![3]), "day" => Int64Array::from(vec![0])],
    );
    db.load(
        "replace t a.csv b.csv --ignore junk --set day=2024-01-01 --file-column file --present",
    );
    db.load("replace t c.parquet --ignore day --set day=2024-01-02 --file-column file --present");
    assert_eq!(db.rows(), "1 2024-01-01 a.csv | 2 2024-01-01 b.csv | 3 2024-01-02 c.parquet");

    db.refuses("append t c.parquet --set day=2024-01-02", &["already has", "--ignore"]);
    db.refuses("append t a.csv --ignore jnuk", &["--ignore", "junk"]);
    db.refuses("append t a.csv --ignore junk --set day=soon --set file=", &["`day`", "soon"]);

    let once = "append t a.csv --ignore junk --set file= --load-id night";
    db.load(&format!("{once} --set day=2024-01-03"));
    assert_eq!(db.load(&format!("{once} --set day=2024-01-03"))["skipped"], true);
    db.refuses(&format!("{once} --set day=2024-01-04"), &["night"]);

    db.load("append new a.csv --set source=007 --file-column file --ignore junk");
    assert_eq!(db.sql("SELECT *, toTypeName(source) FROM new"), "1 007 a.csv String");
}

#[test]
fn numbers_are_times_only_with_their_unit() {
    let db = table("at DateTime64(3, 'Asia/Tokyo')");
    db.file("in.jsonl", "{\"at\": 1709287200123}\n");
    db.save("in.parquet", &batch!["at" => Int64Array::from(vec![1_709_287_200_123])]);
    db.save("seconds.parquet", &batch!["at" => Float64Array::from(vec![1_709_287_200.123])]);
    for input in ["in.jsonl", "in.parquet"] {
        db.refuses(&format!("append t {input}"), &["--epoch 'at=UNIT'"]);
        db.refuses(&format!("append t {input} --epoch at=s"), &["does not fit"]);
        db.load(&format!("append t {input} --epoch at=ms"));
    }
    db.load("append t seconds.parquet --epoch at=s");
    assert_eq!(db.sql("SELECT at, count() FROM t GROUP BY at"), "2024-03-01 19:00:00.123 3");
    db.refuses("append t in.jsonl --epoch at=us", &["digits would be lost", "--round 'at'"]);

    db.load("append new in.jsonl --epoch at=ms --nullable data");
    assert_eq!(
        db.sql("SELECT at, toTypeName(at) FROM new"),
        "2024-03-01 10:00:00.123 DateTime64(3, 'UTC')"
    );
    db.run("append t in.jsonl --epoch at=days").fails(2, &["s, ms, us, ns"]);
}

#[test]
fn rounding_is_counted_and_never_wraps() {
    let db = table("v Array(Float32), at DateTime('UTC'), price Decimal(4, 2), n Int8");
    let row = |item: f64, millis: i64, price: f64, n: f64| {
        let v =
            ListArray::from_iter_primitive::<Float64Type, _, _>([Some([Some(item), Some(0.5)])]);
        let at = TimestampMillisecondArray::from(vec![millis]);
        db.save("in.parquet", &batch!["v" => v, "at" => at, "price" => Float64Array::from(vec![price]), "n" => Float64Array::from(vec![n])]);
    };
    let command = "append t in.parquet --round v --round at --round price --round n";
    row(0.1, 86_399_999, 1.005, -2.5);
    db.refuses("append t in.parquet --cast", &["`v`", "--round 'v'"]);
    assert_eq!(db.load(command)["values_rounded"], 4);
    assert_eq!(in_order(&db), "[0.1,0.5] 1970-01-01 23:59:59 1.01 -3");

    for (item, millis, price, n) in [
        (1e39, 0, 0.0, 0.0),
        (0.0, -1, 0.0, 0.0),
        (0.0, 0, 99.995, 0.0),
        (0.0, 0, 0.0, 127.5),
        (0.0, 0, f64::NAN, 0.0),
    ] {
        row(item, millis, price, n);
        db.refuses(command, &["does not fit"]);
    }

    db.file("in.csv", "v,at,price,n\n[-73.98765432],2024-03-01 10:00:00.9,1.5,7\n[1],2024-03-01 10:00:00,0.004,7.49\n");
    assert_eq!(
        db.load(&command.replace("append t in.parquet", "replace t in.csv --all"))["values_rounded"],
        4
    );
    assert_eq!(
        in_order(&db),
        "[-73.987656] 2024-03-01 10:00:00 1.5 7 | [1] 2024-03-01 10:00:00 0 7"
    );
}

#[test]
fn times_may_end_in_a_zone_or_in_an_offset_with_seconds() {
    let db = table("at DateTime64(0, 'UTC')");
    db.file("in.csv", "at\n1900-01-01 05:21:10+05:21:10\n1900-01-01 00:00:00-00:25:21\n2024-07-01 12:00:00 Europe/Berlin\n2024-10-27T02:30:00+01:00[Europe/Berlin]\n");
    db.load("append t in.csv");
    assert_eq!(
        in_order(&db),
        "1900-01-01 00:00:00 | 1900-01-01 00:25:21 | 2024-07-01 10:00:00 | 2024-10-27 01:30:00"
    );
    for ambiguous in ["2024-07-01 12:00:00 CET", "2024-10-27 02:30:00 Europe/Berlin"] {
        db.file("in.csv", format!("at\n{ambiguous}\n"));
        db.refuses("append t in.csv", &[ambiguous]);
    }
}

#[test]
fn a_column_that_happens_to_be_called_c2_goes_by_its_position() {
    let db = table("c2 Int32, name String");
    db.file("in.csv", "1,a\n");
    db.load("append t in.csv --no-header");
    assert_eq!(db.rows(), "1 a");
}

#[test]
fn a_constant_that_does_not_fit_is_no_bad_row() {
    let db = table("id Int32, day Date");
    db.file("in.csv", "id\n1\n");
    db.refuses("append t in.csv --set day=soon --max-errors 5", &["--set", "soon"]);
}

#[test]
fn the_hint_names_both_flags_if_a_time_needs_both() {
    let db = table("at DateTime('UTC')");
    db.file("in.csv", "at\n1709287200123\n");
    db.refuses("append t in.csv", &["--epoch 'at=UNIT'", "--round 'at'"]);
}
