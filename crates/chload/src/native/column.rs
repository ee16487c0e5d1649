//! Columns whose values are already what the server stores.

use arrow_array::BinaryViewArray;
use arrow_buffer::Buffer;

use super::RowAssignment;
use super::stream_writer::{SLACK, StreamWriter};
use super::varint::{put_string, varint_length};
use crate::schema::types::{ColumnType, NULL_VARIANT, carrier, variants};

/// The longest string that an Arrow view holds in itself.
const INLINE: usize = 12;

/// The converted values of one column.
#[derive(Clone, Debug)]
pub(crate) enum ColumnData {
    Fixed {
        width: usize,
        bytes: Buffer,
    },
    /// The string behind a null is empty.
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
    /// So many `rows` of the default of `ty`, which is a plain type.
    pub fn blank(ty: &ColumnType, rows: usize) -> Self {
        let repeated = |value: &[u8]| Buffer::from_vec(value.repeat(rows));
        let strings = |value: &str| BinaryViewArray::from_iter_values(vec![value; rows]);
        let no_items = |items| Self::Array { offsets: vec![0; rows + 1], items: Box::new(items) };
        match (ty, ty.width()) {
            _ if ty.is_variant() => {
                let positions = Self::Fixed { width: 1, bytes: repeated(&[NULL_VARIANT]) };
                let members =
                    variants(ty).into_iter().map(|member| Self::blank(&member.plain(), rows));
                Self::Tuple([positions].into_iter().chain(members).collect())
            }
            (ColumnType::Geo(_), _) => Self::blank(&carrier(ty), rows),
            (ColumnType::Enum { members, .. }, Some(width)) => {
                let first = members.first().map_or(0, |(_, number)| *number);
                Self::Fixed { width, bytes: repeated(&first.to_le_bytes()[..width]) }
            }
            (_, Some(width)) => Self::Fixed { width, bytes: repeated(&vec![0; width]) },
            (ColumnType::Nullable(value), _) => {
                Self::Nullable { nulls: repeated(&[1]), values: Box::new(Self::blank(value, rows)) }
            }
            (ColumnType::Array(item), _) => no_items(Self::blank(item, 0)),
            (ColumnType::Map(key, value), _) => {
                no_items(Self::Tuple(vec![Self::blank(key, 0), Self::blank(value, 0)]))
            }
            (ColumnType::Tuple(members), _) => {
                Self::Tuple(members.iter().map(|member| Self::blank(&member.ty, rows)).collect())
            }
            (ColumnType::Json(_), _) => Self::Strings(strings("{}")),
            _ => Self::Strings(strings("")),
        }
    }

    /// A column of the `picks`, each the position of one of `parts` and a row of it. The parts have one
    /// type, and there is at least one.
    pub fn interleave(parts: &[&Self], picks: &[(usize, usize)]) -> Self {
        let values = picks.iter().map(|(part, row)| parts[*part].bytes(*row));
        let children = |index| parts.iter().map(|part| part.child(index)).collect::<Vec<_>>();
        match parts[0] {
            Self::Fixed { width, .. } => {
                Self::Fixed { width: *width, bytes: values.flatten().copied().collect() }
            }
            Self::Strings(_) => Self::Strings(BinaryViewArray::from_iter_values(values)),
            Self::Nullable { .. } => Self::Nullable {
                nulls: picks
                    .iter()
                    .map(|(part, row)| u8::from(parts[*part].is_null(*row)))
                    .collect(),
                values: Box::new(Self::interleave(&children(0), picks)),
            },
            Self::Array { .. } => {
                let mut offsets = vec![0];
                let mut items = Vec::new();
                for &(part, row) in picks {
                    if let Self::Array { offsets: own, .. } = parts[part] {
                        items.extend((own[row]..own[row + 1]).map(|item| (part, item)));
                    }
                    offsets.push(items.len());
                }
                Self::Array { offsets, items: Box::new(Self::interleave(&children(0), &items)) }
            }
            Self::Tuple(members) => Self::Tuple(
                (0..members.len()).map(|index| Self::interleave(&children(index), picks)).collect(),
            ),
        }
    }

    fn child(&self, index: usize) -> &Self {
        match self {
            Self::Nullable { values: child, .. } | Self::Array { items: child, .. } => child,
            Self::Tuple(members) => &members[index],
            scalar => scalar,
        }
    }

    pub fn of_flags(flags: impl Iterator<Item = bool>) -> Self {
        Self::Fixed { width: 1, bytes: flags.map(u8::from).collect() }
    }

    pub fn of_u64(numbers: impl Iterator<Item = u64>) -> Self {
        Self::Fixed { width: 8, bytes: Buffer::from_vec(numbers.collect()) }
    }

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

