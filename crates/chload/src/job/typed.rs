//! An input as batches of Arrow, with the cells of text parsed.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::convert::{Converter, InputColumn, Rules, ValueContext, render};
use crate::input::bucket::Stores;
use crate::input::{Chunk, Input, Room, Source, Survey, Workers};
use crate::native::ColumnData;
use crate::options::WriteOptions;
use crate::schema::types::{ColumnType, Nested};

pub(super) struct TypedInput {
    input: Input,
    pub schema: SchemaRef,
    rules: Rules,
    monitor: Monitor,
}

impl TypedInput {
    /// Finds the types of `source`. Text is read to its end for that.
    pub fn open(source: Source, rules: &Rules, workers: &Workers) -> Result<Self> {
        let mut input = Input::open(source, &Stores::default(), workers)?
            .fit(&WriteOptions::default(), &|_| Room::New)?;
        if input.text_options().is_some_and(|options| options.max_errors > 0) {
            return Err(Error::config("max_errors does not apply to the inputs of a transform")
                .with_hint("load such files with a job, or mend them"));
        }
        if input.is_provisional() {
            input.survey(&Survey {
                targets: vec![None; input.columns.len()],
                nested: Nested::Json,
                rules: rules.clone(),
                workers: workers.clone(),
            })?;
        }
        for column in &input.columns {
            if let Some(obstacle) = &column.obstacle {
                return Err(Error::input(obstacle).in_column(column.field.name()));
            }
        }
        for warning in &input.warnings {
            tracing::warn!("warning: {warning}");
        }

        let fields: Vec<_> =
            input.columns.iter().map(|column| TypedColumn::new(column).field).collect();
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { input, schema, rules: rules.clone(), monitor: workers.monitor.clone() })
    }

    /// The names of its columns that stand in the names of folders.
    pub fn folder_columns(&self) -> Vec<String> {
        self.input.folder_columns()
    }

    /// Reads the files from their start, and gives `take` each batch until it fails.
    pub fn read(&self, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let columns: Vec<_> = self.input.columns.iter().map(TypedColumn::new).collect();
        for task in self.input.tasks(false) {
            for chunk in task? {
                if self.monitor.is_cancelled() {
                    return Err(Error::cancelled());
                }
                let chunk = chunk?;
                let mut arrays = Vec::new();
                for (position, column) in columns.iter().enumerate() {
                    arrays.push(column.array(&chunk, position, &self.rules)?);
                }
                take(RecordBatch::try_new(self.schema.clone(), arrays).map_err(data_error)?)?;
            }
        }
        Ok(())
    }
}

/// A column of the input, and what it becomes for the transform.
struct TypedColumn<'a> {
    input: &'a InputColumn,
    field: Field,
    /// For a column of a text file, the nullable type that its cells are parsed as.
    parsed_as: Option<ColumnType>,
}

impl<'a> TypedColumn<'a> {
    fn new(input: &'a InputColumn) -> Self {
        if input.cells.is_some()
            && let Some(ty) = input.new_type(Nested::Json)
        {
            let field = crate::read::field(input.field.name(), &ty, false, "UTC");
            return Self { input, field: field.with_nullable(true), parsed_as: ty.nullable() };
        }
        Self { input, field: Field::clone(&input.field), parsed_as: None }
    }

    /// The column at `position` of `chunk`, as an array of this column's field.
    fn array(&self, chunk: &Chunk, position: usize, rules: &Rules) -> Result<ArrayRef> {
        let array = chunk.batch.column(position);
        let Some(ty) = &self.parsed_as else {
            let exact = arrow_cast::CastOptions { safe: false, ..Default::default() };
            return arrow_cast::cast_with_options(array, self.field.data_type(), &exact)
                .map_err(data_error);
        };
        let converter = Converter(ValueContext::exact(rules, self.input.cells.as_ref()));
        let array = &chunk.unescaped(array, ty).map_err(data_error)?;
        match converter.convert(chunk.batch.schema_ref().field(position), array, ty) {
            Ok(parsed) => to_arrow(parsed, self.field.data_type()).map_err(data_error),
            Err(misfit) => {
                let row = misfit.row().unwrap_or(0);
                let value = render::describe(&self.field, array, row);
                Err(Error::data(misfit.explain(&value, array.data_type(), ty))
                    .at(chunk.locate(row))
                    .in_column(self.field.name()))
            }
        }
    }
}

fn data_error(cause: ArrowError) -> Error {
    Error::data(cause.to_string())
}

/// A nullable column of scalars as an array of `ty`, which stores the same numbers.
fn to_arrow(column: ColumnData, ty: &DataType) -> Result<ArrayRef, ArrowError> {
    let unexpected = || ArrowError::CastError(format!("text cannot be read as {ty}"));
    let ColumnData::Nullable { nulls, values } = column else {
        return Err(unexpected());
    };
    let values = match *values {
        ColumnData::Strings(strings) => Arc::new(strings) as ArrayRef,
        ColumnData::Fixed { width, bytes } => {
            let empty = arrow_array::new_empty_array(&stored_type(ty, width)).into_data();
            let data =
                empty.into_builder().len(nulls.len()).buffers(vec![Buffer::from(&bytes[..])]);
            arrow_array::make_array(data.build()?)
        }
        _ => return Err(unexpected()),
    };
    let is_null: BooleanArray = nulls.iter().map(|null| Some(*null != 0)).collect();
    arrow_select::nullif::nullif(&arrow_cast::cast(&values, ty)?, &is_null)
}

/// The Arrow type that lays out values of `ty` as ClickHouse does, in `width` bytes each.
fn stored_type(ty: &DataType, width: usize) -> DataType {
    match (ty, width) {
        (DataType::Boolean, _) => DataType::UInt8,
        (DataType::Decimal128(precision, scale), 4) => DataType::Decimal32(*precision, *scale),
        (DataType::Decimal128(precision, scale), 8) => DataType::Decimal64(*precision, *scale),
        _ => ty.clone(),
    }
}
