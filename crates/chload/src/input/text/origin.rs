//! The way back from a row to the text that it was read from, and the rows that are bad.

use std::ops::Range;
use std::sync::Arc;

use super::block::Block;
use crate::base::error::{Error, Location, shorten};

/// Where the rows of a chunk stand in their file, and which records between them were left out.
#[derive(Debug)]
pub(crate) struct Origin {
    pub(super) block: Arc<Block>,
    /// The record of each row, as a range of the block.
    pub(in crate::input) rows: Vec<Range<usize>>,
    /// The records that could not be taken apart.
    pub bad: Vec<BadRow>,
    /// How many records of only empty cells were left out.
    pub blank: u64,
    /// How many rows repeat the header.
    pub headers: u64,
    pub syntax: Syntax,
    /// What may have been misread among the records, as warnings.
    pub doubts: Vec<&'static str>,
}

/// How the records of a text file spell their cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    Delimited,
    /// Delimited, and the cells still have their backslash escapes. ClickHouse does not escape arrays
    /// and tuples a second time, so only the column's type tells how a cell is to be read.
    Escaped,
    Json,
}

/// A record that cannot be loaded.
#[derive(Clone, Debug)]
pub(crate) struct BadRow {
    pub error: Error,
    pub text: String,
}

impl Origin {
    pub(in crate::input) fn new(block: &Arc<Block>, syntax: Syntax) -> Self {
        Self {
            block: block.clone(),
            rows: Vec::new(),
            bad: Vec::new(),
            blank: 0,
            headers: 0,
            syntax,
            doubts: Vec::new(),
        }
    }

    pub fn locate(&self, row: usize) -> Location {
        self.block.locate(self.rows[row].start)
    }

    pub fn line(&self, row: usize) -> u64 {
        self.block.line(self.rows[row].start)
    }

    /// The record of `row`, as it was written.
    pub fn text(&self, row: usize) -> String {
        self.written(self.rows[row].clone())
    }

    /// The bytes of the record of `row`.
    pub fn record(&self, row: usize) -> &[u8] {
        &self.block.bytes[self.rows[row].clone()]
    }

    fn written(&self, range: Range<usize>) -> String {
        String::from_utf8_lossy(&self.block.bytes[range]).into_owned()
    }

    pub(in crate::input) fn doubt(&mut self, warning: &'static str) {
        if !self.doubts.contains(&warning) {
            self.doubts.push(warning);
        }
    }

    /// Notes that the `record` is bad, because of the text at `value`.
    pub(in crate::input) fn refuse(
        &mut self,
        record: Range<usize>,
        value: Range<usize>,
        error: Error,
    ) {
        let mut location = self.block.locate(record.start);
        location.column.clone_from(&error.location().column);
        location.value = Some(shorten(&self.written(value), 80));
        self.bad.push(BadRow { error: error.at(location), text: self.written(record) });
    }
}

/// Text of a file as a message shows it: quoted, shortened, and without control characters.
pub(in crate::input) fn shown(text: &[u8]) -> String {
    format!(
        "`{}`",
        shorten(&String::from_utf8_lossy(&text[..text.len().min(400)]), 80)
            .replace(char::is_control, " ")
    )
}

/// The error for a record that is not UTF-8 after transcoding. Its kind is `Data`, so that a load
/// without a survey goes on to one, which may find another encoding.
pub(in crate::input) fn undecodable(text: &[u8]) -> Error {
    Error::data(format!("{} is not valid in the file's encoding", shown(text)))
        .with_hint("name the encoding with --encoding, such as windows-1252")
}

/// The error for the bad row that is one too many.
pub(crate) fn over_limit(error: Error, max_errors: u64) -> Error {
    if max_errors == 0 {
        return error;
    }
    error
        .reworded(|why| format!("{why}\n  there are more bad rows than --max-errors {max_errors}"))
        .with_hint("mend the input, or raise --max-errors")
}
