//! Reading options from keys and values, as job files and Python give them.

use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::declare::{Declaration, Declared};
use super::input::InputOptions;
use super::mode_options::ModeOptions;
use super::parse::without_value;
use super::query::QueryOptions;
use super::scope::ScopeOptions;
use super::write::WriteOptions;
use crate::base::error::{Error, Result};

/// All options of a write.
pub fn options_of_a_write() -> impl Iterator<Item = &'static Declaration> + Clone {
    [
        InputOptions::OPTIONS,
        QueryOptions::OPTIONS,
        WriteOptions::OPTIONS,
        ScopeOptions::OPTIONS,
        ModeOptions::OPTIONS,
    ]
    .into_iter()
    .flatten()
}

/// Reads a `T` from those keys of `given` that it has, and passes over the others. An error names
/// the key.
pub fn read_keys<T: Declared>(given: &Map<String, Value>) -> Result<T> {
    let mut known = Map::new();
    for option in T::OPTIONS {
        let spellings: Vec<&String> = given.keys().filter(|key| option.is_named(key)).collect();
        if let [first, second, ..] = spellings[..] {
            return Err(Error::config(format!(
                "`{first}` and `{second}` are one option; give one"
            )));
        }
        for key in spellings {
            known.insert(key.clone(), given[key].clone());
        }
    }
    serde_path_to_error::deserialize(Value::Object(known)).map_err(|cause| {
        let reason = without_value(&cause.inner().to_string());
        match cause.path().iter().next() {
            Some(Segment::Map { key }) => Error::config(format!("`{key}`: {reason}")),
            _ => Error::config(reason),
        }
    })
}
