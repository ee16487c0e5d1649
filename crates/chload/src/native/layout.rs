//! The framing of a block: names, types, and the order of streams.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;

use super::{EncodedRows, put_string, put_varint};
use crate::schema::types::ColumnType;

/// A stream at least this long is sent from where it lies; shorter ones are copied together.
const SHARED: usize = 32 * 1024;

/// The columns of the blocks of one load.
#[derive(Debug)]
pub(crate) struct Layout {
    columns: Vec<(String, ColumnType)>,
    frames: Vec<Frame>,
}

#[derive(Debug)]
struct Frame {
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
        let mut frames = Vec::<Frame>::new();
        for (name, ty) in &columns {
            let before = frames.last().map_or(0, |last| last.first_stream + last.streams.len());
            frames.push(Frame::new(name, ty, before));
        }
        Self { columns, frames }
    }

    /// Each column's name, and the type in which it travels.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        &self.columns
    }

    /// Encodes each of `blocks` from its pieces, as chunks to be sent in order. A column is put
    /// together only when its turn comes, so the copy is small and still in the cache.
    pub fn encode(self: Arc<Self>, blocks: Arc<[Vec<EncodedRows>]>) -> impl Iterator<Item = Bytes> {
        let columns = self.frames.len();
        (0..blocks.len() * columns)
            .flat_map(move |at| self.column(at % columns, &blocks[at / columns]))
    }

    fn column(&self, at: usize, pieces: &[EncodedRows]) -> Vec<Bytes> {
        let (frame, mut chunks, mut out) = (&self.frames[at], Vec::new(), Vec::new());
        if at == 0 {
            put_varint(&mut out, self.frames.len());
            put_varint(&mut out, pieces.iter().map(|piece| piece.rows).sum());
        }
        out.extend_from_slice(&frame.header);
        for (index, holds_lengths) in (frame.first_stream..).zip(&frame.streams) {
            let streams = pieces.iter().map(|piece| (piece, piece.stream(index)));
            let copied = streams.clone().map(|(_, stream)| stream.len());
            out.reserve(copied.filter(|length| *length < SHARED).sum());
            let mut offset = 0;
            for (piece, stream) in streams {
                if *holds_lengths {
                    for length in stream.as_chunks().0 {
                        offset += u64::from_le_bytes(*length);
                        out.extend_from_slice(&offset.to_le_bytes());
                    }
                } else if stream.len() < SHARED {
                    out.extend_from_slice(stream);
                } else {
                    flush(&mut out, &mut chunks);
                    chunks.push(piece.bytes.slice_ref(stream));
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

impl Frame {
    fn new(name: &str, ty: &ColumnType, first_stream: usize) -> Self {
        let mut frame = Self { header: Vec::new(), first_stream, streams: Vec::new() };
        put_string(&mut frame.header, name.as_bytes());
        put_string(&mut frame.header, ty.to_string().as_bytes());
        frame.add(ty);
        frame
    }

    fn add(&mut self, ty: &ColumnType) {
        match ty {
            ColumnType::Nullable(value) => {
                self.streams.push(false);
                self.add(value);
            }
            ColumnType::Array(item) => {
                self.streams.push(true);
                self.add(item);
            }
            ColumnType::Map(key, value) => {
                self.streams.push(true);
                self.add(key);
                self.add(value);
            }
            ColumnType::Tuple(members) => members.iter().for_each(|member| self.add(&member.ty)),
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
        rows.iter().for_each(|row| offsets.push(offsets.last().unwrap() + row.len()));
        let strings = items().map(|item| item.clone().unwrap_or_default());
        let items = Box::new(ColumnData::Nullable {
            nulls: Buffer::from_vec(items().map(|item| u8::from(item.is_none())).collect()),
            values: Box::new(ColumnData::Strings(BinaryViewArray::from_iter_values(strings))),
        });
        ColumnData::Array { offsets, items }
    }

    fn encode(pieces: &[EncodedRows]) -> Vec<u8> {
        let ty = ColumnType::parse("Array(LowCardinality(Nullable(String)))");
        let layout = Arc::new(Layout::new([("a", &ty)]));
        layout.encode([pieces.to_vec()].into()).flatten().collect()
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
        fn scattered_pieces_join_to_the_block_of_the_reordered_rows(
            rows in prop::collection::vec(
                (any::<bool>(), prop::collection::vec(
                    prop::option::of(prop::collection::vec(any::<u8>(), 0..200)), 0..4)),
                0..20),
        ) {
            let (sides, values): (Vec<bool>, Vec<_>) = rows.into_iter().unzip();
            let (left, right): (Vec<u32>, Vec<u32>) =
                (0..values.len() as u32).partition(|row| sides[*row as usize]);
            let deal = RowAssignment::new(sides.iter().map(|left| u32::from(!left)).collect(), 2);
            let pieces = EncodedRows::scatter(&[lists(&values)], &deal);

            let reordered: Vec<_> =
                left.iter().chain(&right).map(|row| values[*row as usize].clone()).collect();
            let whole = EncodedRows::scatter(&[lists(&reordered)], &RowAssignment::whole(values.len()));
            prop_assert_eq!(encode(&pieces), encode(&whole));
            prop_assert_eq!(encode(&[EncodedRows::join(&pieces)]), encode(&whole));
        }
    }
}
