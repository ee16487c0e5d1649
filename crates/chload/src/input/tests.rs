//! Who is blamed when reading an input goes wrong.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::{Int8Builder, ListBuilder, MapBuilder, StringBuilder};
use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, DictionaryArray, Int64Array, RecordBatch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::bucket::Stores;
use super::workers::Workers;
use super::{Dataset, Input, InputFile, Source};
use crate::base::error::{ErrorKind, Result};
use crate::base::thread::on_thread;
use crate::options::WriteOptions;

/// Opens `bytes` as the file `name`, and reads all of its rows.
async fn read_all(name: &'static str, bytes: impl Read + Send + 'static) -> Result<()> {
    on_thread(move || {
        let dataset = Dataset::new(Path::new(""), vec![InputFile::pipe(name, bytes)?]);
        let workers = Workers::new(
            &WriteOptions { threads: Some(1), ..WriteOptions::default() },
            &Default::default(),
        );
        let input = Input::open(Source::dataset(dataset), &Stores::default(), &workers)?;
        for task in input.tasks(true) {
            for chunk in task? {
                chunk?;
            }
        }
        Ok(())
    })
    .await
}

fn batch() -> RecordBatch {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend([Some(vec![Some("a"), None]), None, Some(vec![Some("bc")])]);
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int8Builder::new());
    for is_valid in [true, false, true] {
        maps.append(is_valid).unwrap();
    }
    let numbers = Int64Array::from(vec![Some(1), None, Some(3)]);
    let words = DictionaryArray::<Int8Type>::from_iter(["x", "y", "x"]);
    let columns: [(_, ArrayRef); 4] = [
        ("n", Arc::new(numbers)),
        ("w", Arc::new(words)),
        ("l", Arc::new(lists.finish())),
        ("m", Arc::new(maps.finish())),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn int96_file() -> Vec<u8> {
    let schema = Arc::new(parse_message_type("message m { optional int96 at; }").unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values = [2_460_311, 2_460_312].map(|day| Int96::from(vec![0, 0, day]));
    column.typed::<Int96Type>().write_batch(&values, Some(&[1, 0, 1]), None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[tokio::test]
async fn a_file_with_a_flipped_bit_is_read_or_is_blamed_by_name() {
    let batch = batch();
    let mut parquet = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    parquet.write(&batch).unwrap();
    let mut file = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    file.write(&batch).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    stream.write(&batch).unwrap();

    for (name, bit, whole) in [
        ("a.parquet", 0, parquet.into_inner().unwrap()),
        ("int96.parquet", 0, int96_file()),
        ("a.arrow", 3, file.into_inner().unwrap()),
        ("a.arrows", 3, stream.into_inner().unwrap()),
    ] {
        read_all(name, io::Cursor::new(whole.clone())).await.unwrap();
        let mut decoder_panics = 0;
        // Zeros are mostly padding, or the high bytes of a length, where a flip asks for
        // gigabytes.
        for offset in (0..whole.len()).filter(|offset| whole[*offset] != 0) {
            let mut damaged = whole.clone();
            damaged[offset] ^= 1 << bit;
            let Err(error) = read_all(name, io::Cursor::new(damaged)).await else {
                continue;
            };
            let is_blamed = matches!(error.kind(), ErrorKind::Input | ErrorKind::Data);
            assert!(is_blamed, "byte {offset} of {name}: {error}");
            assert_eq!(error.location().file.as_deref(), Some(name), "byte {offset}: {error}");
            decoder_panics += usize::from(error.message().contains("could not be decoded"));
        }
        assert!(decoder_panics > 0, "no damage to {name} makes its decoder panic");
    }
}

#[tokio::test]
async fn a_panic_while_text_is_read_is_our_bug() {
    struct Panics;
    impl Read for Panics {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("an index is out of bounds")
        }
    }
    // The short texts panic while they are opened, and the long CSV in a task.
    for (name, line, lines) in
        [("a.csv", "1,2\n", 9), ("a.csv", "1,2\n", 99_999), ("a.jsonl", "{\"a\":1}\n", 9)]
    {
        let text = io::Cursor::new(line.repeat(lines));
        let error = read_all(name, text.chain(Panics)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Internal, "{error}");
    }
}
