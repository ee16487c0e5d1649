//! Telling from the start of delimited text how it is laid out.
//!
//! Only the layout is taken from this sample. Every later row is checked against it, so a wrong
//! guess ends in an error.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::{Range, RangeInclusive};

use arrow_buffer::Buffer;

use super::blocks::{line_breaks, line_end};
use super::cells::shown;
use super::quotes::{Field, Records, Separator};
use crate::base::error::{Error, Location, Result, counted};
use crate::options::Format;
use crate::options::{InputOptions, can_delimit};

/// In the order in which they win a tie: the earlier are less likely to stand in a value.
const DELIMITERS: [u8; 4] = [b'\t', b';', b',', b'|'];

/// How many records are looked at, and how many of them may be titles.
const SAMPLED: usize = 100;
const TITLES: usize = 30;

/// The most cells of a record that are looked at: far more than a table may have columns.
const MAX_CELLS: usize = 1 << 16;

#[derive(Debug)]
pub(super) struct Dialect {
    pub separator: Separator,
    pub names: Vec<String>,
    /// For each field of the header, its column. Those without one must be empty in every row.
    pub slots: Vec<Option<usize>>,
    /// How many fields a row may have.
    pub widths: RangeInclusive<usize>,
    /// The header as it is written, and its line.
    pub header: Option<(Vec<u8>, u64)>,
    /// The offset of the first row.
    pub start: usize,
    pub warnings: Vec<String>,
}

/// A record of the sample.
struct Record<'a> {
    place: Range<usize>,
    /// Without quotes and without spaces around them.
    cells: Vec<Cow<'a, str>>,
    is_broken: bool,
    /// Whether a space follows some delimiter, and whether one follows all but those before a quote.
    has_padding: bool,
    is_padded: bool,
}

impl Record<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The start of a text, from the offset at which its table may begin.
struct Sample<'a> {
    text: &'a [u8],
    from: usize,
    is_whole: bool,
}

impl Dialect {
    /// `text` is the start of a file or, if `is_whole`, all of it; `from` is past what is skipped.
    /// Gives `None` if it holds no whole record.
    pub fn detect(
        text: &[u8],
        from: usize,
        is_whole: bool,
        format: Option<Format>,
        options: &InputOptions,
    ) -> Result<Option<Self>> {
        let (stated, from) = stated_delimiter(text, from);
        let (sample, mut warnings) = (Sample { text, from, is_whole }, Vec::new());
        let tab = (options.format == Some(Format::Tsv)).then_some(b'\t');
        let (separator, records) = match options.delimiter()?.or(stated).or(tab) {
            Some(byte) => sample.split(byte)?,
            None => sample.best_split(format, &mut warnings)?,
        };
        let Some(mut first) = records.iter().position(|record| record.filled() > 0) else {
            return Ok(None);
        };
        if options.skip_rows.is_none()
            && !options.no_header
            && let Some(header) = header_below_titles(&records[first..])
        {
            let title = shown(&text[records[first].place.clone()]);
            first += header;
            let lines = counted(line_breaks(&text[..records[first].place.start]) as u64, "line");
            warnings.push(format!(
                "skipped {lines} above the header, starting with {title}; --skip-rows sets how many"
            ));
        }
        let (top, below) = (&records[first], &records[first + 1..]);
        let line = line_breaks(&text[..top.place.start]) as u64 + 1;
        let mut dialect = Self {
            separator,
            names: Vec::new(),
            slots: Vec::new(),
            widths: top.cells.len()..=top.cells.len(),
            header: None,
            start: top.place.start,
            warnings,
        };
        if options.no_header {
            dialect.names = (1..=top.cells.len()).map(|place| format!("c{place}")).collect();
            dialect.slots = (0..top.cells.len()).map(Some).collect();
            // With one column, empty lines at the start are nulls too.
            dialect.start = if top.cells.len() == 1 { from } else { dialect.start };
            return Ok(Some(dialect));
        }
        dialect.header = Some((text[top.place.clone()].to_vec(), line));
        dialect.start = line_end(text, top.place.end).1;
        let rows: Vec<_> = below.iter().filter(|record| record.filled() > 0).collect();
        dialect.name_columns(top, &rows).map_err(|error| {
            let column = error.location().column.clone();
            error.at(Location { line: Some(line), column, ..Location::default() })
        })?;
        Ok(Some(dialect))
    }

