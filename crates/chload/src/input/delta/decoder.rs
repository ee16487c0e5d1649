//! The columns of a Delta table, and a task for each row group of its files.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use delta_kernel::schema::{DataType as DeltaType, PrimitiveType};

use super::log::Log;
use super::mapping::Mapping;
use super::part::Part;
use super::table::{DeltaRows, DeltaTable};
use crate::base::error::{Error, Result, counted};
use crate::convert::{InputColumn, Nulls};
use crate::input::chunk::{Chunk, Task, Tasks};
use crate::input::file::InputFile;
use crate::input::folders::{Pruning, Unpruned};
use crate::input::format::parquet::ParquetDecoder;
use crate::input::workers::Workers;
use crate::options::DeleteWhen;
use crate::schema::types::Nested;

/// The column of a change feed's file that says what became of each row.
const CHANGE_TYPE: &str = "_change_type";

pub(in crate::input) struct DeltaDecoder {
    log: Arc<Log>,
    mapping: Arc<Mapping>,
    /// That of the table, and for changes a last column that marks the rows which leave it.
    schema: SchemaRef,
    parts: Vec<(Part, ParquetDecoder)>,
}

/// What the log of a table says about its rows.
pub(in crate::input) struct LogSummary {
    pub columns: Vec<InputColumn>,
    pub rows: Option<u64>,
    pub note: String,
    pub warning: Option<String>,
}

impl DeltaDecoder {
    /// Reads the log, and the footer of each file that `pruning` leaves.
    pub fn open(
        table: &DeltaTable,
        pruning: Option<&Pruning>,
        workers: &Workers,
    ) -> Result<(Self, LogSummary)> {
        let (mut parts, warning) = table.parts()?;
        let mapping = Mapping::of(&table.snapshot)?;
        if let Some(pruning) = pruning {
            prune(&mut parts, &mapping, pruning);
        }

        let mut opened = Vec::new();
        let mut rows = Some(0u64);
        for part in parts {
            if workers.monitor.is_cancelled() {
                return Err(Error::cancelled());
            }
            let file = table
                .log
                .file(&part.uri)?
                .ok_or_else(|| table.lacks(&format!("its file {}", part.uri)))?;
            let parquet =
                ParquetDecoder::open(file.clone(), TimeUnit::Microsecond, workers.largest_piece());
            let (parquet, footer) = parquet.map_err(|error| true_cause(&file, error))?;
            let is_whole =
                part.except.is_none() && part.only.is_none() && part.change_types.is_none();
            rows = if is_whole { rows.map(|rows| rows.saturating_add(footer.rows)) } else { None };
            opened.push((part, parquet));
        }

        let mut columns = mapping.columns.clone();
        if let DeltaRows::Changes { .. } = table.rows {
            let mark = Field::new(DeleteWhen::of_commits().column, DataType::Boolean, false);
            columns.push(InputColumn::typed(&Arc::new(mark), Nulls::Absent));
        }
        let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
        let note = note(table, opened.len());
        let decoder = Self {
            log: table.log.clone(),
            mapping: Arc::new(mapping),
            schema: Arc::new(Schema::new(fields)),
            parts: opened,
        };
        Ok((decoder, LogSummary { columns, rows, note, warning }))
    }

    pub fn files(&self) -> Vec<&InputFile> {
        self.parts.iter().map(|(_, parquet)| &parquet.file).collect()
    }

    pub fn most_threads(&self) -> Option<usize> {
        self.parts.iter().filter_map(|(_, parquet)| parquet.most_threads()).min()
    }

    pub fn tasks(&self) -> Tasks<'_> {
        Box::new(self.parts.iter().flat_map(|(part, parquet)| {
            let tasks =
                self.tasks_of(part, parquet).map_err(|error| true_cause(&parquet.file, error));
            tasks.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        }))
    }

    fn tasks_of(&self, part: &Part, parquet: &ParquetDecoder) -> Result<Tasks<'static>> {
        let reader = Arc::new(PartReader {
            except: part.except.as_ref().map_or(Ok(Vec::new()), |vector| vector.rows(&self.log))?,
            only: part.only.as_ref().map(|vector| vector.rows(&self.log)).transpose()?,
            part: part.clone(),
            file: parquet.file.clone(),
            mapping: self.mapping.clone(),
            schema: if part.removes { all_nullable(&self.schema) } else { self.schema.clone() },
        });
        Ok(Box::new(parquet.tasks()?.map(move |task| {
            let reader = reader.clone();
            let chunks = task?.map(move |chunk| {
                chunk
                    .and_then(|chunk| reader.read(chunk))
                    .map_err(|error| true_cause(&reader.file, error))
            });
            Ok(Box::new(
                chunks.filter(|chunk| !matches!(chunk, Ok(chunk) if chunk.batch.num_rows() == 0)),
            ) as Task)
        })))
    }
}

