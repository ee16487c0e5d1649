//! Which single files have landed in a table, and which are new.

use std::collections::HashMap;
use std::path::Path;

use super::version::key;
use crate::base::error::{Result, brief};
use crate::execute::{self, Ledger, Receipt};
use crate::input::InputFile;
use crate::server::topology::Topology;

/// What goes with a load of new files.
#[derive(Default)]
pub(super) struct NewFiles {
    pub receipt: Option<Receipt>,
    pub warnings: Vec<String>,
    /// Whether newer files have to wait for the next run.
    pub leaves_more: bool,
}

impl NewFiles {
    /// Keeps those of `files` that are due. The ledger has their names relative to `base`.
    pub async fn among(
        files: &mut Vec<InputFile>,
        base: &Path,
        topology: &Topology,
        dry_run: bool,
    ) -> Result<Self> {
        let landed = landed_files(topology, dry_run).await?;
        let entry = |file: &InputFile| landed.get(key(file, base));
        let has_changed =
            |file: &&InputFile| entry(file).is_some_and(|own| own.mark != file.mark());
        let changed = brief(files.iter().filter(has_changed).map(|file| &file.name));
        let mut warnings = Vec::new();
        if !changed.is_empty() {
            warnings
                .push(format!("changed after they were loaded, and not loaded again: {changed}"));
        }
        // A load that reached only some shards is completed before another begins.
        let is_unfinished =
            |file: &InputFile| entry(file).is_some_and(|own| own.shards_missing > 0);
        let resumes = files.iter().any(is_unfinished);
        if resumes {
            let done = "this run completed one that had reached only some shards";
            warnings.push(format!("{done}; newer files are left for the next"));
        }
        files.retain(|file| if resumes { is_unfinished(file) } else { entry(file).is_none() });
        let shards = topology.places.len();
        let entered = |file| (key(file, base).to_owned(), format!("{shards} {}", file.mark()));
        let receipt = Receipt { kind: FILE, entries: files.iter().map(entered).collect() };
        Ok(Self { receipt: Some(receipt), warnings, leaves_more: resumes })
    }
}

/// The kind of the ledger's entries for single files.
const FILE: &str = "file";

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
    for place in &topology.places {
        let Some(ledger) =
            Ledger::find(&place.client, &place.id).await?.filter(|_| place.table.is_some())
        else {
            continue;
        };
        if !dry_run {
            execute::finish_appends(&place.client, &place.id).await?;
        }
        let done = ledger.entries(FILE, None).await?.into_iter().filter(|entry| entry.done);
        for (key, mark) in done.map(|entry| (entry.key, entry.value)).collect::<HashMap<_, _>>() {
            let (shards, mark) = mark.split_once(' ').unwrap_or_default();
            let first =
                || Landed { mark: mark.to_owned(), shards_missing: shards.parse().unwrap_or(1) };
            landed.entry(key).or_insert_with(first).shards_missing -= 1;
        }
    }
    Ok(landed)
}
