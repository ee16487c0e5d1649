//! The rows of a block of delimited text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::blocks::Block;
use super::cells::{Builder, Cells, Content, Origin, Viewer, shown, undecodable, view_at};
use super::dialect::Dialect;
use super::quotes::{Field, Records};
use crate::base::error::{Error, Result, counted};

/// How many fields are gathered before they are dealt out to the columns. Dealing them out row by
/// row writes to all columns at once, which is more than the cache keeps up with.
const TILE: usize = 1024;

const RAGGED_HINT: &str = "quote cells that hold the delimiter, or set --delimiter or --skip-rows; \
                           --max-errors leaves bad rows out";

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
        let width = dialect.names.len();
        let is_regular =
            self.is_utf8 && self.block.cut.inert.is_empty() && dialect.slots.len() == width;
        let mut tile = Vec::with_capacity(TILE + width);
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
            if is_regular && fields.len() == width {
                tile.extend_from_slice(fields);
            } else if let Err((error, value)) = self.examine(fields) {
                origin.refuse(record, value, error);
                return !origin.is_full(width);
            } else {
                let named = fields.iter().zip(&dialect.slots).filter(|(_, slot)| slot.is_some());
                tile.extend(named.map(|(place, _)| place.clone()));
            }
            origin.headers += u64::from(dialect.is_header(&text[record.clone()]));
            origin.rows.push(record);
            if tile.len() >= TILE.max(width * 8) {
                self.deal(&mut tile, &mut cells);
            }
            !origin.is_full(width)
        })?;
        self.deal(&mut tile, &mut cells);
        Ok((cells.finish(origin, Vec::new())?, next))
    }

    /// Moves the fields of whole rows from `tile` to their columns.
    #[inline(never)]
    fn deal(&self, tile: &mut Vec<Range<usize>>, cells: &mut Builder<'_>) {
        let (text, width) = (self.block.bytes.as_slice(), cells.columns.len());
        let is_as_written = !self.dialect.separator.padded && self.null_words.is_empty();
        for (column, views) in cells.columns.iter_mut().enumerate() {
            views.extend(tile.chunks_exact(width).map(|row| match &row[column] {
                place if is_as_written && place.start < place.end && text[place.start] != b'"' => {
                    view_at(text, place.clone())
                }
                place => self.view(place, &mut cells.viewer),
            }));
        }
        tile.clear();
    }

    #[inline(never)]
    fn view(&self, place: &Range<usize>, viewer: &mut Viewer<'_>) -> u128 {
        match self.records.field(place) {
            Field::Quoted(inner) if self.block.cut.has_escapes => {
                match simd_csv::unescape(&self.block.bytes[inner.clone()], b'"') {
                    Cow::Borrowed(_) => viewer.view(Content::At(inner)),
                    Cow::Owned(cell) => viewer.view(Content::Other(&cell)),
                }
            }
            Field::Bare(cell) if cell.is_empty() => viewer.view(Content::Null),
            Field::Bare(cell) | Field::Quoted(cell) | Field::Broken(cell) => {
                viewer.view(Content::At(cell))
            }
        }
    }

    /// Finds what is wrong with a record, if anything is.
    #[inline(never)]
    fn examine(&self, fields: &[Range<usize>]) -> Result<(), Fault> {
        let (text, dialect) = (self.block.bytes.as_slice(), &*self.dialect);
        let mut unnamed = None;
        for (at, place) in fields.iter().enumerate() {
            if !self.is_utf8 && str::from_utf8(&text[place.clone()]).is_err() {
                return Err((self.in_field(undecodable(&text[place.clone()]), at), place.clone()));
            }
            match (self.records.field(place), dialect.slots.get(at)) {
                (Field::Broken(value), _) => return Err(self.broken(at, value)),
                (_, Some(Some(_))) => {}
                (Field::Bare(value) | Field::Quoted(value), _) => {
                    unnamed = unnamed.or((!is_blank(&text[value.clone()])).then_some((at, value)));
                }
            }
        }
        if dialect.widths.contains(&fields.len()) {
            return unnamed.map_or(Ok(()), |(at, value)| Err(self.unnamed(at, value)));
        }
        let record = fields[0].start..fields[fields.len() - 1].end;
        let (own, due) = (counted(fields.len() as u64, "field"), dialect.slots.len());
        let first = if dialect.header.is_some() { "the header" } else { "the first row" };
        let row = shown(&text[record.clone()]);
        let error = Error::input(format!("the row has {own}, and {first} has {due}: {row}"));
        Err((self.in_field(error, fields.len()).with_hint(RAGGED_HINT), record))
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
        let error = Error::input(format!(
            "the row has more fields than the header names: {cell} is field {field}"
        ))
        .with_hint(RAGGED_HINT);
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
