//! Lines, which end with `\n`, `\r\n` or a lone `\r`.

use crate::base::error::Location;

/// The offsets of the carriage returns that end a line by themselves.
pub(in crate::input) fn lone_returns(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'\r', text).filter(|offset| text.get(offset + 1) != Some(&b'\n'))
}

pub(in crate::input) fn count_line_breaks(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count() + lone_returns(text).count()
}

/// Where the line that holds `offset` ends, before its line break.
pub(in crate::input) fn line_end(text: &[u8], offset: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text[offset..]).map_or(text.len(), |length| offset + length)
}

/// Where the line after the one that holds `offset` starts.
pub(in crate::input) fn next_line(text: &[u8], offset: usize) -> usize {
    past_line_break(text, line_end(text, offset))
}

/// Where the next line starts, given the `end` of a line.
#[inline]
pub(in crate::input) fn past_line_break(text: &[u8], end: usize) -> usize {
    match &text[end..] {
        [] => end,
        [b'\r', b'\n', ..] => end + 2,
        _ => end + 1,
    }
}

/// Where the last line of `text` starts. A final `\r` ends no line yet, since `\n` may follow it.
pub(in crate::input) fn last_line_start(text: &[u8]) -> usize {
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    memchr::memrchr2(b'\n', b'\r', text).map_or(0, |line_break| line_break + 1)
}

pub(in crate::input) fn line_location(file: &str, line: u64) -> Location {
    Location { file: Some(file.to_owned()), line: Some(line), ..Location::default() }
}
