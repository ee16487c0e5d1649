//! Finding the files that paths, globs and folders stand for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::InputFile;
use crate::bucket::{Address, Object, Stores};
use crate::error::{Error, Result};

/// The files of `paths`, in order, each once. Every path must stand for at least one.
pub(crate) fn files(paths: &[PathBuf]) -> Result<Vec<InputFile>> {
    files_in(paths, &Stores::new(None, None))
}

/// Like [`files`], with buckets opened by `stores`.
pub(crate) fn files_in(paths: &[PathBuf], stores: &Stores) -> Result<Vec<InputFile>> {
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
        let identity = |file: &InputFile| {
            std::fs::canonicalize(&*file.name).unwrap_or_else(|_| (*file.name).into())
        };
        files.extend(found.into_iter().filter(|file| seen.insert(identity(file))));
    }
    Ok(files)
}

/// The files that `path` stands for now, in the order of their names.
pub(crate) fn find(path: &Path, stores: &Stores) -> Result<Vec<InputFile>> {
    if let Some(address) = path.to_str().and_then(Address::parse) {
        return objects(&address, stores);
    }
    // A file may be renamed or removed between the listing and the look at it.
    let open = |path: &PathBuf| {
        InputFile::at(path)
            .map(Some)
            .or_else(|error| if path.is_symlink() || path.exists() { Err(error) } else { Ok(None) })
    };
    expand(path)?.iter().map(open).filter_map(Result::transpose).collect()
}

/// The object at `address`, else those that it matches as a pattern or has below it as a folder.
fn objects(address: &Address, stores: &Stores) -> Result<Vec<InputFile>> {
    let runtime = tokio::runtime::Handle::try_current()
        .map_err(|_| Error::config("reading a bucket needs a Tokio runtime"))?;
    let (bucket, path) = (stores.open(address)?, address.path.trim_end_matches('/'));
    let wild = path.find(['*', '?', '[']);
    let is_exact = wild.is_none() && !path.is_empty() && path == address.path;
    let exact = if is_exact { runtime.block_on(bucket.head(path))? } else { None };
    let folder =
        wild.map_or(path, |at| path[..at].rsplit_once('/').map_or("", |(folder, _)| folder));
    let pattern = wild.map(|_| glob::Pattern::new(path)).transpose();
    let pattern =
        pattern.map_err(|cause| Error::input(cause.to_string()).in_file(&bucket.url(path)))?;
    let options =
        glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let wants_markers = wild.is_some() && path.rsplit('/').next().is_some_and(is_marker);
    let is_wanted = |key: &str| {
        let mut prefixes = key.match_indices('/').map(|(at, _)| &key[..at]).chain([key]);
        pattern
            .as_ref()
            .is_none_or(|pattern| prefixes.any(|prefix| pattern.matches_with(prefix, options)))
            && (wants_markers || !key[folder.len()..].split('/').any(is_marker))
    };
    let found = match exact {
        Some(object) => vec![object],
        None => {
            let listed = runtime.block_on(bucket.list(folder))?;
            if listed.iter().any(|object| {
                pattern.is_none()
                    && object.location.as_ref()[folder.len()..].contains("_delta_log/")
            }) {
                return Err(delta_table().in_file(&bucket.url(path)));
            }
            // Consoles show a folder by an empty object of its name.
            let is_folder = |at: usize| {
                let below = format!("{}/", listed[at].location);
                listed[at].size == 0
                    && (listed[at].location.as_ref() == folder
                        || listed[at..]
                            .iter()
                            .take(64)
                            .any(|next| next.location.as_ref().starts_with(&below)))
            };
            (0..listed.len())
                .filter(|at| !is_folder(*at) && is_wanted(listed[*at].location.as_ref()))
                .map(|at| listed[at].clone())
                .collect()
        }
    };
    let file = |meta| {
        InputFile::object(Object {
            bucket: bucket.clone(),
            meta,
            runtime: runtime.clone(),
            failure: Default::default(),
        })
    };
    Ok(found.into_iter().map(file).collect())
}

fn delta_table() -> Error {
    Error::input("the folder is a Delta table, whose files include deleted rows")
        .with_hint("read it with a Delta reader, and pass the rows on as Arrow")
}

fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let pattern = path.to_string_lossy();
    if path.exists() {
        collect(path, &mut found)?;
    } else if pattern.contains(['*', '?', '[']) {
        let bad = |why: String| Error::input(why).in_file(&pattern);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let wants_markers = path.file_name().is_some_and(|name| is_marker(&name.to_string_lossy()));
        // What the pattern spells out is meant; what a wildcard finds must be data.
        let spelled = |part: &std::path::Component<'_>| {
            !part.as_os_str().to_string_lossy().contains(['*', '?', '['])
        };
        let literal = path
            .components()
            .take_while(spelled)
            .filter(|part| *part != std::path::Component::CurDir)
            .count();
        for path in glob::glob_with(&pattern, options).map_err(|cause| bad(cause.to_string()))? {
            let path = path.map_err(|cause| bad(cause.to_string()))?;
            if wants_markers || path.components().skip(literal).all(|part| is_data(part.as_ref())) {
                collect(&path, &mut found)?;
            }
        }
    }
    Ok(found)
}

/// Writers of data sets mark what is not data (`_SUCCESS`, `.part-0.crc`) by its first character.
fn is_marker(name: &str) -> bool {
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
