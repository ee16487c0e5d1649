//! Columns whose values are already what the server stores.

use arrow_array::BinaryViewArray;
use arrow_buffer::Buffer;

use super::encoded_rows::{Draft, SLACK};
use super::{RowAssignment, put_string, varint_length};

/// The longest string that an Arrow view holds in itself.
const INLINE: usize = 12;

#[derive(Clone, Debug)]
pub(crate) enum ColumnData {
    Fixed {
        width: usize,
        bytes: Buffer,
    },
    /// Null slots are empty strings.
    Strings(BinaryViewArray),
    /// `nulls` has one byte per row, 1 for null.
    Nullable {
        nulls: Buffer,
        values: Box<ColumnData>,
    },
    /// Row `i` holds the items `offsets[i]..offsets[i + 1]`, and the offsets start at 0.
    Array {
        offsets: Vec<usize>,
        items: Box<ColumnData>,
    },
    Tuple(Vec<ColumnData>),
}

impl ColumnData {
    /// The stored number of every row, for a column of at most 64 bits; 0 for a null.
    pub fn numbers(&self, signed: bool) -> Vec<i128> {
        fn read<const N: usize>(bytes: &[u8], number: impl Fn([u8; N]) -> i128) -> Vec<i128> {
            bytes.as_chunks().0.iter().copied().map(number).collect()
        }
        match self {
            Self::Nullable { values, .. } => values.numbers(signed),
            Self::Fixed { width, bytes } => match (width, signed) {
                (1, true) => read(bytes, |b| i8::from_le_bytes(b).into()),
                (1, false) => read(bytes, |b| u8::from_le_bytes(b).into()),
                (2, true) => read(bytes, |b| i16::from_le_bytes(b).into()),
                (2, false) => read(bytes, |b| u16::from_le_bytes(b).into()),
                (4, true) => read(bytes, |b| i32::from_le_bytes(b).into()),
                (4, false) => read(bytes, |b| u32::from_le_bytes(b).into()),
                (8, true) => read(bytes, |b| i64::from_le_bytes(b).into()),
                (8, false) => read(bytes, |b| u64::from_le_bytes(b).into()),
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    pub fn is_null(&self, row: usize) -> bool {
        matches!(self, Self::Nullable { nulls, .. } if nulls[row] != 0)
    }

    /// The stored bytes of a scalar value.
    pub fn bytes(&self, row: usize) -> &[u8] {
        match self {
            Self::Fixed { width, bytes } => &bytes[row * width..][..*width],
            Self::Strings(strings) => strings.value(row),
            Self::Nullable { values, .. } => values.bytes(row),
            Self::Array { .. } | Self::Tuple(_) => &[],
        }
    }

    pub(super) fn streams(&self) -> usize {
        match self {
            Self::Fixed { .. } | Self::Strings(_) => 1,
            Self::Nullable { values: inner, .. } | Self::Array { items: inner, .. } => {
                1 + inner.streams()
            }
            Self::Tuple(members) => members.iter().map(Self::streams).sum(),
        }
    }

    /// Adds to each of `sizes` the bytes that [`ColumnData::write`] gives its piece.
    pub(super) fn measure(&self, deal: &RowAssignment, sizes: &mut [usize]) {
        let mut each_row = |width: usize| {
            sizes.iter_mut().zip(deal.counts()).for_each(|(size, rows)| *size += rows * width);
        };
        match self {
            Self::Fixed { width, .. } => each_row(*width),
            Self::Strings(strings) => {
                let lengths = strings.views().iter().map(|view| *view as u32 as usize);
                let encoded = lengths.map(|length| varint_length(length) + length);
                match sizes {
                    [only] => *only += encoded.sum::<usize>(),
                    _ => deal.each(encoded, sizes, |size, own| *size += own),
                }
            }
            Self::Nullable { values, .. } => {
                each_row(1);
                values.measure(deal, sizes);
            }
            Self::Array { offsets, items } => {
                each_row(size_of::<u64>());
                items.measure(&deal.of_items(offsets), sizes);
            }
            Self::Tuple(members) => members.iter().for_each(|member| member.measure(deal, sizes)),
        }
    }

    /// Appends each stream to the `pieces` that its rows are dealt to. Arrays are written with their
    /// lengths, which become offsets when pieces are joined.
    pub(super) fn write(&self, deal: &RowAssignment, pieces: &mut [Draft]) {
        match self {
            Self::Fixed { width, bytes } => write_fixed(bytes, *width, deal, pieces),
            Self::Strings(strings) => write_strings(strings, deal, pieces),
            Self::Nullable { nulls, values } => {
                write_fixed(nulls, 1, deal, pieces);
                values.write(deal, pieces);
            }
            Self::Array { offsets, items } => {
                let lengths = offsets.windows(2).map(|ends| (ends[1] - ends[0]) as u64);
                deal.each(lengths, pieces, |piece, length| piece.put(&length.to_le_bytes()));
                pieces.iter_mut().for_each(Draft::end_stream);
                items.write(&deal.of_items(offsets), pieces);
            }
            Self::Tuple(members) => members.iter().for_each(|member| member.write(deal, pieces)),
        }
    }
}

fn write_fixed(bytes: &[u8], width: usize, deal: &RowAssignment, pieces: &mut [Draft]) {
    /// A width that the compiler knows makes each copy one instruction.
    fn sized<const N: usize>(bytes: &[u8], deal: &RowAssignment, pieces: &mut [Draft]) {
        deal.each(bytes.as_chunks::<N>().0.iter(), pieces, |piece, value| piece.put(value));
    }
    match (&mut *pieces, width) {
        ([only], _) => only.put(bytes),
        (_, 1) => sized::<1>(bytes, deal, pieces),
        (_, 2) => sized::<2>(bytes, deal, pieces),
        (_, 4) => sized::<4>(bytes, deal, pieces),
        (_, 8) => sized::<8>(bytes, deal, pieces),
        (_, 16) => sized::<16>(bytes, deal, pieces),
        _ => deal.each(bytes.chunks(width), pieces, Draft::put),
    }
    pieces.iter_mut().for_each(Draft::end_stream);
}

fn write_strings(strings: &BinaryViewArray, deal: &RowAssignment, pieces: &mut [Draft]) {
    let buffers = strings.data_buffers();
    match pieces {
        [only] => strings.views().iter().for_each(|view| write_string(*view, buffers, only)),
        _ => {
            for (view, place) in strings.views().iter().zip(deal.places()) {
                write_string(*view, buffers, &mut pieces[*place as usize]);
            }
        }
    }
    pieces.iter_mut().for_each(Draft::end_stream);
}

/// A call for each value would cost as much as the copy.
#[inline(always)]
fn write_string(view: u128, buffers: &[Buffer], piece: &mut Draft) {
    let length = view as u32 as usize;
    if length <= INLINE {
        return piece.put_first(1 + length, &((view >> 32 << 8) | length as u128).to_le_bytes());
    }
    let rest = &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..];
    match rest.first_chunk::<SLACK>() {
        Some(padded) if length <= SLACK => {
            piece.put(&[length as u8]);
            piece.put_first(length, padded);
        }
        _ => put_string(piece.as_mut(), &rest[..length]),
    }
}
