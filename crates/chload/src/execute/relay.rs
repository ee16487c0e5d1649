//! Staging through a bucket: each parcel is uploaded, pulled by the server, and deleted.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use super::sweep;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::thread::{lock, on_thread};
use crate::input::bucket::{self, Address, Bucket, Stores};
use crate::native::Layout;
use crate::options::staging::Staging;
use crate::pipeline::InsertBatch;
use crate::schema::name::TableId;
use crate::server::http::{Client, code};
use crate::sql::{self, Statement};

/// One load's folder in a bucket.
#[derive(Debug)]
pub(super) struct Relay {
    bucket: Arc<Bucket>,
    folder: String,
    /// The objects that may exist.
    owned: Mutex<BTreeSet<String>>,
}

/// The bucket, and the folder under its base path that is chload's.
fn open(stores: &Stores, staging: &Staging) -> Result<(Arc<Bucket>, String)> {
    let address = Address::require(&staging.url)?;
    if address.path.contains(['*', '?', '{', '}']) {
        return Err(Error::config(
            "the staging path holds one of * ? { }, which the server would take for a pattern",
        ));
    }
    let folder = format!("{}/_chload", address.path.trim_matches('/'));
    Ok((stores.open(&address)?, folder.trim_start_matches('/').to_owned()))
}

/// A folder name for one database of one server, so that `clean` judges only loads that it can see.
fn home(server: &str, database: &str) -> String {
    format!(
        "{:016x}",
        twox_hash::XxHash3_128::oneshot(format!("{server}/{database}").as_bytes()) as u64
    )
}

impl Relay {
    pub async fn new(
        client: &Client,
        stores: &Stores,
        staging: &Staging,
        database: &str,
        load: &str,
    ) -> Result<Self> {
        let (bucket, folder) = open(stores, staging)?;
        let server: String = client.value(&sql::catalog::server_identity()).await?;
        Ok(Self {
            bucket,
            folder: format!("{folder}/{}/{load}", home(&server, database)),
            owned: Mutex::default(),
        })
    }

    /// Takes `parcel` to `table`. `adjust` completes the statement.
    pub async fn send(
        &self,
        client: &Client,
        (table, layout): (&TableId, &Arc<Layout>),
        parcel: InsertBatch,
        token: &str,
        adjust: impl Fn(Statement) -> Statement,
    ) -> Result<()> {
        let (path, rows, shape) =
            (format!("{}/{token}.parquet", self.folder), parcel.rows, layout.clone());
        let remote = self.bucket.remote(&path).await?;
        let file = on_thread(move || bucket::to_parquet(&shape, parcel.blocks)).await?;
        lock(&self.owned).insert(path.clone());
        self.bucket.put(&path, file).await?;
        let pulled =
            client.run(&adjust(sql::pull::pull(table, layout, &remote, token, rows))).await;
        pulled.map_err(|error| self.server_failure(error, &path))?;
        // One that will not go now is tried again at the end, and is no reason to fail.
        if self.bucket.delete(&path).await.is_ok() {
            lock(&self.owned).remove(&path);
        }
        Ok(())
    }

    fn server_failure(&self, error: Error, path: &str) -> Error {
        // The store's errors, a library's, a missing file, a bad argument, an unknown collection.
        const OF_THE_STORE: [u32; 9] = [499, 500, 1000, 1001, 107, 636, 36, 491, 669];
        let error = error.reworded(|text| self.bucket.redacted(text));
        match error.code() {
            Some(code::ACCESS_DENIED) => error.with_hint("staging through a bucket needs CREATE TEMPORARY TABLE ON *.*, and READ ON S3 or AZURE"),
            Some(code) if OF_THE_STORE.contains(&code) => {
                let message = format!("chload wrote {}, but the ClickHouse server cannot read it: {}", self.bucket.url(path), error.message());
                Error::new(ErrorKind::Storage, message)
                    .with_code(code)
                    .with_hint("check the server's credentials, and that it reaches the store; --staging-server-endpoint gives it another address")
            }
            _ => error,
        }
    }

    /// Deletes what is left. If that fails, it gives a warning that says so.
    pub async fn close(&self) -> Option<String> {
        let left = std::mem::take(&mut *lock(&self.owned));
        for path in left {
            if let Err(error) = self.bucket.delete(&path).await {
                return Some(format!(
                    "objects may be left for `chload clean --staging` to remove: {}",
                    error.message()
                ));
            }
        }
        None
    }
}

/// Deletes the objects of loads into `databases` that have no tables any more, and gives their URLs.
pub(crate) async fn clean_bucket(
    client: &Client,
    stores: &Stores,
    staging: &Staging,
    databases: &[String],
    dry_run: bool,
) -> Result<Vec<String>> {
    let (bucket, folder) = open(stores, staging)?;
    let server: String = client.value(&sql::catalog::server_identity()).await?;
    let homes: HashSet<String> = databases.iter().map(|database| home(&server, database)).collect();
    // Objects are listed first: a load has its tables before it has objects.
    let objects = bucket.list(&folder).await?;
    let alive: HashSet<String> =
        sweep::loads(client, None).await?.into_iter().map(|load| load.id).collect();
    let mut removed = Vec::new();
    for object in objects {
        let path = object.location.to_string();
        let is_dead = matches!(path[folder.len()..].split('/').collect::<Vec<_>>()[..], ["", home, load, _] if homes.contains(home) && !alive.contains(load));
        if is_dead {
            if !dry_run {
                bucket.delete(&path).await?;
            }
            removed.push(bucket.url(&path));
        }
    }
    Ok(removed)
}