    fn name_columns(&mut self, header: &Record, rows: &[&Record]) -> Result<()> {
        let written = self.header.as_ref().map_or(&[][..], |(text, _)| text);
        if header.is_broken {
            return Err(Error::input(format!("a quote in {} is not closed", shown(written)))
                .with_hint("close the quote, or pass over the line with --skip-rows"));
        } else if str::from_utf8(written).is_err() {
            return Err(super::cells::undecodable(written));
        }
        let values = |at: usize| {
            rows.iter().filter_map(move |row| row.cells.get(at)).filter(|cell| !cell.is_empty())
        };
        let mut seen = HashSet::new();
        for (at, cell) in header.cells.iter().enumerate() {
            let name = match cell.is_empty() {
                true if values(at).next().is_none() => {
                    self.slots.push(None);
                    continue;
                }
                true => {
                    let place = at + 1;
                    self.warnings.push(format!("column {place} has no name, and is `c{place}`"));
                    format!("c{place}")
                }
                false => cell.to_string(),
            };
            if !seen.insert(name.clone()) {
                let error = Error::input("the header has two columns of this name");
                let hint = "rename one of them, or give --no-header if the line is data";
                return Err(error.in_column(&name).with_hint(hint));
            }
            self.slots.push(Some(self.names.len()));
            self.names.push(name);
        }
        // A delimiter after the last field of every row is a habit of the writer. In one row alone
        // it may be a comma in a value, which has pushed the rest along.
        let named = self.slots.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let least = rows.iter().map(|row| row.cells.len()).min().unwrap_or(0);
        self.widths = named..=least.max(self.slots.len());

        let columns = 0..header.cells.len();
        let mut numeric = columns.filter(|at| values(*at).next().is_some_and(|v| is_figure(v)));
        let is_data = |at: usize| is_figure(&header.cells[at]);
        if numeric.next().is_some_and(is_data) && numeric.all(is_data) {
            let header = shown(written);
            self.warnings
                .push(format!("{header} is taken for the header; if it is data, give --no-header"));
        }
        Ok(())
    }

    /// Whether a row is the header again, as when files were joined.
    #[inline]
    pub fn is_header(&self, row: &[u8]) -> bool {
        self.slots.len() > 1 && self.header.as_ref().is_some_and(|(header, _)| header == row)
    }

    pub fn describe(&self) -> String {
        let padded = if self.separator.padded { " with spaces" } else { "" };
        let header = match &self.header {
            Some((_, line)) => format!("header on line {line}"),
            None => "no header".to_owned(),
        };
        format!("delimiter {}{padded}, {header}", delimiter_name(self.separator.byte))
    }
}

fn delimiter_name(byte: u8) -> String {
    match byte {
        b'\t' => "tab".to_owned(),
        b',' => "comma".to_owned(),
        b';' => "semicolon".to_owned(),
        b'|' => "pipe".to_owned(),
        _ => format!("{:?}", char::from(byte)),
    }
}

/// The delimiter that Excel's `sep=` line at `from` names, and where the table starts.
fn stated_delimiter(text: &[u8], from: usize) -> (Option<u8>, usize) {
    let (end, next) = line_end(text, from);
    let line = &text[from..end];
    match line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4) {
        Some((word, [byte, rest @ ..]))
            if word.eq_ignore_ascii_case(b"sep=")
                && can_delimit(*byte)
                && rest.iter().all(|more| more == byte || *more == b'"') =>
        {
            (Some(*byte), next)
        }
        _ => (None, from),
    }
}

