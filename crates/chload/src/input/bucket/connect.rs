//! Credentials and endpoints, for this process and for the server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key, AwsCredentialProvider};
use object_store::azure::{AzureConfigKey as AzureKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};

use super::{Address, Bucket, Provider};
use crate::base::error::{Error, Result};
use crate::base::secret::Secret;
use crate::base::thread::lock;
use crate::options::WriteOptions;
use crate::options::staging::Staging;
use crate::sql::pull::Remote;

/// Opens buckets, each once. The staging configuration also serves inputs at the same provider.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stores {
    staging: Staging,
    opened: Arc<Mutex<HashMap<String, Arc<Bucket>>>>,
}

impl Stores {
    pub fn new(staging: Staging) -> Self {
        Self { staging, opened: Arc::default() }
    }

    pub fn of(options: &WriteOptions) -> Self {
        let mut staging = options.staging.clone().unwrap_or_default();
        staging.endpoint = options.staging_endpoint.clone().or(staging.endpoint);
        Self::new(staging)
    }

    pub fn open(&self, address: &Address) -> Result<Arc<Bucket>> {
        if let Some(bucket) = lock(&self.opened).get(&address.root) {
            return Ok(bucket.clone());
        }
        let applies =
            Address::parse(&self.staging.url).is_none_or(|own| own.provider == address.provider);
        let config = if applies { self.staging.clone() } else { Staging::default() };
        let mut opening =
            Opening { config, bucket: address.bucket.clone(), secrets: Vec::new(), signed: None };
        let (store, reach) = match address.provider {
            Provider::S3 => opening.s3(),
            Provider::Azure => opening.azure(),
            Provider::Gcs => opening.gcs(),
        }?;
        let Opening { config, secrets, signed, .. } = opening;
        let server = ServerAccess {
            reach,
            own: config.server_credentials,
            collection: config.named_collection,
        };
        let bucket =
            Arc::new(Bucket { root: address.root.clone(), store, server, secrets, signed });
        lock(&self.opened).insert(address.root.clone(), bucket.clone());
        Ok(bucket)
    }
}

struct Opening {
    config: Staging,
    bucket: String,
    secrets: Vec<String>,
    signed: Option<(String, String)>,
}

type Opened = Result<(Arc<dyn ObjectStore>, Reach)>;

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// A store that cannot be reached is reported in seconds, not after the usual three minutes.
fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: 5, retry_timeout: Duration::from_secs(8) }
}

/// Plain HTTP is only ever used for an endpoint that spells it out. Large objects need time.
const CLIENT: [(ClientConfigKey, &str); 2] =
    [(ClientConfigKey::AllowHttp, "true"), (ClientConfigKey::Timeout, "10m")];

impl Opening {
    /// The configured secret, else the first of these variables that is set.
    fn secret(
        &mut self,
        pick: fn(&Staging) -> &Option<Secret>,
        names: &[&str],
    ) -> Result<Option<String>> {
        let secret = pick(&self.config)
            .as_ref()
            .map(Secret::reveal)
            .transpose()?
            .or_else(|| variable(names));
        self.secrets.extend(secret.clone().filter(|secret| secret.len() > 3));
        Ok(secret)
    }

    fn invalid(&self, cause: object_store::Error) -> Error {
        let hidden = self
            .secrets
            .iter()
            .fold(cause.to_string(), |text, secret| text.replace(secret, "[hidden]"));
        Error::config(format!("the bucket {} is not configured rightly: {hidden}", self.bucket))
    }

    /// The address of the store for the server.
    fn server_endpoint(&self, endpoint: Option<String>) -> Option<String> {
        self.config
            .server_endpoint
            .clone()
            .or(endpoint)
            .map(|url| url.trim_end_matches('/').to_owned())
    }

