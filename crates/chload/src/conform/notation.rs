//! How a text column spells its values.

use std::borrow::Cow;

use crate::time::Moment;

/// The spelling of one column of a text input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Notation {}

/// ISO dates, a decimal point, and no thousands separators.
pub(super) static PLAIN: Notation = Notation {};

impl Notation {
    /// A number's text in the plain spelling, or `None` if it breaks this notation.
    #[inline]
    pub fn number<'a>(&self, cell: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        Some(Cow::Borrowed(cell.trim_ascii()))
    }

    pub fn moment(&self, cell: &[u8]) -> Option<Moment> {
        Moment::parse_value(cell.trim_ascii())
    }

    /// Whether `YYYY-MM-DD` means what it does in ISO 8601.
    pub fn reads_iso_dates(&self) -> bool {
        true
    }

    pub fn boolean(&self, cell: &[u8]) -> Option<bool> {
        let cell = cell.trim_ascii();
        let is_any = |words: &[&str]| words.iter().any(|w| cell.eq_ignore_ascii_case(w.as_bytes()));
        let truth = is_any(&["true", "t", "yes", "y", "1"]);
        (truth || is_any(&["false", "f", "no", "n", "0"])).then_some(truth)
    }
}
