//! The framing of a block: names, types, and the order of streams.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;

use super::EncodedRows;
use super::varint::{put_string, put_varint};
use crate::schema::types::ColumnType;

/// A stream at least this long is sent without a copy. Shorter ones are copied into one chunk.
const ZERO_COPY_FROM: usize = 32 * 1024;

/// The columns of the blocks of one load.
#[derive(Debug)]
pub(crate) struct Layout {
    columns: Vec<(String, ColumnType)>,
    frames: Vec<ColumnFrame>,
}

/// How one column appears in a block.
#[derive(Debug)]
struct ColumnFrame {
    /// What precedes the column's streams in every block.
    header: Vec<u8>,
    /// How many streams the columns before this one have.
    first_stream: usize,
    /// For each stream, whether it holds array lengths.
    streams: Vec<bool>,
}

impl Layout {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, &'a ColumnType)>) -> Self {
        let plain = |(name, ty): (&str, &ColumnType)| (name.to_owned(), ty.plain());
        let columns: Vec<_> = columns.into_iter().map(plain).collect();
        let mut frames = Vec::<ColumnFrame>::new();
        for (name, ty) in &columns {
            let before = frames.last().map_or(0, |last| last.first_stream + last.streams.len());
            frames.push(ColumnFrame::new(name, ty, before));
        }
        Self { columns, frames }
    }

    /// Each column's name, and the type in which it is sent.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        &self.columns
    }

    /// Encodes each of `blocks` from its groups of rows, as chunks to be sent in order. A column is
    /// put together only when its turn comes, so the copy is small and still in the cache.
    pub fn encode(self: Arc<Self>, blocks: Arc<[Vec<EncodedRows>]>) -> impl Iterator<Item = Bytes> {
        let columns = self.frames.len();
        (0..blocks.len() * columns)
            .flat_map(move |step| self.encode_column(step % columns, &blocks[step / columns]))
    }

    /// The chunks of one column of a block. The first column also carries the block's header.
    fn encode_column(&self, column: usize, groups: &[EncodedRows]) -> Vec<Bytes> {
        let frame = &self.frames[column];
        let mut chunks = Vec::new();
        let mut out = Vec::new();
        if column == 0 {
            put_varint(&mut out, self.frames.len());
            put_varint(&mut out, groups.iter().map(|group| group.rows).sum());
        }
        out.extend_from_slice(&frame.header);
        for (index, holds_lengths) in (frame.first_stream..).zip(&frame.streams) {
            let streams = groups.iter().map(|group| (group, group.stream(index)));
            let copied = streams.clone().map(|(_, stream)| stream.len());
            out.reserve(copied.filter(|length| *length < ZERO_COPY_FROM).sum());
            let mut offset = 0;
            for (group, stream) in streams {
                if *holds_lengths {
                    for length in stream.as_chunks().0 {
                        offset += u64::from_le_bytes(*length);
                        out.extend_from_slice(&offset.to_le_bytes());
                    }
                } else if stream.len() < ZERO_COPY_FROM {
                    out.extend_from_slice(stream);
                } else {
                    flush(&mut out, &mut chunks);
                    chunks.push(group.bytes.slice_ref(stream));
                }
            }
        }
        flush(&mut out, &mut chunks);
        chunks
    }
}

fn flush(out: &mut Vec<u8>, chunks: &mut Vec<Bytes>) {
    if !out.is_empty() {
        chunks.push(take(out).into());
    }
}

impl ColumnFrame {
    fn new(name: &str, ty: &ColumnType, first_stream: usize) -> Self {
        let mut frame = Self { header: Vec::new(), first_stream, streams: Vec::new() };
        put_string(&mut frame.header, name.as_bytes());
        put_string(&mut frame.header, ty.to_string().as_bytes());
        frame.add_streams(ty);
        frame
    }

    fn add_streams(&mut self, ty: &ColumnType) {
        match ty {
            ColumnType::Nullable(value) => {
                self.streams.push(false);
                self.add_streams(value);
            }
            ColumnType::Array(item) => {
                self.streams.push(true);
                self.add_streams(item);
            }
            ColumnType::Map(key, value) => {
                self.streams.push(true);
                self.add_streams(key);
                self.add_streams(value);
            }
            ColumnType::Tuple(members) => {
                for member in members {
                    self.add_streams(&member.ty);
                }
            }
            ColumnType::Json(_) => {
                // Version 1 of this type's serialisation: each value as text.
                self.header.extend_from_slice(&1u64.to_le_bytes());
                self.streams.push(false);
            }
            _ => self.streams.push(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::BinaryViewArray;
    use arrow_buffer::Buffer;
    use proptest::prelude::*;

    use super::*;
    use crate::native::{ColumnData, RowAssignment};

    fn lists(rows: &[Vec<Option<Vec<u8>>>]) -> ColumnData {
        let items = || rows.iter().flatten();
        let mut offsets = vec![0];
        for row in rows {
            offsets.push(offsets.last().unwrap() + row.len());
        }
        let strings = items().map(|item| item.clone().unwrap_or_default());
        let items = Box::new(ColumnData::Nullable {
            nulls: Buffer::from_vec(items().map(|item| u8::from(item.is_none())).collect()),
            values: Box::new(ColumnData::Strings(BinaryViewArray::from_iter_values(strings))),
        });
        ColumnData::Array { offsets, items }
    }

    fn encode(groups: &[EncodedRows]) -> Vec<u8> {
        let ty = ColumnType::parse("Array(LowCardinality(Nullable(String)))");
        let layout = Arc::new(Layout::new([("a", &ty)]));
        layout.encode([groups.to_vec()].into()).flatten().collect()
    }

    #[test]
    fn a_block_has_the_documented_bytes() {
        let column = lists(&[vec![Some(b"hi".to_vec()), None], vec![]]);
        let expected = [
            &b"\x01\x02\x01a\x17Array(Nullable(String))"[..],
            &2u64.to_le_bytes(),
            &2u64.to_le_bytes(),
            b"\x00\x01\x02hi\x00",
        ];
        assert_eq!(
            encode(&EncodedRows::scatter(&[column], &RowAssignment::whole(2))),
            expected.concat()
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn scattered_groups_join_to_the_block_of_the_reordered_rows(
            rows in prop::collection::vec(
                (any::<bool>(), prop::collection::vec(
                    prop::option::of(prop::collection::vec(any::<u8>(), 0..200)), 0..4)),
                0..20),
        ) {
            let (sides, values): (Vec<bool>, Vec<_>) = rows.into_iter().unzip();
            let (left, right): (Vec<u32>, Vec<u32>) =
                (0..values.len() as u32).partition(|row| sides[*row as usize]);
            let assignment = RowAssignment::new(sides.iter().map(|left| u32::from(!left)).collect(), 2);
            let groups = EncodedRows::scatter(&[lists(&values)], &assignment);

            let reordered: Vec<_> =
                left.iter().chain(&right).map(|row| values[*row as usize].clone()).collect();
            let whole = EncodedRows::scatter(&[lists(&reordered)], &RowAssignment::whole(values.len()));
            prop_assert_eq!(encode(&groups), encode(&whole));
            prop_assert_eq!(encode(&[EncodedRows::join(&groups)]), encode(&whole));
        }
    }
}
