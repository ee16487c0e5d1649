//! From a chunk of the input to checked, encoded pieces, one per partition.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field};
use chrono_tz::Tz;

use super::grouping;
use crate::base::error::{Error, Result};
use crate::base::time::{DAY, Moment};
use crate::convert::render;
use crate::convert::{self, Misfit};
use crate::input::Chunk;
use crate::native::{ColumnData, EncodedRows, Layout};
use crate::options::scope::{Resolved, RowTest};
use crate::options::{Duplicates, Mode, Outside};
use crate::plan::{ColumnMapping, Request, TablePlan};
use crate::schema::partition::KeyPart;
use crate::schema::types::{ColumnType, Nested, Note};
use crate::sql::define::ORDINAL;

pub(crate) struct Encoder {
    request: Arc<Request>,
    columns: Vec<Bound>,
    /// The scope, and the column that it is on, where the client can apply it.
    test: Option<(usize, RowTest)>,
    /// The partition key's elements and their columns; empty if the client cannot compute it.
    key: Vec<(usize, KeyPart)>,
    /// The columns that are sent.
    sent: Vec<usize>,
    numbered: bool,
    /// Whether the rows are only checked, for a dry run.
    pub is_dry: bool,
    pub layout: Arc<Layout>,
}

struct Bound {
    mapping: ColumnMapping,
    plain: ColumnType,
    /// Set for text that the partition key reads as a time: the zone of text without an offset.
    text_zone: Option<Tz>,
    is_key: bool,
}

impl Encoder {
    pub fn new(request: &Arc<Request>, plan: &TablePlan) -> Self {
        let (table, zone) = (&plan.table, request.rules.server_zone);
        let position = |name: &str| plan.mappings.iter().position(|b| b.column.name == name);
        let keyed: Vec<_> =
            table.columns_in(&table.partition_key).iter().map(|c| c.name.clone()).collect();
        let bound = |mapping: &ColumnMapping| {
            let name = &mapping.column.name;
            let in_partition_key = keyed.contains(name);
            let periods = in_partition_key.then(|| KeyPart::periods_of(table, name, zone));
            Bound {
                plain: mapping.column.ty.plain(),
                text_zone: periods.flatten().and_then(|part| part.text_zone),
                is_key: in_partition_key || request.mode.key().contains(name),
                mapping: mapping.clone(),
            }
        };
        let test = match &plan.scope {
            Some(Resolved::Filter(filter)) => position(&filter.column).zip(filter.test.clone()),
            _ => None,
        };
        let key = KeyPart::all(table, zone).unwrap_or_default().into_iter();
        let key = key.map(|part| Some((position(&part.column.name)?, part)));
        let encoder = Self {
            request: request.clone(),
            columns: plan.mappings.iter().map(bound).collect(),
            test,
            key: key.collect::<Option<_>>().unwrap_or_default(),
            sent: Vec::new(),
            numbered: matches!(request.mode, Mode::Upsert { duplicates: Duplicates::Last, .. }),
            is_dry: false,
            layout: Arc::new(Layout::new([])),
        };
        encoder.sending(|_| true)
    }

    /// For a dry run: still checks every column, but encodes only those that are `wanted`.
    pub fn only(mut self, wanted: impl Fn(&str) -> bool) -> Self {
        (self.numbered, self.key, self.is_dry) = (false, Vec::new(), true);
        self.sending(wanted)
    }

    fn sending(mut self, wanted: impl Fn(&str) -> bool) -> Self {
        let name = |at: usize| self.columns[at].mapping.column.name.as_str();
        // A block needs a column to have rows.
        self.sent = (0..self.columns.len()).filter(|at| wanted(name(*at))).collect();
        self.sent.extend(self.sent.is_empty().then_some(0));
        let ordinal = ColumnType::uint(64);
        let columns = self.sent.iter().map(|at| (name(*at), &self.columns[*at].plain));
        self.layout =
            Arc::new(Layout::new(columns.chain(self.numbered.then_some((ORDINAL, &ordinal)))));
        if self.numbered {
            self.key.clear();
        }
        self
    }

    /// The rows of `chunk` that are in scope, each piece with a number that stands for its
    /// partition. `ordinal` numbers the chunk's first row.
    pub fn encode(&self, chunk: &Chunk, ordinal: u64) -> Result<Vec<(u64, EncodedRows)>> {
        self.attempt(chunk, ordinal).map_err(|(Fault::Value(error) | Fault::Scope(error))| error)
    }

