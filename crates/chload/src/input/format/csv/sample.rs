//! Choosing the delimiter, by splitting the start of a file at each candidate.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use arrow_buffer::Buffer;

use super::quotes::{CsvField, Separator, Splitter, record_range};
use super::titles::{MAX_TITLES, SampledRecord, UsualWidth, header_below_titles};
use crate::base::error::Result;
use crate::convert::unescape;
use crate::options::{Escape, Format, InputOptions};

/// In the order in which they win a tie: the earlier are less likely to stand in a value.
pub(super) const DELIMITERS: [u8; 4] = [b'\t', b';', b',', b'|'];

/// How many records that are not blank are looked at.
const SAMPLED_RECORDS: usize = 100;
/// No more records are looked at once they have so many cells.
const SAMPLED_CELLS: usize = 1 << 19;

/// The start of a file.
pub(super) struct Sample<'a> {
    pub text: &'a [u8],
    /// The offset at which the table may begin.
    pub start: usize,
    /// Whether `text` is all of the file.
    pub is_whole: bool,
    pub options: &'a InputOptions,
}

/// A sample, split at one delimiter.
pub(super) struct SplitSample<'a> {
    pub separator: Separator,
    pub records: Vec<SampledRecord<'a>>,
}

/// How well a delimiter suits a sample. The fields count in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DelimiterScore {
    /// Of a thousand records, how many have as many fields as the header.
    fitting_permille: usize,
    is_tab: bool,
    is_semicolon: bool,
    header_width: usize,
}

impl DelimiterScore {
    fn fits_all(self) -> bool {
        self.fitting_permille == 1000
    }
}

impl<'a> Sample<'a> {
    /// Splits at the delimiter that gives the header and most rows the same number of fields.
    pub fn best_split(
        &self,
        format: Option<Format>,
        warnings: &mut Vec<String>,
    ) -> Result<SplitSample<'a>> {
        let mut candidates = Vec::new();
        for delimiter in self.present_delimiters() {
            let split = self.split(delimiter)?;
            let score = split.score();
            if score.header_width > 1 {
                candidates.push((score, split));
            }
        }
        candidates.sort_by_key(|(score, _)| Reverse(*score));
        if let [(best_score, best), (other_score, other), ..] = &candidates[..]
            && best_score.fits_all()
            && other_score.fits_all()
            && !best_score.is_tab
        {
            let best = delimiter_name(best.separator.byte);
            let other = delimiter_name(other.separator.byte);
            warnings.push(format!(
                "the {best} is taken for the delimiter, though the {other} fits too; \
                 --delimiter settles it"
            ));
        }
        match candidates.into_iter().next() {
            Some((_, best)) => Ok(best),
            None => self.split_single_column(format),
        }
    }

    fn present_delimiters(&self) -> impl Iterator<Item = u8> {
        DELIMITERS.into_iter().filter(|delimiter| self.text[self.start..].contains(delimiter))
    }

    /// For a sample whose first line no delimiter splits. If one splits most other lines, the first
    /// may be a title. That delimiter is then taken, so that the rows are refused and not loaded
    /// whole into one column.
    fn split_single_column(&self, format: Option<Format>) -> Result<SplitSample<'a>> {
        for delimiter in self.present_delimiters() {
            let split = self.split(delimiter)?;
            let usual = UsualWidth::of(&split.records);
            let rows = split.rows().count();
            if usual.fields > 1 && usual.records > 1 && usual.records * 3 >= rows * 2 {
                return Ok(split);
            }
        }
        let is_database_text = format.is_none() && self.options.escape == Some(Escape::Backslash);
        self.split(if format == Some(Format::Tsv) || is_database_text { b'\t' } else { b',' })
    }

    /// Splits at `delimiter`, with the spaces after it if the writer always puts them there.
    pub fn split(&self, delimiter: u8) -> Result<SplitSample<'a>> {
        let separator = Separator::new(delimiter, self.options)?;
        let spaced = memchr::memmem::find(&self.text[self.start..], &[delimiter, b' ']);
        if spaced.is_some() && delimiter != b' ' && !separator.escapes_everywhere() {
            let split = self.split_at(Separator { padded: true, ..separator })?;
            if split.is_always_padded() {
                return Ok(split);
            }
        }
        self.split_at(separator)
    }

    fn split_at(&self, separator: Separator) -> Result<SplitSample<'a>> {
        let text = &self.text[self.start..];
        let cut = separator.cut(text, self.is_whole);
        let splitter = Splitter::new(Buffer::from(&text[..cut.end]), &cut.literals, separator);
        let mut records = Vec::new();
        let mut rows = 0;
        let mut cells = 0;
        let mut blanks_in_a_row = 0;
        splitter.visit_records(0, |fields| {
            let record = self.record(&splitter, separator, fields);
            if record.is_blank() {
                blanks_in_a_row += 1;
            } else {
                rows += 1;
                blanks_in_a_row = 0;
            }
            if blanks_in_a_row <= MAX_TITLES {
                records.push(record);
            }
            cells += fields.len();
            rows < SAMPLED_RECORDS && cells < SAMPLED_CELLS
        })?;
        Ok(SplitSample { separator, records })
    }

    fn record(
        &self,
        splitter: &Splitter,
        separator: Separator,
        fields: &[Range<usize>],
    ) -> SampledRecord<'a> {
        let text = &self.text[self.start..];
        let range = record_range(fields);
        let cells = fields.iter().map(|field| cell(text, splitter, separator, field));
        let is_unclosed = |field| matches!(splitter.field(field), CsvField::Unclosed(_));
        let later_values = fields[1..].iter().filter(|field| field.start < field.end);
        let mut first_bytes = later_values.map(|field| text[field.start]);
        SampledRecord {
            range: self.start + range.start..self.start + range.end,
            cells: cells.collect(),
            has_unclosed_quote: fields.iter().any(is_unclosed),
            has_padding: first_bytes.clone().any(|byte| byte == b' '),
            is_padded: first_bytes.all(|byte| matches!(byte, b' ' | b'"')),
        }
    }
}

