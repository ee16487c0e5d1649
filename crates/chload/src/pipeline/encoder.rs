//! From a chunk of the input to checked, encoded rows, grouped by partition.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono_tz::Tz;

use super::budget::MIB;
use super::grouping;
use super::places::Places;
use super::selection::Selection;
use super::target_column::{TargetColumn, Values};
use crate::base::error::{Error, Result};
use crate::base::time::{DAY, Moment};
use crate::convert::ValueCounts;
use crate::input::Chunk;
use crate::native::{ColumnData, EncodedRows};
use crate::options::Outside;
use crate::options::scope::{Resolved, RowTest};
use crate::plan::{Feed, Request, TablePlan};
use crate::schema::partition::KeyPart;
use crate::schema::types::ColumnType;
use crate::sql::{DELETES, ORDINAL, POSITION, SentRows};

/// A dry run sends its rows in forms, and a server takes none of more than 1 GiB.
const MAX_DRY_RUN_GROUP: usize = 64 * MIB;

/// Groups of rows, each with a number that stands for its partition.
pub(super) type Encoded = Vec<(u64, EncodedRows)>;

/// A chunk of text, with its bad rows set apart.
#[derive(Default)]
pub(super) struct Isolated {
    pub encoded: Encoded,
    /// Each with its position among the rows of its text.
    pub misfits: Vec<(usize, Error)>,
    pub counts: ValueCounts,
}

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
    pub sent: SentRows,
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
            let is_in_partition_key =
                partition_columns.iter().any(|column| column.name == mapping.column.name);
            columns.push(TargetColumn::new(request, plan, mapping, is_in_partition_key));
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
            sent: sent_rows(plan, &columns, is_numbered),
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
    pub fn for_dry_run(mut self, wanted: &BTreeSet<String>, plan: &TablePlan) -> Self {
        let is_wanted = |column: &TargetColumn| wanted.contains(&column.mapping.column.name);
        // A default may read any other column.
        let needs_all =
            self.columns.iter().any(|column| is_wanted(column) && column.mapping.takes_default);
        for column in &mut self.columns {
            column.is_sent = needs_all || is_wanted(column);
        }
        // A block needs a column to have rows.
        self.is_numbered |= !self.columns.iter().any(|column| column.is_sent);
        self.sent = sent_rows(plan, &self.columns, self.is_numbered);
        self.grouping =
            if self.request.mode.key().is_empty() { Grouping::None } else { Grouping::UpsertKey };
        self.max_group = MAX_DRY_RUN_GROUP;
        self
    }

    /// The rows of `chunk` that are in scope. `ordinal` numbers the chunk's first row.
    pub(super) fn encode(
        &self,
        chunk: &Chunk,
        ordinal: u64,
        counts: &ValueCounts,
    ) -> Result<Encoded> {
        let (encoded, counted) = match self.attempt(chunk, ordinal) {
            Ok(attempt) => attempt,
            Err(Refusal::Value(error) | Refusal::Scope(error)) => return Err(error),
        };
        let rows = chunk.batch.num_rows();
        if rows == 1 || encoded.iter().all(|(_, group)| group.bytes.len() <= self.max_group) {
            counts.add(&counted);
            return Ok(encoded);
        }
        let bytes: usize = encoded.iter().map(|(_, group)| group.bytes.len()).sum();
        drop(encoded);
        let step = rows.div_ceil(2 * bytes.div_ceil(self.max_group));
        let mut encoded = Vec::new();
        for start in (0..rows).step_by(step) {
            let slice = chunk.slice(start, step.min(rows - start));
            encoded.extend(self.encode(&slice, ordinal + start as u64, counts)?);
        }
        Ok(encoded)
    }

    /// Like [`Encoder::encode`], but a row that does not fit is set apart.
    /// Such rows are found by halving, until there are more than `room`.
    /// It fails only for a row outside the scope.
    pub(super) fn isolate_bad_rows(
        &self,
        chunk: &Chunk,
        ordinal: u64,
        room: u64,
        found: &mut Isolated,
    ) -> Result<()> {
        let rows = chunk.batch.num_rows();
        if rows == 0 || found.misfits.len() as u64 > room {
            return Ok(());
        }
        match self.attempt(chunk, ordinal) {
            Ok((groups, counts)) => {
                found.encoded.extend(groups);
                found.counts.add(&counts);
            }
            Err(Refusal::Scope(error)) => return Err(error),
            Err(Refusal::Value(error)) if rows == 1 => {
                found.misfits.push((chunk.rows_before as usize, error))
            }
            Err(Refusal::Value(_)) => {
                let half = rows / 2;
                self.isolate_bad_rows(&chunk.slice(0, half), ordinal, room, found)?;
                let rest = chunk.slice(half, rows - half);
                self.isolate_bad_rows(&rest, ordinal + half as u64, room, found)?;
            }
        }
        Ok(())
    }

    fn attempt(&self, chunk: &Chunk, ordinal: u64) -> Result<(Encoded, ValueCounts), Refusal> {
        let counts = ValueCounts::default();
        if chunk.batch.num_rows() == 0 {
            return Ok((Vec::new(), counts));
        }
        let mut encoded = Vec::new();
        for rows in self.select(chunk)? {
            encoded.extend(self.encode_selection(&rows, ordinal, &counts)?);
        }
        if self.feed.is_some() {
            self.places.add(chunk, ordinal);
        }
        Ok((encoded, counts))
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

    fn encode_selection(
        &self,
        rows: &Selection<'_>,
        ordinal: u64,
        counts: &ValueCounts,
    ) -> Result<Encoded> {
        let count = rows.len();
        if count == 0 {
            return Ok(Vec::new());
        }

        if let Some(Feed { lacking, .. }) = &self.feed
            && let Some(name) = lacking.first()
            && !rows.deletes
        {
            let hint = match self.request.commits {
                Some(_) => "give the column a DEFAULT, or drop it",
                None => "--partial lets such columns keep their values",
            };
            return Err(Error::data("the input lacks this column, and the row is no delete")
                .at(rows.chunk.locate(rows.in_chunk(0)))
                .in_column(name)
                .with_hint(hint));
        }

        if rows.deletes {
            counts.deletes.update(|deletes| deletes + count as u64);
        }
        let mut sent = Vec::with_capacity(self.columns.len());
        let mut key_numbers = Vec::new();
        let mut upsert_key = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            // A delete needs only its key and its version.
            let is_needed = !rows.deletes || column.identifies_change();
            let values = if is_needed {
                column.convert(rows, counts)?
            } else {
                Values::given(ColumnData::blank(&column.plain, count))
            };
            let micros = match column.text_zone {
                Some(zone) if is_needed => Some(self.instants(rows, column, &values, zone)?),
                _ => None,
            };
            if let Grouping::Partition(elements) = &self.grouping {
                for (_, part) in elements.iter().filter(|(of_column, _)| *of_column == position) {
                    key_numbers.push(grouping::numbers(
                        part,
                        &values.data,
                        micros.as_deref(),
                        count,
                    ));
                }
            }
            if column.is_sent {
                if column.is_in_upsert_key {
                    upsert_key.push(sent.len());
                }
                sent.push(values.data.clone());
                if column.mapping.takes_default {
                    sent.push(ColumnData::of_flags((0..count).map(|row| values.is_defaulted(row))));
                }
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
            sent.push(ColumnData::of_flags(std::iter::repeat_n(rows.deletes, count)));
        }
        let (numbers, assignment) = grouping::assign(key_numbers, count);
        Ok(numbers.into_iter().zip(EncodedRows::scatter(&sent, &assignment)).collect())
    }

    /// Leaves out the rows outside the scope, before their other columns are looked at.
    fn in_scope<'a>(
        &self,
        chunk: &'a Chunk,
        column: &TargetColumn,
        test: &RowTest,
    ) -> Result<Selection<'a>, Refusal> {
        let rows = Selection::all(chunk);
        let values = column.convert(&rows, &ValueCounts::default())?;
        let data = &values.data;
        let numbers = match test.text_zone {
            Some(zone) => self.instants(&rows, column, &values, zone)?,
            None => data.numbers(column.plain.is_signed()),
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

    /// Microseconds since 1970 for ISO text. The server would accept much more, and read `Jan 5` as
    /// a day of the current year.
    fn instants(
        &self,
        rows: &Selection<'_>,
        column: &TargetColumn,
        values: &Values,
        zone: Tz,
    ) -> Result<Vec<i128>> {
        let calendar = self.request.rules.calendar;
        let days = i128::from(calendar.first_day)..=i128::from(calendar.last_day);
        let is_in_calendar =
            |micros: &i128| days.contains(&micros.div_euclid(i128::from(DAY) * 1_000_000));
        let instant = |row| {
            if values.data.is_null(row) || values.is_defaulted(row) {
                return Ok(0);
            }
            let moment = Moment::parse_value(values.data.bytes(row));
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

fn sent_rows(plan: &TablePlan, columns: &[TargetColumn], is_numbered: bool) -> SentRows {
    let sent: Vec<_> =
        columns.iter().filter(|column| column.is_sent).map(TargetColumn::as_sent).collect();
    let mut more = Vec::new();
    if is_numbered {
        more.push((ORDINAL, ColumnType::uint(64)));
    }
    if plan.feed.is_some() {
        more.extend([(POSITION, ColumnType::uint(64)), (DELETES, ColumnType::uint(8))]);
    }
    SentRows::new(&plan.table, &sent, &more)
}
