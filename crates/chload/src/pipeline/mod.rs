//! The fast path: decode in parallel, convert whole columns, group rows by partition, and hand
//! over large single-partition blocks, all within a memory budget.
//!
//! The server pays per part, and cuts every block it receives by partition. Grouping here makes
//! each block one part.

mod budget;
mod encoder;
mod grouping;
mod rejects;
mod sorter;
mod spill;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;

pub(crate) use budget::Budget;
pub(crate) use encoder::Encoder;
pub(crate) use sorter::Parcel;

use self::rejects::Rejects;
use self::sorter::Sorter;
use crate::error::{Error, Result};
use crate::monitor::{Monitor, contained, lock, on_thread};
use crate::native::Piece;
use crate::source::{BadRow, Chunk, Input, Task, Tasks};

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
    send: impl Fn(Parcel) -> F,
) -> Result<Tally>
where
    F: Future<Output = Result<()>>,
{
    monitor.update(|progress| (progress.rows_read, progress.rows_sent) = (0, 0));
    let (sender, receiver) = mpsc::channel(1);
    let observer = monitor.clone();
    let producing = on_thread(move || {
        let pump = Pump {
            tasks: Mutex::new((input.tasks(true), 0)),
            encoder: &encoder,
            sorter: Sorter::new(budget, sender),
            monitor: observer,
            tally: Mutex::default(),
            rejects: Mutex::new(Rejects::new(input.text_options(), encoder.is_dry)?),
            first_failed: AtomicU64::new(u64::MAX),
        };
        pump.run(budget.threads)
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

struct Pump<'a> {
    /// The tasks that no thread has taken yet, and the number of the next.
    tasks: Mutex<(Tasks<'a>, u64)>,
    encoder: &'a Encoder,
    sorter: Sorter,
    monitor: Monitor,
    tally: Mutex<Tally>,
    rejects: Mutex<Rejects>,
    /// Earlier tasks run on after a failure, so the error reported is the input's first.
    first_failed: AtomicU64,
}

impl Pump<'_> {
    fn run(self, threads: usize) -> Result<Tally> {
        let failures: Vec<(u64, Error)> = std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(|| self.work())).collect();
            let own = self.work();
            let others = helpers.into_iter().map(|helper| helper.join());
            let others =
                others.map(|ended| ended.unwrap_or_else(|_| Some((0, Error::cancelled()))));
            others.chain([own]).flatten().collect()
        });
        if let Some((_, error)) = failures.into_iter().min_by_key(|(number, _)| *number) {
            return Err(error);
        }
        self.sorter.finish()?;
        let mut tally = lock(&self.tally).clone();
        lock(&self.rejects).finish(&mut tally)?;
        Ok(tally)
    }

    /// Works through tasks until none is left, or one fails.
    fn work(&self) -> Option<(u64, Error)> {
        while self.first_failed.load(Ordering::Relaxed) == u64::MAX {
            let (task, number) = {
                let (tasks, next) = &mut *lock(&self.tasks);
                *next += 1;
                (contained(|| tasks.next().transpose()).transpose()?, *next)
            };
            if let Err(error) = task.and_then(|task| contained(|| self.load(task, number))) {
                self.first_failed.fetch_min(number, Ordering::Relaxed);
                return Some((number, error));
            }
        }
        None
    }

    fn load(&self, task: Task, number: u64) -> Result<()> {
        // Numbers that grow with a row's place in the input, though they have gaps.
        let mut ordinal = number << 32;
        for chunk in task {
            if self.sorter.is_closed() || self.first_failed.load(Ordering::Relaxed) < number {
                return Err(Error::cancelled());
            }
            let chunk = chunk?;
            let rows = chunk.batch.num_rows() as u64;
            let (pieces, rejected) = self.encode(&chunk, ordinal, number)?;
            let kept: u64 = pieces.iter().map(|(_, piece)| piece.rows as u64).sum();
            drop(chunk);
            self.sorter.add(ordinal, pieces)?;
            ordinal += rows;
            let mut tally = lock(&self.tally);
            tally.sent += kept;
            tally.outside += rows - kept - rejected;
            self.monitor.update(|progress| progress.rows_read += rows);
        }
        Ok(())
    }

    /// The pieces of a chunk of the task `number`, and how many of its rows were left out as bad.
    fn encode(&self, chunk: &Chunk, ordinal: u64, number: u64) -> Result<(Vec<(u64, Piece)>, u64)> {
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
