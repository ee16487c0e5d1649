//! Records and fields of delimited text.
//!
//! `simd-csv` splits them, but takes every quote for the start of a quoted field and knows only
//! `\n` as a line end. So it is shown a copy in which the inch mark of `5" disk` is a letter and a
//! lone `\r` is `\n`, and what it finds is looked up in the text as it was written.

use std::io::Read;
use std::ops::Range;

use arrow_buffer::Buffer;

use super::blocks::{Cut, last_line, line_end, lone_returns};
use crate::base::error::{Error, Result};

/// What stands between two fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Separator {
    pub byte: u8,
    /// Whether spaces around it belong to it, as in `a, b, c`.
    pub padded: bool,
}

/// What follows an opening quote.
enum Closing {
    /// The closing quote, and whether a doubled one precedes it.
    At(usize, bool),
    Never,
    /// Only more text would tell.
    Later,
}

impl Separator {
    /// Finds the whole records of `text`, which starts with one, by looking only at its quotes.
    pub fn cut(self, text: &[u8], is_end: bool) -> Cut {
        let (mut quoted, mut inert) = (Vec::new(), Vec::new());
        let (mut at, mut limit, mut has_escapes) = (0, text.len(), false);
        while let Some(quote) = next_quote(text, at) {
            at = quote + 1;
            match self.starts_field(&text[..quote]).then(|| self.closing(text, at, is_end)) {
                Some(Closing::At(close, is_escaped)) => {
                    has_escapes |= is_escaped;
                    quoted.push(quote..close);
                    at = close + 1;
                }
                Some(Closing::Later) => {
                    limit = at;
                    break;
                }
                _ => inert.push(quote),
            }
        }
        let mut end = if is_end { text.len() } else { last_line(&text[..limit]) };
        for field in quoted.iter().rev() {
            if field.end < end {
                break;
            } else if field.start < end {
                end = last_line(&text[..=field.start]);
            }
        }
        inert.retain(|quote| *quote < end);
        Cut { end, inert, has_escapes, records: None }
    }

    fn ends_field(self, byte: u8) -> bool {
        byte == self.byte || byte == b'\n' || byte == b'\r'
    }

    fn starts_field(self, before: &[u8]) -> bool {
        let last = before.iter().rfind(|byte| !(self.padded && **byte == b' '));
        last.is_none_or(|byte| self.ends_field(*byte))
    }

    fn closing(self, text: &[u8], start: usize, is_end: bool) -> Closing {
        let mut at = start;
        while let Some(quote) = next_quote(text, at) {
            let after = &text[quote + 1..];
            if after.first() == Some(&b'"') {
                at = quote + 2;
                continue;
            }
            return match after.iter().find(|byte| **byte != b' ' || self.byte == b' ') {
                Some(byte) if !self.ends_field(*byte) => Closing::Never,
                None if !is_end => Closing::Later,
                _ => Closing::At(quote, at > start),
            };
        }
        if is_end { Closing::Never } else { Closing::Later }
    }
}

#[inline]
fn next_quote(text: &[u8], from: usize) -> Option<usize> {
    memchr::memchr(b'"', &text[from..]).map(|at| from + at)
}

/// One field, as a place in the text.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Field {
    Bare(Range<usize>),
    /// What is between the quotes, in which a quote is still doubled.
    Quoted(Range<usize>),
    /// It opens a quote that is not closed at its end.
    Broken(Range<usize>),
}

/// Text of whole records, ready to be split.
pub(super) struct Records {
    text: Buffer,
    masked: Buffer,
    separator: Separator,
}

impl Records {
    pub fn new(text: Buffer, inert: &[usize], separator: Separator) -> Self {
        let mut masked = text.clone();
        if !inert.is_empty() || lone_returns(&text).next().is_some() {
            let mut copy = text.to_vec();
            inert.iter().for_each(|at| copy[*at] = b'q');
            lone_returns(&text).for_each(|at| copy[at] = b'\n');
            masked = Buffer::from_vec(copy);
        }
        Self { text, masked, separator }
    }

    /// Calls `visit` with the fields of each record from `at` on, for as long as it says to go on,
    /// and returns where the next record starts. An empty line is one empty field.
    pub fn each(
        &self,
        mut at: usize,
        mut visit: impl FnMut(&[Range<usize>]) -> bool,
    ) -> Result<usize> {
        let text = self.text.as_slice();
        // The line break keeps the reader from dropping a first cell's byte-order mark unseen.
        let mut reader = simd_csv::ZeroCopyReaderBuilder::with_capacity(32 << 10)
            .delimiter(self.separator.byte)
            .has_headers(false)
            .flexible(true)
            .from_reader(b"\n".chain(&self.masked[at..]));
        let mut fields = Vec::new();
        while at < text.len() {
            fields.clear();
            if matches!(text[at], b'\n' | b'\r') {
                fields.push(at..at);
            } else {
                let record = reader.read_byte_record().ok().flatten();
                let record = record.ok_or_else(|| Error::input("a record cannot be split"))?;
                let mut start = at;
                fields.extend(record.iter().map(|field| {
                    let place = start..start + field.len();
                    start = place.end + 1;
                    place
                }));
                at = start - 1;
            }
            at = if text.get(at) == Some(&b'\n') { at + 1 } else { line_end(text, at).1 };
            if !visit(&fields) {
                break;
            }
        }
        Ok(at)
    }

    #[inline]
    pub fn field(&self, place: &Range<usize>) -> Field {
        let (text, Range { mut start, mut end }) = (self.text.as_slice(), place.clone());
        while self.separator.padded && start < end && text[start] == b' ' {
            start += 1;
        }
        let opens = start < end && text[start] == b'"';
        let is_quoted = opens && self.masked[start] == b'"';
        while (is_quoted || self.separator.padded) && start < end && text[end - 1] == b' ' {
            end -= 1;
        }
        // Most writers of TSV quote nothing, so `"Heroes" live` is a title there.
        let is_prose = || self.separator.byte == b'\t' && text[start + 1..end].contains(&b'"');
        match opens {
            true if is_quoted => Field::Quoted(start + 1..end - 1),
            true if !is_prose() => Field::Broken(start..end),
            _ => Field::Bare(start..end),
        }
    }
}
