//! Telling the encoding of text, and turning the text into UTF-8.

use std::io::{self, BufReader, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_rw::{DecodingReader, MalformedError};

use super::stream::{BUFFER_BYTES, ByteStream};

/// The kind of UTF-16 that a file without a byte-order mark is in, if its `head` shows one.
/// Delimiters, digits and line ends have a zero byte each in UTF-16, always on the same side.
pub(super) fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let units = head[..head.len().min(512)].as_chunks::<2>().0;
    let zeros_first = units.iter().filter(|[first, _]| *first == 0).count();
    let zeros_second = units.iter().filter(|[_, second]| *second == 0).count();
    let prevails = |zeros: usize, others: usize| zeros * 3 > units.len() && zeros > others * 8;
    if prevails(zeros_second, zeros_first) {
        Some(UTF_16LE)
    } else if prevails(zeros_first, zeros_second) {
        Some(UTF_16BE)
    } else {
        None
    }
}

/// Counts that tell a legacy encoding from UTF-8 with some damage.
#[derive(Default)]
pub(super) struct Census {
    /// The valid UTF-8 characters of more than one byte.
    valid: usize,
    invalid: usize,
}

impl Census {
    /// Counts in `bytes`, and returns how many it took. Unless they are the end of the file, it
    /// leaves those after the last ASCII byte, which may be part of a character.
    pub fn add(&mut self, bytes: &[u8], is_end: bool) -> usize {
        let past_last_ascii = || bytes.iter().rposition(u8::is_ascii).map_or(0, |last| last + 1);
        let taken = if is_end { bytes.len() } else { past_last_ascii() };
        for chunk in bytes[..taken].utf8_chunks() {
            self.valid += chunk.valid().bytes().filter(|byte| *byte >= 0xc0).count();
            self.invalid += usize::from(!chunk.invalid().is_empty());
        }
        taken
    }

    /// Legacy text forms a UTF-8 character only by rare accident.
    pub fn encoding(&self) -> &'static Encoding {
        if self.invalid > self.valid * 20 { WINDOWS_1252 } else { UTF_8 }
    }
}

/// `bytes` as UTF-8, with any byte-order mark kept.
pub(super) fn transcoded(bytes: ByteStream, encoding: &'static Encoding) -> ByteStream {
    if encoding == UTF_8 {
        return bytes;
    }
    let bytes = BufReader::with_capacity(BUFFER_BYTES, bytes);
    let decoder = encoding.new_decoder_without_bom_handling();
    Box::new(KeepsInvalid { text: DecodingReader::new(bytes, decoder) })
}

/// Gives the byte 0xff, which is invalid in UTF-8 too, for each sequence that cannot be decoded. So
/// only its row is refused, with its line, and `--max-errors` can go on after it.
struct KeepsInvalid {
    text: DecodingReader<BufReader<ByteStream>>,
}

impl Read for KeepsInvalid {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        match self.text.read(buffer) {
            Err(cause) if MalformedError::wrapped_in(&cause).is_some() => {
                buffer[0] = 0xff;
                Ok(1)
            }
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::{ISO_2022_JP, SHIFT_JIS};

    use super::*;

    #[test]
    fn an_invalid_sequence_stays_invalid_and_the_text_goes_on_after_it() {
        for (encoding, bytes, expected) in [
            (UTF_16LE, &b"a\0\x3d\xd8\n\0b\0c"[..], &b"a\xff\nb\xff"[..]),
            (SHIFT_JIS, b"\x81\n\x82\xa0\xa0\xa0b", b"\xff\n\xe3\x81\x82\xff\xffb"),
            (ISO_2022_JP, b"a\x1b$B\x1b(Bb\x1b(B", b"a\xffb"),
        ] {
            // The bytes arrive in two pieces, as they may from a pipe.
            for cut in 0..=bytes.len() {
                let pieces = Box::new(bytes[..cut].chain(&bytes[cut..]));
                let mut text = Vec::new();
                transcoded(pieces, encoding).read_to_end(&mut text).unwrap();
                assert_eq!(text, expected, "{} cut at {cut}", encoding.name());
            }
        }
    }
}
