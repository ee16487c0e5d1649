//! A source that has been opened: its columns are known, and its rows can be read.

use std::sync::Arc;

use arrow_schema::Schema;

use super::bucket::Stores;
use super::chunk::{Chunk, Task, Tasks};
use super::dataset::Dataset;
use super::decoder::{self, Decoder, TextDecoder};
use super::file::InputFile;
use super::fingerprint::Fingerprint;
use super::fitting::{AddedColumn, Fitting, Room};
use super::folders::{FolderColumn, Pruning, Unpruned};
use super::format::arrow::ArrowDecoder;
use super::infer::Survey;
use super::locate::locate_all;
use super::pulled::PulledFile;
use super::source::{Source, SourceKind};
use super::workers::Workers;
use super::{columns, fingerprint, nulls};
use crate::base::error::{Error, Result, brief};
use crate::base::report::LoadedFile;
use crate::convert::InputColumn;
use crate::options::{InputOptions, SchemaEvolution, WriteOptions};
use crate::schema::table::unknown_column;

pub(crate) struct Input {
    pub columns: Vec<InputColumn>,
    /// The count of rows, if it is known without reading them.
    pub rows: Option<u64>,
    /// What was detected, for a dry run and for verbose output.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// Its files, if the server is to read them. It then has no tasks.
    pub pulled: Vec<PulledFile>,
    /// In the order of the rows.
    decoders: Vec<Decoder>,
    /// The files as they were located, before any was unpacked.
    files: Arc<[InputFile]>,
    /// The columns that the decoders give. A file may lack those that are sparse.
    decoded: Arc<[InputColumn]>,
    /// The columns in the names of folders. [`Input::fit`] chooses among them.
    folders: Vec<FolderColumn>,
    /// Its own columns that a table need not have.
    from_folders: Vec<String>,
    /// The error for files that differ by more than added columns, unless a policy allows that.
    disagreement: Option<Error>,
    fitting: Arc<Fitting>,
}

impl Input {
    fn new(columns: Vec<InputColumn>, rows: Option<u64>, decoders: Vec<Decoder>) -> Self {
        let decoded = columns.as_slice().into();
        Self {
            columns,
            rows,
            notes: Vec::new(),
            warnings: Vec::new(),
            pulled: Vec::new(),
            decoders,
            files: Arc::default(),
            decoded,
            folders: Vec::new(),
            from_folders: Vec::new(),
            disagreement: None,
            fitting: Arc::default(),
        }
    }

    /// How many of the `wanted` threads may read it.
    pub fn threads(&self, wanted: usize) -> usize {
        self.decoders.iter().filter_map(Decoder::most_threads).fold(wanted, usize::min)
    }

    /// Finds the columns of `source`. JSON is read for its keys, by the `workers`.
    pub fn open(source: Source, stores: &Stores, workers: &Workers) -> Result<Self> {
        let input = Self::open_even_if_blank(source, stores, workers)?;
        if let Some(text) = input.text()
            && input.columns.is_empty()
        {
            return Err(text.no_keys());
        }
        columns::check(&input.columns)?;
        Ok(input)
    }

    /// The same, but a source without rows may also be without columns, as an empty list is.
    pub fn open_even_if_blank(source: Source, stores: &Stores, workers: &Workers) -> Result<Self> {
        let Source { kind, options, pruning, from_folders } = source;
        if workers.pulls && !matches!(kind, SourceKind::Paths(_) | SourceKind::Dataset(_)) {
            return Err(Error::config("--pull takes only files that are in a bucket"));
        }
        let input = match kind {
            SourceKind::Paths(paths) => Self::of_files(
                &|pruning| locate_all(&paths, stores, pruning),
                pruning.as_ref(),
                &options,
                workers,
            ),
            SourceKind::Dataset(dataset) => {
                Self::of_files(&|_| Ok(dataset.clone()), pruning.as_ref(), &options, workers)
            }
            SourceKind::Reader(reader) => {
                let (schema, decoder) = ArrowDecoder::of_reader(reader)?;
                Self::of_arrow(&schema, decoder, None)
            }
            SourceKind::Batches(schema, batches) => {
                let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
                Self::of_arrow(&schema, ArrowDecoder::Memory(batches), Some(rows))
            }
            SourceKind::Query(_) => Err(Error::config("only a write takes a query")),
        };
        Ok(Self { from_folders, ..input? })
    }