    /// Like [`Encoder::encode`], but a row that does not fit goes to `misfits`, with its place among
    /// the rows of its text. Such rows are found by halving, until there are more than `room`.
    pub fn sift(
        &self,
        chunk: &Chunk,
        ordinal: u64,
        room: u64,
        pieces: &mut Vec<(u64, EncodedRows)>,
        misfits: &mut Vec<(usize, Error)>,
    ) -> Result<()> {
        let (rows, half) = (chunk.batch.num_rows(), chunk.batch.num_rows() / 2);
        if rows == 0 || misfits.len() as u64 > room {
            return Ok(());
        }
        match self.attempt(chunk, ordinal) {
            Ok(encoded) => pieces.extend(encoded),
            Err(Fault::Scope(error)) => return Err(error),
            Err(Fault::Value(error)) if rows == 1 => {
                misfits.push((chunk.rows_before as usize, error))
            }
            Err(Fault::Value(_)) => {
                self.sift(&chunk.slice(0, half), ordinal, room, pieces, misfits)?;
                let rest = chunk.slice(half, rows - half);
                self.sift(&rest, ordinal + half as u64, room, pieces, misfits)?;
            }
        }
        Ok(())
    }

    fn attempt(&self, chunk: &Chunk, ordinal: u64) -> Result<Vec<(u64, EncodedRows)>, Fault> {
        let mut rows = Selection { chunk, batch: chunk.batch.clone(), kept: None };
        if let Some((at, test)) = &self.test {
            self.narrow(&mut rows, &self.columns[*at], test)?;
        }
        let count = rows.batch.num_rows();
        if count == 0 {
            return Ok(Vec::new());
        }
        let mut columns = Vec::with_capacity(self.columns.len());
        let mut parts = Vec::new();
        for (at, bound) in self.columns.iter().enumerate() {
            let column = self.convert(&rows, bound)?;
            let micros = bound
                .text_zone
                .map(|zone| self.instants(&rows, bound, &column, zone))
                .transpose()?;
            for (_, part) in self.key.iter().filter(|(own, _)| *own == at) {
                parts.push(grouping::numbers(part, &column, micros.as_deref(), count));
            }
            if self.sent.binary_search(&at).is_ok() {
                columns.push(column);
            }
        }
        if self.numbered {
            let bytes = Buffer::from_vec((ordinal..ordinal + count as u64).collect());
            columns.push(ColumnData::Fixed { width: 8, bytes });
        }
        let (keys, deal) = grouping::deal(parts, count);
        Ok(keys.into_iter().zip(EncodedRows::scatter(&columns, &deal)).collect())
    }

    /// Leaves out the rows outside the scope, before their other columns are looked at.
    fn narrow(&self, rows: &mut Selection<'_>, bound: &Bound, test: &RowTest) -> Result<(), Fault> {
        let column = self.convert(rows, bound)?;
        let numbers = match test.text_zone {
            Some(zone) => self.instants(rows, bound, &column, zone)?,
            None => column.numbers(grouping::is_signed(&bound.plain)),
        };
        let inside = |row: &usize| !column.is_null(*row) && test.holds(numbers[*row]);
        let Some(stray) = (0..numbers.len()).find(|row| !inside(row)) else {
            return Ok(());
        };
        if self.request.options.outside == Outside::Error {
            let error =
                self.failure(rows, bound, stray, |value| format!("{value} is outside the scope"));
            let hint = "widen the scope, or leave such rows out with --outside skip";
            return Err(Fault::Scope(error.with_hint(hint)));
        }
        let kept =
            UInt32Array::from_iter_values((0..numbers.len()).filter(inside).map(|row| row as u32));
        let taken = arrow_select::take::take_record_batch(&rows.batch, &kept);
        rows.batch =
            taken.map_err(|cause| Error::input(format!("cannot filter the input: {cause}")))?;
        rows.kept = Some(kept);
        Ok(())
    }

