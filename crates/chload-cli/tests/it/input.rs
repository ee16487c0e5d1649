//! Parquet and Arrow input: where it comes from, and what happens when it is bad.

use std::io::Write as _;
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{
    ArrayRef, DictionaryArray, Int32Array, Int64Array, LargeStringArray, RecordBatch,
};
use arrow_array::{RecordBatchIterator, StringArray, new_null_array};
use arrow_schema::{ArrowError, DataType};
use chload::{ErrorKind, Mode, Scope, Source, Write};

use crate::rig::{Db, Fault, Proxy, Run, block_on, eventually, ipc_bytes, parquet_bytes, signal};

fn numbers(values: &[i64]) -> RecordBatch {
    batch!("n" => Int64Array::from(values.to_vec()))
}

fn holding_one() -> Db {
    let db = Db::new();
    db.sql("CREATE TABLE t (n Int64) ENGINE = MergeTree ORDER BY n;\nINSERT INTO t VALUES (1)");
    db
}

#[test]
fn files_globs_folders_and_stdin_load_each_file_once() {
    let db = Db::new();
    db.save("a.parquet", &numbers(&[1]));
    db.save("in/deep/b.arrow", &numbers(&[2]));
    db.file("in/_SUCCESS", "");
    db.save("x-1.parquet", &numbers(&[3]));
    let mut file =
        arrow_ipc::writer::FileWriter::try_new(Vec::new(), &numbers(&[4]).schema()).unwrap();
    file.write(&numbers(&[4])).unwrap();
    db.file("no-extension", file.into_inner().unwrap());
    db.pipe(
        "append t a.parquet in x-*.parquet *.parquet no-extension -",
        &parquet_bytes(&numbers(&[5]), None),
    )
    .ok();
    db.pipe("append t -", &ipc_bytes(&[numbers(&[6]), numbers(&[7])])).ok();
    assert_eq!(db.rows(), "1 | 2 | 3 | 4 | 5 | 6 | 7");
}

#[test]
fn columns_match_by_name_across_files_and_forms() {
    let db = Db::new();
    db.save(
        "a.parquet",
        &batch!("a" => Int32Array::from(vec![1]), "b" => StringArray::from(vec!["x"])),
    );
    db.save("b.arrow", &batch!("b" => LargeStringArray::from(vec![None::<&str>]), "a" => Int32Array::from(vec![2])));
    db.load("append t a.parquet b.arrow");
    assert_eq!(
        (db.columns(), db.rows()),
        ("a Int32 | b Nullable(String)".into(), "1 x | 2 \\N".into())
    );
}

#[test]
fn files_whose_columns_disagree_are_refused() {
    let db = holding_one();
    db.save("a.parquet", &numbers(&[1]));
    db.save("b.parquet", &batch!("m" => Int64Array::from(vec![1])));
    db.save("c.parquet", &batch!("n" => StringArray::from(vec!["1"])));
    db.refuses("append t a.parquet b.parquet", &["b.parquet", "a.parquet", "`m`, `n`"]);
    db.refuses("append t a.parquet c.parquet", &["`n` is Utf8 here and Int64 there"]);
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let db = holding_one();
    let batches = [numbers(&[2, 3]), numbers(&[4])];
    let (parquet, stream) = (parquet_bytes(&batches[0], None), ipc_bytes(&batches));
    let between_batches = ipc_bytes(&batches[..1]).len() - 8;
    for (name, bytes) in [
        ("a.parquet", &parquet[..parquet.len() - 1]),
        ("a.parquet", &parquet[..20]),
        ("a.parquet", &[][..]),
        ("a.arrows", &stream[..between_batches]),
        ("a.arrows", &stream[..stream.len() - 20]),
        ("a.arrows", &[&stream[..], &stream].concat()),
    ] {
        db.file(name, bytes);
        db.refuses(&format!("replace t {name} --all"), &[name]);
    }
    db.refuses("append t missing-*.parquet", &["no such file"]);
}

