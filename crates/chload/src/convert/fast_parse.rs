//! The commonest cells, read straight from an Arrow view without a loop.
//!
//! A view holds its length in the low 32 bits, then text of up to 12 bytes. Whatever is not read
//! here, good or bad, is left to the general parsers.

/// A word in which every byte is 1.
const ONES: u64 = u64::MAX / 0xff;

/// Sets the top bit of each byte of `word` that is more than 9. A carry may also set it in the
/// bytes after such a byte.
#[inline]
fn non_digits(word: u64) -> u64 {
    (word.wrapping_add(0x76 * ONES) | word) & (0x80 * ONES)
}

/// A [`short`] number times `10^scale`, if it has at most `scale` decimals.
#[inline]
pub(super) fn scaled(view: u128, scale: u32) -> Option<i64> {
    const POWERS: [i64; 11] = {
        let mut powers = [1; 11];
        let mut exponent = 1;
        while exponent < powers.len() {
            powers[exponent] = powers[exponent - 1] * 10;
            exponent += 1;
        }
        powers
    };
    let (digits, decimals) = short(view)?;
    Some(digits * POWERS.get(scale.checked_sub(decimals as u32)? as usize)?)
}

/// The digits and count of decimals of a number of up to eight characters after any minus.
#[inline]
pub(crate) fn short(view: u128) -> Option<(i64, i32)> {
    let negative = (view >> 32) as u8 == b'-';
    let length = (view as u32).wrapping_sub(negative.into());
    if !(1..=8).contains(&length) {
        return None;
    }
    let text = if negative { view >> 40 } else { view >> 32 } as u64;
    // The last digit goes to the top byte, with zeros before the first.
    let mut digits = (text ^ (u64::from(b'0') * ONES)) << (8 * (8 - length));
    let flagged = non_digits(digits);
    let mut decimals = 0;
    if flagged != 0 {
        // Only one byte may be no digit, and it must be a point with a digit beside it.
        let point_bit = flagged.trailing_zeros() - 7;
        let is_point = (digits >> point_bit) as u8 == b'.' ^ b'0';
        if !flagged.is_power_of_two() || !is_point || length == 1 {
            return None;
        }
        // The digits before the point move up by one byte, into its place.
        let before = (1 << point_bit) - 1;
        digits = (digits & !(before << 8 | 0xff)) | (digits & before) << 8;
        decimals = 7 - point_bit / 8;
    }
    // Neighbouring digits are combined into numbers of two, then four, then eight digits.
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let number = (fours as u32 * 10_000 + (fours >> 32) as u32) as i64;
    Some((if negative { -number } else { number }, decimals as i32))
}

/// The day, counted from 1970, of `YYYY-MM-DD` other than a leap day.
#[inline]
pub(crate) fn day(view: u128) -> Option<i64> {
    // Years are counted from March, so that a leap day comes last.
    const STARTS: [u32; 12] = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275];
    const LENGTHS: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    const DAYS_BEFORE_1970: i64 = 719_468;
    let [10, 0, 0, 0, y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, ..] = view.to_le_bytes() else {
        return None;
    };
    let digits = u64::from_le_bytes([y0, y1, y2, y3, m0, m1, d0, d1]) ^ (u64::from(b'0') * ONES);
    if non_digits(digits) != 0 {
        return None;
    }
    let pairs = digits * 10 + (digits >> 8);
    let pair = |index: u32| u32::from((pairs >> (16 * index)) as u8);
    let month = pair(2).wrapping_sub(1) as usize;
    let day = pair(3).wrapping_sub(1);
    let year = (pair(0) * 100 + pair(1)).checked_sub((month < 2).into())?;
    if day >= *LENGTHS.get(month)? {
        return None;
    }
    let days = year * 365 + year / 4 - year / 100 + year / 400 + STARTS[month] + day;
    Some(i64::from(days) - DAYS_BEFORE_1970)
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::make_view;
    use proptest::prelude::*;

    use super::*;
    use crate::convert::parse_short;
    use crate::convert::stored_range::shifted;

    proptest! {
        #![proptest_config(crate::testing::seeded(5000))]

        #[test]
        fn numbers_agree_with_the_general_parser(
            text in "-?[0-9]{0,8}(\\.[0-9]{0,4})?|[-+.:/0-9 eé]{0,9}", scale in 0..13u32,
        ) {
            let general = parse_short(text.as_bytes())
                .and_then(|(digits, decimals)| shifted(digits.into(), scale as i32 - decimals).ok());
            match scaled(make_view(text.as_bytes(), 0, 0), scale) {
                Some(fast) => prop_assert_eq!(Some(fast.into()), general),
                None => prop_assert!(text.len() > 8 || scale > 10 || text.parse::<u8>().is_err() || text.starts_with('+')),
            }
        }

        #[test]
        fn days_agree_with_the_calendar(text in "[0-9]{3}[1-9]-[01][0-9:]-[0-3][0-9]") {
            let general = if text.ends_with("02-29") { None } else { crate::base::time::iso_day(text.as_bytes()) };
            prop_assert_eq!(day(make_view(text.as_bytes(), 0, 0)), general);
        }
    }
}
