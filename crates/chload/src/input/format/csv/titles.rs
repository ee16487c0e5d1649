//! The records at the start of a file, and telling its header from titles above it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use crate::schema::types::ColumnType;

/// How many records may stand above the header.
pub(super) const MAX_TITLES: usize = 30;

/// A record at the start of a file.
pub(super) struct SampledRecord<'a> {
    pub range: Range<usize>,
    /// Without quotes and without spaces around them. There is at least one.
    pub cells: Vec<Cow<'a, str>>,
    pub has_unclosed_quote: bool,
    /// Whether a space follows any delimiter.
    pub has_padding: bool,
    /// Whether a space or a quote follows every delimiter that precedes a value.
    pub is_padded: bool,
}

impl SampledRecord<'_> {
    /// How many cells are not empty.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub fn is_blank(&self) -> bool {
        self.filled() == 0
    }

    /// How many cells it has, without the empty ones at its end.
    pub fn used_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#')
    }

    /// Whether each cell is the name of a ClickHouse type.
    pub fn names_types(&self) -> bool {
        let is_type = |cell: &str| {
            ColumnType::parse(cell).is_writable() || cell.starts_with("AggregateFunction(")
        };
        self.cells.iter().all(|cell| is_type(cell))
    }

    pub fn has_figures(&self) -> bool {
        self.cells.iter().any(|cell| is_figure(cell))
    }
}

/// The number of fields that most records have.
#[derive(Default)]
pub(super) struct UsualWidth {
    pub fields: usize,
    /// How many records have it.
    pub records: usize,
}

impl UsualWidth {
    pub fn of(records: &[SampledRecord]) -> Self {
        let mut counts = HashMap::new();
        for record in records.iter().filter(|record| !record.is_blank()) {
            *counts.entry(record.cells.len()).or_insert(0) += 1;
        }
        let widths = counts.into_iter().map(|(fields, records)| Self { fields, records });
        widths.max_by_key(|width| (width.records, width.fields)).unwrap_or_default()
    }
}

/// Whether a cell is a number, a date or a time, and so hardly the name of a column.
pub(super) fn is_figure(cell: &str) -> bool {
    let is_part = |c: char| c.is_ascii_digit() || " +-.,:/TZ".contains(c);
    cell.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(is_part)
}

/// The position of the header, if the first record is clearly a title and not the header. A header
/// above ragged rows must never pass for a title.
pub(super) fn header_below_titles(records: &[SampledRecord]) -> Option<usize> {
    let position = first_full_record(records)?;
    let titles = &records[..position];
    let header = &records[position];
    let below = &records[position + 1..];
    let first_title = titles.first()?;
    if below.iter().all(SampledRecord::is_blank) {
        return None;
    }

    let titles_are_short = titles.iter().all(|title| title.filled() <= 1 || title.is_comment());
    let has_blank_line_above = titles.last().is_some_and(SampledRecord::is_blank);
    let has_names = !header.has_figures();
    let is_wide = header.filled() > 2;
    let rows_have_figures = below.iter().any(SampledRecord::has_figures);
    let is_clear = if titles_are_short && has_blank_line_above {
        has_names || is_wide
    } else if titles_are_short {
        // One bare word above rows of text may as well be the header of a single column.
        let is_one_word = first_title.cells.len() == 1 && !first_title.cells[0].contains(' ');
        let is_caption = first_title.is_comment() || (is_wide && !is_one_word);
        has_names && (rows_have_figures || is_caption)
    } else if has_blank_line_above {
        has_names && (rows_have_figures || is_wide)
    } else {
        let titles_are_narrow = titles.iter().all(|title| title.filled() * 2 <= header.filled());
        has_names && rows_have_figures && titles_are_narrow
    };
    if is_clear { Some(position) } else { None }
}

/// The position of the first record that is as wide as the table.
fn first_full_record(records: &[SampledRecord]) -> Option<usize> {
    let uncommented = records.iter().filter(|record| !record.is_comment());
    let widest = uncommented.map(SampledRecord::used_width).max()?;
    let width = UsualWidth::of(records).fields.max(2).min(widest);
    records.iter().take(MAX_TITLES).position(|record| {
        // A header may itself start with `#`, as in `#id,name`.
        let is_prose = record.is_comment() && record.cells[0].contains(' ');
        record.used_width() >= width && record.filled() > 1 && !is_prose
    })
}
