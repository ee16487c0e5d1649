//! Counting what the cells of one column could be read as. Counts add up in any order, so neither
//! the order of the rows nor the number of threads changes what follows from them.

use arrow_array::{Array, BinaryViewArray};

use super::cells::Origin;
use super::json::kind;
use super::shape::Shape;
use crate::base::error::{Location, shorten};
use crate::base::time::{DAY, Grain, Moment, NANOS};
use crate::convert::{
    Dates, DecimalStyle, NumberExtent, Placeholders, fast_parse, has_short_year, parse_short,
};
use crate::schema::types::ColumnType;

/// Up to this many words in a column of numbers or dates are taken for slips, and pointed out.
pub(super) const STRAYS: u64 = 32;

/// What has to be found out about a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aim {
    /// The type of a new column.
    Type {
        native: bool,
    },
    Numbers {
        in_f32: bool,
    },
    Times,
    /// Its cells have one spelling, but some may stand for null.
    Placeholders,
    /// It takes cells as they are.
    Text,
}

impl Aim {
    pub fn of(target: Option<&ColumnType>, native: bool) -> Self {
        use ColumnType as T;
        match target.map(T::base) {
            None => Self::Type { native },
            Some(T::Float32) => Self::Numbers { in_f32: true },
            Some(T::Int { .. } | T::Float64 | T::Decimal { .. }) => Self::Numbers { in_f32: false },
            Some(T::Date | T::Date32 | T::DateTime { .. } | T::DateTime64 { .. }) => Self::Times,
            Some(T::String | T::FixedString(_) | T::Enum { .. }) => Self::Text,
            Some(_) => Self::Placeholders,
        }
    }
}

/// How many cells are of some sort, and the first of them.
#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    pub count: u64,
    /// With the number of its block.
    first: Option<(u64, Location)>,
}

impl Seen {
    #[inline]
    fn add(&mut self, cell: &Cell<'_>) {
        self.count += 1;
        self.first.get_or_insert_with(|| {
            let value = Some(shorten(&String::from_utf8_lossy(cell.text), 80));
            (cell.block, Location { value, ..cell.origin.locate(cell.row) })
        });
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.first = self.first.take().into_iter().chain(other.first).min_by_key(|first| first.0);
    }

    pub fn first(&self) -> Option<&Location> {
        self.first.as_ref().map(|(_, location)| location)
    }
}

struct Cell<'a> {
    text: &'a [u8],
    /// The Arrow view of the text, with any spaces around it.
    view: u128,
    origin: &'a Origin,
    block: u64,
    row: usize,
}

/// Cells that may be written in one of two ways.
#[derive(Clone, Debug, Default)]
pub(super) struct Votes {
    /// Those that can only be read the first way, and only the second.
    pub only: [Seen; 2],
    /// Those that are another value each way.
    pub either: Seen,
}

