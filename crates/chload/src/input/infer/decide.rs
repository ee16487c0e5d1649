//! From what was counted in a column to its notation and its type.

use super::numbers::{COMMA, NumberCounts, POINT};
use super::profile::{Goal, MAX_STRAY_WORDS, Profile};
use super::survey::Profiles;
use super::times::{MONTH_FIRST, TimeCounts};
use super::votes::{Sightings, Votes};
use crate::base::error::{Error, Location, Result, counted};
use crate::base::time::{DAY, Grain, NANOS};
use crate::convert::{
    Dates, DecimalStyle, Inferred, InputColumn, Notation, Nulls, NumberExtent, Rules,
};
use crate::input::format::TextFiles;
use crate::input::format::json::kind;
use crate::schema::types::ColumnType;

const MARKS_HINT: &str = "--decimal-comma reads 1,5 and 1.500 as one and a half and fifteen \
                          hundred, and --decimal-comma=false reads 1.5 and 1,500 so";
const DATES_HINT: &str =
    "--date-format says how dates are written, such as '%d/%m/%Y' or '%m/%d/%y'";
const STRAY_WORDS_HINT: &str =
    "--null names a word for null, and --type with --max-errors leaves such rows out";

const HEADER_ONLY: &str = "the input has only a header, so the types of new columns are guesses; --type \
                           states them, and --no-header reads the line as data";

/// What the user is told about the decisions.
#[derive(Default)]
pub(in crate::input) struct Remarks {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// Sets the type, notation and nulls of each of `columns`, which has its goal among `goals`.
pub(in crate::input) fn decide(
    columns: &mut [InputColumn],
    goals: &[Goal],
    mut profiles: Profiles,
    files: &TextFiles,
    rules: &Rules,
) -> Result<Remarks> {
    let rows = profiles.rows;
    let profiles: Vec<_> =
        columns.iter().map(|column| profiles.take(column.field.name())).collect();
    let input_has = |mark| {
        profiles.iter().zip(goals).any(|(profile, goal)| proves_decimal_mark(profile, *goal, mark))
    };
    let mut decider = Decider {
        files,
        rules,
        given_dates: files.options.dates()?,
        has_decimal_points: input_has(POINT),
        has_decimal_commas: input_has(COMMA),
        remarks: Remarks::default(),
    };
    if rows == 0 && goals.iter().any(|goal| goal.is_new_column()) && !files.is_json() {
        decider.remarks.warnings.push(HEADER_ONLY.to_owned());
    }
    for ((column, profile), goal) in columns.iter_mut().zip(&profiles).zip(goals) {
        decider.decide_column(column, profile, *goal)?;
    }
    Ok(decider.remarks)
}

/// Whether a column holds numbers, of which some need `mark` and none needs the other mark.
fn proves_decimal_mark(profile: &Profile, goal: Goal, mark: usize) -> bool {
    let numbers = &profile.numbers;
    let is_numeric =
        matches!(goal, Goal::Numbers { .. }) || (profile.has_only_numbers() && numbers.codes == 0);
    is_numeric && numbers.votes.only[mark].count > 0 && numbers.votes.only[other(mark)].count == 0
}

fn other(mark: usize) -> usize {
    if mark == POINT { COMMA } else { POINT }
}

/// Why a column's cells cannot be read as they seem to be meant.
struct Doubt {
    location: Box<Location>,
    why: String,
    hint: &'static str,
}

impl Doubt {
    fn new(why: impl Into<String>, hint: &'static str) -> Self {
        Self { location: Box::default(), why: why.into(), hint }
    }

    /// A doubt about the first of some `cells`. `why` goes on after its value.
    fn about(cells: &Sightings, why: &str, hint: &'static str) -> Self {
        let location = Box::new(cells.first_location().cloned().unwrap_or_default());
        Self { location, why: format!("{} {why}", cells.first_value()), hint }
    }
}

/// How the cells of a column are read.
struct Decision {
    notation: Notation,
    inferred: Inferred,
}

impl Decision {
    /// Plainly written cells, for which a new column gets the type `ty`.
    fn plain(ty: ColumnType) -> Self {
        let inferred = Inferred { ty, extent: NumberExtent::default() };
        Self { notation: Notation::default(), inferred }
    }

