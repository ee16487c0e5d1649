//! Whole tables out and back: random ones, and public test files.

use std::rc::Rc;
use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field};
use chload::{ErrorKind, Read, Source, Write, WriteOptions};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use proptest::prelude::*;

use crate::rig::{Db, block_on, from_ipc, public_data, seeded};

/// A column's type, and a way to make any number of values that may or may not fit it.
type Maker = (String, Rc<dyn Fn(usize) -> BoxedStrategy<ArrayRef>>);

#[derive(Clone)]
struct Kind(Maker);

impl std::fmt::Debug for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.0)
    }
}

fn scalar<V: std::fmt::Debug + Clone + 'static, A: Array + 'static>(
    types: &'static [&'static str],
    value: impl Strategy<Value = V> + 'static,
    build: fn(Vec<Option<V>>) -> A,
) -> BoxedStrategy<Kind> {
    let value = value.boxed();
    (prop::sample::select(types), any::<bool>())
        .prop_map(move |(ty, nullable)| {
            let value =
                prop::option::weighted(if nullable { 0.7 } else { 0.98 }, value.clone()).boxed();
            let make = move |rows| {
                prop::collection::vec(value.clone(), rows)
                    .prop_map(move |values| Arc::new(build(values)) as ArrayRef)
                    .boxed()
            };
            Kind((if nullable { format!("Nullable({ty})") } else { ty.to_owned() }, Rc::new(make)))
        })
        .boxed()
}

