//! The requests that this process sends to one bucket.

use std::error::Error as StdError;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, WriteMultipart};

use super::access::ServerAccess;
use super::address::percent_encoded;
use crate::base::error::{Error, ErrorKind, Result, shorten};
use crate::sql::pull::Remote;

/// The size of one part of an upload, and how many parts may be on their way.
const PART_BYTES: usize = 16 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// One bucket, as this process and the server reach it.
pub(crate) struct Bucket {
    /// The scheme and the name, such as `s3://logs`.
    pub(super) root: String,
    pub(super) store: Arc<dyn ObjectStore>,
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

    pub async fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let failed = |cause| self.failure("write", path, cause);
        self.store.put(&key(path)?, bytes.into()).await.map_err(failed)?;
        Ok(())
    }

    /// Uploads the rest of `file` in parts. The object appears only once it is whole.
    pub(super) async fn put_file(&self, path: &str, file: File) -> Result<()> {
        let failed = |cause| self.failure("write", path, cause);
        let upload = self.store.put_multipart(&key(path)?).await.map_err(failed)?;
        let mut writer = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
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
            let mut part = Vec::with_capacity(PART_BYTES);
            let read = (&file).take(PART_BYTES as u64).read_to_end(&mut part);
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

    /// All objects below the folder `path`, in the order of their names.
    pub async fn list(&self, path: &str) -> Result<Vec<ObjectMeta>> {
        let listed = self.store.list(Some(&key(path)?)).try_collect::<Vec<_>>().await;
        let mut objects = listed.map_err(|cause| self.failure("list", path, cause))?;
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(objects)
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

    fn failure(&self, doing: &str, path: &str, cause: impl StdError + 'static) -> Error {
        let mut root_cause: &dyn StdError = &cause;
        while let Some(source) = root_cause.source() {
            root_cause = source;
        }
        let one_line = root_cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        let why = shorten(&self.redacted(&one_line), 300);
        Error::new(ErrorKind::Storage, format!("chload cannot {doing} {}: {why}", self.url(path)))
            .with_hint("check the bucket's name, the endpoint and the credentials on this machine")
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

pub(super) fn hide_secrets(text: &str, secrets: &[String]) -> String {
    let mut text = text.to_owned();
    for secret in secrets {
        text = text.replace(secret, "[hidden]");
    }
    text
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
