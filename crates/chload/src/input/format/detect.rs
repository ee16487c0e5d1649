//! Telling file formats apart.

use crate::base::error::{Error, Result};
use crate::input::file::{Handle, InputFile};
use crate::options::Format;

/// The format of `file`: what its first bytes say, else what its name does. Anything else may
/// be text, whose reader looks closer.
pub(in crate::input) fn detect(file: &InputFile, handle: &Handle) -> Result<Format> {
    let head = handle.bytes(0, 6).map_err(|cause| file.unreadable(cause))?;
    // A spreadsheet is known by its bytes. Some programs give that name to text.
    let by_name = Format::of_path(&*file.name).filter(|format| *format != Format::Xlsx);
    match &head[..] {
        // JSON Lines is the one format in which a table without rows has no bytes.
        [] if by_name == Some(Format::Jsonl) => Ok(Format::Jsonl),
        [] => Err(Error::input("the file is empty").in_file(&file.name)),
        // A header of text may start with `PAR1` too, but goes on with a printable character.
        [b'P', b'A', b'R', b'1', next, ..] if *next < b' ' => Ok(Format::Parquet),
        b"ARROW1" | [0xff, 0xff, 0xff, 0xff, ..] => Ok(Format::Arrow),
        _ => Ok(by_name.unwrap_or(Format::Csv)),
    }
}

pub(in crate::input) fn mixed_formats() -> Error {
    Error::input("its format is not that of the files before it")
        .with_hint("load CSV, JSON and typed files one after another")
}
