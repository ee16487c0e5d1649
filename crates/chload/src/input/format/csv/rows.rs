//! The rows of a block of delimited text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::dialect::Dialect;
use super::doubts;
use super::quotes::{CsvField, MAX_FIELDS, Splitter, record_range};
use crate::base::error::{Error, Result, counted};
use crate::convert::has_escapes;
use crate::input::text::block::Block;
use crate::input::text::cells::{
    CellContent, Cells, CellsBuilder, ViewMaker, is_chunk_full, view_at,
};
use crate::input::text::{NullKind, Origin, Syntax, shown, undecodable};

/// How many fields are gathered before they are moved to their columns. Moving them row by row
/// writes to all columns at once, which is more than the cache keeps up with.
const PENDING_FIELDS: usize = 1024;

const RAGGED_HINT: &str = "quote cells that hold the delimiter, or set --delimiter or --skip-rows; \
                           --max-errors leaves bad rows out";

/// What is wrong with a record.
struct RecordFault {
    error: Error,
    /// The text that is to blame.
    value: Range<usize>,
}

pub(in crate::input) struct CsvRows {
    block: Arc<Block>,
    splitter: Splitter,
    dialect: Arc<Dialect>,
    null_words: Arc<[String]>,
    is_utf8: bool,
    /// The offset of the next record.
    offset: usize,
}

impl CsvRows {
    pub fn new(block: Block, dialect: Arc<Dialect>, null_words: Arc<[String]>) -> Self {
        let splitter = Splitter::new(block.bytes.clone(), &block.cut.literals, dialect.separator);
        let is_utf8 = simdutf8::basic::from_utf8(&block.bytes).is_ok();
        Self { block: Arc::new(block), splitter, dialect, null_words, is_utf8, offset: 0 }
    }

    pub fn names(&self) -> &[String] {
        &self.dialect.names
    }

    /// The cells of as many more rows as make a chunk. Nothing follows an error.
    pub fn next_cells(&mut self) -> Result<Option<Cells>> {
        let end = self.block.bytes.len();
        if self.offset >= end {
            return Ok(None);
        }
        let start = std::mem::replace(&mut self.offset, end);
        let (cells, next) = self.cells_from(start)?;
        self.offset = next;
        Ok(Some(cells))
    }

    /// The cells of the records from `start`, and the offset of the record after them.
    fn cells_from(&self, start: usize) -> Result<(Cells, usize)> {
        let text = self.block.bytes.as_slice();
        let dialect = &*self.dialect;
        let width = dialect.names.len();
        let is_escaped = dialect.separator.escapes_everywhere();
        let keeps_blank_rows = is_escaped || self.null_words.iter().any(String::is_empty);
        // In such a block, a record that has the right number of fields can have no other fault.
        let is_regular = self.is_utf8
            && self.block.cut.literals.is_empty()
            && dialect.field_columns.len() == width;

        let mut cells = CellsBuilder::new(&self.block, width, &self.null_words);
        let syntax = if is_escaped { Syntax::Escaped } else { Syntax::Delimited };
        let mut origin = Origin::new(&self.block, syntax);
        if dialect.doubts_backslashes && start == 0 && has_escapes(text) {
            origin.doubt(doubts::ESCAPES);
        }
        let may_swallow = dialect.doubts_quotes && memchr::memchr(b'"', &text[start..]).is_some();
        let escapes_only_quoted = dialect.separator.escapes && !is_escaped;
        let mut swallowing = None;
        let mut pending = Vec::with_capacity(PENDING_FIELDS + width);
        let next = self.splitter.visit_records(start, |fields| {
            let record = record_range(fields);
            if may_swallow && doubts::swallows_rows(&text[record.clone()], dialect) {
                if dialect.field_columns.len() > 1 {
                    swallowing = Some(record);
                    return false;
                }
                origin.doubt(doubts::JOINED_LINES);
            }
            if escapes_only_quoted && fields.iter().any(|field| self.has_bare_escapes(field)) {
                origin.doubt(doubts::BARE_ESCAPES);
            }
            let is_empty = |field: &Range<usize>| is_blank(&text[field.clone()]);
            // With one column, an empty line is the only way to write a null, so it is kept.
            if dialect.field_columns.len() > 1 && fields.iter().all(is_empty) {
                if fields.len() == 1 {
                    return true;
                }
                if !keeps_blank_rows {
                    origin.blank += 1;
                    return true;
                }
            }
            if is_regular && fields.len() == width {
                pending.extend_from_slice(fields);
            } else if let Err(fault) = self.check_record(fields) {
                origin.refuse(record, fault.value, fault.error);
                return !is_chunk_full(&origin, width);
            } else {
                for (field, column) in fields.iter().zip(&dialect.field_columns) {
                    if column.is_some() {
                        pending.push(field.clone());
                    }
                }
            }
            origin.headers += u64::from(dialect.is_header(&text[record.clone()]));
            origin.rows.push(record);
            if pending.len() >= PENDING_FIELDS.max(width * 8) {
                self.move_to_columns(&mut pending, &mut cells);
            }
            !is_chunk_full(&origin, width)
        })?;
        if let Some(record) = swallowing {
            return Err(
                doubts::swallowed_rows(&text[record.clone()]).at(self.block.locate(record.start))
            );
        }
        self.move_to_columns(&mut pending, &mut cells);
        Ok((cells.finish(origin, Vec::new())?, next))
    }

    fn has_bare_escapes(&self, field: &Range<usize>) -> bool {
        matches!(self.splitter.field(field), CsvField::Bare(cell) if has_escapes(&self.block.bytes[cell.clone()]))
    }

