//! What pandas notes about a frame in the metadata of a Parquet or Arrow file.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::convert::{InputColumn, Nulls};
use crate::input::chunk::Chunk;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame {
    index_columns: Vec<serde_json::Value>,
    columns: Vec<FrameColumn>,
}

#[derive(Deserialize)]
struct FrameColumn {
    field_name: Option<String>,
    numpy_type: Option<String>,
}

/// A named index of evenly spaced numbers, which is only in the metadata.
#[derive(Clone, Debug, Deserialize)]
pub(in crate::input) struct RangeIndex {
    name: String,
    start: i64,
    stop: i64,
    step: i64,
}

/// Marks the `columns` that are an unnamed index or periods, and gives any index that is no column.
pub(in crate::input) fn annotate(
    schema: &Schema,
    columns: &mut [InputColumn],
) -> Option<RangeIndex> {
    let frame: Frame = serde_json::from_str(schema.metadata().get("pandas")?).ok()?;
    for column in columns.iter_mut() {
        let name = column.field.name();
        column.is_optional = name.starts_with("__index_level_")
            && frame.index_columns.iter().any(|index| index == name);
        let noted = frame.columns.iter().find(|noted| noted.field_name.as_ref() == Some(name));
        if let Some(ty) = noted.and_then(|noted| noted.numpy_type.as_ref())
            && ty.starts_with("period[")
            && column.field.data_type().is_integer()
        {
            column.obstacle =
                Some(format!("it is a pandas {ty}, of which the file holds only the ordinals"));
        }
    }
    let index =
        frame.index_columns.into_iter().find_map(|index| RangeIndex::deserialize(index).ok())?;
    if schema.index_of(&index.name).is_ok() { None } else { Some(index) }
}

impl RangeIndex {
    /// Its column, if it has so many `rows`. Other programs keep the metadata when they filter a file.
    pub fn column(&self, rows: u64) -> Result<InputColumn, String> {
        let span =
            (i128::from(self.stop) - i128::from(self.start)) * i128::from(self.step.signum());
        let length =
            (span.max(0) as u128).checked_next_multiple_of(self.step.unsigned_abs().into());
        if length != Some(u128::from(rows) * u128::from(self.step.unsigned_abs())) {
            return Err(format!(
                "the pandas index `{}` has another length than the file, and is left out",
                self.name
            ));
        }
        Ok(InputColumn {
            is_optional: true,
            ..InputColumn::typed(&Arc::new(self.field()), Nulls::Absent)
        })
    }

    fn field(&self) -> Field {
        Field::new(&self.name, DataType::Int64, true)
    }

    /// `chunk` with the index as its first column.
    pub fn add_to(&self, chunk: Chunk) -> Result<Chunk> {
        let rows = chunk.rows_before..chunk.rows_before + chunk.batch.num_rows() as u64;
        let values = rows.map(|row| self.start.wrapping_add(self.step.wrapping_mul(row as i64)));
        let mut fields = chunk.batch.schema_ref().fields().to_vec();
        let mut arrays = chunk.batch.columns().to_vec();
        fields.insert(0, Arc::new(self.field()));
        arrays.insert(0, Arc::new(Int64Array::from_iter_values(values)));
        let batch =
            RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(Error::internal)?;
        Ok(Chunk { batch, ..chunk })
    }
}
