//! From the columns of a data file to those of its Delta table.
//!
//! A file keeps the columns and types that the table had when it was written. Under column mapping,
//! it also has other names for them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};
use delta_kernel::Snapshot;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::expressions::Scalar;
use delta_kernel::schema::{DataType as DeltaType, PrimitiveType};
use delta_kernel::table_features::ColumnMappingMode;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY as STORED_ID;

use super::part::Part;
use crate::base::error::{Error, Result};
use crate::convert::{InputColumn, Nulls, VARIANT};
use crate::input::format::parquet::with_views;

const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const MAPPED_ID: &str = "delta.columnMapping.id";

pub(super) struct Mapping {
    pub columns: Vec<InputColumn>,
    /// The type of each of those in the table's own terms.
    pub types: Vec<DeltaType>,
    mode: ColumnMappingMode,
}

impl Mapping {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let mode = snapshot.table_configuration().column_mapping_mode();
        let mut mapping = Self { columns: Vec::new(), types: Vec::new(), mode };
        for declared in snapshot.schema().fields() {
            let obstacle = obstacle(declared.data_type());
            let field: Field = match obstacle {
                Some(_) => Field::new(declared.name(), DataType::Null, true),
                None => declared
                    .try_into_arrow()
                    .map_err(|cause| Error::input(cause.to_string()).in_column(declared.name()))?,
            };
            let column = InputColumn::typed(&with_views(&Arc::new(field)), Nulls::Unknown);
            mapping.columns.push(InputColumn { obstacle: obstacle.map(str::to_owned), ..column });
            mapping.types.push(declared.data_type().clone());
        }
        Ok(mapping)
    }

    /// The name of `field` in the files, and among the partition values.
    pub fn physical_name<'a>(&self, field: &'a Field) -> &'a str {
        match field.metadata().get(PHYSICAL_NAME) {
            Some(name) if self.mode != ColumnMappingMode::None => name,
            _ => field.name(),
        }
    }

    /// The table's columns for the `stored` rows of `part`. In rows that leave the table, a column that no
    /// longer has their type is null.
    pub fn apply(&self, stored: &RecordBatch, part: &Part) -> Result<Vec<ArrayRef>> {
        let stored = StructArray::from(stored.clone());
        let mut arrays = Vec::new();
        for (InputColumn { field, .. }, ty) in self.columns.iter().zip(&self.types) {
            let array = match part.partition_values.get(self.physical_name(field)) {
                Some(text) => repeated(text, ty, stored.len())
                    .and_then(|values| exactly(&values, field.data_type())),
                None => self.member(&stored, field),
            };
            if part.removes && array.is_err() {
                arrays.push(new_null_array(field.data_type(), stored.len()));
                continue;
            }
            arrays.push(array.map_err(|cause| {
                Error::data(format!("it is not as the Delta table declares it: {cause}"))
                    .in_column(field.name())
            })?);
        }
        Ok(arrays)
    }

    /// The values of `field` among the members of `stored`. One that was added later is null.
    fn member(&self, stored: &StructArray, field: &Field) -> Result<ArrayRef, ArrowError> {
        match self.position(stored.fields(), field) {
            Some(position) if !field.data_type().is_null() => {
                self.conform(stored.column(position), field.data_type())
            }
            _ => Ok(new_null_array(field.data_type(), stored.len())),
        }
    }

    fn position(&self, stored: &Fields, field: &Field) -> Option<usize> {
        let has_ids = stored.iter().any(|stored| stored.metadata().contains_key(STORED_ID));
        if self.mode == ColumnMappingMode::Id && has_ids {
            let id = field.metadata().get(MAPPED_ID)?;
            return stored.iter().position(|stored| stored.metadata().get(STORED_ID) == Some(id));
        }
        let name = self.physical_name(field);
        // Delta's names have no case, and the files of a converted table may differ in it.
        let is_like = |stored: &FieldRef| stored.name().to_lowercase() == name.to_lowercase();
        stored.find(name).map(|(position, _)| position).or_else(|| stored.iter().position(is_like))
    }

    fn conform(&self, stored: &ArrayRef, ty: &DataType) -> Result<ArrayRef, ArrowError> {
        match (stored.data_type(), ty) {
            (DataType::Struct(_), DataType::Struct(fields)) => {
                let members = fields.iter().map(|field| self.member(stored.as_struct(), field));
                let members = members.collect::<Result<_, _>>()?;
                Ok(Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    members,
                    stored.nulls().cloned(),
                    stored.len(),
                )?))
            }
            (DataType::List(_), DataType::List(item)) => {
                let list = stored.as_list::<i32>();
                let items = self.conform(list.values(), item.data_type())?;
                Ok(Arc::new(ListArray::try_new(
                    item.clone(),
                    list.offsets().clone(),
                    items,
                    list.nulls().cloned(),
                )?))
            }
            (
                DataType::LargeList(item)
                | DataType::FixedSizeList(item, _)
                | DataType::ListView(item)
                | DataType::LargeListView(item),
                DataType::List(_),
            ) => self.conform(&arrow_cast::cast(stored, &DataType::List(item.clone()))?, ty),
            (DataType::Map(..), DataType::Map(entry, sorted)) => {
                let map = stored.as_map();
                let DataType::Struct(pair) = entry.data_type() else {
                    return Err(other_type(stored, ty));
                };
                let halves = map
                    .entries()
                    .columns()
                    .iter()
                    .zip(pair)
                    .map(|(half, field)| self.conform(half, field.data_type()));
                let entries =
                    StructArray::try_new(pair.clone(), halves.collect::<Result<_, _>>()?, None)?;
                Ok(Arc::new(MapArray::try_new(
                    entry.clone(),
                    map.offsets().clone(),
                    entries,
                    map.nulls().cloned(),
                    *sorted,
                )?))
            }
            (DataType::Null, _) => Ok(new_null_array(ty, stored.len())),
            _ if ty.is_nested() => Err(other_type(stored, ty)),
            _ => exactly(stored, ty),
        }
    }
}

