//! Finding the objects that a bucket URL stands for.

use glob::{MatchOptions, Pattern};
use object_store::ObjectMeta;

use super::InputFile;
use super::listing::{WILDCARDS, delta_table, is_marker};
use crate::base::error::{Error, Result};
use crate::input::bucket::{Address, Bucket, Object, Stores};

/// The object at `address`, else those that it matches as a pattern or has below it as a folder.
pub(super) fn find(address: &Address, stores: &Stores) -> Result<Vec<InputFile>> {
    let runtime = tokio::runtime::Handle::try_current()
        .map_err(|_| Error::config("reading a bucket needs a Tokio runtime"))?;
    let (bucket, path) = (stores.open(address)?, address.path.trim_end_matches('/'));
    // Brackets are common in names, as in `report[1].csv`; stars and question marks are not.
    let may_be_key = !path.is_empty() && path == address.path && !path.contains(['*', '?']);
    let exact = if may_be_key { runtime.block_on(bucket.head(path))? } else { None };
    let found = match exact {
        Some(object) => vec![object],
        None => runtime.block_on(matching(&bucket, path))?,
    };
    let file = |meta| {
        let (bucket, runtime) = (bucket.clone(), runtime.clone());
        InputFile::object(Object { bucket, meta, runtime, failure: Default::default() })
    };
    Ok(found.into_iter().map(file).collect())
}

async fn matching(bucket: &Bucket, path: &str) -> Result<Vec<ObjectMeta>> {
    let wild = path.find(WILDCARDS);
    let folder =
        wild.map_or(path, |at| path[..at].rsplit_once('/').map_or("", |(folder, _)| folder));
    let pattern = wild.map(|_| Pattern::new(path)).transpose();
    let pattern =
        pattern.map_err(|cause| Error::input(cause.to_string()).in_file(&bucket.url(path)))?;
    let listed = bucket.list(folder).await?;
    let below = |object: &ObjectMeta| {
        let key = object.location.as_ref();
        key.strip_prefix(folder).unwrap_or(key).to_owned()
    };
    if pattern.is_none() && listed.iter().any(|object| below(object).contains("_delta_log/")) {
        return Err(delta_table().in_file(&bucket.url(path)));
    }
    let wants_markers = wild.is_some() && path.rsplit('/').next().is_some_and(is_marker);
    let is_wanted = |(at, object): &(usize, &ObjectMeta)| {
        !is_folder(object, &listed[*at..], folder)
            && pattern.as_ref().is_none_or(|pattern| matches(pattern, object.location.as_ref()))
            && (wants_markers || !below(object).split('/').any(is_marker))
    };
    Ok(listed.iter().enumerate().filter(is_wanted).map(|(_, object)| object.clone()).collect())
}

/// Whether `pattern` matches `key`, or a folder above it.
fn matches(pattern: &Pattern, key: &str) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut prefixes = key.match_indices('/').map(|(at, _)| &key[..at]).chain([key]);
    prefixes.any(|prefix| pattern.matches_with(prefix, options))
}

/// Consoles show a folder by an empty object of its name. Its contents are among the `next` few.
fn is_folder(object: &ObjectMeta, next: &[ObjectMeta], listed: &str) -> bool {
    let inside = format!("{}/", object.location);
    let holds = |other: &ObjectMeta| other.location.as_ref().starts_with(&inside);
    object.size == 0 && (object.location.as_ref() == listed || next.iter().take(64).any(holds))
}