    fn convert(&self, rows: &Selection<'_>, bound: &Bound) -> Result<ColumnData> {
        let ColumnMapping { input, member, column } = &bound.mapping;
        let (field, array) = self.input(rows, bound);
        let converter = self.request.converter(&bound.mapping);
        let in_upsert_key = self.request.mode.key().contains(&column.name);
        let null = array
            .logical_nulls()
            .filter(|_| in_upsert_key)
            .and_then(|n| n.iter().position(|valid| !valid));
        let converted = match (null, member) {
            _ if self.changes_unit(&field, &bound.mapping) => {
                Err(Misfit::Type("earlier batches have another unit".to_owned()))
            }
            (Some(row), _) => Err(Misfit::Null { row }),
            (None, Some(member)) => convert::member_of(array, member)
                .and_then(|(field, array)| converter.convert(&field, &array, &bound.plain)),
            (None, None) => converter.convert(&field, array, &bound.plain),
        };
        converted.map_err(|misfit| {
            let explain = |value: &str| match misfit {
                Misfit::Null { .. } if bound.is_key => {
                    "the column is a key, and a key cannot be null".to_owned()
                }
                _ => misfit.explain(value, field.data_type(), &column.ty),
            };
            let error = self.failure(rows, bound, misfit.row().unwrap_or(0), explain);
            let may_alter = !self.request.options.schema_evolution.alters() && !bound.is_key;
            let wider = self.request.columns[*input].widens(column.ty.base()).filter(|_| may_alter);
            match (&misfit, wider) {
                (Misfit::Null { .. }, _) if column.ty.nullable().is_none() => error
                    .with_hint("a String column holds nested values as JSON text, nulls included"),
                (Misfit::Null { .. }, _) if may_alter => {
                    error.with_hint("--schema-evolution add makes the column nullable")
                }
                (Misfit::Value { .. }, Some(wider)) => {
                    error.with_hint(format!("--schema-evolution add widens the column to {wider}"))
                }
                _ => error,
            }
        })
    }

    /// Whether a batch counts time in another unit than its stream declares, for a column that names
    /// none to convert it to.
    fn changes_unit(
        &self,
        field: &Field,
        ColumnMapping { input, column, .. }: &ColumnMapping,
    ) -> bool {
        let note = |field| Note::of(field, Nested::Json);
        matches!(note(field), Some(Note::Time(_) | Note::Duration(_)))
            && column.note.is_none()
            && note(field) != note(&self.request.columns[*input].field)
    }

    /// Microseconds since 1970 for ISO text. The server would accept much more, and read `Jan 5` as
    /// a day of the current year.
    fn instants(
        &self,
        rows: &Selection<'_>,
        bound: &Bound,
        column: &ColumnData,
        zone: Tz,
    ) -> Result<Vec<i128>> {
        let calendar = self.request.rules.calendar;
        let days = i128::from(calendar.first_day)..=i128::from(calendar.last_day);
        let instant = |row| match column.is_null(row) {
            true => Ok(0),
            false => Moment::parse_value(column.bytes(row))
                .map(|moment| moment.boundary(zone).div_euclid(1000))
                .filter(|micros| days.contains(&micros.div_euclid(i128::from(DAY) * 1_000_000)))
                .ok_or_else(|| {
                    self.failure(rows, bound, row, |value| {
                        format!("{value} is not an ISO date or time, which the partition key needs")
                    })
                }),
        };
        (0..rows.batch.num_rows()).map(instant).collect()
    }

    /// An input column's array, and a field that describes it in the form that it was decoded in.
    fn input<'a>(&self, rows: &'a Selection<'_>, bound: &Bound) -> (Field, &'a ArrayRef) {
        let at = bound.mapping.input;
        (rows.batch.schema_ref().field(at).clone(), rows.batch.column(at))
    }

    fn failure(
        &self,
        rows: &Selection<'_>,
        bound: &Bound,
        row: usize,
        explain: impl FnOnce(&str) -> String,
    ) -> Error {
        let (field, array) = self.input(rows, bound);
        let cell = array.slice(row, 1);
        let text =
            rows.chunk.text.as_ref().and_then(|_| arrow_cast::cast(&cell, &DataType::Utf8).ok());
        let value = render::describe(&field, &text.unwrap_or(cell), 0);
        let mut location =
            rows.chunk.locate(rows.kept.as_ref().map_or(row, |kept| kept.value(row) as usize));
        let error = Error::data(explain(&value));
        (location.column, location.value) = (Some(field.name().clone()), Some(value));
        error.at(location)
    }
}

/// Why a chunk was not encoded.
enum Fault {
    Value(Error),
    /// A row is outside the scope, which is no reason to reject it.
    Scope(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Value(error)
    }
}

/// The rows of a chunk that are still in play.
struct Selection<'a> {
    chunk: &'a Chunk,
    batch: RecordBatch,
    /// Their places in the chunk, if some were left out.
    kept: Option<UInt32Array>,
}
