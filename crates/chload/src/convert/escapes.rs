//! Backslash escapes, as databases write them in text.

use std::borrow::Cow;

/// `text` without its backslash escapes, and with one `quote` for each doubled one. A backslash that
/// starts no known escape stays, since it cannot come from a writer that escapes.
pub(crate) fn unescape(text: &[u8], quote: Option<u8>) -> Cow<'_, [u8]> {
    if memchr::memchr2(b'\\', quote.unwrap_or(b'\\'), text).is_none() {
        return text.into();
    }
    let mut plain = Vec::with_capacity(text.len());
    let mut rest = text;
    loop {
        let (byte, length) = match *rest {
            [] => return plain.into(),
            [b'\\', b'b', ..] => (0x08, 2),
            [b'\\', b'f', ..] => (0x0c, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'v', ..] => (0x0b, 2),
            [b'\\', b'0', ..] => (0, 2),
            [b'\\', b'Z', ..] => (0x1a, 2),
            [b'\\', next, ..] if next.is_ascii() && !next.is_ascii_alphanumeric() => (next, 2),
            [first, second, ..] if first == second && Some(first) == quote => (first, 2),
            [byte, ..] => (byte, 1),
        };
        plain.push(byte);
        rest = &rest[length..];
    }
}

/// Whether `text` has one of the escapes that databases write.
pub(crate) fn has_escapes(text: &[u8]) -> bool {
    memchr::memchr_iter(b'\\', text)
        .any(|offset| text.get(offset + 1).is_some_and(|next| b"\\'0bfnrtv\t\n".contains(next)))
}
