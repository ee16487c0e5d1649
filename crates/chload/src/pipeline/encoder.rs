//! From a chunk of the input to checked, encoded rows, grouped by partition.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::Buffer;
use arrow_schema::Field;
use chrono_tz::Tz;

use super::budget::MIB;
use super::grouping;
use super::places::Places;
use super::selection::Selection;
use crate::base::error::{Error, Result};
use crate::base::time::{DAY, Moment};
use crate::convert::{self, Misfit};
use crate::input::Chunk;
use crate::native::{ColumnData, EncodedRows, Layout};
use crate::options::Outside;
use crate::options::scope::{Resolved, RowTest};
use crate::plan::{ColumnMapping, Feed, Request, TablePlan};
use crate::schema::partition::KeyPart;
use crate::schema::types::{ColumnType, Nested, Note};
use crate::sql::{DELETES, ORDINAL, POSITION};

/// A dry run sends its rows in forms, and a server takes none of more than 1 GiB.
const MAX_DRY_RUN_GROUP: usize = 64 * MIB;

/// Groups of rows, each with a number that stands for its partition.
pub(super) type Encoded = Vec<(u64, EncodedRows)>;

pub(crate) struct Encoder {
    request: Arc<Request>,
    columns: Vec<TargetColumn>,
    /// The scope and the position of its column, where the client can apply it.
    scope: Option<(usize, RowTest)>,
    grouping: Grouping,
    /// Whether each row is sent with its [`ORDINAL`].
    is_numbered: bool,
    /// The rows of a feed also have their [`POSITION`] and [`DELETES`].
    feed: Option<Feed>,
    pub places: Places,
    /// A group of more bytes than this is encoded again, in slices.
    max_group: usize,
    pub layout: Arc<Layout>,
}

/// A column of the table that the input supplies.
struct TargetColumn {
    mapping: ColumnMapping,
    plain: ColumnType,
    /// Set for text that the partition key reads as a time: the zone of text without an offset.
    text_zone: Option<Tz>,
    /// Whether it is in the partition key or the upsert key.
    is_key: bool,
    /// Whether it is the version of a feed.
    is_version: bool,
    /// Every column is checked, but a dry run sends only some.
    is_sent: bool,
}

enum Grouping {
    /// All rows are one group.
    None,
    /// By the elements of the partition key, each with the position of its column.
    Partition(Vec<(usize, KeyPart)>),
    /// By a hash of the upsert key, so that all rows of one key are in one group.
    UpsertKey,
}

/// Why a chunk was not encoded.
enum Refusal {
    Value(Error),
    /// A row is outside the scope, which is no reason to reject it.
    Scope(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Value(error)
    }
}

impl Encoder {
    pub fn new(request: &Arc<Request>, plan: &TablePlan) -> Self {
        let table = &plan.table;
        let zone = request.rules.server_zone;
        let partition_columns = table.columns_in(&table.partition_key);
        let mut columns = Vec::new();
        for mapping in &plan.mappings {
            let name = &mapping.column.name;
            let in_partition_key = partition_columns.iter().any(|column| column.name == *name);
            let mut text_zone = None;
            if in_partition_key {
                text_zone = KeyPart::periods_of(table, name, zone).and_then(|part| part.text_zone);
            }
            columns.push(TargetColumn {
                mapping: mapping.clone(),
                plain: mapping.column.ty.plain(),
                text_zone,
                is_key: in_partition_key || request.mode.key().contains(name),
                is_version: plan
                    .feed
                    .as_ref()
                    .is_some_and(|feed| feed.version_sources.contains(name)),
                is_sent: true,
            });
        }

        let position =
            |name: &str| plan.mappings.iter().position(|mapping| mapping.column.name == name);
        let scope = match &plan.scope {
            Some(Resolved::Filter(filter)) => position(&filter.column).zip(filter.test.clone()),
            _ => None,
        };
        let elements = KeyPart::all(table, zone).unwrap_or_default().into_iter();
        let elements = elements.map(|part| Some((position(&part.column.name)?, part))).collect();
        let is_numbered = plan.numbers_rows;
        let grouping = match elements {
            // A numbered staging table has no partitions.
            Some(elements) if !is_numbered => Grouping::Partition(elements),
            _ => Grouping::None,
        };
        Self {
            request: request.clone(),
            layout: layout(&columns, is_numbered, plan.feed.is_some()),
            feed: plan.feed.clone(),
            places: Places::default(),
            columns,
            scope,
            grouping,
            is_numbered,
            max_group: usize::MAX,
        }
    }

