//! An input file as the `parquet` crate reads it, and the errors of that crate.

use std::fmt::Display;
use std::io::BufReader;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::base::error::{Error, Result};
use crate::base::thread::catch_decoder_panic;
use crate::input::file::{FileCursor, Handle, InputFile};

#[derive(Clone)]
pub(super) struct Pages {
    handle: Handle,
    length: u64,
}

impl Pages {
    pub fn open(file: &InputFile) -> Result<Self> {
        let handle = file.open()?;
        let length = handle.length().map_err(|cause| file.unreadable(cause))?;
        Ok(Self { handle, length })
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Pages {
    type T = BufReader<FileCursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, self.handle.reader(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.handle.bytes(start, length)?;
        if bytes.len() != length {
            return Err(ParquetError::EOF("a page lies past the end of the file".to_owned()));
        }
        Ok(bytes.into())
    }
}

/// Runs a `call` into the `parquet` crate. Its error, or its panic, means that `file` is damaged.
pub(super) fn decode<T, E: Display>(
    file: &InputFile,
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let outcome = catch_decoder_panic(call).map_err(|error| error.in_file(&file.name))?;
    outcome.map_err(|cause| damaged(file, cause))
}

pub(super) fn damaged(file: &InputFile, cause: impl Display) -> Error {
    Error::input(format!("not a whole, valid Parquet file: {cause}"))
        .in_file(&file.name)
        .with_hint("check that it was written and copied to its end")
}