/// Why the values of `ty` would be wrong as what they are stored as.
fn obstacle(ty: &DeltaType) -> Option<&'static str> {
    match ty {
        DeltaType::Variant(_) => Some(VARIANT),
        DeltaType::Primitive(PrimitiveType::IntervalYearMonth | PrimitiveType::IntervalDayTime) => {
            Some("it holds Delta's intervals, which are not read")
        }
        DeltaType::Primitive(_) => None,
        DeltaType::Array(array) => obstacle(&array.element_type),
        DeltaType::Map(map) => obstacle(&map.key_type).or(obstacle(&map.value_type)),
        DeltaType::Struct(members) => {
            members.fields().find_map(|member| obstacle(member.data_type()))
        }
    }
}

/// The partition value `text` for so many `rows`.
fn repeated(text: &str, ty: &DeltaType, rows: usize) -> Result<ArrayRef, ArrowError> {
    let value = match ty.as_primitive_opt() {
        // The kernel's parser takes empty text for null, though its own scan does not.
        Some(PrimitiveType::String) => Ok(Scalar::String(text.to_owned())),
        Some(PrimitiveType::Binary) => Ok(Scalar::Binary(text.into())),
        Some(primitive) => primitive.parse_scalar(text),
        None => return Err(ArrowError::CastError(format!("{ty} cannot be a partition value"))),
    };
    value
        .and_then(|value| value.to_array(rows))
        .map_err(|cause| ArrowError::CastError(cause.to_string()))
}

/// `stored` as `ty`, which is mostly the same or wider. Arrow's casts truncate, so the values must also
/// come back as they were.
fn exactly(stored: &ArrayRef, ty: &DataType) -> Result<ArrayRef, ArrowError> {
    if stored.data_type() == ty {
        return Ok(stored.clone());
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let cast = cast_with_options(stored, ty, &strict)?;
    if *cast_with_options(&cast, stored.data_type(), &strict)? != **stored {
        return Err(other_type(stored, ty));
    }
    Ok(cast)
}

fn other_type(stored: &ArrayRef, ty: &DataType) -> ArrowError {
    ArrowError::CastError(format!(
        "the file has values of {} that {ty} does not hold",
        stored.data_type()
    ))
}
