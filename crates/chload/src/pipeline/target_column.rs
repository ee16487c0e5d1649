//! One column of the table, and the way from the input's values to what it stores.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::Field;
use chrono_tz::Tz;

use super::hints::{self, Refuser};
use super::selection::Selection;
use crate::base::error::{Error, Result};
use crate::convert::{self, Converter, Misfit, Quotes, ValueContext, ValueCounts};
use crate::input::{NullKind, Syntax};
use crate::native::ColumnData;
use crate::plan::{ColumnMapping, Request, Supply, TablePlan};
use crate::schema::partition::KeyPart;
use crate::schema::types::{ColumnType, Geo, Nested, Note, carrier};
use crate::sql::SentColumn;

/// A column of the table that the input supplies.
pub(super) struct TargetColumn {
    request: Arc<Request>,
    pub mapping: ColumnMapping,
    /// The type that values are converted to.
    pub plain: ColumnType,
    /// Set for text that the partition key reads as a time: the zone of text without an offset.
    pub text_zone: Option<Tz>,
    is_in_partition_key: bool,
    pub is_in_upsert_key: bool,
    /// Whether it is the version of a feed.
    is_version: bool,
    /// Every column is checked, but a dry run sends only some.
    pub is_sent: bool,
}

/// The values of some rows.
pub(super) struct Values {
    pub data: ColumnData,
    /// The rows whose value the server computes from the column's `DEFAULT`.
    pub defaulted: Option<BooleanBuffer>,
}

impl Values {
    pub fn given(data: ColumnData) -> Self {
        Self { data, defaulted: None }
    }

    pub fn is_defaulted(&self, row: usize) -> bool {
        self.defaulted.as_ref().is_some_and(|rows| rows.value(row))
    }
}

impl TargetColumn {
    pub fn new(
        request: &Arc<Request>,
        plan: &TablePlan,
        mapping: &ColumnMapping,
        is_in_partition_key: bool,
    ) -> Self {
        let name = &mapping.column.name;
        let mut text_zone = None;
        if is_in_partition_key {
            text_zone = KeyPart::periods_of(&plan.table, name, request.rules.server_zone)
                .and_then(|part| part.text_zone);
        }
        Self {
            request: request.clone(),
            mapping: mapping.clone(),
            plain: request.converted_type(mapping),
            text_zone,
            is_in_partition_key,
            is_in_upsert_key: request.mode.key().contains(name),
            is_version: plan.feed.as_ref().is_some_and(|feed| feed.version_sources.contains(name)),
            is_sent: true,
        }
    }

