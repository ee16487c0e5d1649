//! From the bytes of a file to UTF-8, whatever its compression and encoding.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};

use super::encoding::{Census, transcoded, unmarked_utf16};
use super::foreign::refuse_foreign;
use super::packing::Packing;
use super::stream::{ByteStream, fill, read_failed};
use crate::base::error::Result;
use crate::input::file::{Handle, InputFile};

/// How much of the start of a file is looked at, to tell how it is written.
pub(in crate::input) const SAMPLE_BYTES: usize = 64 << 10;

/// A file whose compression and encoding are known, so that it can be read as UTF-8 again.
pub(in crate::input) struct PlainText {
    pub file: InputFile,
    packing: Packing,
    encoding: &'static Encoding,
    evidence: EncodingEvidence,
}

/// What the choice of an encoding rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EncodingEvidence {
    /// The caller named it, or the file has a byte-order mark or the zeros of UTF-16.
    Stated,
    GuessedFromStart,
    GuessedFromAll,
}

/// Opens `file` as text, and gives that text from its start. A byte-order mark wins over the
/// encoding that the caller has `named`. Without either, the encoding is guessed.
pub(in crate::input) fn open(
    file: InputFile,
    handle: &Handle,
    named: Option<&'static Encoding>,
) -> Result<(PlainText, ByteStream)> {
    let (head, bytes) = peek(Box::new(handle.reader(0))).map_err(read_failed)?;
    let packing = Packing::of(&head);
    let (head, bytes) = packing.unpack(bytes).and_then(peek).map_err(read_failed)?;
    refuse_foreign(&head)?;

    let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
    let text = match marked.or(named).or_else(|| unmarked_utf16(&head)) {
        Some(encoding) => PlainText { file, packing, encoding, evidence: EncodingEvidence::Stated },
        None => {
            let mut census = Census::default();
            census.add(&head, head.len() < SAMPLE_BYTES);
            let evidence = EncodingEvidence::GuessedFromStart;
            PlainText { file, packing, encoding: census.encoding(), evidence }
        }
    };
    let stream = transcoded(bytes, text.encoding);
    Ok((text, stream))
}

/// The start of `bytes`, and a stream that still has all of them.
fn peek(mut bytes: ByteStream) -> io::Result<(Vec<u8>, ByteStream)> {
    let mut head = Vec::new();
    fill(&mut bytes, &mut head, SAMPLE_BYTES)?;
    let whole = io::Cursor::new(head.clone()).chain(bytes);
    Ok((head, Box::new(whole)))
}

impl PlainText {
    /// The text from `offset`, which counts its bytes as UTF-8.
    pub fn read_from(&self, offset: usize) -> Result<ByteStream> {
        let mut text = transcoded(self.unpacked()?, self.encoding);
        io::copy(&mut text.by_ref().take(offset as u64), &mut io::sink())
            .map_err(|cause| self.file.unreadable(cause))?;
        Ok(text)
    }

    fn unpacked(&self) -> Result<ByteStream> {
        let bytes = self.file.open()?.reader(0);
        self.packing.unpack(bytes).map_err(|cause| self.file.unreadable(cause))
    }

    /// Whether it is taken for UTF-8 only because its start is valid.
    pub fn is_presumed_utf8(&self) -> bool {
        self.encoding == UTF_8 && self.evidence == EncodingEvidence::GuessedFromStart
    }

    /// Guesses the encoding again, from all bytes of the file. The first `header_bytes` have
    /// already been read as UTF-8, so the encoding changes only if they read the same in any.
    pub fn guess_encoding_from_all(&mut self, header_bytes: usize) -> Result<()> {
        const PIECE_BYTES: usize = 1 << 20;
        let unreadable = |cause| self.file.unreadable(cause);
        let mut bytes = self.unpacked()?;
        let mut census = Census::default();
        let mut piece = Vec::new();
        let mut is_end = false;
        while !is_end {
            is_end = fill(&mut bytes, &mut piece, PIECE_BYTES).map_err(unreadable)?;
            // A piece with no ASCII byte is counted whole, or the buffer would never have room
            // again.
            let takes_all = is_end || !piece.iter().any(u8::is_ascii);
            let taken = census.add(&piece, takes_all);
            piece.drain(..taken);
        }
        let mut header = Vec::new();
        fill(&mut self.unpacked()?, &mut header, header_bytes).map_err(unreadable)?;
        if header.is_ascii() {
            self.encoding = census.encoding();
        }
        self.evidence = EncodingEvidence::GuessedFromAll;
        Ok(())
    }

    /// The encoding and the compression, for a note.
    pub fn describe(&self) -> String {
        let encoding = self.encoding.name();
        self.packing.name().map_or(encoding.to_owned(), |packing| format!("{encoding}, {packing}"))
    }

    /// A warning if the encoding is a guess other than UTF-8.
    pub fn warning(&self) -> Option<String> {
        if self.evidence == EncodingEvidence::Stated || self.encoding == UTF_8 {
            return None;
        }
        Some("not UTF-8, so read as Windows-1252; --encoding names another encoding".to_owned())
    }
}
