//! The compression around a text file.

use std::io::{self, BufReader, Read};

use super::stream::{BUFFER_BYTES, ByteStream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    Plain,
    Gzip,
    Zstd,
}

impl Packing {
    /// The packing of a file that starts with `head`.
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // A zstd stream may open with a skippable frame, which has a magic number of its own.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::Plain,
        }
    }

    pub fn unpack(self, bytes: impl Read + Send + 'static) -> io::Result<ByteStream> {
        let buffered = |bytes| BufReader::with_capacity(BUFFER_BYTES, bytes);
        Ok(match self {
            Self::Plain => Box::new(bytes),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(bytes))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(buffered(bytes))?),
        })
    }
}