    pub fn as_sent(&self) -> SentColumn<'_> {
        SentColumn {
            column: &self.mapping.column,
            converted: &self.plain,
            has_flag: self.mapping.takes_default,
        }
    }

    /// Whether it says which row a change is about, or which change wins. No default can stand for that.
    pub fn identifies_change(&self) -> bool {
        self.is_in_upsert_key || self.is_version
    }

    pub fn convert(&self, rows: &Selection<'_>, counts: &ValueCounts) -> Result<Values> {
        match &self.mapping.supply {
            Supply::Elements(inputs) => self
                .convert_elements(rows, &self.plain, &mut inputs.iter().copied(), counts)
                .map(Values::given),
            _ => self.convert_input(rows, self.mapping.input, &self.plain, counts),
        }
    }

    /// Builds a tuple from as many `inputs` as it has scalar elements.
    fn convert_elements(
        &self,
        rows: &Selection<'_>,
        ty: &ColumnType,
        inputs: &mut dyn Iterator<Item = usize>,
        counts: &ValueCounts,
    ) -> Result<ColumnData> {
        match ty {
            ColumnType::Geo(Geo::Point) => {
                self.convert_elements(rows, &carrier(ty), inputs, counts)
            }
            ColumnType::Tuple(members) => {
                let elements = members
                    .iter()
                    .map(|member| self.convert_elements(rows, &member.ty, inputs, counts));
                Ok(ColumnData::Tuple(elements.collect::<Result<_>>()?))
            }
            _ => {
                let input =
                    inputs.next().ok_or_else(|| Error::internal("a tuple lacks an element"))?;
                Ok(self.convert_input(rows, input, ty, counts)?.data)
            }
        }
    }

    fn convert_input(
        &self,
        rows: &Selection<'_>,
        input: usize,
        ty: &ColumnType,
        counts: &ValueCounts,
    ) -> Result<Values> {
        if self.request.is_partial()
            && !rows.deletes
            && !self.identifies_change()
            && let Some(row) =
                self.omitted(rows, input).and_then(|omitted| omitted.set_indices().next())
        {
            let error =
                rows.failure(input, row, |_| format!("{}, which others have", rows.omission()));
            return Err(error.with_hint("--partial keeps only the columns that all records lack; load records with different keys one after another"));
        }
        let context = self.request.converter(input, &self.mapping.column).0;
        let attempt = |rows: &Selection<'_>, context: ValueContext<'_>| {
            self.attempt(rows, input, ty, context)
        };
        attempt(rows, ValueContext { counts: Some(counts), ..context }).map_err(|misfit| {
            let row = rows.only(misfit.row().unwrap_or(0));
            let fits = |context: ValueContext<'_>| attempt(&row, context).is_ok();
            let refuser = Refuser {
                request: &self.request,
                column: &self.mapping.column,
                input,
                is_key: self.is_in_partition_key || self.is_in_upsert_key,
                is_version: self.is_version,
            };
            hints::explain(&misfit, &refuser, rows, &fits)
        })
    }

    fn attempt(
        &self,
        rows: &Selection<'_>,
        input: usize,
        ty: &ColumnType,
        context: ValueContext<'_>,
    ) -> Result<Values, Misfit> {
        let (field, array) = rows.input(input);
        if self.changes_unit(field, input) {
            return Err(Misfit::Type("earlier batches have another unit".to_owned()));
        }
        let array = self.with_empty_text(rows, input, array, ty, context)?;
        let array = rows.chunk.unescaped(&array, ty)?;
        let (field, array, converter) =
            self.own_values(rows, field, array, ty, Converter(context))?;
        let nulls = || {
            Ok::<_, Misfit>(converter.decode(&array)?.logical_nulls().map(|valid| !valid.inner()))
        };
        if self.identifies_change()
            && let Some(row) = nulls()?.and_then(|nulls| nulls.set_indices().next())
        {
            return Err(Misfit::Null { row });
        }
        let defaulted = match self.mapping.takes_default {
            true if context.allowances.null_as_default && !ty.is_nullable() => nulls()?,
            true => self.omitted(rows, input),
            false => None,
        };
        let data = match &defaulted {
            Some(defaulted) => converter.convert_with_defaults(&field, &array, ty, defaulted)?,
            None => converter.convert(&field, &array, ty)?,
        };
        Ok(Values { data, defaulted })
    }

    /// The part of an input's `array` that this column gets, and the converter that reads it.
    fn own_values<'c>(
        &self,
        rows: &Selection<'_>,
        field: &Field,
        array: ArrayRef,
        ty: &ColumnType,
        converter: Converter<'c>,
    ) -> Result<(Field, ArrayRef, Converter<'c>), Misfit> {
        if let Supply::Member { name, members } = &self.mapping.supply {
            if converter.0.cells.is_none() {
                let (field, member) = convert::member_of(&array, name)?;
                return Ok((field, member, converter));
            }
            let cells = convert::strings(&converter.decode(&array)?)?;
            let (field, member) = convert::member_of_cells(&cells, members, name)?;
            return Ok((field, member, converter.for_plain_cells()));
        }
        // A variant tells `7` from `"7"`, so it gets JSON with its quotes.
        let is_json_cells =
            rows.chunk.syntax() == Some(Syntax::Json) && array.as_binary_view_opt().is_some();
        let json = if ty.is_variant() && is_json_cells {
            json_values(rows, field.name(), &array)
        } else if ty.is_variant() && field.extension_type_name() == Some("arrow.json") {
            let is_null =
                BooleanArray::from_unary(&convert::strings(&array)?, |value| value == b"null");
            arrow_select::nullif::nullif(&array, &is_null)?
        } else {
            return Ok((field.clone(), array, converter));
        };
        Ok((field.clone(), json, converter.for_plain_cells().with_quotes(Quotes::Kept)))
    }

    /// The rows that omit the key of the `input` column.
    fn omitted(&self, rows: &Selection<'_>, input: usize) -> Option<BooleanBuffer> {
        if self.request.columns[input].is_sparse { rows.omitted(input) } else { None }
    }

    /// In delimited text, a text column that holds no null takes an empty cell and `\N` as they are written.
    fn with_empty_text(
        &self,
        rows: &Selection<'_>,
        input: usize,
        array: &ArrayRef,
        ty: &ColumnType,
        context: ValueContext<'_>,
    ) -> Result<ArrayRef, Misfit> {
        let takes_empty = match ty {
            ColumnType::String | ColumnType::FixedString(_) => true,
            ColumnType::Enum { members, .. } => members.iter().any(|(label, _)| label.is_empty()),
            _ => false,
        };
        let null_as_default = context.allowances.null_as_default;
        // The failure leads to a survey, after which the column may be made nullable.
        let may_become_nullable = self.request.options.schema_evolution.alters()
            && self.request.columns[input].inferred.is_none()
            && !null_as_default;
        let is_delimited = rows.chunk.syntax() == Some(Syntax::Delimited);
        let Some(cells) = array.as_binary_view_opt().filter(|cells| cells.null_count() > 0) else {
            return Ok(array.clone());
        };
        if !is_delimited || !takes_empty || may_become_nullable {
            return Ok(array.clone());
        }

        let mut markers = 0;
        let is_text =
            BooleanBuffer::collect_bool(cells.len(), |row| match NullKind::of(cells, row) {
                _ if cells.is_valid(row) => true,
                NullKind::Absent => true,
                NullKind::Marker if !null_as_default => {
                    markers += 1;
                    true
                }
                _ => false,
            });
        if let Some(counts) = context.counts {
            counts.markers.update(|count| count + markers);
        }
        let nulls = Some(NullBuffer::new(is_text));
        Ok(Arc::new(BinaryViewArray::try_new(
            cells.views().clone(),
            cells.data_buffers().to_vec(),
            nulls,
        )?))
    }

    /// Whether a batch counts time in another unit than its stream declares, for a column that names
    /// none to convert it to.
    fn changes_unit(&self, field: &Field, input: usize) -> bool {
        let note = |field| Note::of(field, Nested::Json);
        let has_own_unit =
            matches!(self.plain.base(), ColumnType::Time | ColumnType::Time64 { .. });
        matches!(note(field), Some(Note::Time(_) | Note::Duration(_)))
            && self.mapping.column.note.is_none()
            && !has_own_unit
            && note(field) != note(&self.request.columns[input].field)
    }
}

/// The values of `key` as the JSON records have them, so that strings still have their quotes.
fn json_values(rows: &Selection<'_>, key: &str, cells: &ArrayRef) -> ArrayRef {
    let mut values = StringViewBuilder::with_capacity(cells.len());
    for row in 0..cells.len() {
        if cells.is_null(row) {
            values.append_null();
        } else {
            values.append_option(rows.json_value(row, key));
        }
    }
    Arc::new(values.finish())
}
