//! Cutting text into blocks of whole records.

use std::sync::Arc;

use super::csv::Separator;
use super::json::Framing;
use crate::base::error::{Error, Result};
use crate::input::text::block::{Block, Cut, longest_buffer, record_too_long};
use crate::input::text::lines::{count_line_breaks, line_location};
use crate::input::text::stream::{ByteStream, fill, read_failed};

/// What finds the ends of records.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cutter {
    Delimited(Separator),
    Json(Framing),
}

/// The blocks of one file.
pub(super) struct Blocks {
    file: Arc<str>,
    /// `None` once it has ended or failed.
    text: Option<ByteStream>,
    /// What has been read past the end of the last block.
    rest: Vec<u8>,
    cutter: Cutter,
    /// The line on which the next block starts.
    line: u64,
    block_bytes: usize,
    longest_record: usize,
}
impl Blocks {
    /// `text` starts with a record, which is on `line` of the file.
    pub fn new(
        file: Arc<str>,
        text: ByteStream,
        cutter: Cutter,
        line: u64,
        block_bytes: usize,
        longest_record: usize,
    ) -> Self {
        Self { file, text: Some(text), rest: Vec::new(), cutter, line, block_bytes, longest_record }
    }

    /// Reads until there is at least one whole record. Puts `text` back unless it has ended.
    fn read_block(&mut self, mut text: ByteStream) -> Result<Block> {
        let mut bytes = std::mem::take(&mut self.rest);
        let mut size =
            self.block_bytes.max(bytes.len() * 2).min(longest_buffer(self.longest_record));
        let cut = loop {
            let is_end = fill(&mut text, &mut bytes, size)
                .map_err(|cause| read_failed(cause).in_file(&self.file))?;
            let cut = self.cut(&bytes, is_end)?;
            if is_end {
                break cut;
            }
            if cut.end > 0 {
                self.text = Some(text);
                break cut;
            }
            if size > self.longest_record {
                return Err(
                    record_too_long(self.longest_record).at(line_location(&self.file, self.line))
                );
            }
            size = (size * 2).min(longest_buffer(self.longest_record));
        };
        self.rest = bytes.split_off(cut.end);
        let block = Block::new(self.file.clone(), bytes, cut, self.line);
        self.line += block.line_breaks as u64;
        Ok(block)
    }

    fn cut(&mut self, bytes: &[u8], is_end: bool) -> Result<Cut> {
        match &mut self.cutter {
            Cutter::Delimited(separator) => Ok(separator.cut(bytes, is_end)),
            Cutter::Json(framing) => framing.cut(bytes, is_end).map_err(|error| {
                let line = self.line + count_line_breaks(&bytes[..error.offset]) as u64;
                Error::input(error.message).at(line_location(&self.file, line))
            }),
        }
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        let text = self.text.take()?;
        Some(self.read_block(text))
    }
}
