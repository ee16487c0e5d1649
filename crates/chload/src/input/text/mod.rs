//! CSV, TSV and JSON, as people save them.
//!
//! One thread at a time cuts a file into [`blocks`] of whole records; any thread turns a block into
//! columns of [`cells`], which `conform` parses as the table's types. Where those types are not
//! given, or the cells are not plainly spelled, a [`survey`] reads everything once beforehand.

mod blocks;
mod cells;
mod csv;
mod decode;
mod dialect;
mod file;
mod framing;
mod json;
mod profile;
mod quotes;
mod settle;
mod shape;
mod survey;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};

use crate::options::InputOptions;
pub(crate) use cells::{BadRow, Origin};

use self::blocks::{BLOCK, Block};
use self::cells::Cells;
use self::file::{Layout, TextFile};
use self::json::Keys;
use self::survey::Findings;
use super::file::Handle;
use super::{Chunk, InputFile, Task, Tasks, Workers};
use crate::base::error::{Error, Result};
use crate::convert::{DecimalStyle, InputColumn, Notation, Nulls};

/// The text files of an input: all delimited, or all JSON.
pub(super) struct Text {
    pub options: InputOptions,
    pub is_surveyed: bool,
    files: Vec<TextFile>,
    /// The keys of all JSON records.
    keys: Arc<Keys>,
    /// What was seen of JSON while its keys were gathered.
    seen: Option<Findings>,
    null_words: Arc<[String]>,
    block_size: usize,
}

/// The rows of one block.
enum Rows {
    Delimited(csv::Rows, Arc<dialect::Dialect>),
    Json(json::Rows),
}

impl Text {
    pub fn new(options: &InputOptions) -> Self {
        Self {
            options: options.clone(),
            is_surveyed: false,
            files: Vec::new(),
            keys: Arc::default(),
            seen: None,
            null_words: options.null.iter().map(|word| word.trim().to_owned()).collect(),
            block_size: BLOCK,
        }
    }

    /// Looks at the start of `file`, and gives the columns that its header names, if it has one.
    pub fn add(&mut self, file: InputFile, handle: &Handle) -> Result<Option<Vec<InputColumn>>> {
        let real = |path: &std::path::Path| path.canonicalize().ok();
        let rejects = self.options.rejects.as_deref().and_then(real);
        if rejects.is_some() && rejects == real(file.name.as_ref().as_ref()) {
            return Err(Error::config("--rejects names this file, which is an input")
                .with_hint("write the rejected rows somewhere else"));
        }
        let file = TextFile::open(file, handle, &self.options)?;
        let columns = match &file.layout {
            Layout::Delimited(dialect) => Some(dialect.names.iter().map(|n| column(n)).collect()),
            Layout::Json(_) => None,
        };
        if !self.files.is_empty() && self.is_json() != columns.is_none() {
            return Err(mixed_formats());
        }
        self.files.push(file);
        Ok(columns)
    }

