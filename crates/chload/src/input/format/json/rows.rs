//! The rows of a block of JSON.

use std::ops::Range;
use std::sync::Arc;

use super::keys::{Keys, too_many_keys};
use super::syntax::{
    MAX_NESTING, compact, invalid_json, mask_non_finite, members_with_non_finite, offset_in,
};
use crate::base::error::{Error, Result};
use crate::convert::{JsonPart, members, scan_object};
use crate::input::columns::MAX_COLUMNS;
use crate::input::text::block::Block;
use crate::input::text::cells::{CellContent, Cells, CellsBuilder, is_chunk_full};
use crate::input::text::lines::{line_end, past_line_break};
use crate::input::text::{NullKind, Origin, Syntax, shown, undecodable};

/// The kinds of JSON values, as bits, so that one byte holds all that a column has.
pub(in crate::input) mod kind {
    /// No JSON value at all, as in a column of delimited text.
    pub const NONE: u8 = 0;
    pub const STRING: u8 = 1;
    pub const NUMBER: u8 = 2;
    pub const BOOLEAN: u8 = 4;
    pub const NESTED: u8 = 8;
    pub const NULL: u8 = 16;
}

pub(in crate::input) struct JsonRows {
    block: Arc<Block>,
    /// The keys that were known beforehand, and then any others that the block has.
    keys: Arc<Keys>,
    null_words: Arc<[String]>,
    /// The number of the next record if the block lists its records, else the offset of its line.
    next: usize,
}

impl JsonRows {
    pub fn new(block: Block, keys: Arc<Keys>, null_words: Arc<[String]>) -> Self {
        Self { block: Arc::new(block), keys, null_words, next: 0 }
    }

    pub fn names(&self) -> &[String] {
        &self.keys.names
    }

    /// The cells of as many more rows as make a chunk.
    pub fn next_cells(&mut self) -> Result<Option<Cells>> {
        if self.is_done() {
            return Ok(None);
        }
        let block = self.block.clone();
        let null_words = self.null_words.clone();
        let mut cells = CellsBuilder::new(&block, self.keys.names.len(), &null_words);
        let mut origin = Origin::new(&block, Syntax::Json);
        let mut column_kinds = Vec::new();
        let mut row_kinds = Vec::new();
        let mut parts = Vec::new();
        while !self.is_done() && !is_chunk_full(&origin, self.keys.names.len()) {
            let record = self.next_record();
            if block.bytes[record.clone()].trim_ascii().is_empty() {
                continue;
            }
            let row = origin.rows.len();
            row_kinds.clear();
            let mut target =
                RowCells { cells: &mut cells, row, likely_column: 0, kinds: &mut row_kinds };
            if let Err(error) = self.add_record(record.clone(), &mut target, &mut parts) {
                cells.truncate(row);
                origin.refuse(record.clone(), record, error);
                continue;
            }
            origin.rows.push(record);
            column_kinds.resize(self.keys.names.len(), kind::NONE);
            for (column, kind) in &row_kinds {
                column_kinds[*column] |= kind;
            }
        }
        column_kinds.resize(self.keys.names.len(), kind::NONE);
        cells.finish(origin, column_kinds).map(Some)
    }

    fn is_done(&self) -> bool {
        match &self.block.cut.records {
            Some(records) => self.next >= records.len(),
            None => self.next >= self.block.bytes.len(),
        }
    }

    fn next_record(&mut self) -> Range<usize> {
        let current = self.next;
        if let Some(records) = &self.block.cut.records {
            self.next += 1;
            return records[current].clone();
        }
        let end = line_end(&self.block.bytes, current);
        self.next = past_line_break(&self.block.bytes, end);
        current..end
    }

    /// Adds the values of `record` to its `row`. `parts` is only room to work in.
    fn add_record(
        &mut self,
        record: Range<usize>,
        row: &mut RowCells<'_, '_>,
        parts: &mut Vec<JsonPart>,
    ) -> Result<()> {
        let bytes = &self.block.bytes[record.clone()];
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| undecodable(bytes))?;
        if scan_object(text, parts) {
            for JsonPart { key, value, is_verbatim } in parts.drain(..) {
                let start = record.start + value.start;
                if is_verbatim {
                    let column = row.column_for(&text[key], &mut self.keys)?;
                    row.set(column, read_verbatim(&bytes[value], start));
                } else {
                    row.add(&text[key], &text[value], start, &mut self.keys)?;
                }
            }
            return Ok(());
        }

