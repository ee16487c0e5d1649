//! The columns of a Parquet file, and a task for each of its row groups.

use std::sync::Arc;

use arrow_schema::{Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};

use parquet::basic::Encoding;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use super::pages::{Pages, damaged, decode};
use super::{int96, spark, stored, types};
use crate::base::error::{Error, Result};
use crate::convert::{InputColumn, Nulls, VARIANT};
use crate::input::chunk::{Chunk, Task, Tasks, chunk_rows};
use crate::input::file::InputFile;
use crate::input::format::arrow::bounded_slices;
use crate::input::format::pandas::{self, RangeIndex};
use crate::plan::FileSchema;

/// One Parquet file. Its footer is read again for each pass, since an input may have very many.
#[derive(Clone)]
pub(in crate::input) struct ParquetDecoder {
    pub file: InputFile,
    /// The unit in which its INT96 timestamps are read, if it has any.
    pub int96_unit: TimeUnit,
    /// The most bytes of a page.
    largest_page: usize,
    /// The bytes of the pages that one thread holds at once; 0 unless a row group is large.
    open_pages: usize,
    row_groups: usize,
}

/// What the footer of a file says about its rows.
pub(in crate::input) struct FooterSummary {
    pub columns: Vec<InputColumn>,
    pub rows: u64,
    pub index: Option<RangeIndex>,
}

impl FooterSummary {
    fn of(footer: &ArrowReaderMetadata, int96_unit: TimeUnit) -> Self {
        let metadata = footer.metadata();
        let fields = int96::with_unit(footer, int96_unit);

        let mut columns = Vec::new();
        for (field, nulls) in fields.iter().zip(stated_nulls(metadata, fields.len())) {
            columns.push(InputColumn::typed(field, nulls));
        }
        let stored = footer.parquet_schema().root_schema().get_fields();
        for (column, stored) in columns.iter_mut().zip(stored) {
            if types::has_variant(stored) {
                column.obstacle = Some(VARIANT.to_owned());
            }
        }
        let index = pandas::annotate(footer.schema(), &mut columns);
        let group_rows = metadata.row_groups().iter().map(|group| group.num_rows() as u64);
        let rows = group_rows.fold(0, u64::saturating_add);
        Self { columns, rows, index }
    }
}

/// What there is to know about a file whose pages are left to the server.
pub(in crate::input) fn read_only_footer(file: &InputFile) -> Result<(FooterSummary, FileSchema)> {
    let footer = read_footer(file, &Pages::open(file, usize::MAX)?)?;
    Ok((FooterSummary::of(&footer, TimeUnit::Nanosecond), stored::schema(file, &footer)?))
}

impl ParquetDecoder {
    /// Reads the footer. INT96 timestamps get the `preferred_unit` if that holds them exactly.
    pub fn open(
        file: InputFile,
        preferred_unit: TimeUnit,
        largest_page: usize,
    ) -> Result<(Self, FooterSummary)> {
        let pages = Pages::open(&file, largest_page)?;
        let footer = read_footer(&file, &pages)?;
        let metadata = footer.metadata();
        let open_pages = open_pages(&pages, metadata, largest_page);
        if open_pages > largest_page {
            return Err(Error::over_budget("one page of each column", largest_page)
                .with_hint("raise --memory, or write the file with smaller pages or row groups"));
        }
        let int96_unit = int96::exact_unit(&file, &pages, metadata, preferred_unit)?;
        Ok((
            Self {
                file,
                int96_unit,
                largest_page,
                open_pages,
                row_groups: metadata.num_row_groups(),
            },
            FooterSummary::of(&footer, int96_unit),
        ))
    }

    pub fn most_threads(&self) -> Option<usize> {
        self.largest_page.checked_div(self.open_pages)
    }

