//! Opening a spreadsheet, unless the library that reads it would outgrow the memory.

use std::io::{self, BufReader, Write};

use calamine::{Data, Ods, Reader, Sheets, Xls, XlsError, XlsOptions, Xlsb, Xlsx};
use quick_xml::events::{BytesStart, Event};

use crate::base::error::{Error, Result};
use crate::input::file::{FileCursor, Handle};
use crate::input::format::archive::Archive;

/// The longest text between two tags of a sheet. Excel allows a cell 32,767 characters.
const MAX_TEXT: usize = 1 << 20;

pub(super) struct Workbook {
    pub sheets: Sheets<BufReader<FileCursor>>,
    /// Whether its writer left the formulas to the program that opens it. XlsxWriter stores 0 for each.
    pub is_uncalculated: bool,
}

impl Workbook {
    /// Its cells may take `room` bytes, and what is read whole a quarter of that. Only xlsx and xlsb give
    /// their cells one by one.
    pub fn open(handle: &Handle, archive: Option<Archive>, room: usize) -> Result<Self> {
        let bytes = BufReader::new(handle.reader(0));
        let Some(mut archive) = archive else {
            require_room(handle.length().map_err(damaged)?, room / 4)?;
            let mut options = XlsOptions::default();
            options.max_cells = room / size_of::<Data>();
            return match Xls::new_with_options(bytes, options) {
                Ok(xls) => Ok(Self { sheets: Sheets::Xls(xls), is_uncalculated: false }),
                Err(XlsError::CellLimitExceeded { .. }) => Err(too_large(room)),
                Err(cause) => Err(damaged(cause)),
            };
        };
        require_room(check_members(&mut archive)?, room / 4)?;

        let mut is_uncalculated = false;
        let sheets = if let Some(workbook) = member(&mut archive, "xl/workbook.xml")? {
            is_uncalculated = memchr::memmem::find(&workbook, br#"fullCalcOnLoad="1""#).is_some();
            Sheets::Xlsx(Xlsx::new(bytes).map_err(damaged)?)
        } else if let Some(content) = member(&mut archive, "content.xml")? {
            require_room(expanded_size(&content).map_err(damaged)?, room)?;
            Sheets::Ods(Ods::new(bytes).map_err(damaged)?)
        } else {
            Sheets::Xlsb(Xlsb::new(bytes).map_err(damaged)?)
        };
        Ok(Self { sheets, is_uncalculated })
    }
}

fn member(archive: &mut Archive, wanted: &str) -> Result<Option<Vec<u8>>> {
    let Some(position) = archive.names().iter().position(|name| name == wanted) else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    archive.copy(position, &mut bytes)?;
    Ok(Some(bytes))
}

/// Checks each member against its stated size, and gives the size of those that are read whole.
fn check_members(archive: &mut Archive) -> Result<u64> {
    let mut whole = 0;
    for (position, name) in archive.names().to_vec().iter().enumerate() {
        let mut text = LongestText::default();
        let size = archive.copy(position, &mut text)?;
        let is_sheet = name.starts_with("xl/worksheets/");
        if is_sheet && name.ends_with(".xml") && text.longest > MAX_TEXT {
            return Err(Error::input("a cell is longer than the limit of 1 MiB")
                .with_hint("save the sheet as CSV"));
        }
        if !is_sheet && !name.starts_with("xl/media/") && !name.starts_with("Pictures/") {
            whole += size;
        }
    }
    Ok(whole)
}

/// Measures the longest stretch of XML in which no tag starts, to within one write.
#[derive(Default)]
struct LongestText {
    current: usize,
    longest: usize,
}

impl Write for LongestText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.current = if bytes.contains(&b'<') { 0 } else { self.current + bytes.len() };
        self.longest = self.longest.max(self.current);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// About how many bytes the cells in the `content` of an ods file take, once rows and cells are repeated
/// as it says, and the gaps between them are filled.
fn expanded_size(content: &[u8]) -> Result<u64, quick_xml::Error> {
    let mut xml = quick_xml::Reader::from_reader(content);
    xml.config_mut().expand_empty_elements = true;
    let mut size = 0.0;
    let mut sheet = Extent::default();
    loop {
        let start = xml.buffer_position();
        match xml.read_event()? {
            Event::Eof => return Ok(size as u64),
            Event::End(tag) if tag.name().as_ref() == "table:table" => {
                size += sheet.filled_rows * sheet.filled_columns * size_of::<Data>() as f64;
                sheet = Extent::default();
            }
            Event::Start(tag) if tag.name().as_ref() == "table:table-row" => {
                sheet.row_repeats = repeats(&tag, "table:number-rows-repeated")?;
                sheet.rows += sheet.row_repeats;
                sheet.columns = 0.0;
            }
            Event::Start(tag) if tag.name().as_ref().ends_with("table-cell") => {
                let cell_repeats = repeats(&tag, "table:number-columns-repeated")?;
                sheet.columns += cell_repeats;
                xml.read_to_end(tag.name())?;
                if tag.try_get_attribute("office:value-type")?.is_some() {
                    sheet.filled_rows = sheet.rows;
                    sheet.filled_columns = sheet.filled_columns.max(sheet.columns);
                    size +=
                        (xml.buffer_position() - start) as f64 * cell_repeats * sheet.row_repeats;
                }
            }
            _ => {}
        }
    }
}

/// How far a sheet has been read, and how far it has values. Floats take any count without overflow.
#[derive(Default)]
struct Extent {
    rows: f64,
    columns: f64,
    row_repeats: f64,
    filled_rows: f64,
    filled_columns: f64,
}

fn repeats(tag: &BytesStart<'_>, attribute: &str) -> Result<f64, quick_xml::Error> {
    let stated =
        tag.try_get_attribute(attribute)?.and_then(|stated| stated.value.parse::<u64>().ok());
    Ok(stated.unwrap_or(1) as f64)
}

fn require_room(bytes: u64, room: usize) -> Result<()> {
    if bytes > room as u64 { Err(too_large(room)) } else { Ok(()) }
}

fn too_large(room: usize) -> Error {
    Error::over_budget("the spreadsheet", room)
        .with_hint("raise --memory, or save the sheet as CSV")
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("not a whole, valid spreadsheet: {cause}"))
        .with_hint("check that it was copied to its end, and that it has no password")
}