#[test]
fn a_reader_that_fails_after_a_batch_changes_nothing() {
    let db = holding_one();
    let before = db.state();
    let batches = [Ok(numbers(&[2])), Err(ArrowError::ComputeError("the source broke".into()))];
    let source = Source::reader(RecordBatchIterator::new(batches, numbers(&[]).schema()));
    let write = Write::new("t".parse().unwrap(), source).mode(Mode::Replace(Scope::all()));
    let error = block_on(db.destination().write(write)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains("the source broke"), "{error}");
    assert_eq!(db.state(), before);
}

#[test]
fn a_reader_that_panics_is_blamed_and_changes_nothing() {
    let db = holding_one();
    let before = db.state();
    // With a load id, the reader is first copied to a temporary file.
    for mode in [Mode::Replace(Scope::all()), Mode::AppendOnce("id".into())] {
        let batches = (2..).map(|n| {
            assert!(n < 3, "the cursor is closed");
            Ok(numbers(&[n]))
        });
        let source = Source::reader(RecordBatchIterator::new(batches, numbers(&[]).schema()));
        let write = Write::new("t".parse().unwrap(), source).mode(mode);
        let error = block_on(db.destination().write(write)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert_eq!(error.message(), "the reader panicked: the cursor is closed");
        assert_eq!(db.state(), before);
    }
}

#[test]
fn a_file_on_which_its_decoder_panics_is_named_and_changes_nothing() {
    let db = holding_one();
    let mut file = parquet_bytes(&numbers(&[2, 3]), None);
    // These bytes of the footer put the column at offset 4. With the lowest bit set, it is at -5.
    let field = file.windows(2).position(|pair| pair == [0x26, 0x08]).unwrap();
    file[field + 1] |= 1;
    db.file("a.parquet", file);
    db.refuses("replace t a.parquet --all", &["a.parquet: the data could not be decoded"]);
}

#[test]
fn each_batch_has_its_own_dictionary() {
    let db = Db::new();
    let batches =
        ["x", "y"].map(|value| batch!("s" => DictionaryArray::<Int8Type>::from_iter([value])));
    db.pipe("append t -", &ipc_bytes(&batches)).ok();
    assert_eq!((db.columns(), db.rows()), ("s LowCardinality(String)".into(), "x | y".into()));
}

#[test]
fn odd_names_are_kept_as_they_are() {
    let db = Db::new();
    let names = [
        "a.x",
        "ns:k",
        "Cost Total $",
        "tick`",
        "it's \"q\"",
        "why?",
        "{x:Int8}",
        "back\\slash",
        "é\n",
        "select",
    ];
    let column = |name| (name, Arc::new(Int32Array::from(vec![7])) as ArrayRef);
    db.save("in.arrow", &RecordBatch::try_from_iter(names.map(column)).unwrap());
    let table = "`we-ird.{t:Int8}`";
    db.load(&format!("append {table} in.arrow --partition-by {{x:Int8}}"));
    db.load(&format!("replace {table} in.arrow --value 7 --dry-run"));
    db.load(&format!("replace {table} in.arrow --value 7"));
    db.load(&format!("upsert {table} in.arrow --key tick`,why?"));
    let row = db.load(&format!("read {table}"));
    assert!(names.iter().all(|name| row[name] == 7), "{row}");
}

#[test]
fn wide_and_deep_inputs_load_up_to_the_limits() {
    let db = Db::new();
    let wide = |count: usize| {
        let column = |at| {
            (
                format!("a_rather_long_column_name_that_makes_a_long_definition_{at}"),
                Arc::new(Int32Array::from(vec![1])) as ArrayRef,
            )
        };
        RecordBatch::try_from_iter((0..count).map(column)).unwrap()
    };
    db.save("wide.arrow", &wide(2000));
    db.load("append wide wide.arrow");
    db.save("wide.arrow", &wide(2001));
    db.load("replace wide wide.arrow --all --schema-evolution add");
    assert_eq!(db.load("read wide").as_object().unwrap().len(), 2001);
    db.save("wide.arrow", &wide(5001));
    db.run("append t wide.arrow").fails(1, &["5001 columns", "5000"]);

    let deep = |levels| batch!("l" => new_null_array(&(0..levels).fold(DataType::Int8, |ty, _| DataType::new_list(ty, true)), 1));
    let write = |levels| {
        block_on(db.destination().write(Write::new("deep".parse().unwrap(), deep(levels))))
    };
    assert_eq!(write(32).unwrap().rows_written, 1);
    assert!(write(33).unwrap_err().to_string().contains("32 levels"));
}

#[test]
fn ctrl_c_drops_the_staging_table() {
    let db = holding_one();
    let before = db.state();
    let mut child = db.spawn("replace t - --all");
    let (mut pipe, stream) = (child.stdin.take().unwrap(), ipc_bytes(&[numbers(&[2])]));
    pipe.write_all(&stream[..stream.len() - 8]).unwrap();
    eventually(|| db.tables().contains("_stage"));
    signal(&child, "INT");
    Run::of(child).fails(1, &["cancelled", "nothing was changed"]);
    assert_eq!(db.state(), before);
}

#[test]
fn names_that_are_not_utf8_are_found_and_told_apart() {
    use std::os::unix::ffi::OsStrExt;
    let db = Db::new();
    std::fs::create_dir(db.path("in")).unwrap();
    for (name, row) in [(&b"m\xfcller.csv"[..], "n\n1"), (b"m\xf6ller.csv", "n\n2")] {
        std::fs::write(db.path("in").join(std::ffi::OsStr::from_bytes(name)), row).unwrap();
    }
    db.file("in/.hidden.csv", "n\n3");
    for input in ["in", "in/*.csv", "./**/m?ller.csv", "*/**"] {
        db.load(&format!("replace t {input} --all"));
        assert_eq!(db.rows(), "1 | 2", "{input}");
    }
}

#[test]
fn a_file_that_is_rewritten_while_it_is_read_is_refused() {
    let db = holding_one();
    db.file("in.csv", "n\n2\n3\n");
    let path = db.path("in.csv");
    let proxy = Proxy::once(&db.server, "CREATE TABLE", move || {
        std::fs::write(path, "n\n2\n").unwrap();
        Fault::Pass
    });
    db.refuses(&format!("replace t in.csv --all --url {}", proxy.url), &["in.csv", "changed"]);
}

#[test]
fn spark_files_agree_on_one_unit_for_their_timestamps() {
    use parquet::data_type::{Int96, Int96Type};
    let db = Db::new();
    for (name, julian_day) in [("in/a.parquet", 2_460_311), ("in/b.parquet", 5_373_484)] {
        let schema =
            parquet::schema::parser::parse_message_type("message m { required int96 at; }");
        let schema = Arc::new(schema.unwrap());
        let mut file = parquet::file::writer::SerializedFileWriter::new(
            Vec::new(),
            schema,
            Default::default(),
        )
        .unwrap();
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let values = [Int96::from(vec![0, 0, julian_day])];
        column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
        column.close().and_then(|()| group.close()).unwrap();
        db.file(name, file.into_inner().unwrap());
    }
    match db.server.holds_all_years() {
        true => {
            db.load("append t in");
            assert_eq!(db.rows(), "2024-01-01 00:00:00.000000 | 9999-12-31 00:00:00.000000");
        }
        false => db.refuses("append t in", &["b.parquet", "does not fit DateTime64(6"]),
    }
}

#[test]
fn a_stream_cannot_change_its_unit_of_time() {
    let db = holding_one();
    let micros = batch!("n" => arrow_array::DurationMicrosecondArray::from(vec![1]));
    let nanos = batch!("n" => arrow_array::DurationNanosecondArray::from(vec![1000]));
    let reader = RecordBatchIterator::new([Ok(micros.clone()), Ok(nanos)], micros.schema());
    let write = Write::new("t".parse().unwrap(), Source::reader(reader));
    let error = block_on(db.destination().write(write)).unwrap_err();
    assert!(error.message().contains("another unit"), "{error}");
    assert_eq!(db.rows(), "1");
}
