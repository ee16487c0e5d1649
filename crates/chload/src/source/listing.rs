//! Finding the files that paths, globs and folders stand for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::InputFile;
use crate::error::{Error, Result};

/// The files of `paths`, in order, each once. Every path must stand for at least one.
pub(crate) fn files(paths: &[PathBuf]) -> Result<Vec<InputFile>> {
    if paths.is_empty() {
        return Err(Error::config("no input is named"));
    }
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        if path == Path::new("-") {
            if seen.insert(path.clone()) {
                files.push(InputFile::pipe("standard input", std::io::stdin())?);
            }
            continue;
        }
        let found = expand(path)?;
        if found.is_empty() {
            let why = if path.is_dir() { "the folder holds no files" } else { "no such file" };
            return Err(Error::input(why).in_file(&path.to_string_lossy()));
        }
        for path in found {
            if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                files.push(InputFile::at(&path)?);
            }
        }
    }
    Ok(files)
}

/// The files that `path` stands for now, in the order of their names.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let pattern = path.to_string_lossy();
    if path.exists() {
        collect(path, &mut found)?;
    } else if pattern.contains(['*', '?', '[']) {
        let bad = |why: String| Error::input(why).in_file(&pattern);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let wants_markers = path.file_name().is_some_and(|name| is_marker(&name.to_string_lossy()));
        for path in glob::glob_with(&pattern, options).map_err(|cause| bad(cause.to_string()))? {
            let path = path.map_err(|cause| bad(cause.to_string()))?;
            if wants_markers || is_data(&path) {
                collect(&path, &mut found)?;
            }
        }
    }
    Ok(found)
}

/// Writers of data sets mark what is not data (`_SUCCESS`, `.part-0.crc`) by its first character.
pub(crate) fn is_marker(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

fn is_data(path: &Path) -> bool {
    path.file_name().is_none_or(|name| !is_marker(&name.to_string_lossy()))
}

fn collect(path: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }
    let bad = |why: String| Error::input(why).in_file(&path.to_string_lossy());
    if path.join("_delta_log").is_dir() {
        return Err(
            bad("the folder is a Delta table, whose files include deleted rows".to_owned())
                .with_hint("read it with a Delta reader, and pass the rows on as Arrow"),
        );
    }
    let entries =
        std::fs::read_dir(path).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut entries: Vec<PathBuf> =
        entries.map_err(|cause| bad(format!("cannot list the folder: {cause}")))?;
    entries.sort();
    entries.iter().filter(|entry| is_data(entry)).try_for_each(|entry| collect(entry, found))
}
