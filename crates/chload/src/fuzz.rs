//! The bodies of the fuzz targets, which need private parsers. Each panics on a fault.
#![allow(missing_docs, clippy::unwrap_used, clippy::panic, reason = "built only for fuzzing")]

use std::fmt::Write;
use std::path::Path;

use crate::base::error::{ErrorKind, Result};
use crate::base::time::Calendar;
use crate::convert::{self, Converter, Dates, Nulls, Rules, ValueContext};
use crate::input::bucket::Stores;
use crate::input::{Dataset, Input, InputFile, Source, Survey, Workers};
use crate::options::{Escape, InputOptions, WriteOptions};
use crate::schema::name::TableName;
use crate::schema::table::{Engine, extras_of};
use crate::schema::types::{ColumnType, Nested};

const RULES: Rules = Rules {
    cast: true,
    zone: None,
    server_zone: chrono_tz::UTC,
    calendar: Calendar::WIDE,
    now: chrono::DateTime::UNIX_EPOCH,
};

/// A type that is understood prints as a name that means the same.
pub fn type_names(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let parsed = ColumnType::parse(&text);
    if parsed.is_writable() {
        assert_eq!(ColumnType::parse(&parsed.to_string()), parsed);
    }
    drop((Engine::parse(&text), extras_of(&text), text.parse::<TableName>()));
}

/// Any file is refused, or every cell of it fits the type that a survey gives its column. The first
/// two bytes choose the options.
pub fn text_files(bytes: &[u8]) {
    let Some((switches, bytes)) = bytes.split_first_chunk() else { return };
    let is_on = |bit: u8| u16::from_le_bytes(*switches) >> bit & 1 == 1;
    let word_if = |bit, word: &str| if is_on(bit) { Some(word.to_owned()) } else { None };
    let options = InputOptions {
        no_header: is_on(0),
        max_errors: if is_on(1) { 1000 } else { 0 },
        decimal_comma: if is_on(2) { Some(is_on(3)) } else { None },
        null: if is_on(4) { vec!["NA".to_owned()] } else { Vec::new() },
        escape: if is_on(8) { Some(Escape::Backslash) } else { None },
        quote: word_if(9, "none"),
        comment: word_if(10, "#"),
        records: word_if(11, "data"),
        ..InputOptions::default()
    };
    // The binary formats are other crates' to parse.
    if [&b"PAR1"[..], b"ARROW1", &[0xff; 4]].iter().any(|magic| bytes.starts_with(magic)) {
        return;
    }
    let nested = if is_on(5) { Nested::Native } else { Nested::Json };
    match surveyed(bytes, options, nested) {
        Ok(input) => read_as_surveyed(&input, nested),
        Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "{error}"),
    }
}

fn surveyed(bytes: &[u8], options: InputOptions, nested: Nested) -> Result<Input> {
    let file = InputFile::pipe("input", std::io::Cursor::new(bytes.to_vec()))?;
    let workers = Workers::new(
        &WriteOptions { threads: Some(1), ..WriteOptions::default() },
        &Default::default(),
    );
    let source = Source::dataset(Dataset::new(Path::new(""), vec![file])).options(options);
    let mut input = Input::open(source, &Stores::default(), &workers)?;
    let targets = vec![None; input.columns.len()];
    input.survey(&Survey { targets, nested, rules: RULES, workers })?;
    Ok(input)
}

fn read_as_surveyed(input: &Input, nested: Nested) {
    let mut rows = 0;
    for chunk in input.tasks(true).flat_map(Result::unwrap) {
        let batch = chunk.unwrap().batch;
        rows += batch.num_rows() as u64;
        for (position, column) in input.columns.iter().enumerate() {
            let ty = column.new_type(nested).unwrap();
            // An array holds no null, and a load says so.
            let is_exempt = ty.nullable().is_none();
            let ty = match ty.nullable() {
                Some(nullable) if column.nulls != Nulls::Absent || column.is_sparse => nullable,
                _ => ty,
            };
            let converter = Converter(ValueContext::exact(&RULES, column.cells.as_ref()));
            match converter.convert(
                batch.schema_ref().field(position),
                batch.column(position),
                &ty.plain(),
            ) {
                Err(misfit) if !is_exempt => panic!("{misfit:?} in {column:?}"),
                _ => {}
            }
        }
    }
    assert_eq!(input.rows, Some(rows));
}

/// Any cell goes into any type or is refused, and what is stored is what Rust reads.
pub fn text_values(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).into_owned();
    convert::assert_scan_agrees(&text);
    let store = |ty| convert::literals(std::slice::from_ref(&text), &ColumnType::parse(ty), &RULES);
    let others = "UInt256;Float32;Bool;Date32;DateTime64(9, 'Europe/Berlin');UUID;IPv6;\
        JSON(a Int8);Array(Tuple(a Int8, b Map(String, Float64)));Map(String, Array(String));\
        BFloat16;Time64(3);Point;MultiPolygon;Geometry;Dynamic;Variant(Array(Int8), Date, String)";
    for ty in others.split(';') {
        drop(store(ty));
    }
    if let Ok(number) = text.parse::<i64>() {
        assert_eq!(store("Int64").unwrap().numbers(true), [i128::from(number)]);
    }
    let Some(number) = text.parse::<f64>().ok().filter(|number| !number.is_nan()) else {
        return by_pattern(&text);
    };
    if let Ok(stored) = store("Float64") {
        assert_eq!(f64::from_bits(stored.numbers(false)[0] as u64), number);
    }
    if let Ok(stored) = store("Decimal(18, 4)") {
        assert_eq!(format!("{}e-4", stored.numbers(true)[0]).parse(), Ok(number));
    }
}

/// A pattern reads back the time that it prints, or less of it, or refuses it.
fn by_pattern(pattern: &str) {
    let time = chrono::DateTime::from_timestamp(1_709_213_405, 250_000_000).unwrap();
    let mut printed = String::new();
    if let Ok(dates) = Dates::pattern(pattern)
        && write!(printed, "{}", time.format(&pattern.replace(".%f", "%.f"))).is_ok()
        && let Some(moment) = dates.by_pattern(printed.as_bytes())
    {
        assert_eq!(moment.clock.date(), time.date_naive(), "{printed}");
    }
}

/// A body that is whole is never an error, and whatever data precedes a trailer, it is found.
pub fn error_trailers(bytes: &[u8]) {
    use crate::server::http::trailer;
    drop((trailer(bytes, Some("t"), true), trailer(bytes, None, true)));
    assert!(trailer(bytes, None, false).is_none());
    // Data cannot hold the tag, which the server draws at random.
    let tag = format!("{:032x}", twox_hash::XxHash3_128::oneshot(bytes));
    let exception = "Code: 395. DB::Exception: Boom.";
    let tagged =
        format!("\r\n__exception__\r\n{tag}\r\n{exception}\n31 {tag}\r\n__exception__\r\n");
    for (end, tag) in [(&*tagged, Some(&*tag)), (exception, None)] {
        let found = trailer(&[bytes, end.as_bytes()].concat(), tag, true);
        assert_eq!(found.and_then(|error| error.code()), Some(395));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn the_targets_hold_for_random_text(text in "([-0-9a.,;:e\"'\n\r(){}\\[\\] é]|Int8|Tuple|Code: ){0,24}") {
            let targets = [super::type_names, super::text_files, super::text_values, super::error_trailers];
            for target in targets {
                target(text.as_bytes());
            }
        }
    }
}
