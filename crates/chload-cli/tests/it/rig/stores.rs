//! Real object stores on loopback, from the folder in `CHLOAD_TEST_TOOLS`, which `scripts/test` fills.
//! Endpoints and credentials are always explicit, so nothing looks for a cloud.

use std::process::Command;
use std::sync::LazyLock;

use super::daemon::{Daemon, installed, tool};
use super::{Db, eventually};

pub const KEY: &str = "loader";
pub const SECRET: &str = "s3-secret-value";
const AZURE_KEY: &str = "YXp1cmUtc2VjcmV0LXZhbHVl";

#[derive(Clone)]
pub struct Store {
    /// The URL of its bucket.
    pub bucket: &'static str,
    pub endpoint: String,
    pub env: Vec<(String, String)>,
    /// Whether it refuses a wrong secret. Moto, which stands in where there is no MinIO, does not.
    pub checks_keys: bool,
}

/// Starts a store's server, and gives its endpoint.
fn start(program: &str, arguments: &str, env: &[(&str, &str)]) -> String {
    format!("http://127.0.0.1:{}", Daemon::for_good(&installed(program), arguments, env))
}

fn output(command: &mut Command) -> Option<String> {
    let output = command.output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

fn signed(service: &str, url: &str, arguments: &[&str]) -> Option<String> {
    let signing =
        ["--aws-sigv4", &format!("aws:amz:us-east-1:{service}"), "-u", &format!("{KEY}:{SECRET}")];
    output(Command::new("curl").arg("-sf").args(signing).args(arguments).arg(url))
}

fn has_minio() -> bool {
    tool("minio/bin/minio").exists()
}

static S3: LazyLock<String> = LazyLock::new(|| {
    let env = [
        ("MINIO_UPDATE", "off"),
        ("MINIO_BROWSER", "off"),
        ("MINIO_ROOT_USER", KEY),
        ("MINIO_ROOT_PASSWORD", SECRET),
    ];
    let server = match has_minio() {
        true => start(
            "minio/bin/minio",
            "server data --address 127.0.0.1:$PORT --certs-dir certs --quiet",
            &env,
        ),
        false => start("moto/bin/moto_server", "-H 127.0.0.1 -p $PORT", &[]),
    };
    let put = |path: &str, body: &str| {
        let arguments = [
            "-X",
            "PUT",
            "-H",
            "x-amz-content-sha256:UNSIGNED-PAYLOAD",
            "-H",
            "Content-Type:application/json",
            "-d",
            body,
        ];
        signed("s3", &format!("{server}/{path}"), &arguments)
    };
    eventually(|| put("stage", "").is_some());
    // An S3 server answers a GCS client, as long as it need not check its token.
    let public = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:*","Resource":["arn:aws:s3:::gcs","arn:aws:s3:::gcs/*"]}]}"#;
    put("gcs", "").and(put("gcs?policy=", public)).unwrap();
    server
});

/// Azurite, and a shared access signature for it.
static AZURE: LazyLock<(String, String)> = LazyLock::new(|| {
    let arguments = "--blobHost 127.0.0.1 --blobPort $PORT --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent";
    let server = start(
        "azurite/node_modules/.bin/azurite-blob",
        arguments,
        &[("AZURITE_ACCOUNTS", &format!("acct:{AZURE_KEY}"))],
    );
    let endpoint = format!("{server}/acct");
    let sas = output(Command::new("python3").args([
        "-c",
        include_str!("azure.py"),
        &endpoint,
        AZURE_KEY,
    ]));
    (server, sas.unwrap())
});

impl Store {
    fn new(bucket: &'static str, endpoint: String, env: &[(&str, &str)]) -> Self {
        let env =
            env.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        Self { bucket, endpoint, env, checks_keys: has_minio() || bucket.starts_with("az") }
    }

    pub fn s3() -> Self {
        let env = [
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_ENDPOINT_URL", S3.as_str()),
        ];
        Self::new("s3://stage", S3.clone(), &env)
    }

    /// A store of its own, which takes only requests that are signed for `eu-west-3`, also at
    /// `stage.localhost`. It is `None` where there is no MinIO.
    pub fn s3_in_a_region() -> Option<Self> {
        if !has_minio() {
            return None;
        }
        let settings = [
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_SITE_REGION", "eu-west-3"),
            ("MINIO_DOMAIN", "localhost"),
        ];
        let server = start(
            "minio/bin/minio",
            "server data --address 127.0.0.1:$PORT --certs-dir certs --quiet",
            &settings,
        );
        let create = [
            "--aws-sigv4",
            "aws:amz:eu-west-3:s3",
            "-X",
            "PUT",
            "-H",
            "x-amz-content-sha256:UNSIGNED-PAYLOAD",
        ];
        eventually(|| signed("s3", &format!("{server}/stage"), &create).is_some());
        let env = [
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_ENDPOINT_URL", &server),
        ];
        Some(Self::new("s3://stage", server.clone(), &env))
    }

    /// Stores `file` in S3 under `key`, which is percent-encoded and starts with the bucket.
    pub fn put(&self, key: &str, file: &std::path::Path) {
        let arguments =
            ["-H", "x-amz-content-sha256:UNSIGNED-PAYLOAD", "-g", "-T", file.to_str().unwrap()];
        signed("s3", &format!("{}/{}", self.endpoint, key.trim_start_matches("s3://")), &arguments)
            .unwrap();
    }

    /// Puts `file` under `count` keys, which are `prefix` and a number.
    pub fn put_many(&self, prefix: &str, count: usize, file: &std::path::Path) {
        let arguments =
            ["-H", "x-amz-content-sha256:UNSIGNED-PAYLOAD", "-T", file.to_str().unwrap()];
        let url = format!("{}/{}[1-{count}]", self.endpoint, prefix.trim_start_matches("s3://"));
        signed("s3", &url, &arguments).unwrap();
    }

    /// S3 with temporary credentials.
    pub fn s3_session() -> Self {
        let form = "Action=AssumeRole&Version=2011-06-15&RoleArn=arn:aws:iam::123456789012:role/loader&RoleSessionName=test";
        let reply = signed("sts", &format!("{}/", *S3), &["-d", form]).unwrap();
        let field =
            |name: &str| reply.split(&format!("{name}>")).nth(1).unwrap().trim_end_matches("</");
        let env = [
            ("AWS_SECRET_ACCESS_KEY", field("SecretAccessKey")),
            ("AWS_ACCESS_KEY_ID", field("AccessKeyId")),
            ("AWS_SESSION_TOKEN", field("SessionToken")),
            ("AWS_ENDPOINT_URL", S3.as_str()),
        ];
        Self::new("s3://stage", S3.clone(), &env)
    }

    pub fn gcs() -> Self {
        static PEM: LazyLock<String> = LazyLock::new(|| {
            rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap().serialize_pem()
        });
        let account = serde_json::json!({"private_key": *PEM, "private_key_id": "k", "client_email": "t@example.invalid"}).to_string();
        let env = [
            ("GCS_SECRET_ACCESS_KEY", SECRET),
            ("GCS_ACCESS_KEY_ID", KEY),
            ("GOOGLE_SERVICE_ACCOUNT_KEY", &account),
            ("GOOGLE_BASE_URL", S3.as_str()),
        ];
        Self::new("gs://gcs", S3.clone(), &env)
    }

    fn azure_with(secret: (&str, &str)) -> Self {
        let endpoint = format!("{}/acct", AZURE.0);
        Self::new(
            "az://stage",
            endpoint.clone(),
            &[
                secret,
                ("AZURE_STORAGE_ACCOUNT_NAME", "acct"),
                ("AZURE_STORAGE_ENDPOINT", &endpoint),
            ],
        )
    }

    pub fn azure() -> Self {
        Self::azure_with(("AZURE_STORAGE_ACCOUNT_KEY", AZURE_KEY))
    }

    pub fn azure_sas() -> Self {
        Self::azure_with(("AZURE_STORAGE_SAS_TOKEN", &AZURE.1))
    }

    /// The secret that a reader needs, which is the first variable.
    pub fn secret(&self) -> &str {
        &self.env[0].1
    }

    /// `db` with this store's variables, and the URL of a folder of its own.
    pub fn serving(&self, mut db: Db) -> (Db, String) {
        db.env.clone_from(&self.env);
        let folder = format!("{}/{}", self.bucket, db.name);
        (db, folder)
    }

    /// The keys below `folder`, as the store itself lists them.
    pub fn keys(&self, folder: &str) -> Vec<String> {
        let (bucket, prefix) = folder[5..].split_once('/').unwrap();
        let (url, tag) = match self.bucket.starts_with("az") {
            true => (
                format!(
                    "{}/{bucket}?restype=container&comp=list&prefix={prefix}/&{}",
                    self.endpoint, AZURE.1
                ),
                "<Name>",
            ),
            false => (format!("{}/{bucket}?prefix={prefix}%2F", self.endpoint), "<Key>"),
        };
        let listing = match tag {
            "<Key>" => signed("s3", &url, &["-H", "x-amz-content-sha256:UNSIGNED-PAYLOAD"]),
            _ => output(Command::new("curl").args(["-sf", &url])),
        };
        listing
            .unwrap()
            .split(tag)
            .skip(1)
            .map(|rest| rest.split('<').next().unwrap().to_owned())
            .collect()
    }
}
