//! Giving each file of a dataset its decoder, and making the files agree on their columns.

use std::sync::Arc;

use arrow_schema::TimeUnit;

use super::dispatch::Decoder;
use super::text::TextDecoder;
use crate::base::error::Result;
use crate::convert::InputColumn;
use crate::input::columns;
use crate::input::dataset::Dataset;
use crate::input::file::{Handle, InputFile};
use crate::input::format::arrow::ArrowDecoder;
use crate::input::format::parquet::ParquetDecoder;
use crate::input::format::{self, TextFiles, mixed_formats};
use crate::input::workers::Workers;
use crate::options::{Format, InputOptions};

/// The decoders of a dataset, and what they know before any row is read.
pub(in crate::input) struct OpenedDataset {
    pub decoders: Vec<Decoder>,
    pub columns: Vec<InputColumn>,
    pub rows: Option<u64>,
    /// The file whose columns the others are compared with.
    pub first_file: Arc<str>,
    /// The unit for the INT96 timestamps of a Parquet file, if both units would hold them.
    int96_unit: TimeUnit,
}

pub(in crate::input) fn open(
    dataset: Dataset,
    options: &InputOptions,
    workers: &Workers,
) -> Result<OpenedDataset> {
    let first_file = dataset.fragments.first().map(|fragment| fragment.file.name.clone());
    let mut opened = OpenedDataset {
        decoders: Vec::new(),
        columns: Vec::new(),
        rows: Some(0),
        first_file: first_file.unwrap_or_default(),
        int96_unit: TimeUnit::Nanosecond,
    };
    for fragment in dataset.fragments {
        let name = fragment.file.name.clone();
        opened.add(fragment.file, options).map_err(|error| error.in_file(&name))?;
    }
    if let [Decoder::Text(text)] = &mut opened.decoders[..] {
        text.complete_columns(&mut opened.columns, workers)?;
        if !opened.columns.is_empty() {
            columns::check(&opened.columns).map_err(|error| error.in_file(&opened.first_file))?;
        }
    }
    Ok(opened)
}

impl OpenedDataset {
    fn add(&mut self, file: InputFile, options: &InputOptions) -> Result<()> {
        let handle = file.open()?;
        let format = match options.format {
            Some(format) => format,
            None => format::detect(&file, &handle)?,
        };
        let has_text = matches!(self.decoders[..], [Decoder::Text(_)]);
        match format {
            Format::Parquet | Format::Arrow if has_text => Err(mixed_formats()),
            Format::Parquet => self.add_parquet(file, options),
            Format::Arrow => self.add_arrow(file),
            Format::Csv | Format::Tsv | Format::Jsonl | Format::Json => {
                self.add_text(file, &handle, options)
            }
        }
    }

    fn add_parquet(&mut self, file: InputFile, options: &InputOptions) -> Result<()> {
        let (decoder, summary) = ParquetDecoder::open(file, self.int96_unit)?;
        if decoder.int96_unit == TimeUnit::Microsecond && self.int96_unit != TimeUnit::Microsecond {
            self.start_over_in_microseconds(options)?;
        }
        self.add_columns(summary.columns)?;
        self.rows = self.rows.map(|rows| rows.saturating_add(summary.rows));
        self.decoders.push(Decoder::Parquet(decoder));
        Ok(())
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
        let (schema, decoder) = ArrowDecoder::of_file(file)?;
        self.add_columns(columns::of_schema(&schema))?;
        self.rows = None;
        self.decoders.push(Decoder::Arrow(decoder));
        Ok(())
    }

    fn add_text(&mut self, file: InputFile, handle: &Handle, options: &InputOptions) -> Result<()> {
        if self.decoders.is_empty() {
            let text = TextDecoder::new(TextFiles::new(options));
            self.decoders.push(Decoder::Text(Box::new(text)));
        }
        let [Decoder::Text(text)] = &mut self.decoders[..] else {
            return Err(mixed_formats());
        };
        if let Some(header) = text.files.add(file, handle)? {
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
        columns::merge(&mut self.columns, columns, &self.first_file)
    }
}
