//! The versions of a subscriber's inputs, and which of them the ledger says it has consumed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::thread::on_thread;
use crate::coordinate::{Ledger, Receipt, Record, RecordKind};
use crate::input::bucket::Stores;
use crate::input::{Dataset, Head, Heads, locate};
use crate::options::WriteOptions;
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::shard::Shard;
use crate::server::topology::Topology;

/// The files of a subscriber at one moment.
pub(super) struct Listing {
    /// One dataset for each input.
    pub inputs: Vec<Dataset>,
    /// That of the triggers or, if there are none, of the inputs. It is `None` while those have no
    /// files. If those include Delta tables, it ends in their heads, as JSON after a space.
    pub version: Option<String>,
    /// That of all inputs and triggers that are no Delta tables, if there are any. Only those can be
    /// half written.
    pub files_version: Option<String>,
}

impl Listing {
    /// Locates `inputs` and `triggers`, which belong to a job in the folder `base`.
    pub async fn take(
        base: &Path,
        inputs: &[PathBuf],
        triggers: &[PathBuf],
        stores: &Stores,
        mut heads: Heads,
    ) -> Result<Self> {
        let base = base.to_owned();
        let inputs = inputs.to_vec();
        let triggers = triggers.to_vec();
        let stores = stores.clone();

        on_thread(move || {
            let locate_each = |patterns: &[PathBuf], heads: &mut Heads| -> Result<Vec<Dataset>> {
                patterns.iter().map(|pattern| locate(&base, pattern, &stores, heads)).collect()
            };
            // A writer touches the triggers last. So with those listed first, the inputs are at least
            // as new.
            let triggers = locate_each(&triggers, &mut heads)?;
            let heads_of_triggers = heads.found.clone();
            let inputs = locate_each(&inputs, &mut heads)?;
            let version = if triggers.is_empty() {
                version_of(&Dataset::concat(&inputs), &heads.found)
            } else {
                version_of(&Dataset::concat(&triggers), &heads_of_triggers)
            };
            let files = Dataset::concat(&[&triggers[..], &inputs[..]].concat()).files();
            Ok(Self { inputs, version, files_version: version_of(&files, &BTreeMap::new()) })
        })
        .await
    }
}

fn version_of(dataset: &Dataset, heads: &BTreeMap<String, Head>) -> Option<String> {
    if dataset.is_empty() {
        None
    } else if heads.is_empty() {
        Some(dataset.version())
    } else {
        Some(format!("{} {}", dataset.version(), serde_json::json!(heads)))
    }
}

/// The commit of each Delta table in a `version`.
pub(super) fn heads_in(version: &str) -> BTreeMap<String, Head> {
    let heads = version.split_once(' ').and_then(|(_, heads)| serde_json::from_str(heads).ok());
    heads.unwrap_or_default()
}

/// What the ledger gets when an output of the run `id` lands. `earlier` counts the outputs of that
/// run before it that go to the same table.
pub(super) fn receipt(id: &str, earlier: usize) -> Receipt {
    let run = if earlier == 0 { id.to_owned() } else { format!("{id} {earlier}") };
    vec![Record::Version { run }]
}

/// How the ledger knows a subscriber.
pub(super) struct SubscriberId {
    /// Its first table, under which the consumed versions are recorded.
    pub table: TableId,
    /// A digest of its paths and tables.
    pub name: String,
}

impl SubscriberId {
    /// The tables whose ledgers have the consumed versions. New ones go to the last. A `Distributed`
    /// table is another on each server, so its first shard stands in for it if that is replicated.
    async fn homes(&self, client: &Client) -> Result<Vec<Shard>> {
        let topology = Topology::of(client, &self.table, &WriteOptions::default()).await?;
        let Some(distributed) = topology.distributed else {
            return Ok(topology.shards);
        };
        let mut homes = vec![Shard::observe(&distributed.cluster.entry, &self.table).await?];
        homes.extend(topology.shards.into_iter().take(1).filter(|shard| shard.keeper.is_some()));
        Ok(homes)
    }
}

/// The last version that a subscriber consumed.
#[derive(Default)]
pub(super) struct Consumed {
    /// Versions are counted from 1.
    number: u64,
    pub version: String,
    /// The versions that other watchers recorded under the same number, before this one.
    pub concurrent: Vec<String>,
}

impl Consumed {
    pub async fn read(client: &Client, subscriber: &SubscriberId) -> Result<Self> {
        let mut last = Self::default();
        let mut entries = Vec::new();
        for home in subscriber.homes(client).await? {
            Ledger::join(&home).await?;
            if let Some(ledger) = Ledger::find(&home).await? {
                entries.extend(ledger.entries(RecordKind::Consumed, Some(&subscriber.name)).await?);
            }
        }
        for entry in entries {
            let Record::Consumed { number, version, .. } = entry.record else {
                continue;
            };
            if number > last.number {
                last = Self { number, version, concurrent: Vec::new() };
            } else if number == last.number {
                last.concurrent.push(std::mem::replace(&mut last.version, version));
            }
        }
        Ok(last)
    }

    /// The heads at which each Delta table is one commit further, if it has one.
    pub fn next_heads(&self) -> Heads {
        let mut heads = Heads::default();
        for (table, head) in
            self.concurrent.iter().chain([&self.version]).flat_map(|version| heads_in(version))
        {
            let is_behind = heads
                .consumed
                .get(&table)
                .is_some_and(|other| other.id == head.id && other.commit > head.commit);
            if !is_behind {
                heads.consumed.insert(table, head);
            }
        }
        heads
    }

    /// The id of the run that loads `version` after this one. All watchers that see that version
    /// next give the run the same id, so they load it once between them.
    pub fn next_run_id(&self, subscriber: &SubscriberId, version: &str) -> String {
        format!("{} {} {version}", subscriber.name, self.number + 1)
    }

    /// Records `version` as the one after this.
    pub async fn record_next(
        &self,
        client: &Client,
        subscriber: &SubscriberId,
        version: &str,
    ) -> Result<()> {
        catalog::ensure_database(client, &subscriber.table.database).await?;
        let record = Record::Consumed {
            subscriber: subscriber.name.clone(),
            number: self.number + 1,
            version: version.to_owned(),
        };
        // The record belongs to no load, so it has no load's name and needs no `Done`.
        if let Some(home) = subscriber.homes(client).await?.last() {
            Ledger::open(home).await?.add("", &[record]).await?;
        }
        Ok(())
    }
}
