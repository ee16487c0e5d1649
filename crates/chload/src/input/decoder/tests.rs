//! Text read without a server, in blocks so small that their ends fall everywhere.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use proptest::prelude::*;

use super::TextDecoder;
use crate::base::error::Result;
use crate::input::format::TextFiles;
use crate::input::text::block::BLOCK_BYTES;
use crate::input::{InputFile, Workers};
use crate::options::{Escape, InputOptions};
use crate::schema::types::ColumnType;
use crate::testing::seeded;

type Table = Vec<Vec<Option<String>>>;

/// The rows of a file, the line of each, and the lines of its bad rows.
fn read(bytes: &[u8], options: &InputOptions, size: usize) -> Result<(Table, Vec<u64>, Vec<u64>)> {
    let file = InputFile::pipe("in", std::io::Cursor::new(bytes.to_vec()))?;
    let handle = file.open()?;
    let mut text = TextDecoder::new(TextFiles::new(
        options,
        &Workers::new(&Default::default(), &Default::default()),
    ));
    text.files.block_bytes = size;
    let mut columns = text.files.add(file, &handle)?.unwrap_or_default();
    text.complete_columns(&mut columns, &Workers::new(&Default::default(), &Default::default()))?;
    let mut rows = Vec::new();
    let mut lines = Vec::new();
    let mut bad = Vec::new();
    for task in text.files.tasks() {
        for chunk in task? {
            let chunk = chunk?;
            for row in 0..chunk.batch.num_rows() {
                let cell = |array: &ArrayRef| {
                    let array = chunk.unescaped(array, &ColumnType::String).unwrap();
                    if array.is_null(row) {
                        return None;
                    }
                    Some(String::from_utf8(array.as_binary_view().value(row).to_vec()).unwrap())
                };
                rows.push(chunk.batch.columns().iter().map(cell).collect());
                lines.extend(chunk.locate(row).line);
            }
            let origin = chunk.origin.unwrap();
            bad.extend(origin.bad.iter().filter_map(|row| row.error.location().line));
        }
    }
    Ok((rows, lines, bad))
}

fn tables() -> impl Strategy<Value = Table> {
    let cell = proptest::option::weighted(0.9, "[a1é😀\u{feff}\"\"\r\n,;\t| '\\\\]{0,16}");
    let rows =
        move |width| prop::collection::vec(prop::collection::vec(cell.clone(), width), 1..12);
    (2..5usize).prop_flat_map(rows)
}

#[derive(Clone, Debug)]
struct FileStyle {
    delimiter: char,
    line_end: &'static str,
    quotes_all: bool,
    ends_last_line: bool,
    packing: u8,
}

fn file_styles() -> impl Strategy<Value = FileStyle> {
    let delimiters = prop::sample::select(&[',', ';', '\t', '|'][..]);
    let line_ends = prop::sample::select(&["\n", "\r\n", "\r"][..]);
    (delimiters, line_ends, any::<[bool; 2]>(), 0..4u8).prop_map(
        |(delimiter, line_end, [quotes_all, ends_last_line], packing)| FileStyle {
            delimiter,
            line_end,
            quotes_all,
            ends_last_line,
            packing,
        },
    )
}

