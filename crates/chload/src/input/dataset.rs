//! The files that an input consists of at one moment, and their version.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use twox_hash::XxHash3_128 as Hasher;

use super::file::InputFile;
use super::folders::{self, Pruning};
use crate::base::error::{Error, ErrorKind};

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
}

impl Dataset {
    /// The dataset of `files`, with keys relative to the folder `base`.
    pub fn new(base: &Path, files: Vec<InputFile>) -> Self {
        let fragments = files.into_iter().map(|file| Fragment::new(base, file)).collect();
        Self { fragments }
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

    /// Each file once, under the first of its names, however links and `..` lead to it.
    pub fn without_aliases(mut self) -> Self {
        let mut seen = HashSet::new();
        self.fragments.retain(|fragment| seen.insert(fragment.file.identity()));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.fragments.is_empty()
    }

    pub(super) fn has_bytes(&self) -> bool {
        self.fragments.iter().any(|fragment| !fragment.file.is_empty())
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

    /// Takes out the empty parts and the manifests that stand beside files of data, and gives their names.
    pub fn pass_over_side_files(&mut self) -> Vec<Arc<str>> {
        let extension = |file: &InputFile| Path::new(&*file.name).extension().map(OsStr::to_owned);
        let may_be_side_file = |file: &InputFile| file.is_empty() || is_manifest(&file.name);
        let data = self
            .fragments
            .iter()
            .map(|fragment| &fragment.file)
            .filter(|file| !may_be_side_file(file));
        let extensions: HashSet<_> = data.map(extension).collect();
        if extensions.is_empty() {
            return Vec::new();
        }
        // `cargo_manifest.csv` among other CSV files is data.
        let is_side_file = |fragment: &mut Fragment| {
            let file = &fragment.file;
            file.is_empty()
                || (is_manifest(&file.name)
                    && (extension(file).is_none() || !extensions.contains(&extension(file))))
        };
        self.fragments.extract_if(.., is_side_file).map(|fragment| fragment.file.name).collect()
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
        Self { file, key }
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

/// Whether `name` is one that Redshift, Athena or Hadoop gives to a list of files, or to a note about one.
fn is_manifest(name: &str) -> bool {
    const ENDINGS: [&str; 6] =
        ["manifest", "manifest.json", "manifest.csv", "manifest.checksum", ".metadata", ".crc"];
    let name = name.to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}
