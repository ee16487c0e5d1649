//! The cells of some records, as columns of Arrow views into their text.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use super::block::Block;
use super::origin::Origin;
use crate::base::error::{Error, Result};

/// The most cells of one chunk. A cell takes 16 bytes, even one that a JSON record leaves out.
const MAX_CELLS: usize = 1 << 19;

/// The most bad rows of one chunk. They are costly, and usually the end of the load.
const MAX_BAD_ROWS: usize = 64;

/// These stand for nulls until the columns are finished. Every real view is less.
const ABSENT: u128 = u128::MAX;
const STATED: u128 = u128::MAX - 1;
const MARKER: u128 = u128::MAX - 2;

/// The buffers that views point into: the text of the block, and the cells that were rewritten.
const TEXT_BUFFER: u32 = 0;
const REWRITTEN_BUFFER: u32 = 1;

/// Some records of a block, taken apart.
pub(in crate::input) struct Cells {
    pub columns: Vec<BinaryViewArray>,
    /// For JSON, the kinds of values in each column.
    pub kinds: Vec<u8>,
    pub origin: Origin,
}

/// Whether a chunk with these rows and so many `columns` should end here.
#[inline]
pub(in crate::input) fn is_chunk_full(origin: &Origin, columns: usize) -> bool {
    origin.rows.len() * columns.max(4) >= MAX_CELLS || origin.bad.len() >= MAX_BAD_ROWS
}

/// How a null was written. A column keeps this as the text behind the null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NullKind {
    /// An empty cell, or a key that a record omits.
    Absent,
    /// JSON's `null`, or one of the caller's words.
    Stated,
    /// `\N`, as databases write null.
    Marker,
}

impl NullKind {
    /// The kind of the null at `row` of `cells`.
    pub fn of(cells: &BinaryViewArray, row: usize) -> Self {
        match cells.value(row) {
            b"" => Self::Absent,
            b"\\N" => Self::Marker,
            _ => Self::Stated,
        }
    }
}

/// How many of the JSON records behind `cells` omit their key.
pub(in crate::input) fn count_omitted(cells: &BinaryViewArray) -> usize {
    let Some(nulls) = cells.nulls() else {
        return 0;
    };
    let null_rows = !nulls.inner();
    null_rows.set_indices().filter(|row| NullKind::of(cells, *row) == NullKind::Absent).count()
}

/// What a cell holds.
pub(in crate::input) enum CellContent<'a> {
    Null(NullKind),
    /// This range of the block, which is not copied.
    InBlock(Range<usize>),
    /// Text that the block has in another spelling, such as with escapes.
    Rewritten(&'a [u8]),
}

/// The view of `text[range]`. Its lowest 32 bits are the length. Up to 12 bytes follow in the view
/// itself; a longer value has its first 4 bytes there, then the buffer, then its offset.
#[inline(always)]
pub(in crate::input) fn view_at(text: &[u8], range: Range<usize>) -> u128 {
    /// For each length up to 12, the mask that keeps so many bytes.
    const MASKS: [u128; 13] = {
        let mut masks = [0; 13];
        let mut length = 1;
        while length < masks.len() {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let start = range.start;
    let length = range.end - start;
    // One load of a fixed size is much faster than a copy of varying size.
    let word = text[start..].first_chunk().map(|word| u128::from_le_bytes(*word));
    match (word, MASKS.get(length)) {
        (Some(word), Some(mask)) => (word & mask) << 32 | length as u128,
        (Some(word), None) => (start as u128) << 96 | (word & MASKS[4]) << 32 | length as u128,
        (None, _) => make_view(&text[range], TEXT_BUFFER, start as u32),
    }
}

/// Makes the views of cells, and turns the caller's words for null into nulls.
pub(in crate::input) struct ViewMaker<'a> {
    text: &'a [u8],
    rewritten: Vec<u8>,
    null_words: &'a [String],
    has_nulls: bool,
}

impl ViewMaker<'_> {
    #[inline(always)]
    pub fn view(&mut self, content: CellContent<'_>) -> u128 {
        match content {
            CellContent::InBlock(range) if !self.is_null_word(&self.text[range.clone()]) => {
                view_at(self.text, range)
            }
            CellContent::Rewritten(cell) if !self.is_null_word(cell) => {
                let offset = self.rewritten.len() as u32;
                self.rewritten.extend_from_slice(cell);
                make_view(cell, REWRITTEN_BUFFER, offset)
            }
            null => {
                self.has_nulls = true;
                match null {
                    CellContent::Null(NullKind::Absent) => ABSENT,
                    CellContent::Null(NullKind::Marker) => MARKER,
                    _ => STATED,
                }
            }
        }
    }

    #[inline]
    fn is_null_word(&self, cell: &[u8]) -> bool {
        self.null_words.iter().any(|word| !word.is_empty() && word.as_bytes() == cell.trim_ascii())
    }
}

