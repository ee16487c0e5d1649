//! Encoded rows that wait in a temporary file.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex};

use crate::base::error::{Error, Result};
use crate::base::thread::lock;
use crate::input::{read_exact_at, temporary_file};
use crate::native::EncodedRows;

/// The file, once it is needed, and its length.
#[derive(Default)]
pub(super) struct Spill(Mutex<Option<(Arc<File>, u64)>>);

/// Where some rows lie in the file.
pub(super) struct SpilledRows {
    file: Arc<File>,
    offset: u64,
    pub length: usize,
    rows: usize,
}

impl Spill {
    pub fn put(&self, group: &EncodedRows) -> Result<SpilledRows> {
        let mut state = lock(&self.0);
        let (file, end) = match &mut *state {
            Some(state) => state,
            none => none.insert((Arc::new(temporary_file()?), 0)),
        };
        file.write_all(&group.bytes).map_err(|cause| {
            Error::temporary(cause)
                .with_hint("make room there, name another folder in TMPDIR, or raise --memory")
        })?;
        let offset = *end;
        let length = group.bytes.len();
        *end += length as u64;
        Ok(SpilledRows { file: file.clone(), offset, length, rows: group.rows })
    }
}

impl SpilledRows {
    pub fn read(&self) -> Result<EncodedRows> {
        let bytes = read_exact_at(&self.file, self.offset, self.length)
            .map_err(|cause| Error::disk("read a temporary file", cause))?;
        Ok(EncodedRows { rows: self.rows, bytes: bytes.into() })
    }
}
