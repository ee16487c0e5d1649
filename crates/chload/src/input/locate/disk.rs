//! Finding the files that a path stands for on disk.
//!
//! The `glob` crate only matches names here. Its own walk passes over names that are not UTF-8, or
//! panics on them.

use std::collections::HashMap;
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Component, MAIN_SEPARATOR, Path, PathBuf, is_separator};

use glob::{MatchOptions, Pattern};

use super::names::{WILDCARDS, is_marker};
use super::tables::TableFormat;
use crate::base::error::{Error, Result};
use crate::input::file::InputFile;
use crate::input::folders::Pruning;

/// The file at `path`, else the files below it as a folder, else those that it matches as a
/// pattern.
pub(super) fn find(base: &Path, path: &Path, pruning: Option<&Pruning>) -> Result<Vec<InputFile>> {
    let is_pruned = |path: &Path| {
        pruning.is_some_and(|pruning| {
            path.is_dir() && pruning.skips(&path.file_name().unwrap_or_default().to_string_lossy())
        })
    };
    let paths = expand(base, path, &is_pruned)?;
    refuse_table_files(&paths)?;
    let mut files = Vec::new();
    for path in paths {
        match InputFile::on_disk(&path) {
            Ok(file) => files.push(file),
            // The file has been renamed or removed since its folder was listed.
            Err(_) if !path.is_symlink() && !path.exists() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(files)
}

/// Whether any name in `path` has a wildcard. The names of `base` and of the folders above it never
/// have one, since the user did not write them as a pattern.
pub(super) fn is_pattern(base: &Path, path: &Path) -> bool {
    let below_base = path.ancestors().filter(|ancestor| !base.starts_with(ancestor));
    below_base.filter_map(Path::file_name).any(|name| name.to_string_lossy().contains(WILDCARDS))
}

/// Fails if a folder above any of `files`, by whatever links, is that of a table which owns the file.
fn refuse_table_files(files: &[PathBuf]) -> Result<()> {
    let mut formats: HashMap<PathBuf, Option<TableFormat>> = HashMap::new();
    for (file, real) in files.iter().flat_map(|file| places(file).map(move |real| (file, real))) {
        for folder in real.ancestors().skip(1) {
            let format = *formats.entry(folder.to_owned()).or_insert_with(|| table_format(folder));
            let below = real
                .strip_prefix(folder)
                .unwrap_or(&real)
                .to_string_lossy()
                .replace(MAIN_SEPARATOR, "/");
            if let Some(format) = format
                && format.owns(&below)
            {
                return Err(format.refusal(&folder.to_string_lossy(), &file.to_string_lossy()));
            }
        }
    }
    Ok(())
}

/// Where `file` is: by its name, by its real folder, and behind all links.
fn places(file: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let named = std::path::absolute(file).ok();
    let in_real_folder = named
        .as_ref()
        .and_then(|named| Some(named.parent()?.canonicalize().ok()?.join(named.file_name()?)));
    let named = named.filter(|named| !named.components().any(|part| part == Component::ParentDir));
    [named, in_real_folder, file.canonicalize().ok()].into_iter().flatten()
}

fn table_format(folder: &Path) -> Option<TableFormat> {
    TableFormat::ALL.into_iter().find(|format| {
        let mut entries =
            folder.join(format.log_folder()).read_dir().into_iter().flatten().flatten();
        entries.any(|entry| format.is_shown_by(&entry.file_name().to_string_lossy()))
    })
}

/// Whether a path is that of a folder whose files are not wanted.
type IsPruned<'a> = &'a dyn Fn(&Path) -> bool;

fn expand(base: &Path, path: &Path, is_pruned: IsPruned<'_>) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if path.exists() {
        collect_files(path, is_pruned, &mut found)?;
    } else if is_pattern(base, path) {
        let matched =
            walk(base, path, is_pruned).map_err(|error| error.in_file(&path.to_string_lossy()))?;
        for path in matched {
            collect_files(&path, is_pruned, &mut found)?;
        }
        found.sort();
        found.dedup();
    }
    Ok(found)
}

/// The files and folders that `pattern` matches. The ledger knows a file by its name, so each keeps
/// the spelling of the pattern.
fn walk(base: &Path, pattern: &Path, is_pruned: IsPruned<'_>) -> Result<Vec<PathBuf>> {
    // A wildcard passes over markers, unless the pattern asks for one, as `*/_SUCCESS` does.
    let wants_markers = !is_data(pattern);
    let is_root = |part: &Component<'_>| matches!(part, Component::Prefix(_) | Component::RootDir);
    let root: PathBuf = pattern.components().take_while(is_root).collect();
    let below_root = pattern.strip_prefix(&root).unwrap_or(pattern).to_string_lossy();
    let names = below_root.split(is_separator).filter(|name| !name.is_empty());

    let mut walked = root.clone();
    let mut matched = vec![root];
    for name in names.skip_while(|name| *name == ".") {
        walked.push(name);
        let is_wildcard = name.contains(WILDCARDS) && !base.starts_with(&walked);
        let mut inner = Vec::new();
        for folder in &matched {
            if is_wildcard {
                inner.extend(matching_entries(folder, name, wants_markers, is_pruned)?);
            } else {
                inner.extend(named_entry(folder, name)?);
            }
        }
        matched = inner;
    }
    if pattern.to_string_lossy().ends_with(is_separator) {
        matched.retain(|path| path.is_dir());
    }
    Ok(matched)
}

/// The entry of `folder` that is called `name`, if there is one.
fn named_entry(folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    let path = folder.join(name);
    match path.symlink_metadata() {
        Ok(_) => Ok(Some(path)),
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
        Err(cause) => Err(unlistable(folder, &cause)),
    }
}

/// The entries of `folder` that `wildcard` matches. `**` matches the folder and all below it.
fn matching_entries(
    folder: &Path,
    wildcard: &str,
    wants_markers: bool,
    is_pruned: IsPruned<'_>,
) -> Result<Vec<PathBuf>> {
    if folder != Path::new("") && !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut entries = list(folder)?;
    entries.retain(|entry| !is_pruned(entry));
    if wildcard == "**" {
        let mut folders = vec![folder.to_owned()];
        for entry in entries {
            if entry.is_dir() && is_data(&entry) {
                folders.extend(matching_entries(&entry, wildcard, wants_markers, is_pruned)?);
            }
        }
        return Ok(folders);
    }
    let pattern = Pattern::new(wildcard).map_err(|cause| Error::input(cause.to_string()))?;
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    entries.retain(|entry| {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        pattern.matches_with(&name, options) && (wants_markers || !is_marker(&name))
    });
    Ok(entries)
}

/// The entries of `folder`, in the order of their names.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let failed = |cause| unlistable(folder, &cause);
    let mut entries = Vec::new();
    // The dot makes an empty path the working folder.
    for entry in std::fs::read_dir(folder.join(".")).map_err(failed)? {
        entries.push(folder.join(entry.map_err(failed)?.file_name()));
    }
    entries.sort();
    Ok(entries)
}

