//! The commonest cells, read straight from an Arrow view without a loop.
//!
//! A view holds its length in the low 32 bits, then text of up to 12 bytes. Whatever is not read
//! here, good or bad, is left to the general parsers.

const ONES: u64 = u64::MAX / 0xff;

/// A bit in each byte of `word` that is more than 9, and perhaps in bytes after it.
#[inline]
fn non_digits(word: u64) -> u64 {
    (word.wrapping_add(0x76 * ONES) | word) & (0x80 * ONES)
}

/// `10^scale` times a [`short`] number that has no more decimals than that.
#[inline]
pub(super) fn scaled(view: u128, scale: u32) -> Option<i64> {
    const POWERS: [i64; 11] = {
        let (mut powers, mut at) = ([1; 11], 1);
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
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
    let (odd, mut decimals) = (non_digits(digits), 0);
    if odd != 0 {
        let at = odd.trailing_zeros() - 7;
        if !odd.is_power_of_two() || (digits >> at) as u8 != b'.' ^ b'0' || length == 1 {
            return None;
        }
        let before = (1 << at) - 1;
        digits = (digits & !(before << 8 | 0xff)) | (digits & before) << 8;
        decimals = 7 - at / 8;
    }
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
    let [10, 0, 0, 0, y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, ..] = view.to_le_bytes() else {
        return None;
    };
    let digits = u64::from_le_bytes([y0, y1, y2, y3, m0, m1, d0, d1]) ^ (u64::from(b'0') * ONES);
    if non_digits(digits) != 0 {
        return None;
    }
    let pairs = digits * 10 + (digits >> 8);
    let pair = |at: u32| u32::from((pairs >> (16 * at)) as u8);
    let (month, day) = (pair(2).wrapping_sub(1) as usize, pair(3).wrapping_sub(1));
    let year = (pair(0) * 100 + pair(1)).checked_sub((month < 2).into())?;
    (day < *LENGTHS.get(month)?).then(|| {
        let days = year * 365 + year / 4 - year / 100 + year / 400 + STARTS[month] + day;
        i64::from(days) - 719_468
    })
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::make_view;
    use proptest::prelude::*;

    use super::*;
    use crate::convert::{parse_short, shifted};

    proptest! {
        #![proptest_config(crate::testing::seeded(5000))]

        #[test]
        fn numbers_agree_with_the_general_parser(
            text in "-?[0-9]{0,8}(\\.[0-9]{0,4})?|[-+.:/0-9 eé]{0,9}", scale in 0..13u32,
        ) {
            let general = parse_short(text.as_bytes())
                .and_then(|(digits, decimals)| shifted(digits.into(), scale as i32 - decimals).ok());
            match scaled(make_view(text.as_bytes(), 0, 0), scale) {
                Some(quick) => prop_assert_eq!(Some(quick.into()), general),
                None => prop_assert!(text.len() > 8 || scale > 10 || text.parse::<u8>().is_err() || text.starts_with('+')),
            }
        }

        #[test]
        fn days_agree_with_the_calendar(text in "[0-9]{3}[1-9]-[01][0-9:]-[0-3][0-9]") {
            let general = crate::base::time::iso_day(text.as_bytes()).filter(|_| !text.ends_with("02-29"));
            prop_assert_eq!(day(make_view(text.as_bytes(), 0, 0)), general);
        }
    }
}