    /// Adds to each group's size the bytes that [`ColumnData::write`] writes for it.
    pub(super) fn measure(&self, assignment: &RowAssignment, sizes: &mut [usize]) {
        let mut add_per_row = |width: usize| {
            for (size, rows) in sizes.iter_mut().zip(assignment.counts()) {
                *size += rows * width;
            }
        };
        match self {
            Self::Fixed { width, .. } => add_per_row(*width),
            Self::Strings(strings) => {
                let lengths = strings.views().iter().map(|view| *view as u32 as usize);
                let encoded = lengths.map(|length| varint_length(length) + length);
                match sizes {
                    [only] => *only += encoded.sum::<usize>(),
                    _ => assignment.distribute(encoded, sizes, |size, length| *size += length),
                }
            }
            Self::Nullable { values, .. } => {
                add_per_row(1);
                values.measure(assignment, sizes);
            }
            Self::Array { offsets, items } => {
                add_per_row(size_of::<u64>());
                items.measure(&assignment.of_items(offsets), sizes);
            }
            Self::Tuple(members) => {
                for member in members {
                    member.measure(assignment, sizes);
                }
            }
        }
    }

    /// Writes the column's streams, each row to the writer of its group. Arrays are written with
    /// their lengths, which become offsets when groups are joined into a block.
    pub(super) fn write(&self, assignment: &RowAssignment, writers: &mut [StreamWriter]) {
        match self {
            Self::Fixed { width, bytes } => write_fixed(bytes, *width, assignment, writers),
            Self::Strings(strings) => write_strings(strings, assignment, writers),
            Self::Nullable { nulls, values } => {
                write_fixed(nulls, 1, assignment, writers);
                values.write(assignment, writers);
            }
            Self::Array { offsets, items } => {
                let lengths = offsets.windows(2).map(|ends| (ends[1] - ends[0]) as u64);
                assignment.distribute(lengths, writers, |writer, length| {
                    writer.put(&length.to_le_bytes())
                });
                end_streams(writers);
                items.write(&assignment.of_items(offsets), writers);
            }
            Self::Tuple(members) => {
                for member in members {
                    member.write(assignment, writers);
                }
            }
        }
    }
}

fn end_streams(writers: &mut [StreamWriter]) {
    for writer in writers {
        writer.end_stream();
    }
}

fn write_fixed(
    bytes: &[u8],
    width: usize,
    assignment: &RowAssignment,
    writers: &mut [StreamWriter],
) {
    /// A width that the compiler knows makes each copy one instruction.
    fn sized<const N: usize>(
        bytes: &[u8],
        assignment: &RowAssignment,
        writers: &mut [StreamWriter],
    ) {
        assignment.distribute(bytes.as_chunks::<N>().0.iter(), writers, |writer, value| {
            writer.put(value)
        });
    }
    match (&mut *writers, width) {
        ([only], _) => only.put(bytes),
        (_, 1) => sized::<1>(bytes, assignment, writers),
        (_, 2) => sized::<2>(bytes, assignment, writers),
        (_, 4) => sized::<4>(bytes, assignment, writers),
        (_, 8) => sized::<8>(bytes, assignment, writers),
        (_, 16) => sized::<16>(bytes, assignment, writers),
        _ => assignment.distribute(bytes.chunks(width), writers, StreamWriter::put),
    }
    end_streams(writers);
}

fn write_strings(
    strings: &BinaryViewArray,
    assignment: &RowAssignment,
    writers: &mut [StreamWriter],
) {
    let buffers = strings.data_buffers();
    if let [only] = writers {
        for view in strings.views() {
            write_string(*view, buffers, only);
        }
    } else {
        for (view, group) in strings.views().iter().zip(assignment.row_groups()) {
            write_string(*view, buffers, &mut writers[*group as usize]);
        }
    }
    end_streams(writers);
}

/// Writes the string of an Arrow view, after its length. It is always inlined, because a call for
/// each value would cost as much as the copy.
#[inline(always)]
fn write_string(view: u128, buffers: &[Buffer], writer: &mut StreamWriter) {
    let length = view as u32 as usize;
    if length <= INLINE {
        // The view's four bytes of length shrink to one, which is the length as a varint.
        let encoded = (view >> 32 << 8) | length as u128;
        writer.put_first(1 + length, &encoded.to_le_bytes());
        return;
    }
    let buffer = (view >> 64) as u32 as usize;
    let offset = (view >> 96) as usize;
    let rest = &buffers[buffer][offset..];
    match rest.first_chunk::<SLACK>() {
        Some(padded) if length <= SLACK => {
            writer.put(&[length as u8]);
            writer.put_first(length, padded);
        }
        _ => put_string(writer.as_mut(), &rest[..length]),
    }
}