impl Votes {
    fn merge(&mut self, Self { only: [first, second], either }: Self) {
        self.only[0].merge(first);
        self.only[1].merge(second);
        self.either.merge(either);
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Numbers {
    pub count: u64,
    /// Between the decimal point and the decimal comma.
    pub votes: Votes,
    /// The numbers that are the same either way, those read with a point, and with a comma.
    pub same: NumberExtent,
    pub spans: [NumberExtent; 2],
    /// Whether one is more than digits, a point and an exponent.
    pub is_marked: bool,
    /// Those that are codes as they stand: `007`, `+4930123456`.
    pub codes: u64,
    /// Those that are codes unless others are not: `0E8`, `030 123 456`, `192.168.100.200`.
    pub bare_exponents: u64,
    pub grouped_codes: u64,
    pub fractions: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Times {
    pub count: u64,
    /// Between day first and month first.
    pub votes: Votes,
    /// Whether one is not ISO 8601.
    pub is_spelled: bool,
    /// Dates that only another `--date-format` could read.
    pub unread: Seen,
    pub with_offset: u64,
    pub grain: Option<Grain>,
    /// The least and greatest, as nanoseconds since 1970.
    pub range: (i128, i128),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Profile {
    /// The cells that are not null.
    pub filled: u64,
    /// The kinds of JSON values; none for delimited text.
    pub kinds: u8,
    pub blanks: u64,
    pub placeholders: Seen,
    pub booleans: u64,
    pub specials: u64,
    /// The cells that are nothing but text. In a new column, nothing is counted past [`STRAYS`].
    pub texts: Seen,
    pub numbers: Numbers,
    pub times: Times,
    /// The times that the caller's pattern has read, and that are numbers as well.
    claimed: Numbers,
    pub shape: Shape,
}

/// What holds for all columns of a survey.
pub(super) struct Reading {
    /// The pattern that the caller gave, else ISO.
    pub dates: Dates,
    pub placeholders: Placeholders,
}

impl Profile {
    /// Takes in the `cells` of the block with the number `block`, which are JSON of these `kinds`.
    pub fn add(
        &mut self,
        (cells, kinds): (&BinaryViewArray, u8),
        (origin, block): (&Origin, u64),
        aim: Aim,
        reading: &Reading,
    ) {
        self.filled += (cells.len() - cells.null_count()) as u64;
        self.kinds |= kinds;
        if aim == (Aim::Type { native: true }) && self.kinds == kind::NESTED {
            let values = cells.iter().flatten().filter_map(|json| str::from_utf8(json).ok());
            let shapes = values.map(|json| Shape::of(json, 0));
            self.shape = shapes.fold(std::mem::take(&mut self.shape), Shape::and);
            return;
        }
        let is_new = matches!(aim, Aim::Type { .. });
        let takes_days = (is_new || aim == Aim::Times) && reading.dates == Dates::Iso;
        for (row, &view) in cells.views().iter().enumerate() {
            if aim == Aim::Text || (is_new && self.texts.count > STRAYS) {
                break;
            } else if takes_days && let Some(day) = fast_parse::day(view) {
                self.times.add_at(i128::from(day * DAY) * NANOS, Grain::Day);
            } else if cells.is_valid(row) {
                let text = cells.value(row).trim_ascii();
                self.classify(&Cell { text, view, origin, block, row }, aim, reading);
            }
        }
    }

    #[inline]
    fn classify(&mut self, cell: &Cell<'_>, aim: Aim, reading: &Reading) {
        let (text, is_new) = (cell.text, matches!(aim, Aim::Type { .. }));
        let is_any = |words: &[&str]| words.iter().any(|w| text.eq_ignore_ascii_case(w.as_bytes()));
        let as_number = is_new || matches!(aim, Aim::Numbers { .. });
        let as_time = is_new || aim == Aim::Times;
        // A pattern such as `%Y%m%d` claims what would otherwise be numbers. For a new column, a
        // count of seconds must reach 1973, or every id and quantity would be a time.
        let is_too_short = is_new && text.len() < 9 && reading.dates.is_epoch();
        if as_time
            && !is_too_short
            && let Some(moment) = reading.dates.by_pattern(text)
        {
            self.times.add(moment);
            self.claimed.add(cell, false);
            return;
        }
        if (as_number && self.numbers.add(cell, aim == Aim::Numbers { in_f32: true }))
            || (as_time && self.times.classify(cell, &reading.dates))
        {
            return;
        }
        if text.is_empty() {
            self.blanks += 1;
        } else if reading.placeholders.holds(text) {
            self.placeholders.add(cell);
        } else if is_any(&["true", "false"]) {
            self.booleans += 1;
        } else if is_any(&["nan", "inf", "-inf", "+inf", "infinity", "-infinity"]) {
            self.specials += 1;
            self.numbers.same.add_special();
        } else {
            self.texts.add(cell);
        }
    }

    /// Among other numbers, those that happen to fit the caller's pattern are numbers too.
    pub fn release_claims(mut self) -> Self {
        if self.numbers.count > 0 && self.claimed.count == self.times.count {
            self.numbers.merge(std::mem::take(&mut self.claimed));
            self.times = Times::default();
        }
        self
    }

    pub fn merge(&mut self, other: Self) {
        self.filled += other.filled;
        self.kinds |= other.kinds;
        self.blanks += other.blanks;
        self.placeholders.merge(other.placeholders);
        self.booleans += other.booleans;
        self.specials += other.specials;
        self.texts.merge(other.texts);
        self.numbers.merge(other.numbers);
        self.times.merge(other.times);
        self.claimed.merge(other.claimed);
        self.shape = std::mem::take(&mut self.shape).and(other.shape);
    }
}

impl Numbers {
    /// Counts the cell, if it is a number in some notation.
    #[inline]
    fn add(&mut self, cell: &Cell<'_>, in_f32: bool) -> bool {
        let text = cell.text;
        match fast_parse::short(cell.view).or_else(|| parse_short(text)) {
            Some(short @ (_, 0)) if !text.ends_with(b".") => {
                self.same.add_short(text, short, in_f32)
            }
            Some(short @ (_, 1 | 2 | 4..)) => {
                self.spans[0].add_short(text, short, in_f32);
                self.votes.only[0].add(cell);
                self.fractions += 1;
            }
            // `1.` and `2.` number things.
            Some((_, 0)) => return false,
            _ if is_time(text) || !self.add_marked(cell, in_f32) => return false,
            _ => {}
        }
        self.count += 1;
        self.codes += u64::from(match text {
            [b'0', b'0'..=b'9', ..] | [b'-' | b'+', b'0', b'0'..=b'9', ..] => true,
            [b'+', digits @ ..] => digits.len() > 6 && digits.iter().all(u8::is_ascii_digit),
            _ => false,
        });
        true
    }

    #[inline(never)]
    fn add_marked(&mut self, cell: &Cell<'_>, in_f32: bool) -> bool {
        let text = cell.text;
        let read = [DecimalStyle::Point, DecimalStyle::Comma].map(|marks| marks.plain(text));
        let is_same = read[0] == read[1];
        let reads = |at: usize, span: &mut NumberExtent| {
            read[at].as_ref().is_some_and(|n| span.add(n, in_f32))
        };
        let valid = match is_same {
            true => [reads(0, &mut self.same); 2],
            false => [reads(0, &mut self.spans[0]), reads(1, &mut self.spans[1])],
        };
        match valid {
            [false, false] => return false,
            _ if is_same => {}
            [true, true] => self.votes.either.add(cell),
            [_, comma] => self.votes.only[usize::from(comma)].add(cell),
        }
        self.is_marked |= read[0].as_deref() != Some(text);
        let made_of = |marks: &[u8]| text.iter().all(|b| b.is_ascii_digit() || marks.contains(b));
        let is_address =
            || str::from_utf8(text).is_ok_and(|t| t.parse::<std::net::Ipv4Addr>().is_ok());
        match made_of(b"") {
            true => {}
            false if made_of(b"eE") => self.bare_exponents += 1,
            false if made_of(b" ") || is_address() => self.grouped_codes += 1,
            false => self.fractions += 1,
        }
        true
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.votes.merge(other.votes);
        self.same = self.same.and(other.same);
        self.spans = [0, 1].map(|at| self.spans[at].and(other.spans[at]));
        self.is_marked |= other.is_marked;
        self.codes += other.codes;
        self.bare_exponents += other.bare_exponents;
        self.grouped_codes += other.grouped_codes;
        self.fractions += other.fractions;
    }
}

/// Spares most dates and times the slow trial as numbers.
fn is_time(text: &[u8]) -> bool {
    matches!(text, [_, _, _, b'0'..=b'9', b'-', ..]) || text.contains(&b'/')
}

impl Times {
    /// Counts the cell, if it is a date in some notation. `given` is the caller's, or ISO.
    fn classify(&mut self, cell: &Cell<'_>, given: &Dates) -> bool {
        let text = cell.text;
        if let Some(moment) = Moment::parse_value(text).filter(|_| given.reads_iso()) {
            self.add(moment);
            return true;
        }
        let read = [Dates::DayFirst, Dates::MonthFirst].map(|dates| dates.moment(text));
        let Some(moment) = read[0].or(read[1]).filter(|_| *given == Dates::Iso) else {
            let is_date = read != [None, None] || has_short_year(text);
            if is_date {
                self.unread.add(cell);
                self.count += 1;
            }
            return is_date;
        };
        match read {
            [a, b] if a == b => {}
            [Some(_), Some(_)] => self.votes.either.add(cell),
            [_, month_first] => self.votes.only[usize::from(month_first.is_some())].add(cell),
        }
        self.is_spelled = true;
        self.add(moment);
        true
    }

    fn add(&mut self, moment: Moment) {
        self.with_offset += u64::from(moment.offset.is_some());
        let east = i128::from(moment.offset.unwrap_or(0)) * NANOS;
        // Zeros past the microseconds ask for no finer type.
        let grain = match moment.clock_nanos() % 1000 {
            0 => moment.grain.min(Grain::Second(6)),
            _ => Grain::Second(9),
        };
        self.add_at(moment.clock_nanos() - east, grain);
    }

    fn add_at(&mut self, nanos: i128, grain: Grain) {
        self.count += 1;
        self.grain = self.grain.max(Some(grain));
        self.range = (self.range.0.min(nanos), self.range.1.max(nanos));
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.votes.merge(other.votes);
        self.is_spelled |= other.is_spelled;
        self.unread.merge(other.unread);
        self.with_offset += other.with_offset;
        self.grain = self.grain.max(other.grain);
        self.range = (self.range.0.min(other.range.0), self.range.1.max(other.range.1));
    }
}
