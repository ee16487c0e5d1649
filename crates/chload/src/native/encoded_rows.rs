//! Encoded rows, ready to be joined into a block.

use bytes::Bytes;

use super::stream_writer::{OFFSET_SIZE, StreamWriter};
use super::{ColumnData, RowAssignment};

/// Every stream of some rows. A load may hold millions of these, so each is one allocation.
#[derive(Clone, Debug)]
pub(crate) struct EncodedRows {
    pub rows: usize,
    /// The offset of each stream and of the end of the last, and then the streams.
    pub bytes: Bytes,
}

impl EncodedRows {
    /// Encodes the rows of `columns`, and returns those of each group of `assignment`.
    pub fn scatter(columns: &[ColumnData], assignment: &RowAssignment) -> Vec<Self> {
        let streams = columns.iter().map(ColumnData::streams).sum();
        let mut sizes = vec![0; assignment.counts().len()];
        for column in columns {
            column.measure(assignment, &mut sizes);
        }
        let mut writers: Vec<_> =
            sizes.into_iter().map(|size| StreamWriter::new(streams, size)).collect();
        for column in columns {
            column.write(assignment, &mut writers);
        }
        let groups = writers.into_iter().zip(assignment.counts());
        groups.map(|(writer, rows)| Self { rows: *rows, bytes: writer.finish() }).collect()
    }

    /// The rows of all `groups`, in order.
    pub fn join(groups: &[Self]) -> Self {
        let streams = groups.first().map_or(0, |group| group.streams().len());
        let mut writer = StreamWriter::new(streams, groups.iter().map(Self::size).sum());
        for stream in 0..streams {
            for group in groups {
                writer.put(group.stream(stream));
            }
            writer.end_stream();
        }
        Self { rows: groups.iter().map(|group| group.rows).sum(), bytes: writer.finish() }
    }

    pub fn stream(&self, index: usize) -> &[u8] {
        &self.bytes[self.offset(index)..self.offset(index + 1)]
    }

    pub fn streams(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.offset(0) / OFFSET_SIZE - 1).map(|index| self.stream(index))
    }

    /// The bytes of the streams.
    pub fn size(&self) -> usize {
        self.offset(self.streams().len()) - self.offset(0)
    }

    /// The memory that these rows take, with an allowance for the allocator's rounding.
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.bytes.len() / 16 + 2 * size_of::<Self>()
    }

    fn offset(&self, index: usize) -> usize {
        usize::from_ne_bytes(self.bytes.as_chunks().0[index])
    }
}
