//! Some of the rows of a chunk, and the way back from them to the input.

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field};

use crate::base::error::{Error, Result};
use crate::convert::render::{self, Renderer};
use crate::input::{Chunk, Syntax, value_of};
use crate::options::DeleteWhen;

pub(super) struct Selection<'a> {
    pub chunk: &'a Chunk,
    batch: RecordBatch,
    /// Their positions in the chunk, if some were left out.
    kept: Option<UInt32Array>,
    /// Whether the rows delete their keys.
    pub deletes: bool,
}

impl<'a> Selection<'a> {
    pub fn all(chunk: &'a Chunk) -> Self {
        Self { chunk, batch: chunk.batch.clone(), kept: None, deletes: false }
    }

    /// The rows of `chunk` that are `wanted`.
    pub fn of(chunk: &'a Chunk, wanted: impl Fn(usize) -> bool) -> Result<Self> {
        let rows = (0..chunk.batch.num_rows()).filter(|row| wanted(*row));
        let kept = UInt32Array::from_iter_values(rows.map(|row| row as u32));
        let batch = arrow_select::take::take_record_batch(&chunk.batch, &kept)
            .map_err(|cause| Error::input(format!("cannot filter the input: {cause}")))?;
        Ok(Self { chunk, batch, kept: Some(kept), deletes: false })
    }

    /// The rows of `chunk` that are to be written, and those whose `column` has the `mark` of a delete.
    pub fn split(chunk: &'a Chunk, column: usize, mark: &DeleteWhen) -> Result<[Self; 2]> {
        let field = chunk.batch.schema_ref().field(column);
        let cells = Renderer::new(field, chunk.batch.column(column))
            .map_err(|cause| Error::input(cause.to_string()).in_column(field.name()))?;
        let mut is_delete = Vec::new();
        let mut cell = Vec::new();
        for row in 0..chunk.batch.num_rows() {
            cell.clear();
            cells.text(row, &mut cell);
            is_delete.push(mark.matches(&String::from_utf8_lossy(&cell)));
        }
        let writes = Self::of(chunk, |row| !is_delete[row])?;
        let deletes = Self { deletes: true, ..Self::of(chunk, |row| is_delete[row])? };
        Ok([writes, deletes])
    }

    /// Just one of the rows.
    pub fn only(&self, row: usize) -> Self {
        let kept = UInt32Array::from_iter_values([self.in_chunk(row) as u32]);
        Self {
            chunk: self.chunk,
            batch: self.batch.slice(row, 1),
            kept: Some(kept),
            deletes: self.deletes,
        }
    }

    /// The rows that omit the key of an input `column`.
    pub fn omitted(&self, column: usize) -> Option<BooleanBuffer> {
        self.chunk.omitted(&self.batch, column)
    }

    /// What it means that a row omits a column, in words.
    pub fn omission(&self) -> &'static str {
        let is_whole_file = self.chunk.file.is_some() && self.chunk.syntax() != Some(Syntax::Json);
        if is_whole_file { "the file lacks this column" } else { "the record lacks this key" }
    }

    /// The value of `key` in the JSON record of `row`, as it is written.
    pub fn json_value(&self, row: usize, key: &str) -> Option<&str> {
        let origin = self.chunk.origin.as_ref()?;
        value_of(origin.record(self.chunk.rows_before as usize + self.in_chunk(row)), key)
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    /// The position of `row` in the chunk.
    pub fn in_chunk(&self, row: usize) -> usize {
        self.kept.as_ref().map_or(row, |kept| kept.value(row) as usize)
    }

    /// An input column's array, and a field that describes it in the form that it was decoded in.
    pub fn input(&self, column: usize) -> (&Field, &ArrayRef) {
        (self.batch.schema_ref().field(column), self.batch.column(column))
    }

    /// The error for a value, which `explain` words from the value's text.
    pub fn failure(
        &self,
        column: usize,
        row: usize,
        explain: impl FnOnce(&str) -> String,
    ) -> Error {
        let (field, array) = self.input(column);
        let mut cell = array.slice(row, 1);
        // The cells of a text file are bytes, and are shown as the text that they are.
        if self.chunk.origin.is_some()
            && let Ok(text) = arrow_cast::cast(&cell, &DataType::Utf8)
        {
            cell = text;
        }
        let value = render::describe(field, &cell, 0);
        let error = Error::data(explain(&value));
        let mut location = self.chunk.locate(self.in_chunk(row));
        location.column = Some(field.name().clone());
        location.value = Some(value);
        error.at(location)
    }
}