    fn text() -> Self {
        Self::plain(ColumnType::String)
    }
}

struct Decider<'a> {
    files: &'a TextFiles,
    rules: &'a Rules,
    /// The pattern that the caller gave, else ISO.
    given_dates: Dates,
    /// Whether some column proves that the input has this decimal mark.
    has_decimal_points: bool,
    has_decimal_commas: bool,
    remarks: Remarks,
}

impl Decider<'_> {
    fn decide_column(
        &mut self,
        column: &mut InputColumn,
        profile: &Profile,
        goal: Goal,
    ) -> Result<()> {
        let name = column.field.name();
        let Decision { mut notation, inferred } = match self.decision(name, profile, goal) {
            Ok(decision) => decision,
            Err(Doubt { why, hint, .. }) if goal.is_new_column() => {
                self.remarks.warnings.push(format!("`{name}` stays text, because {why}; {hint}"));
                Decision::text()
            }
            Err(Doubt { location, why, hint }) => {
                return Err(Error::data(why).at(*location).in_column(name).with_hint(hint));
            }
        };
        let mut nulls = profile.keyed - profile.filled;
        let stand_ins = profile.blanks + profile.placeholders.count;
        if goal == Goal::Text || (goal.is_new_column() && inferred.ty == ColumnType::String) {
            notation = Notation::default();
        } else if stand_ins > 0 {
            notation.placeholders = Some(self.files.placeholders());
            nulls += stand_ins;
            self.warn_of_placeholders(name, &profile.placeholders);
        }
        if let Some(description) = notation.describe() {
            self.remarks.notes.push(format!("`{name}`: {description}"));
        }
        column.nulls = if nulls > 0 { Nulls::Present } else { Nulls::Absent };
        column.cells = Some(notation);
        column.inferred = Some(inferred);
        Ok(())
    }

    fn warn_of_placeholders(&mut self, name: &str, cells: &Sightings) {
        if cells.count > 0 {
            self.remarks.warnings.push(format!(
                "`{name}` has {} such as {}, read as null; --null names the words for null",
                counted(cells.count, "cell"),
                cells.first_value()
            ));
        }
    }

    fn decision(&mut self, name: &str, profile: &Profile, goal: Goal) -> Result<Decision, Doubt> {
        let mut decision = Decision::text();
        match goal {
            Goal::Type { native } => return self.new_column(name, profile, native),
            Goal::Numbers { .. } => {
                let (style, extent) = self.decimal_style(name, &profile.numbers, false)?;
                decision.notation.decimal_style = style;
                decision.inferred.extent = extent;
            }
            Goal::Times => decision.notation.dates = self.date_notation(&profile.times, false)?,
            Goal::Placeholders | Goal::Text => {}
        }
        Ok(decision)
    }

    fn new_column(
        &mut self,
        name: &str,
        profile: &Profile,
        native: bool,
    ) -> Result<Decision, Doubt> {
        let Profile { numbers, times, .. } = profile;
        let is_numeric = profile.has_only_numbers();
        match profile.kinds {
            kind::NESTED if native => Ok(Decision::plain(profile.shape.column_type())),
            kind::NONE | kind::BOOLEAN if profile.has_only(profile.booleans) => {
                Ok(Decision::plain(ColumnType::Bool))
            }
            kind::NUMBER if is_numeric => self.new_number_column(name, numbers),
            kind::NONE if is_numeric && numbers.count > 0 && !numbers.are_codes() => {
                self.new_number_column(name, numbers)
            }
            // A JSON string never stands for null, since JSON has a word for that.
            kind::STRING if times.count != profile.filled => Ok(Decision::text()),
            kind::NONE | kind::STRING | kind::NUMBER if profile.has_only(times.count) => {
                let dates = self.date_notation(times, true)?;
                let mut decision = Decision::plain(self.time_type(times)?);
                decision.notation.dates = dates;
                Ok(decision)
            }
            kind::NONE => {
                check_stray_words(profile)?;
                Ok(Decision::text())
            }
            _ => Ok(Decision::text()),
        }
    }

    fn new_number_column(&mut self, name: &str, numbers: &NumberCounts) -> Result<Decision, Doubt> {
        let (style, extent) = self.decimal_style(name, numbers, true)?;
        let Some(ty) = extent.new_type() else {
            let hint = "--type COLUMN=String says that text is meant";
            return Err(Doubt::new("no type keeps every digit of its numbers", hint));
        };
        let mut decision = Decision::plain(ty);
        decision.notation.decimal_style = style;
        Ok(decision)
    }

    /// The notation that the cells vote for, if any cell tells the two apart.
    ///
    /// Where they disagree, the majority decides for a column that exists: the other cells then
    /// fail the load as bad values. That is not safe for a new column, nor if `--max-errors` would
    /// leave those cells out and let ambiguous ones through.
    fn elected(
        &self,
        votes: &Votes,
        is_new: bool,
        hint: &'static str,
    ) -> Result<Option<usize>, Doubt> {
        let [first, second] = &votes.only;
        if first.count == 0 && second.count == 0 {
            return Ok(None);
        }
        let is_split = first.count > 0 && second.count > 0;
        let may_go_unnoticed = self.files.options.max_errors > 0 && votes.ambiguous.count > 0;
        if is_split && (is_new || may_go_unnoticed) {
            let why = format!("is not written like {}", first.first_value());
            return Err(Doubt::about(second, &why, hint));
        }
        Ok(Some(if second.count > first.count { 1 } else { 0 }))
    }

    /// How the `numbers` of a column are written, and their extent when they are read so.
    fn decimal_style(
        &mut self,
        name: &str,
        numbers: &NumberCounts,
        is_new: bool,
    ) -> Result<(DecimalStyle, NumberExtent), Doubt> {
        let is_json = self.files.is_json();
        let mark = if is_json { POINT } else { self.decimal_mark(name, numbers, is_new)? };
        let style = if mark == COMMA {
            DecimalStyle::Comma
        } else if numbers.has_separators && !is_json {
            DecimalStyle::Point
        } else {
            DecimalStyle::Plain
        };
        Ok((style, numbers.either_mark.and(numbers.by_mark[mark])))
    }

    fn decimal_mark(
        &mut self,
        name: &str,
        numbers: &NumberCounts,
        is_new: bool,
    ) -> Result<usize, Doubt> {
        let votes = &numbers.votes;
        if let Some(is_comma) = self.files.options.decimal_comma {
            let mark = if is_comma { COMMA } else { POINT };
            let contrary = &votes.only[other(mark)];
            if is_new && contrary.count > 0 {
                let why = if is_comma { "has no decimal comma" } else { "has a decimal comma" };
                return Err(Doubt::about(contrary, why, MARKS_HINT));
            }
            return Ok(mark);
        }
        let mark = match self.elected(votes, is_new, MARKS_HINT)? {
            Some(mark) => mark,
            None if votes.ambiguous.count == 0 => POINT,
            None => self.mark_of_other_columns(name, numbers)?,
        };
        // The numbers of a sheet are written out with points, so `1.234` may be one of those.
        if mark == COMMA && self.files.has_sheet_fractions && votes.ambiguous.count > 0 {
            let why = "may be a number of a sheet, or text with a thousands separator";
            return Err(Doubt::about(
                &votes.ambiguous,
                why,
                "store the column as numbers, or load each file by itself",
            ));
        }
        Ok(mark)
    }

    /// The decimal mark of a column that has only the likes of `1.234` or `1,234`.
    fn mark_of_other_columns(
        &mut self,
        name: &str,
        numbers: &NumberCounts,
    ) -> Result<usize, Doubt> {
        let ambiguous = &numbers.votes.ambiguous;
        let suggests_comma = numbers.has_separators || self.files.has_semicolons();
        if !suggests_comma && !self.has_decimal_commas {
            return Ok(POINT);
        }
        let mark = if self.has_decimal_points && !self.has_decimal_commas {
            POINT
        } else if self.has_decimal_commas && !self.has_decimal_points && suggests_comma {
            COMMA
        } else {
            let why = "may have a decimal mark or a thousands separator";
            return Err(Doubt::about(ambiguous, why, MARKS_HINT));
        };
        let mark_name = if mark == POINT { "point" } else { "comma" };
        let contrary_flag = if mark == POINT { "--decimal-comma" } else { "--decimal-comma=false" };
        self.remarks.warnings.push(format!(
            "`{name}` has numbers such as {}, read with the decimal {mark_name} of other columns; \
             {contrary_flag} says otherwise",
            ambiguous.first_value(),
        ));
        Ok(mark)
    }

    fn date_notation(&self, times: &TimeCounts, is_new: bool) -> Result<Dates, Doubt> {
        let is_given = self.given_dates != Dates::Iso;
        let none_is_readable = times.unreadable.count == times.count;
        if times.unreadable.count > 0 && (is_new || (none_is_readable && !is_given)) {
            let why = if is_given { "does not match --date-format" } else { "names no century" };
            return Err(Doubt::about(&times.unreadable, why, DATES_HINT));
        }
        if is_given || !times.has_other_notation {
            return Ok(self.given_dates.clone());
        }
        let ambiguous = &times.votes.ambiguous;
        match self.elected(&times.votes, is_new, DATES_HINT)? {
            Some(MONTH_FIRST) => Ok(Dates::MonthFirst),
            None if ambiguous.count > 0 => {
                Err(Doubt::about(ambiguous, "may be day first or month first", DATES_HINT))
            }
            _ => Ok(Dates::DayFirst),
        }
    }

    fn time_type(&self, times: &TimeCounts) -> Result<ColumnType, Doubt> {
        if (1..times.count).contains(&times.with_offset) && self.rules.zone.is_none() {
            return Err(Doubt::new(
                "some of its times have an offset and some have none",
                "--timezone names the zone of those without",
            ));
        }
        // Microseconds even for whole seconds, so that a later file with fractions fits too.
        let zone = Some("UTC".to_owned());
        let (ty, nanos_per_tick) = match times.grain {
            Some(Grain::Second(7..)) => (ColumnType::DateTime64 { digits: 9, zone }, 1),
            Some(grain) if grain > Grain::Day => (ColumnType::DateTime64 { digits: 6, zone }, 1000),
            _ => (ColumnType::Date32, i128::from(DAY) * NANOS),
        };
        let (least, greatest) = ty.range(self.rules.calendar).unwrap_or_default();
        if times.earliest.div_euclid(nanos_per_tick) < least
            || times.latest.div_euclid(nanos_per_tick) > greatest
        {
            return Err(Doubt::new(
                format!("it has a date beyond the range of {ty}"),
                "--null reads a stand-in such as 9999-12-31 as null",
            ));
        }
        Ok(ty)
    }
}

/// Doubts a column of text in which a few words stand among many numbers or dates.
fn check_stray_words(profile: &Profile) -> Result<(), Doubt> {
    let words = &profile.texts;
    let numbers = if profile.numbers.are_codes() { 0 } else { profile.numbers.count };
    let dates = profile.times.count;
    if !(1..=MAX_STRAY_WORDS).contains(&words.count) || numbers.max(dates) < words.count * 2 {
        return Ok(());
    }
    let expected = if numbers > dates { "a number" } else { "a date" };
    let line = words.first_location().and_then(|first| first.line).unwrap_or(0);
    let why = format!("on line {line} is not {expected}, as most of its cells are");
    Err(Doubt::about(words, &why, STRAY_WORDS_HINT))
}
