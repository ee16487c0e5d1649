//! The compression around a text file.

use std::io::{self, BufReader, Read};
use std::path::Path;

use super::stream::{BUFFER_BYTES, ByteStream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Plain,
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Packing {
    /// The packing of a file that starts with `head`.
    pub(super) fn of(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // A zstd stream may open with a skippable frame, which has a magic number of its own.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            // The first block follows, or the end of an empty stream.
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, b'r', ..] => {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Xz,
            _ => Self::Plain,
        }
    }

    /// The packing that a file's extension stands for.
    pub fn of_path(path: &Path) -> Self {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "gz" => Self::Gzip,
            "zst" | "zstd" => Self::Zstd,
            "bz2" => Self::Bzip2,
            "xz" => Self::Xz,
            _ => Self::Plain,
        }
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Gzip => Some("gzip"),
            Self::Zstd => Some("zstd"),
            Self::Bzip2 => Some("bzip2"),
            Self::Xz => Some("xz"),
        }
    }

    /// Every decoder reads on past the end of a stream, since parallel compressors write several.
    pub(super) fn unpack(self, bytes: impl Read + Send + 'static) -> io::Result<ByteStream> {
        let buffered = |bytes| BufReader::with_capacity(BUFFER_BYTES, bytes);
        Ok(match self {
            Self::Plain => Box::new(bytes),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(bytes))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(buffered(bytes))?),
            #[cfg(feature = "archives")]
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(bytes))),
            #[cfg(feature = "archives")]
            Self::Xz => {
                /// As much as zstd allows for its window, and twice what `xz -9` needs.
                const MAX_KIB: u32 = 128 << 10;
                Box::new(lzma_rust2::XzReader::new_mem_limit(buffered(bytes), true, MAX_KIB))
            }
            #[cfg(not(feature = "archives"))]
            Self::Bzip2 | Self::Xz => {
                return Err(io::Error::other("bzip2 and xz need the Cargo feature `archives`"));
            }
        })
    }
}
