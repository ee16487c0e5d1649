//! Finding the files that paths, globs, folders and URLs stand for.
//!
//! No other code knows about wildcards, or markers such as `_SUCCESS`. A folder
//! that cannot be listed is an error, since a replace would otherwise drop its rows. The entry
//! point is [`locate`].

mod disk;
mod names;
mod objects;
mod tables;
mod web;

use std::path::{Path, PathBuf};

#[cfg(feature = "archives")]
pub(super) use self::names::is_marker;
#[cfg(feature = "archives")]
pub(super) use self::tables::refuse_archived_tables;
use super::bucket::{Address, Stores, is_bucket_url};
use super::dataset::Dataset;
use super::delta::{DeltaTable, Heads, Lookup, Revision};
use super::file::InputFile;
use super::folders::Pruning;
use crate::base::error::{Error, Result};

/// The Delta table or the files that `pattern` stands for now, in the order of their names. There may
/// be none.
///
/// `base` is the folder of a job, and is empty outside one. The job's patterns have been joined
/// onto it, but nothing in its own name is a wildcard.
pub(crate) fn locate(
    base: &Path,
    pattern: &Path,
    stores: &Stores,
    heads: &mut Heads,
) -> Result<Dataset> {
    locate_pruned(base, pattern, stores, heads, None)
}

/// The same, but the folders that `pruning` skips need not be listed.
fn locate_pruned(
    base: &Path,
    pattern: &Path,
    stores: &Stores,
    heads: &mut Heads,
    pruning: Option<&Pruning>,
) -> Result<Dataset> {
    // A name on disk that only looks like a revision is taken as it is.
    let (table, revision) = match Revision::split(pattern) {
        Some(named) if !pattern.exists() => named,
        _ => (pattern, Revision::HEAD),
    };
    if !table.to_string_lossy().contains(['*', '?']) || table.exists() {
        match DeltaTable::find(base, table, revision, stores, heads)? {
            Lookup::Found(table) => return Dataset::of_table(table),
            Lookup::NoSuchCommit => return Ok(Dataset::default()),
            Lookup::NoTable => {}
        }
    }
    let files = match pattern.to_str().and_then(Address::parse) {
        Some(address) => objects::find(&address, stores, pruning)?,
        None if web::is_url(pattern) => vec![web::download(&pattern.to_string_lossy())?],
        None => disk::find(base, pattern, pruning)?,
    };
    Ok(Dataset::new(base, files))
}

/// The input of a write: the files of all `patterns`, in order, each once. `-` is standard input,
/// and every other pattern must stand for at least one file.
pub(super) fn locate_all(
    patterns: &[PathBuf],
    stores: &Stores,
    pruning: Option<&Pruning>,
) -> Result<Dataset> {
    if patterns.is_empty() {
        return Err(Error::config("no input is named"));
    }
    let base = Path::new("");
    let heads = &mut Heads::default();
    let mut fragments = Vec::new();
    for pattern in patterns {
        let found = if pattern == Path::new("-") {
            Dataset::new(base, vec![InputFile::pipe("standard input", std::io::stdin())?])
        } else {
            match locate_pruned(base, pattern, stores, heads, pruning)? {
                // Only its whole listing tells whether a pattern stands for no file at all.
                pruned if pruned.is_empty() && pruning.is_some() => {
                    locate(base, pattern, stores, heads)?
                }
                found => found,
            }
        };
        if found.is_empty() {
            return Err(absent(pattern));
        }
        fragments.extend(found.fragments);
    }
    Ok(Dataset { fragments }.without_aliases())
}

/// The error for a `pattern` that stands for nothing.
pub(crate) fn absent(pattern: &Path) -> Error {
    let why = if pattern.is_dir() {
        "the folder holds no files"
    } else if Revision::split(pattern).is_some() {
        "no such file, and no such commit of a Delta table"
    } else {
        "no such file"
    };
    Error::input(why).in_file(&pattern.to_string_lossy())
}

/// The folder that `pattern` names above its files and wildcards, if that folder does not exist.
/// A bucket has no folders that could be missing.
pub(crate) fn missing_folder<'a>(base: &Path, pattern: &'a Path) -> Option<&'a Path> {
    if is_url(pattern) {
        return None;
    }
    let mut folders = pattern.ancestors().skip(1);
    let named = folders.find(|folder| folder.exists() || !disk::is_pattern(base, folder))?;
    let is_working_folder = named.as_os_str().is_empty();
    if is_working_folder || named.is_dir() { None } else { Some(named) }
}

/// Whether `path` is the URL of a file in a bucket or on the web.
pub(crate) fn is_url(path: impl AsRef<Path>) -> bool {
    is_bucket_url(&path) || web::is_url(path.as_ref())
}
