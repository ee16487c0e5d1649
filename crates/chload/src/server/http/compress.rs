//! Compression of request bodies.

use std::io::{self, Write};

use bytes::Bytes;

use crate::options::Compression;

impl Compression {
    /// The `Content-Encoding` of a body compressed this way.
    pub(super) fn encoding(self) -> Option<&'static str> {
        match self {
            Self::Auto | Self::None => None,
            Self::Lz4 => Some("lz4"),
            Self::Zstd => Some("zstd"),
        }
    }

    pub(super) fn apply(self, mut chunks: impl Iterator<Item = Bytes>) -> io::Result<Vec<Bytes>> {
        let compressed = match self {
            Self::Auto | Self::None => return Ok(chunks.collect()),
            Self::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                chunks.try_for_each(|chunk| encoder.write_all(&chunk))?;
                encoder.finish()?
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
                chunks.try_for_each(|chunk| encoder.write_all(&chunk))?;
                encoder.finish()?
            }
        };
        Ok(vec![compressed.into()])
    }
}
