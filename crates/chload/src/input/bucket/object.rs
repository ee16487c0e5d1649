//! Reading an object by ranges, from threads that block.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use object_store::{GetOptions, ObjectMeta};

use super::Bucket;
use crate::base::thread::lock;

/// Reads are rounded to blocks of this size, of which an open object keeps the last few. A Parquet
/// decoder reads a little from each of many columns in turn.
const BLOCK: u64 = 2 << 20;
const KEPT: usize = 24;

/// One version of an object.
pub(crate) struct Object {
    pub bucket: Arc<Bucket>,
    pub meta: ObjectMeta,
    pub runtime: tokio::runtime::Handle,
    /// Why a read of it failed, if one has.
    pub failure: std::sync::OnceLock<crate::base::error::Error>,
}

pub(crate) struct OpenObject {
    object: Arc<Object>,
    /// By their numbers, the most recently used last.
    blocks: Mutex<VecDeque<(u64, Bytes)>>,
}

impl OpenObject {
    pub fn new(object: Arc<Object>) -> Self {
        Self { object, blocks: Mutex::default() }
    }

    pub fn length(&self) -> u64 {
        self.object.meta.size
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.length() {
            return Ok(0);
        }
        let block = self.block(offset / BLOCK)?;
        io::Read::read(&mut block.get((offset % BLOCK) as usize..).unwrap_or_default(), buffer)
    }

    fn block(&self, number: u64) -> io::Result<Bytes> {
        let kept = {
            let mut blocks = lock(&self.blocks);
            blocks
                .iter()
                .position(|(own, _)| *own == number)
                .and_then(|at| blocks.remove(at))
                .inspect(|hit| blocks.push_back(hit.clone()))
        };
        if let Some((_, block)) = kept {
            return Ok(block);
        }
        let Object { bucket, meta, runtime, failure } = &*self.object;
        let range = number * BLOCK..((number + 1) * BLOCK).min(meta.size);
        // An object that is overwritten meanwhile must not give a mix of two versions.
        let options = GetOptions::new().with_range(Some(range)).with_if_match(meta.e_tag.clone());
        let fetched = runtime.block_on(async {
            bucket.store.get_opts(&meta.location, options).await?.bytes().await
        });
        let block = fetched.map_err(|cause| {
            io::Error::other(
                failure
                    .get_or_init(|| bucket.failure("read", meta.location.as_ref(), cause))
                    .message(),
            )
        })?;
        let mut blocks = lock(&self.blocks);
        blocks.push_back((number, block.clone()));
        if blocks.len() > KEPT {
            blocks.pop_front();
        }
        Ok(block)
    }
}
