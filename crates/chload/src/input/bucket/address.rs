//! Bucket URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::base::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Provider {
    S3,
    Azure,
    Gcs,
}

/// A bucket URL, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(super) provider: Provider,
    /// The scheme and the bucket, such as `s3://logs`.
    pub(super) root: String,
    pub(super) bucket: String,
    /// For `abfss://CONTAINER@ACCOUNT.dfs.SUFFIX`, the Azure account and the suffix of its host.
    pub(super) account: Option<(String, String)>,
    /// A key as it is stored, not percent-encoded.
    pub path: String,
}

impl Address {
    /// `None` if `text` is no bucket URL.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let provider = match scheme {
            "s3" | "s3a" => Provider::S3,
            "az" | "azure" | "abfs" | "abfss" | "wasbs" => Provider::Azure,
            "gs" | "gcs" => Provider::Gcs,
            _ => return None,
        };
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        let root = format!("{scheme}://{bucket}");
        let (bucket, host) = match bucket.split_once('@') {
            Some((container, host))
                if provider == Provider::Azure
                    && (host.contains(".dfs.") || host.contains(".blob.")) =>
            {
                (container, host)
            }
            _ => (bucket, ""),
        };
        let account = host.split_once(".dfs.").or(host.split_once(".blob."));
        let account = account.map(|(name, suffix)| (name.to_owned(), suffix.to_owned()));
        Some(Self { provider, root, account, bucket: bucket.to_owned(), path: path.to_owned() })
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

/// A key as it stands in an HTTP URL.
pub(super) fn percent_encoded(path: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'-').remove(b'.');
    utf8_percent_encode(path, ESCAPED).to_string()
}
