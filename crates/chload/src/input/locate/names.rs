//! What the names of files mean, on disk and in buckets alike.

use crate::base::error::Error;

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Writers of data sets mark what is not data (`_SUCCESS`, `.part-0.crc`) by its first character.
pub(in crate::input) fn is_marker(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

/// The error for a folder that holds a `_delta_log`.
pub(super) fn delta_table() -> Error {
    Error::input("the folder is a Delta table, whose files include deleted rows")
        .with_hint("read it with a Delta reader, and pass the rows on as Arrow")
}
