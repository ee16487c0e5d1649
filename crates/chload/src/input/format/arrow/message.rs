//! The messages of the Arrow IPC formats. They are read here, so that one which would outgrow the memory
//! is refused before it is decompressed.

use std::io::{self, Read};

use arrow_buffer::{Buffer, MutableBuffer};

/// What stands before the length of a message since Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];
/// The most bytes of a message's description.
const MAX_METADATA: usize = 64 << 20;

pub(super) enum MessageFault {
    TooLarge,
    Damaged(String),
}

impl From<io::Error> for MessageFault {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::UnexpectedEof {
            return Self::Damaged("it stops before its end marker".to_owned());
        }
        Self::Damaged(cause.to_string())
    }
}

/// The next message with its framing, or `None` at the end marker. Its body may have at most `largest`
/// bytes, also once it is decompressed.
pub(super) fn read_message(
    bytes: &mut dyn Read,
    largest: usize,
) -> Result<Option<Buffer>, MessageFault> {
    let damaged = |why: &str| MessageFault::Damaged(why.to_owned());
    let mut word = [0; 4];
    bytes.read_exact(&mut word)?;
    let mut head = word.to_vec();
    if word == CONTINUATION {
        bytes.read_exact(&mut word)?;
        head.extend(word);
    }
    let framing = head.len();
    match u32::from_le_bytes(word) as usize {
        0 => return Ok(None),
        length @ ..=MAX_METADATA => head.resize(framing + length, 0),
        _ => return Err(damaged("a message has an impossible length")),
    }
    bytes.read_exact(&mut head[framing..])?;

    let message = arrow_ipc::root_as_message(&head[framing..])
        .map_err(|_| damaged("a message cannot be read"))?;
    let length = usize::try_from(message.bodyLength())
        .map_err(|_| damaged("a message has an impossible length"))?;
    if length > largest {
        return Err(MessageFault::TooLarge);
    }
    let mut whole = MutableBuffer::from_len_zeroed(head.len() + length);
    let (start, body) = whole.split_at_mut(head.len());
    start.copy_from_slice(&head);
    bytes.read_exact(body)?;

    let batch =
        message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    if let Some(batch) = batch
        && batch.compression().is_some()
    {
        // A compressed buffer starts with its full length.
        let buffers = batch.buffers().into_iter().flatten().filter(|buffer| buffer.length() >= 8);
        let lengths = buffers
            .filter_map(|buffer| body.get(usize::try_from(buffer.offset()).ok()?..)?.first_chunk());
        let unpacked: i128 =
            lengths.map(|length| i128::from(i64::from_le_bytes(*length).max(0))).sum();
        if unpacked > largest as i128 {
            return Err(MessageFault::TooLarge);
        }
    }
    Ok(Some(whole.into()))
}
