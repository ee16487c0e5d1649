//! The types that an option may have, and how each is read from the command line.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::parse::duration;
use crate::base::choice::Choice;
use crate::base::error::{Error, Result};
use crate::base::secret::Secret;
use crate::schema::partition::PartitionBy;

/// How an option's value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A flag without a value.
    Switch,
    /// A flag that may be followed by `=true` or `=false`.
    OptionalSwitch,
    /// A flag that stands for `true`, unless `=` and a value follow.
    SwitchOrText,
    /// One of these words.
    Word(&'static [&'static str]),
    /// Any other single value.
    Text,
    /// A path. In a job file it is relative to the file's folder.
    Path,
    /// Several such paths.
    Paths,
    /// A list, whose flag may be repeated.
    List,
    /// A map, whose flag takes `NAME=VALUE` and may be repeated.
    Pairs,
    /// A [`Secret`]. Flags and job files may only say where it is.
    Secret,
    /// A [`crate::Staging`]. The flag gives its URL, and its other options have flags of their own.
    Staging,
}

/// A type that a declared option may have.
pub(crate) trait OptionValue: Sized {
    const FORM: Form;

    /// Reads the value of each use of the flag. That of a switch is `true`.
    fn from_flag(values: &[&OsStr]) -> Result<Self>;
}

/// The value of a flag that is not repeated.
pub(super) fn single<'a>(values: &[&'a OsStr]) -> Result<&'a str> {
    text(values.last().copied().unwrap_or_default())
}

fn text(value: &OsStr) -> Result<&str> {
    value.to_str().ok_or_else(|| Error::config("it is not valid UTF-8"))
}

fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(|cause: T::Err| Error::config(cause.to_string()))
}

macro_rules! parsed_from_text {
    ($($ty:ty),+) => {$(
        impl OptionValue for $ty {
            const FORM: Form = Form::Text;

            fn from_flag(values: &[&OsStr]) -> Result<Self> {
                parse(single(values)?)
            }
        }
    )+};
}
parsed_from_text!(String, u16, u64, usize, PartitionBy);

impl<T: Choice> OptionValue for T {
    const FORM: Form = Form::Word(T::WORDS);

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        single(values)?.parse()
    }
}

impl OptionValue for bool {
    const FORM: Form = Form::Switch;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        parse(single(values)?)
    }
}

impl OptionValue for Duration {
    const FORM: Form = Form::Text;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        duration(single(values)?).map_err(|cause| Error::config(cause.to_string()))
    }
}

impl OptionValue for PathBuf {
    const FORM: Form = Form::Path;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        match values.last() {
            Some(path) if !path.is_empty() => Ok(path.into()),
            _ => Err(Error::config("the path is empty")),
        }
    }
}

impl OptionValue for Secret {
    const FORM: Form = Form::Secret;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        match single(values)?.split_once(':') {
            Some(("env", name)) => Ok(Self::env(name)),
            Some(("file", path)) => Ok(Self::file(path)),
            _ => Err(Error::config("expected env:VARIABLE or file:PATH")),
        }
    }
}

impl<T: OptionValue> OptionValue for Option<T> {
    const FORM: Form = match T::FORM {
        Form::Switch => Form::OptionalSwitch,
        form => form,
    };

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        T::from_flag(values).map(Some)
    }
}

impl<T: OptionValue> OptionValue for Vec<T> {
    const FORM: Form = match T::FORM {
        Form::Path => Form::Paths,
        _ => Form::List,
    };

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        values.iter().map(|value| T::from_flag(&[value])).collect()
    }
}

impl<K: FromStr<Err: Display> + Ord, V: FromStr<Err: Display>> OptionValue for BTreeMap<K, V> {
    const FORM: Form = Form::Pairs;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        let mut map = Self::new();
        for pair in values {
            let (name, value) = split_pair(text(pair)?)?;
            let name = name
                .parse()
                .map_err(|cause| Error::config(format!("what stands before the =: {cause}")))?;
            map.insert(name, parse(value)?);
        }
        Ok(map)
    }
}

/// Splits `NAME=VALUE`. A name that holds `=` goes in backticks.
pub(super) fn split_pair(text: &str) -> Result<(&str, &str)> {
    let quoted = text.strip_prefix('`').and_then(|rest| rest.split_once("`="));
    quoted.or(text.split_once('=')).ok_or_else(|| Error::config("expected NAME=VALUE"))
}
