//! What it takes to hold some numbers exactly.

use super::{Number, parse_float, parse_short};
use crate::schema::types::ColumnType;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NumberExtent {
    /// The least and greatest of the whole numbers, and of zero.
    least: i128,
    greatest: i128,
    /// The most digits before and after the point.
    whole_digits: i64,
    scale: i64,
    /// Whether one is written with a point or an exponent.
    has_fraction: bool,
    /// Whether one is `nan` or `inf`.
    has_special: bool,
    loses_in_f64: bool,
    loses_in_f32: bool,
}

impl NumberExtent {
    /// Takes in a number that [`parse_short`] has read from `text`.
    #[inline]
    pub fn add_short(&mut self, text: &[u8], (digits, decimals): (i64, i32), in_f32: bool) {
        let size = digits.unsigned_abs();
        if decimals == 0 {
            self.add_whole(digits.into());
        } else {
            self.has_fraction = true;
            self.scale = self.scale.max(decimals.into());
            if size > 127 && text.ends_with(b"0") && digits % 10i64.pow(decimals as u32) == 0 {
                self.add_whole((digits / 10i64.pow(decimals as u32)).into());
            }
        }
        let length = size.checked_ilog10().map_or(0, |log| log + 1);
        self.whole_digits = self.whole_digits.max(i64::from(length) - i64::from(decimals));
        if length > f64::DIGITS || (in_f32 && length > f32::DIGITS) {
            self.try_floats(text, in_f32);
        }
    }

    /// Takes in a plainly spelled number, or says that `text` is none. `in_f32` asks whether it
    /// fits a `Float32`, which is slow to tell.
    pub fn add(&mut self, text: &[u8], in_f32: bool) -> bool {
        if let Some(short) = parse_short(text) {
            self.add_short(text, short, in_f32);
            return true;
        }
        let Some(number) = Number::parse(text) else {
            return false;
        };
        let (whole_digits, scale) = number.extent();
        (self.whole_digits, self.scale) =
            (self.whole_digits.max(whole_digits), self.scale.max(scale));
        self.has_fraction |= text.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
        if scale == 0 {
            let whole = number.to_stored(&ColumnType::int(128));
            self.add_whole(whole.map_or(i128::MAX, ethnum::U256::as_i128));
        }
        self.try_floats(text, in_f32);
        true
    }

    pub fn add_special(&mut self) {
        self.has_special = true;
    }

    #[inline]
    fn add_whole(&mut self, number: i128) {
        (self.least, self.greatest) = (self.least.min(number), self.greatest.max(number));
    }

    fn try_floats(&mut self, text: &[u8], in_f32: bool) {
        self.loses_in_f64 = self.loses_in_f64 || parse_float::<f64>(text).is_err();
        self.loses_in_f32 = self.loses_in_f32 || (in_f32 && parse_float::<f32>(text).is_err());
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            whole_digits: self.whole_digits.max(other.whole_digits),
            scale: self.scale.max(other.scale),
            has_fraction: self.has_fraction || other.has_fraction,
            has_special: self.has_special || other.has_special,
            loses_in_f64: self.loses_in_f64 || other.loses_in_f64,
            loses_in_f32: self.loses_in_f32 || other.loses_in_f32,
        }
    }

    fn fits(&self, signed: bool, bits: u16) -> bool {
        let limit = 1i128 << (bits - u16::from(signed));
        self.least >= if signed { -limit } else { 0 } && self.greatest < limit
    }

    /// The type of a new column, if any keeps every digit.
    pub fn new_type(&self) -> Option<ColumnType> {
        let is_whole = !self.has_fraction && !self.has_special;
        match [true, false].into_iter().find(|signed| is_whole && self.fits(*signed, 64)) {
            Some(signed) => Some(ColumnType::Int { signed, bits: 64 }),
            None if !is_whole && !self.loses_in_f64 => Some(ColumnType::Float64),
            None if self.has_special => None,
            None => {
                let holds = |digits: &u8| self.whole_digits + self.scale <= i64::from(*digits);
                let precision = [38, 76].into_iter().find(holds)?;
                Some(ColumnType::Decimal { precision, scale: self.scale as u8 })
            }
        }
    }

    /// The narrowest type that `ty` widens to which holds the numbers, if `ty` does not.
    pub fn wider(&self, ty: &ColumnType) -> Option<ColumnType> {
        match *ty {
            ColumnType::Float32 if self.loses_in_f32 => Some(ColumnType::Float64),
            ColumnType::Int { signed, bits: own } => {
                let bits = [8, 16, 32, 64].into_iter().find(|bits| self.fits(signed, *bits))?;
                (bits > own).then_some(ColumnType::Int { signed, bits })
            }
            _ => None,
        }
    }
}
