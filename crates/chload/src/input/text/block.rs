//! A block of whole records, which one thread takes apart on its own.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_buffer::Buffer;

use super::lines::{count_line_breaks, line_location};
use crate::base::error::{Error, Location};
use crate::base::thread::lock;

/// The size of a block, unless one record is longer.
pub(in crate::input) const BLOCK_BYTES: usize = 4 << 20;

/// The longest record, however much memory there is.
pub(in crate::input) const MAX_RECORD: usize = 64 << 20;

/// The most text that is held to find the end of a record of at most `longest` bytes: that and its `\r\n`.
pub(in crate::input) fn longest_buffer(longest: usize) -> usize {
    longest + 2
}

pub(in crate::input) fn record_too_long(longest: usize) -> Error {
    const HINT: &str = "look for a quote or bracket that is never closed; --records KEY reads the records inside one JSON object";
    if longest < MAX_RECORD {
        return Error::over_budget("the record", longest)
            .with_hint(format!("raise --memory, or {HINT}"));
    }
    Error::input(format!("the record is longer than the limit of {} MiB", MAX_RECORD >> 20))
        .with_hint(HINT)
}

/// What was learned in finding the whole records at the start of some text.
#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::input) struct Cut {
    /// Where the whole records end.
    pub end: usize,
    /// In delimited text, the offsets of the quotes, delimiters and line breaks that are ordinary
    /// characters.
    pub literals: Vec<usize>,
    /// In delimited text, false if no quoted field has a doubled quote or a backslash escape.
    pub has_escapes: bool,
    /// In JSON that is not one record to a line, where each record is.
    pub records: Option<Vec<Range<usize>>>,
}

#[derive(Debug)]
pub(in crate::input) struct Block {
    pub file: Arc<str>,
    pub bytes: Buffer,
    pub cut: Cut,
    pub line_breaks: usize,
    /// Lines are counted from here, so that a block with many bad rows is not counted through for
    /// each of them.
    last_located: Mutex<LinePosition>,
}

#[derive(Debug)]
struct LinePosition {
    offset: usize,
    line: u64,
}

impl Block {
    pub fn new(file: Arc<str>, bytes: Vec<u8>, cut: Cut, first_line: u64) -> Self {
        Self {
            file,
            line_breaks: count_line_breaks(&bytes),
            bytes: Buffer::from_vec(bytes),
            cut,
            last_located: Mutex::new(LinePosition { offset: 0, line: first_line }),
        }
    }

    pub fn locate(&self, offset: usize) -> Location {
        line_location(&self.file, self.line(offset))
    }

    /// The line of the record that starts at `offset`.
    pub fn line(&self, offset: usize) -> u64 {
        let mut last = lock(&self.last_located);
        if last.offset <= offset {
            last.line += count_line_breaks(&self.bytes[last.offset..offset]) as u64;
        } else {
            last.line -= count_line_breaks(&self.bytes[offset..last.offset]) as u64;
        }
        last.offset = offset;
        last.line
    }
}
