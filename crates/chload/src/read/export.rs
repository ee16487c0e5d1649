//! Writing the rows of a read as a file.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

#[cfg(feature = "spreadsheets")]
use super::workbook::WorkbookWriter;
use crate::base::error::{Error, Result};
use crate::convert::render::{Renderer, json_string};
use crate::options::Format;

/// A Parquet row group is ended once it takes this many bytes of memory.
const ROW_GROUP_MEMORY: usize = 128 << 20;

/// Writes batches in one of the formats that chload also reads, without changing a value.
pub(super) struct Exporter<W: Write + Send> {
    schema: SchemaRef,
    writer: FormatWriter<W>,
}

enum FormatWriter<W: Write + Send> {
    Delimited {
        out: W,
        delimiter: u8,
    },
    JsonLines(W),
    JsonArray {
        out: W,
        has_rows: bool,
    },
    Parquet(Box<ArrowWriter<W>>),
    ArrowFile(Box<FileWriter<W>>),
    ArrowStream(Box<StreamWriter<W>>),
    #[cfg(feature = "spreadsheets")]
    Workbook {
        out: W,
        workbook: Box<WorkbookWriter>,
    },
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::disk("write the output", cause)
}

impl<W: Write + Send> Exporter<W> {
    /// Starts a file. Arrow is written as an IPC file, or with `stream` as an IPC stream.
    pub fn new(mut out: W, schema: &SchemaRef, format: Format, stream: bool) -> Result<Self> {
        let adapted = schema.fields().iter().map(|field| adapt(field, format, stream));
        let schema = Arc::new(Schema::new(adapted.collect::<Vec<_>>()));
        let writer = match format {
            Format::Csv | Format::Tsv => {
                let delimiter = if format == Format::Csv { b',' } else { b'\t' };
                let mut line = Vec::new();
                for field in schema.fields() {
                    let start = line.len();
                    line.extend_from_slice(field.name().as_bytes());
                    end_field(&mut line, start, delimiter, false);
                }
                end_line(&mut line);
                out.write_all(&line).map_err(failed)?;
                FormatWriter::Delimited { out, delimiter }
            }
            #[cfg(feature = "spreadsheets")]
            Format::Xlsx => {
                FormatWriter::Workbook { out, workbook: Box::new(WorkbookWriter::new(&schema)?) }
            }
            #[cfg(not(feature = "spreadsheets"))]
            Format::Xlsx => {
                return Err(Error::config("xlsx needs the Cargo feature `spreadsheets`"));
            }
            Format::Jsonl => FormatWriter::JsonLines(out),
            Format::Json => FormatWriter::JsonArray { out, has_rows: false },
            Format::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(parquet::basic::Compression::SNAPPY)
                    .build();
                FormatWriter::Parquet(Box::new(
                    ArrowWriter::try_new(out, schema.clone(), Some(properties)).map_err(failed)?,
                ))
            }
            Format::Arrow if stream => FormatWriter::ArrowStream(Box::new(
                StreamWriter::try_new(out, &schema).map_err(failed)?,
            )),
            Format::Arrow => FormatWriter::ArrowFile(Box::new(
                FileWriter::try_new(out, &schema).map_err(failed)?,
            )),
        };
        Ok(Self { schema, writer })
    }

    /// Adds the rows of `batch`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let exact = arrow_cast::CastOptions { safe: false, ..Default::default() };
        let cast = |(field, array): (&FieldRef, &ArrayRef)| {
            arrow_cast::cast_with_options(array, field.data_type(), &exact)
        };
        let columns =
            self.schema.fields().iter().zip(batch.columns()).map(cast).collect::<Result<_, _>>();
        let batch = columns
            .and_then(|columns| RecordBatch::try_new(self.schema.clone(), columns))
            .map_err(failed)?;
        match &mut self.writer {
            FormatWriter::Delimited { out, delimiter } => {
                out.write_all(&delimited(&batch, *delimiter)?).map_err(failed)
            }
            FormatWriter::JsonLines(out) => out.write_all(&json_lines(&batch)?).map_err(failed),
            FormatWriter::JsonArray { out, has_rows } => {
                out.write_all(&json_array_items(&batch, has_rows)?).map_err(failed)
            }
            FormatWriter::Parquet(writer) => {
                writer.write(&batch).map_err(failed)?;
                if writer.memory_size() > ROW_GROUP_MEMORY {
                    writer.flush().map_err(failed)?;
                }
                Ok(())
            }
            FormatWriter::ArrowFile(writer) => writer.write(&batch).map_err(failed),
            FormatWriter::ArrowStream(writer) => writer.write(&batch).map_err(failed),
            #[cfg(feature = "spreadsheets")]
            FormatWriter::Workbook { workbook, .. } => workbook.write(&batch, &renderers(&batch)?),
        }
    }

    /// Ends the file, and gives the writer back.
    pub fn finish(self) -> Result<W> {
        let mut out = match self.writer {
            FormatWriter::Delimited { out, .. } | FormatWriter::JsonLines(out) => out,
            FormatWriter::JsonArray { mut out, has_rows } => {
                out.write_all(if has_rows { b"\n]\n" } else { b"[]\n" }).map_err(failed)?;
                out
            }
            FormatWriter::Parquet(writer) => writer.into_inner().map_err(failed)?,
            FormatWriter::ArrowFile(writer) => writer.into_inner().map_err(failed)?,
            FormatWriter::ArrowStream(writer) => writer.into_inner().map_err(failed)?,
            #[cfg(feature = "spreadsheets")]
            FormatWriter::Workbook { mut out, workbook } => {
                workbook.finish(&mut out)?;
                out
            }
        };
        out.flush().map_err(failed)?;
        Ok(out)
    }
}

