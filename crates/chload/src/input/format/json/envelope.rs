//! The records that stand under one key of a JSON object, as in `{"meta": …, "data": [ … ]}`.

use std::io::{self, Read};

use crate::input::text::stream::ByteStream;

/// A longer key is not the one that is looked for.
const MAX_KEY: usize = 4096;

/// Passes on the array under a key of each object in a text. Of the rest it keeps the line breaks, so
/// that a record is on the line that it has in the file.
pub(in crate::input) struct Envelope {
    text: ByteStream,
    /// The key, or the keys that lead to the array with dots between them.
    path: String,
    /// How many objects and arrays are open.
    depth: usize,
    /// The key under which each open object is being read, outside the records. An array has none.
    keys: Vec<Option<String>>,
    /// The latest string outside the records, with its quotes. A colon makes it a key.
    string: Vec<u8>,
    is_in_string: bool,
    is_escaped: bool,
    /// While the records are being read, the depth outside their array.
    records_depth: Option<usize>,
    /// Whether the outermost open object has had its records.
    has_records: bool,
}

impl Envelope {
    pub fn new(text: ByteStream, path: &str) -> Self {
        Self {
            text,
            path: path.to_owned(),
            depth: 0,
            keys: Vec::new(),
            string: Vec::new(),
            is_in_string: false,
            is_escaped: false,
            records_depth: None,
            has_records: false,
        }
    }

    /// Takes the next `byte`, and says whether it belongs to the records.
    fn advance(&mut self, byte: u8) -> io::Result<bool> {
        let is_in_records = self.records_depth.is_some();
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            if !is_in_records && self.string.len() < MAX_KEY {
                self.string.push(byte);
            }
            return Ok(is_in_records);
        }

        match byte {
            _ if self.depth == 0 && byte != b'{' && !is_filler(byte) => {
                return Err(io::Error::other("--records needs a JSON object around the records"));
            }
            b'"' => {
                self.is_in_string = true;
                self.string.clear();
                self.string.push(byte);
            }
            b':' if !is_in_records => self.take_key()?,
            b'[' if !is_in_records && self.is_at_path() => {
                self.records_depth = Some(self.depth);
                self.has_records = true;
                self.depth += 1;
                return Ok(true);
            }
            b'[' | b'{' => {
                self.depth += 1;
                // A path has no more keys than bytes, so deeper ones need not be kept.
                if !is_in_records && self.depth <= self.path.len() + 1 {
                    self.keys.push(None);
                }
            }
            b']' | b'}' => self.close()?,
            _ => {}
        }
        Ok(is_in_records)
    }

    fn take_key(&mut self) -> io::Result<()> {
        let key: Option<String> = serde_json::from_slice(&self.string).ok();
        if self.depth == 1 && self.has_records && key.as_deref() == Some("exception") {
            return Err(io::Error::other(
                "an `exception` follows the records, so the query that wrote them failed",
            ));
        }
        if let Some(current) = self.keys.get_mut(self.depth - 1) {
            *current = key;
        }
        Ok(())
    }

    fn is_at_path(&self) -> bool {
        let keys: Option<Vec<&str>> = self.keys.iter().map(Option::as_deref).collect();
        keys.is_some_and(|keys| keys.len() == self.depth && keys.join(".") == self.path)
    }

    fn close(&mut self) -> io::Result<()> {
        self.depth -= 1;
        self.keys.truncate(self.depth);
        if self.records_depth == Some(self.depth) {
            self.records_depth = None;
        }
        if self.depth == 0 && !std::mem::take(&mut self.has_records) {
            let path = &self.path;
            return Err(io::Error::other(format!(
                "--records names `{path}`, but an object has no array under that key"
            )));
        }
        Ok(())
    }
}

/// Whether `byte` may stand between the objects: as white space, or in a byte-order mark.
fn is_filler(byte: u8) -> bool {
    byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(&byte)
}

impl Read for Envelope {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(buffer)?;
            if count == 0 && self.depth > 0 && !buffer.is_empty() {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "it ends inside a JSON object",
                ));
            }
            let mut kept = 0;
            for offset in 0..count {
                let byte = buffer[offset];
                if self.advance(byte)? || matches!(byte, b'\n' | b'\r') {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
