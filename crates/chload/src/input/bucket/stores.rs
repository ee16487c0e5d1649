//! The buckets that one load has opened.

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex};

use super::address::Address;
use super::connect::connect;
use super::store::Bucket;
use crate::base::error::Result;
use crate::base::thread::lock;
use crate::options::WriteOptions;
use crate::options::staging::Staging;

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
        let is_other_provider = Address::parse(&self.staging.url)
            .is_some_and(|staging| staging.provider != address.provider);
        let config = if is_other_provider { &Staging::default() } else { &self.staging };
        let bucket = Arc::new(connect(address, config)?);
        lock(&self.opened).insert(address.root.clone(), bucket.clone());
        Ok(bucket)
    }
}

/// Copies the rest of `file` to the bucket `url`, with the credentials of the environment.
pub(crate) async fn upload(file: File, url: &str) -> Result<()> {
    let address = Address::require(url)?;
    Stores::default().open(&address)?.put_file(&address.path, file).await
}