fn unlistable(folder: &Path, cause: &io::Error) -> Error {
    Error::input(format!("cannot list the folder: {cause}")).in_file(&folder.to_string_lossy())
}

fn is_data(path: &Path) -> bool {
    path.file_name().is_none_or(|name| !is_marker(&name.to_string_lossy()))
}

/// Adds `path` to `found` if it is a file, and all data below it if it is a folder.
fn collect_files(path: &Path, is_pruned: IsPruned<'_>, found: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }

    for entry in list(path)? {
        if is_data(&entry) && !is_pruned(&entry) {
            collect_files(&entry, is_pruned, found)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_finds_what_a_shell_does_under_the_names_it_spells() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["plain", "etl[prod]", "a*", "b?", "[", "**"] {
            let base = root.path().join(folder);
            for file in ["in/a.csv", "in/x/b.csv", "in/x/y/c.csv", "in/_tmp/d.csv"] {
                let path = base.join(file);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, "").unwrap();
            }
            for (pattern, expected) in [
                ("in/*.csv", "in/a.csv"),
                ("./in/*.csv", "./in/a.csv"),
                ("in/*/", "in/x/b.csv in/x/y/c.csv"),
                ("in/./x/*.csv", "in/./x/b.csv"),
                ("*/./x/b.csv", "in/./x/b.csv"),
                ("*/*/b.csv", "in/x/b.csv"),
                ("in/**/*", "in/a.csv in/x/b.csv in/x/y/c.csv"),
                ("in/_tmp/*", "in/_tmp/d.csv"),
                ("../plain/in/?.csv", "../plain/in/a.csv"),
                ("absent/*", ""),
                ("absent.csv", ""),
            ] {
                let found = expand(&base, &base.join(pattern), &|_| false).unwrap();
                let names: Vec<_> = found.iter().map(|path| path.to_str().unwrap()).collect();
                let names = names.join(" ").replace(&format!("{}/", base.display()), "");
                assert_eq!(names, expected, "{pattern} in {folder}");
            }
        }
    }
}
