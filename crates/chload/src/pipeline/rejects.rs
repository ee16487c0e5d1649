//! The bad rows of a text input: left out and written down, as far as the caller allows.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use super::Tally;
use crate::base::error::{Error, Result, counted};
use crate::input::{BadRow, over_limit};
use crate::options::InputOptions;

#[derive(Default)]
pub(super) struct Rejects {
    limit: u64,
    file: Option<(PathBuf, BufWriter<File>)>,
    count: u64,
    /// The earliest, with the number of its task.
    first: Option<(u64, Error)>,
    pub blank: u64,
    pub headers: u64,
}

#[derive(serde::Serialize)]
struct Entry<'a> {
    file: Option<&'a str>,
    line: Option<u64>,
    column: Option<&'a str>,
    reason: &'a str,
    row: &'a str,
}

impl Rejects {
    /// The file is emptied at once, so that it never holds the rows of an earlier load. A dry run
    /// writes none.
    pub fn new(options: Option<&InputOptions>, is_dry: bool) -> Result<Self> {
        let create = |path: &PathBuf| match File::create(path) {
            Ok(file) => Ok((path.clone(), BufWriter::new(file))),
            Err(cause) => Err(unwritable(path, cause)),
        };
        let path = options.and_then(|options| options.rejects.as_ref()).filter(|_| !is_dry);
        let limit = options.map_or(0, |options| options.max_errors);
        Ok(Self { limit, file: path.map(create).transpose()?, ..Self::default() })
    }

    /// How many more rows may be left out.
    pub fn room(&self) -> u64 {
        self.limit - self.count
    }

    pub fn add(&mut self, task: u64, BadRow { error, text }: BadRow) -> Result<()> {
        if self.room() == 0 {
            return Err(over_limit(error, self.limit));
        }
        self.count += 1;
        if let Some((path, file)) = &mut self.file {
            let place = error.location();
            let entry = Entry {
                file: place.file.as_deref(),
                line: place.line,
                column: place.column.as_deref(),
                reason: error.message(),
                row: &text,
            };
            let written = serde_json::to_writer(&mut *file, &entry).map_err(std::io::Error::from);
            written.and_then(|()| writeln!(file)).map_err(|cause| unwritable(path, cause))?;
        }
        if self.first.as_ref().is_none_or(|(first, _)| task < *first) {
            self.first = Some((task, error));
        }
        Ok(())
    }

    pub fn finish(&mut self, tally: &mut Tally) -> Result<()> {
        let mut kept = String::new();
        if let Some((path, file)) = &mut self.file {
            file.flush().map_err(|cause| unwritable(path, cause))?;
            kept = format!(" and written to {}", path.display());
        }
        tally.rejected = self.count;
        if let Some((_, first)) = &self.first {
            let (rows, place, why) =
                (counted(self.count, "bad row"), first.location(), first.message());
            tally.warnings.push(format!("{rows} left out{kept}; the first is {place}: {why}"));
        }
        if self.blank > 0 {
            let rows = counted(self.blank, "row");
            tally
                .warnings
                .push(format!("skipped {rows} of only empty cells; --null '' keeps such rows"));
        }
        if self.headers > 0 {
            let rows = counted(self.headers, "row");
            tally.warnings.push(format!("the header is repeated in {rows}, loaded as data"));
        }
        Ok(())
    }
}

fn unwritable(path: &std::path::Path, cause: std::io::Error) -> Error {
    Error::disk(format_args!("write the rejected rows to {}", path.display()), cause)
}