    fn s3(&mut self) -> Opened {
        // Keys that are configured are never signed with another role's token from the environment.
        let has_keys = self.config.access_key_id.is_some();
        let token: &[&str] = if has_keys { &[] } else { &["AWS_SESSION_TOKEN"] };
        let base = if has_keys { AmazonS3Builder::new() } else { AmazonS3Builder::from_env() };
        let mut builder = base.with_bucket_name(&self.bucket).with_retry(retries());
        for (key, value) in [
            (S3Key::AccessKeyId, self.secret(|c| &c.access_key_id, &["AWS_ACCESS_KEY_ID"])?),
            (
                S3Key::SecretAccessKey,
                self.secret(|c| &c.secret_access_key, &["AWS_SECRET_ACCESS_KEY"])?,
            ),
            (S3Key::Token, self.secret(|c| &c.session_token, token)?),
            (
                S3Key::Region,
                self.config
                    .region
                    .clone()
                    .or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"])),
            ),
        ] {
            builder =
                value.into_iter().fold(builder, |builder, value| builder.with_config(key, value));
        }
        builder = CLIENT
            .into_iter()
            .fold(builder, |b, (key, value)| b.with_config(S3Key::Client(key), value));
        let endpoint = self
            .config
            .endpoint
            .clone()
            .or_else(|| variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]));
        if let Some(endpoint) = &endpoint {
            builder = builder.with_endpoint(endpoint).with_config(S3Key::S3Endpoint, endpoint);
        }
        let region =
            builder.get_config_value(&S3Key::Region).unwrap_or_else(|| "us-east-1".to_owned());
        let root = match self.server_endpoint(endpoint) {
            Some(endpoint) => format!("{endpoint}/{}", self.bucket),
            None => format!("https://s3.{region}.amazonaws.com/{}", self.bucket),
        };
        let store = builder.build().map_err(|cause| self.invalid(cause))?;
        let reach = Reach::S3 { root, credentials: store.credentials().clone() };
        Ok((Arc::new(store), reach))
    }

    fn azure(&mut self) -> Opened {
        let connection = variable(&["AZURE_STORAGE_CONNECTION_STRING"]).unwrap_or_default();
        let part = |name: &str| {
            connection
                .split(';')
                .find_map(|part| Some(part.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        let account = self
            .config
            .account
            .clone()
            .or_else(|| variable(&["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]));
        let account = account.or_else(|| part("AccountName")).ok_or_else(|| {
            Error::config("no Azure storage account is named")
                .with_hint("set AZURE_STORAGE_ACCOUNT_NAME")
        })?;
        let sas = self.secret(|c| &c.sas, &["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"])?;
        let sas = sas
            .or_else(|| part("SharedAccessSignature"))
            .map(|sas| sas.trim_start_matches('?').to_owned());
        let key = self.secret(
            |c| &c.account_key,
            &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_KEY"],
        )?;
        let key = key.or_else(|| part("AccountKey")).filter(|_| self.config.sas.is_none());
        self.secrets.extend(key.iter().chain(&sas).cloned());
        let endpoint = self
            .config
            .endpoint
            .clone()
            .or_else(|| variable(&["AZURE_STORAGE_ENDPOINT"]))
            .or_else(|| part("BlobEndpoint"));

        // With a key or signature of our own, none from the environment may take its place.
        let base = if key.is_some() || sas.is_some() {
            MicrosoftAzureBuilder::new()
        } else {
            MicrosoftAzureBuilder::from_env()
        };
        let mut builder =
            base.with_account(&account).with_container_name(&self.bucket).with_retry(retries());
        for (name, value) in
            [(AzureKey::AccessKey, &key), (AzureKey::SasKey, &sas), (AzureKey::Endpoint, &endpoint)]
        {
            builder = value.iter().fold(builder, |builder, value| builder.with_config(name, value));
        }
        builder = CLIENT
            .into_iter()
            .fold(builder, |b, (key, value)| b.with_config(AzureKey::Client(key), value));
        let own =
            endpoint.clone().unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
        self.signed = sas
            .clone()
            .filter(|_| key.is_none())
            .map(|sas| (format!("{}/{}", own.trim_end_matches('/'), self.bucket), sas));
        let endpoint = self
            .server_endpoint(endpoint)
            .unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
        let scheme = endpoint.split(':').next().unwrap_or("https");
        // In these two forms the server masks the secret in its logs.
        let connection = match (key, sas) {
            (Some(key), _) => Some(format!(
                "DefaultEndpointsProtocol={scheme};AccountName={account};AccountKey={key};BlobEndpoint={endpoint};"
            )),
            (None, sas) => {
                sas.map(|sas| format!("BlobEndpoint={endpoint};SharedAccessSignature={sas}"))
            }
        };
        let store = builder.build().map_err(|cause| self.invalid(cause))?;
        Ok((Arc::new(store), Reach::Azure { endpoint, container: self.bucket.clone(), connection }))
    }

    fn gcs(&mut self) -> Opened {
        use object_store::gcp::GoogleConfigKey::Client;
        let mut builder =
            match self.secret(|c| &c.service_account_key, &["GOOGLE_SERVICE_ACCOUNT_KEY"])? {
                Some(key) => GoogleCloudStorageBuilder::new().with_service_account_key(key),
                None => GoogleCloudStorageBuilder::from_env(),
            };
        builder = builder.with_bucket_name(&self.bucket).with_retry(retries());
        builder =
            CLIENT.into_iter().fold(builder, |b, (key, value)| b.with_config(Client(key), value));
        let endpoint = self.config.endpoint.clone().or_else(|| variable(&["GOOGLE_BASE_URL"]));
        if let Some(endpoint) = &endpoint {
            builder = builder.with_base_url(endpoint.trim_end_matches('/'));
        }
        let id = self.secret(|c| &c.access_key_id, &["GCS_ACCESS_KEY_ID", "GS_ACCESS_KEY_ID"])?;
        let secret = self
            .secret(|c| &c.secret_access_key, &["GCS_SECRET_ACCESS_KEY", "GS_SECRET_ACCESS_KEY"])?;
        let endpoint = self
            .server_endpoint(endpoint)
            .unwrap_or_else(|| "https://storage.googleapis.com".to_owned());
        let store = builder.build().map_err(|cause| self.invalid(cause))?;
        Ok((
            Arc::new(store),
            Reach::Gcs { root: format!("{endpoint}/{}", self.bucket), keys: id.zip(secret) },
        ))
    }
}

enum Reach {
    /// Temporary credentials are asked for anew each time, so a long load outlives them.
    S3 {
        root: String,
        credentials: AwsCredentialProvider,
    },
    Gcs {
        root: String,
        keys: Option<(String, String)>,
    },
    Azure {
        endpoint: String,
        container: String,
        connection: Option<String>,
    },
}

pub(super) struct ServerAccess {
    reach: Reach,
    own: bool,
    collection: Option<String>,
}

impl ServerAccess {
    pub async fn remote(&self, path: &str) -> Result<Remote> {
        let encoded = super::encoded(path);
        let lacking = |what: &str| {
            Error::config(format!("the server needs {what} to read from the bucket")).with_hint(
                "or let it use its own, with --staging-server-credentials or --staging-collection",
            )
        };
        Ok(match (&self.reach, self.collection.clone()) {
            (Reach::Azure { .. }, Some(name)) => {
                Remote::AzureCollection { name, path: path.to_owned() }
            }
            (_, Some(name)) => Remote::S3Collection { name, path: encoded },
            (Reach::Azure { endpoint, container, connection }, None) => Remote::Azure {
                connection: if self.own {
                    endpoint.clone()
                } else {
                    connection.clone().ok_or_else(|| lacking("an account key or a SAS"))?
                },
                container: container.clone(),
                path: path.to_owned(),
            },
            (Reach::S3 { root, .. } | Reach::Gcs { root, .. }, None) if self.own => {
                Remote::S3 { url: format!("{root}/{encoded}"), keys: Vec::new() }
            }
            (Reach::Gcs { root, keys }, None) => {
                let (id, secret) = keys.clone().ok_or_else(|| {
                    lacking("HMAC keys (GCS_ACCESS_KEY_ID and GCS_SECRET_ACCESS_KEY)")
                })?;
                Remote::S3 { url: format!("{root}/{encoded}"), keys: vec![id, secret] }
            }
            (Reach::S3 { root, credentials }, None) => {
                let found =
                    credentials.get_credential().await.map_err(|_| lacking("AWS credentials"))?;
                let keys = [found.key_id.clone(), found.secret_key.clone()]
                    .into_iter()
                    .chain(found.token.clone());
                Remote::S3 { url: format!("{root}/{encoded}"), keys: keys.collect() }
            }
        })
    }
}
