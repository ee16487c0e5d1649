//! How the ClickHouse server reaches a bucket.

use object_store::aws::AwsCredentialProvider;

use super::address::percent_encoded;
use crate::base::error::{Error, Result};
use crate::sql::remote::Remote;

/// The bucket's address as the server sees it, with this process's credentials for it.
pub(super) enum ServerEndpoint {
    /// Temporary credentials are asked for anew each time, so that a long load can outlive them.
    S3 {
        root: String,
        credentials: AwsCredentialProvider,
    },
    /// The server reads Google's store through its S3 interface, with an HMAC id and secret.
    Gcs {
        root: String,
        hmac_keys: Option<(String, String)>,
    },
    Azure {
        url: String,
        container: String,
        connection_string: Option<String>,
    },
}

pub(super) struct ServerAccess {
    pub endpoint: ServerEndpoint,
    /// Whether the server has credentials of its own, so that none are sent to it.
    pub has_credentials: bool,
    /// A named collection on the server, which holds both the address and the credentials.
    pub collection: Option<String>,
    /// An AWS role that the server assumes.
    pub role: Option<String>,
}

impl ServerAccess {
    /// The arguments of the table function that reads the object at `path`.
    pub async fn remote(&self, path: &str) -> Result<Remote> {
        let encoded = percent_encoded(path);
        let path = path.to_owned();
        if let Some(name) = self.collection.clone() {
            return Ok(match self.endpoint {
                ServerEndpoint::Azure { .. } => Remote::AzureCollection { name, path },
                _ => Remote::S3Collection { name, path: encoded },
            });
        }
        if self.role.is_some() && !matches!(self.endpoint, ServerEndpoint::S3 { .. }) {
            return Err(Error::config("--staging-server-role applies to S3 only"));
        }
        let s3 = |root: &str, keys| Remote::S3 {
            url: format!("{root}/{encoded}"),
            keys,
            role: self.role.clone(),
        };
        match &self.endpoint {
            ServerEndpoint::Azure { url, container, connection_string } => {
                let connection = if self.has_credentials {
                    url.clone()
                } else {
                    connection_string.clone().ok_or_else(|| lacking("an account key or a SAS"))?
                };
                Ok(Remote::Azure { connection, container: container.clone(), path })
            }
            ServerEndpoint::S3 { root, .. } | ServerEndpoint::Gcs { root, .. }
                if self.has_credentials || self.role.is_some() =>
            {
                Ok(s3(root, Vec::new()))
            }
            ServerEndpoint::Gcs { root, hmac_keys } => {
                let Some((id, secret)) = hmac_keys.clone() else {
                    return Err(lacking("HMAC keys (GCS_ACCESS_KEY_ID and GCS_SECRET_ACCESS_KEY)"));
                };
                Ok(s3(root, vec![id, secret]))
            }
            ServerEndpoint::S3 { root, credentials } => {
                let Ok(credential) = credentials.get_credential().await else {
                    return Err(lacking("AWS credentials"));
                };
                let mut keys = vec![credential.key_id.clone(), credential.secret_key.clone()];
                keys.extend(credential.token.clone());
                Ok(s3(root, keys))
            }
        }
    }
}

fn lacking(what: &str) -> Error {
    Error::config(format!("the server needs {what} to read from the bucket")).with_hint(
        "or let it use its own, with --staging-server-credentials, --staging-server-role or --staging-collection",
    )
}
