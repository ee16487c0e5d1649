//! The work of the decoding threads: from an input's tasks to encoded rows in the buffer.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::encoder::{Encoded, Encoder, Isolated};
use super::partition_buffer::PartitionBuffer;
use super::rejects::Rejects;
use super::tally::{Pass, Tally};
use crate::base::error::{Error, ErrorKind, Result, counted};
use crate::base::monitor::Monitor;
use crate::base::thread::{Turn, lock, share};
use crate::convert::ValueCounts;
use crate::input::{BadRow, Chunk, Input, Task};

/// Decodes and encodes all of `input` on `threads` threads, and empties `buffer` at the end.
pub(super) fn decode_all(
    input: &Input,
    encoder: &Encoder,
    buffer: PartitionBuffer,
    rejects: Rejects,
    monitor: &Monitor,
    threads: usize,
) -> Result<Pass> {
    let rejects = Mutex::new(rejects);
    let pass = DecodingPass { encoder, buffer, rejects, monitor, is_out_of_scope: false.into() };
    let tallies = match share(input.tasks(true), input.threads(threads), |task, turn, tally| {
        pass.load(task, turn, tally)
    }) {
        Err(error) if pass.is_misread(input, &error) => {
            tracing::debug!("reading the input again, because of: {}", error.message());
            return Ok(Pass::Misread);
        }
        tallies => tallies?,
    };
    pass.buffer.finish()?;
    let mut total = Tally { places: encoder.places.clone(), ..Tally::default() };
    for tally in tallies {
        total.sent += tally.sent;
        total.outside += tally.outside;
        total.rounded += tally.rounded;
        total.defaulted += tally.defaulted;
        total.markers += tally.markers;
        total.deletes += tally.deletes;
    }
    if total.markers > 0 {
        total.warnings.push(format!(
            "loaded {} of \\N as text, since the column is not nullable; with --null-as-default they get the column's default",
            counted(total.markers, "cell")
        ));
    }
    lock(&pass.rejects).report(&mut total);
    Ok(Pass::Complete(total))
}

/// What the threads share.
struct DecodingPass<'a> {
    encoder: &'a Encoder,
    buffer: PartitionBuffer,
    rejects: Mutex<Rejects>,
    monitor: &'a Monitor,
    /// Whether a row has failed the pass by lying outside the scope, which no survey would change.
    is_out_of_scope: AtomicBool,
}

impl DecodingPass<'_> {
    /// Whether `error` is about a row that may fit if the input is read in another way.
    fn is_misread(&self, input: &Input, error: &Error) -> bool {
        match error.kind() {
            ErrorKind::Input | ErrorKind::Data if input.presumes_keys() => true,
            ErrorKind::Data => {
                input.is_provisional() && !self.is_out_of_scope.load(Ordering::Relaxed)
            }
            _ => false,
        }
    }

    fn load(&self, task: Task, turn: Turn<'_>, tally: &mut Tally) -> Result<()> {
        // Ordinals grow with a row's position in the input, though they have gaps.
        let mut ordinal = turn.number << 32;
        for chunk in task {
            if self.buffer.is_closed() || turn.is_moot() {
                return Err(Error::cancelled());
            }
            let chunk = chunk?;
            let rows = chunk.batch.num_rows() as u64;
            let counts = ValueCounts::default();
            let (encoded, rejected) = self.encode(&chunk, ordinal, turn.number, &counts)?;
            tally.count(&counts);
            let kept: u64 = encoded.iter().map(|(_, group)| group.rows as u64).sum();
            // Adding may wait for a connection, and the decoded arrays need not.
            drop(chunk);
            self.buffer.add(ordinal, encoded)?;
            ordinal += rows;
            tally.sent += kept;
            tally.outside += rows - kept - rejected;
            self.monitor.update(|progress| progress.rows_read += rows);
        }
        Ok(())
    }

    /// Encodes a chunk of the task of this number, and counts its rows that were left out as bad.
    fn encode(
        &self,
        chunk: &Chunk,
        ordinal: u64,
        task: u64,
        counts: &ValueCounts,
    ) -> Result<(Encoded, u64)> {
        let Some(origin) = &chunk.origin else {
            return Ok((self.encoder.encode(chunk, ordinal, counts)?, 0));
        };
        let room = lock(&self.rejects).room();
        let mut found = Isolated::default();
        let isolated = self.encoder.isolate_bad_rows(chunk, ordinal, room, &mut found);
        if let Err(outside_scope) = isolated {
            self.is_out_of_scope.store(true, Ordering::Relaxed);
            return Err(outside_scope);
        }
        counts.add(&found.counts);
        let Isolated { encoded, misfits, .. } = found;
        let rejected = misfits.len() as u64;

        // The reader's own bad rows, such as those with too many fields, never reached the chunk.
        let mut bad_rows = Vec::new();
        for (row, error) in misfits {
            bad_rows.push(BadRow { error, text: origin.text(row) });
        }
        bad_rows.extend(origin.bad.iter().cloned());
        bad_rows.sort_by_key(|row| row.error.location().line);
        let mut rejects = lock(&self.rejects);
        rejects.blank_rows += origin.blank;
        rejects.repeated_headers += origin.headers;
        rejects.doubts.extend(&origin.doubts);
        for row in bad_rows {
            rejects.add(task, row)?;
        }
        Ok((encoded, rejected))
    }
}
