//! Making inputs, and reading outputs.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use proptest::test_runner::{Config, RngSeed};

pub fn parquet_bytes(batch: &RecordBatch, properties: Option<WriterProperties>) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), properties).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// An IPC stream, whose last 8 bytes are its end marker.
pub fn ipc_bytes(batches: &[RecordBatch]) -> Vec<u8> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batches[0].schema()).unwrap();
    for batch in batches {
        writer.write(batch).unwrap();
    }
    writer.into_inner().unwrap()
}

/// All rows of an IPC stream.
pub fn from_ipc(bytes: &[u8]) -> RecordBatch {
    let reader = StreamReader::try_new(bytes, None).unwrap();
    let schema = reader.schema();
    arrow_select::concat::concat_batches(&schema, &reader.map(Result::unwrap).collect::<Vec<_>>())
        .unwrap()
}

/// A folder of public test files, under `CHLOAD_TEST_DATA`. The test fails if it is absent.
#[track_caller]
pub fn public_data(name: &str) -> PathBuf {
    let root = std::env::var_os("CHLOAD_TEST_DATA").expect("CHLOAD_TEST_DATA is not set");
    let folder = Path::new(&root).join(name);
    assert!(folder.is_dir(), "CHLOAD_TEST_DATA has no folder {name}");
    folder
}

/// The files with one extension in a folder of [`public_data`]. The test fails if there is none.
#[track_caller]
pub fn public_files(name: &str, extension: &str) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = std::fs::read_dir(public_data(name))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect();
    assert!(!files.is_empty(), "CHLOAD_TEST_DATA has no .{extension} file in {name}");
    files.sort();
    files
}

/// Property tests run the same cases every time, unless `CHLOAD_TEST_SEED` names others.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    }
}

fn seed() -> u64 {
    std::env::var("CHLOAD_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// Random choices that are the same every time, unless `CHLOAD_TEST_SEED` names others.
pub struct Dice(u64);

impl Dice {
    /// Dice with another `salt` make other choices.
    pub fn seeded(salt: u64) -> Self {
        Self(seed().wrapping_add(salt << 32))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005);
        self.0 = self.0.wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}
