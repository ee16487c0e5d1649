//! Counting the cells of a column that are numbers in some notation.

use std::net::Ipv4Addr;

use super::votes::{Cell, Votes};
use crate::convert::{DecimalStyle, NumberExtent, fast_parse, parse_short};

/// The two decimal marks, as positions in [`NumberCounts::votes`] and [`NumberCounts::by_mark`].
pub(super) const POINT: usize = 0;
pub(super) const COMMA: usize = 1;

#[derive(Clone, Debug, Default)]
pub(super) struct NumberCounts {
    pub count: u64,
    pub votes: Votes,
    /// The numbers that are the same under either decimal mark.
    pub either_mark: NumberExtent,
    /// The other numbers, as each mark reads them.
    pub by_mark: [NumberExtent; 2],
    /// Whether any is written with more than digits, a point and an exponent.
    pub has_separators: bool,
    /// Those that are certainly codes: `007`, `+4930123456`.
    pub codes: u64,
    /// Those such as `0E8`, which are codes unless others have fractions.
    bare_exponents: u64,
    /// Those such as `030 123 456` and `192.168.100.200`, which are codes if all are like them.
    grouped_codes: u64,
    fractions: u64,
}

impl NumberCounts {
    /// Counts the cell and returns true, if it is a number in some notation.
    #[inline]
    pub fn add(&mut self, cell: &Cell<'_>, check_f32: bool) -> bool {
        let text = cell.text;
        // A short number is its digits and how many of them are decimals.
        match fast_parse::short(cell.view).or_else(|| parse_short(text)) {
            // `1.` and `2.` number the items of a list.
            Some((_, 0)) if text.ends_with(b".") => return false,
            Some(short @ (_, 0)) => self.either_mark.add_short(text, short, check_f32),
            // Before three digits, a point may also separate thousands.
            Some(short @ (_, 1 | 2 | 4..)) => {
                self.by_mark[POINT].add_short(text, short, check_f32);
                self.votes.only[POINT].add(cell);
                self.fractions += 1;
            }
            _ => {
                if looks_like_date(text) || !self.add_in_any_notation(cell, check_f32) {
                    return false;
                }
            }
        }
        self.count += 1;
        self.codes += u64::from(is_code(text));
        true
    }

    #[inline(never)]
    fn add_in_any_notation(&mut self, cell: &Cell<'_>, check_f32: bool) -> bool {
        let text = cell.text;
        let with_point = DecimalStyle::Point.plain(text);
        let with_comma = DecimalStyle::Comma.plain(text);
        let add_to = |extent: &mut NumberExtent, number: Option<&[u8]>| {
            number.is_some_and(|number| extent.add(number, check_f32))
        };
        if with_point == with_comma {
            if !add_to(&mut self.either_mark, with_point.as_deref()) {
                return false;
            }
        } else {
            let point_reads = add_to(&mut self.by_mark[POINT], with_point.as_deref());
            let comma_reads = add_to(&mut self.by_mark[COMMA], with_comma.as_deref());
            if point_reads && comma_reads {
                self.votes.ambiguous.add(cell);
            } else if point_reads {
                self.votes.only[POINT].add(cell);
            } else if comma_reads {
                self.votes.only[COMMA].add(cell);
            } else {
                return false;
            }
        }
        self.has_separators |= with_point.as_deref() != Some(text);
        self.count_spelling(text);
        true
    }

    fn count_spelling(&mut self, text: &[u8]) {
        let is_digits_and =
            |others: &[u8]| text.iter().all(|byte| byte.is_ascii_digit() || others.contains(byte));
        let is_address = || str::from_utf8(text).is_ok_and(|text| text.parse::<Ipv4Addr>().is_ok());
        if text.iter().all(u8::is_ascii_digit) {
            return;
        }
        if is_digits_and(b"eE") {
            self.bare_exponents += 1;
        } else if is_digits_and(b" ") || is_address() {
            self.grouped_codes += 1;
        } else {
            self.fractions += 1;
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.votes.merge(other.votes);
        self.either_mark = self.either_mark.and(other.either_mark);
        self.by_mark = [POINT, COMMA].map(|mark| self.by_mark[mark].and(other.by_mark[mark]));
        self.has_separators |= other.has_separators;
        self.codes += other.codes;
        self.bare_exponents += other.bare_exponents;
        self.grouped_codes += other.grouped_codes;
        self.fractions += other.fractions;
    }

    /// Whether the cells name things rather than count them, so that their spelling matters.
    pub fn are_codes(&self) -> bool {
        self.codes > 0
            || (self.bare_exponents > 0 && self.fractions == 0)
            || self.grouped_codes == self.count
    }
}

/// Whether a number has a leading zero, or is a telephone number.
#[inline]
fn is_code(text: &[u8]) -> bool {
    match text {
        [b'0', b'0'..=b'9', ..] | [b'-' | b'+', b'0', b'0'..=b'9', ..] => true,
        [b'+', digits @ ..] => digits.len() > 6 && digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// Spares most dates and times the slow trial as numbers.
fn looks_like_date(text: &[u8]) -> bool {
    matches!(text, [_, _, _, b'0'..=b'9', b'-', ..]) || text.contains(&b'/')
}
