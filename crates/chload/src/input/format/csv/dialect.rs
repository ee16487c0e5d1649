//! How a file of delimited text is laid out: its delimiter, its header and its columns.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::quotes::Separator;
use super::sample::{Sample, SplitSample, delimiter_name};
use super::titles::{SampledRecord, header_below_titles, is_figure};
use crate::base::error::{Error, Location, Result, counted};
use crate::input::text::lines::{count_line_breaks, line_end, next_line};
use crate::input::text::{shown, undecodable};
use crate::options::{Format, InputOptions, can_delimit};

#[derive(Debug)]
pub(in crate::input) struct Dialect {
    pub separator: Separator,
    pub names: Vec<String>,
    /// For each field of the header, its column. A field without one must be empty in every row.
    pub field_columns: Vec<Option<usize>>,
    /// How many fields a row may have.
    pub widths: RangeInclusive<usize>,
    pub header: Option<HeaderLine>,
    /// The offset of the first row.
    pub first_row: usize,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub(in crate::input) struct HeaderLine {
    /// As it is written.
    text: Vec<u8>,
    line: u64,
}

impl Dialect {
    /// `text` is the start of a file or, if `is_whole`, all of it. `start` is past the lines that
    /// the caller skips. Gives `None` if the text holds no whole record.
    pub fn detect(
        text: &[u8],
        mut start: usize,
        is_whole: bool,
        format: Option<Format>,
        options: &InputOptions,
    ) -> Result<Option<Self>> {
        let stated = stated_delimiter(&text[start..line_end(text, start)]);
        if stated.is_some() {
            start = next_line(text, start);
        }
        let sample = Sample { text, start, is_whole };
        let mut warnings = Vec::new();
        let SplitSample { separator, records } = match options.delimiter()?.or(stated) {
            Some(delimiter) => sample.split(delimiter)?,
            None if options.format == Some(Format::Tsv) => sample.split(b'\t')?,
            None => sample.best_split(format, &mut warnings)?,
        };
        let Some(mut first) = records.iter().position(|record| !record.is_blank()) else {
            return Ok(None);
        };
        if options.skip_rows.is_none()
            && !options.no_header
            && let Some(titles) = header_below_titles(&records[first..])
        {
            let title = shown(&text[records[first].range.clone()]);
            first += titles;
            let lines = count_line_breaks(&text[..records[first].range.start]) as u64;
            warnings.push(format!(
                "skipped {} above the header, starting with {title}; --skip-rows sets how many",
                counted(lines, "line")
            ));
        }

        let top = &records[first];
        let width = top.cells.len();
        let mut dialect = Self {
            separator,
            names: Vec::new(),
            field_columns: Vec::new(),
            widths: width..=width,
            header: None,
            first_row: top.range.start,
            warnings,
        };
        if options.no_header {
            dialect.names = (1..=width).map(|number| format!("c{number}")).collect();
            dialect.field_columns = (0..width).map(Some).collect();
            if width == 1 {
                // With one column, empty lines at the start are nulls too.
                dialect.first_row = start;
            }
            return Ok(Some(dialect));
        }
        let written = &text[top.range.clone()];
        let line = count_line_breaks(&text[..top.range.start]) as u64 + 1;
        dialect.header = Some(HeaderLine { text: written.to_vec(), line });
        dialect.first_row = next_line(text, top.range.end);
        let rows: Vec<_> = records[first + 1..].iter().filter(|row| !row.is_blank()).collect();
        dialect.read_header(written, top, &rows).map_err(|error| {
            let column = error.location().column.clone();
            error.at(Location { line: Some(line), column, ..Location::default() })
        })?;
        Ok(Some(dialect))
    }

