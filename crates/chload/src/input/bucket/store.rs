//! The requests that this process sends to one bucket.

use std::error::Error as StdError;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, WriteMultipart};

use super::access::ServerAccess;
use super::address::percent_encoded;
use super::listing::{self, Listed};
use crate::base::error::{Error, ErrorKind, Result, shorten};
use crate::sql::remote::Remote;

/// The least size of one part of an upload, the most parts that S3 takes, and how many may be on their way.
const PART_BYTES: u64 = 16 << 20;
const MAX_PARTS: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 4;

/// One bucket, as this process and the server reach it.
pub(crate) struct Bucket {
    /// The scheme and the name, such as `s3://logs`.
    pub(super) root: String,
    pub(super) store: Arc<dyn ObjectStore>,
    /// The same store, for listings by any prefix.
    pub(super) pages: Arc<dyn PaginatedListStore>,
    pub(super) server: ServerAccess,
    /// What must be kept out of messages.
    pub(super) secrets: Vec<String>,
    pub(super) signed_container: Option<SignedContainer>,
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)
    }
}

impl Bucket {
    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.root)
    }

    /// The key that `url` names, if it is in this bucket under any of the provider's schemes.
    pub fn key_of<'a>(&self, url: &'a str) -> Option<&'a str> {
        let (_, name) = self.root.split_once("://")?;
        url.split_once("://")?.1.strip_prefix(name)?.strip_prefix('/')
    }

    /// The store, as if the `folder` were all of it.
    pub fn below(&self, folder: &str) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(PrefixStore::new(self.store.clone(), key(folder)?)))
    }

    pub async fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let failed = |cause| self.failure("write", path, cause);
        self.store.put(&key(path)?, bytes.into()).await.map_err(failed)?;
        Ok(())
    }

    /// Uploads the rest of `file` in parts. The object appears only once it is whole.
    pub(super) async fn put_file(&self, path: &str, file: File) -> Result<()> {
        let failed = |cause| self.failure("write", path, cause);
        let length =
            file.metadata().map_err(|cause| Error::disk("read a temporary file", cause))?.len();
        let upload = self.store.put_multipart(&key(path)?).await.map_err(failed)?;
        let mut writer = WriteMultipart::new_with_chunk_size(upload, part_size(length));
        if let Err(error) = self.put_parts(path, file, &mut writer).await {
            // The first error is the one to report, whatever becomes of the abort.
            let _ = writer.abort().await;
            return Err(error);
        }
        writer.finish().await.map_err(failed)?;
        Ok(())
    }

    async fn put_parts(&self, path: &str, file: File, writer: &mut WriteMultipart) -> Result<()> {
        loop {
            let mut part = Vec::with_capacity(PART_BYTES as usize);
            let read = (&file).take(PART_BYTES).read_to_end(&mut part);
            if read.map_err(|cause| Error::disk("read a temporary file", cause))? == 0 {
                return Ok(());
            }
            writer.put(part.into());
            let waited = writer.wait_for_capacity(PARTS_IN_FLIGHT).await;
            waited.map_err(|cause| self.failure("write", path, cause))?;
        }
    }

    /// The object at `path`, if there is one.
    pub async fn head(&self, path: &str) -> Result<Option<ObjectMeta>> {
        match self.store.head(&key(path)?).await {
            Ok(object) => Ok(Some(object)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.failure("read", path, cause)),
        }
    }

    /// Some bytes of `object`. It fails if the object has been overwritten since it was listed, so
    /// that two versions are never mixed.
    pub(super) async fn get_range(&self, object: &ObjectMeta, range: Range<u64>) -> Result<Bytes> {
        let failed = |cause| self.failure("read", object.location.as_ref(), cause);
        let options = GetOptions::new().with_range(Some(range)).with_if_match(object.e_tag.clone());
        let reply = self.store.get_opts(&object.location, options).await.map_err(failed)?;
        reply.bytes().await.map_err(failed)
    }

    /// All objects whose keys start with `prefix`.
    pub async fn list(&self, prefix: &str) -> Result<Listed> {
        listing::all(&*self.pages, prefix)
            .await
            .map_err(|cause| self.failure("list", prefix, cause))
    }

    /// The objects and the folders that start with `prefix`, without what is in those folders. It is `None`
    /// if only [`Bucket::list`] can tell.
    pub async fn list_level(&self, prefix: &str) -> Result<Option<Listed>> {
        listing::level(&*self.pages, prefix)
            .await
            .map_err(|cause| self.failure("list", prefix, cause))
    }

    /// The first page of the keys that start with `prefix`. It is empty if the credentials may not list them.
    pub async fn first_keys(&self, prefix: &str) -> Result<Vec<String>> {
        match self.pages.list_paginated(Some(prefix), Default::default()).await {
            Ok(page) => {
                Ok(page.result.objects.iter().map(|object| object.location.to_string()).collect())
            }
            Err(cause) if is_denied(&cause) => Ok(Vec::new()),
            Err(cause) => match listing::odd_key(&cause) {
                Some(key) => Ok(vec![key.clone()]),
                None => Err(self.failure("list", prefix, cause)),
            },
        }
    }

    /// Deletes the object at `path`, if there is one.
    pub async fn delete(&self, path: &str) -> Result<()> {
        if let Some(container) = &self.signed_container {
            let deleted = container.delete(path).await;
            return deleted.map_err(|cause| self.failure("delete", path, cause.without_url()));
        }
        let paths = futures_util::stream::iter([Ok(key(path)?)]).boxed();
        match self.store.delete_stream(paths).next().await {
            None | Some(Ok(_) | Err(object_store::Error::NotFound { .. })) => Ok(()),
            Some(Err(cause)) => Err(self.failure("delete", path, cause)),
        }
    }

    /// How the server reads the object at `path`.
    pub async fn remote(&self, path: &str) -> Result<Remote> {
        self.server.remote(path).await.map_err(|error| error.reworded(|text| self.redacted(text)))
    }

    pub(in crate::input) fn failure(
        &self,
        doing: &str,
        path: &str,
        cause: impl StdError + 'static,
    ) -> Error {
        let mut root_cause: &dyn StdError = &cause;
        while let Some(source) = root_cause.source() {
            root_cause = source;
        }
        let one_line = root_cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        let why = shorten(&self.redacted(&one_line), 300);
        let error = Error::new(
            ErrorKind::Storage,
            format!("chload cannot {doing} {}: {why}", self.url(path)),
        )
        .with_hint("check the bucket's name, the endpoint and the credentials on this machine");
        let is_refused =
            is_denied(&cause) || has_status(&cause, &["400 Bad Request", "404 Not Found"]);
        if is_refused { error } else { error.transient() }
    }

    /// `text` without secrets, and without the query of any URL, where a signature would be.
    pub fn redacted(&self, text: &str) -> String {
        let hidden = hide_secrets(text, &self.secrets);
        let words = hidden.split(' ').map(|word| match word.split_once('?') {
            Some((url, _)) if url.contains("://") => url,
            _ => word,
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

fn is_denied(cause: &dyn StdError) -> bool {
    has_status(cause, &["401 Unauthorized", "403 Forbidden"])
}

/// `object_store` gives the status of some failures, such as a listing's, only in its words.
fn has_status(cause: &dyn StdError, statuses: &[&str]) -> bool {
    let text = cause.to_string();
    statuses.iter().any(|status| text.contains(status))
}

pub(super) fn hide_secrets(text: &str, secrets: &[String]) -> String {
    let mut text = text.to_owned();
    for secret in secrets {
        // The server has been seen to echo one in lower case.
        text = text.replace(secret, "[hidden]").replace(&secret.to_lowercase(), "[hidden]");
    }
    text
}

/// The size of the parts in which a file of `length` bytes is uploaded.
fn part_size(length: u64) -> usize {
    length.div_ceil(MAX_PARTS).max(PART_BYTES) as usize
}

fn key(path: &str) -> Result<Path> {
    Path::parse(path)
        .map_err(|cause| Error::config(format!("{path:?} is not a path in a bucket: {cause}")))
}

/// An Azure container that is reached by a shared access signature.
pub(super) struct SignedContainer {
    pub url: String,
    pub signature: String,
}

impl SignedContainer {
    /// `object_store` only deletes in batches, which Azurite refuses under a signature.
    async fn delete(&self, path: &str) -> reqwest::Result<()> {
        let url = format!("{}/{}?{}", self.url, percent_encoded(path), self.signature);
        let client = reqwest::Client::builder().timeout(Duration::from_secs(30)).build()?;
        let reply = client.delete(url).send().await?;
        if reply.status() != reqwest::StatusCode::NOT_FOUND {
            reply.error_for_status()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_object_fits_into_the_parts_that_s3_allows() {
        for length in [0, 156 << 30, 157 << 30, 5 << 40] {
            assert!(u64::div_ceil(length, part_size(length) as u64) <= 10_000);
        }
        assert_eq!(part_size(1 << 30), 16 << 20);
    }
}