fn cell<'a>(
    text: &'a [u8],
    splitter: &Splitter,
    separator: Separator,
    field: &Range<usize>,
) -> Cow<'a, str> {
    let value = match splitter.field(field) {
        CsvField::Quoted(inner) => splitter.unquoted(inner).into_owned().into(),
        CsvField::Bare(range) if separator.escapes_everywhere() => unescape(&text[range], None),
        CsvField::Bare(range) | CsvField::Unclosed(range) => Cow::Borrowed(&text[range]),
    };
    if let Cow::Borrowed(bytes) = value
        && let Ok(cell) = str::from_utf8(bytes)
    {
        return cell.trim().into();
    }
    String::from_utf8_lossy(&value).trim().to_owned().into()
}

impl SplitSample<'_> {
    /// The records that are not blank.
    fn rows(&self) -> impl Iterator<Item = &SampledRecord<'_>> {
        self.records.iter().filter(|record| !record.is_blank())
    }

    fn score(&self) -> DelimiterScore {
        let first = self.records.iter().position(|record| !record.is_blank()).unwrap_or(0);
        let header = first + header_below_titles(&self.records[first..]).unwrap_or(0);
        let header_width = self.records.get(header).map_or(0, |header| header.cells.len());
        let fitting =
            self.rows().filter(|row| row.cells.len() == header_width && !row.has_unclosed_quote);
        DelimiterScore {
            fitting_permille: fitting.count() * 1000 / self.rows().count().max(1),
            is_tab: self.separator.byte == b'\t',
            is_semicolon: self.separator.byte == b';',
            header_width,
        }
    }

    /// Whether the first full row has a space after a delimiter, and no full row lacks one.
    fn is_always_padded(&self) -> bool {
        let width = UsualWidth::of(&self.records).fields;
        let full_rows: Vec<_> =
            self.rows().filter(|row| row.cells.len() == width && row.filled() > 1).collect();
        full_rows.first().is_some_and(|row| row.has_padding)
            && full_rows.iter().all(|row| row.is_padded)
    }
}

pub(super) fn delimiter_name(delimiter: u8) -> String {
    match delimiter {
        b'\t' => "tab".to_owned(),
        b',' => "comma".to_owned(),
        b';' => "semicolon".to_owned(),
        b'|' => "pipe".to_owned(),
        _ => format!("{:?}", char::from(delimiter)),
    }
}
