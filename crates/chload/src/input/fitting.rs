//! The columns that are taken out of an input, and those that are added to it.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};

use super::chunk::Chunk;
use super::folders::{FolderColumn, own_column};
use crate::base::error::{Error, Result};
use crate::convert::{Inferred, InputColumn, Nulls, NumberExtent};
use crate::options::WriteOptions;
use crate::schema::types::ColumnType;

/// What a table has for a column of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Column,
    /// The write may create or add one.
    New,
    None,
}

/// A column that has one value for all rows of a file.
#[derive(Debug)]
pub(super) enum AddedColumn {
    Constant { name: String, value: String },
    FileName { name: String },
    Folder(FolderColumn),
}

impl AddedColumn {
    pub fn name(&self) -> &str {
        match self {
            Self::Constant { name, .. }
            | Self::FileName { name }
            | Self::Folder(FolderColumn { name, .. }) => name,
        }
    }

    fn column(&self) -> InputColumn {
        if let Self::Folder(folder) = self {
            return folder.column();
        }
        InputColumn {
            field: Arc::new(Field::new(self.name(), DataType::Utf8View, false)),
            nulls: Nulls::Absent,
            inferred: Some(Inferred { ty: ColumnType::String, extent: NumberExtent::default() }),
            ..InputColumn::of_cells(self.name())
        }
    }

    pub fn value<'a>(&'a self, file: Option<&'a str>) -> Option<&'a str> {
        match self {
            Self::Constant { value, .. } => Some(value),
            Self::FileName { .. } => file,
            Self::Folder(folder) => folder.values.get(file?).map(String::as_str),
        }
    }

    fn values(&self, chunk: &Chunk) -> Result<ArrayRef> {
        let value = self.value(chunk.file.as_deref());
        if let (Self::FileName { .. }, None) = (self, value) {
            return Err(Error::config("--file-column needs an input of files"));
        }
        let rows = chunk.batch.num_rows();
        let mut values = StringViewBuilder::with_capacity(rows);
        match value {
            Some(value) => values.try_append_value_n(value, rows).map_err(Error::internal)?,
            None => values.extend(std::iter::repeat_n(None::<&str>, rows)),
        }
        Ok(Arc::new(values.finish()))
    }
}

#[derive(Debug, Default)]
pub(super) struct Fitting {
    /// The names of the decoded columns that are left out.
    pub ignored: Vec<String>,
    /// The columns that follow the decoded ones.
    pub added: Vec<AddedColumn>,
    pub warnings: Vec<String>,
}

impl Fitting {
    /// Adds those of `folders` that neither the input's `columns` nor an option stand for. It warns of
    /// each that `table` has no room for.
    pub fn add_folders(
        &mut self,
        folders: &[FolderColumn],
        columns: &[InputColumn],
        options: &WriteOptions,
        table: &dyn Fn(&str) -> Room,
    ) -> Result<()> {
        for folder in folders {
            let name = &folder.name;
            let in_table = options.renames.get(name).unwrap_or(name);
            let mut set = options.set.keys().chain(&options.file_column);
            if set.any(|other| other == name || other == in_table) || options.ignore.contains(name)
            {
                continue;
            }
            let has_room = table(name) != Room::None;
            match own_column(columns, name, options) {
                Some(own) if own.is_sparse && has_room => {
                    let message = "it stands in folder names, and in some of the rows but not in all";
                    let hint = "load the files that have the column apart from those that lack it";
                    return Err(Error::input(message).in_column(name).with_hint(hint));
                }
                Some(_) => {}
                None if has_room => self.added.push(AddedColumn::Folder(folder.clone())),
                None => self.warnings.push(format!(
                    "`{name}` stands in folder names, and is left out, since the table takes no such column"
                )),
            }
        }
        Ok(())
    }

    /// Takes the ignored columns out of `columns`, and adds the others.
    pub fn apply_to_columns(&self, columns: &mut Vec<InputColumn>) -> Result<()> {
        columns.retain(|column| !self.ignored.contains(column.field.name()));
        for added in &self.added {
            let name = added.name();
            if columns.iter().any(|column| column.field.name() == name) {
                let option = if let AddedColumn::Constant { .. } = added {
                    "--set"
                } else {
                    "--file-column"
                };
                return Err(Error::config(format!(
                    "{option} names `{name}`, which the input already has"
                ))
                .with_hint("--ignore leaves the input's own column out"));
            }
            columns.push(added.column());
        }
        Ok(())
    }

    /// `chunk` without the ignored columns, and with the added ones after its first `decoded` columns.
    pub fn apply(&self, chunk: Chunk, decoded: usize) -> Result<Chunk> {
        if self.ignored.is_empty() && self.added.is_empty() {
            return Ok(chunk);
        }
        let fields = chunk.batch.schema_ref().fields().iter().cloned();
        let mut columns: Vec<_> = fields.zip(chunk.batch.columns().iter().cloned()).collect();
        let marks = columns.split_off(decoded);
        columns.retain(|(field, _)| !self.ignored.contains(field.name()));
        for added in &self.added {
            columns.push((
                Arc::new(Field::new(added.name(), DataType::Utf8View, true)),
                added.values(&chunk)?,
            ));
        }
        let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().chain(marks).unzip();
        let batch =
            RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(Error::internal)?;
        Ok(Chunk { batch, ..chunk })
    }

    /// The columns from the names of folders.
    pub fn folders(&self) -> impl Iterator<Item = &FolderColumn> {
        self.added.iter().filter_map(|added| {
            if let AddedColumn::Folder(folder) = added { Some(folder) } else { None }
        })
    }
}
