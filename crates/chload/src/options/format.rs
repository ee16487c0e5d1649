//! The file formats that are read and written.

use std::path::Path;

use crate::base::choice::choice;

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
 /// A spreadsheet. It is written as xlsx, and also read as xlsb, xls and ods.
 Xlsx = "xlsx",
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
            "xlsx" => Self::Xlsx,
            _ => return None,
        })
    }

    /// The format that a name stands for, behind any extension for compression.
    pub fn of_packed(path: impl AsRef<Path>) -> Option<Self> {
        let path = path.as_ref();
        let extension = path.extension()?.to_str()?.to_lowercase();
        if matches!(&*extension, "gz" | "zst" | "zstd" | "bz2" | "xz") {
            return Self::of_path(path.file_stem()?);
        }
        Self::of_path(path)
    }
}
