//! The bodies of the fuzz targets, which need private parsers. Each panics on a fault.
#![allow(missing_docs, clippy::unwrap_used, reason = "this is built only for fuzzing")]

use crate::conform::{self, Rules};
use crate::monitor::Monitor;
use crate::source::{Input, InputFile, Source, Survey};
use crate::table::{Engine, extras_of};
use crate::time::Calendar;
use crate::types::ColumnType;

const RULES: Rules = Rules {
    cast: true,
    zone: None,
    server_zone: chrono_tz::Europe::Berlin,
    calendar: Calendar::WIDE,
};

/// A type that is understood prints as a name that means the same.
pub fn type_names(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let parsed = ColumnType::parse(&text);
    if parsed.is_writable() {
        assert_eq!(ColumnType::parse(&parsed.to_string()), parsed);
    }
    drop((Engine::parse(&text), extras_of(&text), text.parse::<crate::TableName>()));
}

/// Any file is read or refused, and a decoder's panic is not hidden.
pub fn text_files(bytes: &[u8]) {
    let read = || {
        let file = InputFile::pipe("input", std::io::Cursor::new(bytes.to_vec()))?;
        let mut input = Input::open(Source::files(vec![file]))?;
        let options = crate::WriteOptions { threads: Some(1), ..Default::default() };
        let targets = vec![None; input.columns.len()];
        input.survey(&Survey { targets, options, rules: RULES, monitor: Monitor::new() })?;
        input.tasks(true).try_for_each(|task| task?.try_for_each(|chunk| chunk.map(drop)))
    };
    // The binary formats are other crates' to parse.
    if ![&b"PAR1"[..], b"ARROW1", &[0xff; 4]].iter().any(|magic| bytes.starts_with(magic)) {
        drop(read());
    }
}

/// Any cell goes into any type or is refused, and an integer is the one that Rust reads.
pub fn text_values(bytes: &[u8]) {
    let types = "Int64;UInt256;Decimal(38, 9);Float32;Bool;Date32;DateTime64(9);UUID;IPv6;JSON(a Int8);\
        Array(Tuple(a Int8, b Map(String, Float64)))";
    let text = String::from_utf8_lossy(bytes).into_owned();
    for ty in types.split(';').map(ColumnType::parse) {
        let stored = conform::literals(std::slice::from_ref(&text), &ty, &RULES);
        if let Some(number) = text.parse::<i64>().ok().filter(|_| ty == ColumnType::int(64)) {
            assert_eq!(stored.unwrap().numbers(true), [i128::from(number)]);
        }
    }
}

/// A body that is whole and has no tagged trailer is never an error.
pub fn error_trailers(bytes: &[u8]) {
    drop((crate::http::trailer(bytes, Some("t"), true), crate::http::trailer(bytes, None, true)));
    assert!(crate::http::trailer(bytes, None, false).is_none());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn the_targets_hold_for_random_text(text in "([-0-9a.,;:e\"'\n\r(){}\\[\\] é]|Int8|Tuple|Code: ){0,24}") {
            let targets = [super::type_names, super::text_files, super::text_values, super::error_trailers];
            targets.iter().for_each(|target| target(text.as_bytes()));
        }
    }
}
