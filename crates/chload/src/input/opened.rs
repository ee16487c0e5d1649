//! A source that has been opened: its columns are known, and its rows can be read.
//!
//! Everything here blocks, and runs on a thread of its own.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field, SchemaRef, TimeUnit};

use super::ipc::Batches;
use super::text::{Text, mixed_formats};
use super::{
    Chunk, Format, InputFile, InputOptions, Source, SourceKind, Survey, Task, Tasks, Workers,
};
use super::{fingerprint, ipc, listing, parquet};
use crate::base::error::{Error, Result, brief};
use crate::base::thread::{catch_decoder_panic, lock};
use crate::convert::{InputColumn, Nulls};
use crate::input::bucket::Stores;
use crate::schema::types::{ColumnType, MAX_DEPTH, Nested, Note, depth};

/// The most columns of an input.
pub(super) const MAX_COLUMNS: usize = 5000;

pub(crate) struct Input {
    pub columns: Vec<InputColumn>,
    /// The count of rows, if it is known without reading them.
    pub rows: Option<u64>,
    /// What was detected, for those who ask.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    parts: Vec<Part>,
    /// The unit for INT96 timestamps that either would hold.
    int96: TimeUnit,
    /// Set for text files, in place of any parts.
    text: Option<Text>,
}

enum Part {
    Parquet {
        file: InputFile,
        int96: TimeUnit,
    },
    Ipc(InputFile),
    /// A caller's reader, until it is read.
    Stream(SchemaRef, Mutex<Option<Batches>>),
    /// A caller's reader, in a temporary file.
    SetAside(InputFile),
    Memory(Vec<RecordBatch>),
}

impl Input {
    /// Buckets are opened by `stores`. The `workers` reads all of a JSON input, for its keys.
    pub fn open(source: Source, stores: &Stores, workers: &Workers) -> Result<Self> {
        let (schema, part, rows) = match source.kind {
            SourceKind::Paths(paths) => {
                return Self::of_files(listing::files(&paths, stores)?, &source.options, workers);
            }
            SourceKind::Files(files) => return Self::of_files(files, &source.options, workers),
            SourceKind::Reader(reader) => {
                let schema = reader.schema();
                let batches = Mutex::new(Some(ipc::batches_of(reader)));
                (schema.clone(), Part::Stream(schema, batches), None)
            }
            SourceKind::Batches(schema, batches) => {
                let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
                (schema, Part::Memory(batches), Some(rows))
            }
        };
        let columns = unsurveyed(&schema);
        check(&columns)?;
        Ok(Self { columns, rows, parts: vec![part], ..Self::empty() })
    }

    fn empty() -> Self {
        let (columns, notes, warnings, parts) = Default::default();
        let (rows, int96) = (Some(0), TimeUnit::Nanosecond);
        Self { columns, rows, notes, warnings, parts, int96, text: None }
    }

    fn of_files(files: Vec<InputFile>, options: &InputOptions, workers: &Workers) -> Result<Self> {
        options.check()?;
        let mut input = Self::empty();
        let first = files.first().map(|file| file.name.clone()).unwrap_or_default();
        for file in files {
            let name = file.name.clone();
            let added = catch_decoder_panic(|| input.add(file, options, &first)).flatten();
            added.map_err(|error| error.in_file(&name))?;
        }
        if let Some(text) = &mut input.text {
            text.complete(&mut input.columns, workers)?;
            check(&input.columns).map_err(|error| error.in_file(&first))?;
            (input.rows, input.notes, input.warnings) = (None, text.notes(), text.warnings());
        }
        input.warn_of_folder_columns(&first);
        Ok(input)
    }

    fn add(&mut self, file: InputFile, options: &InputOptions, first: &str) -> Result<()> {
        let handle = file.open()?;
        let format = options.format.map_or_else(|| super::format::detect(&file, &handle), Ok)?;
        let is_typed = matches!(format, Format::Parquet | Format::Arrow);
        if (is_typed && self.text.is_some()) || (!is_typed && !self.parts.is_empty()) {
            return Err(mixed_formats());
        }
        let (columns, rows, part) = match format {
            Format::Parquet => {
                let (columns, rows, int96) = parquet::describe(&file, self.int96)?;
                if int96 == TimeUnit::Microsecond && self.int96 != int96 {
                    self.start_over_in(int96, options, first)?;
                }
                (columns, Some(rows), Part::Parquet { file, int96 })
            }
            Format::Arrow => (unsurveyed(&ipc::open(&file, false)?.0), None, Part::Ipc(file)),
            _ => {
                let text = self.text.get_or_insert_with(|| Text::new(options));
                let columns = text.add(file, &handle)?;
                return columns.map_or(Ok(()), |columns| self.take_in(columns, first));
            }
        };
        self.take_in(columns, first)?;
        self.rows = self.rows.zip(rows).map(|(all, own)| all.saturating_add(own));
        self.parts.push(part);
        Ok(())
    }

