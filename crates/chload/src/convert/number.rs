//! A number of any family, held exactly, and what it takes to store it in another.

use std::fmt::LowerExp;
use std::str::FromStr;

use ethnum::U256;

use super::misfit::{LOSES_DIGITS, Why};
use crate::schema::types::ColumnType;

/// `±digits × 10^exponent`, where `digits` does not end in a zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    negative: bool,
    digits: U256,
    exponent: i32,
}

/// What conversion needs of `f32` and `f64`.
pub(crate) trait Float: Copy + FromStr + LowerExp + Into<f64> {
    /// Any decimal of this many digits survives a trip through the type.
    const SAFE_DIGITS: usize;
}

impl Float for f32 {
    const SAFE_DIGITS: usize = f32::DIGITS as usize;
}

impl Float for f64 {
    const SAFE_DIGITS: usize = f64::DIGITS as usize;
}

impl Number {
    pub fn new(negative: bool, mut digits: U256, mut exponent: i32) -> Self {
        if digits == 0 {
            exponent = 0;
        }
        while digits != 0 && digits % 10 == 0 {
            digits /= 10;
            exponent = exponent.saturating_add(1);
        }
        Self { negative, digits, exponent }
    }

    /// Reads `[+-]digits[.digits][e[+-]digits]`, of at most 77 significant digits.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (negative, text) = split_sign(text);
        let mut mantissa = text;
        let mut exponent = 0i32;
        if let Some(letter) = text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
            mantissa = &text[..letter];
            exponent = str::from_utf8(&text[letter + 1..]).ok()?.parse().ok()?;
        }
        let (whole, fraction) = match mantissa.iter().position(|byte| *byte == b'.') {
            Some(point) => (&mantissa[..point], &mantissa[point + 1..]),
            None => (mantissa, &[][..]),
        };
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        exponent = exponent.checked_sub(fraction.len().try_into().ok()?)?;
        if whole.len() + fraction.len() <= 38 {
            let mut digits = 0u128;
            for byte in whole.iter().chain(fraction) {
                if !byte.is_ascii_digit() {
                    return None;
                }
                digits = digits * 10 + u128::from(byte - b'0');
            }
            return Some(Self::new(negative, U256::new(digits), exponent));
        }
        // Zeros are multiplied in only once another digit follows, so trailing ones take no room.
        let mut digits = U256::ZERO;
        let mut zeros = 0u32;
        for byte in whole.iter().chain(fraction) {
            match byte {
                b'0' => zeros += u32::from(digits != 0),
                b'1'..=b'9' => {
                    digits = digits.checked_mul(power_of_ten(zeros + 1)?)?;
                    digits = digits.checked_add(U256::from(byte - b'0'))?;
                    zeros = 0;
                }
                _ => return None,
            }
        }
        Some(Self::new(negative, digits, exponent.checked_add_unsigned(zeros)?))
    }

    /// A whole float is its exact value. Any other is the shortest decimal that reads back as it,
    /// which is the number that people see and meant: the float 75.57 is the decimal 75.57.
    pub fn of_float(float: impl Float) -> Option<Self> {
        let wide: f64 = float.into();
        let text = if wide.fract() == 0.0 { format!("{wide:.0}") } else { format!("{float:e}") };
        Self::parse(text.as_bytes())
    }

    /// The nearest float, if it prints as this number: either in its shortest form, or with as
    /// many significant digits as the number has.
    pub fn to_float<F: Float>(self) -> Result<F, Why> {
        let float: F = self.to_nearest_float()?;
        let wide: f64 = float.into();
        let digits = self.digits.to_string();
        let prints_as = |text: String| Self::parse(text.as_bytes()) == Some(self);
        if prints_as(format!("{wide:.*e}", digits.len() - 1)) || prints_as(format!("{float:e}")) {
            return Ok(float);
        }
        Err(LOSES_DIGITS)
    }

    /// Like [`Number::to_float`], but a whole number must be the float's exact value. This is for
    /// integers, whose trailing zeros are significant too.
    pub fn to_exact_float<F: Float>(self) -> Result<F, Why> {
        let float = self.to_float()?;
        let is_whole = self.exponent >= 0;
        if is_whole && Self::of_float(float) != Some(self) {
            return Err(LOSES_DIGITS);
        }
        Ok(float)
    }

    /// The nearest number with at most so many `decimals`. A half goes away from zero.
    pub fn rounded(self, decimals: i32) -> Self {
        let excess = -i64::from(self.exponent) - i64::from(decimals);
        if excess <= 0 {
            return self;
        }
        let digits = match u32::try_from(excess).ok().and_then(power_of_ten) {
            Some(unit) => self.digits / unit + U256::from(self.digits % unit >= unit / 2),
            None => U256::ZERO,
        };
        Self::new(self.negative, digits, -decimals)
    }

    /// This number times `10^shift`, rounded down, and whether that is exact.
    pub fn floor(self, shift: i32) -> Option<(i128, bool)> {
        let exponent = self.exponent.saturating_add(shift);
        let is_exact = exponent >= 0 || self.digits == 0;
        let magnitude = match power_of_ten(exponent.unsigned_abs()) {
            Some(power) if exponent < 0 => self.digits / power,
            None if exponent < 0 => U256::ZERO,
            power => self.digits.checked_mul(power?)?,
        };
        let magnitude = i128::try_from(magnitude).ok()?;
        let floor = if self.negative { -magnitude - i128::from(!is_exact) } else { magnitude };
        Some((floor, is_exact))
    }

    /// The nearest float, unless the number is beyond the type's range.
    pub fn to_nearest_float<F: Float>(self) -> Result<F, Why> {
        let sign = if self.negative { "-" } else { "" };
        let float: F =
            format!("{sign}{}e{}", self.digits, self.exponent).parse().map_err(|_| None)?;
        if float.into().is_finite() { Ok(float) } else { Err(None) }
    }

    /// How many digits it has before the point, and after it.
    pub fn extent(self) -> (i64, i64) {
        let length = match u128::try_from(self.digits) {
            Ok(digits) => digits.checked_ilog10().map_or(0, |log| i64::from(log) + 1),
            Err(_) => self.digits.to_string().len() as i64,
        };
        let exponent = i64::from(self.exponent);
        let before = (length + exponent).max(0);
        let after = (-exponent).max(0);
        (before, after)
    }

    /// The two's complement of what an integer, decimal or boolean column stores for this number.
    pub fn to_stored(self, ty: &ColumnType) -> Result<U256, Why> {
        let (scale, most_negative, most_positive) = match *ty {
            ColumnType::Int { signed: true, bits } => {
                let half = U256::ONE << (bits - 1);
                (0, half, half - 1)
            }
            ColumnType::Int { bits, .. } => (0, U256::ZERO, U256::MAX >> (256 - bits)),
            ColumnType::Decimal { precision, scale } => {
                let limit = power_of_ten(precision.into()).ok_or(None)? - 1;
                (scale, limit, limit)
            }
            _ => (0, U256::ZERO, U256::ONE),
        };
        let shift = u32::try_from(self.exponent.saturating_add(scale.into()));
        let factor = power_of_ten(shift.map_err(|_| LOSES_DIGITS)?).ok_or(None)?;
        let magnitude = self.digits.checked_mul(factor).ok_or(None)?;
        let limit = if self.negative { most_negative } else { most_positive };
        if magnitude > limit {
            return Err(None);
        }
        Ok(if self.negative { magnitude.wrapping_neg() } else { magnitude })
    }
}

