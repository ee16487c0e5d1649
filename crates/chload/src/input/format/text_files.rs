//! The text files of an input, read as columns of cells.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};

use super::csv::CsvRows;
use super::detect::mixed_formats;
use super::json::{JsonRows, Keys};
use super::text_file::{TextFile, TextLayout};
use crate::base::error::{Error, Result};
use crate::convert::{InputColumn, Placeholders};
use crate::input::chunk::{Chunk, Task, Tasks};
use crate::input::file::{Handle, InputFile};
use crate::input::text::block::{BLOCK_BYTES, Block};
use crate::input::text::cells::Cells;
use crate::input::workers::Workers;
use crate::options::{Format, InputOptions};

/// Files that are all delimited, or all JSON.
pub(in crate::input) struct TextFiles {
    pub options: InputOptions,
    /// Tests make it small, so that blocks end everywhere.
    pub block_bytes: usize,
    longest_record: usize,
    files: Vec<TextFile>,
    /// The names of the files that had no record, such as nothing in gzip.
    pub empty: Vec<Arc<str>>,
    /// Whether any [`Sheet::has_fractions`].
    pub has_sheet_fractions: bool,
    /// The keys of all JSON records, once they have been gathered.
    keys: Arc<Keys>,
    null_words: Arc<[String]>,
}

/// One sheet of a spreadsheet, as CSV.
#[cfg_attr(not(feature = "spreadsheets"), allow(dead_code, reason = "only that feature makes one"))]
pub(in crate::input) struct Sheet {
    pub name: String,
    pub text: InputFile,
    /// Whether a number in it has a decimal point, which must not be taken for a thousands separator.
    pub has_fractions: bool,
}

/// A block, with the position of its file among the [`TextFiles`].
pub(in crate::input) struct FileBlock {
    pub file: usize,
    pub block: Block,
}

impl TextFiles {
    pub fn new(options: &InputOptions, workers: &Workers) -> Self {
        Self {
            options: options.clone(),
            block_bytes: BLOCK_BYTES,
            longest_record: workers.longest_record(),
            files: Vec::new(),
            empty: Vec::new(),
            has_sheet_fractions: false,
            keys: Arc::default(),
            null_words: options.null.iter().map(|word| word.trim().to_owned()).collect(),
        }
    }

    /// Looks at the start of `file`, and gives its columns if it is delimited.
    pub fn add(&mut self, file: InputFile, handle: &Handle) -> Result<Option<Vec<InputColumn>>> {
        if self.is_rejects_file(&file) {
            return Err(Error::config("--rejects names this file, which is an input")
                .with_hint("write the rejected rows somewhere else"));
        }
        let name = file.name.clone();
        let Some(file) = TextFile::open(file, handle, &self.options, self.longest_record)? else {
            self.empty.push(name);
            return Ok(None);
        };
        self.push(file)
    }

    /// Like [`TextFiles::add`], for the text that was made from a sheet.
    pub fn add_sheet(&mut self, sheet: Sheet) -> Result<Option<Vec<InputColumn>>> {
        if sheet.has_fractions && self.options.decimal_comma == Some(true) {
            return Err(Error::config(
                "--decimal-comma does not apply to a sheet that has fractions as numbers",
            ));
        }
        self.has_sheet_fractions |= sheet.has_fractions;
        let options = InputOptions {
            format: Some(Format::Csv),
            delimiter: Some(",".to_owned()),
            encoding: Some("utf-8".to_owned()),
            skip_rows: self.options.skip_rows,
            no_header: self.options.no_header,
            ..InputOptions::default()
        };
        let handle = sheet.text.open()?;
        let file = TextFile::open(sheet.text, &handle, &options, self.longest_record)?;
        let mut file =
            file.ok_or_else(|| Error::input(format!("the sheet `{}` has no rows", sheet.name)))?;
        file.sheet = Some(sheet.name);
        self.push(file)
    }