    /// Opens the files that `locate` finds. Folders are pruned only if they decide the scope,
    /// and if some file is left to give the columns.
    fn of_files(
        locate: &dyn Fn(Option<&Pruning>) -> Result<Dataset>,
        pruning: Option<&Pruning>,
        options: &InputOptions,
        workers: &Workers,
    ) -> Result<Self> {
        let mut dataset = locate(pruning)?;
        if dataset.tables().next().is_some() {
            return Self::of_dataset(dataset, pruning, options, workers);
        }
        let Some(pruning) =
            pruning.filter(|pruning| dataset.is_empty() || dataset.has_folders_for(pruning))
        else {
            return Self::of_dataset(dataset, None, options, workers);
        };
        dataset.prune(pruning);
        if dataset.has_data() {
            let mut input = Self::of_dataset(dataset, None, options, workers)?;
            if !input.columns.is_empty() && (pruning.decides)(&input.unpruned(pruning)) {
                input.notes.push(format!(
                    "only the folders whose `{}` is in the scope are read",
                    pruning.column
                ));
                return Ok(input);
            }
        }
        Self::of_dataset(locate(None)?, None, options, workers)
    }

    /// The result of a query, whose rows stay on the server.
    pub fn of_query(columns: Vec<InputColumn>) -> Result<Self> {
        columns::check(&columns)?;
        let notes = vec!["a query, which runs on the server".to_owned()];
        Ok(Self { notes, ..Self::new(columns, None, Vec::new()) })
    }

    fn of_arrow(schema: &Schema, decoder: ArrowDecoder, rows: Option<u64>) -> Result<Self> {
        let columns = columns::of_schema(schema);
        if !(columns.is_empty() && rows == Some(0)) {
            columns::check(&columns)?;
        }
        let decoders = vec![Decoder::Arrow(decoder)];
        Ok(Self::new(columns, rows, decoders))
    }

    /// `pruning` applies to the partitions of Delta tables.
    fn of_dataset(
        dataset: Dataset,
        pruning: Option<&Pruning>,
        options: &InputOptions,
        workers: &Workers,
    ) -> Result<Self> {
        options.check()?;
        let files: Arc<[_]> =
            dataset.fragments.iter().map(|fragment| fragment.file.clone()).collect();
        let opened = decoder::open(dataset, pruning, options, workers)
            .map_err(|error| true_cause(&files, error))?;
        let mut input = Self {
            files,
            notes: opened.notes,
            pulled: opened.pulled,
            folders: opened.folders,
            disagreement: opened.disagreement,
            ..Self::new(opened.columns, opened.rows, opened.decoders)
        };
        if let [Decoder::Text(text)] = &input.decoders[..] {
            input.notes = text.files.notes();
            input.warnings = text.files.warnings();
        }
        input.warnings.extend(opened.warnings);

        Ok(input)
    }

    /// For CSV whose rows are wider than its header: names the fields as `spread` says that each column
    /// of the header is written, if that accounts for them.
    pub fn spread_names(&mut self, spread: &dyn Fn(&str) -> Vec<String>) {
        if let [Decoder::Text(text)] = &mut self.decoders[..]
            && let Some(names) = text.files.spread_names(spread)
        {
            let cells = self.columns.first().and_then(|column| column.cells.clone());
            let column =
                |name: &String| InputColumn { cells: cells.clone(), ..InputColumn::of_cells(name) };
            self.columns = names.iter().map(column).collect();
            self.decoded = self.columns.as_slice().into();
        }
    }

    /// Applies `--ignore`, `--set` and `--file-column`, and adds the columns of folders. `table` says what
    /// there is for a column of some name. An input without columns stays so.
    pub fn fit(mut self, options: &WriteOptions, table: &dyn Fn(&str) -> Room) -> Result<Self> {
        if self.columns.is_empty() {
            return Ok(self);
        }
        if let Some(error) = self.disagreement.take()
            && options.schema_evolution == SchemaEvolution::None
        {
            return Err(error);
        }
        self.require_ignored(options)?;
        self.warn_of_envelope(table);

        let mut fitting = Fitting { ignored: options.ignore.clone(), ..Fitting::default() };
        fitting
            .ignored
            .extend(self.from_folders.iter().filter(|name| table(name) == Room::None).cloned());
        fitting.add_folders(&self.folders, &self.columns, options, table)?;
        // It may have been fitted before, with fewer keys.
        self.warnings.retain(|warning| !self.fitting.warnings.contains(warning));
        self.warnings.extend_from_slice(&fitting.warnings);
        for (name, value) in &options.set {
            fitting.added.push(AddedColumn::Constant { name: name.clone(), value: value.clone() });
        }
        fitting
            .added
            .extend(options.file_column.clone().map(|name| AddedColumn::FileName { name }));
        fitting.apply_to_columns(&mut self.columns)?;
        columns::check(&self.columns)?;
        Ok(Self { fitting: Arc::new(fitting), ..self })
    }

