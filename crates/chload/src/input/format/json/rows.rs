//! The rows of a block of JSON.

use std::ops::Range;
use std::sync::Arc;

use super::keys::{Keys, too_many_keys};
use super::syntax::{
    MAX_NESTING, compact, invalid_json, mask_non_finite, members_with_non_finite, offset_in,
};
use crate::base::error::{Error, Result};
use crate::convert::members;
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
        while !self.is_done() && !is_chunk_full(&origin, self.keys.names.len()) {
            let record = self.next_record();
            if block.bytes[record.clone()].trim_ascii().is_empty() {
                continue;
            }
            let row = origin.rows.len();
            row_kinds.clear();
            if let Err(error) = self.add_record(record.clone(), row, &mut cells, &mut row_kinds) {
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

    /// Adds the values of `record` as the cells of `row`, and their columns and kinds to `kinds`.
    fn add_record(
        &mut self,
        record: Range<usize>,
        row: usize,
        cells: &mut CellsBuilder<'_>,
        kinds: &mut Vec<(usize, u8)>,
    ) -> Result<()> {
        let bytes = &self.block.bytes[record.clone()];
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| undecodable(bytes))?;
        let masked;
        let mut parsed = members(text);
        if parsed.as_ref().is_err_and(serde_json::Error::is_syntax) {
            masked = String::from_utf8_lossy(&mask_non_finite(bytes)).into_owned();
            parsed = members_with_non_finite(text, &masked);
        }
        let mut likely_column = 0;
        for (key, value) in parsed.map_err(|cause| not_a_record(bytes, &cause))? {
            let column = match self.keys.find(&key, likely_column) {
                Some(column) => column,
                None if self.keys.names.len() >= MAX_COLUMNS => return Err(too_many_keys()),
                None => Arc::make_mut(&mut self.keys).add(&key),
            };
            likely_column = column + 1;
            if cells.has(column, row) {
                return Err(Error::input("the record has this key twice").in_column(&key));
            }
            let start = record.start + offset_in(text, value);
            let mut rewritten = Vec::new();
            let (content, kind) =
                read_value(value, start, &mut rewritten).map_err(|error| error.in_column(&key))?;
            let is_null = cells.set(column, row, content);
            kinds.push((column, if is_null { kind::NULL } else { kind }));
        }
        Ok(())
    }
}

/// The cell and the kind of a valid JSON `value`, which stands at `start` of its block. A cell that
/// the block does not spell as it is to be stored goes into `rewritten`.
#[inline]
fn read_value<'a>(
    value: &str,
    start: usize,
    rewritten: &'a mut Vec<u8>,
) -> Result<(CellContent<'a>, u8)> {
    let end = start + value.len();
    Ok(match value.as_bytes() {
        b"null" => (CellContent::Null(NullKind::Stated), kind::NULL),
        b"true" | b"false" => (CellContent::InBlock(start..end), kind::BOOLEAN),
        [b'"', inner @ .., _] if memchr::memchr(b'\\', inner).is_none() => {
            (CellContent::InBlock(start + 1..end - 1), kind::STRING)
        }
        [b'"', ..] => {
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
        _ => (CellContent::InBlock(start..end), kind::NUMBER),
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
