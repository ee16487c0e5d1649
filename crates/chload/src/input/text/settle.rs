//! From what was counted in a column to its notation and its type.
//!
//! What the cells leave open is never guessed in silence: a new column stays text, with a warning,
//! and a load into a column that exists fails. Both name the flag that settles it.

use super::Text;
use super::json::kind;
use super::profile::{Aim, Numbers, Profile, STRAYS, Seen, Times, Votes};
use crate::base::error::{Error, Location, Result, counted};
use crate::base::time::{DAY, Grain, NANOS};
use crate::convert::{
    Dates, DecimalStyle, Inferred, InputColumn, Notation, Nulls, NumberExtent, Rules,
};
use crate::schema::types::ColumnType;

const MARKS_HINT: &str = "--decimal-comma reads 1,5 and 1.500 as one and a half and fifteen \
                          hundred, and --decimal-comma=false reads 1.5 and 1,500 so";
const DATES_HINT: &str =
    "--date-format says how dates are written, such as '%d/%m/%Y' or '%m/%d/%y'";

const STRAYS_HINT: &str =
    "--null names a word for null, and --type with --max-errors leaves such rows out";

#[derive(Default)]
pub(in crate::input) struct Remarks {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// Why a column's cells cannot be read as they seem to be meant.
struct Doubt {
    location: Box<Location>,
    why: String,
    hint: &'static str,
}

impl Doubt {
    fn about(seen: &Seen, why: &str, hint: &'static str) -> Self {
        let location = Box::new(seen.first().cloned().unwrap_or_default());
        Self { why: format!("{} {why}", value(seen)), location, hint }
    }
}

fn value(seen: &Seen) -> String {
    format!("{:?}", seen.first().and_then(|first| first.value.as_deref()).unwrap_or_default())
}

pub(super) struct Settler<'a> {
    text: &'a Text,
    rules: &'a Rules,
    rows: u64,
    given_dates: Dates,
    /// Whether some column shows that the input has decimal points, and decimal commas.
    evidence: [bool; 2],
    pub remarks: Remarks,
}

impl<'a> Settler<'a> {
    pub fn new(
        text: &'a Text,
        rules: &'a Rules,
        rows: u64,
        profiles: &[Profile],
        aims: &[Aim],
    ) -> Result<Self> {
        let shows = |mark: usize| {
            profiles.iter().zip(aims).any(|(profile, aim)| {
                let Numbers { votes: Votes { only, .. }, codes, .. } = &profile.numbers;
                let is_numeric = matches!(aim, Aim::Numbers { .. })
                    || (profile.is_all(profile.numbers.count + profile.specials) && *codes == 0);
                is_numeric && only[mark].count > 0 && only[1 - mark].count == 0
            })
        };
        let (given_dates, remarks) = (text.options.dates()?, Remarks::default());
        Ok(Self { text, rules, rows, given_dates, evidence: [shows(0), shows(1)], remarks })
    }

    pub fn settle(&mut self, column: &mut InputColumn, profile: &Profile, aim: Aim) -> Result<()> {
        let name = column.field.name().clone();
        let mut notation = Notation::default();
        let mut inferred = Inferred { ty: ColumnType::String, span: NumberExtent::default() };
        let settled = match aim {
            Aim::Type { native } => self
                .new_type(&name, profile, native, &mut notation)
                .map(|ty| inferred.ty = ty.unwrap_or(ColumnType::String)),
            Aim::Numbers { .. } => self
                .marks(&name, &profile.numbers, false)
                .map(|found| (notation.marks, inferred.span) = found),
            Aim::Times => self.dates(&profile.times, false).map(|dates| notation.dates = dates),
            Aim::Placeholders | Aim::Text => Ok(()),
        };
        let is_new = matches!(aim, Aim::Type { .. });
        match settled {
            Ok(()) => {}
            Err(Doubt { why, hint, .. }) if is_new => {
                self.remarks.warnings.push(format!("`{name}` stays text, because {why}; {hint}"));
            }
            Err(Doubt { location, why, hint }) => {
                return Err(Error::data(why).at(*location).in_column(&name).with_hint(hint));
            }
        }
        let mut nulls = self.rows - profile.filled;
        if aim == Aim::Text || (is_new && inferred.ty == ColumnType::String) {
            notation = Notation::default();
        } else if profile.blanks + profile.placeholders.count > 0 {
            notation.placeholders = Some(self.text.placeholders());
            nulls += profile.blanks + profile.placeholders.count;
            if profile.placeholders.count > 0 {
                let (cells, word) = (&profile.placeholders, value(&profile.placeholders));
                self.remarks.warnings.push(format!(
                    "`{name}` has {} such as {word}, read as null; --null names the words for null",
                    counted(cells.count, "cell")
                ));
            }
        }
        if let Some(how) = notation.describe() {
            self.remarks.notes.push(format!("`{name}`: {how}"));
        }
        column.nulls = if nulls > 0 { Nulls::Present } else { Nulls::Absent };
        (column.cells, column.inferred) = (Some(notation), Some(inferred));
        Ok(())
    }

