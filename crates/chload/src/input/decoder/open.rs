//! Giving each file of a dataset its decoder, and finding the union of their columns.

use std::sync::Arc;

use arrow_schema::TimeUnit;

use super::dispatch::Decoder;
use super::text::TextDecoder;
use crate::base::error::{Error, Result, brief};
use crate::base::thread::share;
use crate::convert::InputColumn;
use crate::input::columns;
use crate::input::dataset::{Dataset, Fragment};
use crate::input::delta::{DeltaDecoder, DeltaTable};
use crate::input::file::InputFile;
use crate::input::folders::{self, FolderColumn, Pruning};
use crate::input::format::arrow::ArrowDecoder;
use crate::input::format::pandas::{self, RangeIndex};
use crate::input::format::parquet::{FooterSummary, ParquetDecoder};
use crate::input::format::{self, Contents, TextFiles, mixed_formats};
use crate::input::pulled::{PulledFile, read_footers};
use crate::input::workers::Workers;
use crate::options::{Format, InputOptions};

/// How many footers are read before they are joined, which bounds their memory.
const FILES_AT_ONCE: usize = 256;

type OpenedParquet = (ParquetDecoder, FooterSummary);

/// The decoders of a dataset, and what they know before any row is read.
pub(in crate::input) struct OpenedDataset {
    pub decoders: Vec<Decoder>,
    /// In place of any decoders, if the server is to read the files.
    pub pulled: Vec<PulledFile>,
    pub columns: Vec<InputColumn>,
    pub rows: Option<u64>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub folders: Vec<FolderColumn>,
    /// Set if some file both lacks a column of those before it, and has a new one.
    pub disagreement: Option<Error>,
    /// The file whose columns the others are compared with.
    first_file: Arc<str>,
    /// The name of each file that is read, and the part of it whose folders give columns.
    paths: Vec<(Arc<str>, String)>,
    /// The unit for the INT96 timestamps of a Parquet file, if both units would hold them.
    int96_unit: TimeUnit,
    workers: Workers,
}

pub(in crate::input) fn open(
    mut dataset: Dataset,
    pruning: Option<&Pruning>,
    options: &InputOptions,
    workers: &Workers,
) -> Result<OpenedDataset> {
    if let Some(table) = dataset.tables().next()
        && dataset.tables().count() < dataset.fragments.len()
    {
        return Err(Error::input("a Delta table cannot be loaded together with files")
            .in_file(table.name())
            .with_hint("load them one by one"));
    }
    let mut passed_over =
        if dataset.has_data() { dataset.pass_over_side_files() } else { Vec::new() };
    let first_file = dataset.fragments.first().map(|fragment| fragment.file.name.clone());
    let mut opened = OpenedDataset {
        decoders: Vec::new(),
        pulled: Vec::new(),
        columns: Vec::new(),
        rows: Some(0),
        first_file: first_file.unwrap_or_default(),
        int96_unit: TimeUnit::Nanosecond,
        notes: Vec::new(),
        warnings: Vec::new(),
        folders: Vec::new(),
        disagreement: None,
        paths: Vec::new(),
        workers: workers.clone(),
    };
    if workers.pulls {
        read_footers(&dataset, &workers.monitor, |file, key, summary| {
            let name = file.name.clone();
            opened.add_pulled(file, key, summary).map_err(|error| error.in_file(&name))
        })?;
    } else {
        for fragments in dataset.fragments.chunks(FILES_AT_ONCE) {
            let footers = open_ahead(fragments, options, workers)?;
            for (fragment, footer) in fragments.iter().zip(footers) {
                opened.add_fragment(fragment, footer, pruning, options)?;
            }
        }
    }
    opened.folders = folders::columns_of(&opened.paths)?;
    if let [Decoder::Text(text)] = &opened.decoders[..] {
        if text.files.input_files().next().is_none() {
            return Err(Error::input("the file is empty").in_file(&opened.first_file));
        }
        passed_over.extend_from_slice(&text.files.empty);
    }
    if !passed_over.is_empty() {
        opened
            .warnings
            .push(format!("passed over files that are empty or manifests: {}", brief(passed_over)));
    }
    if let [Decoder::Text(text)] = &mut opened.decoders[..] {
        text.complete_columns(&mut opened.columns, workers)?;
        if !opened.columns.is_empty() {
            columns::check(&opened.columns).map_err(|error| error.in_file(&opened.first_file))?;
        }
    }
    Ok(opened)
}

