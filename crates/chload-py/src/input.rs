//! Python's data as the library's sources. Arrow buffers are shared, never copied.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use chload::arrow_array::{ArrayRef, BooleanArray, new_null_array};
use chload::arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use chload::arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef};
use chload::support::OMITTED;
use chload::{Error, ErrorKind, Source};
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use pyo3_arrow::PyRecordBatchReader;

use crate::error::OrRaise;
use crate::options::query;
use crate::wait::Caller;

/// The source for what `chload._input.adapt` returns: a kind, and the data.
pub fn source(input: &Bound<'_, PyAny>, caller: Caller) -> PyResult<Source> {
    let (kind, data): (String, Bound<'_, PyAny>) = input.extract()?;
    Ok(match &*kind {
        "paths" => Source::paths(data.extract::<Vec<PathBuf>>()?),
        "query" => query(&data.extract::<String>()?).or_raise(data.py())?.into(),
        "stream" => Source::reader(stream(&data)?),
        "table" => {
            let (schema, batches) = table(&data)?;
            Source::batches(schema, batches)
        }
        _ => Source::reader(tables(data.try_iter()?, caller)?),
    })
}

fn stream(data: &Bound<'_, PyAny>) -> PyResult<Box<dyn RecordBatchReader + Send>> {
    let capsule = data.call_method0("__arrow_c_stream__")?.cast_into()?;
    let reader = PyRecordBatchReader::from_arrow_pycapsule(&capsule);
    reader.map_err(failed).or_raise(data.py())?.into_reader()
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Input, format!("the input failed: {cause}"))
}

fn table(data: &Bound<'_, PyAny>) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
    let reader = stream(data)?;
    let schema = reader.schema();
    let batches = data.py().detach(|| reader.collect::<Result<Vec<_>, _>>());
    Ok((schema, batches.map_err(failed).or_raise(data.py())?))
}

/// The batches of an iterator of tables, the first of which gives the schema.
fn tables(
    tables: Bound<'_, PyIterator>,
    caller: Caller,
) -> PyResult<impl RecordBatchReader + Send + 'static> {
    let (schema, first) = table(&tables.call_method0("__next__")?)?;
    let tables = Arc::new(tables.unbind());
    let mut ready = VecDeque::from(first);
    let first = schema.clone();
    let mut next = move || loop {
        if let Some(batch) = ready.pop_front() {
            return aligned(batch, &first).map(Some);
        }
        let tables = tables.clone();
        let pull = move |py: Python<'_>| {
            tables.bind(py).clone().next().map(|item| table(&item?)).transpose()
        };
        match caller.run(pull)? {
            Some((_, batches)) => ready.extend(batches),
            None => return Ok(None),
        }
    };
    let batches = std::iter::from_fn(move || next().transpose());
    let passed_on = |error: Error| ArrowError::ExternalError(Box::new(error));
    Ok(RecordBatchIterator::new(batches.map(move |batch| batch.map_err(passed_on)), schema))
}

/// `batch` with the order and, where no value changes, the types of the `first` one's columns.
/// Each item of an iterator is typed on its own: a page of nulls has no type, and pandas makes
/// floats of integers when one is missing.
fn aligned(batch: RecordBatch, first: &SchemaRef) -> chload::Result<RecordBatch> {
    let later = batch.schema();
    if later.fields() == first.fields() {
        return Ok(batch);
    }
    let differs = |how: String| {
        Error::new(ErrorKind::Input, format!("a later batch {how}"))
            .with_hint("give every batch the same columns; for dicts, schema= can name them all")
    };
    let is_column = |field: &&FieldRef| !field.name().starts_with(OMITTED);
    if let Some(new) =
        later.fields().iter().filter(is_column).find(|field| first.index_of(field.name()).is_err())
    {
        return Err(differs(format!("has the column `{}`, which the first lacks", new.name())));
    }
    if later.fields().iter().filter(is_column).count()
        > first.fields().iter().filter(is_column).count()
    {
        return Err(differs("has two columns of one name".to_owned()));
    }
    let columns = first.fields().iter().map(|field| {
        let name = field.name();
        if later.index_of(name).is_err()
            && let Some(array) = stand_in(field, first, &batch)
        {
            return Ok((Field::clone(field).with_nullable(true), array));
        }
        let array = batch.column_by_name(name).ok_or_else(|| differs(format!("lacks `{name}`")))?;
        Ok(match retyped(array, field.data_type()) {
            Some(array) => (Field::clone(field).with_nullable(true), array),
            None => (later.field_with_name(name).map_err(failed)?.clone(), array.clone()),
        })
    });
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.collect::<chload::Result<_>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(failed)
}

/// The column for a `field` of the `first` batch that a later `batch` lacks, if it may lack it. Dicts may
/// all omit a key, and a frame omits none.
fn stand_in(field: &Field, first: &Schema, batch: &RecordBatch) -> Option<ArrayRef> {
    let rows = batch.num_rows();
    if let Some(key) = field.name().strip_prefix(OMITTED) {
        return Some(Arc::new(BooleanArray::from(vec![batch.column_by_name(key).is_none(); rows])));
    }
    let is_of_dicts =
        |schema: &Schema| schema.fields().iter().any(|field| field.name().starts_with(OMITTED));
    if is_of_dicts(first) && is_of_dicts(batch.schema_ref()) {
        Some(new_null_array(field.data_type(), rows))
    } else {
        None
    }
}

/// `array` as the type `wanted`, if that changes no value.
fn retyped(array: &ArrayRef, wanted: &DataType) -> Option<ArrayRef> {
    let actual = array.data_type();
    if array.logical_null_count() == array.len() {
        return Some(new_null_array(wanted, array.len()));
    }
    let is_same_family = match (actual, wanted) {
        (DataType::Timestamp(_, a), DataType::Timestamp(_, b)) => a.is_some() == b.is_some(),
        (DataType::Duration(_), DataType::Duration(_)) => true,
        _ if actual.is_numeric() && wanted.is_numeric() => {
            // A float and a decimal that read alike are still different numbers.
            actual.is_floating() == wanted.is_floating()
                || actual.is_integer()
                || wanted.is_integer()
        }
        _ => actual.is_string() && wanted.is_string(),
    };
    if !is_same_family {
        return None;
    }
    let cast = arrow_cast::cast(array, wanted).ok()?;
    let cast_back = arrow_cast::cast(&cast, actual).ok()?;
    if cast_back.as_ref() == array.as_ref() { Some(cast) } else { None }
}
