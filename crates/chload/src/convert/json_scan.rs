//! A quick pass over JSON that finds where the members of an object or the items of an array are.
//!
//! It takes only text that is certainly valid, and says no more than that. Whatever it gives up on is
//! left to `serde_json`, which also words the errors.

use std::ops::Range;

/// Deeper values are left to the general parser.
const MAX_DEPTH: usize = 32;

/// A word in which every byte is 1.
const ONES: u64 = u64::MAX / 0xff;

/// One member of an object, or one item of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct JsonPart {
    /// Without its quotes. It has no escapes, and is empty in an array.
    pub key: Range<usize>,
    pub value: Range<usize>,
    /// Whether the value is a string without escapes, or anything else without spaces between its parts.
    pub is_verbatim: bool,
}

/// Fills `parts` with the members of the object `text`, and says whether it could.
pub(crate) fn scan_object(text: &str, parts: &mut Vec<JsonPart>) -> bool {
    scan(text, b'{', parts).is_some()
}

/// Fills `parts` with the items of the array `text`, and says whether it could.
pub(super) fn scan_array(text: &str, parts: &mut Vec<JsonPart>) -> bool {
    scan(text, b'[', parts).is_some()
}

fn scan(text: &str, bracket: u8, parts: &mut Vec<JsonPart>) -> Option<()> {
    parts.clear();
    let mut scanner = Scanner { text: text.as_bytes(), at: 0, spaces: 0 };
    if scanner.peek()? != bracket {
        return None;
    }
    scanner.container(0, |part| parts.push(part))?;
    if scanner.peek().is_some() { None } else { Some(()) }
}

struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    /// How many it has passed outside strings.
    spaces: usize,
}

impl Scanner<'_> {
    /// Passes any spaces, and gives the byte after them.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.get(self.at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return Some(byte);
            }
            self.at += 1;
            self.spaces += 1;
        }
    }

    /// Passes the next byte if it is `expected`, and says whether it was.
    #[inline(always)]
    fn eat(&mut self, expected: u8) -> bool {
        let is_next = self.peek() == Some(expected);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    /// Passes the object or array that starts here, and calls `found` with each of its parts.
    #[inline(always)]
    fn container(&mut self, depth: usize, mut found: impl FnMut(JsonPart)) -> Option<()> {
        let is_object = self.text[self.at] == b'{';
        let closing = if is_object { b'}' } else { b']' };
        self.at += 1;
        if self.eat(closing) {
            return Some(());
        }
        loop {
            let key = if is_object { self.key()? } else { 0..0 };
            let first = self.peek()?;
            let start = self.at;
            let is_verbatim = self.value(first, depth)?;
            found(JsonPart { key, value: start..self.at, is_verbatim });
            if !self.eat(b',') {
                return if self.eat(closing) { Some(()) } else { None };
            }
        }
    }

    /// Passes a key and its colon.
    #[inline(always)]
    fn key(&mut self) -> Option<Range<usize>> {
        if !self.eat(b'"') {
            return None;
        }
        let start = self.at;
        let is_verbatim = self.rest_of_string()?;
        let key = start..self.at - 1;
        if is_verbatim && self.eat(b':') { Some(key) } else { None }
    }

    /// Passes the value that starts here with the byte `first`, and says whether it is verbatim.
    #[inline(always)]
    fn value(&mut self, first: u8, depth: usize) -> Option<bool> {
        match first {
            b'"' => {
                self.at += 1;
                return self.rest_of_string();
            }
            b'{' | b'[' => return self.nested(depth + 1),
            b'n' => self.word(b"null")?,
            b't' => self.word(b"true")?,
            b'f' => self.word(b"false")?,
            _ => self.number()?,
        }
        Some(true)
    }

    fn nested(&mut self, depth: usize) -> Option<bool> {
        if depth == MAX_DEPTH {
            return None;
        }
        let spaces_before = self.spaces;
        self.container(depth, drop)?;
        Some(self.spaces == spaces_before)
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Option<()> {
        if !self.text[self.at..].starts_with(word) {
            return None;
        }
        self.at += word.len();
        Some(())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.pass_one_of(b"-");
        if !self.pass_one_of(b"0") {
            self.digits()?;
        }
        if self.pass_one_of(b".") {
            self.digits()?;
        }
        if self.pass_one_of(b"eE") {
            self.pass_one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn pass_one_of<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let is_next = self.text.get(self.at).is_some_and(|next| bytes.iter().any(|b| b == next));
        if is_next {
            self.at += 1;
        }
        is_next
    }

    /// Passes one digit or more.
    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count > 0 { Some(()) } else { None }
    }

    /// Passes a string from after its opening quote, and says whether it is free of escapes.
    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<bool> {
        let mut is_verbatim = true;
        loop {
            self.at = next_special(self.text, self.at)?;
            if self.text[self.at] == b'"' {
                self.at += 1;
                return Some(is_verbatim);
            }
            is_verbatim = false;
            self.at += escape_length(&self.text[self.at..])?;
        }
    }
}

/// The length of the valid escape that `text` starts with.
fn escape_length(text: &[u8]) -> Option<usize> {
    match text {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [b'\\', b'u', hex @ ..] if hex.get(..4)?.iter().all(u8::is_ascii_hexdigit) => Some(6),
        _ => None,
    }
}

/// The offset of the first quote, backslash or control character from `start` on.
#[inline(always)]
fn next_special(text: &[u8], mut start: usize) -> Option<usize> {
    // Sets the top bit of the first byte that is less than `limit`, and perhaps of later ones.
    let below = |word: u64, limit: u8| word.wrapping_sub(u64::from(limit) * ONES) & !word;
    while let Some(bytes) = text[start..].first_chunk() {
        let word = u64::from_le_bytes(*bytes);
        let equal = |byte: u8| below(word ^ (u64::from(byte) * ONES), 1);
        let flagged = (equal(b'"') | equal(b'\\') | below(word, b' ')) & (0x80 * ONES);
        if flagged != 0 {
            return Some(start + flagged.trailing_zeros() as usize / 8);
        }
        start += 8;
    }
    let is_special = |byte: &u8| matches!(byte, b'"' | b'\\' | ..b' ');
    Some(start + text[start..].iter().position(is_special)?)
}