    /// The type of a new column, unless it is text.
    fn new_type(
        &mut self,
        name: &str,
        profile: &Profile,
        native: bool,
        notation: &mut Notation,
    ) -> Result<Option<ColumnType>, Doubt> {
        let Profile { numbers, times, .. } = profile;
        let has_numbers = numbers.count > 0 || profile.kinds == kind::NUMBER;
        let is_numeric = has_numbers && profile.is_all(numbers.count + profile.specials);
        Ok(match profile.kinds {
            kind::NESTED if native => Some(profile.shape.ty()),
            0 | kind::BOOLEAN if profile.is_all(profile.booleans) => Some(ColumnType::Bool),
            0 | kind::NUMBER if is_numeric && (profile.kinds != 0 || !numbers.are_codes()) => {
                let span;
                (notation.marks, span) = self.marks(name, numbers, true)?;
                let why = "no type keeps every digit of its numbers".to_owned();
                let hint = "--type COLUMN=String says that text is meant";
                Some(span.new_type().ok_or(Doubt { location: Box::default(), why, hint })?)
            }
            // A JSON string is never a stand-in for null, which JSON has a word for.
            kind::STRING if times.count != profile.filled => None,
            0 | kind::STRING | kind::NUMBER if profile.is_all(times.count) => {
                notation.dates = self.dates(times, true)?;
                Some(self.time_type(times)?)
            }
            0 if (1..=STRAYS).contains(&profile.texts.count) => {
                let figures = if numbers.are_codes() { 0 } else { numbers.count };
                if figures.max(times.count) < profile.texts.count * 2 {
                    return Ok(None);
                }
                let sort = if figures > times.count { "a number" } else { "a date" };
                let line = profile.texts.first().and_then(|first| first.line).unwrap_or(0);
                let why = format!("on line {line} is not {sort}, as most of its cells are");
                return Err(Doubt::about(&profile.texts, &why, STRAYS_HINT));
            }
            _ => None,
        })
    }

    /// Which of two ways the cells settle, if they do. Cells that go against most others fail a
    /// load as the bad values that they are, so the majority may decide where nothing rests on it.
    fn winner(
        &self,
        votes: &Votes,
        is_new: bool,
        hint: &'static str,
    ) -> Result<Option<usize>, Doubt> {
        let [first, second] = &votes.only;
        let is_risky = is_new || (self.text.options.max_errors > 0 && votes.either.count > 0);
        match (first.count, second.count) {
            (0, 0) => Ok(None),
            (1.., 1..) if is_risky => {
                Err(Doubt::about(second, &format!("is not written like {}", value(first)), hint))
            }
            (first, second) => Ok(Some(usize::from(second > first))),
        }
    }

