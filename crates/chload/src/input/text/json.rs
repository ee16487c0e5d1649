//! The rows of a block of JSON.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::blocks::{Block, line_end};
use super::cells::{Builder, Cells, Content, Origin, shown, undecodable};
use super::framing::{finite, invalid};
use crate::base::error::{Error, Result};
use crate::convert::members;
use crate::input::opened::MAX_COLUMNS;

/// How deep a value may nest.
const MAX_NESTING: usize = 512;

/// The kinds of JSON values, as bits.
pub(super) mod kind {
    pub const STRING: u8 = 1;
    pub const NUMBER: u8 = 2;
    pub const BOOLEAN: u8 = 4;
    pub const NESTED: u8 = 8;
    pub const NULL: u8 = 16;
}

/// The keys of records, in the order in which they were first seen.
#[derive(Clone, Debug, Default)]
pub(super) struct Keys {
    pub names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Keys {
    pub fn add(&mut self, name: &str) -> usize {
        *self.places.entry(name.to_owned()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    /// Records mostly repeat their keys in order, so `likely` is tried first.
    fn find(&self, name: &str, likely: usize) -> Option<usize> {
        match self.names.get(likely) {
            Some(own) if own == name => Some(likely),
            _ => self.places.get(name).copied(),
        }
    }
}

pub(super) struct Rows {
    block: Arc<Block>,
    /// Those that are known, and then any others that the block has.
    pub keys: Arc<Keys>,
    null_words: Arc<[String]>,
    /// The offset of the next line, or the number of the next record where those are listed.
    at: usize,
}

impl Rows {
    pub fn new(block: Block, keys: Arc<Keys>, null_words: Arc<[String]>) -> Self {
        Self { block: Arc::new(block), keys, null_words, at: 0 }
    }

    fn is_done(&self) -> bool {
        self.at >= self.block.cut.records.as_ref().map_or(self.block.bytes.len(), Vec::len)
    }

    fn next_record(&mut self) -> Range<usize> {
        let (record, next) = match &self.block.cut.records {
            Some(records) => (records[self.at].clone(), self.at + 1),
            None => {
                let (end, next) = line_end(&self.block.bytes, self.at);
                (self.at..end, next)
            }
        };
        self.at = next;
        record
    }

    fn next_cells(&mut self) -> Result<Cells> {
        let (block, null_words) = (self.block.clone(), self.null_words.clone());
        let mut cells = Builder::new(&block, self.keys.names.len(), &null_words);
        let (mut origin, mut kinds) = (Origin::new(&block), Vec::new());
        let mut own = Vec::new();
        while !self.is_done() && !origin.is_full(self.keys.names.len()) {
            let record = self.next_record();
            if block.bytes[record.clone()].trim_ascii().is_empty() {
                continue;
            }
            own.clear();
            match self.push(record.clone(), origin.rows.len(), &mut cells, &mut own) {
                Ok(()) => {
                    origin.rows.push(record);
                    kinds.resize(self.keys.names.len(), 0);
                    own.iter().for_each(|(column, kind)| kinds[*column] |= kind);
                }
                Err(error) => {
                    cells.truncate(origin.rows.len());
                    origin.refuse(record.clone(), record, error);
                }
            }
        }
        kinds.resize(self.keys.names.len(), 0);
        cells.finish(origin, kinds)
    }

    /// Adds the values of `record` as the cells of `row`, and their columns and kinds to `kinds`.
    fn push(
        &mut self,
        record: Range<usize>,
        row: usize,
        cells: &mut Builder<'_>,
        kinds: &mut Vec<(usize, u8)>,
    ) -> Result<()> {
        let bytes = &self.block.bytes[record.clone()];
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| undecodable(bytes))?;
        let lenient;
        let members = match members(text) {
            Err(error) if error.is_syntax() => {
                lenient = String::from_utf8_lossy(&finite(bytes)).into_owned();
                members_as_in(&lenient, text)
            }
            members => members,
        };
        let members = members.map_err(|error| match error.is_data() {
            true => Error::input(format!("the record is not an object: {}", shown(bytes)))
                .with_hint("write each row as an object, such as {\"id\": 1}"),
            false => Error::input(format!("{}, in {}", invalid(&error), shown(bytes)))
                .with_hint("--max-errors leaves bad rows out"),
        })?;
        let mut likely = 0;
        for (key, value) in members {
            let bad = |why: &str| Error::input(why).in_column(&key);
            let column = match self.keys.find(&key, likely) {
                Some(column) => column,
                None if self.keys.names.len() < MAX_COLUMNS => {
                    Arc::make_mut(&mut self.keys).add(&key)
                }
                None => return Err(too_many_keys()),
            };
            likely = column + 1;
            if cells.has(column, row) {
                return Err(bad("the record has this key twice"));
            }
            let start = record.start + (value.as_ptr().addr() - text.as_ptr().addr());
            let (place, rewritten) = (start..start + value.len(), &mut Vec::new());
            let (content, kind) = match value.as_bytes() {
                b"null" => (Content::Null, kind::NULL),
                b"true" | b"false" => (Content::At(place), kind::BOOLEAN),
                [b'"', inner @ .., _] if memchr::memchr(b'\\', inner).is_none() => {
                    (Content::At(start + 1..place.end - 1), kind::STRING)
                }
                [b'"', ..] => {
                    let half = |_| bad("the string holds half of a surrogate pair");
                    *rewritten = serde_json::from_str::<String>(value).map_err(half)?.into_bytes();
                    (Content::Other(rewritten), kind::STRING)
                }
                nested @ [b'{' | b'[', ..] => {
                    let deep = || format!("it nests deeper than the limit of {MAX_NESTING} levels");
                    *rewritten = compact(nested).ok_or_else(|| bad(&deep()))?;
                    (Content::Other(rewritten), kind::NESTED)
                }
                _ => (Content::At(place), kind::NUMBER),
            };
            kinds.push((column, if cells.set(column, row, content) { kind::NULL } else { kind }));
        }
        Ok(())
    }
}

/// The members of `text`, found in its `lenient` copy. `NaN` and `Infinity` may be whole values, but
/// not parts of nested ones, which are stored as JSON.
fn members_as_in<'a>(
    lenient: &'a str,
    text: &'a str,
) -> serde_json::Result<Vec<(Cow<'a, str>, &'a str)>> {
    let mut end = 0;
    let restore = |(key, value): (Cow<'a, str>, &str)| {
        let start = value.as_ptr().addr() - lenient.as_ptr().addr();
        let (own, before) = (&text[start..start + value.len()], end..start);
        end = start + value.len();
        if own != value && !matches!(own, "NaN" | "Infinity" | "-Infinity") {
            serde_json::from_str::<serde::de::IgnoredAny>(own)?;
        }
        if text[before.clone()] == lenient[before.clone()] {
            return Ok((key, own));
        }
        let written = text[before].trim_matches(|c| c != '"');
        Ok((serde_json::from_str::<String>(written)?.into(), own))
    };
    members(lenient)?.into_iter().map(restore).collect()
}

pub(super) fn too_many_keys() -> Error {
    Error::input(format!("the records have more than the limit of {MAX_COLUMNS} different keys"))
        .with_hint("put keys that vary inside one nested object")
}

/// Valid JSON without the spaces between its parts, unless it nests too deeply.
fn compact(json: &[u8]) -> Option<Vec<u8>> {
    let mut kept = Vec::with_capacity(json.len());
    let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
    for &byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if depth == MAX_NESTING => return None,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ if byte.is_ascii_whitespace() => continue,
            _ => {}
        }
        kept.push(byte);
    }
    Some(kept)
}

impl Iterator for Rows {
    type Item = Result<Cells>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_done()).then(|| self.next_cells())
    }
}
