//! Compression of request bodies.

use std::io::{self, Write};

use bytes::Bytes;

use crate::options::Compression;

/// The `Content-Encoding` of a body that is compressed this way.
pub(super) fn content_encoding(compression: Compression) -> Option<&'static str> {
    match compression {
        Compression::Auto | Compression::None => None,
        Compression::Lz4 => Some("lz4"),
        Compression::Zstd => Some("zstd"),
    }
}

pub(super) fn compress(
    compression: Compression,
    chunks: impl Iterator<Item = Bytes>,
) -> io::Result<Vec<Bytes>> {
    let compressed = match compression {
        Compression::Auto | Compression::None => return Ok(chunks.collect()),
        Compression::Lz4 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            write_chunks(&mut encoder, chunks)?;
            encoder.finish()?
        }
        Compression::Zstd => {
            let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
            write_chunks(&mut encoder, chunks)?;
            encoder.finish()?
        }
    };
    Ok(vec![compressed.into()])
}

fn write_chunks(out: &mut impl Write, chunks: impl Iterator<Item = Bytes>) -> io::Result<()> {
    for chunk in chunks {
        out.write_all(&chunk)?;
    }
    Ok(())
}
