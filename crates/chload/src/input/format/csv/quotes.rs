//! Records and fields of delimited text.
//!
//! `simd-csv` splits them, but takes every quote for the start of a quoted field and knows only
//! `\n` as a line end. So it is given a masked copy, in which the inch mark of `5" disk` is a
//! letter and a lone `\r` is `\n`. The fields that it finds are then looked up in the text as it
//! was written.

use std::io::Read;
use std::ops::Range;

use arrow_buffer::Buffer;

use crate::base::error::{Error, Result};
use crate::input::text::block::Cut;
use crate::input::text::lines::{last_line_start, lone_returns, next_line};

/// What stands between two fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::input) struct Separator {
    pub byte: u8,
    /// Whether spaces around it belong to it, as in `a, b, c`.
    pub padded: bool,
}

/// What a quote does.
enum QuoteRole {
    /// It opens a field, which the quote at `close` ends.
    Opens { close: usize, has_escapes: bool },
    /// It is an ordinary character.
    Literal,
    /// Only more text would tell.
    Undecided,
}

impl Separator {
    /// Finds the whole records of `text`, which starts with one, by looking only at its quotes.
    pub fn cut(self, text: &[u8], is_end: bool) -> Cut {
        let mut quoted_fields = Vec::new();
        let mut cut = Cut::default();
        let mut decided = text.len();
        let mut offset = 0;
        while let Some(quote) = next_quote(text, offset) {
            offset = quote + 1;
            match self.role_of(text, quote, is_end) {
                QuoteRole::Opens { close, has_escapes } => {
                    cut.has_escapes |= has_escapes;
                    quoted_fields.push(quote..close);
                    offset = close + 1;
                }
                QuoteRole::Literal => cut.literal_quotes.push(quote),
                QuoteRole::Undecided => {
                    decided = offset;
                    break;
                }
            }
        }
        cut.end = if is_end { text.len() } else { last_line_start(&text[..decided]) };
        // A line break inside a quoted field ends no record.
        for field in quoted_fields.iter().rev() {
            if field.end < cut.end {
                break;
            }
            if field.start < cut.end {
                cut.end = last_line_start(&text[..=field.start]);
            }
        }
        cut.literal_quotes.retain(|quote| *quote < cut.end);
        cut
    }

    fn ends_field(self, byte: u8) -> bool {
        byte == self.byte || byte == b'\n' || byte == b'\r'
    }

    fn starts_field(self, before: &[u8]) -> bool {
        let last = before.iter().rfind(|byte| !(self.padded && **byte == b' '));
        last.is_none_or(|byte| self.ends_field(*byte))
    }

    /// A quote opens a field if it stands at the start of one, and the next quote that is not
    /// doubled stands at the end of one.
    #[inline]
    fn role_of(self, text: &[u8], opening: usize, is_end: bool) -> QuoteRole {
        if !self.starts_field(&text[..opening]) {
            return QuoteRole::Literal;
        }
        let start = opening + 1;
        let mut offset = start;
        while let Some(quote) = next_quote(text, offset) {
            let after = &text[quote + 1..];
            if after.first() == Some(&b'"') {
                offset = quote + 2;
                continue;
            }
            return match after.iter().find(|byte| **byte != b' ' || self.byte == b' ') {
                Some(byte) if !self.ends_field(*byte) => QuoteRole::Literal,
                None if !is_end => QuoteRole::Undecided,
                _ => QuoteRole::Opens { close: quote, has_escapes: offset > start },
            };
        }
        if is_end { QuoteRole::Literal } else { QuoteRole::Undecided }
    }
}

#[inline]
fn next_quote(text: &[u8], from: usize) -> Option<usize> {
    memchr::memchr(b'"', &text[from..]).map(|distance| from + distance)
}

/// One field, as a range of the text.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum CsvField {
    Bare(Range<usize>),
    /// What is between the quotes, in which a quote is still doubled.
    Quoted(Range<usize>),
    /// It opens a quote that is not closed at its end.
    Unclosed(Range<usize>),
}

/// The range of a record, given those of its `fields`. Every record has at least one.
#[inline]
pub(super) fn record_range(fields: &[Range<usize>]) -> Range<usize> {
    fields[0].start..fields[fields.len() - 1].end
}

/// Splits text of whole records into fields.
pub(super) struct Splitter {
    text: Buffer,
    masked: Buffer,
    separator: Separator,
}

impl Splitter {
    pub fn new(text: Buffer, literal_quotes: &[usize], separator: Separator) -> Self {
        if literal_quotes.is_empty() && lone_returns(&text).next().is_none() {
            return Self { masked: text.clone(), text, separator };
        }
        let mut masked = text.to_vec();
        for offset in literal_quotes {
            masked[*offset] = b'q';
        }
        for offset in lone_returns(&text) {
            masked[offset] = b'\n';
        }
        Self { text, masked: Buffer::from_vec(masked), separator }
    }

    /// Calls `visit` with the fields of each record from `offset` on, for as long as it returns
    /// true, and returns where the next record starts. An empty line is one empty field.
    pub fn visit_records(
        &self,
        mut offset: usize,
        mut visit: impl FnMut(&[Range<usize>]) -> bool,
    ) -> Result<usize> {
        let text = self.text.as_slice();
        // The line break keeps the reader from dropping a byte-order mark in the first cell.
        let mut reader = simd_csv::ZeroCopyReaderBuilder::with_capacity(32 << 10)
            .delimiter(self.separator.byte)
            .has_headers(false)
            .flexible(true)
            .from_reader(b"\n".chain(&self.masked[offset..]));
        let mut fields = Vec::new();
        while offset < text.len() {
            fields.clear();
            if matches!(text[offset], b'\n' | b'\r') {
                fields.push(offset..offset);
            } else {
                let Ok(Some(record)) = reader.read_byte_record() else {
                    return Err(Error::input("a record cannot be split"));
                };
                let mut start = offset;
                fields.extend(record.iter().map(|field| {
                    let range = start..start + field.len();
                    start = range.end + 1;
                    range
                }));
                offset = start - 1;
            }
            let ends_plainly = text.get(offset) == Some(&b'\n');
            offset = if ends_plainly { offset + 1 } else { next_line(text, offset) };
            if !visit(&fields) {
                break;
            }
        }
        Ok(offset)
    }

    /// The field at `range`, without its padding and its quotes.
    #[inline]
    pub fn field(&self, range: &Range<usize>) -> CsvField {
        let text = self.text.as_slice();
        let Range { mut start, mut end } = range.clone();
        while self.separator.padded && start < end && text[start] == b' ' {
            start += 1;
        }
        let starts_with_quote = start < end && text[start] == b'"';
        let is_quoted = starts_with_quote && self.masked[start] == b'"';
        while (is_quoted || self.separator.padded) && start < end && text[end - 1] == b' ' {
            end -= 1;
        }
        if is_quoted {
            return CsvField::Quoted(start + 1..end - 1);
        }
        // Most writers of TSV quote nothing, so `"Heroes" live` is ordinary text there.
        let is_prose = || self.separator.byte == b'\t' && text[start + 1..end].contains(&b'"');
        if starts_with_quote && !is_prose() {
            return CsvField::Unclosed(start..end);
        }
        CsvField::Bare(start..end)
    }
}
