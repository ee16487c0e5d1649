//! How a text column spells its values.

use std::borrow::Cow;

use super::Dates;
use crate::base::time::{self, Moment};

/// The spelling of one column of a text input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Notation {
    pub decimal_style: DecimalStyle,
    pub dates: Dates,
    /// Set if the column is not a text column and some of its cells stand for null.
    pub placeholders: Option<Placeholders>,
}

/// ISO dates, a decimal point, and no thousands separators.
pub(super) static PLAIN: Notation =
    Notation { decimal_style: DecimalStyle::Plain, dates: Dates::Iso, placeholders: None };

/// The decimal mark and thousands separators of numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum DecimalStyle {
    /// `1234.5`
    #[default]
    Plain,
    /// Like `Plain`, but refuses `1.234`, whose point may be a thousands separator.
    Wary,
    /// `1,234.5`, or with spaces or apostrophes between the thousands.
    Point,
    /// `1.234,5`, or with spaces or apostrophes between the thousands.
    Comma,
}

/// The cells that stand for null in a column that does not hold text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placeholders {
    /// Cells with nothing but spaces.
    Blank,
    /// Blank cells, and words such as `NA` and `NULL` that other programs write for null.
    Usual,
}

impl Placeholders {
    /// Whether `cell` stands for null.
    pub fn holds(self, cell: &[u8]) -> bool {
        const WORDS: [&str; 7] = ["NA", "N/A", "#N/A", "<NA>", "NULL", "None", "\\N"];
        let cell = cell.trim_ascii();
        let is_word = || WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()));
        cell.is_empty() || (self == Self::Usual && is_word())
    }
}

impl DecimalStyle {
    /// A number's text in the plain spelling, or `None` if it breaks these rules. Text that is no
    /// number in any spelling may come back as it is.
    #[inline]
    pub fn plain(self, cell: &[u8]) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Plain => Some(cell.into()),
            Self::Wary => {
                let is_grouped =
                    matches!(cell, [.., b'.', _, _, _]) && ungrouped(cell, b',').is_some();
                if is_grouped { None } else { Some(cell.into()) }
            }
            Self::Point => ungrouped(cell, b'.'),
            Self::Comma => ungrouped(cell, b','),
        }
    }
}

/// `cell` without thousands separators, and with a point for the decimal `mark`. It is `None` if
/// the digits are not grouped as thousands are.
fn ungrouped(cell: &[u8], mark: u8) -> Option<Cow<'_, [u8]>> {
    let other_mark = if mark == b'.' { "," } else { "." };
    if cell.iter().all(|byte| byte.is_ascii_digit() || (*byte == b'.' && mark == b'.')) {
        return Some(cell.into());
    }
    let (sign, mut rest): (&[u8], _) = match cell {
        [b'-' | b'+', rest @ ..] => (&cell[..1], rest),
        // The typographic minus.
        [0xe2, 0x88, 0x92, rest @ ..] => (b"-", rest),
        _ => (b"", cell),
    };
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let first_group = digits(rest);
    let mut plain = Vec::with_capacity(cell.len());
    plain.extend(sign.iter().chain(&rest[..first_group]));
    let may_group = (1..=3).contains(&first_group) && rest[0] != b'0';
    rest = &rest[first_group..];
    let separators = [other_mark, " ", "'", "\u{a0}", "\u{202f}", "\u{2009}", "\u{2019}"];
    let separator = separators.into_iter().find(|text| rest.starts_with(text.as_bytes()));
    if let Some(separator) = separator {
        let mut last_group = 0;
        while let Some(after) = rest.strip_prefix(separator.as_bytes()) {
            last_group = digits(after);
            // Lakhs and crores are grouped in twos: 12,34,567.
            let is_indian_group = last_group == 2 && separator == "," && first_group < 3;
            if last_group != 3 && !is_indian_group {
                return None;
            }
            plain.extend(&after[..last_group]);
            rest = &after[last_group..];
        }
        if !may_group || last_group != 3 || rest.iter().any(u8::is_ascii_alphabetic) {
            return None;
        }
    }
    if rest.contains(&other_mark.as_bytes()[0]) {
        return None;
    }
    plain.extend(rest.iter().map(|byte| if *byte == mark { b'.' } else { *byte }));
    Some(plain.into())
}

