//! The configuration of a bucket that rows are staged through.

use std::ffi::OsStr;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::declare::{Offered, declare, heading};
use super::parse::without_value;
use super::value::{Form, OptionValue, single};
use crate::base::error::Result;
use crate::base::secret::Secret;

declare! {
    #[options(heading = heading::STAGING)]
    /// A bucket through which rows reach the server: they are uploaded as Parquet, and the server
    /// pulls them. What is not set here comes from the provider's usual environment variables.
    ///
    /// ```
    /// let mut staging = chload::Staging::new("s3://loads/chload");
    /// staging.region = Some("eu-central-1".into());
    /// staging.secret_access_key = Some(chload::Secret::file("/run/secrets/s3"));
    /// ```
    Staging {
        /// `s3://BUCKET/PATH`, `az://CONTAINER/PATH` or `gs://BUCKET/PATH`.
        #[option(offered = Offered::WithoutFlag)]
        url: String,
        /// The address of the store, if it is not the provider's own.
        #[option(offered = Offered::WithoutFlag)]
        endpoint: Option<String>,
        /// The address of the store as the server reaches it, if that differs.
        #[option(offered = Offered::AsFlag("staging-server-endpoint"), value_name = "URL")]
        server_endpoint: Option<String>,
        /// The S3 region; by default AWS_REGION.
        #[option(offered = Offered::AsFlag("staging-region"))]
        region: Option<String>,
        /// The S3 access key; for GCS, the HMAC key with which the server reads.
        #[option(offered = Offered::WithoutFlag)]
        access_key_id: Option<Secret>,
        /// The secret of that key.
        #[option(offered = Offered::WithoutFlag)]
        secret_access_key: Option<Secret>,
        /// The token of temporary S3 credentials.
        #[option(offered = Offered::WithoutFlag)]
        session_token: Option<Secret>,
        /// The Azure storage account.
        #[option(offered = Offered::WithoutFlag)]
        account: Option<String>,
        /// The Azure account's key.
        #[option(offered = Offered::WithoutFlag)]
        account_key: Option<Secret>,
        /// An Azure shared access signature that may read, write, list and delete.
        #[option(offered = Offered::WithoutFlag)]
        sas: Option<Secret>,
        /// The JSON key of the GCS service account that uploads.
        #[option(offered = Offered::WithoutFlag)]
        service_account_key: Option<Secret>,
        /// Send the server no credentials, because it has its own.
        #[option(offered = Offered::AsFlag("staging-server-credentials"))]
        server_credentials: bool,
        /// Have the server read S3 under this role, as on ClickHouse Cloud, and send it no keys.
        #[option(offered = Offered::AsFlag("staging-server-role"), value_name = "ARN")]
        server_role: Option<String>,
        /// Have the server read through this named collection, which names the bucket's root.
        #[option(offered = Offered::AsFlag("staging-collection"), value_name = "NAME")]
        named_collection: Option<String>,
    }
}

impl Staging {
    /// Staging under `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}

impl OptionValue for Staging {
    const FORM: Form = Form::Staging;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        single(values).map(Self::new)
    }
}

/// Reads a table of options, or a URL that stands for one.
pub(super) fn url_or_table<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Staging>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(url) => Ok(Some(Staging::new(url))),
        table => serde_path_to_error::deserialize(table).map_err(|cause| {
            let reason = without_value(&cause.inner().to_string());
            serde::de::Error::custom(format!("`{}`: {reason}", cause.path()))
        }),
    }
}
