//! The fast path: decode in parallel, convert whole columns, group rows by partition, and hand
//! over large single-partition blocks, all within a memory budget.
//!
//! The server pays per part, and cuts every block that it receives by partition. Grouping here makes
//! each block one part. Every input row is sent, counted as outside the scope, or rejected; any
//! other problem fails the pass. Start at [`run`].

mod budget;
mod decoding;
mod encoder;
mod grouping;
mod hints;
mod partition_buffer;
mod places;
mod rejects;
mod selection;
mod spill;
mod tally;
mod target_column;

use std::sync::Arc;

use tokio::sync::mpsc;

pub(crate) use budget::Budget;
pub(crate) use encoder::Encoder;
pub(crate) use partition_buffer::InsertBatch;
pub(crate) use places::Places;
pub(crate) use rejects::RejectsFiles;
pub(crate) use tally::{Pass, Tally};

use self::partition_buffer::PartitionBuffer;
use self::rejects::Rejects;
use crate::base::error::Result;
use crate::base::monitor::Monitor;
use crate::base::thread::on_thread;
use crate::input::Input;

/// Reads all of `input`, and calls `send` with each batch, several at a time. Without
/// `rejects_files`, bad rows are counted and not written down.
pub(crate) async fn run<F>(
    input: Arc<Input>,
    encoder: Arc<Encoder>,
    budget: Budget,
    rejects_files: Option<RejectsFiles>,
    monitor: &Monitor,
    send: impl Fn(InsertBatch) -> F,
) -> Result<Pass>
where
    F: Future<Output = Result<()>>,
{
    monitor.update(|progress| {
        progress.rows_read = 0;
        progress.rows_sent = 0;
    });
    let (sender, receiver) = mpsc::channel(1);
    let observer = monitor.clone();
    let decoding = on_thread(move || {
        let rejects = Rejects::new(input.text_options(), rejects_files.as_ref())?;
        let buffer = PartitionBuffer::new(budget, sender);
        decoding::decode_all(&input, &encoder, buffer, rejects, &observer, budget.threads)
    });
    // Each connection takes the next batch when it is free. They own the queue between them, so the
    // decoders stop when they do.
    let queue = Arc::new(tokio::sync::Mutex::new(receiver));
    let send = &send;
    let mut connections = Vec::new();
    for queue in std::iter::repeat_n(queue, budget.connections) {
        connections.push(async move {
            loop {
                let Some(batch) = queue.lock().await.recv().await else {
                    return Ok(());
                };
                let rows = batch.rows;
                send(batch).await?;
                monitor.update(|progress| progress.rows_sent += rows);
            }
        });
    }
    let sending = futures_util::future::try_join_all(connections);
    let both = async { tokio::try_join!(sending, decoding) };
    let (_, pass) = monitor.unless_cancelled(both).await?;
    Ok(pass)
}
