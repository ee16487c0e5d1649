//! How a file of delimited text is laid out: its delimiter, its header and its columns.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use super::quotes::Separator;
use super::sample::{DELIMITERS, Sample, SplitSample, delimiter_name};
use super::titles::{SampledRecord, header_below_titles, is_figure};
use super::types_row;
use crate::base::error::{Error, Location, Result, counted};
use crate::input::text::lines::{count_line_breaks, line_end, next_line};
use crate::input::text::{shown, undecodable};
use crate::options::{Format, InputOptions, can_delimit};

#[derive(Clone, Debug)]
pub(in crate::input) struct Dialect {
    pub separator: Separator,
    pub names: Vec<String>,
    /// For each field of the header, its column. A field without one must be empty in every row.
    pub field_columns: Vec<Option<usize>>,
    /// How many fields a row may have.
    pub widths: RangeInclusive<usize>,
    /// Whether the first rows have values past the last name of the header.
    outgrows_header: bool,
    pub header: Option<HeaderLine>,
    /// The offset of the first row.
    pub first_row: usize,
    /// Whether it is TSV whose quotes the caller has not explained. Most writers of TSV quote nothing.
    pub doubts_quotes: bool,
    /// Whether it is TSV whose backslashes the caller has not explained.
    pub doubts_backslashes: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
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
        let sample = Sample { text, start, is_whole, options };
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
        let is_tsv = separator.byte == b'\t';
        if width == 1 && options.delimiter.is_none() {
            warnings.extend(unsplit_warning(text, &records[first..]));
        }
        let mut dialect = Self {
            separator,
            names: Vec::new(),
            field_columns: Vec::new(),
            widths: width..=width,
            outgrows_header: false,
            header: None,
            first_row: top.range.start,
            doubts_quotes: is_tsv && options.quote.is_none() && separator.quote.is_some(),
            doubts_backslashes: is_tsv && options.escape.is_none(),
            warnings,
        };
        if options.no_header {
            dialect.names = (1..=width).map(|number| format!("c{number}")).collect();
            dialect.field_columns = (0..width).map(Some).collect();
            // Rows of empty cells at the start are rows like any later ones.
            dialect.first_row = start;
            return Ok(Some(dialect));
        }
        let written = &text[top.range.clone()];
        let line = count_line_breaks(&text[..top.range.start]) as u64 + 1;
        dialect.header = Some(HeaderLine { text: written.to_vec(), line });
        dialect.first_row = next_line(text, top.range.end);
        let mut rows: Vec<_> = records[first + 1..].iter().filter(|row| !row.is_blank()).collect();
        if options.skip_rows != Some(0) && types_row::may_lead(&rows, width) {
            let row = &text[rows[0].range.clone()];
            // ClickHouse quotes the types in CSV.
            let is_in_its_style = is_tsv || row.starts_with(b"\"");
            if types_row::is_borne_out(rows[0], &rows[1..], &options.null)
                .unwrap_or(is_in_its_style)
            {
                dialect.first_row = next_line(text, rows.remove(0).range.end);
                dialect.warnings.push(format!(
                    "skipped {} below the header as a row of types; --skip-rows 0 loads it as data",
                    shown(row)
                ));
            } else {
                dialect.warnings.push(format!(
                    "{} below the header is loaded as data, though it names types",
                    shown(row)
                ));
            }
        }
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
        self.name_columns(header, rows);

        // A delimiter after the last field of every row is a habit of the writer. In one row alone
        // it may be a comma in a value, which has pushed the rest along.
        let named = self.field_columns.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let shortest_row = rows.iter().map(|row| row.cells.len()).min().unwrap_or(0);
        self.widths = named..=shortest_row.max(self.field_columns.len());

        self.outgrows_header = rows.iter().any(|row| row.used_width() > header.cells.len());
        if looks_like_data(header, rows) {
            let header = shown(written);
            self.warnings
                .push(format!("{header} is taken for the header; if it is data, give --no-header"));
        }
        Ok(())
    }

    fn name_columns(&mut self, header: &SampledRecord, rows: &[&SampledRecord]) {
        let written: HashSet<&str> = header.cells.iter().map(|cell| &**cell).collect();
        let mut last_suffixes: HashMap<String, usize> = HashMap::new();
        for (position, cell) in header.cells.iter().enumerate() {
            let mut name = if !cell.is_empty() {
                cell.to_string()
            } else if first_value(rows, position).is_some() {
                let number = position + 1;
                self.warnings.push(format!("column {number} has no name, and is `c{number}`"));
                format!("c{number}")
            } else {
                self.field_columns.push(None);
                continue;
            };
            if let Some(suffix) = last_suffixes.get_mut(&name) {
                let repeated = name.clone();
                while name == repeated || written.contains(name.as_str()) {
                    *suffix += 1;
                    name = format!("{repeated}_{suffix}");
                }
                self.warnings.push(format!(
                    "the header has `{repeated}` again in column {}, which is `{name}`",
                    position + 1
                ));
            }
            last_suffixes.insert(name.clone(), 1);
            self.field_columns.push(Some(self.names.len()));
            self.names.push(name);
        }
    }

    /// This dialect with each name replaced by those that `spread` gives, if only that makes the header as
    /// wide as the rows. ClickHouse to 25.8 writes one name above all elements of a tuple.
    pub fn with_spread_names(&self, spread: &dyn Fn(&str) -> Vec<String>) -> Option<Self> {
        let names: Vec<String> = self.names.iter().flat_map(|name| spread(name)).collect();
        let width = names.len();
        if !self.outgrows_header
            || self.names.len() != self.field_columns.len()
            || width == self.names.len()
            || width != *self.widths.end()
        {
            return None;
        }
        Some(Self {
            names,
            field_columns: (0..width).map(Some).collect(),
            widths: width..=width,
            ..self.clone()
        })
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
        format!(
            "delimiter {}{padded}, {}",
            delimiter_name(self.separator.byte),
            self.describe_header()
        )
    }

    pub fn describe_header(&self) -> String {
        match &self.header {
            Some(header) => format!("header on line {}", header.line),
            None => "no header".to_owned(),
        }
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

/// The warning for a file of one column, if half of its `records` hold a delimiter outside quotes.
fn unsplit_warning(text: &[u8], records: &[SampledRecord]) -> Option<String> {
    let filled = records.iter().filter(|record| !record.is_blank());
    let lines: Vec<&[u8]> = filled.map(|record| &text[record.range.clone()]).collect();
    let delimiter = DELIMITERS.into_iter().find(|delimiter| {
        let holding =
            lines.iter().filter(|line| line.contains(delimiter) && !line.starts_with(b"\""));
        holding.count() * 2 >= lines.len()
    })?;
    Some(format!(
        "each line is read as one column, though many hold a {}; --delimiter splits them, and --comment and --skip-rows pass over other lines",
        delimiter_name(delimiter)
    ))
}

/// Whether some columns hold figures, and `header` has a figure above each of them. With no rows
/// below it, one figure is enough.
fn looks_like_data(header: &SampledRecord, rows: &[&SampledRecord]) -> bool {
    if rows.is_empty() {
        return header.has_figures();
    }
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
