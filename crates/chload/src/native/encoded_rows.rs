//! Encoded rows, ready to be joined into a block.

use bytes::Bytes;

use super::{ColumnData, RowAssignment};

/// The longest padded value that [`Draft::put_first`] takes.
pub(super) const SLACK: usize = 64;

const WORD: usize = size_of::<usize>();

/// Every stream of some rows. A load may hold millions of pieces, so each is one allocation.
#[derive(Clone, Debug)]
pub(crate) struct EncodedRows {
    pub rows: usize,
    /// The offset of each stream and of the end of the last, and then the streams.
    pub bytes: Bytes,
}

impl EncodedRows {
    /// Encodes `columns` as the pieces that their rows are dealt to.
    pub fn scatter(columns: &[ColumnData], deal: &RowAssignment) -> Vec<Self> {
        let streams = columns.iter().map(ColumnData::streams).sum();
        let mut sizes = vec![0; deal.counts().len()];
        columns.iter().for_each(|column| column.measure(deal, &mut sizes));
        let mut drafts: Vec<_> = sizes.into_iter().map(|size| Draft::new(streams, size)).collect();
        columns.iter().for_each(|column| column.write(deal, &mut drafts));
        drafts.into_iter().zip(deal.counts()).map(|(draft, rows)| draft.finish(*rows)).collect()
    }

    /// One piece with the rows of all `pieces`, in order.
    pub fn join(pieces: &[Self]) -> Self {
        let streams = pieces.first().map_or(0, |piece| piece.streams().len());
        let mut draft = Draft::new(streams, pieces.iter().map(Self::size).sum());
        for stream in 0..streams {
            pieces.iter().for_each(|piece| draft.put(piece.stream(stream)));
            draft.end_stream();
        }
        draft.finish(pieces.iter().map(|piece| piece.rows).sum())
    }

    pub fn stream(&self, index: usize) -> &[u8] {
        &self.bytes[self.offset(index)..self.offset(index + 1)]
    }

    pub fn streams(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.offset(0) / WORD - 1).map(|index| self.stream(index))
    }

    /// The bytes of the streams.
    pub fn size(&self) -> usize {
        self.offset(self.streams().len()) - self.offset(0)
    }

    /// The memory that the piece takes, with an allowance for the allocator's rounding.
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.bytes.len() / 16 + 2 * size_of::<Self>()
    }

    fn offset(&self, index: usize) -> usize {
        usize::from_ne_bytes(self.bytes.as_chunks().0[index])
    }
}

/// A piece that is being written, stream by stream.
pub(super) struct Draft {
    bytes: Vec<u8>,
    ended: usize,
}

impl Draft {
    fn new(streams: usize, size: usize) -> Self {
        let start = (streams + 1) * WORD;
        let mut bytes = Vec::with_capacity(start + size + SLACK);
        bytes.extend_from_slice(&start.to_ne_bytes());
        bytes.resize(start, 0);
        Self { bytes, ended: 0 }
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Appends the first `count` bytes of `padded`. A copy of a fixed size, cut back, is much faster
    /// than one of varying size.
    #[inline]
    pub fn put_first<const N: usize>(&mut self, count: usize, padded: &[u8; N]) {
        let end = self.bytes.len() + count;
        self.bytes.extend_from_slice(padded);
        self.bytes.truncate(end);
    }

    pub fn end_stream(&mut self) {
        self.ended += 1;
        let end = self.bytes.len();
        self.bytes.as_chunks_mut().0[self.ended] = end.to_ne_bytes();
    }

    fn finish(mut self, rows: usize) -> EncodedRows {
        // `Bytes` takes over a full vector without an allocation of its own.
        self.bytes.resize(self.bytes.capacity(), 0);
        EncodedRows { rows, bytes: self.bytes.into() }
    }
}

impl AsMut<Vec<u8>> for Draft {
    fn as_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}