/// Of a row that leaves only the key counts, and its file may be from before any other column.
fn all_nullable(schema: &Schema) -> SchemaRef {
    let fields: Vec<_> =
        schema.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect();
    Arc::new(Schema::new(fields))
}

/// To the decoder, a store that fails looks like a damaged file.
fn true_cause(file: &InputFile, error: Error) -> Error {
    file.store_failure().unwrap_or(error).in_file(&file.name)
}

fn note(table: &DeltaTable, files: usize) -> String {
    let last = table.commit();
    let what = match table.rows {
        DeltaRows::All => format!("commit {last}"),
        DeltaRows::NewRows { first } => format!("the new rows of commits {first} to {last}"),
        DeltaRows::Changes { first } => format!("the changes of commits {first} to {last}"),
    };
    format!("{what} of the Delta table {}, in {}", table.name(), counted(files as u64, "file"))
}

/// Leaves out the parts whose partition is outside the scope. The log has timestamps without their zone,
/// so only dates, integers and text are judged.
fn prune(parts: &mut Vec<Part>, mapping: &Mapping, pruning: &Pruning) {
    use PrimitiveType::{Byte, Date, Integer, Long, Short, String};
    let mut columns = mapping.columns.iter().zip(&mapping.types);
    let Some((column, DeltaType::Primitive(Date | Byte | Short | Integer | Long | String))) =
        columns.find(|(column, _)| *column.field.name() == pruning.column)
    else {
        return;
    };
    if !(pruning.decides)(&Unpruned {
        columns: &[],
        nameless: 0,
        folder_type: column.new_type(Nested::Json),
    }) {
        return;
    }
    let name = mapping.physical_name(&column.field);
    parts.retain(|part| {
        part.partition_values
            .get(name)
            .is_none_or(|value| value.is_empty() || !(pruning.excludes)(value))
    });
}

/// Turns the chunks of a file into those of one of its parts.
struct PartReader {
    part: Part,
    file: InputFile,
    /// The rows of the part's two vectors.
    except: Vec<u64>,
    only: Option<Vec<u64>>,
    mapping: Arc<Mapping>,
    schema: SchemaRef,
}

impl PartReader {
    fn read(&self, stored: Chunk) -> Result<Chunk> {
        let mut chunk = match self.selection(&stored)? {
            Some(kept) => stored.filter(&BooleanArray::from(kept))?,
            None => stored,
        };
        let mut arrays = self.mapping.apply(&chunk.batch, &self.part)?;
        if self.schema.fields().len() > arrays.len() {
            arrays.push(Arc::new(BooleanArray::from(vec![
                self.part.removes;
                chunk.batch.num_rows()
            ])));
        }
        chunk.batch = RecordBatch::try_new(self.schema.clone(), arrays).map_err(|cause| {
            Error::data(format!("its rows are not as the Delta table declares them: {cause}"))
        })?;
        Ok(chunk)
    }

    /// Which rows of `chunk` are the part's; `None` if all are.
    fn selection(&self, chunk: &Chunk) -> Result<Option<Vec<bool>>> {
        if let Some(wanted) = self.part.change_types {
            return changes_among(&chunk.batch, wanted).map(Some);
        }
        if self.except.is_empty() && self.only.is_none() {
            return Ok(None);
        }
        let mut kept = vec![self.only.is_none(); chunk.batch.num_rows()];
        let mut mark = |rows: &[u64], is_kept: bool| {
            let start = rows.partition_point(|row| *row < chunk.rows_before);
            for row in &rows[start..] {
                let Some(slot) = kept.get_mut((row - chunk.rows_before) as usize) else {
                    break;
                };
                *slot = is_kept;
            }
        };
        mark(self.only.as_deref().unwrap_or_default(), true);
        mark(&self.except, false);
        Ok(Some(kept))
    }
}

/// Which rows of a change feed's `batch` have one of the `wanted` types.
fn changes_among(batch: &RecordBatch, wanted: &[&str]) -> Result<Vec<bool>> {
    let unknown = || {
        Error::input("a file of the change feed does not say what became of each row")
            .in_column(CHANGE_TYPE)
    };
    let types = batch
        .column_by_name(CHANGE_TYPE)
        .and_then(|types| types.as_string_view_opt())
        .ok_or_else(unknown)?;
    let is_wanted = |ty| match ty {
        Some(ty @ ("insert" | "delete" | "update_preimage" | "update_postimage")) => {
            Ok(wanted.contains(&ty))
        }
        _ => Err(unknown()),
    };
    types.iter().map(is_wanted).collect()
}
