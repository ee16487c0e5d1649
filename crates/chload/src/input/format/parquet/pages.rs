//! An input file as the `parquet` crate reads it, and the errors of that crate.

use std::fmt::Display;
use std::io::{BufRead, BufReader};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::base::error::{Error, Result};
use crate::base::thread::catch_decoder_panic;
use crate::input::file::{FileCursor, Handle, InputFile};

#[derive(Clone)]
pub(super) struct Pages {
    handle: Handle,
    length: u64,
    /// The most bytes of one page, once it is decompressed.
    largest: usize,
}

impl Pages {
    pub fn open(file: &InputFile, largest: usize) -> Result<Self> {
        let handle = file.open()?.in_memory_if_small().map_err(|cause| file.unreadable(cause))?;
        let length = handle.length().map_err(|cause| file.unreadable(cause))?;
        Ok(Self { handle, length, largest })
    }

    /// The decompressed size of the dictionary and of the first page of each of `chunks`. A reader holds
    /// about as much at any time.
    pub fn open_size(&self, chunks: &[ColumnChunkMetaData]) -> u64 {
        let size_at = |offset: i64| page_size(&self.handle.bytes(offset.max(0) as u64, 8).ok()?);
        let of_chunk = |chunk: &ColumnChunkMetaData| {
            let whole = chunk.uncompressed_size().max(0) as u64;
            if whole < 1 << 20 {
                return whole;
            }
            let offsets =
                chunk.dictionary_page_offset().into_iter().chain([chunk.data_page_offset()]);
            offsets.filter_map(size_at).sum::<u64>().min(whole)
        };
        chunks.iter().map(of_chunk).sum()
    }

    /// The same file, for reading these column `chunks`.
    pub fn of_chunks(&self, chunks: &[ColumnChunkMetaData]) -> Self {
        let range = |chunk: &ColumnChunkMetaData| {
            let start =
                chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).max(0) as u64;
            start..start + chunk.compressed_size().max(0) as u64
        };
        Self { handle: self.handle.for_ranges(chunks.iter().map(range).collect()), ..*self }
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
        let mut reader = BufReader::with_capacity(1024, self.handle.reader(start));
        // The last eight bytes give the length of the footer. Any other reader starts at a page.
        let is_page = start.saturating_add(8) < self.length;
        if is_page && page_size(reader.fill_buf()?).is_some_and(|size| size > self.largest as u64) {
            return Err(ParquetError::General(OVERSIZED.to_owned()));
        }
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let mut bytes = self.handle.bytes(start, length)?;
        if bytes.len() != length {
            return Err(ParquetError::EOF("a page lies past the end of the file".to_owned()));
        }
        let is_footer = start.saturating_add(length as u64).saturating_add(8) == self.length;
        if is_footer {
            mend_clickhouse_24(&mut bytes);
        }
        Ok(bytes.into())
    }
}

/// ClickHouse 24 declares a timestamp in nanoseconds to be text as well, which the decoder refuses. In the
/// `footer` of such a file, this turns that declaration into a field id of 0, which has the same length.
fn mend_clickhouse_24(footer: &mut [u8]) {
    // In Thrift's compact form: the converted type UTF8, then a logical type that is a timestamp in UTC.
    const WRONG: [u8; 5] = [0x25, 0x00, 0x4c, 0x8c, 0x11];
    const HARMLESS: [u8; 5] = [0x55, 0x00, 0x1c, 0x8c, 0x11];
    if memchr::memmem::find(footer, b"ClickHouse").is_none() {
        return;
    }
    while let Some(start) = memchr::memmem::find(footer, &WRONG) {
        footer[start..start + WRONG.len()].copy_from_slice(&HARMLESS);
    }
}

/// How the error for a page that is too large is known again, behind those of the crates.
const OVERSIZED: &str = "a page is too large for --memory";

/// The decompressed size that the `header` of a page states. In Thrift's compact form, a header starts
/// with two integers: the page's type, and this. Each follows the byte 0x15, doubled, in seven bits a byte.
fn page_size(header: &[u8]) -> Option<u64> {
    let [0x15, _, 0x15, size @ ..] = header else {
        return None;
    };
    let last = size.iter().take(5).position(|byte| *byte < 0x80)?;
    Some(size[..=last].iter().rev().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f)) / 2)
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
    if cause.to_string().contains(OVERSIZED) {
        return Error::input("one of its pages is larger than half of --memory")
            .in_file(&file.name)
            .with_hint("raise --memory, or write the file with smaller pages");
    }
    Error::input(format!("not a whole, valid Parquet file: {cause}"))
        .in_file(&file.name)
        .with_hint("check that it was written and copied to its end")
}
