//! Counts of cells, each with an example for a message.

use crate::base::error::{Location, shorten};
use crate::input::text::Origin;

/// One cell that is not null.
pub(super) struct Cell<'a> {
    /// Without spaces around it.
    pub text: &'a [u8],
    /// The Arrow view of the text, with any spaces around it.
    pub view: u128,
    pub origin: &'a Origin,
    /// The number of its block in the input.
    pub block: u64,
    pub row: usize,
}

/// How many cells are of some sort, and the first of them.
#[derive(Clone, Debug, Default)]
pub(super) struct Sightings {
    pub count: u64,
    first: Option<Example>,
}

#[derive(Clone, Debug)]
struct Example {
    block: u64,
    location: Location,
}

impl Sightings {
    #[inline]
    pub fn add(&mut self, cell: &Cell<'_>) {
        self.count += 1;
        if self.first.is_none() {
            self.first = Some(Example::of(cell));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        if let Some(example) = other.first
            && self.first.as_ref().is_none_or(|first| example.block < first.block)
        {
            self.first = Some(example);
        }
    }

    /// Where the first cell is, with its value.
    pub fn first_location(&self) -> Option<&Location> {
        self.first.as_ref().map(|first| &first.location)
    }

    /// The value of the first cell, in quotes.
    pub fn first_value(&self) -> String {
        let value = self.first_location().and_then(|location| location.value.as_deref());
        format!("{:?}", value.unwrap_or_default())
    }
}

impl Example {
    #[cold]
    fn of(cell: &Cell<'_>) -> Self {
        let value = Some(shorten(&String::from_utf8_lossy(cell.text), 80));
        Self { block: cell.block, location: Location { value, ..cell.origin.locate(cell.row) } }
    }
}

/// Cells that may be written in one of two notations.
#[derive(Clone, Debug, Default)]
pub(super) struct Votes {
    /// For each notation, the cells that only it can read.
    pub only: [Sightings; 2],
    /// The cells that both can read, as different values.
    pub ambiguous: Sightings,
}

impl Votes {
    pub fn merge(&mut self, other: Self) {
        for (sightings, more) in self.only.iter_mut().zip(other.only) {
            sightings.merge(more);
        }
        self.ambiguous.merge(other.ambiguous);
    }
}
