//! Which single files have landed in a table, and which are new.

use std::collections::HashMap;

use crate::base::error::{Result, brief};
use crate::coordinate::{Ledger, Receipt, Record, RecordKind};
use crate::input::Fragment;
use crate::publish::recover;
use crate::server::topology::Topology;

/// What goes with a load of new files.
#[derive(Default)]
pub(super) struct NewFiles {
    pub receipt: Receipt,
    pub warnings: Vec<String>,
    /// Whether newer files have to wait for the next run.
    pub leaves_more: bool,
}

impl NewFiles {
    /// Keeps those of `files` that are due.
    pub async fn among(
        files: &mut Vec<Fragment>,
        topology: &Topology,
        dry_run: bool,
    ) -> Result<Self> {
        let landed = landed_files(topology, dry_run).await?;
        let entry = |file: &Fragment| landed.get(&file.key);
        let has_changed =
            |file: &&Fragment| entry(file).is_some_and(|own| own.mark != file.file.mark());
        let changed = brief(files.iter().filter(has_changed).map(|file| &file.file.name));
        let mut warnings = Vec::new();
        if !changed.is_empty() {
            warnings
                .push(format!("changed after they were loaded, and not loaded again: {changed}"));
        }
        // A load that reached only some shards is completed before another begins.
        let is_unfinished = |file: &Fragment| entry(file).is_some_and(|own| own.shards_missing > 0);
        let resumes = files.iter().any(is_unfinished);
        if resumes {
            let done = "this run completed one that had reached only some shards";
            warnings.push(format!("{done}; newer files are left for the next"));
        }
        files.retain(|file| if resumes { is_unfinished(file) } else { entry(file).is_none() });
        let shards = topology.shards.len();
        let record = |file: &Fragment| Record::File {
            name: file.key.clone(),
            shards,
            mark: file.file.mark(),
        };
        let receipt = files.iter().map(record).collect();
        Ok(Self { receipt, warnings, leaves_more: resumes })
    }
}

/// A file as it was when it landed.
struct Landed {
    mark: String,
    /// Of the shards that the table had then, how many lack it.
    shards_missing: i64,
}

/// Each file that has landed in a table.
/// Unless this is a `dry_run`, interrupted appends are finished first.
async fn landed_files(topology: &Topology, dry_run: bool) -> Result<HashMap<String, Landed>> {
    let mut landed: HashMap<String, Landed> = HashMap::new();
    for shard in topology.shards.iter().filter(|shard| shard.table.is_some()) {
        let Some(ledger) = Ledger::find(&shard.client, &shard.id).await? else {
            continue;
        };
        if !dry_run {
            recover::finish_appends(&shard.client, &shard.id).await?;
        }
        // A file counts once for this shard, as it was last recorded.
        let mut on_shard = HashMap::new();
        for entry in ledger.entries(RecordKind::File, None).await? {
            if entry.is_done
                && let Record::File { name, shards, mark } = entry.record
            {
                on_shard.insert(name, Landed { mark, shards_missing: shards as i64 });
            }
        }
        for (name, file) in on_shard {
            landed.entry(name).or_insert(file).shards_missing -= 1;
        }
    }
    Ok(landed)
}
