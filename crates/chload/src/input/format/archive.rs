//! ZIP archives, whose members are unpacked into one temporary file.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::Arc;

use zip::ZipArchive;

use crate::base::error::{Error, Result};
use crate::input::file::{FileCursor, Handle, InputFile, temporary_file};
use crate::input::locate::{is_marker, refuse_archived_tables};

/// An archive that unpacks to more than this many times its size is taken for a bomb.
const MAX_RATIO: u64 = 250;
/// Any archive may unpack to this many bytes.
const HARMLESS_BYTES: u64 = 256 << 20;

pub(in crate::input) struct Archive {
    zip: ZipArchive<BufReader<FileCursor>>,
    names: Vec<String>,
}

impl Archive {
    pub fn open(handle: &Handle) -> Result<Self> {
        let mut zip = ZipArchive::new(BufReader::new(handle.reader(0))).map_err(damaged)?;
        if zip.has_duplicate_names() {
            return Err(Error::input("the archive has several members of one name")
                .with_hint("pack it again, with one of each"));
        }
        let mut names = Vec::new();
        let mut unpacked = 0u64;
        for position in 0..zip.len() {
            let member = zip.by_index_raw(position).map_err(damaged)?;
            names.push(member.name().map_err(damaged)?.into_owned());
            unpacked = unpacked.saturating_add(member.size());
        }
        let packed = handle.length().map_err(damaged)?;
        if unpacked > packed.saturating_mul(MAX_RATIO).max(HARMLESS_BYTES) {
            let message = format!(
                "the archive unpacks to {} MiB, more than the limit of {MAX_RATIO} times its size",
                unpacked >> 20
            );
            return Err(Error::input(message).with_hint("if that is meant, unpack it first"));
        }
        Ok(Self { zip, names })
    }

    pub fn is_spreadsheet(&self) -> bool {
        let has = |wanted: &str| self.names.iter().any(|name| name == wanted);
        has("xl/workbook.xml") || has("xl/workbook.bin") || (has("content.xml") && has("mimetype"))
    }

    /// Its data files, in the order of their names. They are named as if the archive were a folder.
    pub fn unpack(mut self, archive_name: &str) -> Result<Vec<InputFile>> {
        let is_data = |name: &str| {
            !name.ends_with('/') && !name.split('/').any(|part| part != "." && is_marker(part))
        };
        let mut positions: Vec<usize> =
            (0..self.names.len()).filter(|position| is_data(&self.names[*position])).collect();
        positions.sort_by_key(|position| &self.names[*position]);
        if positions.is_empty() {
            return Err(Error::input("the archive holds no files"));
        }

        refuse_archived_tables(archive_name, &self.names)?;
        let copy = Arc::new(temporary_file()?);
        let mut out = BufWriter::new(&*copy);
        let mut files = Vec::new();
        let mut start = 0;
        for position in positions {
            let name = format!("{archive_name}/{}", self.names[position]);
            let length = self.copy(position, &mut out).map_err(|error| error.in_file(&name))?;
            files.push(InputFile::temporary(&name, copy.clone(), start..start + length));
            start += length;
        }
        out.flush().map_err(Error::temporary)?;
        Ok(files)
    }

    #[cfg(feature = "spreadsheets")]
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Copies a member, which must have the size and the checksum that the archive states.
    pub fn copy(&mut self, position: usize, out: &mut impl Write) -> Result<u64> {
        let mut member = self.zip.by_index(position).map_err(damaged)?;
        let stated = member.size();
        let mut buffer = vec![0; 256 << 10];
        let mut copied = 0;
        loop {
            let count = member.read(&mut buffer).map_err(damaged)?;
            copied += count as u64;
            if copied > stated || (count == 0 && copied < stated) {
                return Err(damaged(io::Error::other("a member has not the size that is stated")));
            }
            if count == 0 {
                return Ok(copied);
            }
            out.write_all(&buffer[..count]).map_err(Error::temporary)?;
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot read the ZIP archive or spreadsheet: {cause}"))
        .with_hint("check that it was copied to its end; only archives without a password, packed by deflate, are read")
}
