//! Compressing the file of a read.

use std::io::{self, Write};

use crate::input::Packing;

pub(super) enum Packer<W: Write> {
    Plain(W),
    Gzip(flate2::write::GzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
    #[cfg(feature = "archives")]
    Bzip2(bzip2::write::BzEncoder<W>),
    #[cfg(feature = "archives")]
    Xz(Box<lzma_rust2::XzWriter<W>>),
}

impl<W: Write> Packer<W> {
    pub fn new(out: W, packing: Packing) -> io::Result<Self> {
        Ok(match packing {
            Packing::Plain => Self::Plain(out),
            Packing::Gzip => Self::Gzip(flate2::write::GzEncoder::new(out, Default::default())),
            Packing::Zstd => Self::Zstd(zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?),
            #[cfg(feature = "archives")]
            Packing::Bzip2 => Self::Bzip2(bzip2::write::BzEncoder::new(out, Default::default())),
            #[cfg(feature = "archives")]
            Packing::Xz => Self::Xz(Box::new(lzma_rust2::XzWriter::new(
                out,
                lzma_rust2::XzOptions::with_preset(3),
            )?)),
            #[cfg(not(feature = "archives"))]
            Packing::Bzip2 | Packing::Xz => {
                return Err(io::Error::other("bzip2 and xz need the Cargo feature `archives`"));
            }
        })
    }

    /// Ends the stream. Dropping it would too, but hide a failure.
    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(out) => Ok(out),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
            #[cfg(feature = "archives")]
            Self::Bzip2(encoder) => encoder.finish(),
            #[cfg(feature = "archives")]
            Self::Xz(encoder) => encoder.finish(),
        }
    }

    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(out) => out,
            Self::Gzip(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
            #[cfg(feature = "archives")]
            Self::Bzip2(encoder) => encoder,
            #[cfg(feature = "archives")]
            Self::Xz(encoder) => encoder,
        }
    }
}

impl<W: Write> Write for Packer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner().flush()
    }
}
