//! What the names of files mean, on disk and in buckets alike.

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Writers of data sets mark what is not data (`_SUCCESS`, `.part-0.crc`) by its first character.
pub(in crate::input) fn is_marker(name: &str) -> bool {
    name.starts_with(['.', '_'])
}
