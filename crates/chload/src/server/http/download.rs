//! A reply that is read as it arrives, however slow its reader is.
//!
//! A server gives up on a client that takes nothing for 30 s, and no query can change that. So while
//! the reader lags, the reply is still taken at a modest rate, into a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::body::ReplyBody;
use crate::base::error::{Error, Result};

/// In each such span, at least [`QUOTA`] bytes are taken from a server that has them.
const SPAN: Duration = Duration::from_millis(500);

/// Enough to make room in the server's socket buffer.
const QUOTA: usize = 2 << 20;

/// The most that is read back from the file at once.
const CHUNK: u64 = 256 << 10;

/// Gives the chunks of a [`ReplyBody`], and its end, in order.
#[derive(Debug)]
pub(crate) struct Download {
    /// Each chunk, and then `None` or an error.
    chunks: mpsc::Receiver<Result<Option<Bytes>>>,
    /// The end is kept, so that asking again gives the same.
    end: Option<Result<()>>,
}

impl Download {
    pub(super) fn new(body: ReplyBody) -> Self {
        let (sender, chunks) = mpsc::channel(4);
        tokio::spawn(async move {
            tokio::select! {
                end = relay(body, &sender) => drop(sender.send(end.map(|()| None)).await),
                () = sender.closed() => {}
            }
        });
        Self { chunks, end: None }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if let Some(end) = &self.end {
            return end.clone().map(|()| None);
        }
        let next = self.chunks.recv().await.unwrap_or_else(|| Err(Error::cancelled()));
        match &next {
            Ok(Some(_)) => {}
            Ok(None) => self.end = Some(Ok(())),
            Err(error) => self.end = Some(Err(error.clone())),
        }
        next
    }

    pub async fn collect(mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

/// Passes `body` on to the reader, by way of a backlog while the reader lags.
async fn relay(mut body: ReplyBody, reader: &mpsc::Sender<Result<Option<Bytes>>>) -> Result<()> {
    let unwritable = |cause: std::io::Error| Error::temporary(cause);
    let mut backlog = Backlog::default();
    let mut span_end = Instant::now() + SPAN;
    let mut taken = 0;
    loop {
        let turn = timeout_at(span_end, reader.reserve()).await;
        let reader_lags = turn.is_err() || !backlog.is_empty();
        if let Ok(permit) = turn {
            let permit = permit.map_err(|_| Error::cancelled())?;
            if !backlog.is_empty() {
                permit.send(Ok(Some(backlog.pop().map_err(unwritable)?)));
            } else if let Some(chunk) = body.next().await? {
                taken += chunk.len();
                permit.send(Ok(Some(chunk)));
            } else {
                return Ok(());
            }
        }
        if Instant::now() < span_end {
            continue;
        }
        span_end = Instant::now() + SPAN;
        // The body's end or failure comes again, after the backlog.
        while reader_lags
            && taken < QUOTA
            && let Ok(Ok(Some(chunk))) = timeout_at(span_end - SPAN / 2, body.next()).await
        {
            taken += chunk.len();
            backlog.push(&chunk).map_err(unwritable)?;
        }
        taken = 0;
    }
}

/// Bytes that wait for the reader, in a file that is created when it is first needed.
#[derive(Default)]
struct Backlog {
    file: Option<File>,
    start: u64,
    end: u64,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.start == self.end
    }

    fn file_at(&mut self, position: u64) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile()?,
        };
        let file = self.file.insert(file);
        file.seek(SeekFrom::Start(position))?;
        Ok(file)
    }

    fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        if self.is_empty() {
            self.start = 0;
            self.end = 0;
        }
        self.file_at(self.end)?.write_all(chunk)?;
        self.end += chunk.len() as u64;
        Ok(())
    }

    fn pop(&mut self) -> io::Result<Bytes> {
        let length = CHUNK.min(self.end - self.start);
        let mut chunk = vec![0; length as usize];
        self.file_at(self.start)?.read_exact(&mut chunk)?;
        self.start += length;
        Ok(chunk.into())
    }
}