    /// One file's INT96 timestamps need another unit, so those of the files before it take it too.
    fn start_over_in(&mut self, unit: TimeUnit, options: &InputOptions, first: &str) -> Result<()> {
        (self.int96, self.columns, self.rows) = (unit, Vec::new(), Some(0));
        let earlier = std::mem::take(&mut self.parts);
        earlier.iter().filter_map(Part::file).try_for_each(|f| self.add(f.clone(), options, first))
    }

    fn take_in(&mut self, columns: Vec<InputColumn>, first: &str) -> Result<()> {
        check(&columns)?;
        if !self.columns.is_empty() {
            return self.merge(columns, first);
        }
        self.columns = columns;
        Ok(())
    }

    /// Takes in the columns of a later file, which must be those of the `first` in any order.
    fn merge(&mut self, columns: Vec<InputColumn>, first: &str) -> Result<()> {
        let disagree = |how: String| {
            Error::input(format!("its columns disagree with those of {first}: {how}"))
                .with_hint("load files with different columns one after another")
        };
        let names = |columns: &[InputColumn]| -> HashSet<String> {
            columns.iter().map(|column| format!("`{}`", column.field.name())).collect()
        };
        let (known, given) = (names(&self.columns), names(&columns));
        if known != given {
            let mut odd: Vec<_> = known.symmetric_difference(&given).collect();
            odd.sort();
            return Err(disagree(format!("only one of them has {}", brief(odd))));
        }
        for (at, column) in columns.into_iter().enumerate() {
            let is_same = |own: &InputColumn| own.field.name() == column.field.name();
            let at = if is_same(&self.columns[at]) {
                Some(at)
            } else {
                self.columns.iter().position(is_same)
            };
            let Some(own) = at.map(|at| &mut self.columns[at]) else {
                continue;
            };
            let (ours, theirs) = (own.field.data_type(), column.field.data_type());
            if !(ours.is_null() || theirs.is_null() || same_values(own, &column)) {
                let name = own.field.name();
                return Err(disagree(format!("`{name}` is {theirs} here and {ours} there")));
            }
            let nullable = own.field.is_nullable() || column.field.is_nullable();
            let field = if ours.is_null() { &column.field } else { &own.field };
            own.field = Arc::new(Field::clone(field).with_nullable(nullable));
            own.nulls = own.nulls.max(column.nulls);
        }
        Ok(())
    }

    /// Hive-style data sets keep a column in folder names alone, where it would be lost unseen.
    fn warn_of_folder_columns(&mut self, file: &str) {
        for (name, _) in file.rsplit('/').skip(1).filter_map(|folder| folder.split_once('=')) {
            if !self.columns.iter().any(|column| column.field.name() == name) {
                self.warnings.push(format!(
                    "`{name}` stands only in folder names, which are not read as a column"
                ));
            }
        }
    }

    /// The bytes of the input, as far as they are known without reading it.
    pub fn size(&self) -> usize {
        let files = self.parts.iter().filter_map(Part::file);
        let files = files.chain(self.text.iter().flat_map(Text::files)).map(InputFile::size);
        let batches = self.parts.iter().flat_map(|part| match part {
            Part::Memory(batches) => &batches[..],
            _ => &[],
        });
        files.chain(batches.map(ipc::weight)).fold(0, usize::saturating_add)
    }

