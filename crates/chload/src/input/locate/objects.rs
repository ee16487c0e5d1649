//! Finding the objects that a bucket URL stands for.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};
use object_store::ObjectMeta;

use super::names::{WILDCARDS, is_marker};
use super::tables::TableFormat;
use crate::base::error::{Error, Result};
use crate::input::bucket::{Address, Bucket, Listed, StoredObject, Stores};
use crate::input::file::InputFile;
use crate::input::folders::Pruning;
use crate::options::Format;

/// The object at `address`, else those that it matches as a pattern or has below it as a folder.
pub(super) fn find(
    address: &Address,
    stores: &Stores,
    pruning: Option<&Pruning>,
) -> Result<Vec<InputFile>> {
    let runtime = tokio::runtime::Handle::try_current()
        .map_err(|_| Error::config("reading a bucket needs a Tokio runtime"))?;
    let bucket = stores.open(address)?;
    let found = runtime.block_on(look_up(&bucket, &address.path, pruning))?;
    let file = |meta| InputFile::object(StoredObject::new(bucket.clone(), meta, runtime.clone()));
    Ok(found.into_iter().map(file).collect())
}

async fn look_up(
    bucket: &Bucket,
    path: &str,
    pruning: Option<&Pruning>,
) -> Result<Vec<ObjectMeta>> {
    // Brackets are common in names, as in `report[1].csv`; stars and question marks are not.
    let may_be_key = !path.is_empty() && !path.ends_with('/') && !path.contains(['*', '?']);
    if may_be_key && let Some(object) = bucket.head(path).await? {
        let objects = vec![object];
        refuse_table_files(bucket, &objects, parent(path), &Listed::default()).await?;
        return Ok(objects);
    }

    let path = path.trim_end_matches('/');
    let (prefix, pattern) = match path.find(WILDCARDS) {
        Some(first_wildcard) => {
            let pattern = Pattern::new(path)
                .map_err(|cause| Error::input(cause.to_string()).in_file(&bucket.url(path)))?;
            (path[..first_wildcard].to_owned(), Some(pattern))
        }
        None if path.is_empty() => (String::new(), None),
        None => (format!("{path}/"), None),
    };
    let folder = parent(&prefix);
    // A wildcard passes over markers, unless the pattern asks for one, as `*/_SUCCESS` does.
    let wants_markers = pattern.is_some() && path.rsplit('/').next().is_some_and(is_marker);
    let is_wanted = |key: &str| {
        let is_data = !key.strip_prefix(folder).unwrap_or(key).split('/').any(is_marker);
        pattern.as_ref().is_none_or(|pattern| matches(pattern, key)) && (wants_markers || is_data)
    };

    let listed = list(bucket, &prefix, pruning).await?;
    for key in listed.odd_keys.iter().filter(|key| is_wanted(&key.replace("//", "/"))) {
        if Format::of_packed(key).is_some() {
            let error = Error::input(
                "its key has an empty part, a part of dots or a control character, and cannot be read",
            );
            return Err(error
                .in_file(&bucket.url(key))
                .with_hint("rename it, or leave it out of the pattern"));
        }
        tracing::warn!("warning: passed over {}, whose key cannot be read", bucket.url(key));
    }
    let mut objects = without_folders(&listed.objects, folder);
    objects.retain(|object| is_wanted(object.location.as_ref()));
    refuse_table_files(bucket, &objects, folder, &listed).await?;
    Ok(objects)
}

/// The folder in which `key` lies. It is empty at the top of the bucket.
fn parent(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The objects whose keys start with `prefix`, but for those in folders that `pruning` skips.
async fn list(bucket: &Bucket, prefix: &str, pruning: Option<&Pruning>) -> Result<Listed> {
    /// How many folders are listed at once.
    const AT_ONCE: usize = 16;
    let Some(pruning) = pruning else {
        return bucket.list(prefix).await;
    };
    let name = |folder: &str| folder.rsplit('/').next().unwrap_or_default().to_owned();
    let Some(mut level) = bucket.list_level(prefix).await? else {
        return bucket.list(prefix).await;
    };

    // Going down by levels takes a request for each folder, so the first must show that it pays.
    let is_judged = level.folders.iter().any(|folder| pruning.judges(&name(folder)));
    let mut below = level.folders.clone();
    while !below.iter().any(|folder| pruning.judges(&name(folder))) {
        let Some(first) = below.iter().find(|folder| !is_marker(&name(folder))) else {
            return bucket.list(prefix).await;
        };
        below = bucket.list_level(&format!("{first}/")).await?.unwrap_or_default().folders;
    }

    let kept = level.folders.iter().filter(|folder| !pruning.skips(&name(folder)));
    let prefixes: Vec<String> = kept.map(|folder| format!("{folder}/")).collect();
    let pruning = if is_judged { None } else { Some(pruning) };
    let mut listings = stream::iter(&prefixes)
        .map(|prefix| Box::pin(list(bucket, prefix, pruning)))
        .buffered(AT_ONCE);
    while let Some(inner) = listings.try_next().await? {
        level.objects.extend(inner.objects);
        level.odd_keys.extend(inner.odd_keys);
    }
    level.objects.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(level)
}

/// Fails if a table owns any of `objects`. Its log is looked for in and above `folder` by requests, and
/// below that among what was `listed`.
async fn refuse_table_files(
    bucket: &Bucket,
    objects: &[ObjectMeta],
    folder: &str,
    listed: &Listed,
) -> Result<()> {
    let owned = |root: &str, format: TableFormat| {
        let mut keys = objects.iter().map(|object| object.location.as_ref());
        keys.find(|key| key.strip_prefix(root).is_some_and(|below| format.owns(below)))
    };
    let mut tables = BTreeMap::new();
    for key in listed.objects.iter().map(|object| object.location.as_ref()) {
        let (above, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
        for format in TableFormat::ALL.into_iter().filter(|format| format.is_shown_by(name)) {
            if let Some(root) = above.strip_suffix(&format!("{}/", format.log_folder()))
                && (root.is_empty() || root.ends_with('/'))
            {
                tables.insert(root.to_owned(), format);
            }
        }
    }

    let folder = format!("{folder}/");
    let roots =
        folder.match_indices('/').map(|(slash, _)| folder[..=slash].trim_start_matches('/'));
    let mut asked = Vec::new();
    for root in BTreeSet::from_iter(roots.chain([""])) {
        for format in TableFormat::ALL.into_iter().filter(|format| owned(root, *format).is_some()) {
            for start in format.log_prefixes() {
                let prefix = format!("{root}{}/{start}", format.log_folder());
                asked.push(async move { (root, format, bucket.first_keys(&prefix).await) });
            }
        }
    }
    for (root, format, keys) in join_all(asked).await {
        if keys?.iter().any(|key| format.is_shown_by(key)) {
            tables.insert(root.to_owned(), format);
        }
    }

    for (root, format) in tables {
        if let Some(key) = owned(&root, format) {
            return Err(format.refusal(&bucket.url(root.trim_end_matches('/')), &bucket.url(key)));
        }
    }
    Ok(())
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
