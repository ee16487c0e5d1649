//! A reply that is read as it arrives.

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
pub(crate) struct Download {
    response: Option<reqwest::Response>,
    connection: Arc<Connection>,
    /// The random text with which the server marks an exception in this reply.
    tag: Option<String>,
    held: VecDeque<Bytes>,
    held_bytes: usize,
    /// The error is kept, so that asking again never looks like a clean end.
    failure: Option<Error>,
}

impl Download {
    pub(super) fn new(response: reqwest::Response, connection: Arc<Connection>) -> Self {
        let tag = response.headers().get("X-ClickHouse-Exception-Tag");
        Self {
            tag: tag.and_then(|tag| tag.to_str().ok()).map(str::to_owned),
            response: Some(response),
            connection,
            held: VecDeque::new(),
            held_bytes: 0,
            failure: None,
        }
    }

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
            let reported = failure::trailer(&tail, self.tag.as_deref(), broken.is_some());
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
