//! The mark of a change that deletes its key.

use std::ffi::OsStr;
use std::str::FromStr;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::parse::scalars;
use super::value::{Form, OptionValue, single, split_pair};
use crate::base::error::{Error, Result};

/// The rows of an upsert's input that delete their key, written as `COLUMN=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeleteWhen {
    pub(crate) column: String,
    value: String,
}

impl DeleteWhen {
    /// The rows whose `column` holds `value`.
    pub fn new(column: impl Into<String>, value: impl Into<String>) -> Self {
        Self { column: column.into(), value: value.into() }
    }

    /// The mark that the changes of a Delta table come with.
    pub(crate) fn of_commits() -> Self {
        Self::new("_chload_removed", "true")
    }

    /// Whether a `cell` holds the value. Numbers and booleans count in any spelling, since one feed
    /// has `1` as Parquet, `1.0` from pandas, and `True` from Python.
    pub(crate) fn matches(&self, cell: &str) -> bool {
        plain(cell.trim()) == plain(&self.value)
    }

    /// The value in the one spelling in which cells are compared with it.
    pub(crate) fn plain_value(&self) -> &str {
        plain(&self.value)
    }
}

/// A boolean as 1 or 0, and a whole number without zero decimals. Other text stays as it is.
fn plain(text: &str) -> &str {
    let is_one_of = |words: [&str; 2]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_one_of(["true", "t"]) {
        return "1";
    }
    if is_one_of(["false", "f"]) {
        return "0";
    }
    match text.split_once('.') {
        Some((whole, "0")) if whole.parse::<i128>().is_ok() => whole,
        _ => text,
    }
}

impl FromStr for DeleteWhen {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (column, value) = split_pair(text)?;
        Ok(Self::new(column, value))
    }
}

/// Reads `COLUMN=VALUE`, or a map of one column to its value.
impl<'de> Deserialize<'de> for DeleteWhen {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = Value::deserialize(deserializer)?;
        if let Value::String(text) = &given {
            return text.parse().map_err(D::Error::custom);
        }
        let mut pairs = scalars(given).map_err(D::Error::custom)?;
        match pairs.pop_first() {
            Some((column, value)) if pairs.is_empty() => Ok(Self { column, value }),
            _ => Err(D::Error::custom("expected one column and its value")),
        }
    }
}

impl OptionValue for DeleteWhen {
    const FORM: Form = Form::Text;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        single(values)?.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_matches_in_any_spelling_of_its_number() {
        let matching = |value: &str| {
            let cells = ["d", "D", " d ", "1", "1.0", "True", "t", "0", "false", "", "nan", "01"];
            let mark = DeleteWhen::new("op", value);
            cells.into_iter().filter(|cell| mark.matches(cell)).collect::<Vec<_>>()
        };
        assert_eq!(matching("d"), ["d", " d "]);
        assert_eq!(matching("true"), ["1", "1.0", "True", "t"]);
        assert_eq!(matching("0"), ["0", "false"]);
    }
}
