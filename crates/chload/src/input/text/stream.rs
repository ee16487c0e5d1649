//! Reading a stream of bytes in large pieces.

use std::io::{self, Read};

use crate::base::error::Error;

pub(in crate::input) type ByteStream = Box<dyn Read + Send>;

/// The buffer in front of a decompressor or a transcoder.
pub(super) const BUFFER_BYTES: usize = 256 << 10;

/// Reads until `buffer` has `length` bytes, and says whether the stream ended before that.
pub(in crate::input) fn fill(
    stream: &mut dyn Read,
    buffer: &mut Vec<u8>,
    length: usize,
) -> io::Result<bool> {
    let mut filled = buffer.len();
    while filled < length {
        if filled == buffer.len() {
            // Most files are small, and never need the whole buffer.
            let size = if filled == 0 { length.min(64 << 10) } else { length };
            buffer.resize(size, 0);
        }
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    buffer.truncate(filled);
    Ok(filled < length)
}

pub(in crate::input) fn read_failed(cause: io::Error) -> Error {
    let error = Error::input(format!("cannot read the file: {cause}"));
    if cause.kind() == io::ErrorKind::UnexpectedEof {
        return error.with_hint("check that it was copied to its end");
    }
    error
}
