//! Reading an object by ranges, from threads that block.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use object_store::ObjectMeta;
use tokio::runtime;

use super::store::Bucket;
use crate::base::error::Error;
use crate::base::thread::lock;

/// Reads are rounded to blocks of this size.
const BLOCK_BYTES: u64 = 2 << 20;

/// How many blocks an open object keeps. A Parquet decoder reads a little from each of many columns
/// in turn.
const CACHED_BLOCKS: usize = 24;

/// One version of an object.
pub(crate) struct StoredObject {
    pub meta: ObjectMeta,
    bucket: Arc<Bucket>,
    runtime: runtime::Handle,
    first_failure: OnceLock<Error>,
}

impl StoredObject {
    pub fn new(bucket: Arc<Bucket>, meta: ObjectMeta, runtime: runtime::Handle) -> Self {
        Self { meta, bucket, runtime, first_failure: OnceLock::new() }
    }

    pub fn url(&self) -> String {
        self.bucket.url(self.meta.location.as_ref())
    }

    /// Why a read of it failed, if one has.
    pub fn failure(&self) -> Option<Error> {
        self.first_failure.get().cloned()
    }

    fn fetch_block(&self, number: u64) -> io::Result<Bytes> {
        let start = number * BLOCK_BYTES;
        let end = (start + BLOCK_BYTES).min(self.meta.size);
        let fetched = self.runtime.block_on(self.bucket.get_range(&self.meta, start..end));
        fetched
            .map_err(|error| io::Error::other(self.first_failure.get_or_init(|| error).message()))
    }
}

/// An object with a cache of the blocks that were last read.
pub(crate) struct OpenObject {
    object: Arc<StoredObject>,
    /// Blocks with their numbers. The most recently used is last.
    cache: Mutex<VecDeque<(u64, Bytes)>>,
}

impl OpenObject {
    pub fn new(object: Arc<StoredObject>) -> Self {
        Self { object, cache: Mutex::default() }
    }

    pub fn length(&self) -> u64 {
        self.object.meta.size
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.length() {
            return Ok(0);
        }
        let block = self.block(offset / BLOCK_BYTES)?;
        let mut rest = block.get((offset % BLOCK_BYTES) as usize..).unwrap_or_default();
        rest.read(buffer)
    }

    fn block(&self, number: u64) -> io::Result<Bytes> {
        if let Some(block) = self.cached_block(number) {
            return Ok(block);
        }
        let block = self.object.fetch_block(number)?;
        let mut cache = lock(&self.cache);
        cache.push_back((number, block.clone()));
        if cache.len() > CACHED_BLOCKS {
            cache.pop_front();
        }
        Ok(block)
    }

    fn cached_block(&self, number: u64) -> Option<Bytes> {
        let mut cache = lock(&self.cache);
        let position = cache.iter().position(|(cached, _)| *cached == number)?;
        let (_, block) = cache.remove(position)?;
        cache.push_back((number, block.clone()));
        Some(block)
    }
}
