//! For `new_files_only`: which files have landed in a table, and which are new.

use std::collections::{HashMap, HashSet};

use crate::base::error::{Result, brief};
use crate::base::thread::on_thread;
use crate::coordinate::{Ledger, Receipt, Record, RecordKind};
use crate::input::{Dataset, Fragment};
use crate::publish::recover;
use crate::server::topology::Topology;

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
        let landed = landed_files(topology, dry_run).await?;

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
            warnings.push(
                "this run completed an earlier load that had reached only some shards or partitions; \
                 newer files are left for the next run"
                    .to_owned(),
            );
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
struct LandedFile {
    mark: String,
    /// Of the shards that the table had then, how many lack it.
    shards_missing: i64,
}

/// Each file that has landed in a table, by its key. Unless this is a `dry_run`, interrupted
/// appends are finished first.
async fn landed_files(topology: &Topology, dry_run: bool) -> Result<HashMap<String, LandedFile>> {
    let mut landed: HashMap<String, LandedFile> = HashMap::new();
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
            }
        }
        for (name, file) in on_shard {
            landed.entry(name).or_insert(file).shards_missing -= 1;
        }
    }
    Ok(landed)
}
