//! What one commit of a Delta table changes.

use std::collections::HashMap;
use std::io::BufReader;

use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use serde::Deserialize;

use super::part::{Part, Vector};
use crate::base::error::Result;
use crate::input::file::InputFile;

/// One line of a commit. Most kinds say nothing about rows.
#[derive(Deserialize)]
struct LogLine {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    cdc: Option<FileAction>,
    #[serde(rename = "commitInfo")]
    info: Option<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileAction {
    path: String,
    partition_values: Option<HashMap<String, Option<String>>>,
    /// It is false if rows only move between files, as in a compaction.
    data_change: Option<bool>,
    deletion_vector: Option<DeletionVectorDescriptor>,
}

impl FileAction {
    fn part(&self, removes: bool) -> Part {
        let values = self.partition_values.iter().flatten();
        Part {
            uri: self.path.clone(),
            partition_values: values
                .filter_map(|(name, value)| Some((name.clone(), value.clone()?)))
                .collect(),
            except: self.deletion_vector.clone().map(Vector::OfCommit),
            only: None,
            removes,
            change_types: None,
        }
    }

    fn changes(&self, removes: bool, types: &'static [&'static str]) -> Part {
        Part { change_types: Some(types), ..self.part(removes) }
    }
}

/// The actions of a commit that change rows.
#[derive(Default)]
pub(super) struct CommitActions {
    added: Vec<FileAction>,
    removed: Vec<FileAction>,
    /// If there are any files of the change feed, they tell all changes.
    feed: Vec<FileAction>,
    /// Whether it brings an earlier commit back. It has no feed, and its files hold old rows.
    pub is_restore: bool,
}

impl CommitActions {
    pub fn read(file: &InputFile) -> Result<Self> {
        if file.is_empty() {
            return Err(file.unreadable("it is empty").transient());
        }
        let text = BufReader::new(file.open()?.reader(0));
        let changes_data = |action: &FileAction| action.data_change != Some(false);
        let mut actions = Self::default();
        for line in serde_json::Deserializer::from_reader(text).into_iter::<LogLine>() {
            let line = line
                .map_err(|cause| file.store_failure().unwrap_or_else(|| file.unreadable(cause)))?;
            actions.added.extend(line.add.filter(changes_data));
            actions.removed.extend(line.remove.filter(changes_data));
            actions.feed.extend(line.cdc);
            actions.is_restore |= line.info.is_some_and(|info| info["operation"] == "RESTORE");
        }
        Ok(actions)
    }

    /// Whether it deletes or updates any row.
    pub fn removes_rows(&self) -> bool {
        !self.removed.is_empty()
    }

    /// Whether its new files may hold old rows, unless the table had its change feed on.
    pub fn may_rewrite_rows(&self) -> bool {
        self.feed.is_empty() && self.removes_rows() && !self.new_rows().is_empty()
    }

    pub fn new_rows(&self) -> Vec<Part> {
        if self.feed.is_empty() {
            return differences(&self.added, &self.removed, false);
        }
        self.feed.iter().map(|file| file.changes(false, &["insert"])).collect()
    }

    /// The rows that leave the table, and then those that enter it. An update is both, since it may
    /// change a key.
    pub fn all_changes(&self) -> Vec<Part> {
        if self.feed.is_empty() {
            return [differences(&self.removed, &self.added, true), self.new_rows()].concat();
        }
        let leaving =
            self.feed.iter().map(|file| file.changes(true, &["delete", "update_preimage"]));
        let entering =
            self.feed.iter().map(|file| file.changes(false, &["insert", "update_postimage"]));
        leaving.chain(entering).collect()
    }
}

/// The rows that are alive by `actions`, and not by `others`. A file that is in both has only got
/// another deletion vector.
fn differences(actions: &[FileAction], others: &[FileAction], removes: bool) -> Vec<Part> {
    let others: HashMap<_, _> =
        others.iter().map(|other| (&other.path, &other.deletion_vector)).collect();
    let mut parts = Vec::new();
    for action in actions {
        match others.get(&action.path) {
            None => parts.push(action.part(removes)),
            Some(Some(dead)) => parts
                .push(Part { only: Some(Vector::OfCommit(dead.clone())), ..action.part(removes) }),
            Some(None) => {}
        }
    }
    parts
}
