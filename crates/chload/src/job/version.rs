//! The versions of inputs, and what the ledger says has been consumed.

use std::path::{Path, PathBuf};

use twox_hash::XxHash3_128 as Hasher;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::thread::on_thread;
use crate::coordinate::{Ledger, Receipt, Record, RecordKind};
use crate::input::bucket::Stores;
use crate::input::{InputFile, listing};
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;

/// The files that some paths stand for at one moment, path by path.
#[derive(Clone, Default)]
pub(super) struct Listing(pub Vec<Vec<InputFile>>);

impl Listing {
    pub async fn take(paths: &[PathBuf], stores: &Stores) -> Result<Self> {
        let (paths, stores) = (paths.to_vec(), stores.clone());
        on_thread(move || paths.iter().map(|path| listing::find(path, &stores)).collect())
            .await
            .map(Self)
    }

    pub fn files(&self) -> impl Iterator<Item = &InputFile> {
        self.0.iter().flatten()
    }

    /// A store that fails under a decoder looks like a damaged file. This gives the true cause, which
    /// a retry may cure.
    pub fn explain(&self, error: Error) -> Error {
        let is_input = error.kind() == ErrorKind::Input;
        self.files().filter(|_| is_input).find_map(InputFile::store_failure).unwrap_or(error)
    }

    /// Text that changes when a file comes, goes or changes. The ledger keeps it, so what goes into it
    /// must stay as it is.
    pub fn version(&self, base: &Path) -> String {
        digest(self.files().flat_map(|file| [key(file, base).to_owned(), file.mark()]))
    }
}

/// A file's name in the ledger: relative to the job, so that the job's folder can move.
pub(super) fn key<'a>(file: &'a InputFile, base: &Path) -> &'a str {
    Path::new(&*file.name).strip_prefix(base).ok().and_then(Path::to_str).unwrap_or(&file.name)
}

/// What a table's ledger gets for the run `id`, after so many `earlier` outputs to the same table.
pub(super) fn receipt(id: &str, earlier: usize) -> Receipt {
    let run = if earlier == 0 { id.to_owned() } else { format!("{id} {earlier}") };
    vec![Record::Version { run }]
}

pub(super) fn digest(parts: impl IntoIterator<Item = String>) -> String {
    let mut hasher = Hasher::new();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write(&[0]);
    }
    format!("{:032x}", hasher.finish_128())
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