    /// Takes the columns from `header`, whose text is `written`, and which stands above `rows`.
    fn read_header(
        &mut self,
        written: &[u8],
        header: &SampledRecord,
        rows: &[&SampledRecord],
    ) -> Result<()> {
        if header.has_unclosed_quote {
            return Err(Error::input(format!("a quote in {} is not closed", shown(written)))
                .with_hint("close the quote, or pass over the line with --skip-rows"));
        }
        if str::from_utf8(written).is_err() {
            return Err(undecodable(written));
        }
        self.name_columns(header, rows)?;

        // A delimiter after the last field of every row is a habit of the writer. In one row alone
        // it may be a comma in a value, which has pushed the rest along.
        let named = self.field_columns.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let shortest_row = rows.iter().map(|row| row.cells.len()).min().unwrap_or(0);
        self.widths = named..=shortest_row.max(self.field_columns.len());

        if looks_like_data(header, rows) {
            let header = shown(written);
            self.warnings
                .push(format!("{header} is taken for the header; if it is data, give --no-header"));
        }
        Ok(())
    }

    fn name_columns(&mut self, header: &SampledRecord, rows: &[&SampledRecord]) -> Result<()> {
        let mut seen = HashSet::new();
        for (position, cell) in header.cells.iter().enumerate() {
            let name = if !cell.is_empty() {
                cell.to_string()
            } else if first_value(rows, position).is_some() {
                let number = position + 1;
                self.warnings.push(format!("column {number} has no name, and is `c{number}`"));
                format!("c{number}")
            } else {
                self.field_columns.push(None);
                continue;
            };
            if !seen.insert(name.clone()) {
                return Err(Error::input("the header has two columns of this name")
                    .in_column(&name)
                    .with_hint("rename one of them, or give --no-header if the line is data"));
            }
            self.field_columns.push(Some(self.names.len()));
            self.names.push(name);
        }
        Ok(())
    }

    /// The column of the field at `position`, if it has one.
    #[inline]
    pub fn column_of(&self, position: usize) -> Option<usize> {
        self.field_columns.get(position).copied().flatten()
    }

    /// Whether a row is the header again, as when files were joined.
    #[inline]
    pub fn is_header(&self, row: &[u8]) -> bool {
        self.field_columns.len() > 1
            && self.header.as_ref().is_some_and(|header| header.text == row)
    }

    pub fn describe(&self) -> String {
        let padded = if self.separator.padded { " with spaces" } else { "" };
        let header = match &self.header {
            Some(header) => format!("header on line {}", header.line),
            None => "no header".to_owned(),
        };
        format!("delimiter {}{padded}, {header}", delimiter_name(self.separator.byte))
    }
}

/// The delimiter that `line` names, if it is Excel's `sep=` line. Excel may save that line again
/// with quotes around it and more delimiters after it.
fn stated_delimiter(line: &[u8]) -> Option<u8> {
    let unquoted = line.strip_prefix(b"\"").unwrap_or(line);
    let (word, rest) = unquoted.split_at_checked(4)?;
    let (&delimiter, trailing) = rest.split_first()?;
    let is_stated = word.eq_ignore_ascii_case(b"sep=")
        && can_delimit(delimiter)
        && trailing.iter().all(|byte| *byte == delimiter || *byte == b'"');
    if is_stated { Some(delimiter) } else { None }
}

/// The first cell at `position` of `rows` that is not empty.
fn first_value<'a>(rows: &[&'a SampledRecord], position: usize) -> Option<&'a str> {
    let mut cells = rows.iter().filter_map(|row| row.cells.get(position));
    cells.find(|cell| !cell.is_empty()).map(|cell| &**cell)
}

/// Whether some columns hold figures, and `header` has a figure above each of them.
fn looks_like_data(header: &SampledRecord, rows: &[&SampledRecord]) -> bool {
    let mut has_figures = false;
    for (position, cell) in header.cells.iter().enumerate() {
        if first_value(rows, position).is_some_and(is_figure) {
            if !is_figure(cell) {
                return false;
            }
            has_figures = true;
        }
    }
    has_figures
}
