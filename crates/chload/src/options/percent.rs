//! A share of some rows.

use std::ffi::OsStr;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::parse::scalar;
use super::value::{Form, OptionValue, single};
use crate::base::error::{Error, Result};

/// A share from 0 to 100, written as `20%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(pub f64);

impl FromStr for Percent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Without the sign, 0.2 could mean either of two shares.
        match text.trim().strip_suffix('%').map(|number| number.trim().parse()) {
            Some(Ok(number)) if (0.0..=100.0).contains(&number) => Ok(Self(number)),
            _ => {
                Err(Error::config(format!("{text:?} is not a share from 0% to 100%, such as 20%")))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: String = scalar(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

impl OptionValue for Percent {
    const FORM: Form = Form::Text;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        single(values)?.parse()
    }
}
