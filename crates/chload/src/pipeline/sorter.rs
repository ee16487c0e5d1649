//! Collecting pieces by partition until they fill a block, in memory and past that on disk.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use tokio::sync::mpsc::Sender;

use super::Budget;
use crate::error::{Error, Result};
use crate::native::Piece;
use crate::source::{read_exact_at, temporary_file};

/// The most partitions in one load. A table stops taking inserts at 100,000 parts.
const MAX_PARTITIONS: usize = 50_000;

/// The most blocks in one request, so that the last requests of a load end together.
const MAX_BLOCKS: usize = 64;

/// The blocks of one request.
#[derive(Debug, Default)]
pub(crate) struct Parcel {
    pub blocks: Vec<Vec<Piece>>,
    pub rows: u64,
    pub bytes: usize,
}

pub(super) struct Sorter {
    budget: Budget,
    sender: Sender<Parcel>,
    bins: HashMap<u64, Bin>,
    /// The memory of all held pieces.
    held: usize,
    /// The temporary file, and its length.
    spill: Option<(Arc<File>, u64)>,
}

/// One partition's rows that are not yet sent. Each piece has the ordinal of its chunk.
#[derive(Default)]
struct Bin {
    held: Vec<(u64, Piece)>,
    spilled: Vec<(u64, Extent)>,
    weight: usize,
    bytes: usize,
}

/// A piece in the temporary file.
struct Extent {
    offset: u64,
    rows: usize,
    ends: Vec<usize>,
}

impl Sorter {
    pub fn new(budget: Budget, sender: Sender<Parcel>) -> Self {
        Self { budget, sender, bins: HashMap::new(), held: 0, spill: None }
    }

    /// Takes the pieces of one chunk. It blocks while the connections are busy, which is what holds
    /// the decoders back.
    pub fn add(&mut self, ordinal: u64, pieces: Vec<(u64, Piece)>) -> Result<()> {
        for (key, piece) in pieces {
            let bin = self.bins.entry(key).or_default();
            self.held += piece.weight();
            bin.weight += piece.weight();
            bin.bytes += piece.bytes.len();
            bin.held.push((ordinal, piece));
            if bin.bytes >= self.budget.block {
                let (full, mut parcel) = (std::mem::take(bin), Parcel::default());
                self.pack(full, &mut parcel)?;
                self.send(parcel)?;
            }
        }
        if self.bins.len() > MAX_PARTITIONS {
            return Err(Error::config(format!(
                "the input falls into more than {MAX_PARTITIONS} partitions"
            ))
            .with_hint("partition by a longer period, or load it in several runs"));
        }
        if self.held > self.budget.hold {
            self.spill().map_err(|error| {
                error.with_hint("TMPDIR names the folder for it, and --memory lessens the need")
            })?;
        }
        Ok(())
    }

    /// Sends what is left.
    pub fn finish(&mut self) -> Result<()> {
        let mut bins: Vec<_> = self.bins.drain().filter(|(_, bin)| bin.bytes > 0).collect();
        // Those in memory go first, and make room for those on disk.
        bins.sort_unstable_by_key(|(key, bin)| (!bin.spilled.is_empty(), *key));
        let mut parcel = Parcel::default();
        for (_, bin) in bins {
            self.pack(bin, &mut parcel)?;
            if parcel.bytes >= self.budget.block / 4 || parcel.blocks.len() == MAX_BLOCKS {
                self.send(std::mem::take(&mut parcel))?;
            }
        }
        if parcel.rows > 0 { self.send(parcel) } else { Ok(()) }
    }

    fn pack(&mut self, bin: Bin, parcel: &mut Parcel) -> Result<()> {
        let mut pieces = bin.held;
        for (ordinal, Extent { offset, rows, ends }) in bin.spilled {
            let length = ends.last().copied().unwrap_or(0);
            let read = self.spill.as_ref().map(|(file, _)| read_exact_at(file, offset, length));
            let bytes =
                read.transpose().map_err(|cause| Error::disk("read a temporary file", cause))?;
            pieces.push((ordinal, Piece { rows, bytes: bytes.unwrap_or_default().into(), ends }));
        }
        pieces.sort_by_key(|(ordinal, _)| *ordinal);
        self.held -= bin.weight;
        parcel.bytes += bin.bytes;
        parcel.rows += pieces.iter().map(|(_, piece)| piece.rows as u64).sum::<u64>();
        parcel.blocks.push(pieces.into_iter().map(|(_, piece)| piece).collect());
        Ok(())
    }

    fn send(&self, parcel: Parcel) -> Result<()> {
        self.sender.blocking_send(parcel).map_err(|_| Error::cancelled())
    }

    /// Moves the heaviest bins to disk, until an eighth of the room is free.
    fn spill(&mut self) -> Result<()> {
        let (file, length) = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert((Arc::new(temporary_file()?), 0)),
        };
        let mut bins: Vec<&mut Bin> = self.bins.values_mut().collect();
        bins.sort_unstable_by_key(|bin| bin.weight);
        while let Some(bin) = bins.pop().filter(|_| self.held > self.budget.hold / 8 * 7) {
            bin.held.sort_by_key(|(ordinal, _)| *ordinal);
            let (ordinals, pieces): (Vec<u64>, Vec<Piece>) =
                std::mem::take(&mut bin.held).into_iter().unzip();
            let Piece { rows, bytes, ends } = Piece::join(&pieces);
            (&**file)
                .write_all(&bytes)
                .map_err(|cause| Error::disk("write a temporary file", cause))?;
            let extent = Extent { offset: *length, rows, ends };
            bin.spilled.push((ordinals.first().copied().unwrap_or(0), extent));
            *length += bytes.len() as u64;
            self.held -= std::mem::take(&mut bin.weight);
        }
        Ok(())
    }
}
