//! Arrays, tuples and maps as ClickHouse, Python and Postgres print them, put into JSON.

use super::escapes::unescape;
use super::number::Number;
use super::render::json_string;
use crate::schema::types::ColumnType;

/// Whether `text` is a value of `ty` as ClickHouse's TSV has it: with strings in single quotes that are not
/// escaped. In Postgres's `{it's}` the quote is part of the text.
pub(crate) fn is_clickhouse_literal(text: &[u8], ty: &ColumnType) -> bool {
    let is_bracketed = match text.first() {
        Some(b'[' | b'(') => true,
        Some(b'{') => !matches!(ty, ColumnType::Array(_)),
        _ => false,
    };
    let Some(special) = text.iter().position(|byte| matches!(byte, b'\'' | b'"' | b'\\')) else {
        return false;
    };
    is_bracketed && text[special] == b'\'' && b"[({,:".contains(&text[special - 1])
}

/// Reads the likes of `['a', None]`, `(1,'b')` and `{1:nan}`. A word without quotes is refused, since
/// nothing would tell where it ends.
pub(super) fn from_literal(text: &str) -> Option<String> {
    let mut closers = Vec::new();
    let mut json = Vec::with_capacity(text.len());
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next() {
        let mut length = 1;
        match first {
            '(' => closers.push(')'),
            '[' => closers.push(']'),
            '{' => closers.push('}'),
            // Such as Postgres's range `[1,4)`.
            ')' | ']' | '}' if closers.pop() != Some(first) => return None,
            _ => {}
        }
        match first {
            '(' | '[' => json.push(b'['),
            // Python ends a tuple of one with a comma.
            ',' if rest[1..].starts_with(')') => {}
            ')' | ']' => json.push(b']'),
            '{' | '}' | ',' | ':' => json.push(first as u8),
            '\'' | '"' => {
                length = quoted_length(rest)?;
                json_string(&string_value(&rest[1..length - 1])?, &mut json);
            }
            _ => {
                length = rest.find([',', ':', ')', ']', '}']).unwrap_or(rest.len());
                let is_key = rest[length..].starts_with(':');
                write_word(rest[..length].trim_end(), is_key, &mut json)?;
            }
        }
        rest = rest[length..].trim_start();
    }
    String::from_utf8(json).ok()
}

fn write_word(word: &str, is_key: bool, json: &mut Vec<u8>) -> Option<()> {
    let value = match word {
        "NULL" | "None" | "null" => "null",
        "true" | "True" => "true",
        "false" | "False" => "false",
        "nan" | "-nan" | "NaN" | "inf" | "-inf" | "Infinity" | "-Infinity" => {
            json_string(word, json);
            return Some(());
        }
        _ => Number::parse(word.as_bytes()).map(|_| word)?,
    };
    if !is_key {
        json.extend_from_slice(value.as_bytes());
    } else if value != "null" {
        json_string(value, json);
    }
    Some(())
}

/// The length of the quoted string that `text` starts with.
fn quoted_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut offset = 1;
    while *bytes.get(offset)? != bytes[0] {
        offset += if bytes[offset] == b'\\' { 2 } else { 1 };
    }
    Some(offset + 1)
}

/// What stands between the quotes of a string, without its escapes. Only Python writes those that
/// number a character.
fn string_value(mut rest: &str) -> Option<String> {
    let mut value = String::with_capacity(rest.len());
    while let Some((before, escape)) = rest.split_once('\\') {
        value += before;
        let digits = match escape.as_bytes().first()? {
            b'x' => 2,
            b'u' => 4,
            b'U' => 8,
            _ => 0,
        };
        if digits == 0 {
            let &[byte] = &*unescape(&[b'\\', escape.as_bytes()[0]], None) else {
                return None;
            };
            value.push(char::from(byte));
        } else {
            value.push(char::from_u32(u32::from_str_radix(escape.get(1..=digits)?, 16).ok()?)?);
        }
        rest = &escape[1 + digits..];
    }
    Some(value + rest)
}

/// Reads an array of Postgres, such as `{a,"b c",NULL}`.
pub(super) fn from_postgres(text: &str) -> Option<String> {
    let mut json = Vec::with_capacity(text.len());
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next() {
        let mut length = 1;
        match first {
            '{' => json.push(b'['),
            '}' => json.push(b']'),
            ',' => json.push(b','),
            '"' => {
                length = quoted_length(rest)?;
                let value = unescape(&rest.as_bytes()[1..length - 1], None);
                json_string(str::from_utf8(&value).ok()?, &mut json);
            }
            _ => {
                length = rest.find([',', '}'])?;
                match &rest[..length] {
                    "NULL" => json.extend_from_slice(b"null"),
                    // Postgres quotes such text, so this may be one of Python's sets or dicts.
                    word if word.contains([' ', '"', '{', '\\']) => return None,
                    word if word.len() > 1 && word.starts_with('\'') && word.ends_with('\'') => {
                        return None;
                    }
                    word => json_string(word, &mut json),
                }
            }
        }
        rest = &rest[length..];
    }
    String::from_utf8(json).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::schema::name::literal;

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn strings_come_back_from_each_spelling(items in prop::collection::vec("[a é'\"\\\\,:{}()\n\t\\[\\]]{0,8}", 0..4)) {
            let read = |json: Option<String>| serde_json::from_str::<Vec<String>>(&json.unwrap()).unwrap();
            let clickhouse: Vec<_> = items.iter().map(|item| literal(item)).collect();
            prop_assert_eq!(&read(from_literal(&format!("[{}]", clickhouse.join(", ")))), &items);

            let quoted = |item: &String| format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\""));
            let postgres: Vec<_> = items.iter().map(quoted).collect();
            prop_assert_eq!(&read(from_postgres(&format!("{{{}}}", postgres.join(",")))), &items);
        }

        #[test]
        fn any_text_is_read_or_refused(text in "[a1é'\"\\\\,:{}()x \\[\\]]{0,12}") {
            for json in [from_literal(&text), from_postgres(&text)].into_iter().flatten() {
                prop_assert!(json.len() <= 6 * text.len());
            }
        }
    }
}