    /// Still checks every column, but encodes only those that are `wanted`.
    pub fn for_dry_run(mut self, wanted: &BTreeSet<String>) -> Self {
        for column in &mut self.columns {
            column.is_sent = wanted.contains(&column.mapping.column.name);
        }
        // A block needs a column to have rows.
        self.is_numbered |= !self.columns.iter().any(|column| column.is_sent);
        self.layout = layout(&self.columns, self.is_numbered, self.feed.is_some());
        self.grouping =
            if self.request.mode.key().is_empty() { Grouping::None } else { Grouping::UpsertKey };
        self.max_group = MAX_DRY_RUN_GROUP;
        self
    }

    /// The rows of `chunk` that are in scope. `ordinal` numbers the chunk's first row.
    pub(super) fn encode(&self, chunk: &Chunk, ordinal: u64) -> Result<Encoded> {
        let encoded = match self.attempt(chunk, ordinal) {
            Ok(encoded) => encoded,
            Err(Refusal::Value(error) | Refusal::Scope(error)) => return Err(error),
        };
        let rows = chunk.batch.num_rows();
        if rows == 1 || encoded.iter().all(|(_, group)| group.bytes.len() <= self.max_group) {
            return Ok(encoded);
        }
        let bytes: usize = encoded.iter().map(|(_, group)| group.bytes.len()).sum();
        drop(encoded);
        let step = rows.div_ceil(2 * bytes.div_ceil(self.max_group));
        let mut encoded = Vec::new();
        for start in (0..rows).step_by(step) {
            let slice = chunk.slice(start, step.min(rows - start));
            encoded.extend(self.encode(&slice, ordinal + start as u64)?);
        }
        Ok(encoded)
    }

    /// Like [`Encoder::encode`], but a row that does not fit goes to `misfits`, with its position
    /// among the rows of its text. Such rows are found by halving, until there are more than `room`.
    /// It fails only for a row outside the scope.
    pub(super) fn isolate_bad_rows(
        &self,
        chunk: &Chunk,
        ordinal: u64,
        room: u64,
        encoded: &mut Encoded,
        misfits: &mut Vec<(usize, Error)>,
    ) -> Result<()> {
        let rows = chunk.batch.num_rows();
        if rows == 0 || misfits.len() as u64 > room {
            return Ok(());
        }
        match self.attempt(chunk, ordinal) {
            Ok(groups) => encoded.extend(groups),
            Err(Refusal::Scope(error)) => return Err(error),
            Err(Refusal::Value(error)) if rows == 1 => {
                misfits.push((chunk.rows_before as usize, error))
            }
            Err(Refusal::Value(_)) => {
                let half = rows / 2;
                self.isolate_bad_rows(&chunk.slice(0, half), ordinal, room, encoded, misfits)?;
                let rest = chunk.slice(half, rows - half);
                self.isolate_bad_rows(&rest, ordinal + half as u64, room, encoded, misfits)?;
            }
        }
        Ok(())
    }

    fn attempt(&self, chunk: &Chunk, ordinal: u64) -> Result<Encoded, Refusal> {
        if chunk.batch.num_rows() == 0 {
            return Ok(Vec::new());
        }
        let mut encoded = Vec::new();
        for rows in self.select(chunk)? {
            encoded.extend(self.encode_selection(&rows, ordinal)?);
        }
        if self.feed.is_some() {
            self.places.add(chunk, ordinal);
        }
        Ok(encoded)
    }