    pub fn tasks(&self) -> Result<Tasks<'static>> {
        if self.row_groups != 1 {
            return self.row_group_tasks();
        }
        // Tasks are made by one thread at a time, and opening a small file is much of its cost.
        let decoder = self.clone();
        let chunks = std::iter::once_with(move || decoder.row_group_tasks()?.next().transpose());
        let task = chunks.flat_map(|opened| match opened {
            Ok(task) => task.unwrap_or_else(|| Box::new(std::iter::empty())),
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        Ok(Box::new(std::iter::once(Ok(Box::new(task) as Task))))
    }

    fn row_group_tasks(&self) -> Result<Tasks<'static>> {
        let file = self.file.clone();
        let pages = Pages::open(&file, self.largest_page)?;
        let mut footer = read_footer(&file, &pages)?;
        let mut mending =
            Mending { declared: None, is_legacy: spark::is_legacy(footer.metadata()) };
        if let Some(schema) = decode(&file, || types::without_text(footer.metadata()))? {
            mending.declared = Some(footer.schema().fields().clone());
            let options = ArrowReaderOptions::new().with_parquet_schema(Arc::new(schema));
            footer = decode(&file, || ArrowReaderMetadata::load(&pages, options))?;
        }
        let footer = self.with_cheap_types(footer)?;
        let largest_row = self.largest_page;
        let mut rows_before = 0u64;
        let groups = 0..footer.metadata().num_row_groups();
        Ok(Box::new(groups.map(move |index| {
            let group = RowGroupChunks::open(&file, &pages, &footer, index, rows_before)?;
            rows_before = group.end;
            let mending = mending.clone();
            let chunks = group.map(move |chunk| mending.apply(chunk?));
            Ok(Box::new(chunks.flat_map(move |chunk| in_bounded_slices(chunk, largest_row)))
                as Task)
        })))
    }

    /// Asks the decoder for the types that are cheapest to make and to send. If it refuses them, it
    /// is asked for the declared ones.
    fn with_cheap_types(&self, footer: ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
        let with_fields = |fields: Fields| {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            decode(&self.file, || ArrowReaderMetadata::try_new(footer.metadata().clone(), options))
        };
        let declared = int96::with_unit(&footer, self.int96_unit);
        let stored = footer.parquet_schema().root_schema().get_fields();
        let cheap =
            declared.iter().zip(stored).map(|(field, stored)| types::cheap_field(field, stored));
        match with_fields(cheap.collect()) {
            Ok(cheap) => Ok(cheap),
            Err(_) if &declared == footer.schema().fields() => Ok(footer),
            Err(_) => with_fields(declared),
        }
    }
}

fn read_footer(file: &InputFile, pages: &Pages) -> Result<ArrowReaderMetadata> {
    decode(file, || ArrowReaderMetadata::load(pages, ArrowReaderOptions::new()))
}

/// [`Pages::open_size`] of the largest row group. It costs a read for each page, so a group that takes
/// less than half of `room` is not measured.
fn open_pages(pages: &Pages, metadata: &ParquetMetaData, room: usize) -> usize {
    let size = |group: &&RowGroupMetaData| {
        group
            .columns()
            .iter()
            .map(|chunk| chunk.uncompressed_size().max(0) as usize)
            .fold(0, usize::saturating_add)
    };
    let largest =
        metadata.row_groups().iter().max_by_key(size).filter(|group| size(group) > room / 2);
    largest.map_or(0, |group| pages.open_size(group.columns()) as usize)
}

/// What the statistics say about the nulls of each top-level column.
fn stated_nulls(metadata: &ParquetMetaData, columns: usize) -> Vec<Nulls> {
    let schema = metadata.file_metadata().schema_descr();
    let mut found = vec![Nulls::Absent; columns];
    for group in metadata.row_groups().iter().filter(|group| group.num_rows() > 0) {
        for (leaf, chunk) in (0..schema.num_columns()).zip(group.columns()) {
            let is_flat = schema.get_column_root(leaf).is_primitive();
            let null_count = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
            let nulls = match null_count {
                Some(0) => Nulls::Absent,
                Some(_) if is_flat => Nulls::Present,
                // A nested leaf also counts empty lists and null items.
                Some(_) => Nulls::Unknown,
                None => Nulls::Unstated,
            };
            if let Some(so_far) = found.get_mut(schema.get_column_root_idx(leaf)) {
                *so_far = nulls.max(*so_far);
            }
        }
    }
    found
}

