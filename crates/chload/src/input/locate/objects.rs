//! Finding the objects that a bucket URL stands for.

use glob::{MatchOptions, Pattern};
use object_store::ObjectMeta;

use super::names::{WILDCARDS, delta_table, is_marker};
use crate::base::error::{Error, Result};
use crate::input::bucket::{Address, Bucket, StoredObject, Stores};
use crate::input::file::InputFile;

/// The object at `address`, else those that it matches as a pattern or has below it as a folder.
pub(super) fn find(address: &Address, stores: &Stores) -> Result<Vec<InputFile>> {
    let runtime = tokio::runtime::Handle::try_current()
        .map_err(|_| Error::config("reading a bucket needs a Tokio runtime"))?;
    let bucket = stores.open(address)?;
    let found = runtime.block_on(look_up(&bucket, &address.path))?;
    let file = |meta| InputFile::object(StoredObject::new(bucket.clone(), meta, runtime.clone()));
    Ok(found.into_iter().map(file).collect())
}

async fn look_up(bucket: &Bucket, path: &str) -> Result<Vec<ObjectMeta>> {
    // Brackets are common in names, as in `report[1].csv`; stars and question marks are not.
    let may_be_key = !path.is_empty() && !path.ends_with('/') && !path.contains(['*', '?']);
    if may_be_key && let Some(object) = bucket.head(path).await? {
        return Ok(vec![object]);
    }
    let path = path.trim_end_matches('/');
    match path.find(WILDCARDS) {
        Some(first_wildcard) => matching(bucket, path, first_wildcard).await,
        None => below_folder(bucket, path).await,
    }
}

async fn below_folder(bucket: &Bucket, folder: &str) -> Result<Vec<ObjectMeta>> {
    let listed = bucket.list(folder).await?;
    if listed.iter().any(|object| relative_key(object, folder).contains("_delta_log/")) {
        return Err(delta_table().in_file(&bucket.url(folder)));
    }
    let mut objects = without_folders(&listed, folder);
    objects.retain(|object| is_data(object, folder));
    Ok(objects)
}

async fn matching(bucket: &Bucket, path: &str, first_wildcard: usize) -> Result<Vec<ObjectMeta>> {
    let pattern = Pattern::new(path)
        .map_err(|cause| Error::input(cause.to_string()).in_file(&bucket.url(path)))?;
    let folder = path[..first_wildcard].rsplit_once('/').map_or("", |(folder, _)| folder);
    // A wildcard passes over markers, unless the pattern asks for one, as `*/_SUCCESS` does.
    let wants_markers = path.rsplit('/').next().is_some_and(is_marker);
    let mut objects = without_folders(&bucket.list(folder).await?, folder);
    objects.retain(|object| {
        matches(&pattern, object.location.as_ref()) && (wants_markers || is_data(object, folder))
    });
    Ok(objects)
}

fn relative_key<'a>(object: &'a ObjectMeta, folder: &str) -> &'a str {
    let key = object.location.as_ref();
    key.strip_prefix(folder).unwrap_or(key)
}

/// Whether no name between `folder` and `object` is that of a marker.
fn is_data(object: &ObjectMeta, folder: &str) -> bool {
    !relative_key(object, folder).split('/').any(is_marker)
}

/// Whether `pattern` matches `key`, or a folder above it.
fn matches(pattern: &Pattern, key: &str) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let folders = key.match_indices('/').map(|(slash, _)| &key[..slash]);
    folders.chain([key]).any(|prefix| pattern.matches_with(prefix, options))
}

/// The sorted listing of `folder`, without the empty objects by which consoles show folders.
fn without_folders(listed: &[ObjectMeta], folder: &str) -> Vec<ObjectMeta> {
    let mut objects = Vec::new();
    for (position, object) in listed.iter().enumerate() {
        let is_folder = object.size == 0
            && (object.location.as_ref() == folder || has_contents(object, &listed[position..]));
        if !is_folder {
            objects.push(object.clone());
        }
    }
    objects
}

/// Whether any object lies below `object`. The listing is sorted, so one would follow it closely.
fn has_contents(object: &ObjectMeta, following: &[ObjectMeta]) -> bool {
    let prefix = format!("{}/", object.location);
    following.iter().take(64).any(|other| other.location.as_ref().starts_with(&prefix))
}
