//! The facts that the ledger holds, and their rows. The rows are a stored format.

use serde::{Deserialize, Serialize};

use crate::server::snapshot::{Counts, Mark};

/// One fact about a target. Its row has a kind, a key and a value, and names the load that wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    /// The load id `id` stands for the input that has this fingerprint.
    Load { id: String, fingerprint: String },
    /// A single file, as it was when it was loaded into a table of so many `shards`.
    File { name: String, shards: usize, mark: String },
    /// A write of a watch has landed. `run` names the subscriber, the version and the output.
    Version { run: String },
    /// The subscriber has loaded this `version` of its inputs, as its run of this `number`.
    Consumed { subscriber: String, number: u64, version: String },
    /// The load is about to commit an append to a table that is not replicated.
    Intent(Intent),
    /// The load has committed an append to a replicated table.
    Commit(Commit),
    /// This `load`, which is not done, has been taken back or taken over. Its records do not count.
    Void { load: String },
    /// The load has published all its rows. Only now do its `Load`, `File` and `Version` count.
    Done,
    /// The load created the target, so all earlier records are about another table of that name.
    Created,
    /// The load is about to create a table that may turn out to be one more replica of an old one. This
    /// counts as `Created`, until that follows or the load is void.
    Creating,
    /// What the change `id` did, as JSON. It expires.
    History { id: String, entry: String },
    /// An undo has taken back the change `id`. It expires.
    Undone { id: String },
}

/// The records that identify a write's input. They are all of one kind: `Load`, `File` or `Version`.
pub(crate) type Receipt = Vec<Record>;

/// What another process needs to finish an append.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// Whether the rows go by `INSERT … SELECT`, which cannot be resumed.
    #[serde(rename = "feeds")]
    pub by_insert: bool,
    /// When the server had started.
    pub boot: i64,
    /// The target's rows in the partitions that get new ones.
    pub before: Counts,
    pub staged: Counts,
}

/// What a process on any replica needs to find out how far an append has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Commit {
    /// Whether the rows go by `INSERT … SELECT`, which cannot be resumed.
    pub by_insert: bool,
    /// All rows of the input.
    pub staged: Counts,
    /// The partitions that had not landed at the commit. An earlier load has published the others.
    pub pending: Vec<String>,
    /// The target at the commit.
    pub before: Mark,
    /// The stored columns that the input supplies, by which its rows are recognised.
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordKind {
    Load,
    File,
    Version,
    Consumed,
    Intent,
    Commit,
    Void,
    Done,
    Created,
    Creating,
    History,
    Undone,
}

impl RecordKind {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::File => "file",
            Self::Version => "version",
            Self::Consumed => "consumed",
            Self::Intent => "intent",
            Self::Commit => "commit",
            Self::Void => "void",
            Self::Done => "done",
            Self::Created => "created",
            Self::Creating => "creating",
            Self::History => "history",
            Self::Undone => "undone",
        }
    }
}

impl Record {
    pub(super) fn kind(&self) -> RecordKind {
        match self {
            Self::Load { .. } => RecordKind::Load,
            Self::File { .. } => RecordKind::File,
            Self::Version { .. } => RecordKind::Version,
            Self::Consumed { .. } => RecordKind::Consumed,
            Self::Intent(_) => RecordKind::Intent,
            Self::Commit(_) => RecordKind::Commit,
            Self::Void { .. } => RecordKind::Void,
            Self::Done => RecordKind::Done,
            Self::Created => RecordKind::Created,
            Self::Creating => RecordKind::Creating,
            Self::History { .. } => RecordKind::History,
            Self::Undone { .. } => RecordKind::Undone,
        }
    }

    /// What the record is looked up by, when `load` has written it.
    pub(super) fn key<'a>(&'a self, load: &'a str) -> &'a str {
        match self {
            Self::Load { id, .. } | Self::History { id, .. } | Self::Undone { id } => id,
            Self::File { name, .. } => name,
            Self::Version { run } => run,
            Self::Consumed { subscriber, .. } => subscriber,
            Self::Intent(_) | Self::Commit(_) | Self::Done => load,
            Self::Void { load } => load,
            Self::Created | Self::Creating => "",
        }
    }

