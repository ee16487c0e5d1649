//! File formats, and telling them apart.

use super::InputFile;
use super::file::Handle;
use crate::base::error::{Error, Result};
use crate::options::Format;

/// The format of `file`: what its first bytes say, else what its name does. Anything else may
/// be text, whose reader looks closer.
pub(super) fn detect(file: &InputFile, handle: &Handle) -> Result<Format> {
    let head = handle.bytes(0, 6).map_err(|cause| file.unreadable(cause))?;
    let bad = |why: &str| Error::input(why).in_file(&file.name);
    match &head[..] {
        // JSON Lines of no records is no bytes.
        [] if Format::of_path(&*file.name) == Some(Format::Jsonl) => Ok(Format::Jsonl),
        [] => Err(bad("the file is empty")),
        [b'P', b'A', b'R', b'1', next, ..] if *next < b' ' => Ok(Format::Parquet),
        b"ARROW1" | [0xff, 0xff, 0xff, 0xff, ..] => Ok(Format::Arrow),
        _ => Ok(Format::of_path(&*file.name).unwrap_or(Format::Csv)),
    }
}