fn kinds() -> impl Strategy<Value = Kind> {
    // Numbers of every magnitude, and most of them small enough to fit.
    let number = || {
        (any::<i64>(), prop_oneof![3 => 56..64u32, 1 => 0..64u32]).prop_map(|(n, shift)| n >> shift)
    };
    let leaf = prop_oneof![
        scalar(
            &["Int8", "Int16", "Int32", "Int64", "Int128", "Int256", "UInt8", "UInt64", "UInt256"],
            number(),
            Int64Array::from
        ),
        scalar(
            &["Float32", "Float64"],
            prop_oneof![any::<f32>().prop_map(f64::from), any::<f64>()],
            Float64Array::from
        ),
        scalar(
            &["Decimal(9, 3)", "Decimal(18, 2)", "Decimal(38, 20)", "Decimal(60, 3)"],
            number().prop_map(i128::from),
            |v| { Decimal128Array::from(v).with_precision_and_scale(30, 3).unwrap() }
        ),
        scalar(&["Date", "Date32"], -1000..70_000, Date32Array::from),
        scalar(
            &["DateTime('UTC')", "DateTime64(3, 'UTC')", "DateTime64(9, 'UTC')"],
            number().prop_map(|n| n.saturating_mul(500)),
            |v| { TimestampMillisecondArray::from(v).with_timezone("UTC") }
        ),
        scalar(&["String"], "\\PC{0,20}", StringArray::from),
        scalar(&["FixedString(1)", "Enum8('a' = -3, 'b' = 7)"], "[aaaabbbbc]", StringArray::from),
        scalar(&["Bool"], any::<bool>(), BooleanArray::from),
    ];
    leaf.prop_recursive(3, 8, 2, |inner| {
        let list = inner.clone().prop_map(|Kind((ty, items))| {
            let make = move |rows| {
                let items = items.clone();
                let shapes = prop::collection::vec((0..3usize, prop::bool::weighted(0.98)), rows);
                let lists = shapes.prop_flat_map(move |shapes| {
                    let (lengths, valid): (Vec<_>, Vec<_>) = shapes.into_iter().unzip();
                    items(lengths.iter().sum()).prop_map(move |items| {
                        let field =
                            Arc::new(Field::new_list_field(items.data_type().clone(), true));
                        let (offsets, nulls) = (
                            OffsetBuffer::from_lengths(lengths.clone()),
                            NullBuffer::from(valid.clone()),
                        );
                        Arc::new(ListArray::new(field, offsets, items, Some(nulls))) as ArrayRef
                    })
                });
                lists.boxed()
            };
            Kind((format!("Array({ty})"), Rc::new(make)))
        });
        let tuple = (inner.clone(), inner).prop_map(|(Kind((a, first)), Kind((b, second)))| {
            let both = |(a, b)| {
                Arc::new(StructArray::try_from(vec![("a", a), ("b", b)]).unwrap()) as ArrayRef
            };
            Kind((
                format!("Tuple(a {a}, b {b})"),
                Rc::new(move |rows| (first(rows), second(rows)).prop_map(both).boxed()),
            ))
        });
        prop_oneof![list, tuple]
    })
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn random_data_comes_back_the_same_or_is_refused(
        (kind, values) in kinds().prop_flat_map(|kind| (Just(kind.clone()), (kind.0.1)(4))),
    ) {
        let db = Db::new();
        db.sql(&format!("CREATE TABLE t (id Int32, c {kind:?}) ENGINE = MergeTree PARTITION BY id ORDER BY id"));
        // A slice, so that offsets do not start at zero, and in an order that scatters the rows.
        let rows = batch!("id" => Int32Array::from(vec![0, 1, 2, 1]), "c" => values).slice(1, 3);
        let destination = db.destination();
        match block_on(destination.write(Write::new("t".parse().unwrap(), rows.clone()))) {
            Err(error) => {
                prop_assert_eq!(error.kind(), ErrorKind::Data, "{}", error);
                prop_assert_eq!((db.rows(), db.tables()), (String::new(), "t".into()));
            }
            Ok(_) => {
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
fn public_files_come_back_exactly_or_are_refused_for_a_true_reason() {
    let folders = ["parquet-testing", "arrow-testing"].into_iter().filter_map(public_data);
    for path in folders
        .flat_map(|folder| std::fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path())
    {
        let name = path.file_name().unwrap().to_str().unwrap();
        let expected = match path.extension().unwrap().to_str().unwrap() {
            "arrows" => from_ipc(&std::fs::read(&path).unwrap()),
            "parquet" => {
                let builder =
                    ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(&path).unwrap())
                        .unwrap();
                builder.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap()
            }
            _ => continue,
        };
        let db = Db::new();
        let mut options = WriteOptions::default();
        options.threads = Some(1);
        let outcome = block_on(
            db.destination()
                .write(Write::new("t".parse().unwrap(), Source::path(&path)).options(options)),
        );
        if let Some((_, why)) = REFUSED.iter().find(|(stem, _)| name.starts_with(stem)) {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(why) && db.tables().is_empty(), "{name}: {error}");
            continue;
        }
        match outcome {
            // It holds the years 1 and 9999, which older servers do not store.
            Err(error) if name.starts_with("datetime") && error.kind() == ErrorKind::Data => {
                continue;
            }
            outcome => drop(outcome.unwrap_or_else(|error| panic!("{error}"))),
        }
        let back = from_ipc(&db.run("read t --format arrow").stdout);
        assert_eq!(back.num_rows(), expected.num_rows(), "{name}");
        for (got, want) in back.columns().iter().zip(expected.columns()) {
            assert_eq!(got.logical_null_count(), want.logical_null_count(), "{name}");
            if want.data_type().is_nested() {
                let texts = got.as_any().downcast_ref::<StringArray>().unwrap();
                for (row, text) in texts.iter().enumerate() {
                    assert_eq!(
                        serde_json::from_str::<serde_json::Value>(text.unwrap_or("null")).unwrap(),
                        json(want, row),
                        "{name}"
                    );
                }
            } else if !want.data_type().is_null() {
                let ty = match got.data_type() {
                    DataType::Dictionary(_, values) => values,
                    other => other,
                };
                assert_eq!(
                    &arrow_cast::cast(got, ty).unwrap(),
                    &arrow_cast::cast(want, ty).unwrap(),
                    "{name}"
                );
            }
        }
    }
}

/// A nested value as JSON, by another way than chload's own.
fn json(array: &ArrayRef, row: usize) -> serde_json::Value {
    use arrow_array::cast::AsArray;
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
