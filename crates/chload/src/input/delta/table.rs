//! A Delta table at one commit, and the files that hold its rows.

use std::path::Path;
use std::sync::Arc;

use delta_kernel::scan::state::ScanFile;
use delta_kernel::{KernelError, Snapshot, SnapshotRef};

use super::commits::CommitActions;
use super::log::{Log, ROOT};
use super::part::{Part, Vector};
use super::revision::{Heads, Revision};
use crate::base::error::{Error, Result, brief};
use crate::input::bucket::Stores;
use crate::input::file::InputFile;
use crate::input::fingerprint::hash_bytes;

/// Which rows of a table are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeltaRows {
    All,
    /// Those that the commits from this one on have inserted.
    NewRows {
        first: u64,
    },
    /// Those that these commits have removed or added, in that order for each commit.
    Changes {
        first: u64,
    },
}

#[derive(Clone)]
pub(crate) struct DeltaTable {
    pub(super) log: Arc<Log>,
    pub(super) snapshot: SnapshotRef,
    /// Its path relative to the job's folder, by which a watch knows it.
    pub key: String,
    pub rows: DeltaRows,
}

/// What there is at a path.
pub(in crate::input) enum Lookup {
    NoTable,
    NoSuchCommit,
    Found(DeltaTable),
}

impl DeltaTable {
    /// The table at `path`, which belongs to a job in the folder `base`.
    pub(in crate::input) fn find(
        base: &Path,
        path: &Path,
        revision: Revision,
        stores: &Stores,
        heads: &mut Heads,
    ) -> Result<Lookup> {
        let Some(log) = Log::find(path, stores)? else {
            return Ok(Lookup::NoTable);
        };
        let newest = log.ask(|engine| match Snapshot::builder_for(ROOT).build(engine) {
            Err(KernelError::EmptyLog) => Ok(None),
            built => built.map(Some),
        })?;
        let Some(newest) = newest else {
            return Ok(Lookup::NoSuchCommit);
        };
        let relative = path.strip_prefix(base).unwrap_or(path).to_string_lossy();
        let key = relative.trim_start_matches("./").trim_end_matches('/').to_owned();
        let Some(commit) = heads.resolve(
            &key,
            newest.table_configuration().metadata().id(),
            revision,
            newest.version(),
        ) else {
            return Ok(Lookup::NoSuchCommit);
        };
        let table = Self { log: Arc::new(log), snapshot: newest, key, rows: DeltaRows::All };
        Ok(Lookup::Found(table.at(commit)?))
    }

    /// The same table at another commit.
    pub fn at(&self, commit: u64) -> Result<Self> {
        if commit == self.commit() {
            return Ok(self.clone());
        }
        // Its message is plainer than the kernel's.
        self.file_of(commit)?;
        let snapshot =
            self.log.ask(|engine| Snapshot::builder_for(ROOT).at_version(commit).build(engine))?;
        Ok(Self { snapshot, ..self.clone() })
    }

    pub fn name(&self) -> &str {
        &self.log.name
    }

    pub fn commit(&self) -> u64 {
        self.snapshot.version()
    }

    /// A table that is created anew at the same path has another id.
    pub fn id(&self) -> &str {
        self.snapshot.table_configuration().metadata().id()
    }

    /// A hash of the record of `commit`, unless that has been cleaned away.
    pub fn digest(&self, commit: u64) -> Result<Option<String>> {
        let Some(file) = self.log.find_commit_file(commit)? else {
            return Ok(None);
        };
        let hash = hash_bytes(&file, &mut [0; 1 << 16])
            .map_err(|error| file.store_failure().unwrap_or(error))?;
        Ok(Some(format!("{hash:032x}")))
    }

    /// The error for changes that cannot be loaded, with the way to go on.
    pub fn cannot_follow(&self, why: impl Into<String>) -> Error {
        Error::input(why).in_file(self.name()).with_hint(
            "give the job a new table, or drop its table; the next run then loads all rows",
        )
    }

