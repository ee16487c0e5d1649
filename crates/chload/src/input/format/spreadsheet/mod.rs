//! One sheet of an xlsx, xlsb, xls or ods file, written out as CSV. Its types then follow the same rules
//! as those of any text.

mod cells;
mod workbook;

use std::io::{BufWriter, Seek, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;

use calamine::{Data, Reader, SheetType, SheetVisible, Sheets};

use self::cells::cell_text;
use self::workbook::{Workbook, damaged};
use super::archive::Archive;
use super::text_files::Sheet;
use crate::base::error::{Error, Result, brief};
use crate::base::thread::catch_decoder_panic;
use crate::input::columns::MAX_COLUMNS;
use crate::input::file::{InputFile, temporary_file};
use crate::input::workers::Workers;

/// The row and the column of a cell, from 0.
type CellPosition = (u32, u32);

/// The sheet that is `wanted`, or else the only one with cells. `archive` is the file, unless that is xls.
pub(in crate::input) fn read(
    file: &InputFile,
    archive: Option<Archive>,
    wanted: Option<&str>,
    workers: &Workers,
) -> Result<Sheet> {
    let handle = file.open()?;
    catch_decoder_panic(|| {
        let mut workbook = Workbook::open(&handle, archive, workers.largest_piece())?;
        let name = choose_sheet(&mut workbook, wanted)?;
        write_csv(&mut workbook, name, file, workers)
    })?
}

fn choose_sheet(workbook: &mut Workbook, wanted: Option<&str>) -> Result<String> {
    let mut sheets = workbook.sheets.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let names = brief(sheets.iter().map(|sheet| format!("`{}`", sheet.name)));
    if let Some(wanted) = wanted {
        let by_position = || sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        let found = sheets.iter().find(|sheet| sheet.name == wanted).or_else(by_position);
        let unknown =
            || Error::config(format!("--sheet names `{wanted}`, but the sheets are {names}"));
        return found.map(|sheet| sheet.name.clone()).ok_or_else(unknown);
    }

    let mut filled = Vec::new();
    for sheet in sheets.into_iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let mut has_cells = false;
        visit_cells(workbook, &sheet.name, &mut |_, _| {
            has_cells = true;
            Ok(false)
        })?;
        if has_cells {
            filled.push(sheet.name);
        }
    }
    match &filled[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::input("no visible sheet has a cell")),
        _ => Err(Error::input(format!("the spreadsheet has several sheets: {names}"))
            .with_hint("--sheet names the one to load")),
    }
}

/// Calls `visit` with each cell of `sheet` that is not empty, row by row, for as long as it returns true.
fn visit_cells(
    workbook: &mut Workbook,
    sheet: &str,
    visit: &mut dyn FnMut(CellPosition, &Data) -> Result<bool>,
) -> Result<()> {
    let mut goes_on = |position, value: &Data| {
        if value == &Data::Empty { Ok(true) } else { visit(position, value) }
    };
    match &mut workbook.sheets {
        Sheets::Xlsx(xlsx) => {
            let mut cells = xlsx.worksheet_cells_reader(sheet).map_err(damaged)?;
            while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
                let value = Data::from(cell.value);
                let is_placeholder = workbook.is_uncalculated && value == Data::Float(0.0);
                if cell.formula.is_some() && (value == Data::Empty || is_placeholder) {
                    return Err(bad_cell(cell.pos, sheet, "a formula without a result")
                        .with_hint("open the file in a spreadsheet program, and save it"));
                }
                if !goes_on(cell.pos, &value)? {
                    break;
                }
            }
        }
        Sheets::Xlsb(xlsb) => {
            let mut cells = xlsb.worksheet_cells_reader(sheet).map_err(damaged)?;
            while let Some(cell) = cells.next_cell().map_err(damaged)? {
                if !goes_on(cell.get_position(), &cell.get_value().clone().into())? {
                    break;
                }
            }
        }
        other => {
            let range = other.worksheet_range(sheet).map_err(damaged)?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, value) in range.used_cells() {
                if !goes_on((top + row as u32, left + column as u32), value)? {
                    break;
                }
            }
        }
    }
    Ok(())
}

/// The columns from the first that has a cell to the last.
fn used_columns(workbook: &mut Workbook, sheet: &str) -> Result<RangeInclusive<u32>> {
    let mut first = u32::MAX;
    let mut last = 0;
    visit_cells(workbook, sheet, &mut |(_, column), _| {
        first = first.min(column);
        last = last.max(column);
        Ok(true)
    })?;
    match last.checked_sub(first) {
        None => Err(Error::input(format!("the sheet `{sheet}` is empty"))),
        Some(span) if span as usize >= MAX_COLUMNS => Err(Error::input(format!(
            "the sheet `{sheet}` has more than the limit of {MAX_COLUMNS} columns"
        ))),
        Some(_) => Ok(first..=last),
    }
}

/// Each row of the sheet becomes the line of the same number, as long as no cell holds a line break.
fn write_csv(
    workbook: &mut Workbook,
    name: String,
    file: &InputFile,
    workers: &Workers,
) -> Result<Sheet> {
    /// Twice the rows that a sheet may have.
    const MAX_ROWS: u32 = 1 << 21;
    let (first, last) = used_columns(workbook, &name)?.into_inner();
    let commas = |count: u32| ",".repeat(count as usize);
    let copy = Arc::new(temporary_file()?);
    let mut out = BufWriter::new(&*copy);
    let mut has_fractions = false;
    let mut previous: Option<CellPosition> = None;
    visit_cells(workbook, &name, &mut |position @ (row, column), value| {
        if workers.monitor.is_cancelled() {
            return Err(Error::cancelled());
        }
        let gap = match previous.replace(position) {
            before if before >= Some(position) || row >= MAX_ROWS => {
                return Err(damaged("its cells are out of order"));
            }
            Some((same, before)) if same == row => commas(column - before),
            Some((above, before)) => {
                commas(last - before)
                    + &"\n".repeat((row - above) as usize)
                    + &commas(column - first)
            }
            None => "\n".repeat(row as usize) + &commas(column - first),
        };
        has_fractions |= matches!(value, Data::Float(number) if number.fract() != 0.0);
        let text = cell_text(value)
            .map_err(|what| bad_cell(position, &name, &what).with_hint("mend or clear the cell"))?;
        write!(out, "{gap}{text}").map_err(Error::temporary)?;
        Ok(true)
    })?;
    writeln!(out, "{}", commas(last - previous.map_or(last, |(_, column)| column)))
        .map_err(Error::temporary)?;
    let length = out.stream_position().map_err(Error::temporary)?;
    drop(out);
    Ok(Sheet { name, text: InputFile::temporary(&file.name, copy, 0..length), has_fractions })
}

fn bad_cell((row, column): CellPosition, sheet: &str, what: &str) -> Error {
    let letters = rust_xlsxwriter::utility::column_number_to_name(column as u16);
    Error::input(format!(
        "the cell {letters}{} of the sheet `{sheet}` holds {what}",
        u64::from(row) + 1
    ))
}
