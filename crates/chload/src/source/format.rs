//! File formats, and telling them apart.

use std::path::Path;

use super::InputFile;
use super::file::Handle;
use crate::error::{Error, Result};
use crate::words::choice;

choice! {
    /// The format of a file.
    Format {
        /// Apache Parquet.
        Parquet = "parquet",
        /// Arrow IPC, as a file (also called Feather) or a stream.
        Arrow = "arrow",
        /// Values separated by commas or another delimiter.
        Csv = "csv",
        /// Values separated by tabs.
        Tsv = "tsv",
        /// One JSON object per line.
        Jsonl = "jsonl",
        /// One JSON array of objects.
        Json = "json",
    }
}

impl Format {
    /// The format that a file's extension stands for.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        Some(match &*path.as_ref().extension()?.to_str()?.to_lowercase() {
            "parquet" | "parq" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "jsonl" | "ndjson" => Self::Jsonl,
            "json" => Self::Json,
            _ => return None,
        })
    }

    /// The format that a name stands for, behind any extension for compression.
    pub(super) fn of_packed(name: &str) -> Option<Self> {
        let is_packed = |ending: &str| matches!(&*ending.to_lowercase(), "gz" | "zst" | "zstd");
        let packed = name.rsplit_once('.').filter(|(_, ending)| is_packed(ending));
        Self::of_path(packed.map_or(name, |(stem, _)| stem))
    }

    /// The format of `file`: what its first bytes say, else what its name does. Anything else may
    /// be text, whose reader looks closer.
    pub(super) fn of(file: &InputFile, handle: &Handle) -> Result<Self> {
        let head = handle.bytes(0, 6).map_err(|cause| file.unreadable(cause))?;
        let bad = |why: &str| Error::input(why).in_file(&file.name);
        match &head[..] {
            // JSON Lines of no records is no bytes.
            [] if Self::of_path(&*file.name) == Some(Self::Jsonl) => Ok(Self::Jsonl),
            [] => Err(bad("the file is empty")),
            [b'P', b'A', b'R', b'1', next, ..] if *next < b' ' => Ok(Self::Parquet),
            b"ARROW1" | [0xff, 0xff, 0xff, 0xff, ..] => Ok(Self::Arrow),
            _ => Ok(Self::of_path(&*file.name).unwrap_or(Self::Csv)),
        }
    }
}
