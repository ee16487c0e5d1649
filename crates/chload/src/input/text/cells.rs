//! The cells of some records as columns of views into their text, and the way back to that text.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::BinaryViewArray;
use arrow_array::builder::make_view;
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use super::blocks::Block;
use crate::base::error::{Error, Location, Result, shorten};

/// The most cells of one chunk. A cell takes 16 bytes, even one that a JSON record leaves out.
pub(super) const MAX_CELLS: usize = 1 << 19;

/// No view is this one.
const NULL: u128 = u128::MAX;

/// Some records of a block, taken apart.
pub(super) struct Cells {
    pub columns: Vec<BinaryViewArray>,
    /// For JSON, the kinds of values in each column.
    pub kinds: Vec<u8>,
    pub origin: Origin,
}

/// Where the rows of a chunk stand in their file, and what stands between them.
#[derive(Debug)]
pub(crate) struct Origin {
    block: Arc<Block>,
    pub(super) rows: Vec<Range<usize>>,
    /// The records that could not be taken apart.
    pub bad: Vec<BadRow>,
    /// How many records of only empty cells were left out.
    pub blank: u64,
    /// How many rows are the header over again.
    pub headers: u64,
}

/// A record that cannot be loaded.
#[derive(Clone, Debug)]
pub(crate) struct BadRow {
    pub error: Error,
    pub text: String,
}

impl Origin {
    pub(super) fn new(block: &Arc<Block>) -> Self {
        Self { block: block.clone(), rows: Vec::new(), bad: Vec::new(), blank: 0, headers: 0 }
    }

    pub fn locate(&self, row: usize) -> Location {
        self.block.locate(self.rows[row].start)
    }

    /// The record of `row`, as it was written.
    pub fn text(&self, row: usize) -> String {
        self.written(self.rows[row].clone())
    }

    fn written(&self, place: Range<usize>) -> String {
        String::from_utf8_lossy(&self.block.bytes[place]).into_owned()
    }

    /// Notes that the `record` is bad, because of the text at `value`.
    pub(super) fn refuse(&mut self, record: Range<usize>, value: Range<usize>, error: Error) {
        let mut location = self.block.locate(record.start);
        location.column.clone_from(&error.location().column);
        location.value = Some(shorten(&self.written(value), 80));
        self.bad.push(BadRow { error: error.at(location), text: self.written(record) });
    }

    /// Whether the chunk should end here. Bad rows are costly, and usually the end of the load.
    pub(super) fn is_full(&self, columns: usize) -> bool {
        self.rows.len() * columns.max(4) >= MAX_CELLS || self.bad.len() >= 64
    }
}

/// Text of a file in a message.
pub(super) fn shown(text: &[u8]) -> String {
    format!("`{}`", shorten(&String::from_utf8_lossy(text), 80).replace(char::is_control, " "))
}

/// The error for a record that is not UTF-8 after transcoding. It is one of data, which makes a
/// load in one pass look at the whole file for another encoding.
pub(super) fn undecodable(text: &[u8]) -> Error {
    Error::data(format!("{} is not valid in the file's encoding", shown(text)))
        .with_hint("name the encoding with --encoding, such as windows-1252")
}

/// What a cell holds.
pub(super) enum Content<'a> {
    Null,
    /// The text at this place of the block, which is not copied.
    At(Range<usize>),
    Other(&'a [u8]),
}

/// Makes the views of cells.
pub(super) struct Viewer<'a> {
    text: &'a [u8],
    /// The cells that are not in the text as they are.
    rewritten: Vec<u8>,
    null_words: &'a [String],
    has_nulls: bool,
}

/// The view of the text at `place`.
#[inline(always)]
pub(super) fn view_at(text: &[u8], place: Range<usize>) -> u128 {
    const KEPT: [u128; 13] = {
        let (mut masks, mut length) = ([0; 13], 1);
        while length < masks.len() {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let (start, length) = (place.start, place.end - place.start);
    // One load of a fixed size is much faster than a copy of varying size.
    let word = text[start..].first_chunk().map(|word| u128::from_le_bytes(*word));
    match (word, KEPT.get(length)) {
        (Some(word), Some(kept)) => (word & kept) << 32 | length as u128,
        (Some(word), None) => (start as u128) << 96 | (word & KEPT[4]) << 32 | length as u128,
        (None, _) => make_view(&text[place], 0, start as u32),
    }
}

impl Viewer<'_> {
    #[inline]
    pub fn view(&mut self, content: Content<'_>) -> u128 {
        let is_null = |cell: &[u8]| {
            let is_cell = |word: &String| !word.is_empty() && word.as_bytes() == cell.trim_ascii();
            self.null_words.iter().any(is_cell)
        };
        match content {
            Content::At(place) if !is_null(&self.text[place.clone()]) => view_at(self.text, place),
            Content::Other(cell) if !is_null(cell) => {
                let offset = self.rewritten.len() as u32;
                self.rewritten.extend_from_slice(cell);
                make_view(cell, 1, offset)
            }
            _ => {
                self.has_nulls = true;
                NULL
            }
        }
    }
}

pub(super) struct Builder<'a> {
    pub viewer: Viewer<'a>,
    pub columns: Vec<Vec<u128>>,
}

impl<'a> Builder<'a> {
    pub fn new(block: &'a Block, columns: usize, null_words: &'a [String]) -> Self {
        let rows = (block.lines + 1).min(MAX_CELLS / columns.max(4) + 1);
        let columns = (0..columns).map(|_| Vec::with_capacity(rows)).collect();
        let text = &block.bytes;
        Self {
            viewer: Viewer { text, rewritten: Vec::new(), null_words, has_nulls: false },
            columns,
        }
    }

    /// Whether `column` has its cell of `row`.
    pub fn has(&self, column: usize, row: usize) -> bool {
        self.columns.get(column).is_some_and(|views| views.len() > row)
    }

    /// Sets a cell past the last of its column, with nulls between, and says whether it is null.
    #[inline]
    pub fn set(&mut self, column: usize, row: usize, content: Content<'_>) -> bool {
        if column >= self.columns.len() {
            self.columns.resize(column + 1, Vec::new());
        }
        let (view, views) = (self.viewer.view(content), &mut self.columns[column]);
        self.viewer.has_nulls |= views.len() < row;
        views.resize(row, NULL);
        views.push(view);
        view == NULL
    }

    /// Forgets all cells past `rows`.
    pub fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|views| views.truncate(rows));
    }

    pub fn finish(mut self, origin: Origin, kinds: Vec<u8>) -> Result<Cells> {
        self.columns.resize(self.columns.len().max(kinds.len()), Vec::new());
        let buffers: Arc<[Buffer]> =
            [origin.block.bytes.clone(), Buffer::from_vec(self.viewer.rewritten)].into();
        let array = |mut views: Vec<u128>| {
            let may_have_nulls = self.viewer.has_nulls || views.len() < origin.rows.len();
            views.resize(origin.rows.len(), NULL);
            let nulls = (may_have_nulls && views.contains(&NULL)).then(|| {
                let valid = BooleanBuffer::collect_bool(views.len(), |row| views[row] != NULL);
                views.iter_mut().filter(|view| **view == NULL).for_each(|view| *view = 0);
                NullBuffer::new(valid)
            });
            BinaryViewArray::try_new(views.into(), buffers.clone(), nulls)
        };
        let columns = self.columns.into_iter().map(array).collect::<Result<_, _>>();
        let columns = columns.map_err(|cause| Error::input(cause.to_string()))?;
        Ok(Cells { columns, kinds, origin })
    }
}
