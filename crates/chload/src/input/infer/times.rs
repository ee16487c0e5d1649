//! Counting the cells of a column that are dates or times in some notation.

use super::votes::{Cell, Sightings, Votes};
use crate::base::time::{Grain, Moment, NANOS};
use crate::convert::{Dates, has_short_year};

/// The two orders of day and month, as positions in [`TimeCounts::votes`].
const DAY_FIRST: usize = 0;
pub(super) const MONTH_FIRST: usize = 1;

#[derive(Clone, Debug, Default)]
pub(super) struct TimeCounts {
    pub count: u64,
    pub votes: Votes,
    /// Whether any is not ISO 8601.
    pub has_other_notation: bool,
    /// Dates that only another `--date-format` could read.
    pub unreadable: Sightings,
    pub with_offset: u64,
    /// The finest that any has.
    pub grain: Option<Grain>,
    /// In nanoseconds since 1970. Both start at zero.
    pub earliest: i128,
    pub latest: i128,
}

impl TimeCounts {
    /// Counts the cell and returns true, if it is a date in some notation. `given` is the caller's
    /// pattern, or ISO.
    pub fn add(&mut self, cell: &Cell<'_>, given: &Dates) -> bool {
        let text = cell.text;
        if let Some(moment) = Moment::parse_value(text)
            && given.reads_iso()
        {
            self.add_moment(moment);
            return true;
        }
        let day_first = Dates::DayFirst.moment(text);
        let month_first = Dates::MonthFirst.moment(text);
        match day_first.or(month_first) {
            Some(moment) if *given == Dates::Iso => {
                if month_first.is_none() {
                    self.votes.only[DAY_FIRST].add(cell);
                } else if day_first.is_none() {
                    self.votes.only[MONTH_FIRST].add(cell);
                } else if day_first != month_first {
                    self.votes.ambiguous.add(cell);
                }
                self.has_other_notation = true;
                self.add_moment(moment);
            }
            None if !has_short_year(text) => return false,
            _ => {
                self.unreadable.add(cell);
                self.count += 1;
            }
        }
        true
    }

    pub fn add_moment(&mut self, moment: Moment) {
        self.with_offset += u64::from(moment.offset.is_some());
        let offset_nanos = i128::from(moment.offset.unwrap_or(0)) * NANOS;
        // Zeros past the microseconds ask for no finer type.
        let grain = match moment.clock_nanos() % 1000 {
            0 => moment.grain.min(Grain::Second(6)),
            _ => Grain::Second(9),
        };
        self.add_nanos(moment.clock_nanos() - offset_nanos, grain);
    }

    #[inline]
    pub fn add_nanos(&mut self, nanos: i128, grain: Grain) {
        self.count += 1;
        self.grain = self.grain.max(Some(grain));
        self.earliest = self.earliest.min(nanos);
        self.latest = self.latest.max(nanos);
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.votes.merge(other.votes);
        self.has_other_notation |= other.has_other_notation;
        self.unreadable.merge(other.unreadable);
        self.with_offset += other.with_offset;
        self.grain = self.grain.max(other.grain);
        self.earliest = self.earliest.min(other.earliest);
        self.latest = self.latest.max(other.latest);
    }
}
