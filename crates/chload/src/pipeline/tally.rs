//! What became of an input's rows.

use super::places::Places;
use crate::convert::ValueCounts;

/// How a pass over an input ended.
pub(crate) enum Pass {
    Complete(Tally),
    /// A row of text did not fit as it was first read. Reading all of it may find more keys, another
    /// encoding or notation, or a column to change.
    Misread,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub sent: u64,
    /// Of those, the rows that delete their key.
    pub deletes: u64,
    pub outside: u64,
    pub rejected: u64,
    pub rounded: u64,
    pub defaulted: u64,
    /// The cells `\N` that were stored as text.
    pub markers: u64,
    /// What only showed while the rows were read.
    pub warnings: Vec<String>,
    pub places: Places,
}

impl Tally {
    pub(super) fn count(&mut self, counts: &ValueCounts) {
        self.rounded += counts.rounded.get();
        self.defaulted += counts.defaulted.get();
        self.markers += counts.markers.get();
        self.deletes += counts.deletes.get();
    }
}
