//! Telling whether an input is the one that a load id was used with before.
//!
//! Fingerprints are kept in the ledger, so what goes into them must never change.

use std::io::{self, Read};

use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, Field};
use twox_hash::XxHash3_128 as Hasher;

use super::{InputFile, Tasks};
use crate::base::error::{Error, Result};
use crate::convert;
use crate::convert::InputColumn;
use crate::convert::render::{self, Renderer};
use crate::schema::types::{is_binary, is_text};

/// The bytes of `files`, whatever their names and order.
pub(super) fn of_files<'a>(files: impl Iterator<Item = &'a InputFile>) -> Result<String> {
    let mut buffer = vec![0; 1 << 20];
    let mut hash = |file: &InputFile| {
        let (mut reader, mut hasher) = (file.open()?.reader(0), Hasher::new());
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(hasher.finish_128()),
                Ok(count) => hasher.write(&buffer[..count]),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(file.unreadable(cause)),
            }
        }
    };
    let mut hashes = files.map(&mut hash).collect::<Result<Vec<_>>>()?;
    hashes.sort_unstable();
    Ok(format!("files:{}", combined(hashes)))
}

/// The names and values of the columns, however the rows are cut into batches.
pub(super) fn of_rows(columns: &[InputColumn], tasks: Tasks<'_>) -> Result<String> {
    let mut hashers: Vec<_> = columns.iter().map(|_| (Hasher::new(), Hasher::new())).collect();
    for (column, (_, values)) in columns.iter().zip(&mut hashers) {
        write_sized(values, column.field.name().as_bytes());
    }
    for task in tasks {
        for chunk in task? {
            let batch = chunk?.batch;
            for ((column, array), (nulls, values)) in
                columns.iter().zip(batch.columns()).zip(&mut hashers)
            {
                let hashed = write_array(&column.field, array, nulls, values);
                hashed.map_err(|cause| {
                    Error::data(cause.to_string()).in_column(column.field.name())
                })?;
            }
        }
    }
    let hashes =
        hashers.iter().flat_map(|(nulls, values)| [nulls.finish_128(), values.finish_128()]);
    Ok(format!("rows:{}", combined(hashes)))
}

fn write_array(
    field: &Field,
    array: &ArrayRef,
    nulls: &mut Hasher,
    values: &mut Hasher,
) -> Result<(), ArrowError> {
    let mut array = render::decoded(array)?;
    match array.logical_nulls() {
        Some(valid) => {
            nulls.write(&valid.iter().map(u8::from).collect::<Vec<_>>());
            let valid = arrow_array::BooleanArray::new(valid.into_inner(), None);
            array = arrow_select::filter::filter(&array, &valid)?;
        }
        None => nulls.write(&vec![1; array.len()]),
    }
    if let Some(width) = array.data_type().primitive_width() {
        let data = array.to_data();
        values.write(&data.buffers()[0][data.offset() * width..][..data.len() * width]);
    } else if is_text(array.data_type()) || is_binary(array.data_type()) {
        convert::strings(&array)?.bytes_iter().for_each(|value| write_sized(values, value));
    } else {
        let (renderer, mut json) = (Renderer::new(field, &array)?, Vec::new());
        for row in 0..array.len() {
            json.clear();
            renderer.json(row, &mut json);
            write_sized(values, &json);
        }
    }
    Ok(())
}

fn write_sized(hasher: &mut Hasher, bytes: &[u8]) {
    hasher.write(&(bytes.len() as u64).to_le_bytes());
    hasher.write(bytes);
}

fn combined(hashes: impl IntoIterator<Item = u128>) -> String {
    let bytes: Vec<u8> = hashes.into_iter().flat_map(u128::to_le_bytes).collect();
    format!("{:032x}", Hasher::oneshot(&bytes))
}
