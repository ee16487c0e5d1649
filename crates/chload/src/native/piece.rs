//! Encoded rows, ready to be joined into a block.

use bytes::Bytes;

use super::column::{Column, Rows, SLACK};

/// Every stream of some rows, one after another in one allocation.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub rows: usize,
    pub bytes: Bytes,
    /// Where each stream ends in `bytes`.
    pub ends: Vec<usize>,
}

impl Piece {
    /// Encodes `columns`, which have `rows` rows, as one piece per group.
    pub fn scatter(columns: &[Column], rows: usize, groups: &[Rows<'_>]) -> Vec<Self> {
        // Both passes go column by column, so that the rows picked at random are in the cache.
        let mut sizes = vec![SLACK; groups.len()];
        for column in columns {
            for (size, group) in sizes.iter_mut().zip(groups) {
                *size += column.size(*group);
            }
        }
        let buffer = |size| (Vec::with_capacity(size), Vec::with_capacity(columns.len()));
        let mut buffers: Vec<_> = sizes.into_iter().map(buffer).collect();
        for column in columns {
            for ((bytes, ends), group) in buffers.iter_mut().zip(groups) {
                column.write(*group, bytes, ends);
            }
        }
        let piece = |((bytes, ends), group): ((Vec<u8>, _), &Rows<'_>)| Self {
            rows: group.count(rows),
            bytes: bytes.into(),
            ends,
        };
        buffers.into_iter().zip(groups).map(piece).collect()
    }

    /// One piece with the rows of all `pieces`, in order.
    pub fn join(pieces: &[Self]) -> Self {
        let streams = pieces.first().map_or(0, |piece| piece.ends.len());
        let mut bytes = Vec::with_capacity(pieces.iter().map(|piece| piece.bytes.len()).sum());
        let mut ends = Vec::with_capacity(streams);
        for stream in 0..streams {
            pieces.iter().for_each(|piece| bytes.extend_from_slice(piece.stream(stream)));
            ends.push(bytes.len());
        }
        Self { rows: pieces.iter().map(|piece| piece.rows).sum(), bytes: bytes.into(), ends }
    }

    pub fn stream(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[index]]
    }

    /// The memory that the piece takes, with an allowance for the allocator's rounding.
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.ends.capacity() * size_of::<usize>() + 2 * size_of::<Self>()
    }
}