    /// Completes the `columns` of the headers, or finds those of JSON, with the notation that a load
    /// in one pass tries.
    pub fn complete(&mut self, columns: &mut Vec<InputColumn>, workers: &Workers) -> Result<()> {
        if self.is_json() {
            self.gather_keys(workers)?;
            *columns = self.keys.names.iter().map(|name| column(name)).collect();
        }
        let marks = match self.options.decimal_comma {
            _ if self.is_json() => DecimalStyle::Plain,
            Some(true) => DecimalStyle::Comma,
            None if self.has_semicolons() => DecimalStyle::Wary,
            _ => DecimalStyle::Plain,
        };
        let notation = Notation { marks, dates: self.options.dates()?, placeholders: None };
        columns.iter_mut().for_each(|column| column.cells = Some(notation.clone()));
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &InputFile> {
        self.files.iter().map(|text| &text.file)
    }

    fn is_json(&self) -> bool {
        self.files.first().is_some_and(|file| matches!(file.layout, Layout::Json(_)))
    }

    /// Spreadsheets write semicolons where the comma is the decimal mark.
    fn has_semicolons(&self) -> bool {
        let has = |file: &TextFile| match &file.layout {
            Layout::Delimited(dialect) => dialect.separator.byte == b';',
            Layout::Json(_) => false,
        };
        self.files.iter().any(has)
    }

    /// What was detected in the files.
    pub fn notes(&self) -> Vec<String> {
        self.by_file(|file| vec![file.describe()])
    }

    /// What was guessed about the files.
    pub fn warnings(&self) -> Vec<String> {
        self.by_file(TextFile::warnings)
    }

    /// Each remark once, with the files that it is about.
    fn by_file(&self, remarks: impl Fn(&TextFile) -> Vec<String>) -> Vec<String> {
        const LISTED: usize = 20;
        let mut found: HashMap<String, (usize, &str, usize)> = HashMap::new();
        for file in &self.files {
            for remark in remarks(file) {
                let order = found.len();
                found.entry(remark).or_insert((order, &file.file.name, 0)).2 += 1;
            }
        }
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by_key(|(_, (order, ..))| *order);
        let more = found.len().checked_sub(LISTED + 1).map(|more| more + 1);
        let lines = found.into_iter().take(LISTED).map(|(remark, (_, first, count))| match count {
            1 => format!("{first}: {remark}"),
            _ => format!("{first} and {} more: {remark}", count - 1),
        });
        lines.chain(more.map(|more| format!("and {more} more like these"))).collect()
    }

    /// All blocks, each with the position of its file.
    fn blocks(&self) -> impl Iterator<Item = Result<(usize, Block)>> + Send {
        self.files.iter().enumerate().flat_map(|(at, file)| {
            let (blocks, error) = match file.blocks(self.block_size) {
                Ok(blocks) => (Some(blocks), None),
                Err(error) => (None, Some(Err(error))),
            };
            blocks.into_iter().flatten().chain(error).map(move |block| Ok((at, block?)))
        })
    }

    /// What takes a block of the file at `position` apart, on whichever thread calls it.
    fn parser(&self, position: usize) -> impl FnOnce(Block) -> Rows + Send + 'static {
        let (layout, keys) = (self.files[position].layout.clone(), self.keys.clone());
        let null_words = self.null_words.clone();
        move |block| match layout {
            Layout::Delimited(dialect) => {
                Rows::Delimited(csv::Rows::new(block, dialect.clone(), null_words), dialect)
            }
            Layout::Json(_) => Rows::Json(json::Rows::new(block, keys, null_words)),
        }
    }

    pub fn tasks(&self) -> Tasks<'_> {
        Box::new(self.blocks().map(|block| {
            let (position, block) = block?;
            let (parse, file, known) =
                (self.parser(position), block.file.clone(), self.keys.clone());
            let chunks = std::iter::once_with(move || parse(block)).flat_map(move |mut rows| {
                let (file, known) = (file.clone(), known.clone());
                std::iter::from_fn(move || {
                    let cells = rows.next()?;
                    // Keys that only bad rows have are no columns.
                    let names = match &rows {
                        Rows::Delimited(..) => rows.names(),
                        Rows::Json(_) => &known.names,
                    };
                    Some(cells.and_then(|cells| chunk(cells, names, &file)))
                })
            });
            Ok(Box::new(chunks) as Task)
        }))
    }
}

impl Rows {
    fn next(&mut self) -> Option<Result<Cells>> {
        match self {
            Self::Delimited(rows, _) => rows.next(),
            Self::Json(rows) => rows.next(),
        }
    }

    /// The names of the columns that were last given.
    fn names(&self) -> &[String] {
        match self {
            Self::Delimited(_, dialect) => &dialect.names,
            Self::Json(rows) => &rows.keys.names,
        }
    }
}

/// Cells are views of bytes, since views of text would each be checked again for UTF-8.
fn chunk(cells: Cells, names: &[String], file: &Arc<str>) -> Result<Chunk> {
    let fields = names.iter().map(|name| Field::new(name, DataType::BinaryView, true));
    let columns = cells.columns.into_iter().take(names.len());
    let columns = columns.map(|array| Arc::new(array) as ArrayRef).collect();
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns);
    let batch = batch.map_err(|cause| Error::input(cause.to_string()).in_file(file))?;
    Ok(Chunk {
        batch,
        file: Some(file.clone()),
        rows_before: 0,
        text: Some(Arc::new(cells.origin)),
    })
}

fn column(name: &str) -> InputColumn {
    InputColumn {
        field: Arc::new(Field::new(name, DataType::Utf8View, true)),
        nulls: Nulls::Unknown,
        cells: Some(Notation::default()),
        inferred: None,
    }
}

pub(super) fn mixed_formats() -> Error {
    Error::input("its format is not that of the files before it")
        .with_hint("load CSV, JSON and typed files one after another")
}

/// The error for the bad row that is one too many.
pub(crate) fn over_limit(error: Error, max_errors: u64) -> Error {
    match max_errors {
        0 => error,
        _ => error
            .reworded(|why| {
                format!("{why}\n  there are more bad rows than --max-errors {max_errors}")
            })
            .with_hint("mend the input, or raise --max-errors"),
    }
}

#[cfg(test)]
mod tests;