impl FileStyle {
    /// The file, and the line of each row.
    fn write(&self, table: &Table) -> (Vec<u8>, Vec<u64>) {
        let field = |cell: &Option<String>| match cell {
            None => String::new(),
            // A quote in the middle of a bare field is an ordinary character.
            Some(text)
                if !self.quotes_all
                    && !text.trim().is_empty()
                    && !text.starts_with('"')
                    && !text.contains([self.delimiter, '\r', '\n']) =>
            {
                text.clone()
            }
            Some(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        };
        let join =
            |row: &[_]| row.iter().map(field).collect::<Vec<_>>().join(&self.delimiter.to_string());
        let header: Vec<_> = (0..table[0].len()).map(|column| Some(format!("h{column}"))).collect();
        let mut text = join(&header);
        let mut lines = Vec::new();
        for row in table {
            text += self.line_end;
            lines.push(text.replace("\r\n", "\n").matches(['\r', '\n']).count() as u64 + 1);
            text += &join(row);
        }
        text += if self.ends_last_line { self.line_end } else { "" };
        let bytes = match self.packing {
            0 => text.into_bytes(),
            1 => format!("\u{feff}{text}").into_bytes(),
            2 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => zstd::encode_all(text.as_bytes(), 1).unwrap(),
        };
        (bytes, lines)
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_table_in_any_dialect_is_the_same_table(
        table in tables(), style in file_styles(), size in 1..80usize,
    ) {
        let (bytes, lines) = style.write(&table);
        let quote = Some("\"".to_owned());
        let options = InputOptions { null: vec![String::new()], quote, ..InputOptions::default() };
        prop_assert_eq!(read(&bytes, &options, size).unwrap(), (table, lines, vec![]));
    }

    #[test]
    fn a_table_with_escapes_is_the_same_table(table in tables(), writer in 0..3, size in 1..80usize) {
        let field = |cell: &Option<String>| {
            let Some(text) = cell.as_ref().map(|text| text.replace('\\', "\\\\")) else {
                return "\\N".to_owned();
            };
            match writer {
                0 => text.replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r"),
                // MySQL leaves a return bare, which only at the end of a row cannot be told from CRLF.
                1 if !text.ends_with('\r') => text.replace('\t', "\\\t").replace('\n', "\\\n"),
                1 => text.replace('\t', "\\\t").replace('\n', "\\\n").replace('\r', "\\r"),
                _ => format!("\"{}\"", text.replace('"', "\\\"")),
            }
        };
        prop_assume!(table.iter().flatten().flatten().any(|cell| !cell.trim().is_empty()));
let delimiter = if writer == 2 { "," } else { "\t" };
        let line = |row: &Vec<_>| row.iter().map(field).collect::<Vec<_>>().join(delimiter) + "\n";
        let text: String = table.iter().map(line).collect();
        prop_assume!(!text.starts_with('\u{feff}'));
let options = InputOptions {
            delimiter: Some(delimiter.to_owned()),
            escape: Some(Escape::Backslash),
            no_header: true,
            ..InputOptions::default()
        };
        prop_assert_eq!(read(text.as_bytes(), &options, size).unwrap().0, table);
    }

    #[test]
    fn a_table_as_json_is_the_same_table(table in tables(), form in 0..4, size in 1..80usize) {
        let object = |row: &Vec<Option<String>>| {
            let names = (0..).map(|column| format!("h{column}"));
            let values = row.iter().map(|cell| cell.clone().into());
            serde_json::Value::Object(names.zip(values).collect())
        };
        let objects: Vec<_> = table.iter().map(object).collect();
        let text = match form {
            0 => objects.iter().map(|object| format!("{object}\r\n")).collect(),
            1 => objects.iter().map(|object| format!("{object:#}\n")).collect(),
            2 => serde_json::to_string(&objects).unwrap(),
            _ => serde_json::to_string_pretty(&objects).unwrap().replace('\n', "\r\n"),
        };
        let options = InputOptions::default();
        let (rows, lines, _) = read(text.as_bytes(), &options, size).unwrap();
        prop_assert_eq!(rows, table);
        prop_assert_eq!(lines, read(text.as_bytes(), &options, BLOCK_BYTES).unwrap().1);
    }

    #[test]
    fn damaged_text_reads_the_same_wherever_blocks_end(
        start in "a,b\n|a, b\n|a\tb\n|a\n|\\[\\{\"a\":|\\{\"a\":1\\}\n|",
        rest in "([a1,\"\"\t \r\n:{}\\[\\]é]|NaN|-1\\.5|\\},\\{\"a\":){0,30}",
        size in 1..20usize,
    ) {
        let options = InputOptions { max_errors: 1000, ..InputOptions::default() };
        prop_assert!(read(b"a,b\n1,2\n3\n", &options, size).is_ok());
        let read = |size| read(format!("{start}{rest}").as_bytes(), &options, size).ok();
        prop_assert_eq!(read(size), read(BLOCK_BYTES));
    }
}
