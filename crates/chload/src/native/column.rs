//! Columns whose values are already what the server stores.

use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::Buffer;

use super::{put_string, varint_length};

/// The longest string that an Arrow view holds in itself.
const INLINE: usize = 12;

/// Room past the end of a buffer that writing short strings needs.
pub(super) const SLACK: usize = 16;

#[derive(Clone, Debug)]
pub(crate) enum Column {
    Fixed {
        width: usize,
        bytes: Buffer,
    },
    /// Null slots are empty strings.
    Strings(BinaryViewArray),
    /// `nulls` has one byte per row, 1 for null.
    Nullable {
        nulls: Buffer,
        values: Box<Column>,
    },
    /// Row `i` holds the items `offsets[i]..offsets[i + 1]`, and the offsets start at 0.
    Array {
        offsets: Vec<usize>,
        items: Box<Column>,
    },
    Tuple(Vec<Column>),
}

/// Some rows of a column.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rows<'a> {
    All,
    At(&'a [u32]),
}

impl Column {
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

    /// The bytes that [`Column::write`] adds for `rows`.
    pub(super) fn size(&self, rows: Rows<'_>) -> usize {
        match self {
            Self::Fixed { width, bytes } => rows.count(bytes.len() / width) * width,
            Self::Strings(strings) => {
                let views = strings.views();
                let size =
                    |view: &u128| *view as u32 as usize + varint_length(*view as u32 as usize);
                match rows {
                    Rows::All => views.iter().map(size).sum(),
                    Rows::At(rows) => rows.iter().map(|row| size(&views[*row as usize])).sum(),
                }
            }
            Self::Nullable { nulls, values } => rows.count(nulls.len()) + values.size(rows),
            Self::Array { offsets, items } => {
                let below = rows.below(offsets, |below| items.size(below));
                rows.count(offsets.len() - 1) * 8 + below
            }
            Self::Tuple(members) => members.iter().map(|member| member.size(rows)).sum(),
        }
    }

    /// Appends each stream of `rows` to `out`, and where it ends to `ends`. Arrays are written with
    /// their lengths, which become offsets when pieces are joined.
    pub(super) fn write(&self, rows: Rows<'_>, out: &mut Vec<u8>, ends: &mut Vec<usize>) {
        match self {
            Self::Fixed { width, bytes } => {
                gather(bytes, *width, rows, out);
                ends.push(out.len());
            }
            Self::Strings(strings) => {
                match rows {
                    Rows::All => write_strings(strings, 0..strings.len(), out),
                    Rows::At(rows) => write_strings(strings, rows.iter().map(|r| *r as usize), out),
                }
                ends.push(out.len());
            }
            Self::Nullable { nulls, values } => {
                gather(nulls, 1, rows, out);
                ends.push(out.len());
                values.write(rows, out, ends);
            }
            Self::Array { offsets, items } => {
                let length = |row: usize| ((offsets[row + 1] - offsets[row]) as u64).to_le_bytes();
                match rows {
                    Rows::All => out.extend((0..offsets.len() - 1).flat_map(length)),
                    Rows::At(rows) => out.extend(rows.iter().flat_map(|row| length(*row as usize))),
                }
                ends.push(out.len());
                rows.below(offsets, |below| items.write(below, out, ends));
            }
            Self::Tuple(members) => members.iter().for_each(|member| member.write(rows, out, ends)),
        }
    }
}

impl Rows<'_> {
    pub fn count(self, all: usize) -> usize {
        match self {
            Self::All => all,
            Self::At(rows) => rows.len(),
        }
    }

    /// Calls `visit` with the items of these rows of an array.
    fn below<T>(self, offsets: &[usize], visit: impl FnOnce(Rows<'_>) -> T) -> T {
        let Self::At(rows) = self else {
            return visit(Rows::All);
        };
        let items = |row: &u32| offsets[*row as usize] as u32..offsets[*row as usize + 1] as u32;
        visit(Rows::At(&rows.iter().flat_map(items).collect::<Vec<_>>()))
    }
}

fn gather(bytes: &[u8], width: usize, rows: Rows<'_>, out: &mut Vec<u8>) {
    fn sized<const N: usize>(bytes: &[u8], rows: &[u32], out: &mut Vec<u8>) {
        let (values, _) = bytes.as_chunks::<N>();
        let start = out.len();
        out.resize(start + rows.len() * N, 0);
        for (slot, row) in out[start..].as_chunks_mut::<N>().0.iter_mut().zip(rows) {
            *slot = values[*row as usize];
        }
    }
    match (rows, width) {
        (Rows::All, _) => out.extend_from_slice(bytes),
        (Rows::At(rows), 1) => sized::<1>(bytes, rows, out),
        (Rows::At(rows), 2) => sized::<2>(bytes, rows, out),
        (Rows::At(rows), 4) => sized::<4>(bytes, rows, out),
        (Rows::At(rows), 8) => sized::<8>(bytes, rows, out),
        (Rows::At(rows), 16) => sized::<16>(bytes, rows, out),
        (Rows::At(rows), _) => {
            for row in rows {
                out.extend_from_slice(&bytes[*row as usize * width..][..width]);
            }
        }
    }
}

fn write_strings(strings: &BinaryViewArray, rows: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
    let (views, buffers) = (strings.views(), strings.data_buffers());
    for row in rows {
        let view = views[row];
        let length = view as u32 as usize;
        if length <= INLINE {
            // One store of a fixed size, cut back, is much faster than a copy of varying size.
            let end = out.len() + 1 + length;
            out.extend_from_slice(&((view >> 32 << 8) | length as u128).to_le_bytes());
            out.truncate(end);
        } else {
            let (buffer, offset) = ((view >> 64) as u32 as usize, (view >> 96) as usize);
            put_string(out, &buffers[buffer][offset..offset + length]);
        }
    }
}