    /// The rows of `chunk` that are in the scope, with those that delete their keys set apart.
    fn select<'a>(&self, chunk: &'a Chunk) -> Result<Vec<Selection<'a>>, Refusal> {
        if let Some((position, test)) = &self.scope {
            return Ok(vec![self.in_scope(chunk, &self.columns[*position], test)?]);
        }
        if let Some(Feed { delete_mark: Some(column), .. }) = &self.feed
            && let Some(mark) = &self.request.options.delete_when
        {
            return Ok(Selection::split(chunk, *column, mark)?.into());
        }
        Ok(vec![Selection::all(chunk)])
    }

    fn encode_selection(&self, rows: &Selection<'_>, ordinal: u64) -> Result<Encoded> {
        let count = rows.len();
        if count == 0 {
            return Ok(Vec::new());
        }

        if let Some(Feed { lacking, .. }) = &self.feed
            && let Some(name) = lacking.first()
            && !rows.deletes
        {
            return Err(Error::data("the input lacks this column, and the row is no delete")
                .at(rows.chunk.locate(rows.in_chunk(0)))
                .in_column(name)
                .with_hint("--partial lets such columns keep their values"));
        }

        let mut sent = Vec::with_capacity(self.columns.len());
        let mut key_numbers = Vec::new();
        let mut upsert_key = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            // A delete needs only its key and its version.
            let is_needed = !rows.deletes || column.is_version || self.is_in_upsert_key(column);
            let data = if is_needed {
                self.convert(rows, column)?
            } else {
                ColumnData::blank(&column.plain, count)
            };
            let micros = match column.text_zone {
                Some(zone) if is_needed => Some(self.instants(rows, column, &data, zone)?),
                _ => None,
            };
            if let Grouping::Partition(elements) = &self.grouping {
                for (_, part) in elements.iter().filter(|(of_column, _)| *of_column == position) {
                    key_numbers.push(grouping::numbers(part, &data, micros.as_deref(), count));
                }
            }
            if column.is_sent {
                if self.is_in_upsert_key(column) {
                    upsert_key.push(sent.len());
                }
                sent.push(data);
            }
        }
        if let Grouping::UpsertKey = self.grouping {
            let key: Vec<_> = upsert_key.iter().map(|position| &sent[*position]).collect();
            key_numbers.push(grouping::key_groups(&key, count));
        }
        let in_chunk = (0..count).map(|row| rows.in_chunk(row));
        if self.is_numbered {
            sent.push(ColumnData::of_u64(in_chunk.clone().map(|row| ordinal + row as u64)));
        }
        if self.feed.is_some() {
            sent.push(ColumnData::of_u64(in_chunk.map(|row| rows.chunk.position(row))));
            let bytes = Buffer::from_vec(vec![u8::from(rows.deletes); count]);
            sent.push(ColumnData::Fixed { width: 1, bytes });
        }
        let (numbers, assignment) = grouping::assign(key_numbers, count);
        Ok(numbers.into_iter().zip(EncodedRows::scatter(&sent, &assignment)).collect())
    }

    fn is_in_upsert_key(&self, column: &TargetColumn) -> bool {
        self.request.mode.key().contains(&column.mapping.column.name)
    }

    /// Leaves out the rows outside the scope, before their other columns are looked at.
    fn in_scope<'a>(
        &self,
        chunk: &'a Chunk,
        column: &TargetColumn,
        test: &RowTest,
    ) -> Result<Selection<'a>, Refusal> {
        let rows = Selection::all(chunk);
        let data = self.convert(&rows, column)?;
        let numbers = match test.text_zone {
            Some(zone) => self.instants(&rows, column, &data, zone)?,
            None => data.numbers(grouping::is_signed(&column.plain)),
        };
        let is_inside = |row: usize| !data.is_null(row) && test.holds(numbers[row]);
        let Some(first_outside) = (0..numbers.len()).find(|row| !is_inside(*row)) else {
            return Ok(rows);
        };
        if self.request.options.outside == Outside::Error {
            let error = rows.failure(column.mapping.input, first_outside, |value| {
                format!("{value} is outside the scope")
            });
            let hint = "widen the scope, or leave such rows out with --outside skip";
            return Err(Refusal::Scope(error.with_hint(hint)));
        }
        Ok(Selection::of(chunk, is_inside)?)
    }

    fn convert(&self, rows: &Selection<'_>, column: &TargetColumn) -> Result<ColumnData> {
        let (field, array) = rows.input(column.mapping.input);
        self.try_convert(field, array, column).map_err(|misfit| self.explain(&misfit, rows, column))
    }

    fn try_convert(
        &self,
        field: &Field,
        array: &ArrayRef,
        column: &TargetColumn,
    ) -> Result<ColumnData, Misfit> {
        if self.changes_unit(field, &column.mapping) {
            return Err(Misfit::Type("earlier batches have another unit".to_owned()));
        }
        if (self.is_in_upsert_key(column) || column.is_version)
            && let Some(nulls) = array.logical_nulls()
            && let Some(row) = nulls.iter().position(|is_valid| !is_valid)
        {
            return Err(Misfit::Null { row });
        }
        let converter = self.request.converter(&column.mapping);
        let Some(member) = &column.mapping.member else {
            return converter.convert(field, array, &column.plain);
        };
        let (field, array) = convert::member_of(array, member)?;
        converter.convert(&field, &array, &column.plain)
    }

    /// The error for a `misfit`, with the option that would let the value in.
    fn explain(&self, misfit: &Misfit, rows: &Selection<'_>, column: &TargetColumn) -> Error {
        let ty = &column.mapping.column.ty;
        let (field, _) = rows.input(column.mapping.input);
        let error =
            rows.failure(column.mapping.input, misfit.row().unwrap_or(0), |value| match misfit {
                Misfit::Null { .. } if column.is_key => {
                    "the column is a key, and a key cannot be null".to_owned()
                }
                Misfit::Null { .. } if column.is_version => "a version cannot be null".to_owned(),
                _ => misfit.explain(value, field.data_type(), ty),
            });
        let policy_would_help = !self.request.options.schema_evolution.alters() && !column.is_key;
        let wider = self.request.columns[column.mapping.input].widens(ty.base());
        match (misfit, wider) {
            (Misfit::Null { .. }, _) if column.is_version => error,
            (Misfit::Null { .. }, _) if ty.nullable().is_none() => {
                error.with_hint("a String column holds nested values as JSON text, nulls included")
            }
            (Misfit::Null { .. }, _) if policy_would_help => {
                error.with_hint("--schema-evolution add makes the column nullable")
            }
            (Misfit::Value { .. }, Some(wider)) if policy_would_help => {
                error.with_hint(format!("--schema-evolution add widens the column to {wider}"))
            }
            _ => error,
        }
    }

    /// Whether a batch counts time in another unit than its stream declares, for a column that names
    /// none to convert it to.
    fn changes_unit(&self, field: &Field, mapping: &ColumnMapping) -> bool {
        let note = |field| Note::of(field, Nested::Json);
        matches!(note(field), Some(Note::Time(_) | Note::Duration(_)))
            && mapping.column.note.is_none()
            && note(field) != note(&self.request.columns[mapping.input].field)
    }

    /// Microseconds since 1970 for ISO text. The server would accept much more, and read `Jan 5` as
    /// a day of the current year.
    fn instants(
        &self,
        rows: &Selection<'_>,
        column: &TargetColumn,
        data: &ColumnData,
        zone: Tz,
    ) -> Result<Vec<i128>> {
        let calendar = self.request.rules.calendar;
        let days = i128::from(calendar.first_day)..=i128::from(calendar.last_day);
        let is_in_calendar =
            |micros: &i128| days.contains(&micros.div_euclid(i128::from(DAY) * 1_000_000));
        let instant = |row| {
            if data.is_null(row) {
                return Ok(0);
            }
            let moment = Moment::parse_value(data.bytes(row));
            let micros = moment.map(|moment| moment.boundary(zone).div_euclid(1000));
            micros.filter(is_in_calendar).ok_or_else(|| {
                rows.failure(column.mapping.input, row, |value| {
                    format!("{value} is not an ISO date or time, which the partition key needs")
                })
            })
        };
        (0..rows.len()).map(instant).collect()
    }
}

fn layout(columns: &[TargetColumn], is_numbered: bool, is_feed: bool) -> Arc<Layout> {
    let number = ColumnType::uint(64);
    let flag = ColumnType::uint(8);
    let sent = columns.iter().filter(|column| column.is_sent);
    let mut sent: Vec<_> =
        sent.map(|column| (column.mapping.column.name.as_str(), &column.plain)).collect();
    if is_numbered {
        sent.push((ORDINAL, &number));
    }
    if is_feed {
        sent.extend([(POSITION, &number), (DELETES, &flag)]);
    }
    Arc::new(Layout::new(sent))
}
