//! What the conversion of a value depends on, besides its type and the column's.

use std::cell::Cell;

use arrow_schema::DataType;
use chrono::{DateTime, Utc};
use chrono_tz::Tz;

use super::misfit::{Converted, HAS_TIME_OF_DAY, LOSES_DIGITS, Misfit, Why};
use super::notation::{Notation, PLAIN};
use crate::base::choice::choice;
use crate::base::error::Result;
use crate::base::time::{self, Calendar};
use crate::schema::types::{Note, is_text};

/// What holds for every column of a load.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    /// Whether values may cross type families.
    pub cast: bool,
    /// The zone of timestamps that have none. Without it, they are in the column's zone.
    pub zone: Option<Tz>,
    pub server_zone: Tz,
    pub calendar: Calendar,
    /// When the work began.
    pub now: DateTime<Utc>,
}

impl Rules {
    /// The zone of a timestamp column whose type names `zone`.
    pub fn zone_of(&self, zone: Option<&str>) -> Result<Tz> {
        zone.map_or(Ok(self.server_zone), time::zone)
    }
}

choice! {
    /// The unit of a number that counts time since 1970.
    EpochUnit {
        /// Seconds.
        Seconds = "s",
        /// Milliseconds.
        Milliseconds = "ms",
        /// Microseconds.
        Microseconds = "us",
        /// Nanoseconds.
        Nanoseconds = "ns",
    }
}

impl EpochUnit {
    pub(crate) const ALL: [Self; 4] =
        [Self::Seconds, Self::Milliseconds, Self::Microseconds, Self::Nanoseconds];

    /// How many decimals of a second it has.
    pub(crate) fn digits(self) -> u8 {
        match self {
            Self::Seconds => 0,
            Self::Milliseconds => 3,
            Self::Microseconds => 6,
            Self::Nanoseconds => 9,
        }
    }
}

/// What the caller allows for one column, besides exact conversion.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowances {
    pub rounds: bool,
    pub null_as_default: bool,
    pub epoch: Option<EpochUnit>,
}

/// How many values were not stored as they came.
#[derive(Debug, Default)]
pub(crate) struct ValueCounts {
    pub rounded: Cell<u64>,
    pub defaulted: Cell<u64>,
    /// The cells `\N` that were stored as text.
    pub markers: Cell<u64>,
    /// The rows of a feed that delete their key.
    pub deletes: Cell<u64>,
}

impl ValueCounts {
    pub fn add(&self, other: &Self) {
        self.rounded.update(|count| count + other.rounded.get());
        self.defaulted.update(|count| count + other.defaulted.get());
        self.markers.update(|count| count + other.markers.get());
        self.deletes.update(|count| count + other.deletes.get());
    }
}

/// Whether cells are JSON values whose strings still have their quotes. Only a variant needs them, to
/// tell `"1"` from `1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quotes {
    Removed,
    Kept,
    /// They are kept, and a value goes only into a type that would write it in the same way.
    Binding,
}

/// What the conversion of an array is told about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueContext<'a> {
    pub rules: &'a Rules,
    /// Set when the values are cells of a text file, which are parsed as any type.
    pub cells: Option<&'a Notation>,
    pub quotes: Quotes,
    /// The target column's note, which gives the unit of a time or duration.
    pub note: Option<Note>,
    pub allowances: Allowances,
    pub counts: Option<&'a ValueCounts>,
}

impl<'a> ValueContext<'a> {
    /// The context in which every value must be exact.
    pub fn exact(rules: &'a Rules, cells: Option<&'a Notation>) -> Self {
        Self {
            rules,
            cells,
            quotes: Quotes::Removed,
            note: None,
            allowances: Allowances::default(),
            counts: None,
        }
    }

    /// The `exact` value or, if only its digits are too many and the caller allows it, the `rounded` one.
    #[inline]
    pub(super) fn or_rounded<T>(
        self,
        exact: Result<T, Why>,
        rounded: impl FnOnce() -> Result<T, Why>,
    ) -> Result<T, Why> {
        let is_too_fine = |why: &Why| *why == LOSES_DIGITS || *why == HAS_TIME_OF_DAY;
        if !(self.allowances.rounds && exact.as_ref().is_err_and(is_too_fine)) {
            return exact;
        }
        if let Some(counts) = self.counts {
            counts.rounded.update(|count| count + 1);
        }
        rounded()
    }

    /// Whether values of this type are text. The cells of a text file come as views of bytes.
    pub fn is_text(self, input: &DataType) -> bool {
        is_text(input) || (self.cells.is_some() && input == &DataType::BinaryView)
    }

    /// Fails unless values may cross type families. Cells always may, because they have no type.
    pub(super) fn require_cast(self) -> Converted<()> {
        if self.rules.cast || self.cells.is_some() {
            return Ok(());
        }
        Err(Misfit::Family { castable: true })
    }

    /// How text spells numbers and dates.
    pub fn notation(self) -> &'a Notation {
        self.cells.unwrap_or(&PLAIN)
    }
}
