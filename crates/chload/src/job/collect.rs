//! An input table in memory, for a transform.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use crate::base::error::{Error, Result};
use crate::convert::{Converter, InputColumn, Rules};
use crate::input::bucket::Stores;
use crate::input::{Input, Source, Survey, Workers};
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, Nested};

/// All rows of one input. Those of a text file have the types that a new table would get.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rows {
    /// The schema of every batch.
    pub schema: SchemaRef,
    /// The rows, in order.
    pub batches: Vec<RecordBatch>,
}

impl From<Rows> for Source {
    fn from(rows: Rows) -> Self {
        Self::batches(rows.schema, rows.batches)
    }
}

pub(super) fn rows(source: Source, rules: &Rules, workers: &Workers) -> Result<Rows> {
    let mut input = Input::open(source, &Stores::default(), workers)?;
    if input.text_options().is_some_and(|options| options.max_errors > 0) {
        return Err(Error::config("max_errors does not apply to the inputs of a transform")
            .with_hint("load such files with a job, or mend them"));
    }
    if input.is_provisional() {
        let (targets, nested) = (vec![None; input.columns.len()], Nested::Json);
        input.survey(&Survey {
            targets,
            nested,
            rules: rules.clone(),
            workers: workers.clone(),
        })?;
    }
    input.warnings.iter().for_each(|warning| tracing::warn!("warning: {warning}"));
    let types: Vec<_> = input
        .columns
        .iter()
        .map(|column| column.cells.as_ref().and(column.new_type(Nested::Json)))
        .collect();
    let field = |(column, ty): (&InputColumn, &Option<ColumnType>)| match ty {
        Some(ty) => crate::read::field(column.field.name(), ty, false, "UTC").with_nullable(true),
        None => Field::clone(&column.field),
    };
    let schema =
        Arc::new(Schema::new(input.columns.iter().zip(&types).map(field).collect::<Vec<_>>()));
    let mut batches = Vec::new();
    for task in input.tasks(true) {
        for chunk in task? {
            let chunk = chunk?;
            let typed = |(at, array): (usize, &ArrayRef)| {
                let (column, field) = (&input.columns[at], schema.field(at));
                let converter = Converter { rules, cells: column.cells.as_ref(), note: None };
                let Some(ty) = types[at].as_ref().and_then(ColumnType::nullable) else {
                    return arrow_cast::cast(array, field.data_type())
                        .map_err(|cause| Error::data(cause.to_string()));
                };
                let parsed = converter
                    .convert(chunk.batch.schema_ref().field(at), array, &ty)
                    .map_err(|misfit| {
                        let row = misfit.row().unwrap_or(0);
                        let value = crate::convert::render::describe(field, array, row);
                        Error::data(misfit.explain(&value, array.data_type(), &ty))
                            .at(chunk.locate(row))
                            .in_column(field.name())
                    })?;
                to_arrow(parsed, field.data_type()).map_err(|cause| Error::data(cause.to_string()))
            };
            let columns =
                chunk.batch.columns().iter().enumerate().map(typed).collect::<Result<_>>()?;
            batches.push(
                RecordBatch::try_new(schema.clone(), columns)
                    .map_err(|cause| Error::data(cause.to_string()))?,
            );
        }
    }
    Ok(Rows { schema, batches })
}

/// A nullable column of scalars as an array of `ty`, which stores the same numbers.
fn to_arrow(column: ColumnData, ty: &DataType) -> Result<ArrayRef, ArrowError> {
    let unexpected = || ArrowError::CastError(format!("text cannot be read as {ty}"));
    let ColumnData::Nullable { nulls, values } = column else {
        return Err(unexpected());
    };
    let is_null: BooleanArray = nulls.iter().map(|null| Some(*null != 0)).collect();
    let plain = match (*values, ty) {
        (ColumnData::Strings(strings), _) => Arc::new(strings) as ArrayRef,
        (ColumnData::Fixed { width, bytes }, _) => {
            let stored = match (ty, width) {
                (DataType::Boolean, _) => DataType::UInt8,
                (DataType::Decimal128(precision, scale), 4) => {
                    DataType::Decimal32(*precision, *scale)
                }
                (DataType::Decimal128(precision, scale), 8) => {
                    DataType::Decimal64(*precision, *scale)
                }
                _ => ty.clone(),
            };
            let empty = arrow_array::new_empty_array(&stored).into_data().into_builder();
            arrow_array::make_array(
                empty.len(nulls.len()).buffers(vec![Buffer::from(&bytes[..])]).build()?,
            )
        }
        _ => return Err(unexpected()),
    };
    arrow_select::nullif::nullif(&arrow_cast::cast(&plain, ty)?, &is_null)
}
