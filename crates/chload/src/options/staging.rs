//! The configuration of a bucket that rows are staged through.

use serde::{Deserialize, Deserializer};

use crate::base::secret::Secret;

/// A bucket through which rows reach the server: they are uploaded as Parquet, and the server pulls
/// them. What is not set here comes from the provider's usual environment variables.
///
/// ```
/// let mut staging = chload::Staging::new("s3://loads/chload");
/// staging.region = Some("eu-central-1".into());
/// staging.secret_access_key = Some(chload::Secret::file("/run/secrets/s3"));
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Staging {
    /// `s3://BUCKET/PATH`, `az://CONTAINER/PATH` or `gs://BUCKET/PATH`.
    pub url: String,
    /// The store's address, if it is not the provider's own.
    pub endpoint: Option<String>,
    /// The store's address as the server reaches it, if that differs.
    pub server_endpoint: Option<String>,
    /// The S3 region.
    pub region: Option<String>,
    /// The S3 access key; for GCS, the HMAC key with which the server reads.
    pub access_key_id: Option<Secret>,
    /// The secret of that key.
    pub secret_access_key: Option<Secret>,
    /// The token of temporary S3 credentials.
    pub session_token: Option<Secret>,
    /// The Azure storage account.
    pub account: Option<String>,
    /// The Azure account's key.
    pub account_key: Option<Secret>,
    /// An Azure shared access signature that may read, write, list and delete.
    pub sas: Option<Secret>,
    /// The JSON key of the GCS service account that uploads.
    pub service_account_key: Option<Secret>,
    /// Sends the server no credentials, because it has its own.
    pub server_credentials: bool,
    /// Has the server read through this named collection, which names the bucket's root.
    pub named_collection: Option<String>,
}

impl Staging {
    /// Staging under `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}

/// Reads a table of options, or a URL that stands for one.
pub(crate) fn url_or_table<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Staging>, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(url) => Ok(Some(Staging::new(url))),
        table => serde_json::from_value(table).map_err(serde::de::Error::custom),
    }
}
