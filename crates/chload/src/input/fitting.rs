//! The columns that the caller takes out of an input, and those that the caller adds to it.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};

use super::chunk::Chunk;
use crate::base::error::{Error, Result};
use crate::convert::{Inferred, InputColumn, Nulls, NumberExtent};
use crate::options::WriteOptions;
use crate::schema::table::unknown_column;
use crate::schema::types::ColumnType;

#[derive(Debug, Default)]
pub(super) struct Fitting {
    /// The names of the decoded columns that are left out.
    ignored: Vec<String>,
    /// The columns that follow the decoded ones, each with its value. `None` stands for the file's name.
    pub added: Vec<(String, Option<String>)>,
}

impl Fitting {
    /// Takes the ignored columns out of `columns`, and adds the others that `options` name. Only
    /// where the input `has_fixed_columns` must an ignored one be there: a key may be in no record.
    pub fn new(
        options: &WriteOptions,
        columns: &mut Vec<InputColumn>,
        has_fixed_columns: bool,
    ) -> Result<Self> {
        let names = || columns.iter().map(|column| column.field.name().as_str());
        if let Some(unknown) =
            options.ignore.iter().find(|name| !names().any(|known| known == *name))
            && has_fixed_columns
        {
            return Err(unknown_column(unknown, "--ignore", "the input", names()));
        }
        columns.retain(|column| !options.ignore.contains(column.field.name()));

        let mut added: Vec<_> =
            options.set.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
        added.extend(options.file_column.clone().map(|name| (name, None)));
        for (name, value) in &added {
            if columns.iter().any(|column| column.field.name() == name) {
                let option = if value.is_some() { "--set" } else { "--file-column" };
                return Err(Error::config(format!(
                    "{option} names `{name}`, which the input already has"
                ))
                .with_hint("--ignore leaves the input's own column out"));
            }
            columns.push(InputColumn {
                field: Arc::new(Field::new(name, DataType::Utf8View, false)),
                nulls: Nulls::Absent,
                inferred: Some(Inferred {
                    ty: ColumnType::String,
                    extent: NumberExtent::default(),
                }),
                ..InputColumn::of_cells(name)
            });
        }
        Ok(Self { ignored: options.ignore.clone(), added })
    }

    /// `chunk` without the ignored columns, and with the added ones after its first `decoded` columns.
    pub fn apply(&self, chunk: Chunk, decoded: usize) -> Result<Chunk> {
        if self.ignored.is_empty() && self.added.is_empty() {
            return Ok(chunk);
        }
        let rows = chunk.batch.num_rows();
        let fields = chunk.batch.schema_ref().fields().iter().cloned();
        let mut columns: Vec<_> = fields.zip(chunk.batch.columns().iter().cloned()).collect();
        let marks = columns.split_off(decoded);
        columns.retain(|(field, _)| !self.ignored.contains(field.name()));
        for (name, value) in &self.added {
            let Some(value) = value.as_deref().or(chunk.file.as_deref()) else {
                return Err(Error::config("--file-column needs an input of files"));
            };
            let mut values = StringViewBuilder::with_capacity(rows);
            values.try_append_value_n(value, rows).map_err(Error::internal)?;
            columns.push((
                Arc::new(Field::new(name, DataType::Utf8View, false)),
                Arc::new(values.finish()) as ArrayRef,
            ));
        }
        let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().chain(marks).unzip();
        let batch =
            RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(Error::internal)?;
        Ok(Chunk { batch, ..chunk })
    }
}
