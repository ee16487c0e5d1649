//! The little of JSON's syntax that is not left to `serde_json`.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use crate::convert::members;

/// How deep a value may nest.
pub(super) const MAX_NESTING: usize = 512;

/// The message for `error`, without its line and column, which count in only a part of the file.
pub(super) fn invalid_json(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    format!("the JSON is not valid: {what}")
}

/// `json` with a number of the same length for each `NaN` and `Infinity`, which Python writes. The
/// copy serves only to find where values are, so it does no harm that strings may change too.
pub(super) fn mask_non_finite(json: &[u8]) -> Vec<u8> {
    let mut masked = json.to_vec();
    for (word, number) in [("NaN", "0.0"), ("Infinity", "0.000000")] {
        for start in memchr::memmem::find_iter(json, word) {
            if start > 0 && b":,[- \t\r\n".contains(&json[start - 1]) {
                masked[start..start + word.len()].copy_from_slice(number.as_bytes());
            }
        }
    }
    masked
}

/// The members of the object `text`, found in its `masked` copy. `NaN` and `Infinity` may be whole
/// values, but not parts of nested ones, since those are stored as JSON.
pub(super) fn members_with_non_finite<'a>(
    text: &'a str,
    masked: &'a str,
) -> serde_json::Result<Vec<(Cow<'a, str>, &'a str)>> {
    let mut restored = Vec::new();
    let mut previous_end = 0;
    for (mut key, masked_value) in members(masked)? {
        let start = offset_in(masked, masked_value);
        let end = start + masked_value.len();
        let value = &text[start..end];
        if value != masked_value && !matches!(value, "NaN" | "Infinity" | "-Infinity") {
            serde_json::from_str::<IgnoredAny>(value)?;
        }
        // The key stands between the previous value and this one, and may have been masked too.
        let around_key = &text[previous_end..start];
        if around_key != &masked[previous_end..start] {
            let quoted_key = around_key.trim_matches(|c| c != '"');
            key = serde_json::from_str::<String>(quoted_key)?.into();
        }
        restored.push((key, value));
        previous_end = end;
    }
    Ok(restored)
}

/// Where `part`, which is a slice of `whole`, starts in it.
#[inline]
pub(super) fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// Valid `json` without the spaces between its parts, or `None` if it nests too deeply.
pub(super) fn compact(json: &[u8]) -> Option<Vec<u8>> {
    let mut kept = Vec::with_capacity(json.len());
    let mut depth = 0;
    let mut in_string = false;
    let mut is_escaped = false;
    for &byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if depth == MAX_NESTING => return None,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ if byte.is_ascii_whitespace() => continue,
            _ => {}
        }
        kept.push(byte);
    }
    Some(kept)
}

/// The value of `key` in a valid `record`, as it is written.
pub(crate) fn value_of<'a>(record: &'a [u8], key: &str) -> Option<&'a str> {
    let text = str::from_utf8(record).ok()?;
    let masked = String::from_utf8_lossy(&mask_non_finite(record)).into_owned();
    let (_, value) =
        members_with_non_finite(text, &masked).ok()?.into_iter().find(|(name, _)| name == key)?;
    let start = offset_in(text, value);
    text.get(start..start + value.len())
}
