//! Whole tables out and back: random ones, and public test files.

use std::fmt::Debug;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field};
use chload::{ErrorKind, Read, Source, Write, WriteOptions};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use proptest::prelude::*;

use crate::rig::{Db, block_on, from_ipc, public_files, seeded};

/// Random values for a column.
#[derive(Clone, Debug)]
struct Sample {
    array: ArrayRef,
    /// For each row, whether the column holds its value on every supported server.
    must_load: Vec<bool>,
}

/// A column's type, and a way to make any number of values that may or may not fit it.
#[derive(Clone)]
struct Kind {
    ty: String,
    sample: Rc<dyn Fn(usize) -> BoxedStrategy<Sample>>,
}

impl Debug for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.ty)
    }
}

/// A type's name, and which values it has to take.
type Scalar<V> = (&'static str, fn(&V) -> bool);

/// One of `types`, nullable or not, with random `values` that `build` puts in an array.
fn scalar<V: Debug + Clone + 'static, A: Array + 'static>(
    types: &[Scalar<V>],
    values: impl Strategy<Value = V> + 'static,
    build: fn(Vec<Option<V>>) -> A,
) -> BoxedStrategy<Kind> {
    let values = values.boxed();
    let kind = move |((name, fits), nullable): (Scalar<V>, bool)| {
        let share_of_values = if nullable { 0.7 } else { 0.98 };
        let value = prop::option::weighted(share_of_values, values.clone()).boxed();
        let to_sample = move |values: Vec<Option<V>>| Sample {
            must_load: values.iter().map(|value| value.as_ref().map_or(nullable, fits)).collect(),
            array: Arc::new(build(values)),
        };
        Kind {
            ty: if nullable { format!("Nullable({name})") } else { name.to_owned() },
            sample: Rc::new(move |rows| {
                prop::collection::vec(value.clone(), rows).prop_map(to_sample).boxed()
            }),
        }
    };
    (prop::sample::select(types.to_vec()), any::<bool>()).prop_map(kind).boxed()
}

fn scalars() -> impl Strategy<Value = Kind> {
    // In milliseconds: the starts of 1900 and 2300, and the last time that nanoseconds can count.
    const YEAR_1900: i64 = -2_208_988_800_000;
    const YEAR_2300: i64 = 10_413_792_000_000;
    const LAST_IN_NANOS: i64 = i64::MAX / 1_000_000;
    // Numbers of every magnitude, and most of them small enough to fit.
    let number = || {
        (any::<i64>(), prop_oneof![3 => 56..64u32, 1 => 0..64u32]).prop_map(|(n, shift)| n >> shift)
    };
    prop_oneof![
        scalar::<i64, _>(
            &[
                ("Int8", |n| i8::try_from(*n).is_ok()),
                ("Int16", |n| i16::try_from(*n).is_ok()),
                ("Int32", |n| i32::try_from(*n).is_ok()),
                ("Int64", |_| true),
                ("Int128", |_| true),
                ("Int256", |_| true),
                ("UInt8", |n| u8::try_from(*n).is_ok()),
                ("UInt64", |n| *n >= 0),
                ("UInt256", |n| *n >= 0),
            ],
            number(),
            Int64Array::from
        ),
        scalar::<f64, _>(
            &[("Float32", |x| f64::from(*x as f32) == *x), ("Float64", |_| true)],
            prop_oneof![any::<f32>().prop_map(f64::from), any::<f64>()],
            Float64Array::from
        ),
        scalar::<i128, _>(
            &[
                ("Decimal(9, 3)", |thousandths| thousandths.abs() < 1_000_000_000),
                ("Decimal(18, 2)", |thousandths| thousandths % 10 == 0),
                ("Decimal(38, 20)", |_| true),
                ("Decimal(60, 3)", |_| true),
            ],
            number().prop_map(i128::from),
            |values| Decimal128Array::from(values).with_precision_and_scale(30, 3).unwrap()
        ),
        scalar::<i32, _>(
            &[("Date", |day| u16::try_from(*day).is_ok()), ("Date32", |_| true)],
            -1000..70_000,
            Date32Array::from
        ),
        scalar::<i64, _>(
            &[
                ("DateTime('UTC')", |ms| ms % 1000 == 0 && u32::try_from(ms / 1000).is_ok()),
                ("DateTime64(3, 'UTC')", |ms| (YEAR_1900..YEAR_2300).contains(ms)),
                ("DateTime64(9, 'UTC')", |ms| (YEAR_1900..=LAST_IN_NANOS).contains(ms)),
            ],
            number().prop_map(|n| n.saturating_mul(500)),
            |values| TimestampMillisecondArray::from(values).with_timezone("UTC")
        ),
        scalar::<String, _>(&[("String", |_| true)], "\\PC{0,20}", StringArray::from),
        scalar::<String, _>(
            &[("FixedString(1)", |_| true), ("Enum8('a' = -3, 'b' = 7)", |text| text != "c")],
            "[aaaabbbbc]",
            StringArray::from
        ),
        scalar::<bool, _>(&[("Bool", |_| true)], any::<bool>(), BooleanArray::from),
    ]
}

/// A list has to load if it is not null and all its items have to.
fn list_of(item: Kind) -> Kind {
    let ty = format!("Array({})", item.ty);
    let sample = move |rows| {
        let item = item.clone();
        let shapes = prop::collection::vec((0..3usize, prop::bool::weighted(0.98)), rows);
        let lists = shapes.prop_flat_map(move |shapes| {
            let (lengths, valid): (Vec<usize>, Vec<bool>) = shapes.into_iter().unzip();
            (item.sample)(lengths.iter().sum()).prop_map(move |items| {
                let offsets = OffsetBuffer::<i32>::from_lengths(lengths.clone());
                let mut must_load = valid.clone();
                for (row, ends) in offsets.windows(2).enumerate() {
                    let held = ends[0] as usize..ends[1] as usize;
                    must_load[row] &= !items.must_load[held].contains(&false);
                }
                let field = Arc::new(Field::new_list_field(items.array.data_type().clone(), true));
                let nulls = NullBuffer::from(valid.clone());
                let array = Arc::new(ListArray::new(field, offsets, items.array, Some(nulls)));
                Sample { array, must_load }
            })
        });
        lists.boxed()
    };
    Kind { ty, sample: Rc::new(sample) }
}

/// A tuple has to load if both its elements have to.
fn tuple_of((a, b): (Kind, Kind)) -> Kind {
    let to_sample = |(a, b): (Sample, Sample)| Sample {
        must_load: a.must_load.iter().zip(&b.must_load).map(|(a, b)| *a && *b).collect(),
        array: Arc::new(StructArray::try_from(vec![("a", a.array), ("b", b.array)]).unwrap()),
    };
    Kind {
        ty: format!("Tuple(a {}, b {})", a.ty, b.ty),
        sample: Rc::new(move |rows| {
            ((a.sample)(rows), (b.sample)(rows)).prop_map(to_sample).boxed()
        }),
    }
}

fn kinds() -> impl Strategy<Value = Kind> {
    scalars().prop_recursive(3, 8, 2, |inner| {
        prop_oneof![inner.clone().prop_map(list_of), (inner.clone(), inner).prop_map(tuple_of)]
    })
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn random_data_comes_back_the_same_and_is_refused_only_if_it_does_not_fit(
        (kind, sample) in kinds().prop_flat_map(|kind| (Just(kind.clone()), (kind.sample)(4))),
    ) {
        let db = Db::new();
        db.sql(&format!("CREATE TABLE t (id Int32, c {kind:?}) ENGINE = MergeTree PARTITION BY id ORDER BY id"));
        // A slice, so that offsets do not start at zero, and in an order that scatters the rows.
        let rows = batch!("id" => Int32Array::from(vec![0, 1, 2, 1]), "c" => sample.array).slice(1, 3);
        let may_be_refused = sample.must_load[1..].contains(&false);
        let destination = db.destination();
        match block_on(destination.write(Write::new("t".parse().unwrap(), rows.clone()))) {
            Err(error) => {
                prop_assert!(may_be_refused, "every value fits, but: {}", error);
                prop_assert_eq!(error.kind(), ErrorKind::Data, "{}", error);
                prop_assert_eq!(db.rows(), "");
                prop_assert_eq!(db.tables(), "t");
            }
            Ok(_) => {
                prop_assert_eq!(db.sql("SELECT count() FROM t"), "3");
                let mut back = Vec::new();
                for id in ["1", "2"] {
                    let read = Read::new("t".parse().unwrap()).scope(chload::Scope::values([id]));
                    let batch = block_on(async { destination.read(&read).await?.next().await }).unwrap().unwrap();
                    back.push(arrow_cast::cast(batch.column(1), rows.column(1).data_type()).unwrap());
                }
                let back = [back[0].slice(0, 1), back[1].clone(), back[0].slice(1, 1)];
                for (row, value) in back.iter().enumerate() {
                    prop_assert_eq!(value, &rows.column(1).slice(row, 1));
                }
            }
        }
    }
}

/// The files that are rightly refused, and what the error says.
const REFUSED: [(&str, &str); 2] =
    [("duplicate_fieldnames", "two columns"), ("int96_from_spark", "INT96")];

#[test]
#[ignore = "needs CHLOAD_TEST_DATA with parquet-testing and arrow-testing"]
fn public_files_come_back_exactly_or_are_refused_for_a_true_reason() {
    for path in public_files("parquet-testing", "parquet") {
        let file = std::fs::File::open(&path).unwrap();
        let builder = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let mut batches = builder.with_batch_size(1 << 20).build().unwrap();
        check_public_file(&path, &batches.next().unwrap().unwrap());
    }
    for path in public_files("arrow-testing", "arrows") {
        check_public_file(&path, &from_ipc(&std::fs::read(&path).unwrap()));
    }
}

fn check_public_file(path: &Path, expected: &RecordBatch) {
    let name = path.file_name().unwrap().to_str().unwrap();
    let db = Db::new();
    let mut options = WriteOptions::default();
    options.threads = Some(1);
    let write = Write::new("t".parse().unwrap(), Source::path(path)).options(options);
    let outcome = block_on(db.destination().write(write));

    let mut refusal = REFUSED.iter().find(|(stem, _)| name.starts_with(stem)).map(|(_, why)| *why);
    // This file holds the years 1 and 9999, which older servers do not store.
    if name.starts_with("datetime") && db.sql("SELECT toDate32('9999-01-01')") != "9999-01-01" {
        refusal = Some("does not fit");
    }
    if let Some(why) = refusal {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(why) && db.tables().is_empty(), "{name}: {error}");
        return;
    }
    if let Err(error) = outcome {
        panic!("{name}: {error}");
    }

    let back = from_ipc(&db.run("read t --format arrow").stdout);
    assert_eq!(back.num_rows(), expected.num_rows(), "{name}");
    assert_eq!(back.num_columns(), expected.num_columns(), "{name}");
    for (got, want) in back.columns().iter().zip(expected.columns()) {
        assert_eq!(got.logical_null_count(), want.logical_null_count(), "{name}");
        if want.data_type().is_nested() {
            for (row, text) in got.as_string::<i32>().iter().enumerate() {
                let stored: serde_json::Value = text.unwrap_or("null").parse().unwrap();
                assert_eq!(stored, json(want, row), "{name}");
            }
        } else if !want.data_type().is_null() {
            let ty = match got.data_type() {
                DataType::Dictionary(_, values) => values,
                other => other,
            };
            let cast = |array| arrow_cast::cast(array, ty).unwrap();
            assert_eq!(&cast(got), &cast(want), "{name}");
        }
    }
}

/// A nested value as JSON, by another way than chload's own.
fn json(array: &ArrayRef, row: usize) -> serde_json::Value {
    let all = |items: ArrayRef| (0..items.len()).map(|at| json(&items, at)).collect();
    match array.data_type() {
        _ if array.data_type().is_null() || array.is_null(row) => serde_json::Value::Null,
        DataType::List(_) => all(array.as_list::<i32>().value(row)),
        DataType::FixedSizeList(..) => all(array.as_fixed_size_list().value(row)),
        DataType::Struct(fields) => serde_json::Value::Object(
            fields
                .iter()
                .zip(array.as_struct().columns())
                .map(|(f, c)| (f.name().clone(), json(c, row)))
                .collect(),
        ),
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let entry = |at| {
                (array_value_to_string(entries.column(0), at).unwrap(), json(entries.column(1), at))
            };
            serde_json::Value::Object((0..entries.len()).map(entry).collect())
        }
        DataType::Utf8 => array.as_string::<i32>().value(row).into(),
        _ => serde_json::from_str(&array_value_to_string(array, row).unwrap()).unwrap(),
    }
}
