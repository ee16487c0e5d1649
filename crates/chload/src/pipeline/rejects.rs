//! The bad rows of a text input: left out and written down, as far as the caller allows.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::tally::Tally;
use crate::base::error::{Error, Result, counted};
use crate::base::thread::lock;
use crate::input::{BadRow, over_limit};
use crate::options::InputOptions;

/// The rejects files of loads that run together, such as the tables of a job. Each file is emptied
/// by the first load that opens it, so it holds the rows of all of them and of no earlier run.
#[derive(Clone, Debug, Default)]
pub(crate) struct RejectsFiles {
    emptied: Arc<Mutex<HashSet<PathBuf>>>,
}

impl RejectsFiles {
    fn open(&self, path: &Path) -> io::Result<File> {
        let mut emptied = lock(&self.emptied);
        let file = File::options().append(true).create(true).open(path)?;
        // A pipe or a terminal has nothing to empty.
        if file.metadata()?.is_file() && emptied.insert(path.canonicalize()?) {
            File::create(path)?;
        }
        Ok(file)
    }
}

#[derive(Default)]
pub(super) struct Rejects {
    limit: u64,
    file: Option<(PathBuf, File)>,
    count: u64,
    /// The earliest, with the number of its task.
    first: Option<(u64, Error)>,
    pub blank_rows: u64,
    pub repeated_headers: u64,
    pub doubts: BTreeSet<&'static str>,
}

/// A line of the file.
#[derive(serde::Serialize)]
struct RejectedRow<'a> {
    file: Option<&'a str>,
    line: Option<u64>,
    column: Option<&'a str>,
    reason: &'a str,
    row: &'a str,
}

impl Rejects {
    /// Opens the file that `options` name among `files`, if there are both.
    pub fn new(options: Option<&InputOptions>, files: Option<&RejectsFiles>) -> Result<Self> {
        let mut rejects = Self::default();
        let Some(options) = options else {
            return Ok(rejects);
        };
        rejects.limit = options.max_errors;
        if let (Some(path), Some(files)) = (&options.rejects, files) {
            let file = files.open(path).map_err(|cause| unwritable(path, cause))?;
            rejects.file = Some((path.clone(), file));
        }
        Ok(rejects)
    }

    /// How many more rows may be left out.
    pub fn room(&self) -> u64 {
        self.limit - self.count
    }

    pub fn add(&mut self, task: u64, row: BadRow) -> Result<()> {
        if self.room() == 0 {
            return Err(over_limit(row.error, self.limit));
        }
        self.count += 1;
        if let Some((path, file)) = &mut self.file {
            write_line(file, &row).map_err(|cause| unwritable(path, cause))?;
        }
        if self.first.as_ref().is_none_or(|(first, _)| task < *first) {
            self.first = Some((task, row.error));
        }
        Ok(())
    }

    /// Adds the count of bad rows to `tally`, and the warnings about them.
    pub fn report(&self, tally: &mut Tally) {
        tally.rejected = self.count;
        if let Some((_, first)) = &self.first {
            let mut warning = format!("{} left out", counted(self.count, "bad row"));
            if let Some((path, _)) = &self.file {
                warning += &format!(" and written to {}", path.display());
            }
            warning += &format!("; the first is {}: {}", first.location(), first.message());
            tally.warnings.push(warning);
        }
        tally.warnings.extend(self.doubts.iter().map(|doubt| (*doubt).to_owned()));
        if self.blank_rows > 0 {
            let rows = counted(self.blank_rows, "row");
            let warning = format!("skipped {rows} of only empty cells; --null '' keeps such rows");
            tally.warnings.push(warning);
        }
        if self.repeated_headers > 0 {
            let rows = counted(self.repeated_headers, "row");
            tally.warnings.push(format!("the header is repeated in {rows}, loaded as data"));
        }
    }
}

/// A line goes in one write, since the tables of a watch may share the file at the same time.
fn write_line(file: &mut File, row: &BadRow) -> io::Result<()> {
    let location = row.error.location();
    let mut line = serde_json::to_vec(&RejectedRow {
        file: location.file.as_deref(),
        line: location.line,
        column: location.column.as_deref(),
        reason: row.error.message(),
        row: &row.text,
    })?;
    line.push(b'\n');
    file.write_all(&line)
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::disk(format_args!("write the rejected rows to {}", path.display()), cause)
}
