//! Naming the formats that are not read, so that they are never taken for text.

use super::packing::Packing;
use crate::base::error::{Error, Result};

/// Refuses a file whose first bytes are those of a format that is not read.
pub(super) fn refuse_foreign(head: &[u8]) -> Result<()> {
    const EXPORT: &str = "save or export the table as CSV or Parquet";
    const UNPACK: &str =
        "unpack it first; gzip, zstd, bzip2 and xz are read around text only, and only once";

    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    let opens = |tag: &str| {
        text.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
    };
    let (what, hint) = match head {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            ("a ZIP archive or a spreadsheet inside another archive", UNPACK)
        }
        _ if Packing::of(head) != Packing::Plain => ("compressed twice", UNPACK),
        [0x04, 0x22, 0x4d, 0x18, ..] => ("compressed with LZ4", UNPACK),
        [b'7', b'z', 0xbc, 0xaf, ..] => ("a 7-Zip archive", UNPACK),
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => ("a tar archive", UNPACK),
        [b'P', b'A', b'R', b'1', 0..=0x1f, ..] => ("Parquet, and not text", UNPACK),
        [b'O', b'b', b'j', 1, ..] => ("an Avro file", EXPORT),
        [b'O', b'R', b'C', ..] if head.contains(&0) => ("an ORC file", EXPORT),
        [b'%', b'P', b'D', b'F', b'-', ..] => ("a PDF document", EXPORT),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => ("UTF-32 text", "save it as UTF-8"),
        _ if head.starts_with(b"SQLite format 3\0") => ("an SQLite database", EXPORT),
        _ if ["<?xml", "<html", "<!doctype", "<table"].into_iter().any(opens) => {
            ("XML or HTML", EXPORT)
        }
        _ => return Ok(()),
    };
    Err(Error::input(format!("the file is {what}, which is not read")).with_hint(hint))
}
