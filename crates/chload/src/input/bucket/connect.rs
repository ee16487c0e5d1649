//! Opening a bucket with the credentials and endpoints of the configuration, else the environment.

use std::sync::Arc;

use object_store::aws::AmazonS3ConfigKey as S3Key;
use object_store::azure::{AzureConfigKey as AzureKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::list::PaginatedListStore;
use object_store::{ClientConfigKey, ObjectStore};

use super::access::{ServerAccess, ServerEndpoint};
use super::address::{Address, Provider};
use super::patience::{Connector, retries};
use super::s3::{is_virtual_host, region_of_bucket, require_role, s3_from_environment, variable};
use super::store::{Bucket, SignedContainer, hide_secrets};
use crate::base::error::{Error, Result};
use crate::base::secret::Secret;
use crate::options::staging::Staging;

/// Plain HTTP is only ever used for an endpoint that spells it out. Large objects need time.
const CLIENT_OPTIONS: [(ClientConfigKey, &str); 2] =
    [(ClientConfigKey::AllowHttp, "true"), (ClientConfigKey::Timeout, "10m")];

/// Sets up the bucket at `address`. No request is sent yet.
pub(super) fn connect(address: &Address, config: &Staging) -> Result<Bucket> {
    let builder = BucketBuilder { address, config, secrets: Vec::new() };
    match address.provider {
        Provider::S3 => builder.s3(),
        Provider::Azure => builder.azure(),
        Provider::Gcs => builder.gcs(),
    }
}

struct BucketBuilder<'a> {
    address: &'a Address,
    config: &'a Staging,
    /// The secrets that have been read so far.
    secrets: Vec<String>,
}

