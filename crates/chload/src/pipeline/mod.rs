//! The fast path: decode in parallel, convert whole columns, group rows by partition, and hand
//! over large single-partition blocks, all within a memory budget.
//!
//! The server pays per part, and cuts every block it receives by partition. Grouping here makes
//! each block one part.

mod budget;
mod encoder;
mod grouping;
mod partition_buffer;
mod rejects;
mod spill;

use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;

pub(crate) use budget::Budget;
pub(crate) use encoder::Encoder;
pub(crate) use partition_buffer::InsertBatch;

use self::partition_buffer::PartitionBuffer;
use self::rejects::Rejects;
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::base::thread::{Turn, lock, on_thread, share};
use crate::input::{BadRow, Chunk, Input, Task, Tasks};
use crate::native::EncodedRows;

/// What became of the input's rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub sent: u64,
    pub outside: u64,
    pub rejected: u64,
    /// What only showed while the rows were read.
    pub warnings: Vec<String>,
}

/// Reads all of `input`, and calls `send` with each parcel, several at a time.
pub(crate) async fn run<F>(
    input: Arc<Input>,
    encoder: Arc<Encoder>,
    budget: Budget,
    monitor: &Monitor,
    send: impl Fn(InsertBatch) -> F,
) -> Result<Tally>
where
    F: Future<Output = Result<()>>,
{
    monitor.update(|progress| (progress.rows_read, progress.rows_sent) = (0, 0));
    let (sender, receiver) = mpsc::channel(1);
    let observer = monitor.clone();
    let producing = on_thread(move || {
        let pump = Pump {
            encoder: &encoder,
            sorter: PartitionBuffer::new(budget, sender),
            monitor: observer,
            rejects: Mutex::new(Rejects::new(input.text_options(), encoder.is_dry)?),
        };
        pump.run(input.tasks(true), budget.threads)
    });
    // Each connection takes the next parcel when it is free. They own the queue between them, so
    // the decoders stop when they do.
    let (queue, send) = (Arc::new(tokio::sync::Mutex::new(receiver)), &send);
    let mut connections = Vec::new();
    for queue in std::iter::repeat_n(queue, budget.connections) {
        connections.push(async move {
            loop {
                let Some(parcel) = queue.lock().await.recv().await else {
                    return Ok(());
                };
                let rows = parcel.rows;
                send(parcel).await?;
                monitor.update(|progress| progress.rows_sent += rows);
            }
        });
    }
    let sending = futures_util::future::try_join_all(connections);
    let both = async { tokio::try_join!(sending, producing) };
    Ok(monitor.unless_cancelled(both).await?.1)
}

/// Takes the rows from the decoders to the sorter.
struct Pump<'a> {
    encoder: &'a Encoder,
    sorter: PartitionBuffer,
    monitor: Monitor,
    rejects: Mutex<Rejects>,
}

impl Pump<'_> {
    fn run(self, tasks: Tasks<'_>, threads: usize) -> Result<Tally> {
        let tallies = share(tasks, threads, |task, turn, tally| self.load(task, turn, tally))?;
        self.sorter.finish()?;
        let mut all = Tally::default();
        for Tally { sent, outside, .. } in tallies {
            all.sent += sent;
            all.outside += outside;
        }
        lock(&self.rejects).finish(&mut all)?;
        Ok(all)
    }

    fn load(&self, task: Task, turn: Turn<'_>, tally: &mut Tally) -> Result<()> {
        // Numbers that grow with a row's place in the input, though they have gaps.
        let mut ordinal = turn.number << 32;
        for chunk in task {
            if self.sorter.is_closed() || turn.is_moot() {
                return Err(Error::cancelled());
            }
            let chunk = chunk?;
            let rows = chunk.batch.num_rows() as u64;
            let (pieces, rejected) = self.encode(&chunk, ordinal, turn.number)?;
            let kept: u64 = pieces.iter().map(|(_, piece)| piece.rows as u64).sum();
            drop(chunk);
            self.sorter.add(ordinal, pieces)?;
            ordinal += rows;
            tally.sent += kept;
            tally.outside += rows - kept - rejected;
            self.monitor.update(|progress| progress.rows_read += rows);
        }
        Ok(())
    }

    /// The pieces of a chunk of the task `number`, and how many of its rows were left out as bad.
    fn encode(
        &self,
        chunk: &Chunk,
        ordinal: u64,
        number: u64,
    ) -> Result<(Vec<(u64, EncodedRows)>, u64)> {
        let Some(text) = &chunk.text else {
            return Ok((self.encoder.encode(chunk, ordinal)?, 0));
        };
        let room = lock(&self.rejects).room();
        let (mut pieces, mut misfits) = (Vec::new(), Vec::new());
        self.encoder.sift(chunk, ordinal, room, &mut pieces, &mut misfits)?;
        let rejected = misfits.len() as u64;
        let misfits =
            misfits.into_iter().map(|(row, error)| BadRow { error, text: text.text(row) });
        let mut bad: Vec<_> = misfits.chain(text.bad.iter().cloned()).collect();
        bad.sort_by_key(|row| row.error.location().line);
        let mut rejects = lock(&self.rejects);
        rejects.blank += text.blank;
        rejects.headers += text.headers;
        bad.into_iter().try_for_each(|row| rejects.add(number, row))?;
        Ok((pieces, rejected))
    }
}
