//! Records and fields of delimited text.
//!
//! `simd-csv` splits them, but takes every quote for the start of a quoted field and knows only
//! `\n` as a line end. So it is given a masked copy, in which the inch mark of `5" disk` is a
//! letter and a lone `\r` is `\n`. The fields that it finds are then looked up in the text as it
//! was written.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use arrow_buffer::Buffer;

use crate::base::error::{Error, Result};
use crate::convert::unescape;
use crate::input::text::block::{BLOCK_BYTES, Cut};
use crate::input::text::lines::{last_line_start, line_end, lone_returns, next_line};
use crate::options::{Escape, InputOptions};

/// What stands between two fields, and what keeps it from doing so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::input) struct Separator {
    pub byte: u8,
    /// Whether spaces around it belong to it, as in `a, b, c`.
    pub padded: bool,
    pub quote: Option<u8>,
    /// Whether a backslash escapes the next character: inside quotes or, if there are none, anywhere.
    pub escapes: bool,
    /// What starts a line that is skipped.
    pub comment: Option<u8>,
}

/// The most fields of a record that are told apart: far more than a table may have columns.
pub(super) const MAX_FIELDS: usize = 1 << 16;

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
    /// The separator for the delimiter `byte`, with the quote and the escapes that `options` give it.
    pub fn new(byte: u8, options: &InputOptions) -> Result<Self> {
        let escapes = options.escape == Some(Escape::Backslash);
        // Databases quote nothing in the text that they write with tabs and escapes.
        let is_database_text = escapes && byte == b'\t' && options.quote.is_none();
        let quote = if is_database_text { None } else { options.quote()? };
        Ok(Self { byte, padded: false, quote, escapes, comment: options.comment()? })
    }

    /// Whether the text is as databases write it: with escapes in place of quotes.
    pub fn escapes_everywhere(self) -> bool {
        self.escapes && self.quote.is_none()
    }

    /// The quote that `simd-csv` is told of. It needs one even if the text has none.
    fn quote_byte(self) -> u8 {
        self.quote.unwrap_or(b'"')
    }

    /// Finds the whole records of `text`, which starts with one.
    pub fn cut(self, text: &[u8], is_end: bool) -> Cut {
        match self.quote {
            Some(_) => self.cut_by_quotes(text, is_end),
            None => self.cut_unquoted(text, is_end),
        }
    }

    fn cut_unquoted(self, text: &[u8], is_end: bool) -> Cut {
        let mut literals = Vec::new();
        let mut escaped_until = 0;
        for offset in memchr::memchr3_iter(b'"', b'\\', b'\r', text) {
            if offset < escaped_until {
                continue;
            }
            match text[offset] {
                b'"' => literals.push(offset),
                // A comment ends with its line, whatever stands before the line break.
                b'\\' if self.ends_comment(text, offset, &literals) => {}
                b'\\' if self.escapes && offset + 1 < text.len() => {
                    literals.push(offset + 1);
                    escaped_until = offset + 2;
                }
                // MySQL does not escape a carriage return.
                b'\r' if self.escapes && text.get(offset + 1) != Some(&b'\n') => {
                    literals.push(offset)
                }
                _ => {}
            }
        }

        let mut end = text.len();
        if !is_end {
            end = last_line_start(text);
            while end > 0 && literals.binary_search(&(end - 1)).is_ok() {
                let line_break = memchr::memrchr2(b'\n', b'\r', &text[..end - 1]);
                end = line_break.map_or(0, |offset| offset + 1);
            }
        }
        literals.retain(|offset| *offset < end);
        Cut { end, literals, ..Cut::default() }
    }

    /// Whether the byte at `offset` is the last of a comment. `literals` has the escaped line breaks before it.
    fn ends_comment(self, text: &[u8], offset: usize, literals: &[usize]) -> bool {
        if self.comment.is_none() || !matches!(text.get(offset + 1), Some(b'\n' | b'\r')) {
            return false;
        }
        let line_break = memchr::memrchr(b'\n', &text[..offset]);
        let continues_record =
            line_break.is_some_and(|line_break| literals.binary_search(&line_break).is_ok());
        !continues_record
            && self.comment == Some(text[line_break.map_or(0, |line_break| line_break + 1)])
    }

    fn cut_by_quotes(self, text: &[u8], is_end: bool) -> Cut {
        let mut quoted_fields: Vec<Range<usize>> = Vec::new();
        let mut cut = Cut::default();
        let mut decided = text.len();
        let mut offset = 0;
        while let Some(quote) = self.next_quote(text, offset) {
            if let Some(line_end) = self.comment_around(text, offset, quote) {
                let quotes = memchr::memchr_iter(self.quote_byte(), &text[quote..line_end]);
                cut.literals.extend(quotes.map(|distance| quote + distance));
                offset = line_end;
                continue;
            }
            offset = quote + 1;
            match self.role_of(text, quote, is_end) {
                QuoteRole::Opens { close, has_escapes } => {
                    cut.has_escapes |= has_escapes;
                    if has_escapes && self.escapes {
                        let inner = memchr::memchr_iter(self.quote_byte(), &text[offset..close]);
                        cut.literals.extend(inner.map(|distance| offset + distance));
                    }
                    quoted_fields.push(quote..close);
                    offset = close + 1;
                }
                QuoteRole::Literal => cut.literals.push(quote),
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
        cut.literals.retain(|quote| *quote < cut.end);
        cut
    }

    /// The end of the comment in which `quote` stands, if it does. No quoted field is open at `from`.
    fn comment_around(self, text: &[u8], from: usize, quote: usize) -> Option<usize> {
        let comment = self.comment?;
        let line_start = match memchr::memrchr2(b'\n', b'\r', &text[from..quote]) {
            Some(line_break) => from + line_break + 1,
            None if from == 0 => 0,
            None => return None,
        };
        if text[line_start] == comment { Some(line_end(text, quote)) } else { None }
    }

    #[inline]
    fn next_quote(self, text: &[u8], from: usize) -> Option<usize> {
        memchr::memchr(self.quote_byte(), &text[from..]).map(|distance| from + distance)
    }

    /// Inside a quoted field, the next quote or escaping backslash.
    #[inline]
    fn next_special(self, text: &[u8], from: usize) -> Option<usize> {
        if !self.escapes {
            return self.next_quote(text, from);
        }
        memchr::memchr2(self.quote_byte(), b'\\', text.get(from..)?).map(|distance| from + distance)
    }

    fn ends_field(self, byte: u8) -> bool {
        byte == self.byte || byte == b'\n' || byte == b'\r'
    }

    fn starts_field(self, before: &[u8]) -> bool {
        let last = before.iter().rfind(|byte| !(self.padded && **byte == b' '));
        last.is_none_or(|byte| self.ends_field(*byte))
    }

    /// A quote opens a field if it stands at the start of one, and the next quote that is not
    /// doubled or escaped stands at the end of one.
    #[inline]
    fn role_of(self, text: &[u8], opening: usize, is_end: bool) -> QuoteRole {
        if !self.starts_field(&text[..opening]) {
            return QuoteRole::Literal;
        }
        let start = opening + 1;
        let mut offset = start;
        while let Some(quote) = self.next_special(text, offset) {
            let after = &text[quote + 1..];
            if text[quote] == b'\\' || after.first() == Some(&text[quote]) {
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

/// One field, as a range of the text.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum CsvField {
    Bare(Range<usize>),
    /// What is between the quotes, in which a quote is still doubled or escaped.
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
    pub fn new(text: Buffer, literals: &[usize], separator: Separator) -> Self {
        let is_long = text.len() > BLOCK_BYTES;
        if !is_long && literals.is_empty() && lone_returns(&text).next().is_none() {
            return Self { masked: text.clone(), text, separator };
        }
        let mut masked = text.to_vec();
        for offset in lone_returns(&text) {
            masked[offset] = b'\n';
        }
        for offset in literals {
            masked[*offset] = b'q';
        }
        if is_long {
            mask_surplus_delimiters(&mut masked, separator);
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
            .quote(self.separator.quote_byte())
            .has_headers(false)
            .flexible(true)
            .from_reader(b"\n".chain(&self.masked[offset..]));
        let mut fields = Vec::new();
        while offset < text.len() {
            fields.clear();
            if matches!(self.masked[offset], b'\n' | b'\r') {
                fields.push(offset..offset);
            } else {
                let Ok(Some(record)) = reader.read_byte_record() else {
                    return Err(Error::input("a record cannot be split"));
                };
                let mut start = offset;
                fields.extend(record.iter().take(MAX_FIELDS).map(|field| {
                    let range = start..start + field.len();
                    start = range.end + 1;
                    range
                }));
                if record.len() > MAX_FIELDS {
                    let rest: usize =
                        record.iter().skip(MAX_FIELDS).map(|field| field.len() + 1).sum();
                    fields.push(start..start + rest - 1);
                    start += rest;
                }
                offset = start - 1;
            }
            let ends_plainly = text.get(offset) == Some(&b'\n');
            offset = if ends_plainly { offset + 1 } else { next_line(text, offset) };
            let is_comment = self.separator.comment == Some(text[fields[0].start]);
            if !is_comment && !visit(&fields) {
                break;
            }
        }
        Ok(offset)
    }

    /// The value of a quoted field, given what is between its quotes.
    pub fn unquoted(&self, inner: Range<usize>) -> Cow<'_, [u8]> {
        let inner = &self.text[inner];
        let quote = self.separator.quote_byte();
        if self.separator.escapes {
            return unescape(inner, Some(quote));
        }
        simd_csv::unescape(inner, quote)
    }

    /// The field at `range`, without its padding and its quotes.
    #[inline]
    pub fn field(&self, range: &Range<usize>) -> CsvField {
        let text = self.text.as_slice();
        let Range { mut start, mut end } = range.clone();
        while self.separator.padded && start < end && text[start] == b' ' {
            start += 1;
        }
        let starts_with_quote = start < end && Some(text[start]) == self.separator.quote;
        let is_quoted = starts_with_quote && self.masked[start] == text[start];
        while (is_quoted || self.separator.padded) && start < end && text[end - 1] == b' ' {
            end -= 1;
        }
        if is_quoted {
            return CsvField::Quoted(start + 1..end - 1);
        }
        // Most writers of TSV quote nothing, so `"Heroes" live` is ordinary text there.
        let is_prose =
            || self.separator.byte == b'\t' && text[start + 1..end].contains(&text[start]);
        if starts_with_quote && !is_prose() {
            return CsvField::Unclosed(start..end);
        }
        CsvField::Bare(start..end)
    }
}

/// Masks the delimiters of each record past [`MAX_FIELDS`], since `simd-csv` would keep eight bytes for each.
fn mask_surplus_delimiters(masked: &mut [u8], separator: Separator) {
    let mut is_quoted = false;
    let mut delimiters = 0;
    for byte in masked {
        match *byte {
            quote if quote == separator.quote_byte() => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'\n' => delimiters = 0,
            other if other != separator.byte => {}
            _ if delimiters == MAX_FIELDS => *byte = b'q',
            _ => delimiters += 1,
        }
    }
}
