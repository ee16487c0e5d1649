//! Finding the files that paths, globs and folders stand for.

use std::collections::HashSet;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Component, Path, PathBuf, is_separator};

use glob::{MatchOptions, Pattern};

use super::{InputFile, objects};
use crate::base::error::{Error, Result};
use crate::input::bucket::{Address, Stores};

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The files of `paths`, in order, each once. Every path must stand for at least one.
pub(super) fn files(paths: &[PathBuf], stores: &Stores) -> Result<Vec<InputFile>> {
    if paths.is_empty() {
        return Err(Error::config("no input is named"));
    }
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        let found = match path == Path::new("-") {
            true => vec![InputFile::pipe("standard input", std::io::stdin())?],
            false => find(path, stores)?,
        };
        if found.is_empty() {
            let why = if path.is_dir() { "the folder holds no files" } else { "no such file" };
            return Err(Error::input(why).in_file(&path.to_string_lossy()));
        }
        files.extend(found.into_iter().filter(|file| seen.insert(file.identity())));
    }
    Ok(files)
}

/// The files that `path` stands for now, in the order of their names.
pub(crate) fn find(path: &Path, stores: &Stores) -> Result<Vec<InputFile>> {
    if let Some(address) = path.to_str().and_then(Address::parse) {
        return objects::find(&address, stores);
    }
    // A file may be renamed or removed between the listing and the look at it.
    let open = |path: &PathBuf| {
        InputFile::at(path)
            .map(Some)
            .or_else(|error| if path.is_symlink() || path.exists() { Err(error) } else { Ok(None) })
    };
    expand(path)?.iter().map(open).filter_map(Result::transpose).collect()
}

pub(super) fn delta_table() -> Error {
    Error::input("the folder is a Delta table, whose files include deleted rows")
        .with_hint("read it with a Delta reader, and pass the rows on as Arrow")
}

fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if path.exists() {
        collect(path, &mut found)?;
    } else if is_pattern(path) {
        let wants_markers = !is_data(path);
        let is_root =
            |part: &Component<'_>| matches!(part, Component::Prefix(_) | Component::RootDir);
        let root: PathBuf = path.components().take_while(is_root).collect();
        // The ledger knows a file by its name, so that keeps the pattern's spelling.
        let text = path.strip_prefix(&root).unwrap_or(path).to_string_lossy();
        let parts = text.split(is_separator).filter(|part| !part.is_empty());
        let mut reached = vec![root];
        for part in parts.skip_while(|part| *part == ".") {
            let further = reached.iter().map(|folder| step(folder, part.as_ref(), wants_markers));
            let further = further.collect::<Result<Vec<_>>>();
            reached = further.map_err(|error| error.in_file(&path.to_string_lossy()))?.concat();
        }
        if path.to_string_lossy().ends_with(is_separator) {
            reached.retain(|path| path.is_dir());
        }
        reached.iter().try_for_each(|path| collect(path, &mut found))?;
        found.sort();
        found.dedup();
    }
    Ok(found)
}

pub(crate) fn is_pattern(path: &Path) -> bool {
    path.to_string_lossy().contains(WILDCARDS)
}

/// What one `part` of a pattern reaches from `folder`. What it spells out is meant; what a wildcard
/// finds must be data. The `glob` crate's own walk passes over names that are not UTF-8, or panics.
fn step(folder: &Path, part: &Path, wants_markers: bool) -> Result<Vec<PathBuf>> {
    if !is_pattern(part) {
        let path = folder.join(part);
        return match path.symlink_metadata() {
            Ok(_) => Ok(vec![path]),
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
            Err(cause) => Err(unlistable(folder, &cause)),
        };
    }
    if folder != Path::new("") && !folder.is_dir() {
        return Ok(Vec::new());
    }
    let entries = entries(folder)?.into_iter();
    if part == Path::new("**") {
        let mut below = vec![folder.to_owned()];
        for inner in entries.filter(|entry| entry.is_dir() && is_data(entry)) {
            below.extend(step(&inner, part, wants_markers)?);
        }
        return Ok(below);
    }
    let pattern = Pattern::new(&part.to_string_lossy());
    let pattern = pattern.map_err(|cause| Error::input(cause.to_string()))?;
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let matches = |entry: &PathBuf| {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        pattern.matches_with(&name, options) && (wants_markers || !is_marker(&name))
    };
    Ok(entries.filter(matches).collect())
}

/// What `folder` holds, in the order of the names.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(folder.join("."))
        .and_then(|entries| entries.map(|entry| Ok(folder.join(entry?.file_name()))).collect());
    let mut entries: Vec<PathBuf> = listed.map_err(|cause| unlistable(folder, &cause))?;
    entries.sort();
    Ok(entries)
}

/// A folder that is passed over in silence would be missing from a replace.
fn unlistable(folder: &Path, cause: &std::io::Error) -> Error {
    Error::input(format!("cannot list the folder: {cause}")).in_file(&folder.to_string_lossy())
}

/// Writers of data sets mark what is not data (`_SUCCESS`, `.part-0.crc`) by its first character.
pub(super) fn is_marker(name: &str) -> bool {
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
    if path.join("_delta_log").is_dir() {
        return Err(delta_table().in_file(&path.to_string_lossy()));
    }
    entries(path)?.iter().filter(|entry| is_data(entry)).try_for_each(|entry| collect(entry, found))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_finds_what_a_shell_does_under_the_names_it_spells() {
        let root = tempfile::tempdir().unwrap();
        for file in ["in/a.csv", "in/x/b.csv", "in/x/y/c.csv", "in/_tmp/d.csv"] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let root = format!("{}/", root.path().display());
        for (pattern, expected) in [
            ("in/*.csv", "in/a.csv"),
            ("in/*/", "in/x/b.csv in/x/y/c.csv"),
            ("in/./x/*.csv", "in/./x/b.csv"),
            ("*/*/b.csv", "in/x/b.csv"),
            ("in/**/*", "in/a.csv in/x/b.csv in/x/y/c.csv"),
            ("in/_tmp/*", "in/_tmp/d.csv"),
            ("absent/*", ""),
        ] {
            let found = expand(format!("{root}{pattern}").as_ref()).unwrap();
            let names: Vec<_> = found.iter().map(|path| path.to_str().unwrap()).collect();
            assert_eq!(names.join(" ").replace(&root, ""), expected, "{pattern}");
        }
    }
}
