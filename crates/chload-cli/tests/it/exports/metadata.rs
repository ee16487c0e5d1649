//! What the writer of a Parquet or Arrow file left in its metadata.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Date32Array, Int64Array, RecordBatch, TimestampMicrosecondArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArrayType, Int64Type, Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;

use crate::rig::{Db, in_order, table};

fn with_pandas(batch: RecordBatch, metadata: &str) -> RecordBatch {
    let metadata = HashMap::from([("pandas".to_owned(), metadata.to_owned())]);
    let schema = batch.schema_ref().as_ref().clone().with_metadata(metadata);
    batch.with_schema(Arc::new(schema)).unwrap()
}

fn numbers(name: &str) -> RecordBatch {
    batch![name => Int64Array::from(vec![7, 8, 9])]
}

#[test]
fn a_named_range_index_is_a_column() {
    let index = |stop| {
        format!(
            r#"{{"index_columns": [{{"kind": "range", "name": "id", "start": 10, "stop": {stop}, "step": -2}}]}}"#
        )
    };
    for name in ["in.parquet", "in.arrow"] {
        let db = Db::new();
        db.save(name, &with_pandas(numbers("v"), &index(5)));
        db.load(&format!("append t {name}"));
        assert_eq!(in_order(&db), "10 7 | 8 8 | 6 9");

        db.sql("ALTER TABLE t DROP COLUMN id");
        assert!(db.warnings(&format!("append t {name}")).contains("the pandas index `id`"));
        db.save(name, &with_pandas(numbers("v"), &index(0)));
        assert!(db.warnings(&format!("append t {name}")).contains("another length"));
    }
}

#[test]
fn an_unnamed_index_is_loaded_only_into_a_table_that_has_it() {
    let db = Db::new();
    let batch =
        batch!["id" => Int64Array::from(vec![1]), "__index_level_0__" => Int64Array::from(vec![4])];
    db.save("in.parquet", &with_pandas(batch, r#"{"index_columns": ["__index_level_0__"]}"#));
    db.load("append t in.parquet");
    db.load("append t in.parquet");
    assert_eq!(in_order(&db), "1 | 1");
    db.sql("ALTER TABLE t ADD COLUMN __index_level_0__ Int64");
    db.load("replace t in.parquet --all");
    assert_eq!(in_order(&db), "1 4");
}

#[test]
fn periods_are_refused_unless_they_are_left_out() {
    let db = Db::new();
    let batch = batch!["id" => Int64Array::from(vec![1]), "month" => Int64Array::from(vec![648])];
    db.save(
        "in.parquet",
        &with_pandas(batch, r#"{"columns": [{"field_name": "month", "numpy_type": "period[M]"}]}"#),
    );
    db.refuses("append t in.parquet", &["`month`", "period[M]", "--ignore 'month'"]);
    db.load("append t in.parquet --ignore month");
    assert_eq!(in_order(&db), "1");
}

#[test]
fn a_variant_is_not_loaded_as_its_bytes() {
    let leaf = |name, physical| {
        Arc::new(
            Type::primitive_type_builder(name, physical)
                .with_repetition(Repetition::REQUIRED)
                .build()
                .unwrap(),
        )
    };
    let variant = Type::group_type_builder("v")
        .with_repetition(Repetition::REQUIRED)
        .with_logical_type(Some(LogicalType::variant(Some(1))))
        .with_fields(vec![
            leaf("metadata", Physical::BYTE_ARRAY),
            leaf("value", Physical::BYTE_ARRAY),
        ]);
    let root = Type::group_type_builder("root")
        .with_fields(vec![leaf("id", Physical::INT64), Arc::new(variant.build().unwrap())]);
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(root.build().unwrap()), Default::default())
            .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(&[1], None, None).unwrap();
    column.close().unwrap();
    for bytes in [vec![1, 0, 0], vec![12, 42]] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&[bytes.into()], None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();

    let db = Db::new();
    db.file("in.parquet", writer.into_inner().unwrap());
    db.refuses("append t in.parquet", &["`v`", "VARIANT"]);
    db.load("append t in.parquet --ignore v");
}

#[test]
fn the_old_calendar_of_spark_gives_the_days_that_spark_shows() {
    let db = table("d String");
    let save = |batch: RecordBatch| {
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.append_key_value_metadata(KeyValue::new(
            "org.apache.spark.legacyDateTime".into(),
            String::new(),
        ));
        writer.write(&batch).unwrap();
        db.file("in.parquet", writer.into_inner().unwrap());
    };
    save(batch!["d" => Date32Array::from(vec![-719_164, -171_296, -141_428, -141_427, 0])]);
    db.load("append t in.parquet --cast");
    assert_eq!(in_order(&db), "0001-01-01 | 1500-12-25 | 1582-10-04 | 1582-10-15 | 1970-01-01");

    save(batch!["d" => TimestampMicrosecondArray::from(vec![-3_000_000_000_000_000])]);
    db.refuses("append t in.parquet --cast", &["`d`", "Spark's old calendar", "CORRECTED"]);
}

#[test]
fn int96_is_an_instant_in_utc() {
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let noon: u64 = 12 * 3_600_000_000_000;
    let value = Int96::from(vec![noon as u32, (noon >> 32) as u32, 2_440_589]);
    column.typed::<Int96Type>().write_batch(&[value], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();

    let db = table("at DateTime64(3, 'Asia/Tokyo')");
    db.file("in.parquet", writer.into_inner().unwrap());
    db.load("append t in.parquet");
    assert_eq!(in_order(&db), "1970-01-02 21:00:00.000");
}
