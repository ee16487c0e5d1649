//! Reading options from keys and values, as job files and Python give them.

use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::declare::{Declaration, Declared};
use super::input::InputOptions;
use super::mode_options::ModeOptions;
use super::parse::without_value;
use super::scope::ScopeOptions;
use super::write::WriteOptions;
use crate::base::error::{Error, nearest};

/// All options of a write.
pub fn options_of_a_write() -> impl Iterator<Item = &'static Declaration> + Clone {
    [InputOptions::OPTIONS, WriteOptions::OPTIONS, ScopeOptions::OPTIONS, ModeOptions::OPTIONS]
        .into_iter()
        .flatten()
}

/// A value that its option cannot take.
#[derive(Debug)]
pub struct InvalidValue {
    /// The key as it was given. It is `None` if the fault is that an option has two.
    pub key: Option<String>,
    /// The error, which names the key.
    pub error: Error,
}

/// Reads a `T` from those keys of `given` that it has, and passes over the others.
pub fn read_keys<T: Declared>(given: &Map<String, Value>) -> Result<T, InvalidValue> {
    let mut known = given.clone();
    known.retain(|key, _| T::OPTIONS.iter().any(|option| option.is_named(key)));
    serde_path_to_error::deserialize(Value::Object(known)).map_err(|cause| {
        let reason = without_value(&cause.inner().to_string());
        match cause.path().iter().next() {
            Some(Segment::Map { key }) => InvalidValue {
                key: Some(key.clone()),
                error: Error::config(format!("`{key}`: {reason}")),
            },
            _ => InvalidValue { key: None, error: Error::config(reason) },
        }
    })
}

/// The one of `known` that `unknown` is most likely a misspelling of.
pub fn nearest_key<'a>(unknown: &str, known: &[&'a str]) -> Option<&'a str> {
    nearest(unknown, known.iter().copied())
}
