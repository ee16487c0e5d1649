//! The body of a reply, which may end in an exception.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::failure;
use crate::base::error::{Error, Result};
use crate::options::Connection;

/// This many bytes at the end of a reply are held back, because the server may have put an
/// exception of up to 16 KiB there.
const TAIL: usize = 17 * 1024;

/// The body of a reply. It ends in an error if the server failed after status 200, or the
/// connection broke, and the exception's text is never given out as data.
#[derive(Debug)]
pub(super) struct ReplyBody {
    response: Option<reqwest::Response>,
    connection: Arc<Connection>,
    /// The random text with which the server marks an exception in this reply.
    tag: Option<String>,
    /// Whether an exception may be followed by a proper end of the body.
    may_end_well_after_failure: bool,
    held: VecDeque<Bytes>,
    held_bytes: usize,
    /// The error is kept, so that asking again never looks like a clean end.
    failure: Option<Error>,
}

impl ReplyBody {
    pub fn new(response: reqwest::Response, connection: Arc<Connection>) -> Self {
        let tag = response.headers().get("X-ClickHouse-Exception-Tag");
        Self {
            tag: tag.and_then(|tag| tag.to_str().ok()).map(str::to_owned),
            response: Some(response),
            may_end_well_after_failure: false,
            connection,
            held: VecDeque::new(),
            held_bytes: 0,
            failure: None,
        }
    }

    /// For a server that ends a failed reply as if it were whole.
    pub fn distrust_end(&mut self) {
        self.may_end_well_after_failure = true;
    }

    /// The id under which the server ran the query, if it says. It is known until the body is read.
    pub fn query_id(&self) -> Option<&str> {
        self.response.as_ref()?.headers().get("X-ClickHouse-Query-Id")?.to_str().ok()
    }

    /// The next bytes. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        while let Some(response) = &mut self.response {
            if self.held.front().is_some_and(|first| self.held_bytes - first.len() >= TAIL) {
                break;
            }
            let broken = match tokio::time::timeout(self.connection.timeout, response.chunk()).await
            {
                Ok(Ok(Some(chunk))) => {
                    self.held_bytes += chunk.len();
                    self.held.push_back(chunk);
                    continue;
                }
                Ok(Ok(None)) => None,
                Ok(Err(cause)) => Some(failure::transport(cause, &self.connection)),
                Err(_) => Some(failure::timed_out(&self.connection)),
            };
            self.response = None;
            let tail = self.held.make_contiguous().concat();
            let is_suspect = broken.is_some()
                || (self.may_end_well_after_failure && failure::ends_with_version(&tail));
            let reported = failure::trailer(&tail, self.tag.as_deref(), is_suspect);
            self.failure = reported.or(broken);
        }
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        let next = self.held.pop_front();
        self.held_bytes -= next.as_ref().map_or(0, Bytes::len);
        Ok(next)
    }

    pub async fn collect(mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}
