//! The folders of Delta, Iceberg and Hudi tables, whose files also hold deleted and superseded rows.

use crate::base::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TableFormat {
    Delta,
    Iceberg,
    Hudi,
}

impl TableFormat {
    pub const ALL: [Self; 3] = [Self::Delta, Self::Iceberg, Self::Hudi];

    /// The folder in which a table of this format says which files are alive.
    pub fn log_folder(self) -> &'static str {
        match self {
            Self::Delta => "_delta_log",
            Self::Iceberg => "metadata",
            Self::Hudi => ".hoodie",
        }
    }

    /// Whether a file of this `name` in the log's folder shows a table. Anyone may call a folder `metadata`.
    pub fn is_shown_by(self, name: &str) -> bool {
        self != Self::Iceberg || name.contains(".metadata.json")
    }

    /// How the names in the log's folder that show a table may start. Iceberg's `v1.metadata.json` is listed
    /// after any number of other files.
    pub fn log_prefixes(self) -> &'static [&'static str] {
        if self == Self::Iceberg { &["", "v"] } else { &[""] }
    }

    /// Whether a table would own the file at `path` below its folder.
    pub fn owns(self, path: &str) -> bool {
        match self {
            Self::Iceberg => path.starts_with("data/") || path.starts_with("metadata/"),
            Self::Delta | Self::Hudi => path.ends_with(".parquet"),
        }
    }

    /// The error for a `file` of the table in `folder`.
    pub fn refusal(self, folder: &str, file: &str) -> Error {
        let (name, hint) = match self {
            Self::Delta => (
                "Delta",
                "name the table's own folder as the input, without a pattern and outside any archive",
            ),
            Self::Iceberg => (
                "Iceberg",
                "in Python, load PyIceberg's table.scan().to_arrow_batch_reader(); or let the server read it, with --query and iceberg()",
            ),
            Self::Hudi => (
                "Hudi",
                "let the server read it, with --query and hudi(); or export it with a Hudi reader",
            ),
        };
        Error::input(format!("it belongs to the {name} table {folder}, whose files also hold deleted and superseded rows"))
            .in_file(file)
            .with_hint(hint)
    }
}

/// Fails if the `members` of an archive are those of a table.
#[cfg(feature = "archives")]
pub(in crate::input) fn refuse_archived_tables(
    archive: &str,
    members: &[String],
) -> Result<(), Error> {
    let mut seen = std::collections::HashSet::new();
    for (log, name) in members.iter().filter_map(|member| member.rsplit_once('/')) {
        let is_shown = |format: &TableFormat| {
            log.rsplit('/').next() == Some(format.log_folder()) && format.is_shown_by(name)
        };
        let Some(format) = TableFormat::ALL.into_iter().find(is_shown).filter(|_| seen.insert(log))
        else {
            continue;
        };
        let folder = log.trim_end_matches(format.log_folder());
        let is_owned =
            |member: &&String| member.strip_prefix(folder).is_some_and(|below| format.owns(below));
        if let Some(member) = members.iter().find(is_owned) {
            return Err(
                format.refusal(&format!("{archive}/{folder}"), &format!("{archive}/{member}"))
            );
        }
    }
    Ok(())
}
