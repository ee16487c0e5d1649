//! The keys of JSON records, which are the names of their columns.

use std::collections::HashMap;

use crate::base::error::{Error, Result};
use crate::input::columns::MAX_COLUMNS;
use crate::input::text::cells::{Cells, count_omitted};

/// Keys in the order in which they were first seen.
#[derive(Clone, Debug, Default)]
pub(in crate::input) struct Keys {
    pub names: Vec<String>,
    positions: HashMap<String, usize>,
    /// Set if these are only the keys of the first records. It says for each whether one of those omits it.
    pub presumed_sparse: Option<Vec<bool>>,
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

    /// Fails if the records behind `cells` show that the keys were wrongly presumed.
    pub fn confirm(&self, cells: &Cells) -> Result<()> {
        let Some(presumed_sparse) = &self.presumed_sparse else {
            return Ok(());
        };
        if cells.columns.len() > presumed_sparse.len() {
            return Err(Error::input("a record has a key that the first ones lack"));
        }
        for (column, is_sparse) in cells.columns.iter().zip(presumed_sparse) {
            if !is_sparse && count_omitted(column) > 0 {
                return Err(Error::input("a record omits a key that the first ones all have"));
            }
        }
        Ok(())
    }
}

pub(in crate::input) fn too_many_keys() -> Error {
    Error::input(format!("the records have more than the limit of {MAX_COLUMNS} different keys"))
        .with_hint("put keys that vary inside one nested object")
}
