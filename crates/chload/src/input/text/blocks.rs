//! Cutting text into blocks of whole records, which threads then take apart on their own.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_buffer::Buffer;

use super::decode::{self, Bytes};
use super::framing::{Framing, Syntax};
use super::quotes::Separator;
use crate::base::error::{Error, Location, Result};
use crate::base::thread::lock;

/// The size of a block, unless one record is longer.
pub(super) const BLOCK: usize = 4 << 20;

/// The longest record.
pub(super) const MAX_RECORD: usize = 64 << 20;

/// How the records of a text end.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cutter {
    Delimited(Separator),
    Json(Framing),
}

/// The whole records at the start of some text.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Cut {
    pub end: usize,
    /// In delimited text, the quotes that open no quoted field.
    pub inert: Vec<usize>,
    /// In delimited text, false if no quoted field has a doubled quote.
    pub has_escapes: bool,
    /// In JSON that is not one record to a line, where each record is.
    pub records: Option<Vec<Range<usize>>>,
}

#[derive(Debug)]
pub(super) struct Block {
    pub file: Arc<str>,
    pub bytes: Buffer,
    pub cut: Cut,
    pub lines: usize,
    /// The offset that was last located, and its line. Bad rows come in crowds.
    located: Mutex<(usize, u64)>,
}

impl Block {
    /// The line of the record that starts at `offset`.
    pub fn locate(&self, offset: usize) -> Location {
        let (known, line) = &mut *lock(&self.located);
        match std::mem::replace(known, offset) {
            known if known <= offset => *line += line_breaks(&self.bytes[known..offset]) as u64,
            known => *line -= line_breaks(&self.bytes[offset..known]) as u64,
        }
        place(&self.file, *line)
    }
}

pub(super) fn place(file: &str, line: u64) -> Location {
    Location { file: Some(file.to_owned()), line: Some(line), ..Location::default() }
}

/// The carriage returns that end a line by themselves.
pub(super) fn lone_returns(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'))
}

pub(super) fn line_breaks(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count() + lone_returns(text).count()
}

/// Where the line that `from` is in ends, and where the next begins.
pub(super) fn line_end(text: &[u8], from: usize) -> (usize, usize) {
    match memchr::memchr2(b'\n', b'\r', &text[from..]).map(|at| from + at) {
        Some(end) => (end, end + 1 + usize::from(text[end..].starts_with(b"\r\n"))),
        None => (text.len(), text.len()),
    }
}

/// Where the last line begins that is sure to: a final `\r` may be half a line end.
pub(super) fn last_line(text: &[u8]) -> usize {
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    memchr::memrchr2(b'\n', b'\r', text).map_or(0, |at| at + 1)
}

pub(super) fn too_long() -> Error {
    Error::input(format!("the record is longer than the limit of {} MiB", MAX_RECORD >> 20))
        .with_hint("look for a quote or bracket that is never closed")
}

pub(super) struct Blocks {
    file: Arc<str>,
    /// `None` once it has ended or failed.
    text: Option<Bytes>,
    rest: Vec<u8>,
    cutter: Cutter,
    line: u64,
    size: usize,
}

impl Blocks {
    pub fn new(file: Arc<str>, text: Bytes, cutter: Cutter, line: u64, size: usize) -> Self {
        Self { file, text: Some(text), rest: Vec::new(), cutter, line, size }
    }

    fn read(&mut self, mut text: Bytes) -> Result<Block> {
        let mut bytes = std::mem::take(&mut self.rest);
        let mut size = self.size.max(bytes.len() * 2).min(MAX_RECORD + 2);
        let cut = loop {
            let is_end = decode::fill(&mut text, &mut bytes, size)
                .map_err(|cause| super::file::unreadable(cause).in_file(&self.file))?;
            let cut = match &mut self.cutter {
                Cutter::Delimited(separator) => separator.cut(&bytes, is_end),
                Cutter::Json(framing) => {
                    framing.cut(&bytes, is_end).map_err(|Syntax { at, why }| {
                        let line = self.line + line_breaks(&bytes[..at]) as u64;
                        Error::input(why).at(place(&self.file, line))
                    })?
                }
            };
            if is_end {
                break cut;
            } else if cut.end > 0 {
                self.text = Some(text);
                break cut;
            } else if size > MAX_RECORD {
                return Err(too_long().at(place(&self.file, self.line)));
            }
            size = (size * 2).min(MAX_RECORD + 2);
        };
        self.rest = bytes.split_off(cut.end);
        let (line, lines) = (self.line, line_breaks(&bytes));
        self.line += lines as u64;
        let (bytes, located) = (Buffer::from_vec(bytes), Mutex::new((0, line)));
        Ok(Block { file: self.file.clone(), bytes, cut, lines, located })
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        let text = self.text.take()?;
        Some(self.read(text))
    }
}
