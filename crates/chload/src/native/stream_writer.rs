//! The buffer in which the streams of some rows are written.

use bytes::Bytes;

/// The longest padded value that [`StreamWriter::put_first`] takes without growing the buffer.
pub(super) const SLACK: usize = 64;

pub(super) const OFFSET_SIZE: usize = size_of::<usize>();

/// Writes streams one after another, behind a table of their offsets.
pub(super) struct StreamWriter {
    bytes: Vec<u8>,
    ended_streams: usize,
}

impl StreamWriter {
    /// Makes room for this many `streams`, of `size` bytes in all.
    pub fn new(streams: usize, size: usize) -> Self {
        let start = (streams + 1) * OFFSET_SIZE;
        let mut bytes = Vec::with_capacity(start + size + SLACK);
        bytes.extend_from_slice(&start.to_ne_bytes());
        bytes.resize(start, 0);
        Self { bytes, ended_streams: 0 }
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Appends the first `count` bytes of `padded`. A copy of a fixed size, cut back, is much
    /// faster than one of varying size.
    #[inline]
    pub fn put_first<const N: usize>(&mut self, count: usize, padded: &[u8; N]) {
        let end = self.bytes.len() + count;
        self.bytes.extend_from_slice(padded);
        self.bytes.truncate(end);
    }

    pub fn end_stream(&mut self) {
        self.ended_streams += 1;
        let end = self.bytes.len();
        self.bytes.as_chunks_mut().0[self.ended_streams] = end.to_ne_bytes();
    }

    pub fn finish(mut self) -> Bytes {
        // `Bytes` takes over a full vector without an allocation of its own.
        self.bytes.resize(self.bytes.capacity(), 0);
        self.bytes.into()
    }
}

impl AsMut<Vec<u8>> for StreamWriter {
    fn as_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}
