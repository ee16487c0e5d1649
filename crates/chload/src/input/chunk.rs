//! The form in which every format hands over its rows.

use std::sync::Arc;

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::ArrowError;

use super::text::{NullKind, Origin, Syntax};
use crate::base::error::{Error, Location, Result};
use crate::convert::{is_clickhouse_literal, unescape};
use crate::schema::types::ColumnType;

/// Arrow has one kind of null. To say which rows omit a key, Python adds a column of booleans, with
/// this before the key in its name.
pub const OMITTED: &str = "_chload_omitted:";

/// Some rows of an input, with the columns in the order of [`super::Input::columns`], and after them
/// any that say what is [`OMITTED`].
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub batch: RecordBatch,
    pub file: Option<Arc<str>>,
    /// How many rows precede these: in the `origin` or among the `selected`, and otherwise in the file.
    pub rows_before: u64,
    /// The lines that the rows were read from, and the bad rows among those lines. Only a chunk
    /// that has an origin can have rows left out under `max_errors`.
    pub origin: Option<Arc<Origin>>,
    /// If only some rows of a typed file are read, their numbers in it, from 1.
    pub selected: Option<Arc<[u64]>>,
}

impl Chunk {
    /// Where `row` of the batch stands in the input.
    pub fn locate(&self, row: usize) -> Location {
        if let Some(origin) = &self.origin {
            return origin.locate(self.rows_before as usize + row);
        }
        Location {
            file: self.file.as_deref().map(str::to_owned),
            row: Some(self.position(row)),
            ..Location::default()
        }
    }

    /// The number in what [`Self::locate`] gives: the line of text, or else the row.
    pub fn position(&self, row: usize) -> u64 {
        let index = self.rows_before as usize + row;
        match (&self.origin, &self.selected) {
            (Some(origin), _) => origin.line(index),
            (None, Some(selected)) => selected.get(index).copied().unwrap_or_default(),
            (None, None) => index as u64 + 1,
        }
    }

    /// The rows of a typed file's chunk that are `kept`.
    pub(super) fn filter(self, kept: &BooleanArray) -> Result<Self> {
        let selected = kept.values().set_indices().map(|row| self.position(row)).collect();
        let batch = arrow_select::filter::filter_record_batch(&self.batch, kept)
            .map_err(Error::internal)?;
        Ok(Self { batch, rows_before: 0, selected: Some(selected), ..self })
    }

    pub fn syntax(&self) -> Option<Syntax> {
        self.origin.as_ref().map(|origin| origin.syntax)
    }

    /// The `cells` of one of its columns without their backslash escapes, as a column of `ty` takes them.
    pub fn unescaped(&self, cells: &ArrayRef, ty: &ColumnType) -> Result<ArrayRef, ArrowError> {
        let (Some(Syntax::Escaped), Some(escaped)) = (self.syntax(), cells.as_binary_view_opt())
        else {
            return Ok(cells.clone());
        };
        let is_composite =
            matches!(ty, ColumnType::Array(_) | ColumnType::Tuple(_) | ColumnType::Map(..))
                || ty.is_variant();
        let mut plain = BinaryViewBuilder::with_capacity(escaped.len());
        for cell in escaped {
            match cell {
                None => plain.append_null(),
                Some(cell) if is_composite && is_clickhouse_literal(cell, ty) => {
                    plain.try_append_value(cell)?
                }
                Some(cell) => plain.try_append_value(unescape(cell, None))?,
            }
        }
        Ok(Arc::new(plain.finish()))
    }

    /// The rows of `batch`, which has some of this chunk's, that omit the key of `column`.
    pub fn omitted(&self, batch: &RecordBatch, column: usize) -> Option<BooleanBuffer> {
        let array = batch.column(column);
        if self.syntax() == Some(Syntax::Json) {
            let cells = array.as_binary_view_opt()?;
            let is_omitted =
                |row| cells.is_null(row) && NullKind::of(cells, row) == NullKind::Absent;
            return Some(BooleanBuffer::collect_bool(cells.len(), is_omitted));
        }
        let marks = batch
            .column_by_name(&format!("{OMITTED}{}", batch.schema_ref().field(column).name()))?;
        Some(marks.as_boolean_opt()?.values().clone())
    }

    pub fn slice(&self, start: usize, rows: usize) -> Self {
        Self {
            batch: self.batch.slice(start, rows),
            file: self.file.clone(),
            rows_before: self.rows_before + start as u64,
            origin: self.origin.clone(),
            selected: self.selected.clone(),
        }
    }
}

/// A stretch of an input that one thread decodes, as it iterates.
pub(crate) type Task = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// The tasks of an input, in the order of its rows.
pub(crate) type Tasks<'a> = Box<dyn Iterator<Item = Result<Task>> + Send + 'a>;

/// About how large a chunk of typed rows is.
pub(super) const CHUNK_BYTES: usize = 8 << 20;

/// How many rows a chunk should have, given that `rows` rows take `bytes` bytes. It must be small
/// enough to stay in the cache while it is converted and scattered, and large enough that each
/// partition gets a fair number of rows.
pub(super) fn chunk_rows(bytes: usize, rows: usize) -> usize {
    const MAX_ROWS: usize = 1 << 16;
    let bytes_per_row = (bytes / rows.max(1)).max(1);
    (CHUNK_BYTES / bytes_per_row).clamp(1, MAX_ROWS)
}
