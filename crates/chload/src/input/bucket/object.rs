//! Reading an object by ranges, from threads that block.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use object_store::ObjectMeta;
use tokio::runtime;

use super::store::Bucket;
use crate::base::error::{Error, Result};
use crate::base::thread::lock;

/// A read in a new place fetches at least so much. Reading on doubles that, up to the second size.
const FIRST_FETCH: u64 = 16 << 10;
const LARGEST_FETCH: u64 = 8 << 20;
/// How many fetched ranges are kept for reads that were not announced.
const KEPT_RANGES: usize = 3;
/// The memory for ranges that are read side by side, and the least that each of them gets.
const SHARED_BYTES: u64 = 16 << 20;
const LEAST_SHARE: u64 = 128 << 10;

/// One version of an object.
pub(crate) struct StoredObject {
    pub meta: ObjectMeta,
    pub bucket: Arc<Bucket>,
    runtime: runtime::Handle,
    first_failure: OnceLock<Error>,
}

impl StoredObject {
    pub fn new(bucket: Arc<Bucket>, meta: ObjectMeta, runtime: runtime::Handle) -> Self {
        Self { meta, bucket, runtime, first_failure: OnceLock::new() }
    }

    pub fn url(&self) -> String {
        self.bucket.url(self.key())
    }

    pub fn key(&self) -> &str {
        self.meta.location.as_ref()
    }

    /// Fails if it has been written or deleted since it was listed. A listing has finer times than a reply.
    pub async fn require_unchanged(&self) -> Result<()> {
        let mark = |meta: &ObjectMeta| {
            (
                meta.size,
                meta.last_modified.timestamp(),
                meta.e_tag.as_ref().map(|tag| tag.replace('"', "")),
            )
        };
        match self.bucket.head(self.key()).await? {
            Some(now) if mark(&now) == mark(&self.meta) => Ok(()),
            _ => Err(Error::conflict("the file changed during the load").in_file(&self.url())),
        }
    }

    /// Why a read of it failed, if one has.
    pub fn failure(&self) -> Option<Error> {
        self.first_failure.get().cloned()
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<FetchedRange> {
        let start = range.start;
        let fetched = self
            .runtime
            .block_on(self.bucket.get_range(&self.meta, start..range.end.min(self.meta.size)));
        let bytes = fetched.map_err(|error| {
            io::Error::other(self.first_failure.get_or_init(|| error).message())
        })?;
        Ok(FetchedRange { start, bytes })
    }
}

#[derive(Clone, Default)]
struct FetchedRange {
    start: u64,
    bytes: Bytes,
}

impl FetchedRange {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn holds(&self, offset: u64) -> bool {
        (self.start..self.end()).contains(&offset)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.bytes.get((offset - self.start) as usize..).unwrap_or_default().read(buffer)
    }
}

/// A range that is going to be read, with the part of it that was last fetched.
struct AnnouncedRange {
    range: Range<u64>,
    /// Whether it joins small ranges, which may be read in any order.
    is_fetched_whole: bool,
    fetched: Mutex<FetchedRange>,
}

/// An object, with the ranges that were last fetched.
pub(crate) struct OpenObject {
    object: Arc<StoredObject>,
    /// In the order of the object.
    announced: Vec<AnnouncedRange>,
    /// How much of each of those is fetched at a time.
    share: u64,
    /// For other reads. The latest is last.
    recent: Mutex<VecDeque<FetchedRange>>,
}

impl OpenObject {
    pub fn new(object: Arc<StoredObject>) -> Self {
        Self { object, announced: Vec::new(), share: 0, recent: Mutex::default() }
    }

    /// The same object, for reading `ranges` side by side, each from its start to its end. Every byte
    /// of them is then fetched once.
    pub fn for_ranges(&self, mut ranges: Vec<Range<u64>>) -> Self {
        let share = (SHARED_BYTES / ranges.len().max(1) as u64).max(LEAST_SHARE);
        ranges.sort_by_key(|range| range.start);
        let mut announced: Vec<AnnouncedRange> = Vec::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let is_small = range.end - range.start <= share;
            match announced.last_mut() {
                // Some writers put a column's metadata between it and the next.
                Some(last)
                    if is_small
                        && last.is_fetched_whole
                        && range.start.saturating_sub(last.range.end) < 1024 =>
                {
                    last.range.end = last.range.end.max(range.end);
                }
                _ => announced.push(AnnouncedRange {
                    range,
                    is_fetched_whole: is_small,
                    fetched: Mutex::default(),
                }),
            }
        }
        Self { announced, share, ..Self::new(self.object.clone()) }
    }

    pub fn length(&self) -> u64 {
        self.object.meta.size
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.length() {
            return Ok(0);
        }
        let next = self.announced.partition_point(|announced| announced.range.end <= offset);
        let Some(announced) =
            self.announced.get(next).filter(|announced| announced.range.contains(&offset))
        else {
            return self.around(offset, buffer.len() as u64)?.read_at(buffer, offset);
        };
        let mut fetched = lock(&announced.fetched);
        if !fetched.holds(offset) {
            let mut range = announced.range.clone();
            if !announced.is_fetched_whole {
                range = offset..range.end.min(offset + self.share);
            }
            *fetched = self.object.fetch(range)?;
        }
        fetched.read_at(buffer, offset)
    }

    /// A range that holds `offset`, for a read of `wanted` bytes that was not announced.
    fn around(&self, offset: u64, wanted: u64) -> io::Result<FetchedRange> {
        let mut recent = lock(&self.recent);
        if let Some(fetched) = recent.iter().find(|fetched| fetched.holds(offset)) {
            return Ok(fetched.clone());
        }
        let before = recent.iter().position(|fetched| fetched.end() == offset);
        let ahead = before
            .and_then(|position| recent.remove(position))
            .map_or(0, |before| 2 * before.bytes.len() as u64);
        drop(recent);

        let fetched = self
            .object
            .fetch(offset..offset + wanted.max(ahead).clamp(FIRST_FETCH, LARGEST_FETCH))?;
        let mut recent = lock(&self.recent);
        recent.push_back(fetched.clone());
        if recent.len() > KEPT_RANGES {
            recent.pop_front();
        }
        Ok(fetched)
    }
}
