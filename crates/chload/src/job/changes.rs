//! For `changes`: which commits of a Delta table have landed in a table, and which are next.
//!
//! The ledger knows each load as one file, named for the Delta table's id and the load's first commit.
//! So it lands together with its rows, and two loads that start at the same commit conflict.

use super::landed::{Landed, NewFiles, RESUMED};

use crate::base::error::{Error, Result};
use crate::base::thread::on_thread;
use crate::coordinate::Record;
use crate::input::{Dataset, DeltaRows, DeltaTable};
use crate::options::{DeleteWhen, Duplicates, Mode, WriteOptions};
use crate::plan::Following;
use crate::server::topology::Topology;

const NAMES: &str = "_delta_log/";

/// What the ledger has about a load, besides its name. Its text is a stored format.
#[derive(Clone)]
struct LoadMark {
    last: u64,
    /// Of that commit's contents.
    digest: String,
    /// Where the Delta table was.
    path: String,
}

impl LoadMark {
    fn of(table: &DeltaTable) -> Result<Self> {
        Ok(Self {
            last: table.commit(),
            digest: table.digest(table.commit())?.unwrap_or_default(),
            path: table.name().to_owned(),
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let (last, rest) = text.split_once(' ')?;
        let (digest, path) = rest.split_once(' ')?;
        Some(Self { last: last.parse().ok()?, digest: digest.to_owned(), path: path.to_owned() })
    }

    fn text(&self) -> String {
        format!("{} {} {}", self.last, self.digest, self.path)
    }
}

/// Some commits that have not landed, or not wholly.
pub(super) struct NextLoad {
    pub files: NewFiles,
    rows: DeltaRows,
    /// Whether an earlier run may have published a part of it.
    is_repeat: bool,
}

impl NextLoad {
    /// `None` if all commits of `table` have landed.
    pub async fn of(
        table: &DeltaTable,
        mode: &Mode,
        topology: &Topology,
        dry_run: bool,
    ) -> Result<Option<Self>> {
        let chain = Chain {
            landed: Landed::read(topology, dry_run).await?,
            table: table.clone(),
            is_append: mode.is_append(),
            shards: topology.shards.len(),
        };
        on_thread(move || chain.next_load()).await
    }

    /// Makes an upsert in this `mode` apply the commits, and says what it is given.
    pub fn adapt(&mut self, mode: &mut Mode, options: &mut WriteOptions) -> Option<Following> {
        let Mode::Upsert { duplicates, .. } = mode else {
            return None;
        };
        if options.keep_old.take().is_some() {
            self.files.warnings.push("keep_old has no effect with changes: after an undo, later commits would change the wrong rows".to_owned());
        }
        if self.rows == DeltaRows::All {
            return Some(Following::Snapshot);
        }
        let checks_keys = *duplicates == Duplicates::Error && !self.is_repeat;
        // One key may leave and enter many times.
        *duplicates = Duplicates::Last;
        options.delete_when = Some(DeleteWhen::of_commits());
        Some(Following::Changes { checks_keys })
    }
}

/// The loads of one Delta table into one table, each of which starts after the one before.
struct Chain {
    landed: Landed,
    table: DeltaTable,
    is_append: bool,
    shards: usize,
}

impl Chain {
    fn name(&self, start: u64) -> String {
        format!("{NAMES}{}@{start}", self.table.id())
    }

    fn next_load(&self) -> Result<Option<NextLoad>> {
        let mut start = 0;
        let mut previous = None;
        while let Some(load) = self.landed.files.get(&self.name(start)) {
            let mark = self.read_mark(&load.mark, start)?;
            if load.shards_missing > 0 {
                return self.load(start, Some(mark)).map(Some);
            }
            start = mark.last + 1;
            previous = Some(mark);
        }
        if let Some(mark) = previous {
            self.require_same(&mark)?;
        } else {
            self.require_no_predecessor()?;
            // A later commit's rows would not show which of that upsert's keys have been deleted since.
            if let Some(mark) = self.landed.attempted.get(&self.name(0)).filter(|_| !self.is_append)
            {
                return self.load(0, Some(self.read_mark(mark, 0)?)).map(Some);
            }
        }
        if start > self.table.commit() {
            return Ok(None);
        }
        self.load(start, None).map(Some)
    }

    /// The load from `start` to the newest commit, or as far as the `unfinished` one went.
    fn load(&self, start: u64, unfinished: Option<LoadMark>) -> Result<NextLoad> {
        let is_repeat =
            unfinished.is_some() || self.landed.attempted.contains_key(&self.name(start));
        let mark = unfinished.map_or_else(|| LoadMark::of(&self.table), Ok)?;
        let mut table = self.table.at(mark.last)?;
        table.rows = match start {
            0 => DeltaRows::All,
            first if self.is_append => DeltaRows::NewRows { first },
            first => DeltaRows::Changes { first },
        };
        let rows = table.rows;
        let leaves_more = mark.last < self.table.commit();
        let files = NewFiles {
            dataset: Dataset::of_table(table)?,
            receipt: vec![Record::File {
                name: self.name(start),
                shards: self.shards,
                mark: mark.text(),
            }],
            warnings: if leaves_more { vec![RESUMED.to_owned()] } else { Vec::new() },
            leaves_more,
        };
        Ok(NextLoad { files, rows, is_repeat })
    }

    fn read_mark(&self, text: &str, start: u64) -> Result<LoadMark> {
        match LoadMark::parse(text) {
            Some(mark) if (start..=self.table.commit()).contains(&mark.last) => Ok(mark),
            _ => Err(Error::input("later commits of it have been loaded than it has")
                .in_file(self.table.name())
                .with_hint("if it was set back, load it into a new table")),
        }
    }

    /// A copy, or a table that was restored from a backup, has the same id and other commits.
    fn require_same(&self, mark: &LoadMark) -> Result<()> {
        if self.table.digest(mark.last)?.is_none_or(|digest| digest == mark.digest) {
            return Ok(());
        }
        Err(self
            .table
            .cannot_follow(format!("its commit {} is not the one that was loaded", mark.last)))
    }

    fn require_no_predecessor(&self) -> Result<()> {
        let mut loads = self.landed.files.iter().filter(|(name, _)| name.starts_with(NAMES));
        if loads.any(|(_, load)| {
            LoadMark::parse(&load.mark).is_some_and(|mark| mark.path == self.table.name())
        }) {
            return Err(self.table.cannot_follow("it has been created anew since it was loaded"));
        }
        Ok(())
    }
}