    /// Moves the `pending` fields, which are those of whole rows, to their columns.
    #[inline(never)]
    fn move_to_columns(&self, pending: &mut Vec<Range<usize>>, cells: &mut CellsBuilder<'_>) {
        let text = self.block.bytes.as_slice();
        let width = cells.columns.len();
        let quote = self.dialect.separator.quote.unwrap_or(b'\\');
        let is_as_written = !self.dialect.separator.padded && self.null_words.is_empty();
        for (column, views) in cells.columns.iter_mut().enumerate() {
            views.extend(pending.chunks_exact(width).map(|row| {
                let field = &row[column];
                if is_as_written
                    && field.start < field.end
                    && text[field.start] != quote
                    && text[field.start] != b'\\'
                {
                    view_at(text, field.clone())
                } else {
                    self.view(field, &mut cells.maker)
                }
            }));
        }
        pending.clear();
    }

    /// The view of a field that may be empty, quoted, padded or a word for null.
    #[inline(never)]
    fn view(&self, field: &Range<usize>, maker: &mut ViewMaker<'_>) -> u128 {
        let separator = self.dialect.separator;
        match self.splitter.field(field) {
            CsvField::Quoted(inner) if self.block.cut.has_escapes => {
                match self.splitter.unquoted(inner.clone()) {
                    Cow::Borrowed(_) => maker.view(CellContent::InBlock(inner)),
                    Cow::Owned(cell) => maker.view(CellContent::Rewritten(&cell)),
                }
            }
            CsvField::Bare(cell) if cell.is_empty() && !separator.escapes_everywhere() => {
                maker.view(CellContent::Null(NullKind::Absent))
            }
            CsvField::Bare(cell)
                if self.block.bytes[cell.clone()] == *b"\\N" && separator.escapes =>
            {
                maker.view(CellContent::Null(NullKind::Stated))
            }
            CsvField::Bare(cell)
                if self.block.bytes[cell.clone()] == *b"\\N" && self.null_words.is_empty() =>
            {
                maker.view(CellContent::Null(NullKind::Marker))
            }
            CsvField::Bare(cell) | CsvField::Quoted(cell) | CsvField::Unclosed(cell) => {
                maker.view(CellContent::InBlock(cell))
            }
        }
    }

    #[inline(never)]
    fn check_record(&self, fields: &[Range<usize>]) -> Result<(), RecordFault> {
        let text = self.block.bytes.as_slice();
        let mut first_unnamed = None;
        for (position, field) in fields.iter().enumerate() {
            if !self.is_utf8 && str::from_utf8(&text[field.clone()]).is_err() {
                let error = self.in_field(undecodable(&text[field.clone()]), position);
                return Err(RecordFault { error, value: field.clone() });
            }
            let value = match self.splitter.field(field) {
                CsvField::Bare(value) | CsvField::Quoted(value) => value,
                CsvField::Unclosed(value) => return Err(self.unclosed_quote(position, value)),
            };
            let is_unnamed = self.dialect.column_of(position).is_none();
            if is_unnamed && first_unnamed.is_none() && !is_blank(&text[value.clone()]) {
                first_unnamed = Some((position, value));
            }
        }
        if fields.len() > MAX_FIELDS || !self.dialect.widths.contains(&fields.len()) {
            return Err(self.wrong_width(fields));
        }
        match first_unnamed {
            Some((position, value)) => Err(self.unnamed_field(position, value)),
            None => Ok(()),
        }
    }

    #[cold]
    fn wrong_width(&self, fields: &[Range<usize>]) -> RecordFault {
        let record = record_range(fields);
        let found = if fields.len() > MAX_FIELDS {
            format!("more than {MAX_FIELDS} fields")
        } else {
            counted(fields.len() as u64, "field")
        };
        let expected = self.dialect.field_columns.len();
        let first = if self.dialect.header.is_some() { "the header" } else { "the first row" };
        let row = shown(&self.block.bytes[record.clone()]);
        let error = Error::input(format!("the row has {found}, and {first} has {expected}: {row}"))
            .with_hint(self.hint_about_quotes(&record).unwrap_or(RAGGED_HINT));
        RecordFault { error: self.in_field(error, fields.len()), value: record }
    }

    #[cold]
    fn unclosed_quote(&self, position: usize, value: Range<usize>) -> RecordFault {
        let cell = shown(&self.block.bytes[value.clone()]);
        let hint = self
            .hint_about_quotes(&value)
            .unwrap_or("close the quote, and double each quote inside a quoted cell");
        let error = Error::input(format!("the quote that opens {cell} is not closed at its end"))
            .with_hint(hint);
        RecordFault { error: self.in_field(error, position), value }
    }

    #[cold]
    fn unnamed_field(&self, position: usize, value: Range<usize>) -> RecordFault {
        let cell = shown(&self.block.bytes[value.clone()]);
        let number = position + 1;
        let error = Error::input(format!(
            "the row has more fields than the header names: {cell} is field {number}"
        ));
        RecordFault { error: error.with_hint(RAGGED_HINT), value }
    }

    fn hint_about_quotes(&self, blamed: &Range<usize>) -> Option<&'static str> {
        doubts::hint_about_quotes(&self.block.bytes[blamed.clone()], &self.dialect)
    }

    /// `error` with the column of the field at `position`, if that field has one.
    fn in_field(&self, error: Error, position: usize) -> Error {
        match self.dialect.column_of(position) {
            Some(column) => error.in_column(&self.dialect.names[column]),
            None => error,
        }
    }
}

/// Ctrl-Z counts as blank, since old DOS programs end a file with it.
#[inline]
fn is_blank(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b' ' | b'\t' | 0x1a))
}
