//! The keys of JSON records, which are the names of their columns.

use std::collections::HashMap;

use crate::base::error::Error;
use crate::input::columns::MAX_COLUMNS;

/// Keys in the order in which they were first seen.
#[derive(Clone, Debug, Default)]
pub(in crate::input) struct Keys {
    pub names: Vec<String>,
    positions: HashMap<String, usize>,
}

impl Keys {
    /// Adds `name` unless it is known, and returns its position.
    pub fn add(&mut self, name: &str) -> usize {
        if let Some(position) = self.positions.get(name) {
            return *position;
        }
        let position = self.names.len();
        self.names.push(name.to_owned());
        self.positions.insert(name.to_owned(), position);
        position
    }

    /// The position of `name`. Records mostly repeat their keys in order, so `likely` is tried
    /// first.
    #[inline]
    pub(super) fn find(&self, name: &str, likely: usize) -> Option<usize> {
        if self.names.get(likely).is_some_and(|known| known == name) {
            return Some(likely);
        }
        self.positions.get(name).copied()
    }
}

pub(in crate::input) fn too_many_keys() -> Error {
    Error::input(format!("the records have more than the limit of {MAX_COLUMNS} different keys"))
        .with_hint("put keys that vary inside one nested object")
}