    fn unpruned(&self, pruning: &Pruning) -> Unpruned<'_> {
        let folder = self.folders.iter().find(|folder| folder.name == pruning.column);
        Unpruned {
            columns: &self.columns,
            nameless: self.nameless_columns(),
            folder_type: folder.map(FolderColumn::new_type),
        }
    }

    /// Leaves out the columns in the names of folders.
    pub fn forget_folders(&mut self) {
        self.folders.clear();
    }

    /// A column that is to be ignored must be there. Only a key may be in no record.
    fn require_ignored(&self, options: &WriteOptions) -> Result<()> {
        if self.files.is_empty() || self.text().is_some_and(|text| text.files.is_json()) {
            return Ok(());
        }
        let own = self.columns.iter().map(|column| column.field.name().as_str());
        let names = own.chain(self.folders.iter().map(|folder| folder.name.as_str()));
        match options.ignore.iter().find(|name| !names.clone().any(|known| known == *name)) {
            Some(unknown) => Err(unknown_column(unknown, "--ignore", "the input", names)),
            None => Ok(()),
        }
    }

    /// A list of objects that the table has a column for is a value, and wraps no records.
    fn warn_of_envelope(&mut self, table: &dyn Fn(&str) -> Room) {
        let keys =
            self.text().iter().flat_map(|text| &text.envelope_keys).cloned().collect::<Vec<_>>();
        if keys.iter().any(|key| table(key) != Room::Column) {
            self.warnings.push(format!(
                "the JSON object is read as one row; --records KEY reads the objects under a key as rows: {}",
                brief(keys.iter().map(|key| format!("`{key}`")))
            ));
        }
    }

    /// The names of its columns that stand in the names of folders.
    pub fn folder_columns(&self) -> Vec<String> {
        self.fitting.folders().map(|folder| folder.name.clone()).collect()
    }

    /// How many of the first columns have no names of their own, since the input has no header.
    pub fn nameless_columns(&self) -> usize {
        let is_nameless =
            self.text().is_some_and(|text| text.files.options.no_header && !text.files.is_json());
        if is_nameless { self.columns.len() - self.fitting.added.len() } else { 0 }
    }

    fn text(&self) -> Option<&TextDecoder> {
        match &self.decoders[..] {
            [Decoder::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The value that the rows of `file` get in a column that is added to them.
    pub fn added_value<'a>(&'a self, column: &str, file: &'a str) -> Option<&'a str> {
        self.fitting.added.iter().find(|added| added.name() == column)?.value(Some(file))
    }

    /// Its files. Those of a Delta table are the ones that hold its rows.
    pub fn loaded_files(&self) -> Vec<LoadedFile> {
        if let [Decoder::Delta(_), ..] = self.decoders[..] {
            return self
                .decoders
                .iter()
                .flat_map(Decoder::files)
                .map(InputFile::described)
                .collect();
        }
        self.files.iter().map(InputFile::described).collect()
    }

    /// The bytes of the input, as far as they are known without reading it.
    pub fn size(&self) -> usize {
        self.decoders.iter().map(Decoder::size).fold(0, usize::saturating_add)
    }

    /// The tasks that read all rows. `is_last_pass` promises that they will not be read again.
    pub fn tasks(&self, is_last_pass: bool) -> Tasks<'_> {
        let tasks = self.decoders.iter().flat_map(move |decoder| decoder.tasks(is_last_pass));
        Box::new(tasks.map(|task| {
            task.map(|task| self.fitted(task)).map_err(|error| true_cause(&self.files, error))
        }))
    }

    /// `task` with the columns of the input.
    fn fitted(&self, task: Task) -> Task {
        let decoded = self.decoded.clone();
        let fitting = self.fitting.clone();
        let files = self.files.clone();
        Box::new(task.map(move |chunk| {
            let chunk = chunk.map_err(|error| true_cause(&files, error))?;
            let batch = columns::in_order(chunk.batch, &decoded)?;
            fitting.apply(Chunk { batch, ..chunk }, decoded.len())
        }))
    }

    /// Whether the columns come only from the start of text files. That is enough to try loading
    /// them into columns that exist; a survey decides their types and notations.
    pub fn is_provisional(&self) -> bool {
        self.text().is_some_and(|text| !text.is_surveyed)
    }

    /// Whether the columns are the keys of only the first JSON records. A pass over the rows fails unless
    /// they are those of all.
    pub fn presumes_keys(&self) -> bool {
        self.text().is_some_and(|text| text.files.presumes_keys())
    }

    /// Reads all JSON records for their keys. The input must then be fitted again.
    pub fn find_all_keys(&mut self, mut workers: Workers) -> Result<()> {
        workers.may_presume_keys = false;
        let [Decoder::Text(text)] = &mut self.decoders[..] else {
            return Ok(());
        };
        let outdated = text.files.warnings();
        text.complete_columns(&mut self.columns, &workers)
            .map_err(|error| true_cause(&self.files, error))?;
        if let Some(first) = text.files.input_files().next() {
            columns::check(&self.columns).map_err(|error| error.in_file(&first.name))?;
        }
        self.decoded = self.columns.as_slice().into();
        self.describe_again(&outdated);
        Ok(())
    }

    /// A pass over text may find another encoding, which makes some warnings about the files `outdated`.
    fn describe_again(&mut self, outdated: &[String]) {
        if let [Decoder::Text(text)] = &self.decoders[..] {
            self.notes = text.files.notes();
            self.warnings.retain(|warning| !outdated.contains(warning));
            self.warnings.extend(text.files.warnings());
        }
    }

    /// Whether no load may be tried before a survey.
    pub fn demands_survey(&self) -> bool {
        // Cells in another notation would be left out as bad rows, so no failure would ask for the
        // survey that reads them rightly.
        self.is_provisional() && self.text_options().is_some_and(|options| options.max_errors > 0)
    }

    /// How the input is read, if it is text.
    pub fn text_options(&self) -> Option<&InputOptions> {
        self.text().map(|text| &text.files.options)
    }

    /// Reads all rows once, to count them and find their nulls, and for text their types.
    pub fn survey(&mut self, survey: &Survey) -> Result<()> {
        let [Decoder::Text(text)] = &mut self.decoders[..] else {
            return self.find_nulls(&survey.workers);
        };

        let outdated = text.files.warnings();
        let decoded = self.columns.len() - self.fitting.added.len();
        let (rows, remarks) = text
            .survey(&mut self.columns[..decoded], survey)
            .map_err(|error| true_cause(&self.files, error))?;
        self.rows = Some(rows);
        self.describe_again(&outdated);
        self.notes.extend(remarks.notes);
        self.warnings.extend(remarks.warnings);
        Ok(())
    }

    /// The survey of an input that has types of its own.
    fn find_nulls(&mut self, workers: &Workers) -> Result<()> {
        self.make_rereadable()?;
        let found = nulls::find(self.tasks(false), self.columns.len(), &workers.monitor)?;
        self.rows = Some(found.rows);
        found.mark(&mut self.columns);
        Ok(())
    }

    /// Text that is the same for the same input, and differs for another.
    pub fn fingerprint(&mut self) -> Result<Fingerprint> {
        self.make_rereadable()?;
        if self.files.is_empty() {
            let text = fingerprint::of_rows(&self.columns, self.tasks(false))?;
            return Ok(Fingerprint { text, without_folders: None });
        }
        // These choose other rows from the same bytes.
        let mut choices = Vec::new();
        if let Some(options) = self.text_options() {
            choices.extend(options.sheet.iter().chain(&options.records).cloned());
        }
        for added in &self.fitting.added {
            if let AddedColumn::Constant { name, value } = added {
                choices.push(format!("{name}={value}"));
            }
        }
        let folders: Vec<_> = self.fitting.folders().collect();
        let hash =
            if self.pulled.is_empty() { fingerprint::hash_bytes } else { fingerprint::hash_tag };
        fingerprint::of_files(&self.files, hash, &choices, &folders)
            .map_err(|error| true_cause(&self.files, error))
    }

    fn make_rereadable(&mut self) -> Result<()> {
        for decoder in &mut self.decoders {
            if let Decoder::Arrow(arrow) = decoder {
                arrow.make_rereadable()?;
            }
        }
        Ok(())
    }
}

fn true_cause(files: &[InputFile], error: Error) -> Error {
    files.iter().find_map(InputFile::copy_failure).unwrap_or(error)
}