    /// The error for a file of the log or of data that has been removed.
    pub(super) fn lacks(&self, what: &str) -> Error {
        let why = format!("{what} is gone, as after VACUUM or a cleanup of the log");
        if self.rows == DeltaRows::All {
            Error::input(why).in_file(self.name())
        } else {
            self.cannot_follow(why)
        }
    }

    fn actions(&self, commit: u64) -> Result<CommitActions> {
        CommitActions::read(&self.file_of(commit)?)
    }

    fn file_of(&self, commit: u64) -> Result<InputFile> {
        self.log.find_commit_file(commit)?.ok_or_else(|| self.lacks(&format!("commit {commit}")))
    }

    pub(in crate::input) fn commit_file(&self) -> Result<InputFile> {
        self.file_of(self.commit())
    }

    /// The parts that hold its rows, in order, and any warning about them.
    pub(super) fn parts(&self) -> Result<(Vec<Part>, Option<String>)> {
        // This refuses the features that the kernel cannot read.
        let scan = self.log.ask(|_| self.snapshot.clone().scan_builder().build())?;
        let mut parts = Vec::new();
        match self.rows {
            DeltaRows::NewRows { first } => return self.new_rows(first),
            DeltaRows::Changes { first } => {
                for commit in first..=self.commit() {
                    parts.extend(self.actions(commit)?.all_changes());
                }
            }
            DeltaRows::All => {
                let mut files: Vec<ScanFile> = self.log.ask(|engine| {
                    let mut batches = scan.scan_metadata(engine)?;
                    batches.try_fold(Vec::new(), |files, batch| {
                        batch?.visit_scan_files(files, Vec::push)
                    })
                })?;
                // The log is read backwards, and among the rows of one key the later may win.
                files.sort_by(|a, b| {
                    (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path))
                });
                parts.extend(files.into_iter().map(live_rows));
            }
        }
        Ok((parts, None))
    }

    fn new_rows(&self, first: u64) -> Result<(Vec<Part>, Option<String>)> {
        let mut parts = Vec::new();
        let mut removing = Vec::new();
        for commit in first..=self.commit() {
            let actions = self.actions(commit)?;
            let mut new_rows = actions.new_rows();
            if actions.is_restore
                || (actions.may_rewrite_rows() && !self.at(commit)?.has_change_feed())
            {
                new_rows = self.without_empty(new_rows)?;
                if !new_rows.is_empty() {
                    return Err(Error::input(format!("commit {commit} rewrites or restores rows, and no change feed tells which are new"))
                        .in_file(self.name())
                        .with_hint("apply it with mode = \"upsert\"; delta.enableChangeDataFeed on the table helps with later commits"));
                }
            }
            if actions.removes_rows() {
                removing.push(commit);
            }
            parts.extend(new_rows);
        }
        if removing.is_empty() {
            return Ok((parts, None));
        }
        let warning = format!(
            "an append does not apply the deletes and updates in these commits of {}: {}",
            self.name(),
            brief(removing)
        );
        Ok((parts, Some(warning)))
    }

    /// `parts` without those of files whose deletion vector has only grown.
    fn without_empty(&self, parts: Vec<Part>) -> Result<Vec<Part>> {
        let mut with_rows = Vec::new();
        for part in parts {
            if let (Some(only), Some(except)) = (&part.only, &part.except) {
                let dead = except.rows(&self.log)?;
                if only.rows(&self.log)?.iter().all(|row| dead.binary_search(row).is_ok()) {
                    continue;
                }
            }
            with_rows.push(part);
        }
        Ok(with_rows)
    }

    fn has_change_feed(&self) -> bool {
        self.snapshot.table_properties().enable_change_data_feed == Some(true)
    }
}

fn live_rows(file: ScanFile) -> Part {
    Part {
        uri: file.path,
        partition_values: file.partition_values,
        except: if file.dv_info.has_vector() {
            Some(Vector::OfSnapshot(file.dv_info))
        } else {
            None
        },
        only: None,
        removes: false,
        change_types: None,
    }
}
