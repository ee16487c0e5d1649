//! The framing of a block: names, types, and the order of streams.

use std::mem::take;

use bytes::Bytes;

use super::{Piece, put_string, put_varint};
use crate::types::ColumnType;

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
    /// For each stream, whether it holds array lengths.
    streams: Vec<bool>,
}

impl Layout {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, &'a ColumnType)>) -> Self {
        let plain = |(name, ty): (&str, &ColumnType)| (name.to_owned(), ty.plain());
        let columns: Vec<_> = columns.into_iter().map(plain).collect();
        let frames = columns.iter().map(|(name, ty)| Frame::new(name, ty)).collect();
        Self { columns, frames }
    }

    /// Each column's name, and the type in which it travels.
    pub fn columns(&self) -> &[(String, ColumnType)] {
        &self.columns
    }

    /// Encodes one block of the rows of `pieces`, as chunks to be sent in order.
    pub fn block(&self, pieces: &[Piece]) -> Vec<Bytes> {
        let mut chunks = Vec::new();
        let mut out = Vec::new();
        put_varint(&mut out, self.frames.len());
        put_varint(&mut out, pieces.iter().map(|piece| piece.rows).sum());
        let mut index = 0;
        for frame in &self.frames {
            out.extend_from_slice(&frame.header);
            for holds_lengths in &frame.streams {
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
                if out.len() >= SHARED {
                    flush(&mut out, &mut chunks);
                }
                index += 1;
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
    fn new(name: &str, ty: &ColumnType) -> Self {
        let mut frame = Self { header: Vec::new(), streams: Vec::new() };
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
    use crate::native::{Column, Rows};

    fn lists(rows: &[Vec<Option<Vec<u8>>>]) -> Column {
        let items = || rows.iter().flatten();
        let mut offsets = vec![0];
        rows.iter().for_each(|row| offsets.push(offsets.last().unwrap() + row.len()));
        let strings = items().map(|item| item.clone().unwrap_or_default());
        let items = Box::new(Column::Nullable {
            nulls: Buffer::from_vec(items().map(|item| u8::from(item.is_none())).collect()),
            values: Box::new(Column::Strings(BinaryViewArray::from_iter_values(strings))),
        });
        Column::Array { offsets, items }
    }

    fn encode(pieces: &[Piece]) -> Vec<u8> {
        let ty = ColumnType::parse("Array(LowCardinality(Nullable(String)))");
        Layout::new([("a", &ty)]).block(pieces).concat()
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
        assert_eq!(encode(&Piece::scatter(&[column], 2, &[Rows::All])), expected.concat());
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
            let groups = [Rows::At(&left), Rows::At(&right)];
            let pieces = Piece::scatter(&[lists(&values)], values.len(), &groups);

            let reordered: Vec<_> =
                left.iter().chain(&right).map(|row| values[*row as usize].clone()).collect();
            let whole = Piece::scatter(&[lists(&reordered)], values.len(), &[Rows::All]);
            prop_assert_eq!(encode(&pieces), encode(&whole));
            prop_assert_eq!(encode(&[Piece::join(&pieces)]), encode(&whole));
        }
    }
}
