//! Where the records of a JSON text begin and end.

use serde::de::IgnoredAny;

use super::syntax::{invalid_json, mask_non_finite};
use crate::input::text::block::Cut;
use crate::input::text::lines::{last_line_start, line_end, next_line};

/// How records follow each other and, for an array, what may come next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::input) enum Framing {
    Lines,
    /// Objects one after another, each on any number of lines.
    Sequence,
    BeforeArray,
    /// After `[`, where `]` may follow.
    BeforeFirst,
    /// After a comma.
    BeforeElement,
    AfterElement,
    AfterArray,
}

/// A fault after which no record can be told from the next.
#[derive(Debug)]
pub(in crate::input) struct FramingError {
    pub offset: usize,
    pub message: String,
}

impl FramingError {
    fn new(offset: usize, why: &str) -> Self {
        Self { offset, message: format!("the JSON is not valid: {why}") }
    }
}

/// Whether `text` starts as JSON records do, and no header of delimited text would.
pub(in crate::input) fn looks_like_json(text: &[u8]) -> bool {
    let mut visible = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (visible.next(), visible.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']' | b'['))
    )
}

impl Framing {
    pub fn detect(text: &[u8]) -> Self {
        let text = text.trim_ascii_start();
        if text.starts_with(b"[") {
            return Self::BeforeArray;
        }
        let first_line = mask_non_finite(&text[..line_end(text, 0)]);
        let is_whole_value = serde_json::from_slice::<IgnoredAny>(&first_line).is_ok();
        // If a record starts on the second line, the first line is only a bad record.
        let record_follows = text[next_line(text, 0)..].starts_with(b"{\"");
        if text.starts_with(b"{") && !is_whole_value && !record_follows {
            return Self::Sequence;
        }
        Self::Lines
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Lines => "JSON Lines",
            Self::Sequence => "JSON objects",
            _ => "JSON array",
        }
    }

    /// Finds the whole records of `text`, and moves on to the state in which they end.
    pub fn cut(&mut self, text: &[u8], is_end: bool) -> Result<Cut, FramingError> {
        let before = *self;
        if let Ok(cut) = self.cut_strictly(text, is_end) {
            return Ok(cut);
        }
        // The fault may be a `NaN` or an `Infinity`, perhaps one that the end of `text` cuts in
        // two.
        *self = before;
        let mut end = text.len();
        if !is_end {
            end -= text.iter().rev().take_while(|byte| byte.is_ascii_alphabetic()).count();
        }
        self.cut_strictly(&mask_non_finite(&text[..end]), is_end)
    }

    fn cut_strictly(&mut self, text: &[u8], is_end: bool) -> Result<Cut, FramingError> {
        if *self == Self::Lines {
            let end = if is_end { text.len() } else { last_line_start(text) };
            return Ok(Cut { end, ..Cut::default() });
        }
        let mut records = Vec::new();
        let mut end = 0;
        loop {
            let start = text.len() - text[end..].trim_ascii_start().len();
            let Some(&byte) = text.get(start) else {
                end = self.end_after_last_token(text, end, is_end)?;
                break;
            };
            if let Some(next) = self.after_punctuation(byte, start)? {
                *self = next;
                end = start + 1;
                continue;
            }
            let Some(length) = value_length(text, start, is_end)? else {
                end = start;
                break;
            };
            end = start + length;
            records.push(start..end);
            if *self != Self::Sequence {
                *self = Self::AfterElement;
            }
        }
        Ok(Cut { end, records: Some(records), ..Cut::default() })
    }

    /// The state after `byte` if that is a bracket or comma of the array, or `None` if it starts a
    /// record.
    fn after_punctuation(self, byte: u8, offset: usize) -> Result<Option<Self>, FramingError> {
        match (self, byte) {
            (Self::BeforeArray | Self::AfterArray, b'[') => Ok(Some(Self::BeforeFirst)),
            (Self::BeforeFirst | Self::AfterElement, b']') => Ok(Some(Self::AfterArray)),
            (Self::AfterElement, b',') => Ok(Some(Self::BeforeElement)),
            (Self::AfterElement, _) => Err(FramingError::new(offset, "expected `,` or `]`")),
            (Self::BeforeArray | Self::AfterArray, _) => {
                Err(FramingError::new(offset, "there is text outside the array"))
            }
            _ => Ok(None),
        }
    }

    /// Where to cut `text`, which has only whitespace after `token_end`.
    fn end_after_last_token(
        self,
        text: &[u8],
        token_end: usize,
        is_end: bool,
    ) -> Result<usize, FramingError> {
        if !is_end {
            // A final `\r` waits for its `\n`, or the line would count twice.
            return Ok(token_end.max(text.len() - usize::from(text.ends_with(b"\r"))));
        }
        match self {
            Self::Sequence | Self::AfterArray => Ok(text.len()),
            _ => Err(FramingError::new(token_end, "the file ends inside the array")),
        }
    }
}

/// The length of the value at `start`, or `None` if it may go on past the end of `text`.
fn value_length(text: &[u8], start: usize, is_end: bool) -> Result<Option<usize>, FramingError> {
    let rest = &text[start..];
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    let Some(Err(error)) = values.next() else {
        let length = values.byte_offset();
        let may_go_on = !is_end && length >= rest.len();
        return Ok(if may_go_on { None } else { Some(length) });
    };
    let lines = rest.split_inclusive(|byte| *byte == b'\n');
    let line_start: usize = lines.take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
    // A number that is cut after its sign or point is reported as a wrong one, not as an early end.
    let is_at_end = error.is_eof() || line_start + error.column() >= rest.len();
    if is_at_end && !is_end {
        return Ok(None);
    }
    Err(FramingError { offset: start + line_start, message: invalid_json(&error) })
}
