//! The rows of a block of delimited text.

use std::ops::Range;
use std::sync::Arc;

use super::blocks::Block;
use super::cells::{Builder, Cells, Origin, shown, undecodable};
use super::dialect::Dialect;
use super::quotes::{Field, Records};
use crate::error::{Error, Result, counted};

/// What is wrong with a record, and the text that is to blame.
type Fault = (Error, Range<usize>);

pub(super) struct Rows {
    block: Arc<Block>,
    records: Records,
    dialect: Arc<Dialect>,
    null_words: Arc<[String]>,
    is_utf8: bool,
    at: usize,
}

impl Rows {
    pub fn new(block: Block, dialect: Arc<Dialect>, null_words: Arc<[String]>) -> Self {
        let records = Records::new(block.bytes.clone(), &block.cut.inert, dialect.separator);
        let is_utf8 = simdutf8::basic::from_utf8(&block.bytes).is_ok();
        Self { block: Arc::new(block), records, dialect, null_words, is_utf8, at: 0 }
    }

    fn next_cells(&self) -> Result<(Cells, usize)> {
        let (text, dialect) = (self.block.bytes.as_slice(), &*self.dialect);
        let mut cells = Builder::new(&self.block, dialect.names.len(), &self.null_words);
        let mut origin = Origin::new(&self.block);
        let keeps_blank = self.null_words.iter().any(String::is_empty);
        let next = self.records.each(self.at, |fields| {
            let record = fields[0].start..fields[fields.len() - 1].end;
            let is_empty = |field: &Range<usize>| is_blank(&text[field.clone()]);
            // With one column, an empty line is the only way to write a null.
            if dialect.slots.len() > 1 && fields.iter().all(is_empty) {
                if fields.len() == 1 {
                    return true;
                } else if !keeps_blank {
                    origin.blank += 1;
                    return true;
                }
            }
            match self.push(fields, &mut cells) {
                Ok(()) => {
                    origin.headers += u64::from(dialect.is_header(&text[record.clone()]));
                    origin.rows.push(record);
                }
                Err((error, value)) => {
                    cells.truncate(origin.rows.len());
                    origin.refuse(record, value, error);
                }
            }
            !origin.is_full(dialect.names.len())
        })?;
        Ok((cells.finish(origin, Vec::new())?, next))
    }

    #[inline]
    fn push(&self, fields: &[Range<usize>], cells: &mut Builder<'_>) -> Result<(), Fault> {
        let (text, dialect) = (self.block.bytes.as_slice(), &*self.dialect);
        if !self.is_utf8 || !dialect.widths.contains(&fields.len()) {
            self.examine(fields)?;
        }
        for (at, place) in fields.iter().enumerate() {
            let column = dialect.slots.get(at).copied().flatten();
            if let Some(column) = column.filter(|_| self.records.is_bare(place)) {
                cells.push(column, place.clone());
                continue;
            }
            match (self.records.field(place), column) {
                (Field::Broken(value), _) => return Err(self.broken(at, value)),
                (Field::Bare(value) | Field::Quoted(value), None) => {
                    if !is_blank(&text[value.clone()]) {
                        return Err(self.unnamed(at, value));
                    }
                }
                (Field::Bare(value), Some(column)) if value.is_empty() => cells.push_null(column),
                (Field::Quoted(value), Some(column))
                    if memchr::memchr(b'"', &text[value.clone()]).is_some() =>
                {
                    cells.push_copy(column, &simd_csv::unescape(&text[value], b'"'));
                }
                (Field::Bare(value) | Field::Quoted(value), Some(column)) => {
                    cells.push(column, value);
                }
            }
        }
        Ok(())
    }

    /// Finds what is wrong with a record that may be invalid text or of the wrong length.
    #[cold]
    fn examine(&self, fields: &[Range<usize>]) -> Result<(), Fault> {
        let (text, dialect) = (self.block.bytes.as_slice(), &*self.dialect);
        for (at, place) in fields.iter().enumerate() {
            if str::from_utf8(&text[place.clone()]).is_err() {
                return Err((self.in_field(undecodable(&text[place.clone()]), at), place.clone()));
            } else if let Field::Broken(value) = self.records.field(place) {
                return Err(self.broken(at, value));
            }
        }
        if dialect.widths.contains(&fields.len()) {
            return Ok(());
        }
        let record = fields[0].start..fields[fields.len() - 1].end;
        let (own, due) = (counted(fields.len() as u64, "field"), dialect.slots.len());
        let first = if dialect.header.is_some() { "the header" } else { "the first row" };
        let row = shown(&text[record.clone()]);
        let error = Error::input(format!("the row has {own}, and {first} has {due}: {row}"));
        let hint = "quote cells that hold the delimiter, or set --delimiter or --skip-rows; \
                    --max-errors leaves bad rows out";
        Err((self.in_field(error, fields.len()).with_hint(hint), record))
    }

    #[cold]
    fn broken(&self, at: usize, value: Range<usize>) -> Fault {
        let cell = shown(&self.block.bytes[value.clone()]);
        let error = Error::input(format!("the quote that opens {cell} is not closed at its end"))
            .with_hint("close the quote, and double each quote inside a quoted cell");
        (self.in_field(error, at), value)
    }

    #[cold]
    fn unnamed(&self, at: usize, value: Range<usize>) -> Fault {
        let (cell, field) = (shown(&self.block.bytes[value.clone()]), at + 1);
        let error =
            Error::input(format!("{cell} is in field {field}, which the header does not name"))
                .with_hint("name the column in the header, or quote cells that hold the delimiter");
        (error, value)
    }

    fn in_field(&self, error: Error, at: usize) -> Error {
        match self.dialect.slots.get(at).copied().flatten() {
            Some(column) => error.in_column(&self.dialect.names[column]),
            None => error,
        }
    }
}

/// Old DOS programs end a file with Ctrl-Z.
#[inline]
fn is_blank(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b' ' | b'\t' | 0x1a))
}

impl Iterator for Rows {
    type Item = Result<Cells>;

    fn next(&mut self) -> Option<Self::Item> {
        let end = self.block.bytes.len();
        let taken = (self.at < end).then(|| self.next_cells())?;
        self.at = taken.as_ref().map_or(end, |(_, next)| *next);
        Some(taken.map(|(cells, _)| cells))
    }
}
