//! How the ledger knows the input of a write, and whether that input has landed.

use super::query;
use crate::base::error::Result;
use crate::base::thread::on_thread;
use crate::coordinate::{Ledger, LoadStatus, Receipt, Record, RecordKind};
use crate::input::{Fingerprint, Input};
use crate::options::{BoundSql, WriteOptions};
use crate::plan::Request;
use crate::server::topology::Topology;

/// The fingerprint under `--trust-load-id`. It is a stored format.
const ANY_INPUT: &str = "any";

/// What a load id stands for. It hands `input` back, which another thread may have had to read.
pub(super) async fn fingerprint(
    mut input: Input,
    query: Option<&BoundSql>,
    options: &WriteOptions,
) -> Result<(Fingerprint, Input)> {
    let text = match query {
        _ if options.trust_load_id => ANY_INPUT.to_owned(),
        Some(query) => query::fingerprint(query),
        None => return on_thread(move || Ok((input.fingerprint()?, input))).await,
    };
    Ok((Fingerprint { text, without_folders: None }, input))
}

/// The receipt for the load id `id`. The fingerprint that the ledger has for it stands if the id is
/// trusted, or if it is from before folders were columns.
pub(super) async fn for_load_id(
    id: &str,
    fingerprint: Fingerprint,
    topology: &Topology,
) -> Result<Receipt> {
    let record = |fingerprint| Record::Load { id: id.to_owned(), fingerprint };
    let is_trusted = fingerprint.text == ANY_INPUT;
    let without_folders = fingerprint.without_folders.map(record);
    if is_trusted || without_folders.is_some() {
        for shard in topology.shards.iter().filter(|shard| shard.table.is_some()) {
            let Some(ledger) = Ledger::find(shard).await? else {
                continue;
            };
            for entry in ledger.entries(RecordKind::Load, Some(id)).await? {
                if is_trusted || Some(&entry.record) == without_folders.as_ref() {
                    return Ok(vec![entry.record]);
                }
            }
        }
    }
    Ok(vec![record(fingerprint.text)])
}

/// How far the input has come. On a cluster it counts as new unless every shard has all of it; each
/// shard then finds out for itself, under its lease.
pub(super) async fn status(
    topology: &Topology,
    request: &Request,
    receipt: &Receipt,
) -> Result<LoadStatus> {
    let is_distributed = topology.distributed.is_some();
    // The shards may all have the rows while the `Distributed` table still lacks their columns.
    let may_need_columns = is_distributed && request.options.schema_evolution.alters();
    if !topology.exists() || may_need_columns {
        return Ok(LoadStatus::New);
    }
    let mut status = LoadStatus::New;
    for shard in &topology.shards {
        status = LoadStatus::of(shard, receipt).await?;
        if is_distributed && !matches!(status, LoadStatus::Landed { .. }) {
            return Ok(LoadStatus::New);
        }
    }
    Ok(status)
}
