//! Columns of fixed width, built from numbers that are checked against their range.

use std::borrow::Cow;

use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::{Buffer, NullBuffer};

use super::{Converted, Misfit, Rules, Why};
use crate::native::ColumnData;
use crate::schema::types::ColumnType;

/// Builds a fixed-width column from the little-endian bytes of each non-null value.
pub(super) fn fixed<const N: usize>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut value: impl FnMut(usize) -> Result<[u8; N], Why>,
) -> Converted {
    let mut bytes = vec![[0; N]; rows];
    for (row, slot) in bytes.iter_mut().enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            *slot = value(row).map_err(|why| Misfit::Value { row, why })?;
        }
    }
    Ok(ColumnData::Fixed { width: N, bytes: Buffer::from_vec(bytes.into_flattened()) })
}

/// The numbers that a column of at most 128 bits stores.
#[derive(Clone, Copy, Debug)]
pub(super) struct StoredRange {
    pub width: usize,
    pub least: i128,
    pub greatest: i128,
}

impl StoredRange {
    pub fn of(ty: &ColumnType, rules: &Rules) -> Option<Self> {
        let (least, greatest) = ty.range(rules.calendar)?;
        Some(Self { width: ty.width()?, least, greatest })
    }

    /// Builds the column from each non-null value's number, which must be in range.
    pub fn fill(self, array: &dyn Array, value: impl Fn(usize) -> Result<i128, Why>) -> Converted {
        let (rows, nulls) = (array.len(), array.nulls());
        let checked = |row| {
            let number = value(row)?;
            (self.least..=self.greatest).contains(&number).then_some(number).ok_or(None)
        };
        match self.width {
            1 => fixed(rows, nulls, |row| Ok((checked(row)? as u8).to_le_bytes())),
            2 => fixed(rows, nulls, |row| Ok((checked(row)? as u16).to_le_bytes())),
            4 => fixed(rows, nulls, |row| Ok((checked(row)? as u32).to_le_bytes())),
            8 => fixed(rows, nulls, |row| Ok((checked(row)? as u64).to_le_bytes())),
            _ => fixed(rows, nulls, |row| Ok(checked(row)?.to_le_bytes())),
        }
    }

    /// Like [`StoredRange::fill`] for text. `quick` reads most cells from their views alone, and `value` is
    /// asked only for the others.
    pub fn fill_cells(
        self,
        cells: &BinaryViewArray,
        quick: impl Fn(u128) -> Option<i64>,
        value: &dyn Fn(usize) -> Result<i128, Why>,
    ) -> Converted {
        #[inline(never)]
        fn column<const N: usize>(
            slot: StoredRange,
            cells: &BinaryViewArray,
            quick: impl Fn(u128) -> Option<i64>,
            value: &dyn Fn(usize) -> Result<i128, Why>,
        ) -> Converted {
            let range = slot.least..=slot.greatest;
            let least = slot.least.max(i64::MIN.into()) as i64;
            let greatest = slot.greatest.min(i64::MAX.into()) as i64;
            let mut bytes = vec![[0; N]; cells.len()];
            for (row, (stored, view)) in bytes.iter_mut().zip(cells.views().iter()).enumerate() {
                let number = match quick(*view) {
                    _ if cells.is_null(row) => continue,
                    Some(number) if least <= number && number <= greatest => number.into(),
                    _ => value(row)
                        .and_then(|number| range.contains(&number).then_some(number).ok_or(None))
                        .map_err(|why| Misfit::Value { row, why })?,
                };
                stored.copy_from_slice(&i128::to_le_bytes(number)[..N]);
            }
            Ok(ColumnData::Fixed { width: N, bytes: Buffer::from_vec(bytes.into_flattened()) })
        }
        match self.width {
            1 => column::<1>(self, cells, quick, value),
            2 => column::<2>(self, cells, quick, value),
            4 => column::<4>(self, cells, quick, value),
            8 => column::<8>(self, cells, quick, value),
            _ => column::<16>(self, cells, quick, value),
        }
    }

    /// Stores the integers of a primitive array, each multiplied by `10^shift`. An array that is
    /// already what the column stores is checked and shared, not copied.
    pub fn rescale<T>(self, array: &dyn Array, shift: i32) -> Converted
    where
        T: arrow_buffer::ArrowNativeType + Into<i128> + TryFrom<i128> + Ord,
    {
        let values = raw::<T>(array);
        let is_same = shift == 0 && size_of::<T>() == self.width && array.null_count() == 0;
        if is_same && self.holds_all(&values) {
            return Ok(ColumnData::Fixed { width: self.width, bytes: values.into_inner() });
        }
        match shift {
            0 => self.fill(array, |row| Ok(values[row].into())),
            _ => self.fill(array, |row| shifted(values[row].into(), shift)),
        }
    }

    /// Whether all `values` are in range. The passes have no early exit, so they are vectorised.
    fn holds_all<T: TryFrom<i128> + Ord + Copy>(self, values: &[T]) -> bool {
        let past = |end: Option<i128>| end.and_then(|number| T::try_from(number).ok());
        match (past(self.least.checked_sub(1)), past(self.greatest.checked_add(1))) {
            (None, None) => true,
            (Some(below), None) => values.iter().fold(true, |all, n| all & (*n > below)),
            (None, Some(above)) => values.iter().fold(true, |all, n| all & (*n < above)),
            (Some(below), Some(above)) => {
                values.iter().fold(true, |all, n| all & (*n > below) & (*n < above))
            }
        }
    }
}

/// The values of a primitive array whose native type is `T`.
pub(super) fn raw<T: arrow_buffer::ArrowNativeType>(
    array: &dyn Array,
) -> arrow_buffer::ScalarBuffer<T> {
    let data = array.to_data();
    arrow_buffer::ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

pub(super) const LOSES_DIGITS: Why = Some(Cow::Borrowed("digits would be lost"));

/// `number * 10^shift`, if that is an integer.
#[inline]
pub(super) fn shifted(number: i128, shift: i32) -> Result<i128, Why> {
    const POWERS: [i128; 39] = {
        let mut powers = [1; 39];
        let mut at = 1;
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    match POWERS.get(shift.unsigned_abs() as usize) {
        _ if number == 0 || shift == 0 => Ok(number),
        Some(power) if shift > 0 => number.checked_mul(*power).ok_or(None),
        Some(power) if number % power == 0 => Ok(number / power),
        None if shift > 0 => Err(None),
        _ => Err(LOSES_DIGITS),
    }
}