    fn push(&mut self, file: TextFile) -> Result<Option<Vec<InputColumn>>> {
        let is_json = file.dialect().is_none();
        if !self.files.is_empty() && is_json != self.is_json() {
            return Err(mixed_formats());
        }
        let names = file.dialect().map(|dialect| &dialect.names);
        let columns =
            names.map(|names| names.iter().map(|name| InputColumn::of_cells(name)).collect());
        self.files.push(file);
        Ok(columns)
    }

    /// Applies [`super::csv::Dialect::with_spread_names`] if it suits every file, and gives
    /// the new names.
    pub fn spread_names(&mut self, spread: &dyn Fn(&str) -> Vec<String>) -> Option<Vec<String>> {
        let dialects = self.files.iter().map(|file| file.dialect()?.with_spread_names(spread));
        let dialects: Vec<_> = dialects.collect::<Option<_>>()?;
        let names = dialects.first()?.names.clone();
        for (file, dialect) in self.files.iter_mut().zip(dialects) {
            file.layout = TextLayout::Delimited(Arc::new(dialect));
        }
        Some(names)
    }

    fn is_rejects_file(&self, file: &InputFile) -> bool {
        let Some(Ok(rejects)) = self.options.rejects.as_deref().map(Path::canonicalize) else {
            return false;
        };
        Path::new(&*file.name).canonicalize().is_ok_and(|input| input == rejects)
    }

    /// Whether the keys are only those of the first JSON records.
    pub fn presumes_keys(&self) -> bool {
        self.keys.presumed_sparse.is_some()
    }

    pub fn set_keys(&mut self, keys: Keys) {
        self.keys = Arc::new(keys);
    }

    pub fn input_files(&self) -> impl Iterator<Item = &InputFile> {
        self.files.iter().map(|file| &file.text.file)
    }

    pub fn is_json(&self) -> bool {
        self.files.first().is_some_and(|file| file.dialect().is_none())
    }

    /// Spreadsheets write semicolons where the comma is the decimal mark.
    pub fn has_semicolons(&self) -> bool {
        let mut dialects = self.files.iter().filter_map(TextFile::dialect);
        dialects.any(|dialect| dialect.separator.byte == b';')
    }

    /// The cells that may stand for null. The usual words do only if the caller has named none.
    pub fn placeholders(&self) -> Placeholders {
        if self.options.null.is_empty() { Placeholders::Usual } else { Placeholders::Blank }
    }

    /// Whether `block` shows that its file may have been wrongly taken for UTF-8.
    pub fn casts_doubt_on_encoding(&self, block: &FileBlock) -> bool {
        self.files[block.file].text.is_presumed_utf8()
            && simdutf8::basic::from_utf8(&block.block.bytes).is_err()
    }

    /// Guesses the encoding of the file at `position` again, from all of its bytes.
    pub fn guess_encoding_again(&mut self, position: usize) -> Result<()> {
        let file = &mut self.files[position];
        file.text.guess_encoding_from_all(file.first_record)
    }

    /// What was detected in the files.
    pub fn notes(&self) -> Vec<String> {
        self.summarize(|file| vec![file.describe()])
    }

    /// What was guessed about the files.
    pub fn warnings(&self) -> Vec<String> {
        self.summarize(TextFile::warnings)
    }

    /// Each different remark once, with the files that it is about.
    fn summarize(&self, remarks_of: impl Fn(&TextFile) -> Vec<String>) -> Vec<String> {
        const MAX_LISTED: usize = 20;
        let mut remarks = Vec::new();
        let mut files_of: HashMap<String, Vec<&str>> = HashMap::new();
        for file in &self.files {
            for remark in remarks_of(file) {
                let files = files_of.entry(remark.clone()).or_default();
                if files.is_empty() {
                    remarks.push(remark);
                }
                files.push(&file.text.file.name);
            }
        }
        let mut lines = Vec::new();
        for remark in remarks.iter().take(MAX_LISTED) {
            let files = &files_of[remark];
            lines.push(match files.len() - 1 {
                0 => format!("{}: {remark}", files[0]),
                others => format!("{} and {others} more: {remark}", files[0]),
            });
        }
        if remarks.len() > MAX_LISTED {
            lines.push(format!("and {} more like these", remarks.len() - MAX_LISTED));
        }
        lines
    }

