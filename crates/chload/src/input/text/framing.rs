//! Where the records of a JSON text begin and end.

use serde::de::IgnoredAny;

use super::blocks::{Cut, last_line, line_end};

/// How records follow each other and, for an array, what may come next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Lines,
    /// Objects one after another, each on any number of lines.
    Sequence,
    BeforeArray,
    BeforeFirst,
    BeforeElement,
    AfterElement,
    AfterArray,
}

/// Text after which no record can be told from the next.
#[derive(Debug)]
pub(super) struct Syntax {
    pub at: usize,
    pub why: String,
}

/// Whether `text` starts as JSON records do, and no header of delimited text would.
pub(super) fn looks_like_json(text: &[u8]) -> bool {
    let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']' | b'['))
    )
}

/// What `error` says, without its place in a text that is only part of the file.
pub(super) fn invalid(error: &serde_json::Error) -> String {
    let said = error.to_string();
    let what = said.rsplit_once(" at line ").map_or(&*said, |(what, _)| what);
    format!("the JSON is not valid: {what}")
}

/// `json` with a number of the same length for each `NaN` and `Infinity`, which Python writes. It
/// serves only to find where values are, so strings may change too.
pub(super) fn finite(json: &[u8]) -> Vec<u8> {
    let mut copy = json.to_vec();
    for (word, number) in [("NaN", "0.0"), ("Infinity", "0.000000")] {
        for at in memchr::memmem::find_iter(json, word) {
            if at > 0 && b":,[- \t\r\n".contains(&json[at - 1]) {
                copy[at..at + word.len()].copy_from_slice(number.as_bytes());
            }
        }
    }
    copy
}

impl Framing {
    pub fn detect(text: &[u8]) -> Self {
        let text = text.trim_ascii_start();
        let (end, next) = line_end(text, 0);
        let first = serde_json::from_slice::<IgnoredAny>(&finite(&text[..end]));
        match first {
            _ if text.starts_with(b"[") => Self::BeforeArray,
            Err(_) if text.starts_with(b"{") && !text[next..].starts_with(b"{\"") => Self::Sequence,
            _ => Self::Lines,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Lines => "JSON Lines",
            Self::Sequence => "JSON objects",
            _ => "JSON array",
        }
    }

    /// Finds the whole records of `text`, and moves on to where they end.
    pub fn cut(&mut self, text: &[u8], is_end: bool) -> Result<Cut, Syntax> {
        let before = *self;
        self.cut_strictly(text, is_end).or_else(|_| {
            *self = before;
            let is_cut_word = |byte: &&u8| !is_end && byte.is_ascii_alphabetic();
            let whole = text.len() - text.iter().rev().take_while(is_cut_word).count();
            self.cut_strictly(&finite(&text[..whole]), is_end)
        })
    }

    fn cut_strictly(&mut self, text: &[u8], is_end: bool) -> Result<Cut, Syntax> {
        if *self == Self::Lines {
            let end = if is_end { text.len() } else { last_line(text) };
            return Ok(Cut { end, ..Cut::default() });
        }
        let (mut records, mut end) = (Vec::new(), 0);
        let fault = |at, why: &str| Syntax { at, why: format!("the JSON is not valid: {why}") };
        loop {
            let at = text.len() - text[end..].trim_ascii_start().len();
            let (next, length) = match (*self, text.get(at)) {
                (Self::Sequence | Self::AfterArray, None) if is_end => (*self, 0),
                (_, None) if is_end => return Err(fault(end, "the file ends inside the array")),
                // A final `\r` waits for its `\n`, or the line would count twice.
                (_, None) => {
                    end = end.max(at - usize::from(text.ends_with(b"\r")));
                    break;
                }
                (Self::BeforeArray | Self::AfterArray, Some(b'[')) => (Self::BeforeFirst, 1),
                (Self::BeforeFirst | Self::AfterElement, Some(b']')) => (Self::AfterArray, 1),
                (Self::AfterElement, Some(b',')) => (Self::BeforeElement, 1),
                (Self::AfterElement, _) => return Err(fault(at, "expected `,` or `]`")),
                (Self::BeforeArray | Self::AfterArray, _) => {
                    return Err(fault(at, "there is text outside the array"));
                }
                (own, _) => {
                    let Some(length) = value_length(text, at, is_end)? else {
                        end = at;
                        break;
                    };
                    records.push(at..at + length);
                    (if own == Self::Sequence { own } else { Self::AfterElement }, length)
                }
            };
            (*self, end) = (next, at + length);
            if length == 0 {
                break;
            }
        }
        Ok(Cut { end, records: Some(records), ..Cut::default() })
    }
}

/// The length of the value at `at`, unless it may go on past the end of `text`.
fn value_length(text: &[u8], at: usize, is_end: bool) -> Result<Option<usize>, Syntax> {
    let rest = &text[at..];
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Err(error)) => {
            let lines = rest.split_inclusive(|byte| *byte == b'\n');
            let line: usize = lines.take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
            // A number that is cut after its sign or point is reported as a wrong one.
            match is_end || !(error.is_eof() || line + error.column() >= rest.len()) {
                true => Err(Syntax { at: at + line, why: invalid(&error) }),
                false => Ok(None),
            }
        }
        _ => Ok(Some(values.byte_offset()).filter(|length| is_end || *length < rest.len())),
    }
}
