//! One text file: what its start says about it, and its blocks.

use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::InputOptions;
use super::blocks::{Blocks, Cutter, MAX_RECORD, line_breaks, line_end, place, too_long};
use super::decode::{self, Bytes, Census, Packing};
use super::dialect::Dialect;
use super::framing::{Framing, looks_like_json};
use crate::base::error::{Error, Result};
use crate::input::InputFile;
use crate::input::file::Handle;
use crate::options::Format;

/// How much of a file is looked at, unless its first lines are longer.
const SAMPLE: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(super) enum Layout {
    Delimited(Arc<Dialect>),
    Json(Framing),
}

pub(super) struct TextFile {
    pub file: InputFile,
    pub layout: Layout,
    packing: Packing,
    encoding: &'static Encoding,
    /// Whether neither the caller nor the file names the encoding.
    is_guessed: bool,
    /// Whether it is taken for UTF-8 on the strength of its start alone.
    pub is_unchecked: bool,
    /// The offset of the first record in the text as UTF-8, and its line.
    start: (usize, u64),
}

pub(super) fn unreadable(cause: io::Error) -> Error {
    let error = Error::input(format!("cannot read the file: {cause}"));
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => error.with_hint("check that it was copied to its end"),
        _ => error,
    }
}

impl TextFile {
    pub fn open(file: InputFile, handle: &Handle, options: &InputOptions) -> Result<Self> {
        let peek = |mut bytes: Bytes| -> io::Result<(Vec<u8>, Bytes)> {
            let mut head = Vec::new();
            decode::fill(&mut bytes, &mut head, SAMPLE)?;
            Ok((head.clone(), Box::new(io::Cursor::new(head).chain(bytes))))
        };
        let (head, bytes) = peek(Box::new(handle.reader(0))).map_err(unreadable)?;
        let packing = Packing::of(&head);
        let (head, bytes) = packing.unpack(bytes).and_then(peek).map_err(unreadable)?;
        decode::refuse_foreign(&head)?;

        let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
        let known = marked.or(options.encoding()?).or_else(|| decode::evident_encoding(&head));
        let encoding = known.unwrap_or_else(|| {
            let mut census = Census::default();
            census.add(&head, head.len() < SAMPLE);
            census.encoding()
        });
        let format = options.format.or_else(|| Format::of_packed(&file.name));
        let (mut bytes, mut text) = (decode::transcoded(bytes, encoding), Vec::new());
        let mut size = SAMPLE;
        let (layout, start) = loop {
            let is_whole = decode::fill(&mut bytes, &mut text, size).map_err(unreadable)?;
            match detect(&text, is_whole, format, options)? {
                Some(found) => break found,
                None if is_whole => return Err(Error::input("the file is empty")),
                None if size > MAX_RECORD => return Err(too_long().at(place(&file.name, 1))),
                None => size = (size * 8).min(MAX_RECORD + 2),
            }
        };
        let start = (start, line_breaks(&text[..start]) as u64 + 1);
        let (is_guessed, is_unchecked) = (known.is_none(), known.is_none() && encoding == UTF_8);
        Ok(Self { file, layout, packing, encoding, is_guessed, is_unchecked, start })
    }

    fn unpacked(&self) -> Result<Bytes> {
        let bytes = self.packing.unpack(self.file.open()?.reader(0));
        bytes.map_err(|cause| self.file.unreadable(cause))
    }

    pub fn blocks(&self, size: usize) -> Result<Blocks> {
        let (mut text, (start, line)) =
            (decode::transcoded(self.unpacked()?, self.encoding), self.start);
        io::copy(&mut text.by_ref().take(start as u64), &mut io::sink())
            .map_err(|cause| self.file.unreadable(cause))?;
        let cutter = match &self.layout {
            Layout::Delimited(dialect) => Cutter::Delimited(dialect.separator),
            Layout::Json(framing) => Cutter::Json(*framing),
        };
        Ok(Blocks::new(self.file.name.clone(), text, cutter, line, size))
    }

    /// Decides on the encoding from all bytes of the file, once some have not been UTF-8.
    pub fn check_encoding(&mut self) -> Result<()> {
        let (mut bytes, mut census, mut piece) = (self.unpacked()?, Census::default(), Vec::new());
        let mut is_end = false;
        while !is_end {
            let read = decode::fill(&mut bytes, &mut piece, 1 << 20);
            is_end = read.map_err(|cause| self.file.unreadable(cause))?;
            let whole = piece.iter().rposition(u8::is_ascii).filter(|_| !is_end);
            let rest = piece.split_off(whole.map_or(piece.len(), |last| last + 1));
            census.add(&std::mem::replace(&mut piece, rest), true);
        }
        // What precedes the first record has been read as UTF-8, and must not change its length.
        let mut before = Vec::new();
        let read = decode::fill(&mut self.unpacked()?, &mut before, self.start.0);
        read.map_err(|cause| self.file.unreadable(cause))?;
        if before.is_ascii() {
            self.encoding = census.encoding();
        }
        self.is_unchecked = false;
        Ok(())
    }

    pub fn describe(&self) -> String {
        let layout = match &self.layout {
            Layout::Delimited(dialect) => format!("CSV, {}", dialect.describe()),
            Layout::Json(framing) => framing.describe().to_owned(),
        };
        let packing = match self.packing {
            Packing::Plain => "",
            Packing::Gzip => ", gzip",
            Packing::Zstd => ", zstd",
        };
        format!("{layout}, {}{packing}", self.encoding.name())
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = match &self.layout {
            Layout::Delimited(dialect) => dialect.warnings.clone(),
            Layout::Json(_) => Vec::new(),
        };
        if self.is_guessed && self.encoding != UTF_8 {
            let warning = "not UTF-8, so read as Windows-1252; --encoding names another encoding";
            warnings.push(warning.to_owned());
        }
        warnings
    }
}

/// The layout of a file that starts with `text`, and the offset of its first record; `None` if that
/// takes more text.
pub(super) fn detect(
    text: &[u8],
    is_whole: bool,
    format: Option<Format>,
    options: &InputOptions,
) -> Result<Option<(Layout, usize)>> {
    let mut from = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    for _ in 0..options.skip_rows.unwrap_or(0).min(text.len()) {
        from = line_end(text, from).1;
    }
    let rest = text[from..].trim_ascii_start();
    let is_control = |byte: &u8| matches!(byte, 0..=8 | 0x0e..=0x19);
    let is_named = options.format.is_some() || options.delimiter.is_some();
    if !is_named && rest[..line_end(rest, 0).0].iter().any(is_control) {
        return Err(Error::input("the format is not recognised: the file is not text")
            .with_hint("use Parquet, Arrow, CSV or JSON; --format and --encoding name them"));
    }
    let is_json = matches!(format, Some(Format::Json | Format::Jsonl));
    if is_json || (!is_named && looks_like_json(rest)) {
        let is_enough = is_whole || rest.starts_with(b"[") || line_breaks(rest) > 1;
        let framing = (is_enough || text.len() > MAX_RECORD).then(|| Framing::detect(rest));
        return Ok(framing.map(|framing| (Layout::Json(framing), from)));
    }
    if !is_whole && line_breaks(rest) < 3 && text.len() <= MAX_RECORD {
        return Ok(None);
    }
    Ok(Dialect::detect(text, from, is_whole, format, options)?.map(|dialect| {
        let start = dialect.start;
        (Layout::Delimited(Arc::new(dialect)), start)
    }))
}