    /// The tasks that read all rows; `last` says that they will not be read again.
    pub fn tasks(&self, last: bool) -> Tasks<'_> {
        let names: Arc<[String]> = self.columns.iter().map(|c| c.field.name().clone()).collect();
        let opened = self.parts.iter().flat_map(move |part| {
            part.tasks(last).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        });
        let opened = opened.chain(self.text.iter().flat_map(Text::tasks));
        Box::new(opened.map(move |task| {
            let names = names.clone();
            let mut task = task?;
            let chunks = std::iter::from_fn(move || {
                catch_decoder_panic(|| task.next().transpose()).flatten().transpose()
            });
            Ok(Box::new(chunks.map(move |chunk| in_order(chunk?, &names))) as Task)
        }))
    }

    /// Whether the columns are as a glance at a text file suggests. That is enough to try loading
    /// them into columns that exist; a survey settles their types and notations.
    pub fn is_provisional(&self) -> bool {
        self.text.as_ref().is_some_and(|text| !text.is_surveyed)
    }

    /// Whether no load may be tried before a survey.
    pub fn demands_survey(&self) -> bool {
        // Cells in another notation would be left out as bad, and never call for one.
        self.is_provisional() && self.text_options().is_some_and(|options| options.max_errors > 0)
    }

    /// How the input is read, if it is text.
    pub fn text_options(&self) -> Option<&InputOptions> {
        self.text.as_ref().map(|text| &text.options)
    }

    /// Reads all rows once, to settle what only they can tell.
    pub fn survey(&mut self, survey: &Survey) -> Result<()> {
        if let Some(text) = &mut self.text {
            let earlier = text.warnings();
            let (rows, remarks) = text.survey(&mut self.columns, survey)?;
            self.warnings.retain(|warning| !earlier.contains(warning));
            self.warnings.extend([text.warnings(), remarks.warnings].concat());
            (self.rows, self.notes) = (Some(rows), [text.notes(), remarks.notes].concat());
            return Ok(());
        }
        self.set_aside()?;
        let mut found = vec![Nulls::Absent; self.columns.len()];
        let mut rows = 0;
        for task in self.tasks(false) {
            for chunk in task? {
                if survey.workers.monitor.is_cancelled() {
                    return Err(Error::cancelled());
                }
                let batch = chunk?.batch;
                rows += batch.num_rows() as u64;
                let holding = batch.columns().iter().zip(&mut found);
                let holding = holding.filter(|(array, _)| array.logical_null_count() > 0);
                holding.for_each(|(_, nulls)| *nulls = Nulls::Present);
            }
        }
        self.columns.iter_mut().zip(found).for_each(|(column, nulls)| column.nulls = nulls);
        self.rows = Some(rows);
        Ok(())
    }

    /// Text that is the same for the same input, and differs for another.
    pub fn fingerprint(&mut self) -> Result<String> {
        self.set_aside()?;
        match self.parts.iter().map(Part::file).collect::<Option<Vec<_>>>() {
            Some(files) => fingerprint::of_files(
                files.into_iter().chain(self.text.iter().flat_map(Text::files)),
            ),
            None => fingerprint::of_rows(&self.columns, self.tasks(false)),
        }
    }

    /// Makes the rows readable more than once.
    fn set_aside(&mut self) -> Result<()> {
        for part in &mut self.parts {
            if let Part::Stream(schema, batches) = part {
                let file = ipc::set_aside(schema, take(batches)?)?;
                *part = Part::SetAside(file);
            }
        }
        Ok(())
    }
}

impl Part {
    fn file(&self) -> Option<&InputFile> {
        match self {
            Self::Parquet { file, .. } | Self::Ipc(file) => Some(file),
            _ => None,
        }
    }

    fn tasks(&self, last: bool) -> Result<Tasks<'static>> {
        Ok(match self {
            Self::Parquet { file, int96 } => parquet::tasks(file, *int96)?,
            Self::Ipc(file) => ipc::tasks(ipc::open(file, last)?.1, Some(file.name.clone())),
            Self::SetAside(file) => ipc::tasks(ipc::open(file, last)?.1, None),
            Self::Stream(_, batches) => ipc::tasks(take(batches)?, None),
            Self::Memory(batches) => {
                ipc::tasks(Box::new(batches.clone().into_iter().map(Ok)), None)
            }
        })
    }
}

fn take(batches: &Mutex<Option<Batches>>) -> Result<Batches> {
    lock(batches).take().ok_or_else(|| Error::input("the reader has already been read"))
}

fn unsurveyed(schema: &SchemaRef) -> Vec<InputColumn> {
    schema.fields().iter().map(|field| InputColumn::typed(field, Nulls::Unknown)).collect()
}

/// Whether two columns hold the same kind of values, however those are laid out in memory.
fn same_values(a: &InputColumn, b: &InputColumn) -> bool {
    fn bare(ty: &ColumnType) -> ColumnType {
        ty.base().map_inner(bare)
    }
    let traits = |column: &InputColumn| {
        let is_instant = matches!(column.field.data_type(), DataType::Timestamp(_, Some(_)));
        let ty = column.new_type(Nested::Native).map(|ty| bare(&ty));
        (ty, Note::of(&column.field, Nested::Native), is_instant)
    };
    a.field.data_type() == b.field.data_type() || traits(a) == traits(b)
}

fn check(columns: &[InputColumn]) -> Result<()> {
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        let count = columns.len();
        return Err(Error::input(format!(
            "the input has {count} columns; it may have 1 to {MAX_COLUMNS}"
        )));
    }
    let mut names = HashSet::new();
    for InputColumn { field, .. } in columns {
        let problem = if field.name().is_empty() {
            "the column has no name".to_owned()
        } else if !names.insert(field.name()) {
            "the input has two columns of this name".to_owned()
        } else if depth(field.data_type()) > MAX_DEPTH {
            format!("its values nest deeper than the limit of {MAX_DEPTH} levels")
        } else {
            continue;
        };
        return Err(Error::input(problem).in_column(field.name()));
    }
    Ok(())
}

/// `chunk` with its columns in the order of `names`.
fn in_order(mut chunk: Chunk, names: &[String]) -> Result<Chunk> {
    let schema = chunk.batch.schema();
    if schema.fields().iter().map(|field| field.name()).ne(names) {
        let order = names.iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>, _>>();
        let order = order.ok().filter(|order| order.len() == schema.fields().len());
        chunk.batch = order
            .and_then(|order| chunk.batch.project(&order).ok())
            .ok_or_else(|| Error::input("a batch has other columns than its stream declares"))?;
    }
    Ok(chunk)
}