/// `field` in a type that the format holds.
fn adapt(field: &FieldRef, format: Format, stream: bool) -> FieldRef {
    let inner = |field| adapt(field, format, stream);
    let ty = match (field.data_type(), format) {
        // Parquet has no seconds, and other readers would see bare integers.
        (DataType::Timestamp(TimeUnit::Second, zone), Format::Parquet) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        (DataType::Time32(TimeUnit::Second), Format::Parquet) => {
            DataType::Time32(TimeUnit::Millisecond)
        }
        // An IPC file has one dictionary for all its batches.
        (DataType::Dictionary(_, values), Format::Arrow) if !stream => values.as_ref().clone(),
        (DataType::List(item), _) => DataType::List(inner(item)),
        (DataType::Map(entries, sorted), _) => DataType::Map(inner(entries), *sorted),
        (DataType::Struct(members), _) => DataType::Struct(members.iter().map(inner).collect()),
        (other, _) => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(ty))
}

fn renderers(batch: &RecordBatch) -> Result<Vec<Renderer>> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let renderer = |(field, array): (&FieldRef, _)| {
        Renderer::new(field, array)
            .map_err(|cause| Error::data(cause.to_string()).in_column(field.name()))
    };
    columns.map(renderer).collect()
}

/// The values of `batch` as text for a person, row by row; `None` is null. Bytes that are not text,
/// and control characters, are escaped.
pub fn cells(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
    let columns = renderers(batch)?;
    let row_cells = |row| columns.iter().map(|column| cell(column, row)).collect();
    Ok((0..batch.num_rows()).map(row_cells).collect())
}

fn cell(column: &Renderer, row: usize) -> Option<String> {
    if column.is_null(row) {
        return None;
    }
    let mut bytes = Vec::new();
    column.text(row, &mut bytes);
    let text = String::from_utf8(bytes)
        .unwrap_or_else(|invalid| invalid.as_bytes().escape_ascii().to_string());
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_debug());
        } else {
            shown.push(character);
        }
    }
    Some(shown)
}

fn delimited(batch: &RecordBatch, delimiter: u8) -> Result<Vec<u8>> {
    let columns = renderers(batch)?;
    let mut text = Vec::new();
    for row in 0..batch.num_rows() {
        for column in &columns {
            let start = text.len();
            column.text(row, &mut text);
            end_field(&mut text, start, delimiter, column.is_null(row));
        }
        end_line(&mut text);
    }
    Ok(text)
}

/// Quotes the field that begins at `start` if it needs that, and adds the delimiter. The empty
/// string and `\N` are quoted, which tells them from null.
fn end_field(text: &mut Vec<u8>, start: usize, delimiter: u8, is_null: bool) {
    let is_special = |byte: &u8| matches!(byte, b'"' | b'\n' | b'\r') || *byte == delimiter;
    let looks_like_null = matches!(&text[start..], b"" | b"\\N");
    if text[start..].iter().any(is_special) || (looks_like_null && !is_null) {
        let field = text.split_off(start);
        text.push(b'"');
        for byte in field {
            if byte == b'"' {
                text.push(b'"');
            }
            text.push(byte);
        }
        text.push(b'"');
    }
    text.push(delimiter);
}

/// Replaces the delimiter after the last field with a line break.
fn end_line(text: &mut Vec<u8>) {
    text.pop();
    text.push(b'\n');
}

fn json_lines(batch: &RecordBatch) -> Result<Vec<u8>> {
    let columns = renderers(batch)?;
    let mut text = Vec::new();
    for row in 0..batch.num_rows() {
        json_object(batch.schema_ref(), &columns, row, &mut text);
        text.push(b'\n');
    }
    Ok(text)
}

/// The rows as items of a JSON array. The first row of the file also opens the array.
fn json_array_items(batch: &RecordBatch, has_rows: &mut bool) -> Result<Vec<u8>> {
    let columns = renderers(batch)?;
    let mut text = Vec::new();
    for row in 0..batch.num_rows() {
        text.extend_from_slice(if *has_rows { b",\n" } else { b"[\n" });
        *has_rows = true;
        json_object(batch.schema_ref(), &columns, row, &mut text);
    }
    Ok(text)
}

fn json_object(schema: &Schema, columns: &[Renderer], row: usize, text: &mut Vec<u8>) {
    for (index, (field, column)) in schema.fields().iter().zip(columns).enumerate() {
        text.push(if index == 0 { b'{' } else { b',' });
        json_string(field.name(), text);
        text.push(b':');
        column.json(row, text);
    }
    text.push(b'}');
}