    fn marks(
        &mut self,
        name: &str,
        numbers: &Numbers,
        is_new: bool,
    ) -> Result<(DecimalStyle, NumberExtent), Doubt> {
        let (votes, given) = (&numbers.votes, self.text.options.decimal_comma.map(usize::from));
        let mark = match given {
            _ if self.text.is_json() => 0,
            Some(mark) if is_new && votes.only[1 - mark].count > 0 => {
                let why = ["has a decimal comma", "has no decimal comma"][mark];
                return Err(Doubt::about(&votes.only[1 - mark], why, MARKS_HINT));
            }
            Some(mark) => mark,
            None => match self.winner(votes, is_new, MARKS_HINT)? {
                Some(mark) => mark,
                None if votes.either.count == 0 => 0,
                None => self.mark_of_others(name, numbers)?,
            },
        };
        let marks = match mark {
            0 if !numbers.is_marked || self.text.is_json() => DecimalStyle::Plain,
            0 => DecimalStyle::Point,
            _ => DecimalStyle::Comma,
        };
        Ok((marks, numbers.same.and(numbers.spans[mark])))
    }

    /// The decimal mark of a column that has only the likes of `1.234` or `1,234`.
    fn mark_of_others(&mut self, name: &str, numbers: &Numbers) -> Result<usize, Doubt> {
        let (either, semicolons) = (&numbers.votes.either, self.text.has_semicolons());
        let mark = match self.evidence {
            [_, false] if !numbers.is_marked && !semicolons => return Ok(0),
            [true, false] => 0,
            [false, true] if numbers.is_marked || semicolons => 1,
            _ => {
                let why = "may have a decimal mark or a thousands separator";
                return Err(Doubt::about(either, why, MARKS_HINT));
            }
        };
        self.remarks.warnings.push(format!(
            "`{name}` has numbers such as {}, read with the decimal {} of other columns; {}",
            value(either),
            ["point", "comma"][mark],
            ["--decimal-comma says otherwise", "--decimal-comma=false says otherwise"][mark],
        ));
        Ok(mark)
    }

    fn dates(&self, times: &Times, is_new: bool) -> Result<Dates, Doubt> {
        let is_given = self.given_dates != Dates::Iso;
        if times.unread.count > 0 && (is_new || (times.unread.count == times.count && !is_given)) {
            let why = if is_given { "does not match --date-format" } else { "names no century" };
            return Err(Doubt::about(&times.unread, why, DATES_HINT));
        }
        if is_given || !times.is_spelled {
            return Ok(self.given_dates.clone());
        }
        match self.winner(&times.votes, is_new, DATES_HINT)? {
            Some(1) => Ok(Dates::MonthFirst),
            None if times.votes.either.count > 0 => Err(Doubt::about(
                &times.votes.either,
                "may be day first or month first",
                DATES_HINT,
            )),
            _ => Ok(Dates::DayFirst),
        }
    }

    fn time_type(&self, times: &Times) -> Result<ColumnType, Doubt> {
        let doubt = |why: String, hint| Err(Doubt { location: Box::default(), why, hint });
        if (1..times.count).contains(&times.with_offset) && self.rules.zone.is_none() {
            let why = "some of its times have an offset and some have none".to_owned();
            return doubt(why, "--timezone names the zone of those without");
        }
        // Microseconds even for whole seconds, so that a later file with fractions fits too.
        let zone = Some("UTC".to_owned());
        let (ty, tick) = match times.grain {
            Some(Grain::Second(7..)) => (ColumnType::DateTime64 { digits: 9, zone }, 1),
            Some(grain) if grain > Grain::Day => (ColumnType::DateTime64 { digits: 6, zone }, 1000),
            _ => (ColumnType::Date32, i128::from(DAY) * NANOS),
        };
        let (least, greatest) = ty.range(self.rules.calendar).unwrap_or_default();
        if times.range.0.div_euclid(tick) < least || times.range.1.div_euclid(tick) > greatest {
            let why = format!("it has a date beyond the range of {ty}");
            return doubt(why, "--null reads a stand-in such as 9999-12-31 as null");
        }
        Ok(ty)
    }
}

impl Profile {
    /// Whether `count` cells are all that hold a value, and there are some.
    fn is_all(&self, count: u64) -> bool {
        self.texts.count == 0
            && count > 0
            && count + self.blanks + self.placeholders.count == self.filled
    }
}

impl Numbers {
    /// Whether the cells name things rather than count them, so that their spelling matters.
    fn are_codes(&self) -> bool {
        self.codes > 0
            || (self.bare_exponents > 0 && self.fractions == 0)
            || self.grouped_codes == self.count
    }
}