fn power_of_ten(exponent: u32) -> Option<U256> {
    U256::new(10).checked_pow(exponent)
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// The digits and count of decimals of a plain number of at most 18 characters. Nearly every
/// numeric cell is such a number, so this spares it the slower [`Number::parse`].
#[inline]
pub(crate) fn parse_short(text: &[u8]) -> Option<(i64, i32)> {
    let (negative, text) = split_sign(text);
    if text.len() > 18 {
        return None;
    }
    let mut digits = 0i64;
    let mut point = None;
    for (index, byte) in text.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 => digits = digits * 10 + i64::from(digit),
            _ if *byte == b'.' && point.is_none() => point = Some(index),
            _ => return None,
        }
    }
    let has_digit = text.len() > usize::from(point.is_some());
    if !has_digit {
        return None;
    }
    let decimals = point.map_or(0, |index| text.len() - index - 1) as i32;
    Some((if negative { -digits } else { digits }, decimals))
}

pub(super) const NOT_A_NUMBER: Why = Some(std::borrow::Cow::Borrowed("it is not a number"));

/// Whether `text` has the digits of the shortest form of `float`, which most programs print.
fn is_shortest(text: &[u8], float: impl Float) -> bool {
    use std::io::Write;
    fn digits(text: &[u8]) -> impl Iterator<Item = &u8> {
        let mantissa = text.iter().take_while(|byte| !matches!(byte, b'e' | b'E'));
        mantissa.filter(|byte| byte.is_ascii_digit()).skip_while(|byte| **byte == b'0')
    }
    // The padding ends the mantissa, as an exponent would.
    let mut printed = [b'e'; 32];
    float.into().is_normal()
        && write!(&mut printed[..], "{float:e}").is_ok()
        && digits(text).eq(digits(&printed))
}

/// The float that `text` spells, if the float keeps every digit of it.
pub(crate) fn parse_float<F: Float>(text: &[u8]) -> Result<F, Why> {
    let parsed = || str::from_utf8(text).ok().and_then(|text| text.parse::<F>().ok());
    let is_short = parse_short(text)
        .is_some_and(|(digits, _)| digits.unsigned_abs() < 10u64.pow(F::SAFE_DIGITS as u32));
    // `nan` and `inf` end in a letter, which no number does.
    if is_short || text.last().is_some_and(u8::is_ascii_alphabetic) {
        return parsed().ok_or(NOT_A_NUMBER);
    }
    let has_fraction = text.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
    if has_fraction
        && let Some(float) = parsed()
        && is_shortest(text, float)
    {
        return Ok(float);
    }
    let number = Number::parse(text).ok_or(NOT_A_NUMBER)?;
    if has_fraction { number.to_float() } else { number.to_exact_float() }
}
