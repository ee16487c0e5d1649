//! Listing a bucket by a prefix, page by page.

use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Error as PathError;
use object_store::{Error, ObjectMeta, Result};

/// The most keys of a page, at every provider.
const PAGE: usize = 1000;

#[derive(Default)]
pub(crate) struct Listed {
    /// In the order of their names.
    pub objects: Vec<ObjectMeta>,
    /// For a listing of one level, the folders in it.
    pub folders: Vec<String>,
    /// The keys that `object_store` has no path for, such as `a//b`.
    pub odd_keys: Vec<String>,
}

/// All keys that start with `prefix`. One odd key fails its whole page, so the page is halved until that
/// key is alone, and the listing goes on after it.
pub(super) async fn all(store: &dyn PaginatedListStore, prefix: &str) -> Result<Listed> {
    let mut listed = Listed::default();
    let mut options = PaginatedListOptions::default();
    loop {
        match store.list_paginated(Some(prefix), options.clone()).await {
            Ok(page) => {
                listed.objects.extend(page.result.objects);
                if page.page_token.is_none() {
                    listed.objects.sort_by(|a, b| a.location.cmp(&b.location));
                    return Ok(listed);
                }
                options.page_token = page.page_token;
            }
            Err(error) => match (odd_key(&error), options.max_keys.unwrap_or(PAGE)) {
                // Not every store can start after a key.
                (Some(key), 1) if listed.odd_keys.last() != Some(key) => {
                    listed.odd_keys.push(key.clone());
                    options =
                        PaginatedListOptions { offset: Some(key.clone()), ..Default::default() };
                }
                (Some(_), keys @ 2..) => options.max_keys = Some(keys / 2),
                _ => return Err(error),
            },
        }
    }
}

/// The objects and folders that start with `prefix`, and have no further `/`. It is `None` if one is odd.
pub(super) async fn level(store: &dyn PaginatedListStore, prefix: &str) -> Result<Option<Listed>> {
    let mut listed = Listed::default();
    let mut options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
    loop {
        let page = match store.list_paginated(Some(prefix), options.clone()).await {
            Err(error) if odd_key(&error).is_some() => return Ok(None),
            page => page?,
        };
        listed.objects.extend(page.result.objects);
        // The folder of `a//b` comes as `a/`, which would be listed for ever.
        if page.result.common_prefixes.iter().any(|folder| folder.as_ref().len() < prefix.len()) {
            return Ok(None);
        }
        listed.folders.extend(page.result.common_prefixes.iter().map(ToString::to_string));
        options.page_token = page.page_token;
        if options.page_token.is_none() {
            return Ok(Some(listed));
        }
    }
}

pub(super) fn odd_key(error: &Error) -> Option<&String> {
    match error {
        Error::InvalidPath {
            source: PathError::EmptySegment { path } | PathError::BadSegment { path, .. },
        } => Some(path),
        _ => None,
    }
}