        let masked;
        let mut parsed = members(text);
        if parsed.as_ref().is_err_and(serde_json::Error::is_syntax) {
            masked = String::from_utf8_lossy(&mask_non_finite(bytes)).into_owned();
            parsed = members_with_non_finite(text, &masked);
        }
        for (key, value) in parsed.map_err(|cause| not_a_record(bytes, &cause))? {
            row.add(&key, value, record.start + offset_in(text, value), &mut self.keys)?;
        }
        Ok(())
    }
}

/// The row that one record fills.
struct RowCells<'a, 'block> {
    cells: &'a mut CellsBuilder<'block>,
    row: usize,
    /// The column after that of the last key.
    likely_column: usize,
    /// The column and the kind of each value so far.
    kinds: &'a mut Vec<(usize, u8)>,
}

impl RowCells<'_, '_> {
    /// Adds a valid JSON `value`, which stands at `start` of its block.
    fn add(&mut self, key: &str, value: &str, start: usize, keys: &mut Arc<Keys>) -> Result<()> {
        let column = self.column_for(key, keys)?;
        let mut rewritten = Vec::new();
        let cell =
            read_value(value, start, &mut rewritten).map_err(|error| error.in_column(key))?;
        self.set(column, cell);
        Ok(())
    }

    /// A `key` that is new is added to the `keys`.
    #[inline(always)]
    fn column_for(&mut self, key: &str, keys: &mut Arc<Keys>) -> Result<usize> {
        let column = match keys.find(key, self.likely_column) {
            Some(column) => column,
            None if keys.names.len() >= MAX_COLUMNS => return Err(too_many_keys()),
            None => Arc::make_mut(keys).add(key),
        };
        if self.cells.has(column, self.row) {
            return Err(Error::input("the record has this key twice").in_column(key));
        }
        self.likely_column = column + 1;
        Ok(column)
    }

    #[inline(always)]
    fn set(&mut self, column: usize, (content, kind): (CellContent<'_>, u8)) {
        let is_null = self.cells.set(column, self.row, content);
        self.kinds.push((column, if is_null { kind::NULL } else { kind }));
    }
}

/// Like [`read_value`], for a value that needs no rewriting.
#[inline(always)]
fn read_verbatim(value: &[u8], start: usize) -> (CellContent<'static>, u8) {
    let end = start + value.len();
    match value {
        [b'"', ..] => (CellContent::InBlock(start + 1..end - 1), kind::STRING),
        [b'n', ..] => (CellContent::Null(NullKind::Stated), kind::NULL),
        [b't' | b'f', ..] => (CellContent::InBlock(start..end), kind::BOOLEAN),
        [b'{' | b'[', ..] => (CellContent::InBlock(start..end), kind::NESTED),
        // `NaN` and `Infinity` count as numbers too.
        _ => (CellContent::InBlock(start..end), kind::NUMBER),
    }
}

/// The cell and the kind of a valid JSON `value`, which stands at `start` of its block. A cell that
/// the block does not spell as it is to be stored goes into `rewritten`.
fn read_value<'a>(
    value: &str,
    start: usize,
    rewritten: &'a mut Vec<u8>,
) -> Result<(CellContent<'a>, u8)> {
    Ok(match value.as_bytes() {
        [b'"', rest @ ..] if rest.contains(&b'\\') => {
            let unescaped = serde_json::from_str::<String>(value)
                .map_err(|_| Error::input("the string holds half of a surrogate pair"))?;
            *rewritten = unescaped.into_bytes();
            (CellContent::Rewritten(rewritten), kind::STRING)
        }
        nested @ [b'{' | b'[', ..] => {
            *rewritten = compact(nested).ok_or_else(|| {
                Error::input(format!("it nests deeper than the limit of {MAX_NESTING} levels"))
            })?;
            (CellContent::Rewritten(rewritten), kind::NESTED)
        }
        verbatim => read_verbatim(verbatim, start),
    })
}

#[cold]
fn not_a_record(text: &[u8], cause: &serde_json::Error) -> Error {
    if cause.is_data() {
        return Error::input(format!("the record is not an object: {}", shown(text)))
            .with_hint("write each row as an object, such as {\"id\": 1}");
    }
    Error::input(format!("{}, in {}", invalid_json(cause), shown(text)))
        .with_hint("--max-errors leaves bad rows out")
}
