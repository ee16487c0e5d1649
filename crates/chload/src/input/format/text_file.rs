//! One text file: what its start says about it, and its blocks.

use std::sync::Arc;

use super::blocks::{Blocks, Cutter};
use super::csv::Dialect;
use super::json::{Envelope, Framing, looks_like_json};
use crate::base::error::{Error, Result};
use crate::input::file::{Handle, InputFile};
use crate::input::text::block::{longest_buffer, record_too_long};
use crate::input::text::lines::{count_line_breaks, line_end, line_location, next_line};
use crate::input::text::stream::{fill, read_failed};
use crate::input::text::{self, PlainText, SAMPLE_BYTES};
use crate::options::{Format, InputOptions};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Debug)]
pub(super) enum TextLayout {
    Delimited(Arc<Dialect>),
    Json(Framing),
}

pub(super) struct TextFile {
    pub text: PlainText,
    pub layout: TextLayout,
    /// The offset of the first record in the text as UTF-8.
    pub first_record: usize,
    /// The line of the first record.
    first_line: u64,
    /// The key under which a JSON object has the records.
    records_key: Option<String>,
    /// The name of the sheet that the text was made from.
    pub sheet: Option<String>,
}

impl TextFile {
    /// Reads as much of `file` as it takes to tell its layout. It is `None` if the file has no record.
    pub fn open(
        file: InputFile,
        handle: &Handle,
        options: &InputOptions,
        longest_record: usize,
    ) -> Result<Option<Self>> {
        let format = options.format.or_else(|| Format::of_packed(&*file.name));
        let (text, mut stream) = text::open(file, handle, options.encoding()?)?;
        let mut sample = Vec::new();
        let mut size = SAMPLE_BYTES;
        loop {
            let is_whole = fill(&mut stream, &mut sample, size).map_err(read_failed)?;
            if let Some((layout, first_record)) =
                detect_layout(&sample, is_whole, size <= longest_record, format, options)?
            {
                let first_line = count_line_breaks(&sample[..first_record]) as u64 + 1;
                let records_key = options.records.clone();
                return Ok(Some(Self {
                    text,
                    layout,
                    first_record,
                    first_line,
                    records_key,
                    sheet: None,
                }));
            }
            if is_whole {
                return Ok(None);
            }
            if size > longest_record {
                return Err(record_too_long(longest_record).at(line_location(&text.file.name, 1)));
            }
            size = (size * 8).min(longest_buffer(longest_record));
        }
    }

    pub fn dialect(&self) -> Option<&Dialect> {
        match &self.layout {
            TextLayout::Delimited(dialect) => Some(dialect),
            TextLayout::Json(_) => None,
        }
    }

    pub fn blocks(&self, block_bytes: usize, longest_record: usize) -> Result<Blocks> {
        let mut records = self.text.read_from(self.first_record)?;
        if let Some(key) = &self.records_key {
            records = Box::new(Envelope::new(records, key));
        }
        let cutter = match &self.layout {
            TextLayout::Delimited(dialect) => Cutter::Delimited(dialect.separator),
            TextLayout::Json(framing) => Cutter::Json(*framing),
        };
        Ok(Blocks::new(
            self.text.file.name.clone(),
            records,
            cutter,
            self.first_line,
            block_bytes,
            longest_record,
        ))
    }

    pub fn describe(&self) -> String {
        if let (Some(sheet), Some(dialect)) = (&self.sheet, self.dialect()) {
            return format!("the sheet `{sheet}`, {}", dialect.describe_header());
        }
        let layout = match &self.layout {
            TextLayout::Delimited(dialect) => format!("CSV, {}", dialect.describe()),
            TextLayout::Json(framing) => framing.describe().to_owned(),
        };
        format!("{layout}, {}", self.text.describe())
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(dialect) = self.dialect() {
            warnings.clone_from(&dialect.warnings);
        }
        warnings.extend(self.text.warning());
        warnings
    }
}

/// The layout of a file that starts with `sample`, and the offset of its first record. It is `None`
/// if that takes more text. `format` is what the caller or the file's name says.
fn detect_layout(
    sample: &[u8],
    is_whole: bool,
    has_room: bool,
    format: Option<Format>,
    options: &InputOptions,
) -> Result<Option<(TextLayout, usize)>> {
    let mut start = if sample.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    for _ in 0..options.skip_rows.unwrap_or(0).min(sample.len()) {
        start = next_line(sample, start);
    }
    let content = sample[start..].trim_ascii_start();
    let is_stated = options.format.is_some() || options.delimiter.is_some();
    let is_binary = |byte: &u8| matches!(byte, 0..=8 | 0x0e..=0x19);
    if !is_stated && content[..line_end(content, 0)].iter().any(is_binary) {
        return Err(Error::input("the format is not recognised: the file is not text")
            .with_hint("use Parquet, Arrow, CSV or JSON; --format and --encoding name them"));
    }
    if options.records.is_some() {
        return Ok(Some((TextLayout::Json(Framing::BeforeArray), start)));
    }
    let can_grow = !is_whole && has_room;
    let is_json = matches!(format, Some(Format::Json | Format::Jsonl))
        || (!is_stated && looks_like_json(content));
    if is_json {
        if can_grow && !content.starts_with(b"[") && count_line_breaks(content) < 2 {
            return Ok(None);
        }
        return Ok(Some((TextLayout::Json(Framing::detect(content)), start)));
    }
    if can_grow && count_line_breaks(content) < 3 {
        return Ok(None);
    }
    let Some(dialect) = Dialect::detect(sample, start, is_whole, format, options)? else {
        return Ok(None);
    };
    let first_record = dialect.first_row;
    Ok(Some((TextLayout::Delimited(Arc::new(dialect)), first_record)))
}
