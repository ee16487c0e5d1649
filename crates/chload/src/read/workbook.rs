//! Writing the rows of a read as an xlsx spreadsheet. No cell is ever a formula.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use rust_xlsxwriter::{ExcelDateTime, Format as CellFormat, Workbook, Worksheet, XlsxError};

use crate::base::error::{Error, Location, Result};
use crate::base::thread::catch_panic;
use crate::convert::render::Renderer;

/// The digits of a number that spreadsheets keep.
const KEPT_DIGITS: usize = 15;

pub(super) struct WorkbookWriter {
    workbook: Workbook,
    sheet: Worksheet,
    date: CellFormat,
    /// The rows of the sheet so far, with its header.
    rows: u32,
}

impl WorkbookWriter {
    pub fn new(schema: &Schema) -> Result<Self> {
        let mut workbook = Workbook::new();
        workbook.set_tempdir(std::env::temp_dir()).map_err(Error::temporary)?;
        let mut sheet = workbook.new_worksheet_with_constant_memory().map_err(Error::temporary)?;
        for (column, field) in (0..=u16::MAX).zip(schema.fields()) {
            sheet.write_string(0, column, field.name()).map_err(unfit)?;
        }
        let date = CellFormat::new().set_num_format("yyyy-mm-dd");
        Ok(Self { workbook, sheet, date, rows: 1 })
    }

    /// Adds the rows of `batch`, which has these `columns`.
    pub fn write(&mut self, batch: &RecordBatch, columns: &[Renderer]) -> Result<()> {
        on_temporary_file(|| self.write_rows(batch, columns))
    }

    fn write_rows(&mut self, batch: &RecordBatch, columns: &[Renderer]) -> Result<()> {
        let mut text = Vec::new();
        for row in 0..batch.num_rows() {
            for ((position, column), field) in
                (0..=u16::MAX).zip(columns).zip(batch.schema_ref().fields())
            {
                if column.is_null(row) {
                    continue;
                }
                text.clear();
                column.text(row, &mut text);
                let written = match str::from_utf8(&text) {
                    Ok(text) => self.write_cell(position, field.data_type(), text).map_err(unfit),
                    Err(_) => Err(unfit("the value is not text")),
                };
                let location = Location { row: Some(self.rows.into()), ..Location::default() };
                written.map_err(|error| error.at(location).in_column(field.name()))?;
            }
            self.rows += 1;
        }
        Ok(())
    }

    /// A value that a spreadsheet would change as a number or a date is written as text.
    fn write_cell(&mut self, column: u16, ty: &DataType, text: &str) -> Result<(), XlsxError> {
        let is_exact = ty.is_floating()
            || (ty.is_numeric() && text.bytes().filter(u8::is_ascii_digit).count() <= KEPT_DIGITS);
        if is_exact
            && let Ok(number) = text.parse::<f64>()
            && number.is_finite()
        {
            self.sheet.write_number(self.rows, column, number)?;
        } else if ty == &DataType::Boolean {
            self.sheet.write_boolean(self.rows, column, text == "true")?;
        } else if ty == &DataType::Date32
            && text >= "1900-03-01"
            && let Ok(day) = ExcelDateTime::parse_from_str(text)
        {
            self.sheet.write_datetime_with_format(self.rows, column, day, &self.date)?;
        } else {
            self.sheet.write_string(self.rows, column, text)?;
        }
        Ok(())
    }

    pub fn finish(mut self, out: impl Write + Send) -> Result<()> {
        self.workbook.push_worksheet(self.sheet);
        on_temporary_file(|| {
            self.workbook
                .save_to_writer(out)
                .map_err(|cause| Error::disk("write the output", cause))
        })
    }
}

fn unfit(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("a spreadsheet cannot hold this: {cause}"))
        .with_hint("write CSV or Parquet")
}

/// The library keeps rows in a temporary file, and panics if that cannot be written.
fn on_temporary_file(write: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_panic(write).map_err(Error::temporary)?
}