/// What is put right in the rows of a file, for the program that wrote it.
#[derive(Clone)]
struct Mending {
    /// The file's own fields, if its text is decoded as bytes.
    declared: Option<Fields>,
    /// Whether it has Spark's old calendar.
    is_legacy: bool,
}

impl Mending {
    fn apply(&self, mut chunk: Chunk) -> Result<Chunk> {
        if let Some(declared) = &self.declared {
            chunk.batch = types::with_text(chunk.batch, declared).map_err(Error::internal)?;
        }
        if self.is_legacy {
            let file = chunk.file.as_deref().unwrap_or_default();
            chunk.batch = spark::rebased(chunk.batch).map_err(|error| error.in_file(file))?;
        }
        Ok(chunk)
    }
}

/// A file's sizes do not tell how often its dictionaries repeat a long string.
fn in_bounded_slices(chunk: Result<Chunk>, largest_row: usize) -> Vec<Result<Chunk>> {
    match chunk {
        Ok(chunk) => bounded_slices(chunk, largest_row),
        Err(error) => vec![Err(error)],
    }
}

/// The chunks of one row group.
struct RowGroupChunks {
    file: InputFile,
    reader: ParquetRecordBatchReader,
    /// The position in the file of the next row, and of the first row after the group.
    next_row: u64,
    end: u64,
}

impl RowGroupChunks {
    fn open(
        file: &InputFile,
        pages: &Pages,
        footer: &ArrowReaderMetadata,
        index: usize,
        rows_before: u64,
    ) -> Result<Self> {
        let group = footer.metadata().row_group(index);
        let rows = group.num_rows().max(0) as usize;
        let batch_size = even_batch_size(group, rows);
        let reader = decode(file, || {
            ParquetRecordBatchReaderBuilder::new_with_metadata(
                pages.of_chunks(group.columns()),
                footer.clone(),
            )
            .with_row_groups(vec![index])
            .with_batch_size(batch_size)
            .build()
        })?;
        let end = rows_before.saturating_add(rows as u64);
        Ok(Self { file: file.clone(), reader, next_row: rows_before, end })
    }

    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let Some(batch) = decode(&self.file, || self.reader.next().transpose())? else {
            if self.next_row != self.end {
                return Err(damaged(&self.file, "a row group has not the rows it declares"));
            }
            return Ok(None);
        };
        let rows_before = self.next_row;
        self.next_row = rows_before.saturating_add(batch.num_rows() as u64);
        Ok(Some(Chunk {
            batch,
            file: Some(self.file.name.clone()),
            rows_before,
            origin: None,
            selected: None,
        }))
    }
}

impl Iterator for RowGroupChunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_chunk().transpose()
    }
}

/// A size of batch that cuts a group of `rows` rows evenly, so that the last batch is not tiny.
fn even_batch_size(group: &RowGroupMetaData, rows: usize) -> usize {
    let mut decoded_bytes = 0usize;
    for column in group.columns() {
        let values = rows.max(column.num_values().max(0) as usize);
        let width = column.column_descr().type_length().max(8) as usize;
        let strings = column.unencoded_byte_array_data_bytes().unwrap_or(0);
        let stated = strings.max(column.uncompressed_size()).max(0) as usize;
        decoded_bytes = decoded_bytes.saturating_add(stated.max(values.saturating_mul(width)));
    }
    let batches = rows.div_ceil(chunk_rows(decoded_bytes, rows)).max(1);
    let size = rows.div_ceil(batches).max(1);
    // Such strings are stored without the start that they share, and some writers count only what is stored.
    let hides_size = |column: &ColumnChunkMetaData| {
        column.unencoded_byte_array_data_bytes() <= Some(column.uncompressed_size())
            && column.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY)
    };
    if group.columns().iter().any(hides_size) { size.min(1024) } else { size }
}
