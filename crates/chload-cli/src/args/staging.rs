//! The flags that route rows through a bucket.

use chload::{Secret, Staging};
use clap::Args;

#[derive(Debug, Args)]
#[command(next_help_heading = "Staging through a bucket")]
pub struct StagingArgs {
    /// Upload the rows under s3://…, az://… or gs://…, and have the server pull them
    #[arg(long, value_name = "URL")]
    staging: Option<String>,
    /// The address of the store, for staging and for inputs [default: the provider's own]
    #[arg(long, value_name = "URL")]
    pub staging_endpoint: Option<String>,
    /// The address of the store as the server reaches it, if that differs
    #[arg(long, value_name = "URL", requires = "staging")]
    staging_server_endpoint: Option<String>,
    /// The S3 region [default: AWS_REGION]
    #[arg(long, value_name = "REGION", requires = "staging")]
    staging_region: Option<String>,
    /// Where a secret is, if not in the provider's usual variable: NAME=env:VARIABLE or NAME=file:PATH.
    /// NAME is access_key_id, secret_access_key, session_token, account_key, sas or service_account_key
    #[arg(long, value_name = "NAME=WHERE", value_parser = SecretParser, requires = "staging")]
    staging_secret: Vec<(Slot, Secret)>,
    /// Send the server no credentials, because it has its own
    #[arg(long, requires = "staging")]
    staging_server_credentials: bool,
    /// Have the server read through this named collection, which names the bucket's root
    #[arg(long, value_name = "NAME", requires = "staging")]
    staging_collection: Option<String>,
}

type Slot = fn(&mut Staging) -> &mut Option<Secret>;

const SLOTS: [(&str, Slot); 6] = [
    ("access_key_id", |staging| &mut staging.access_key_id),
    ("secret_access_key", |staging| &mut staging.secret_access_key),
    ("session_token", |staging| &mut staging.session_token),
    ("account_key", |staging| &mut staging.account_key),
    ("sas", |staging| &mut staging.sas),
    ("service_account_key", |staging| &mut staging.service_account_key),
];

/// Unlike a parsing function's, its error does not quote the value, which may be the secret itself.
#[derive(Clone)]
struct SecretParser;

impl clap::builder::TypedValueParser for SecretParser {
    type Value = (Slot, Secret);

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let parse = || {
            let (name, whence) = value.to_str()?.split_once('=')?;
            let secret = whence
                .strip_prefix("env:")
                .map(Secret::env)
                .or(whence.strip_prefix("file:").map(Secret::file))?;
            Some((SLOTS.iter().find(|(own, _)| *own == name)?.1, secret))
        };
        let expected =
            "--staging-secret takes NAME=env:VARIABLE or NAME=file:PATH; --help lists the names\n";
        parse().ok_or_else(|| clap::Error::raw(clap::error::ErrorKind::InvalidValue, expected))
    }
}

impl StagingArgs {
    pub fn staging(&self) -> Option<Staging> {
        let mut staging = Staging::new(self.staging.as_ref()?);
        staging.endpoint = self.staging_endpoint.clone();
        staging.server_endpoint = self.staging_server_endpoint.clone();
        staging.region = self.staging_region.clone();
        staging.server_credentials = self.staging_server_credentials;
        staging.named_collection = self.staging_collection.clone();
        for (slot, secret) in &self.staging_secret {
            *slot(&mut staging) = Some(secret.clone());
        }
        Some(staging)
    }
}