/// Opens those of `fragments` that are plainly Parquet, on all threads. The others are `None`, and so is
/// one that fails: it is opened again in its turn, which finds the cause.
fn open_ahead(
    fragments: &[Fragment],
    options: &InputOptions,
    workers: &Workers,
) -> Result<Vec<Option<OpenedParquet>>> {
    let mut opened: Vec<_> = fragments.iter().map(|_| None).collect();
    if fragments.len() == 1 || options.format.is_some() || options.sheet.is_some() {
        return Ok(opened);
    }
    let open = |file: &InputFile| {
        if format::detect(file, &file.open().ok()?).ok()? != Format::Parquet {
            return None;
        }
        ParquetDecoder::open(file.clone(), TimeUnit::Nanosecond, workers.largest_piece()).ok()
    };
    let is_plain = |fragment: &Fragment| {
        fragment.table.is_none()
            && fragment.file.size() > 0
            && fragment.file.name.ends_with(".parquet")
    };
    let plain = fragments.iter().zip(&mut opened).filter(|(fragment, _)| is_plain(fragment));
    share(plain.map(Ok), workers.threads, |(fragment, slot), _, (): &mut ()| {
        *slot = open(&fragment.file);
        Ok(())
    })?;
    Ok(opened)
}

impl OpenedDataset {
    fn add_fragment(
        &mut self,
        fragment: &Fragment,
        footer: Option<OpenedParquet>,
        pruning: Option<&Pruning>,
        options: &InputOptions,
    ) -> Result<()> {
        if let Some(table) = &fragment.table {
            return self.add_table(table, pruning).map_err(|error| error.in_file(table.name()));
        }
        let name = &fragment.file.name;
        let added = match footer {
            Some(footer) if self.takes_parquet_in_nanoseconds() => {
                self.paths.push((name.clone(), fragment.key.clone()));
                self.add_parquet(footer, options)
            }
            _ => self.add_contents(fragment.clone(), options),
        };
        added.map_err(|error| error.in_file(name))
    }

    fn takes_parquet_in_nanoseconds(&self) -> bool {
        self.int96_unit == TimeUnit::Nanosecond && !self.has_text()
    }

    fn has_text(&self) -> bool {
        matches!(self.decoders[..], [Decoder::Text(_)])
    }

    fn add_pulled(&mut self, file: PulledFile, key: &str, summary: FooterSummary) -> Result<()> {
        let FooterSummary { mut columns, rows, index } = summary;
        if let Some(Ok(column)) = index.map(|index| index.column(rows)) {
            columns.insert(
                0,
                InputColumn {
                    obstacle: Some(
                        "it is a pandas index, which only chload can compute, without --pull"
                            .to_owned(),
                    ),
                    ..column
                },
            );
        }
        self.rows = self.rows.map(|before| before.saturating_add(rows));
        self.paths.push((file.name.clone(), key.to_owned()));
        self.pulled.push(file);
        self.add_columns(columns)
    }

    fn add_table(&mut self, table: &DeltaTable, pruning: Option<&Pruning>) -> Result<()> {
        let (decoder, summary) = DeltaDecoder::open(table, pruning, &self.workers)?;
        self.rows = self.rows.zip(summary.rows).map(|(before, rows)| before.saturating_add(rows));
        self.notes.push(summary.note);
        self.warnings.extend(summary.warning);
        // The folders above a table give no columns.
        self.paths.push((table.name().into(), String::new()));
        self.add_typed(Decoder::Delta(decoder), summary.columns, None)
    }

    fn add_contents(&mut self, fragment: Fragment, options: &InputOptions) -> Result<()> {
        let Fragment { file, key, .. } = fragment;
        let outer = file.name.clone();
        let files = match format::contents(file, options, &self.workers)? {
            Contents::Files(files) => files,
            Contents::Sheet(sheet) => {
                self.paths.push((outer, key));
                return self.add_text(options, |files| files.add_sheet(sheet));
            }
        };
        for file in files {
            let name = file.name.clone();
            let in_archive = name.strip_prefix(&*outer).unwrap_or_default();
            self.paths.push((name.clone(), format!("{key}{in_archive}")));
            self.add(file, options).map_err(|error| error.in_file(&name))?;
        }
        Ok(())
    }

