//! Counting what the cells of one column could be read as.

use arrow_array::{Array, BinaryViewArray};

use super::numbers::NumberCounts;
use super::shape::JsonShape;
use super::times::TimeCounts;
use super::votes::{Cell, Sightings};
use crate::base::time::{DAY, Grain, NANOS};
use crate::convert::{Dates, Placeholders, fast_parse};
use crate::input::format::json::kind;
use crate::input::text::cells::count_omitted;
use crate::input::text::{Origin, Syntax};
use crate::schema::types::ColumnType;

/// Up to this many words in a column of numbers or dates are taken for mistakes, and pointed out.
pub(super) const MAX_STRAY_WORDS: u64 = 32;

/// What has to be found out about a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::input) enum Goal {
    /// The type of a new column. If `native` is set, nested JSON becomes arrays and tuples.
    Type { native: bool },
    /// How its numbers are written, and what type they need.
    Numbers { check_f32: bool },
    /// How its dates are written.
    Times,
    /// Only which cells stand for null, since its values have one spelling.
    Placeholders,
    /// Nothing, since it takes cells as they are.
    Text,
}

impl Goal {
    /// The goal for a column that nothing is known about.
    pub const DEFAULT: Self = Self::Type { native: false };

    /// The goal for a column that is loaded into `target`, or is new.
    pub fn of(target: Option<&ColumnType>, native: bool) -> Self {
        use ColumnType as T;
        match target.map(T::base) {
            None => Self::Type { native },
            Some(T::Float32) => Self::Numbers { check_f32: true },
            Some(T::Int { .. } | T::Float64 | T::Decimal { .. }) => {
                Self::Numbers { check_f32: false }
            }
            Some(T::Date | T::Date32 | T::DateTime { .. } | T::DateTime64 { .. }) => Self::Times,
            Some(T::String | T::FixedString(_) | T::Enum { .. }) => Self::Text,
            Some(_) => Self::Placeholders,
        }
    }

    pub fn is_new_column(self) -> bool {
        matches!(self, Self::Type { .. })
    }
}

/// What the caller's options say about the cells of all columns.
pub(super) struct CellOptions {
    /// The pattern that the caller gave, else ISO.
    pub dates: Dates,
    pub placeholders: Placeholders,
}

/// The cells of one column in one chunk.
pub(super) struct ColumnCells<'a> {
    pub values: &'a BinaryViewArray,
    /// The kinds of their JSON values, other than null.
    pub kinds: u8,
    pub origin: &'a Origin,
    /// The number of their block in the input.
    pub block: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Profile {
    /// The cells that are not null.
    pub filled: u64,
    /// The records that have the column, also with a null.
    pub keyed: u64,
    /// Whether a chunk starts with an array of objects.
    pub lists_objects: bool,
    /// The kinds of JSON values, other than null.
    pub kinds: u8,
    pub blanks: u64,
    pub placeholders: Sightings,
    pub booleans: u64,
    /// The cells such as `nan` and `inf`.
    pub non_finite: u64,
    /// The cells that are nothing but text. In a new column, no cell is classified once there are
    /// more than [`MAX_STRAY_WORDS`] of these.
    pub texts: Sightings,
    pub numbers: NumberCounts,
    pub times: TimeCounts,
    /// The times that the caller's pattern has read, and that are numbers as well.
    numeric_times: NumberCounts,
    pub shape: JsonShape,
}

impl Profile {
    pub fn add(&mut self, cells: &ColumnCells<'_>, goal: Goal, options: &CellOptions) {
        let &ColumnCells { values, kinds, origin, block } = cells;
        self.filled += (values.len() - values.null_count()) as u64;
        self.kinds |= kinds;
        self.keyed += values.len() as u64;
        if origin.syntax == Syntax::Json {
            self.keyed -= count_omitted(values) as u64;
            self.lists_objects |= kinds == kind::NESTED
                && values.iter().flatten().next().is_some_and(|json| json.starts_with(b"[{"));
        }
        if goal == (Goal::Type { native: true }) && self.kinds == kind::NESTED {
            for json in values.iter().flatten().filter_map(|json| str::from_utf8(json).ok()) {
                self.shape.merge(JsonShape::of(json, 0));
            }
            return;
        }
        if goal == Goal::Text {
            return;
        }
        let is_new = goal.is_new_column();
        let takes_iso_days = (is_new || goal == Goal::Times) && options.dates == Dates::Iso;
        for (row, &view) in values.views().iter().enumerate() {
            if is_new && self.texts.count > MAX_STRAY_WORDS {
                break;
            }
            if takes_iso_days && let Some(day) = fast_parse::day(view) {
                self.times.add_nanos(i128::from(day * DAY) * NANOS, Grain::Day);
            } else if values.is_valid(row) {
                let text = values.value(row).trim_ascii();
                self.classify(&Cell { text, view, origin, block, row }, goal, options);
            }
        }
    }

    #[inline]
    fn classify(&mut self, cell: &Cell<'_>, goal: Goal, options: &CellOptions) {
        let text = cell.text;
        let is_new = goal.is_new_column();
        let may_be_number = is_new || matches!(goal, Goal::Numbers { .. });
        let may_be_time = is_new || goal == Goal::Times;
        // A pattern such as `%Y%m%d` reads what would otherwise be numbers. For a new column, a
        // count of seconds must reach 1973, or every id and quantity would be a time.
        let is_small_epoch = is_new && text.len() < 9 && options.dates.is_epoch();
        if may_be_time
            && !is_small_epoch
            && let Some(moment) = options.dates.by_pattern(text)
        {
            self.times.add_moment(moment);
            self.numeric_times.add(cell, false);
            return;
        }
        if may_be_number && self.numbers.add(cell, goal == Goal::Numbers { check_f32: true }) {
            return;
        }
        if may_be_time && self.times.add(cell, &options.dates) {
            return;
        }
        let is_any =
            |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
        if text.is_empty() {
            self.blanks += 1;
        } else if options.placeholders.holds(text) {
            self.placeholders.add(cell);
        } else if is_any(&["true", "false"]) {
            self.booleans += 1;
        } else if is_any(&["nan", "inf", "-inf", "+inf", "infinity", "-infinity"]) {
            self.non_finite += 1;
            self.numbers.either_mark.add_special();
        } else {
            self.texts.add(cell);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.filled += other.filled;
        self.keyed += other.keyed;
        self.lists_objects |= other.lists_objects;
        self.kinds |= other.kinds;
        self.blanks += other.blanks;
        self.placeholders.merge(other.placeholders);
        self.booleans += other.booleans;
        self.non_finite += other.non_finite;
        self.texts.merge(other.texts);
        self.numbers.merge(other.numbers);
        self.times.merge(other.times);
        self.numeric_times.merge(other.numeric_times);
        self.shape.merge(other.shape);
    }

    /// To be called once all cells are counted. Among other numbers, those that happen to fit the
    /// caller's date pattern are numbers too.
    pub fn finish(&mut self) {
        if self.numbers.count > 0 && self.numeric_times.count == self.times.count {
            self.numbers.merge(std::mem::take(&mut self.numeric_times));
            self.times = TimeCounts::default();
        }
    }

    /// Whether there are `count` cells that hold a value, at least one, and no others.
    pub fn has_only(&self, count: u64) -> bool {
        self.texts.count == 0
            && count > 0
            && count + self.blanks + self.placeholders.count == self.filled
    }

    pub fn has_only_numbers(&self) -> bool {
        self.has_only(self.numbers.count + self.non_finite)
    }
}