impl BucketBuilder<'_> {
    fn s3(mut self) -> Result<Bucket> {
        let config = self.config;
        let name = &self.address.bucket;
        // Keys that are configured are never signed with another role's token from the environment.
        let has_keys = config.access_key_id.is_some();
        let token_variables: &[&str] = if has_keys { &[] } else { &["AWS_SESSION_TOKEN"] };
        let key_id = self.secret(&config.access_key_id, &["AWS_ACCESS_KEY_ID"])?;
        let secret_key = self.secret(&config.secret_access_key, &["AWS_SECRET_ACCESS_KEY"])?;
        let token = self.secret(&config.session_token, token_variables)?;
        let region = setting(&config.region, &["AWS_REGION", "AWS_DEFAULT_REGION"]);
        let endpoint =
            setting(&config.endpoint, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);

        if key_id.is_none() {
            require_role()?;
        }
        let mut builder = s3_from_environment().with_bucket_name(name);
        if endpoint.as_deref().is_some_and(|endpoint| is_virtual_host(endpoint, name)) {
            builder = builder.with_virtual_hosted_style_request(true);
        }
        for (key, value) in [
            (S3Key::AccessKeyId, key_id),
            (S3Key::SecretAccessKey, secret_key),
            (S3Key::Token, token),
            (S3Key::Region, region),
            (S3Key::Endpoint, endpoint.clone()),
            (S3Key::S3Endpoint, endpoint.clone()),
        ] {
            if let Some(value) = value {
                builder = builder.with_config(key, value);
            }
        }
        for (key, value) in CLIENT_OPTIONS {
            builder = builder.with_config(S3Key::Client(key), value);
        }
        let region =
            builder.get_config_value(&S3Key::Region).or_else(|| region_of_bucket(builder.clone()));
        if let Some(region) = &region {
            builder = builder.with_region(region);
        }
        let store = builder
            .with_retry(retries())
            .with_http_connector(Connector::default())
            .build()
            .map_err(|cause| self.invalid(cause))?;

        let aws_url =
            format!("https://s3.{}.amazonaws.com", region.as_deref().unwrap_or("us-east-1"));
        let url = self.server_url(endpoint.as_deref().unwrap_or(&aws_url));
        let root = if is_virtual_host(&url, name) { url } else { format!("{url}/{name}") };
        let credentials = store.credentials().clone();
        Ok(self.finish(store, ServerEndpoint::S3 { root, credentials }, None))
    }

    fn azure(mut self) -> Result<Bucket> {
        let container = self.address.bucket.clone();
        let AzureAccount { name, key, sas, endpoint } = self.azure_account()?;

        // With a key or signature of our own, none from the environment may take its place.
        let builder = if key.is_some() || sas.is_some() {
            MicrosoftAzureBuilder::new()
        } else {
            MicrosoftAzureBuilder::from_env()
        };
        let mut builder = builder
            .with_account(&name)
            .with_container_name(&container)
            .with_retry(retries())
            .with_http_connector(Connector::default());
        for (option, value) in
            [(AzureKey::AccessKey, &key), (AzureKey::SasKey, &sas), (AzureKey::Endpoint, &endpoint)]
        {
            if let Some(value) = value {
                builder = builder.with_config(option, value);
            }
        }
        for (option, value) in CLIENT_OPTIONS {
            builder = builder.with_config(AzureKey::Client(option), value);
        }
        let store = builder.build().map_err(|cause| self.invalid(cause))?;

        let client_url =
            endpoint.unwrap_or_else(|| format!("https://{name}.blob.core.windows.net"));
        let url = self.server_url(&client_url);
        // In these two forms of connection string, the server masks the secret in its logs.
        let mut connection_string = None;
        let mut signed_container = None;
        if let Some(key) = key {
            let scheme = url.split(':').next().unwrap_or("https");
            connection_string = Some(format!(
                "DefaultEndpointsProtocol={scheme};AccountName={name};AccountKey={key};BlobEndpoint={url};"
            ));
        } else if let Some(sas) = sas {
            connection_string = Some(format!("BlobEndpoint={url};SharedAccessSignature={sas}"));
            let url = format!("{}/{container}", client_url.trim_end_matches('/'));
            signed_container = Some(SignedContainer { url, signature: sas });
        }
        let endpoint = ServerEndpoint::Azure { url, container, connection_string };
        Ok(self.finish(store, endpoint, signed_container))
    }

    /// Each setting comes from the configuration, else its own variable, else the connection
    /// string.
    fn azure_account(&mut self) -> Result<AzureAccount> {
        let config = self.config;
        let connection_string = variable(&["AZURE_STORAGE_CONNECTION_STRING"]).unwrap_or_default();
        let part = |name: &str| {
            let mut parts = connection_string.split(';').filter_map(|part| part.split_once('='));
            parts.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        let name =
            setting(&config.account, &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]);
        let configured = name.or_else(|| part("AccountName"));
        let (in_url, suffix) = self.address.account.clone().unzip();
        if let (Some(in_url), Some(configured)) = (&in_url, &configured)
            && in_url != configured
        {
            return Err(Error::config(format!(
                "the URL names the Azure account {in_url}, but the credentials are for {configured}"
            )));
        }
        let Some(name) = in_url.or(configured) else {
            return Err(Error::config("no Azure storage account is named")
                .with_hint("set AZURE_STORAGE_ACCOUNT_NAME"));
        };
        let sas = self
            .secret(&config.sas, &["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"])?
            .or_else(|| part("SharedAccessSignature"))
            .map(|sas| sas.trim_start_matches('?').to_owned());
        let key_variables =
            ["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_KEY"];
        let key = self.secret(&config.account_key, &key_variables)?.or_else(|| part("AccountKey"));
        // A signature in the configuration wins over any key.
        let key = if config.sas.is_some() { None } else { key };
        self.secrets.extend(key.clone());
        self.secrets.extend(sas.clone());
        let endpoint =
            setting(&config.endpoint, &["AZURE_STORAGE_ENDPOINT"]).or_else(|| part("BlobEndpoint"));
        let endpoint = endpoint.or_else(|| {
            let scheme = part("DefaultEndpointsProtocol").unwrap_or("https".to_owned());
            Some(format!("{scheme}://{name}.blob.{}", suffix.or_else(|| part("EndpointSuffix"))?))
        });
        Ok(AzureAccount { name, key, sas, endpoint })
    }

    fn gcs(mut self) -> Result<Bucket> {
        let config = self.config;
        let name = &self.address.bucket;
        let key = self.secret(&config.service_account_key, &["GOOGLE_SERVICE_ACCOUNT_KEY"])?;
        let hmac_id =
            self.secret(&config.access_key_id, &["GCS_ACCESS_KEY_ID", "GS_ACCESS_KEY_ID"])?;
        let hmac_secret = self.secret(
            &config.secret_access_key,
            &["GCS_SECRET_ACCESS_KEY", "GS_SECRET_ACCESS_KEY"],
        )?;
        let endpoint = setting(&config.endpoint, &["GOOGLE_BASE_URL"]);

        let builder = match key {
            Some(key) => GoogleCloudStorageBuilder::new().with_service_account_key(key),
            None => GoogleCloudStorageBuilder::from_env(),
        };
        let mut builder = builder
            .with_bucket_name(name)
            .with_retry(retries())
            .with_http_connector(Connector::default());
        for (key, value) in CLIENT_OPTIONS {
            builder = builder.with_config(GoogleConfigKey::Client(key), value);
        }
        if let Some(endpoint) = &endpoint {
            builder = builder.with_base_url(endpoint.trim_end_matches('/'));
        }
        let store = builder.build().map_err(|cause| self.invalid(cause))?;

        let url = self.server_url(endpoint.as_deref().unwrap_or("https://storage.googleapis.com"));
        let root = format!("{url}/{name}");
        let endpoint = ServerEndpoint::Gcs { root, hmac_keys: hmac_id.zip(hmac_secret) };
        Ok(self.finish(store, endpoint, None))
    }

    /// The `configured` secret, else the first of the `variables` that is set.
    fn secret(
        &mut self,
        configured: &Option<Secret>,
        variables: &[&str],
    ) -> Result<Option<String>> {
        let secret = match configured {
            Some(secret) => Some(secret.reveal()?),
            None => variable(variables),
        };
        // Hiding a very short secret would garble messages.
        if let Some(secret) = &secret
            && secret.len() > 3
        {
            self.secrets.push(secret.clone());
        }
        Ok(secret)
    }

    /// The address of the store for the server, given the one that this process uses.
    fn server_url(&self, client_url: &str) -> String {
        let url = self.config.server_endpoint.as_deref().unwrap_or(client_url);
        url.trim_end_matches('/').to_owned()
    }

    fn invalid(&self, cause: object_store::Error) -> Error {
        let name = &self.address.bucket;
        let why = hide_secrets(&cause.to_string(), &self.secrets);
        Error::config(format!("the bucket {name} is not configured rightly: {why}"))
    }

    fn finish(
        self,
        store: impl ObjectStore + PaginatedListStore,
        endpoint: ServerEndpoint,
        signed_container: Option<SignedContainer>,
    ) -> Bucket {
        let server = ServerAccess {
            endpoint,
            has_credentials: self.config.server_credentials,
            collection: self.config.named_collection.clone(),
            role: self.config.server_role.clone(),
        };
        let store = Arc::new(store);
        Bucket {
            root: self.address.root.clone(),
            pages: store.clone(),
            store,
            server,
            secrets: self.secrets,
            signed_container,
        }
    }
}

struct AzureAccount {
    name: String,
    key: Option<String>,
    /// A shared access signature.
    sas: Option<String>,
    endpoint: Option<String>,
}

/// The `configured` value, else the first of the `variables` that is set.
fn setting(configured: &Option<String>, variables: &[&str]) -> Option<String> {
    configured.clone().or_else(|| variable(variables))
}
