//! Object stores: S3, Azure Blob Storage and Google Cloud Storage.

mod connect;
mod encode;
mod object;

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, WriteMultipart};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(crate) use connect::Stores;
pub(crate) use encode::to_parquet;
pub(crate) use object::{Object, OpenObject};

use crate::base::error::{Error, ErrorKind, Result, shorten};
use crate::sql::pull::Remote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Provider {
    S3,
    Azure,
    Gcs,
}

/// A bucket URL, taken apart. Its path is a key as it is stored, not percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    provider: Provider,
    /// The scheme and the bucket.
    root: String,
    bucket: String,
    pub path: String,
}

impl Address {
    /// `None` if `text` is no bucket URL.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let provider = match scheme {
            "s3" | "s3a" => Provider::S3,
            "az" | "azure" => Provider::Azure,
            "gs" | "gcs" => Provider::Gcs,
            _ => return None,
        };
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        let root = format!("{scheme}://{bucket}");
        Some(Self { provider, root, bucket: bucket.to_owned(), path: path.to_owned() })
    }

    pub fn require(text: &str) -> Result<Self> {
        Self::parse(text)
            .ok_or_else(|| Error::config("a bucket's URL starts with s3://, az:// or gs://"))
    }
}

/// Whether `path` is the URL of an object, not the name of a local file.
pub(crate) fn is_bucket_url(path: impl AsRef<std::path::Path>) -> bool {
    path.as_ref().to_str().and_then(Address::parse).is_some()
}

/// Copies the rest of `file` to the bucket `url`, with the credentials of the environment. The
/// object appears only once it is whole.
pub(crate) async fn upload(mut file: File, url: &str) -> Result<()> {
    const PART: usize = 16 << 20;
    let address = Address::require(url)?;
    let bucket = Stores::default().open(&address)?;
    let failed = |cause| bucket.failure("write", &address.path, cause);
    let parts = bucket.store.put_multipart(&key(&address.path)?).await.map_err(failed)?;
    let mut writer = WriteMultipart::new_with_chunk_size(parts, PART);
    let copied = async {
        loop {
            let mut part = Vec::with_capacity(PART);
            match file.by_ref().take(PART as u64).read_to_end(&mut part) {
                Ok(0) => return Ok(()),
                Ok(_) => writer.put(part.into()),
                Err(cause) => return Err(Error::disk("read a temporary file", cause)),
            }
            writer.wait_for_capacity(4).await.map_err(failed)?;
        }
    };
    match copied.await {
        Ok(()) => writer.finish().await.map(drop).map_err(failed),
        Err(error) => writer.abort().await.map_or(Err(error.clone()), |()| Err(error)),
    }
}

fn key(path: &str) -> Result<Path> {
    Path::parse(path)
        .map_err(|cause| Error::config(format!("{path:?} is not a path in a bucket: {cause}")))
}

/// A key as it stands in a URL.
fn encoded(path: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'-').remove(b'.');
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// Deletes one blob. `object_store` only deletes in batches, which Azurite refuses under a signature.
async fn delete_blob(url: String) -> reqwest::Result<()> {
    let client = reqwest::Client::builder().timeout(std::time::Duration::from_secs(30)).build()?;
    match client.delete(url).send().await? {
        gone if gone.status() == reqwest::StatusCode::NOT_FOUND => Ok(()),
        reply => reply.error_for_status().map(drop),
    }
}

/// One bucket, as this process and the server reach it.
pub(crate) struct Bucket {
    root: String,
    store: Arc<dyn ObjectStore>,
    server: connect::ServerAccess,
    /// What must be kept out of messages.
    secrets: Vec<String>,
    /// For an Azure container that is reached by a shared access signature, its URL and that.
    signed: Option<(String, String)>,
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.root)
    }
}

impl Bucket {
    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.root)
    }

    pub async fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let put = self.store.put(&key(path)?, bytes.into()).await;
        put.map(drop).map_err(|cause| self.failure("write", path, cause))
    }

    /// The object at `path`, if there is one.
    pub async fn head(&self, path: &str) -> Result<Option<ObjectMeta>> {
        match self.store.head(&key(path)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|cause| self.failure("read", path, cause)),
        }
    }

    /// All objects below the folder `path`, in the order of their names.
    pub async fn list(&self, path: &str) -> Result<Vec<ObjectMeta>> {
        let listed = self.store.list(Some(&key(path)?)).try_collect::<Vec<_>>().await;
        let mut objects = listed.map_err(|cause| self.failure("list", path, cause))?;
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(objects)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        if let Some((container, sas)) = &self.signed {
            let deleted = delete_blob(format!("{container}/{}?{sas}", encoded(path))).await;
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

    fn failure(&self, doing: &str, path: &str, cause: impl std::error::Error + 'static) -> Error {
        let causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |e| e.source());
        let last = causes.last().map(ToString::to_string).unwrap_or_default();
        let why =
            shorten(&self.redacted(&last.split_whitespace().collect::<Vec<_>>().join(" ")), 300);
        Error::new(ErrorKind::Storage, format!("chload cannot {doing} {}: {why}", self.url(path)))
            .with_hint("check the bucket's name, the endpoint and the credentials on this machine")
    }

    /// `text` without secrets, and without the query of any URL, where a signature would be.
    pub fn redacted(&self, text: &str) -> String {
        let hidden = self
            .secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
        let words = hidden.split(' ').map(|word| match word.split_once('?') {
            Some((url, _)) if url.contains("://") => url,
            _ => word,
        });
        words.collect::<Vec<_>>().join(" ")
    }
}
