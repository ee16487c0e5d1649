//! For `new_files_only`: which files have landed in a table, and which are new.

use std::collections::{HashMap, HashSet};

use crate::base::error::{Error, Result, brief};
use crate::base::thread::on_thread;
use crate::coordinate::{Ledger, Receipt, Record, RecordKind};
use crate::input::{Dataset, Fragment};
use crate::publish::recover;
use crate::server::topology::Topology;

pub(super) const RESUMED: &str = "this run completed an earlier load that had reached only some shards or partitions; \
                                  newer files are left for the next run";

/// The files that one run loads.
#[derive(Default)]
pub(super) struct NewFiles {
    pub dataset: Dataset,
    /// What the ledger gets when they land.
    pub receipt: Receipt,
    pub warnings: Vec<String>,
    /// Whether newer files have to wait for the next run.
    pub leaves_more: bool,
}

impl NewFiles {
    /// The files of `dataset` that have not landed. If an earlier load reached only some shards, or
    /// is unfinished on another replica, its files are taken instead, so that it is completed before another begins.
    pub async fn among(dataset: Dataset, topology: &Topology, dry_run: bool) -> Result<Self> {
        if let Some(table) = dataset.tables().next() {
            return Err(Error::config(
                "new_files_only does not apply to a Delta table, whose files are rewritten",
            )
            .in_file(table.name())
            .with_hint("changes = true loads each commit once"));
        }
        let landed = Landed::read(topology, dry_run).await?.files;

        let mut new = Vec::new();
        let mut unfinished = Vec::new();
        let mut changed = Vec::new();
        for fragment in dataset.fragments {
            let Some(file) = landed.get(&fragment.key) else {
                new.push(fragment);
                continue;
            };
            if file.mark != fragment.file.mark() {
                changed.push(fragment.file.name.clone());
            }
            if file.shards_missing > 0 {
                unfinished.push(fragment);
            }
        }

        let mut warnings = Vec::new();
        if !changed.is_empty() {
            let names = brief(changed);
            warnings.push(format!("changed after they were loaded, and not loaded again: {names}"));
        }
        let resumes = !unfinished.is_empty();
        if resumes {
            warnings.push(RESUMED.to_owned());
        }
        let fragments = if resumes { unfinished } else { with_data(new).await? };
        let mut receipt = Vec::new();
        for fragment in &fragments {
            receipt.push(Record::File {
                name: fragment.key.clone(),
                shards: topology.shards.len(),
                mark: fragment.file.mark(),
            });
        }
        // The receipt has every name of a file, so that none of them is new to the next run.
        let dataset = Dataset { fragments }.without_aliases();
        Ok(Self { dataset, receipt, warnings, leaves_more: resumes })
    }
}

/// `fragments` without side files. An empty one may yet be written, and must not count as landed by then.
async fn with_data(fragments: Vec<Fragment>) -> Result<Vec<Fragment>> {
    on_thread(move || {
        let mut dataset = Dataset { fragments };
        dataset.pass_over_side_files();
        Ok(dataset.fragments)
    })
    .await
}

/// A file as it was when it landed.
pub(super) struct LandedFile {
    pub mark: String,
    /// Of the shards that the table had then, how many lack it.
    pub shards_missing: i64,
}

/// What the ledger says about the files of a table, by their keys.
pub(super) struct Landed {
    pub files: HashMap<String, LandedFile>,
    /// The last mark of each file that a load has set out to publish, and has not finished.
    pub attempted: HashMap<String, String>,
}

impl Landed {
    /// Unless this is a `dry_run`, interrupted appends are finished first.
    pub async fn read(topology: &Topology, dry_run: bool) -> Result<Self> {
        let mut landed: HashMap<String, LandedFile> = HashMap::new();
        let mut attempted = HashMap::new();
        for shard in topology.shards.iter().filter(|shard| shard.table.is_some()) {
            if !dry_run {
                Ledger::join(shard).await?;
            }
            let Some(ledger) = Ledger::find(shard).await? else {
                continue;
            };
            if !dry_run {
                recover::finish_appends(&shard.client, &shard.id).await?;
            }
            // A file counts once for this shard, as it was last recorded.
            let mut on_shard = HashMap::new();
            let commits = ledger.entries(RecordKind::Commit, None).await?;
            let committed: HashSet<_> = commits.into_iter().map(|entry| entry.load).collect();
            for entry in ledger.entries(RecordKind::File, None).await? {
                let Record::File { name, shards, mark } = entry.record else {
                    continue;
                };
                let file = LandedFile { mark, shards_missing: shards as i64 };
                if entry.is_done {
                    on_shard.insert(name, file);
                } else if committed.contains(&entry.load) {
                    // Its load was interrupted on another replica.
                    landed.entry(name).or_insert(file);
                } else {
                    attempted.insert(name, file.mark);
                }
            }
            for (name, file) in on_shard {
                landed.entry(name).or_insert(file).shards_missing -= 1;
            }
        }
        Ok(Self { files: landed, attempted })
    }
}
