//! The range and digits of the numbers in a text column, and the type that holds them exactly.

use super::{Number, parse_float, parse_short};
use crate::schema::types::ColumnType;

/// A summary of the numbers seen so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NumberExtent {
    /// The least and greatest of the whole numbers. Both start at zero.
    least: i128,
    greatest: i128,
    /// The most digits before and after the point.
    whole_digits: i64,
    scale: i64,
    /// Whether any number is written with a point or an exponent.
    has_fraction: bool,
    /// Whether any number is `nan` or `inf`.
    has_special: bool,
    /// Whether a float of this width would lose digits of any number.
    loses_in_f64: bool,
    loses_in_f32: bool,
}

impl NumberExtent {
    /// Adds a number that [`parse_short`] has read from `text`.
    #[inline]
    pub fn add_short(&mut self, text: &[u8], (digits, decimals): (i64, i32), check_f32: bool) {
        let magnitude = digits.unsigned_abs();
        if decimals == 0 {
            self.add_whole(digits.into());
        } else {
            self.has_fraction = true;
            self.scale = self.scale.max(decimals.into());
            // An integer column takes `300.0`, so it counts as whole. Small ones never widen one.
            if magnitude > 127 && text.ends_with(b"0") {
                let unit = 10i64.pow(decimals as u32);
                if digits % unit == 0 {
                    self.add_whole((digits / unit).into());
                }
            }
        }
        let length = magnitude.checked_ilog10().map_or(0, |log| log + 1);
        self.whole_digits = self.whole_digits.max(i64::from(length) - i64::from(decimals));
        if length > f64::DIGITS || (check_f32 && length > f32::DIGITS) {
            self.check_floats(text, check_f32);
        }
    }

    /// Adds a plainly spelled number, or returns false if `text` is none. Whether it fits a
    /// `Float32` is slow to tell, and is checked only if `check_f32` is set.
    pub fn add(&mut self, text: &[u8], check_f32: bool) -> bool {
        if let Some(short) = parse_short(text) {
            self.add_short(text, short, check_f32);
            return true;
        }
        let Some(number) = Number::parse(text) else {
            return false;
        };
        let (whole_digits, scale) = number.extent();
        self.whole_digits = self.whole_digits.max(whole_digits);
        self.scale = self.scale.max(scale);
        self.has_fraction |= text.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
        if scale == 0 {
            let whole = number.to_stored(&ColumnType::int(128));
            self.add_whole(whole.map_or(i128::MAX, ethnum::U256::as_i128));
        }
        self.check_floats(text, check_f32);
        true
    }

    /// Adds a `nan` or an `inf`.
    pub fn add_special(&mut self) {
        self.has_special = true;
    }

    #[inline]
    fn add_whole(&mut self, number: i128) {
        self.least = self.least.min(number);
        self.greatest = self.greatest.max(number);
    }

    fn check_floats(&mut self, text: &[u8], check_f32: bool) {
        self.loses_in_f64 = self.loses_in_f64 || parse_float::<f64>(text).is_err();
        self.loses_in_f32 = self.loses_in_f32 || (check_f32 && parse_float::<f32>(text).is_err());
    }

    /// The extent of the numbers of both.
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
        let least = if signed { -limit } else { 0 };
        self.least >= least && self.greatest < limit
    }

    /// The type of a new column, if any keeps every digit.
    pub fn new_type(&self) -> Option<ColumnType> {
        let is_whole = !self.has_fraction && !self.has_special;
        if is_whole && self.fits(true, 64) {
            return Some(ColumnType::int(64));
        }
        if is_whole && self.fits(false, 64) {
            return Some(ColumnType::uint(64));
        }
        if !is_whole && !self.loses_in_f64 {
            return Some(ColumnType::Float64);
        }
        if self.has_special {
            return None;
        }
        let digits = self.whole_digits + self.scale;
        let precision = [38, 76].into_iter().find(|precision| digits <= i64::from(*precision))?;
        Some(ColumnType::Decimal { precision, scale: self.scale as u8 })
    }

    /// If `ty` does not hold the numbers, the narrowest widening of it that does.
    pub fn wider(&self, ty: &ColumnType) -> Option<ColumnType> {
        match *ty {
            ColumnType::Float32 if self.loses_in_f32 => Some(ColumnType::Float64),
            ColumnType::Int { signed, bits: current_bits } => {
                let bits = [8, 16, 32, 64].into_iter().find(|bits| self.fits(signed, *bits))?;
                if bits > current_bits { Some(ColumnType::Int { signed, bits }) } else { None }
            }
            _ => None,
        }
    }
}