impl Sample<'_> {
    fn split(&self, byte: u8) -> Result<(Separator, Vec<Record<'_>>)> {
        let spaced = memchr::memmem::find(&self.text[self.from..], &[byte, b' ']).is_some();
        if spaced && byte != b' ' {
            let separator = Separator { byte, padded: true };
            let records = self.records(separator)?;
            let (width, _) = usual_width(&records);
            let mut rows =
                records.iter().filter(|row| row.cells.len() == width && row.filled() > 1);
            if rows.clone().next().is_some_and(|row| row.has_padding)
                && rows.all(|row| row.is_padded)
            {
                return Ok((separator, records));
            }
        }
        let separator = Separator { byte, padded: false };
        Ok((separator, self.records(separator)?))
    }

    fn records(&self, separator: Separator) -> Result<Vec<Record<'_>>> {
        let text = &self.text[self.from..];
        let cut = separator.cut(text, self.is_whole);
        let split = Records::new(Buffer::from(&text[..cut.end]), &cut.inert, separator);
        let (mut records, mut filled, mut blanks) = (Vec::new(), 0, 0);
        split.each(0, |fields| {
            let cell = |place| {
                let (inner, is_quoted) = match split.field(place) {
                    Field::Quoted(inner) => (&text[inner], true),
                    Field::Bare(all) | Field::Broken(all) => (&text[all], false),
                };
                match str::from_utf8(inner).map(str::trim) {
                    Ok(cell) if is_quoted && cell.contains('"') => {
                        cell.replace("\"\"", "\"").into()
                    }
                    Ok(cell) => cell.into(),
                    Err(_) => String::from_utf8_lossy(inner),
                }
            };
            let starts = fields[1..].iter().filter(|at| at.start < at.end).map(|at| text[at.start]);
            let record = Record {
                place: self.from + fields[0].start..self.from + fields[fields.len() - 1].end,
                cells: fields.iter().take(MAX_CELLS).map(cell).collect(),
                is_broken: fields.iter().any(|at| matches!(split.field(at), Field::Broken(_))),
                has_padding: starts.clone().any(|start| start == b' '),
                is_padded: starts.clone().all(|start| matches!(start, b' ' | b'"')),
            };
            (filled, blanks) =
                if record.filled() > 0 { (filled + 1, 0) } else { (filled, blanks + 1) };
            records.extend((blanks <= TITLES).then_some(record));
            filled < SAMPLED
        })?;
        Ok(records)
    }

    /// Splits at the delimiter that gives the header and most rows the same number of fields.
    fn best_split(
        &self,
        format: Option<Format>,
        warnings: &mut Vec<String>,
    ) -> Result<(Separator, Vec<Record<'_>>)> {
        let usual = if format == Some(Format::Tsv) { b'\t' } else { b',' };
        let mut splits = Vec::new();
        for byte in DELIMITERS.into_iter().filter(|byte| self.text[self.from..].contains(byte)) {
            let (separator, records) = self.split(byte)?;
            let rows: Vec<_> = records.iter().filter(|record| record.filled() > 0).collect();
            let first = records.iter().position(|record| record.filled() > 0).unwrap_or(0);
            let header = first + header_below_titles(&records[first..]).unwrap_or(0);
            let width = records.get(header).map_or(0, |header| header.cells.len());
            let fits = |row: &&&Record| row.cells.len() == width && !row.is_broken;
            if width > 1 {
                let share = rows.iter().filter(fits).count() * 1000 / rows.len().max(1);
                splits.push(((share, byte == b'\t', byte == b';', width), separator, records));
            }
        }
        splits.sort_by_key(|(score, ..)| std::cmp::Reverse(*score));
        if let [((1000, false, ..), best, _), ((1000, ..), other, _), ..] = &splits[..] {
            let (best, other) = (delimiter_name(best.byte), delimiter_name(other.byte));
            warnings.push(format!(
                "the {best} is taken for the delimiter, though the {other} fits too; \
                 --delimiter settles it"
            ));
        }
        match splits.into_iter().next() {
            Some((_, separator, records)) => Ok((separator, records)),
            None => self.single_column(usual),
        }
    }

    /// No delimiter splits the first line. If one splits all others, that line may be a title, so
    /// the rows are split there and refused, and not loaded whole into one column.
    fn single_column(&self, usual: u8) -> Result<(Separator, Vec<Record<'_>>)> {
        for byte in DELIMITERS.into_iter().filter(|byte| self.text[self.from..].contains(byte)) {
            let (separator, records) = self.split(byte)?;
            let (width, count) = usual_width(&records);
            let rows = records.iter().filter(|record| record.filled() > 0).count();
            if width > 1 && count > 1 && count * 3 >= rows * 2 {
                return Ok((separator, records));
            }
        }
        self.split(usual)
    }
}

/// The number of fields that most records have, and how many have it.
fn usual_width(records: &[Record]) -> (usize, usize) {
    let mut counts = HashMap::new();
    for record in records.iter().filter(|record| record.filled() > 0) {
        *counts.entry(record.cells.len()).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|(width, count)| (*count, *width)).unwrap_or((0, 0))
}

/// Whether a cell is a number, a date or a time, and so hardly the name of a column.
fn is_figure(cell: &str) -> bool {
    let is_part = |c: char| c.is_ascii_digit() || " +-.,:/TZ".contains(c);
    cell.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(is_part)
}

/// The position of the header, if the first record is clearly not it but a title. A header above
/// ragged rows must never pass for one.
fn header_below_titles(records: &[Record]) -> Option<usize> {
    let named = |record: &Record| {
        let last = record.cells.iter().rposition(|cell| !cell.is_empty());
        last.map_or(0, |last| last + 1)
    };
    let is_remark = |record: &Record| record.cells[0].starts_with('#');
    let widest = records.iter().filter(|record| !is_remark(record)).map(named).max()?;
    let width = usual_width(records).0.max(2).min(widest);
    let is_full = |record: &Record| named(record) >= width && record.filled() > 1;
    // A header may itself start with `#`, as in `#id,name`.
    let at = records.iter().take(TITLES).position(|record| {
        is_full(record) && !(is_remark(record) && record.cells[0].contains(' '))
    });
    let (titles, [header, below @ ..]) = records.split_at(at.filter(|at| *at > 0)?) else {
        return None;
    };
    let rows: Vec<_> = below.iter().filter(|row| row.filled() > 0).collect();
    let is_set_off = titles.last().is_some_and(|last| last.filled() == 0);
    let are_titles = titles.iter().all(|title| title.filled() <= 1 || is_remark(title));
    let has_names = !header.cells.iter().any(|cell| is_figure(cell));
    let has_figures = rows.iter().any(|row| row.cells.iter().any(|cell| is_figure(cell)));
    // One bare word above rows of text may as well be the header of a single column.
    let is_name = titles[0].cells.len() == 1 && !titles[0].cells[0].contains(' ');
    let is_caption = is_remark(&titles[0]) || (header.filled() > 2 && !is_name);
    let is_clear = match (are_titles, is_set_off) {
        (true, true) => has_names || header.filled() > 2,
        (true, false) => has_names && (has_figures || is_caption),
        (false, true) => has_names && (has_figures || header.filled() > 2),
        (false, false) => {
            has_names && has_figures && titles.iter().all(|t| t.filled() * 2 <= header.filled())
        }
    };
    (is_clear && !rows.is_empty()).then_some(titles.len())
}
