//! The value of `--present`.

use std::ffi::OsStr;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::options::value::{Form, OptionValue, single};
use crate::schema::partition::Period;

/// Whether a replace takes its scope from its input, and in which periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Present {
    /// It does not.
    #[default]
    No,
    /// By the table's partitions.
    Yes,
    /// By these periods.
    By(Period),
}

impl Present {
    fn parse(word: &str) -> Result<Self> {
        match word {
            "true" => Ok(Self::Yes),
            "false" => Ok(Self::No),
            _ => Period::named(word)
                .map(Self::By)
                .ok_or_else(|| Error::config("expected true, false, hour, day, month or year")),
        }
    }

    /// Whether it names a scope.
    pub fn is_given(self) -> bool {
        self != Self::No
    }
}

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = match Value::deserialize(deserializer)? {
            Value::String(word) => Self::parse(&word),
            other => Self::parse(&other.to_string()),
        };
        parsed.map_err(|error| D::Error::custom(error.message()))
    }
}

impl OptionValue for Present {
    const FORM: Form = Form::SwitchOrText;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        Self::parse(single(values)?)
    }
}
