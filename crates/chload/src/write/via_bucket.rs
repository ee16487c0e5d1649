//! Staging through a bucket: each batch of rows is uploaded, pulled by the server, and deleted.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use super::shard_plan::ShardPlan;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::thread::{lock, on_thread};
use crate::coordinate::{LoadTables, registry};
use crate::input::bucket::{self, Address, Bucket, Stores};

use crate::options::WriteOptions;
use crate::options::staging::Staging;
use crate::pipeline::InsertBatch;
use crate::server::http::{Client, code};
use crate::sql::{self, SentRows, Statement};

/// The codes with which the server reports that it cannot read an object: the store's own errors, a
/// library's, a missing file, a bad argument, an unknown collection.
const STORE_ERRORS: [u32; 9] = [499, 500, 1000, 1001, 107, 636, 36, 491, 669];

/// One load's folder in a bucket: `PATH/_chload/<database's folder>/<load>`.
#[derive(Debug)]
pub(super) struct BucketRelay {
    bucket: Arc<Bucket>,
    folder: String,
    /// The objects that may exist.
    owned: Mutex<BTreeSet<String>>,
}

impl BucketRelay {
    /// The relay that `options` ask for, if any.
    pub async fn open(
        client: &Client,
        options: &WriteOptions,
        tables: &LoadTables,
    ) -> Result<Option<Self>> {
        let Some(staging) = &options.staging else {
            return Ok(None);
        };
        let (bucket, root) = open_root(&Stores::of(options), staging)?;
        let server: String = client.value(&sql::catalog::server_identity()).await?;
        let folder =
            format!("{root}/{}/{}", database_folder(&server, &tables.target.database), tables.load);
        Ok(Some(Self { bucket, folder, owned: Mutex::default() }))
    }

    fn path(&self, token: &str) -> String {
        format!("{}/{token}.parquet", self.folder)
    }

    /// The statement by which the server pulls the batch of this `token`, which has `rows` rows.
    pub async fn pull(
        &self,
        shard: &ShardPlan,
        sent: &SentRows,
        token: &str,
        rows: u64,
    ) -> Result<Statement> {
        let remote = self.bucket.remote(&self.path(token)).await?;
        Ok(shard.inserting(sql::pull::pull(&shard.entry_table(), sent, &remote, token, rows)))
    }

    pub async fn send(
        &self,
        client: &Client,
        shard: &ShardPlan,
        sent: &SentRows,
        batch: InsertBatch,
        token: &str,
    ) -> Result<()> {
        let path = self.path(token);
        let pull = self.pull(shard, sent, token, batch.rows).await?;
        let layout = sent.layout.clone();
        let file = on_thread(move || bucket::to_parquet(&layout, batch.blocks)).await?;
        lock(&self.owned).insert(path.clone());
        self.bucket.put(&path, file).await?;
        let wrote = format!("chload wrote {}", self.bucket.url(&path));
        client
            .run(&pull)
            .await
            .map_err(|error| explain_failed_read(error, &self.bucket, &wrote))?;
        // An object that cannot be deleted now is tried again at the end, and is no reason to fail.
        if self.bucket.delete(&path).await.is_ok() {
            lock(&self.owned).remove(&path);
        }
        Ok(())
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

/// The error for a statement that reads from `bucket`. `reached` says how chload itself has reached the object.
pub(super) fn explain_failed_read(error: Error, bucket: &Bucket, reached: &str) -> Error {
    let error = error.reworded(|text| bucket.redacted(text));
    match error.code() {
        Some(code::ACCESS_DENIED) => error.with_hint(
            "reading from a bucket needs CREATE TEMPORARY TABLE ON *.*, and READ ON S3 or AZURE",
        ),
        Some(code) if STORE_ERRORS.contains(&code) => {
            let cause = error.message();
            let message = format!("{reached}, but the ClickHouse server cannot read it: {cause}");
            let hint = "check the server's credentials, and that it reaches the store; \
                    --staging-server-endpoint gives it another address";
            Error::new(ErrorKind::Storage, message).with_code(code).with_hint(hint)
        }
        _ => error,
    }
}

/// Deletes the objects of loads into `databases` that have no tables any more, and gives their URLs.
pub(crate) async fn clean_bucket(
    client: &Client,
    staging: &Staging,
    databases: &[String],
    dry_run: bool,
) -> Result<Vec<String>> {
    let (bucket, root) = open_root(&Stores::new(staging.clone()), staging)?;
    let server: String = client.value(&sql::catalog::server_identity()).await?;
    let folders: HashSet<String> =
        databases.iter().map(|database| database_folder(&server, database)).collect();
    // The objects are listed first, since a load has its tables before it has objects.
    let objects = bucket.list(&format!("{root}/")).await?.objects;
    let loads = registry::loads(client, None).await?;
    let mut removed = Vec::new();
    for object in objects {
        let path = object.location.to_string();
        let below_root: Vec<&str> =
            path.strip_prefix(&root).unwrap_or_default().split('/').collect();
        let ["", folder, load, _file] = below_root[..] else {
            continue;
        };
        if !folders.contains(folder) || loads.iter().any(|alive| alive.id() == load) {
            continue;
        }
        if !dry_run {
            bucket.delete(&path).await?;
        }
        removed.push(bucket.url(&path));
    }
    Ok(removed)
}

/// The bucket, and the folder under its base path that is chload's.
fn open_root(stores: &Stores, staging: &Staging) -> Result<(Arc<Bucket>, String)> {
    let address = Address::require(&staging.url)?;
    if address.path.contains(['*', '?', '{', '}']) {
        return Err(Error::config(
            "the staging path holds one of * ? { }, which the server would take for a pattern",
        ));
    }
    let root = format!("{}/_chload", address.path.trim_matches('/'));
    Ok((stores.open(&address)?, root.trim_start_matches('/').to_owned()))
}

/// A folder name for one database of one server, so that `clean` judges only loads that it can see.
fn database_folder(server: &str, database: &str) -> String {
    let hash = twox_hash::XxHash3_128::oneshot(format!("{server}/{database}").as_bytes());
    format!("{:016x}", hash as u64)
}
