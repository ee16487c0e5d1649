//! From the bytes of a file to UTF-8: compression, encodings, and files that are no text at all.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::base::error::{Error, Result};

pub(super) type Bytes = Box<dyn Read + Send>;

const BUFFER: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    Plain,
    Gzip,
    Zstd,
}

impl Packing {
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // A stream may open with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::Plain,
        }
    }

    pub fn unpack(self, bytes: impl Read + Send + 'static) -> io::Result<Bytes> {
        let buffered = |bytes| BufReader::with_capacity(BUFFER, bytes);
        Ok(match self {
            Self::Plain => Box::new(bytes),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(bytes))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(buffered(bytes))?),
        })
    }
}

/// Refuses a file whose first bytes are those of a format that is not read.
pub(super) fn refuse_foreign(head: &[u8]) -> Result<()> {
    const EXPORT: &str = "save or export the table as CSV or Parquet";
    const UNPACK: &str = "unpack it first; gzip and zstd are read around text only";
    let holds = |part: &[u8]| memchr::memmem::find(head, part).is_some();
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    let opens = |tag: &str| {
        text.get(..tag.len()).is_some_and(|own| own.eq_ignore_ascii_case(tag.as_bytes()))
    };
    let (what, hint) = match head {
        [b'P', b'K', 3, 4, ..] if holds(b"xl/") || holds(b"[Content_Types].xml") => {
            ("an Excel spreadsheet", EXPORT)
        }
        [b'P', b'K', 3, 4, ..] if holds(b"opendocument") => ("an OpenDocument spreadsheet", EXPORT),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("an Excel spreadsheet", EXPORT),
        [b'P', b'K', 3, 4, ..] => ("a ZIP archive or a spreadsheet", UNPACK),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => ("compressed with bzip2", UNPACK),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("compressed with xz", UNPACK),
        [0x04, 0x22, 0x4d, 0x18, ..] => ("compressed with LZ4", UNPACK),
        [b'7', b'z', 0xbc, 0xaf, ..] => ("a 7-Zip archive", UNPACK),
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => ("a tar archive", UNPACK),
        [b'P', b'A', b'R', b'1', 0..=0x1f, ..] => ("Parquet, and not text", UNPACK),
        [b'O', b'b', b'j', 1, ..] => ("an Avro file", EXPORT),
        [b'O', b'R', b'C', ..] if head.contains(&0) => ("an ORC file", EXPORT),
        [b'%', b'P', b'D', b'F', b'-', ..] => ("a PDF document", EXPORT),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => ("UTF-32 text", "save it as UTF-8"),
        _ if head.starts_with(b"SQLite format 3\0") => ("an SQLite database", EXPORT),
        _ if ["<?xml", "<html", "<!doctype", "<table"].into_iter().any(opens) => {
            ("XML or HTML", EXPORT)
        }
        _ => return Ok(()),
    };
    Err(Error::input(format!("the file is {what}, which is not read")).with_hint(hint))
}

/// The encoding that a file's start shows, with or without a mark, unless it has to be guessed.
pub(super) fn evident_encoding(head: &[u8]) -> Option<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(head) {
        return Some(encoding);
    }
    // Delimiters, digits and line ends have a zero byte each in UTF-16, always on the same side.
    let units = head[..head.len().min(512)].as_chunks::<2>().0;
    let zeros = |side: usize| units.iter().filter(|unit| unit[side] == 0).count();
    let is_side = |side: usize| zeros(side) * 3 > units.len() && zeros(side) > zeros(1 - side) * 8;
    [(1, UTF_16LE), (0, UTF_16BE)].into_iter().find(|(side, _)| is_side(*side)).map(|(_, own)| own)
}

/// Counts that tell a legacy encoding from UTF-8 with some damage.
#[derive(Default)]
pub(super) struct Census {
    valid: usize,
    invalid: usize,
}

impl Census {
    /// `bytes` may stop in the middle of a character, unless they are `whole`.
    pub fn add(&mut self, bytes: &[u8], whole: bool) {
        let cut = bytes.iter().rposition(u8::is_ascii).map_or(0, |last| last + 1);
        for chunk in bytes[..if whole { bytes.len() } else { cut }].utf8_chunks() {
            self.valid += chunk.valid().bytes().filter(|byte| *byte >= 0xc0).count();
            self.invalid += usize::from(!chunk.invalid().is_empty());
        }
    }

    /// Legacy text forms a UTF-8 character only by rare accident.
    pub fn encoding(&self) -> &'static Encoding {
        if self.invalid > self.valid * 20 { WINDOWS_1252 } else { UTF_8 }
    }
}

/// `bytes` as UTF-8, with any mark kept. What is invalid in `encoding` stays invalid, so that its
/// row is refused; ready-made readers would put a replacement character there.
pub(super) fn transcoded(bytes: Bytes, encoding: &'static Encoding) -> Bytes {
    if encoding == UTF_8 {
        return bytes;
    }
    Box::new(Transcoder {
        bytes: BufReader::with_capacity(BUFFER, bytes),
        decoder: Some(encoding.new_decoder_without_bom_handling()),
        text: io::Cursor::default(),
    })
}

struct Transcoder {
    bytes: BufReader<Bytes>,
    decoder: Option<Decoder>,
    text: io::Cursor<Vec<u8>>,
}

impl Read for Transcoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let (true, Some(decoder)) = (self.text.fill_buf()?.is_empty(), &mut self.decoder) {
            let bytes = self.bytes.fill_buf()?;
            let (last, mut text) = (bytes.is_empty(), std::mem::take(&mut self.text).into_inner());
            text.resize(bytes.len().min(4096) * 3 + 16, 0);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, last);
            text.truncate(written);
            match result {
                DecoderResult::Malformed(..) => text.push(0xff),
                DecoderResult::InputEmpty if last => self.decoder = None,
                _ => {}
            }
            self.bytes.consume(read);
            self.text = io::Cursor::new(text);
        }
        self.text.read(out)
    }
}

/// Reads until `buffer` has `length` bytes, and says whether the stream ended before that.
pub(super) fn fill(bytes: &mut dyn Read, buffer: &mut Vec<u8>, length: usize) -> io::Result<bool> {
    let mut filled = buffer.len();
    while filled < length {
        if filled == buffer.len() {
            // Most files are small, and never need the whole buffer.
            buffer.resize(if filled == 0 { length.min(64 << 10) } else { length }, 0);
        }
        match bytes.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    buffer.truncate(filled);
    Ok(filled < length)
}
