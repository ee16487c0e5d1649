//! The versions of inputs, and what the ledger says has been consumed.

use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::thread::on_thread;
use crate::coordinate::{Ledger, Receipt, Record, RecordKind};
use crate::input::bucket::Stores;
use crate::input::{Dataset, locate};
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;

/// The dataset that each of `patterns` stands for now.
pub(super) async fn locate_each(
    base: &Path,
    patterns: &[PathBuf],
    stores: &Stores,
) -> Result<Vec<Dataset>> {
    let base = base.to_owned();
    let patterns = patterns.to_vec();
    let stores = stores.clone();
    on_thread(move || patterns.iter().map(|pattern| locate(&base, pattern, &stores)).collect())
        .await
}

/// What a table's ledger gets for the run `id`, after so many `earlier` outputs to the same table.
pub(super) fn receipt(id: &str, earlier: usize) -> Receipt {
    let run = if earlier == 0 { id.to_owned() } else { format!("{id} {earlier}") };
    vec![Record::Version { run }]
}

/// The last version that a subscriber consumed. Its number is part of the id of the next load, so
/// that all who see the same version after it load it once between them.
#[derive(Debug, Default)]
pub(super) struct Consumed {
    pub number: u64,
    pub version: String,
    /// Versions that other watchers loaded under the same number.
    pub rivals: Vec<String>,
}

impl Consumed {
    pub async fn read(client: &Client, anchor: &TableId, subscriber: &str) -> Result<Self> {
        let Some(ledger) = Ledger::find(client, anchor).await? else {
            return Ok(Self::default());
        };
        let mut last = Self::default();
        for entry in ledger.entries(RecordKind::Consumed, Some(subscriber)).await? {
            let Record::Consumed { number, version, .. } = entry.record else {
                continue;
            };
            if number > last.number {
                last = Self { number, version, rivals: Vec::new() };
            } else if number == last.number {
                last.rivals.push(std::mem::replace(&mut last.version, version));
            }
        }
        Ok(last)
    }

    /// Enters `version` as the one after this.
    pub async fn record(
        &self,
        version: &str,
        client: &Client,
        anchor: &TableId,
        subscriber: &str,
    ) -> Result<()> {
        catalog::ensure_database(client, &anchor.database).await?;
        let record = Record::Consumed {
            subscriber: subscriber.to_owned(),
            number: self.number + 1,
            version: version.to_owned(),
        };
        // No load writes it, and it counts without a `Done`.
        Ledger::open(client, anchor).await?.add("", &[record]).await
    }
}
