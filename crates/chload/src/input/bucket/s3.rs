//! What the environment and the store itself say about an S3 bucket.

use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key};
use object_store::list::{PaginatedListOptions, PaginatedListStore};

use super::patience::Connector;
use crate::base::error::{Error, Result};

/// The first of the environment's variables `names` that is set and not empty.
pub(super) fn variable(names: &[&str]) -> Option<String> {
    names.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
}

fn is_true(name: &str) -> Option<bool> {
    variable(&[name]).map(|value| value.eq_ignore_ascii_case("true") || value == "1")
}

/// A builder with every `AWS_*` setting but the keys and their token, which only go together.
pub(super) fn s3_from_environment() -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::new();
    for (name, value) in std::env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
            && name.starts_with("AWS_")
            && !value.is_empty()
            && let Ok(key) = name.to_ascii_lowercase().parse()
            && !matches!(key, S3Key::AccessKeyId | S3Key::SecretAccessKey | S3Key::Token)
        {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

/// Without keys, the last resort is the instance's role, from its metadata address. Fails if the
/// environment shows that this is not meant.
pub(super) fn require_role() -> Result<()> {
    let all_set = |names: &[&str]| names.iter().all(|name| variable(&[name]).is_some());
    let needs_no_instance = is_true("AWS_SKIP_SIGNATURE") == Some(true)
        || all_set(&["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"])
        || all_set(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"])
        || all_set(&[
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        ]);
    if needs_no_instance {
        return Ok(());
    }
    if all_set(&["AWS_PROFILE"]) {
        return Err(Error::config("AWS_PROFILE is set, but profile files are not read")
            .with_hint("first run: eval \"$(aws configure export-credentials --format env)\""));
    }
    if is_true("AWS_EC2_METADATA_DISABLED") == Some(true) {
        return Err(Error::config("there are no AWS keys, and AWS_EC2_METADATA_DISABLED rules out the instance's role")
            .with_hint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or for a public bucket AWS_SKIP_SIGNATURE=true"));
    }
    Ok(())
}

/// Whether `endpoint` is the address of `bucket` itself, as `https://BUCKET.s3.example.com` is. A bucket
/// may well be named like its server, so `minio.example.com` is not that of the bucket `minio`.
pub(super) fn is_virtual_host(endpoint: &str, bucket: &str) -> bool {
    let host = endpoint.split_once("://").map_or(endpoint, |(_, rest)| rest);
    let Some(domain) = host.strip_prefix(bucket).and_then(|rest| rest.strip_prefix('.')) else {
        return false;
    };
    let is_of_a_store = domain.starts_with("s3") || domain.starts_with("localhost");
    is_true("AWS_VIRTUAL_HOSTED_STYLE_REQUEST").unwrap_or(is_of_a_store)
}

/// The region that the store names for the bucket of `builder`. It does so even in refusing a request
/// that has no signature.
pub(super) fn region_of_bucket(builder: AmazonS3Builder) -> Option<String> {
    let connector = Connector::default();
    let region = connector.region.clone();
    let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    let store = builder
        .with_skip_signature(true)
        .with_retry(once)
        .with_http_connector(connector)
        .build()
        .ok()?;
    let ask = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
        let one_key = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        runtime.block_on(store.list_paginated(None, one_key)).ok()
    };
    // The caller may be inside a runtime, where no other can run.
    std::thread::Builder::new().spawn(ask).ok()?.join().ok()?;
    region.get().cloned()
}