impl Notation {
    /// A number's text in the plain spelling, or `None` if it breaks this notation.
    #[inline]
    pub fn number<'a>(&self, cell: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        self.decimal_style.plain(cell.trim_ascii())
    }

    pub fn moment(&self, cell: &[u8]) -> Option<Moment> {
        let cell = cell.trim_ascii();
        self.dates.moment(cell).or_else(|| self.moment_with_zone(str::from_utf8(cell).ok()?))
    }

    /// Reads a time that ends in a zone's name, as in ` Europe/Berlin` or `+01:00[Europe/Berlin]`, or in
    /// an offset with seconds. A name such as `CST` stands for several zones, and is not read.
    #[cold]
    fn moment_with_zone(&self, cell: &str) -> Option<Moment> {
        let read = |text: &str| self.dates.moment(text.as_bytes());
        let bracketed = cell.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        if let Some((clock, name)) = bracketed.or(cell.rsplit_once(' '))
            && (name.contains('/') || matches!(name, "UTC" | "GMT"))
            && let Ok(zone) = name.parse()
        {
            let moment = read(clock)?;
            let seconds = moment.clock.and_utc().timestamp();
            let offset = moment.offset.or_else(|| time::offset_at_clock(zone, seconds).ok())?;
            return Some(Moment { offset: Some(offset), ..moment });
        }

        let (to_minutes, seconds) = cell.rsplit_once(':')?;
        let sign = match to_minutes.as_bytes() {
            [.., b'+', _, _, b':', _, _] => 1,
            [.., b'-', _, _, b':', _, _] => -1,
            _ => return None,
        };
        let &[tens @ b'0'..=b'5', ones @ b'0'..=b'9'] = seconds.as_bytes() else {
            return None;
        };
        let seconds = i32::from((tens - b'0') * 10 + ones - b'0');
        let moment = read(to_minutes)?;
        Some(Moment { offset: Some(moment.offset? + sign * seconds), ..moment })
    }

    /// Whether `YYYY-MM-DD` means what it does in ISO 8601.
    pub fn reads_iso_dates(&self) -> bool {
        self.dates.reads_iso()
    }

    pub fn boolean(&self, cell: &[u8]) -> Option<bool> {
        let cell = cell.trim_ascii();
        let is_any = |words: &[&str]| words.iter().any(|w| cell.eq_ignore_ascii_case(w.as_bytes()));
        if is_any(&["true", "t", "yes", "y", "1"]) {
            Some(true)
        } else if is_any(&["false", "f", "no", "n", "0"]) {
            Some(false)
        } else {
            None
        }
    }

    /// How it differs from the plain spelling, if it does.
    pub fn describe(&self) -> Option<&'static str> {
        match (self.decimal_style, &self.dates) {
            (DecimalStyle::Point, _) => Some("numbers like 1,234.5"),
            (DecimalStyle::Comma, _) => Some("numbers like 1.234,5"),
            (_, Dates::DayFirst) => Some("dates with the day before the month"),
            (_, Dates::MonthFirst) => Some("dates with the month before the day"),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_lose_only_well_placed_separators() {
        for (marks, cell, plain) in [
            (DecimalStyle::Point, "-1,234,567.89", Some("-1234567.89")),
            (DecimalStyle::Point, "12,34,567", Some("1234567")),
            (DecimalStyle::Point, "1'234", Some("1234")),
            (DecimalStyle::Point, "1,23", None),
            (DecimalStyle::Point, "0,123", None),
            (DecimalStyle::Point, "1234,567", None),
            (DecimalStyle::Comma, "−1\u{a0}234,5", Some("-1234.5")),
            (DecimalStyle::Comma, "1,5E-3", Some("1.5E-3")),
            (DecimalStyle::Comma, "1.5", None),
            (DecimalStyle::Wary, "1.234", None),
            (DecimalStyle::Wary, "0.234", Some("0.234")),
        ] {
            assert_eq!(marks.plain(cell.as_bytes()).as_deref(), plain.map(str::as_bytes), "{cell}");
        }
    }
}