pub(in crate::input) struct CellsBuilder<'a> {
    pub maker: ViewMaker<'a>,
    /// The views of each column so far.
    pub columns: Vec<Vec<u128>>,
}

impl<'a> CellsBuilder<'a> {
    pub fn new(block: &'a Block, columns: usize, null_words: &'a [String]) -> Self {
        let rows = (block.line_breaks + 1).min(MAX_CELLS / columns.max(4) + 1);
        let columns = (0..columns).map(|_| Vec::with_capacity(rows)).collect();
        let maker =
            ViewMaker { text: &block.bytes, rewritten: Vec::new(), null_words, has_nulls: false };
        Self { maker, columns }
    }

    /// Whether `column` has its cell of `row`.
    #[inline]
    pub fn has(&self, column: usize, row: usize) -> bool {
        self.columns.get(column).is_some_and(|views| views.len() > row)
    }

    /// Sets a cell past the last of its column, with nulls between, and says whether it is null.
    #[inline(always)]
    pub fn set(&mut self, column: usize, row: usize, content: CellContent<'_>) -> bool {
        if column >= self.columns.len() {
            self.columns.resize(column + 1, Vec::new());
        }
        let view = self.maker.view(content);
        let views = &mut self.columns[column];
        if views.len() < row {
            self.maker.has_nulls = true;
            views.resize(row, ABSENT);
        }
        views.push(view);
        view >= MARKER
    }

    /// Forgets all cells past `rows`.
    pub fn truncate(&mut self, rows: usize) {
        for views in &mut self.columns {
            views.truncate(rows);
        }
    }

    /// Gives every column as many rows as `origin` has, with nulls for those that it lacks.
    pub fn finish(mut self, origin: Origin, kinds: Vec<u8>) -> Result<Cells> {
        self.columns.resize(self.columns.len().max(kinds.len()), Vec::new());
        let rows = origin.rows.len();
        let buffers: Arc<[Buffer]> =
            [origin.block.bytes.clone(), Buffer::from_vec(self.maker.rewritten)].into();
        let mut columns = Vec::with_capacity(self.columns.len());
        for mut views in self.columns {
            let may_have_nulls = self.maker.has_nulls || views.len() < rows;
            views.resize(rows, ABSENT);
            let nulls = if may_have_nulls { take_nulls(&mut views) } else { None };
            let column = BinaryViewArray::try_new(views.into(), buffers.clone(), nulls);
            columns.push(column.map_err(Error::internal)?);
        }
        Ok(Cells { columns, kinds, origin })
    }
}

/// Gives each null among `views` the text that tells its [`NullKind`], and says where they were.
fn take_nulls(views: &mut [u128]) -> Option<NullBuffer> {
    if views.iter().all(|view| *view < MARKER) {
        return None;
    }
    let valid = BooleanBuffer::collect_bool(views.len(), |row| views[row] < MARKER);
    let stated = make_view(b"null", TEXT_BUFFER, 0);
    let marker = make_view(b"\\N", TEXT_BUFFER, 0);
    for view in views {
        match *view {
            ABSENT => *view = 0,
            STATED => *view = stated,
            MARKER => *view = marker,
            _ => {}
        }
    }
    Some(NullBuffer::new(valid))
}
