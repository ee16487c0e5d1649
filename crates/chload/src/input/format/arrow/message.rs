//! The messages of the Arrow IPC formats. They are read here, so that one which would outgrow the memory
//! is refused before it is decompressed.

use std::collections::HashMap;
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

/// The bytes that the messages of one file may take at once: a batch, and all dictionaries.
pub(super) struct MessageRoom {
    pub bytes: usize,
    /// The size of each dictionary so far, by its id.
    dictionaries: HashMap<i64, usize>,
}

impl MessageRoom {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, dictionaries: HashMap::new() }
    }

    fn free(&self) -> usize {
        self.bytes.saturating_sub(self.dictionaries.values().sum())
    }
}

/// The next message with its framing, or `None` at the end marker. Its body must fit the `room`, also once
/// it is decompressed.
pub(super) fn read_message(
    bytes: &mut dyn Read,
    room: &mut MessageRoom,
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
    let dictionary = message.header_as_dictionary_batch();
    if let Some(replacing) = dictionary.filter(|dictionary| !dictionary.isDelta()) {
        room.dictionaries.remove(&replacing.id());
    }
    if length > room.free() {
        return Err(MessageFault::TooLarge);
    }
    let mut whole = MutableBuffer::from_len_zeroed(head.len() + length);
    let (start, body) = whole.split_at_mut(head.len());
    start.copy_from_slice(&head);
    bytes.read_exact(body)?;

    let batch = message.header_as_record_batch().or_else(|| dictionary?.data());
    let compressed = batch.filter(|batch| batch.compression().is_some());
    let size = compressed.map_or(length, |batch| unpacked_size(batch, body));
    if size > room.free() {
        return Err(MessageFault::TooLarge);
    }
    if let Some(dictionary) = dictionary {
        *room.dictionaries.entry(dictionary.id()).or_default() += size;
    }
    Ok(Some(whole.into()))
}

/// A compressed buffer starts with its full length.
fn unpacked_size(batch: arrow_ipc::RecordBatch<'_>, body: &[u8]) -> usize {
    let buffers = batch.buffers().into_iter().flatten().filter(|buffer| buffer.length() >= 8);
    let lengths = buffers
        .filter_map(|buffer| body.get(usize::try_from(buffer.offset()).ok()?..)?.first_chunk());
    lengths.map(|length| i64::from_le_bytes(*length).max(0) as usize).fold(0, usize::saturating_add)
}
