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
                "in Python, load deltalake.DeltaTable(path).scan(); or let the server read it, with --query and deltaLake()",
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