    fn add(&mut self, file: InputFile, options: &InputOptions) -> Result<()> {
        let handle = file.open()?;
        let format = match options.format {
            Some(format) => format,
            None => format::detect(&file, &handle)?,
        };

        match format {
            Format::Parquet | Format::Arrow if self.has_text() => Err(mixed_formats()),
            Format::Parquet => {
                let footer =
                    ParquetDecoder::open(file, self.int96_unit, self.workers.largest_piece())?;
                self.add_parquet(footer, options)
            }
            Format::Arrow => self.add_arrow(file),
            Format::Csv | Format::Tsv | Format::Jsonl | Format::Json => {
                self.add_text(options, |files| files.add(file, &handle))
            }
            Format::Xlsx => Err(Error::input("the file is no spreadsheet")),
        }
    }

    fn add_parquet(
        &mut self,
        (decoder, summary): OpenedParquet,
        options: &InputOptions,
    ) -> Result<()> {
        if decoder.int96_unit == TimeUnit::Microsecond && self.int96_unit != TimeUnit::Microsecond {
            self.start_over_in_microseconds(options)?;
        }
        self.rows = self.rows.map(|rows| rows.saturating_add(summary.rows));
        let index = summary.index.map(|index| (index, summary.rows));
        self.add_typed(Decoder::Parquet(decoder), summary.columns, index)
    }

    /// Adds a file with types of its own. A pandas `index` comes with the count of the file's rows.
    fn add_typed(
        &mut self,
        mut decoder: Decoder,
        mut columns: Vec<InputColumn>,
        index: Option<(RangeIndex, u64)>,
    ) -> Result<()> {
        if let Some((index, rows)) = index {
            match index.column(rows) {
                Ok(column) => {
                    columns.insert(0, column);
                    decoder = Decoder::Indexed(Box::new(decoder), index);
                }
                Err(warning) => self.warnings.push(warning),
            }
        }
        self.decoders.push(decoder);
        self.add_columns(columns)
    }

    /// One file's INT96 timestamps need microseconds, so the files before it must use them too.
    fn start_over_in_microseconds(&mut self, options: &InputOptions) -> Result<()> {
        self.int96_unit = TimeUnit::Microsecond;
        self.columns.clear();
        self.rows = Some(0);
        let earlier = std::mem::take(&mut self.decoders);
        for file in earlier.iter().flat_map(Decoder::files) {
            self.add(file.clone(), options)?;
        }
        Ok(())
    }

    fn add_arrow(&mut self, file: InputFile) -> Result<()> {
        let (schema, decoder) = ArrowDecoder::of_file(file, self.workers.largest_piece())?;
        let mut columns = columns::of_schema(&schema);
        let index = match pandas::annotate(&schema, &mut columns) {
            Some(index) => Some((index, decoder.count_rows()?)),
            None => None,
        };
        self.rows = None;
        self.add_typed(Decoder::Arrow(decoder), columns, index)
    }

    /// Adds a file to the text files by `add`, which gives its columns if it has a header.
    fn add_text(
        &mut self,
        options: &InputOptions,
        add: impl FnOnce(&mut TextFiles) -> Result<Option<Vec<InputColumn>>>,
    ) -> Result<()> {
        if self.decoders.is_empty() {
            let text = TextDecoder::new(TextFiles::new(options, &self.workers));
            self.decoders.push(Decoder::Text(Box::new(text)));
        }
        let [Decoder::Text(text)] = &mut self.decoders[..] else {
            return Err(mixed_formats());
        };
        if let Some(header) = add(&mut text.files)? {
            if options.no_header && !self.columns.is_empty() && header.len() != self.columns.len() {
                let first = &self.first_file;
                return Err(Error::input(format!(
                    "it has another number of fields than {first}, and no header says which they are"
                )));
            }
            self.add_columns(header)?;
        }
        self.rows = None;
        Ok(())
    }

    fn add_columns(&mut self, columns: Vec<InputColumn>) -> Result<()> {
        columns::check(&columns)?;
        if self.columns.is_empty() {
            self.columns = columns;
            return Ok(());
        }
        let disagreement = columns::merge(&mut self.columns, columns, &self.first_file)?;
        let file = self.paths.last().map_or("", |(name, _)| name);
        self.disagreement =
            self.disagreement.take().or(disagreement.map(|error| error.in_file(file)));
        Ok(())
    }
}