    /// The blocks of all files, in order.
    pub fn blocks(&self) -> impl Iterator<Item = Result<FileBlock>> + Send {
        self.files.iter().enumerate().flat_map(|(position, file)| {
            let blocks: Box<dyn Iterator<Item = Result<Block>> + Send> =
                match file.blocks(self.block_bytes, self.longest_record) {
                    Ok(blocks) => Box::new(blocks),
                    Err(error) => Box::new(std::iter::once(Err(error))),
                };
            blocks.map(move |block| Ok(FileBlock { file: position, block: block? }))
        })
    }

    /// A function that gives the rows of `block`. Blocks are cut by one thread at a time, so all
    /// further work is left to the thread that calls it.
    pub fn parser(&self, block: FileBlock) -> impl FnOnce() -> BlockRows + Send + 'static {
        let layout = self.files[block.file].layout.clone();
        let keys = self.keys.clone();
        let null_words = self.null_words.clone();
        move || match layout {
            TextLayout::Delimited(dialect) => {
                BlockRows::Delimited(CsvRows::new(block.block, dialect, null_words))
            }
            TextLayout::Json(_) => BlockRows::Json(JsonRows::new(block.block, keys, null_words)),
        }
    }

    /// One task for each block.
    pub fn tasks(&self) -> Tasks<'_> {
        Box::new(self.blocks().map(|block| {
            let block = block?;
            let file = block.block.file.clone();
            let keys = self.keys.clone();
            let rows = std::iter::once_with(self.parser(block));
            let chunks = rows.flat_map(move |rows| rows.into_chunks(file.clone(), keys.clone()));
            Ok(Box::new(chunks) as Task)
        }))
    }
}

/// The rows of one block.
pub(in crate::input) enum BlockRows {
    Delimited(CsvRows),
    Json(JsonRows),
}

impl BlockRows {
    /// The cells of as many more rows as make a chunk.
    pub fn next_cells(&mut self) -> Result<Option<Cells>> {
        match self {
            Self::Delimited(rows) => rows.next_cells(),
            Self::Json(rows) => rows.next_cells(),
        }
    }

    /// The names of the columns of the cells that were last given.
    pub fn names(&self) -> &[String] {
        match self {
            Self::Delimited(rows) => rows.names(),
            Self::Json(rows) => rows.names(),
        }
    }

    /// The chunks of JSON have only the columns of `keys`. Unless those are presumed, any other key is
    /// one that only bad rows have.
    fn into_chunks(
        mut self,
        file: Arc<str>,
        keys: Arc<Keys>,
    ) -> impl Iterator<Item = Result<Chunk>> {
        std::iter::from_fn(move || {
            let cells = self.next_cells().transpose()?;
            let names = match &self {
                Self::Delimited(rows) => rows.names(),
                Self::Json(_) => &keys.names,
            };
            Some(cells.and_then(|cells| {
                keys.confirm(&cells)?;
                to_chunk(cells, names, &file)
            }))
        })
    }
}

/// Cells are views of bytes, since views of text would each be checked again for UTF-8.
fn to_chunk(cells: Cells, names: &[String], file: &Arc<str>) -> Result<Chunk> {
    let fields: Vec<_> =
        names.iter().map(|name| Field::new(name, DataType::BinaryView, true)).collect();
    let columns = cells.columns.into_iter().take(names.len());
    let columns = columns.map(|array| Arc::new(array) as ArrayRef).collect();
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
        .map_err(|cause| Error::input(cause.to_string()).in_file(file))?;
    let origin = Some(Arc::new(cells.origin));
    Ok(Chunk { batch, file: Some(file.clone()), rows_before: 0, origin, selected: None })
}