    pub(super) fn value(&self) -> String {
        match self {
            Self::Load { fingerprint, .. } => fingerprint.clone(),
            Self::File { shards, mark, .. } => format!("{shards} {mark}"),
            Self::Consumed { number, version, .. } => format!("{number} {version}"),
            Self::Intent(intent) => serde_json::to_string(intent).unwrap_or_default(),
            Self::Commit(commit) => serde_json::to_string(commit).unwrap_or_default(),
            Self::History { entry, .. } => entry.clone(),
            Self::Version { .. }
            | Self::Undone { .. }
            | Self::Void { .. }
            | Self::Done
            | Self::Created
            | Self::Creating => String::new(),
        }
    }

    /// The record in a row; `None` if the row is damaged.
    pub(super) fn parse(kind: RecordKind, key: &str, value: &str) -> Option<Self> {
        let key = key.to_owned();
        Some(match kind {
            RecordKind::Load => Self::Load { id: key, fingerprint: value.to_owned() },
            RecordKind::File => {
                let (shards, mark) = value.split_once(' ')?;
                Self::File { name: key, shards: shards.parse().ok()?, mark: mark.to_owned() }
            }
            RecordKind::Version => Self::Version { run: key },
            RecordKind::Consumed => {
                let (number, version) = value.split_once(' ')?;
                let number = number.parse().ok()?;
                Self::Consumed { subscriber: key, number, version: version.to_owned() }
            }
            RecordKind::Intent => Self::Intent(serde_json::from_str(value).ok()?),
            RecordKind::Commit => Self::Commit(serde_json::from_str(value).ok()?),
            RecordKind::Void => Self::Void { load: key },
            RecordKind::Done => Self::Done,
            RecordKind::Created => Self::Created,
            RecordKind::Creating => Self::Creating,
            RecordKind::History => Self::History { id: key, entry: value.to_owned() },
            RecordKind::Undone => Self::Undone { id: key },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_has_its_row_of_format_1() {
        let intent = Intent {
            by_insert: false,
            boot: 1_700_000_000,
            before: Counts::from([("202401".into(), 2)]),
            staged: Counts::from([("202401".into(), 1), ("202403".into(), 5)]),
        };
        let intent_text = r#"{"feeds":false,"boot":1700000000,"before":{"202401":2},"staged":{"202401":1,"202403":5}}"#;
        let golden = [
            (
                Record::Load { id: "a b".into(), fingerprint: "files:0f".into() },
                ["load", "a b", "files:0f"],
            ),
            (
                Record::File { name: "in/a.csv".into(), shards: 2, mark: "7 99".into() },
                ["file", "in/a.csv", "2 7 99"],
            ),
            (Record::Version { run: "ab 3 cd".into() }, ["version", "ab 3 cd", ""]),
            (
                Record::Consumed { subscriber: "ab".into(), number: 3, version: "cd".into() },
                ["consumed", "ab", "3 cd"],
            ),
            (Record::Intent(intent), ["intent", "the-load", intent_text]),
            (Record::Done, ["done", "the-load", ""]),
            (Record::Created, ["created", "", ""]),
        ];
        for (record, [kind, key, value]) in golden {
            assert_eq!(
                [record.kind().word(), record.key("the-load"), &record.value()],
                [kind, key, value]
            );
            assert_eq!(Record::parse(record.kind(), key, value), Some(record));
        }
    }

    #[test]
    fn a_commit_has_its_row_of_format_2() {
        let text = r#"{"by_insert":false,"staged":{"1":2,"3":4},"pending":["3"],"before":{"rows":{"3":5},"blocks":{"3":7},"at":1700000000},"columns":["id"]}"#;
        let commit = Record::Commit(Commit {
            by_insert: false,
            staged: Counts::from([("1".into(), 2), ("3".into(), 4)]),
            pending: vec!["3".into()],
            before: Mark {
                rows: Counts::from([("3".into(), 5)]),
                blocks: [("3".into(), 7)].into(),
                at: 1_700_000_000,
            },
            columns: vec!["id".into()],
        });
        assert_eq!([commit.kind().word(), commit.key("a"), &commit.value()], ["commit", "a", text]);
        assert_eq!(Record::parse(RecordKind::Commit, "a", text), Some(commit));
    }

    #[test]
    fn a_damaged_row_is_no_record() {
        assert_eq!(Record::parse(RecordKind::File, "a.csv", "many 7 99"), None);
        assert_eq!(Record::parse(RecordKind::Intent, "the-load", "{}"), None);
    }
}
