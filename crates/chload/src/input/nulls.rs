//! The pass that finds which columns of a typed input hold nulls.

use arrow_array::Array;

use super::chunk::Tasks;
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::convert::{InputColumn, Nulls};

/// What all rows hold, for each column in turn.
pub(super) struct FoundNulls {
    pub rows: u64,
    nulls: Vec<Nulls>,
    /// Whether some rows omit the column, which is not the same as a null.
    is_sparse: Vec<bool>,
}

pub(super) fn find(tasks: Tasks<'_>, width: usize, monitor: &Monitor) -> Result<FoundNulls> {
    let mut found =
        FoundNulls { rows: 0, nulls: vec![Nulls::Absent; width], is_sparse: vec![false; width] };
    for task in tasks {
        for chunk in task? {
            if monitor.is_cancelled() {
                return Err(Error::cancelled());
            }
            let chunk = chunk?;
            found.rows += chunk.batch.num_rows() as u64;
            for position in 0..width {
                let omitted =
                    chunk.omitted(&chunk.batch, position).map_or(0, |rows| rows.count_set_bits());
                found.is_sparse[position] |= omitted > 0;
                if chunk.batch.column(position).logical_null_count() > omitted {
                    found.nulls[position] = Nulls::Present;
                }
            }
        }
    }
    Ok(found)
}

impl FoundNulls {
    pub fn mark(&self, columns: &mut [InputColumn]) {
        for (position, column) in columns.iter_mut().enumerate() {
            column.nulls = self.nulls[position];
            column.is_sparse = self.is_sparse[position];
        }
    }
}
