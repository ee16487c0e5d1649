//! Signs that quotes or backslashes do not mean what they are taken for, and what the user is told.

use super::dialect::Dialect;
use crate::base::error::Error;
use crate::input::text::shown;

pub(super) const ESCAPES: &str = "the TSV has backslash escapes such as \\n or \\\\, which are loaded as they are \
    written; --escape backslash reads them, and --escape none says that they are plain text";
pub(super) const BARE_ESCAPES: &str = "backslashes outside quotes are loaded as they are written; \
    --quote none reads them as escapes";
pub(super) const JOINED_LINES: &str = "quotes join several lines of the TSV into one row; --quote none reads \
    quotes as plain text, and --quote '\"' says that they are meant";

/// Whether a `record` of TSV spans lines that would each be a row, if quotes were plain text.
pub(super) fn swallows_rows(record: &[u8], dialect: &Dialect) -> bool {
    if memchr::memchr2(b'\n', b'\r', record).is_none() {
        return false;
    }
    let lines = record.split(|byte| matches!(byte, b'\n' | b'\r'));
    let mut widths = lines
        .filter(|line| !line.is_empty())
        .map(|line| memchr::memchr_iter(b'\t', line).count() + 1);
    widths.all(|width| dialect.widths.contains(&width))
}

pub(super) fn swallowed_rows(record: &[u8]) -> Error {
    Error::input(format!(
        "a quote joins lines that each have the fields of a row: {}",
        shown(record)
    ))
    .with_hint("--quote none reads quotes as plain text, and --quote '\"' says that they are meant")
}

/// The option that explains the quotes of a bad `record`, if one is likely to.
pub(super) fn hint_about_quotes(record: &[u8], dialect: &Dialect) -> Option<&'static str> {
    let has_escaped_quote = memchr::memmem::find(record, b"\\\"").is_some();
    if has_escaped_quote && !dialect.separator.escapes {
        return Some("--escape backslash reads \\\" as a quote inside a quoted cell");
    }
    if dialect.doubts_quotes && record.contains(&b'"') {
        return Some("--quote none reads quotes as plain text");
    }
    None
}
