//! Files that hold tables in another form: ZIP archives and spreadsheets.

use super::text_files::Sheet;
use crate::base::error::{Error, Result};
use crate::input::file::InputFile;
use crate::input::workers::Workers;
use crate::options::InputOptions;

#[cfg_attr(
    not(feature = "spreadsheets"),
    allow(dead_code, reason = "the features make its variants")
)]
pub(in crate::input) enum Contents {
    /// The members of an archive, or the one file that is none.
    Files(Vec<InputFile>),
    Sheet(Sheet),
}

#[cfg_attr(
    not(feature = "spreadsheets"),
    allow(unused_variables, reason = "only a sheet needs them")
)]
pub(in crate::input) fn contents(
    file: InputFile,
    options: &InputOptions,
    workers: &Workers,
) -> Result<Contents> {
    let handle = file.open()?;
    let head = handle.bytes(0, 4).map_err(|cause| file.unreadable(cause))?;
    #[cfg(feature = "spreadsheets")]
    let sheet = |archive| {
        super::spreadsheet::read(&file, archive, options.sheet.as_deref(), workers)
            .map(Contents::Sheet)
    };
    let without =
        |feature| Err(Error::config(format!("such a file needs the Cargo feature `{feature}`")));
    match head[..] {
        #[cfg(feature = "archives")]
        [b'P', b'K', 3, 4] | [b'P', b'K', 5, 6] => {
            let archive = super::archive::Archive::open(&handle)?;
            if !archive.is_spreadsheet() {
                refuse_sheet_option(options)?;
                return archive.unpack(&file.name).map(Contents::Files);
            }
            #[cfg(feature = "spreadsheets")]
            return sheet(Some(archive));
            #[cfg(not(feature = "spreadsheets"))]
            without("spreadsheets")
        }
        #[cfg(feature = "spreadsheets")]
        [0xd0, 0xcf, 0x11, 0xe0] => sheet(None),
        [b'P', b'K', ..10, _] if !cfg!(feature = "archives") => without("archives"),
        [0xd0, 0xcf, 0x11, _] if !cfg!(feature = "spreadsheets") => without("spreadsheets"),
        _ => {
            refuse_sheet_option(options)?;
            Ok(Contents::Files(vec![file]))
        }
    }
}

fn refuse_sheet_option(options: &InputOptions) -> Result<()> {
    if options.sheet.is_some() {
        return Err(Error::config("--sheet is given, but the file is no spreadsheet"));
    }
    Ok(())
}
