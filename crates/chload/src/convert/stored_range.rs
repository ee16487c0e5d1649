//! Columns of fixed width, built from numbers that are checked against their range.

use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, ScalarBuffer};

use super::context::{Rules, ValueContext};
use super::misfit::{Converted, LOSES_DIGITS, Misfit, Why};
use crate::native::ColumnData;
use crate::schema::types::ColumnType;

/// Builds a fixed-width column from the little-endian bytes of each non-null value.
pub(super) fn fixed<const N: usize>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut value: impl FnMut(usize) -> Result<[u8; N], Why>,
) -> Converted {
    let mut bytes = vec![[0; N]; rows];
    for (row, stored) in bytes.iter_mut().enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            *stored = value(row).map_err(|why| Misfit::Value { row, why })?;
        }
    }
    Ok(ColumnData::Fixed { width: N, bytes: Buffer::from_vec(bytes.into_flattened()) })
}

/// The width in bytes of a column of at most 128 bits, and the range of numbers that it stores.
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

    #[inline]
    fn check(self, number: i128) -> Result<i128, Why> {
        if (self.least..=self.greatest).contains(&number) { Ok(number) } else { Err(None) }
    }

    /// Builds the column from each non-null value's number, which must be in range.
    pub fn fill(self, array: &dyn Array, value: impl Fn(usize) -> Result<i128, Why>) -> Converted {
        let rows = array.len();
        let nulls = array.nulls();
        let checked = |row| self.check(value(row)?);
        match self.width {
            1 => fixed(rows, nulls, |row| Ok((checked(row)? as u8).to_le_bytes())),
            2 => fixed(rows, nulls, |row| Ok((checked(row)? as u16).to_le_bytes())),
            4 => fixed(rows, nulls, |row| Ok((checked(row)? as u32).to_le_bytes())),
            8 => fixed(rows, nulls, |row| Ok((checked(row)? as u64).to_le_bytes())),
            _ => fixed(rows, nulls, |row| Ok(checked(row)?.to_le_bytes())),
        }
    }

    /// Like [`StoredRange::fill`], for text. `parse_view` reads most cells from their Arrow views
    /// alone, and `parse_row` is called only for the others.
    pub fn fill_cells(
        self,
        cells: &BinaryViewArray,
        parse_view: impl Fn(u128) -> Option<i64>,
        parse_row: &dyn Fn(usize) -> Result<i128, Why>,
    ) -> Converted {
        #[inline(never)]
        fn column<const N: usize>(
            range: StoredRange,
            cells: &BinaryViewArray,
            parse_view: impl Fn(u128) -> Option<i64>,
            parse_row: &dyn Fn(usize) -> Result<i128, Why>,
        ) -> Converted {
            let least = range.least.max(i64::MIN.into()) as i64;
            let greatest = range.greatest.min(i64::MAX.into()) as i64;
            let mut bytes = vec![[0; N]; cells.len()];
            for (row, (stored, view)) in bytes.iter_mut().zip(cells.views().iter()).enumerate() {
                if cells.is_null(row) {
                    continue;
                }
                let number = match parse_view(*view) {
                    Some(number) if least <= number && number <= greatest => number.into(),
                    _ => parse_row(row)
                        .and_then(|number| range.check(number))
                        .map_err(|why| Misfit::Value { row, why })?,
                };
                stored.copy_from_slice(&i128::to_le_bytes(number)[..N]);
            }
            Ok(ColumnData::Fixed { width: N, bytes: Buffer::from_vec(bytes.into_flattened()) })
        }
        match self.width {
            1 => column::<1>(self, cells, parse_view, parse_row),
            2 => column::<2>(self, cells, parse_view, parse_row),
            4 => column::<4>(self, cells, parse_view, parse_row),
            8 => column::<8>(self, cells, parse_view, parse_row),
            _ => column::<16>(self, cells, parse_view, parse_row),
        }
    }

    /// Stores the integers of a primitive array, each multiplied by `10^shift`. An array that is
    /// already what the column stores is checked and shared, not copied.
    pub fn rescale<T>(self, array: &dyn Array, shift: i32) -> Converted
    where
        T: ArrowNativeType + Into<i128> + TryFrom<i128> + Ord,
    {
        let values = raw::<T>(array);
        let is_same = shift == 0 && size_of::<T>() == self.width && array.null_count() == 0;
        if is_same && self.holds_all(&values) {
            return Ok(ColumnData::Fixed { width: self.width, bytes: values.into_inner() });
        }
        if shift == 0 {
            return self.fill(array, |row| Ok(values[row].into()));
        }
        self.fill(array, |row| shifted(values[row].into(), shift))
    }

    /// Whether all `values` are in range. The passes have no early exit, so they are vectorised.
    fn holds_all<T: TryFrom<i128> + Ord + Copy>(self, values: &[T]) -> bool {
        // The first number outside each end of the range, unless `T` cannot go that far.
        let below = self.least.checked_sub(1).and_then(|number| T::try_from(number).ok());
        let above = self.greatest.checked_add(1).and_then(|number| T::try_from(number).ok());
        match (below, above) {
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
pub(super) fn raw<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// `number * 10^shift`, if that is an integer.
#[inline]
pub(super) fn shifted(number: i128, shift: i32) -> Result<i128, Why> {
    const POWERS: [i128; 39] = {
        let mut powers = [1; 39];
        let mut exponent = 1;
        while exponent < powers.len() {
            powers[exponent] = powers[exponent - 1] * 10;
            exponent += 1;
        }
        powers
    };
    if number == 0 || shift == 0 {
        return Ok(number);
    }
    match POWERS.get(shift.unsigned_abs() as usize) {
        Some(power) if shift > 0 => number.checked_mul(*power).ok_or(None),
        Some(power) if number % power == 0 => Ok(number / power),
        None if shift > 0 => Err(None),
        _ => Err(LOSES_DIGITS),
    }
}

/// Like [`shifted`], but digits that would be lost are dropped if the caller allows rounding. A time
/// so stays in the second or the day that it lies in.
pub(super) fn shifted_down(
    context: ValueContext<'_>,
    number: i128,
    shift: i32,
) -> Result<i128, Why> {
    context.or_rounded(shifted(number, shift), || {
        Ok(number.div_euclid(10i128.pow(shift.unsigned_abs())))
    })
}
