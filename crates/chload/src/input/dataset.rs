//! The files that an input consists of at one moment, and their version.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use twox_hash::XxHash3_128 as Hasher;

use super::delta::DeltaTable;
use super::file::InputFile;
use super::folders::{self, Pruning};
use crate::base::error::{Error, ErrorKind, Result};

/// The fragments of an input, in the order of their rows.
#[derive(Clone, Default)]
pub(crate) struct Dataset {
    pub fragments: Vec<Fragment>,
}

/// One file of a dataset. Its format is not known until it is opened, since its first bytes decide.
#[derive(Clone)]
pub(crate) struct Fragment {
    pub file: InputFile,
    /// The file's name in the ledger. It is relative to the job's folder, so that the folder can
    /// move.
    pub key: String,
    /// If set, the rows are this table's, and the file is the record of its commit.
    pub table: Option<DeltaTable>,
}

impl Dataset {
    /// The dataset of `files`, with keys relative to the folder `base`.
    pub fn new(base: &Path, files: Vec<InputFile>) -> Self {
        let fragments = files.into_iter().map(|file| Fragment::new(base, file)).collect();
        Self { fragments }
    }

    /// The dataset of a Delta table. Its commit stands for it in versions and fingerprints.
    pub fn of_table(table: DeltaTable) -> Result<Self> {
        let key = format!("{}@{}", table.key, table.commit());
        let fragment = Fragment { file: table.commit_file()?, key, table: Some(table) };
        Ok(Self { fragments: vec![fragment] })
    }

    pub fn tables(&self) -> impl Iterator<Item = &DeltaTable> {
        self.fragments.iter().filter_map(|fragment| fragment.table.as_ref())
    }

    /// The fragments that are no tables.
    pub fn files(mut self) -> Self {
        self.fragments.retain(|fragment| fragment.table.is_none());
        self
    }

    /// The fragments of all `datasets`, in order. A file that is in several appears several times.
    pub fn concat(datasets: &[Self]) -> Self {
        let fragments = datasets.iter().flat_map(|dataset| &dataset.fragments).cloned().collect();
        Self { fragments }
    }

    /// The fragments of all `datasets`, in order. A path appears once, also if it is written as
    /// `./a` and as `a`. Links are not followed: the ledger knows a file by its name, so a link that
    /// has landed must not hide the new file that it now points to.
    pub fn union(datasets: &[Self]) -> Self {
        let mut all = Self::concat(datasets);
        let mut seen = HashSet::new();
        all.fragments.retain(|fragment| seen.insert(without_leading_dot(&fragment.file.name)));
        all
    }

    /// Each file once, however links and `..` lead to it, under the name whose folders give the most columns.
    /// Under folders that give a column different values, one file stands for different rows.
    pub fn without_aliases(self) -> Self {
        let columns =
            |fragment: &Fragment| folders::above(&fragment.key).filter_map(folders::parse).count();
        let mut fragments: Vec<Fragment> = Vec::new();
        let mut positions: HashMap<PathBuf, Vec<usize>> = HashMap::new();
        for fragment in self.fragments {
            let of_file = positions.entry(fragment.file.identity()).or_default();
            let agrees =
                |position: &&usize| !folders::disagree(&fragments[**position].key, &fragment.key);
            match of_file.iter().find(agrees) {
                Some(&alias) if columns(&fragment) > columns(&fragments[alias]) => {
                    fragments[alias] = fragment
                }
                Some(_) => {}
                None => {
                    of_file.push(fragments.len());
                    fragments.push(fragment);
                }
            }
        }
        Self { fragments }
    }

    pub fn is_empty(&self) -> bool {
        self.fragments.is_empty()
    }

    /// Whether any file lies in a folder that names the column of `pruning`.
    pub(super) fn has_folders_for(&self, pruning: &Pruning) -> bool {
        self.fragments
            .iter()
            .any(|fragment| folders::above(&fragment.key).any(|folder| pruning.judges(folder)))
    }

    pub(super) fn prune(&mut self, pruning: &Pruning) {
        self.fragments
            .retain(|fragment| !folders::above(&fragment.key).any(|folder| pruning.skips(folder)));
    }

    /// Takes out the empty parts and the manifests, and gives their names.
    pub fn pass_over_side_files(&mut self) -> Vec<Arc<str>> {
        let side_files = self.fragments.extract_if(.., |fragment| is_side_file(fragment));
        side_files.map(|fragment| fragment.file.name).collect()
    }

    /// Whether any file is neither empty nor a manifest.
    pub(super) fn has_data(&self) -> bool {
        self.fragments.iter().any(|fragment| !is_side_file(fragment))
    }

    /// Text that changes when a file comes, goes or changes. The ledger stores it, so what goes
    /// into it must never change.
    pub fn version(&self) -> String {
        let key_and_mark = |fragment: &Fragment| [fragment.key.clone(), fragment.file.mark()];
        digest(self.fragments.iter().flat_map(key_and_mark))
    }

    /// The true cause of an `error` in loading this dataset. An object store that fails under a
    /// decoder looks like a damaged file, but a retry may cure it.
    pub fn true_cause(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Input {
            return error;
        }
        self.fragments.iter().find_map(|fragment| fragment.file.store_failure()).unwrap_or(error)
    }
}

/// Paths that differ only in a later `.` are equal as they are.
fn without_leading_dot(name: &str) -> PathBuf {
    let path = Path::new(name);
    path.strip_prefix(".").unwrap_or(path).to_owned()
}

impl Fragment {
    fn new(base: &Path, file: InputFile) -> Self {
        let relative = Path::new(&*file.name).strip_prefix(base).ok().and_then(Path::to_str);
        let key = relative.unwrap_or(&file.name).to_owned();
        Self { file, key, table: None }
    }
}

/// A hash of `parts`, as the ledger stores it for versions and for the names of subscribers.
pub(crate) fn digest(parts: impl IntoIterator<Item = String>) -> String {
    let mut hasher = Hasher::new();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write(&[0]);
    }
    format!("{:032x}", hasher.finish_128())
}

/// Whether its file is empty, or is what Redshift, Athena, Hadoop or S3 writes about files of data. A name
/// such as `cargo_manifest.csv` does not tell, so the file must also start as a list of files does.
fn is_side_file(fragment: &Fragment) -> bool {
    const NOTES: [&str; 3] = ["manifest.checksum", ".metadata", ".crc"];
    const LISTS: [&str; 3] = ["manifest", "manifest.json", "manifest.csv"];
    const STARTS: [&str; 4] = ["s3://", "s3a://", r#"{"entries":"#, r#"{"sourceBucket":"#];
    if fragment.table.is_some() {
        return false;
    }
    let file = &fragment.file;
    let name = file.name.to_lowercase();
    let lists_files = || {
        let mut head = file.open().ok()?.bytes(0, 64).ok()?;
        head.retain(|byte| !byte.is_ascii_whitespace());
        Some(STARTS.iter().any(|start| head.starts_with(start.as_bytes())))
    };
    file.is_empty()
        || NOTES.iter().any(|ending| name.ends_with(ending))
        || (LISTS.iter().any(|ending| name.ends_with(ending)) && lists_files() == Some(true))
}
