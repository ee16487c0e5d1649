//! What a write does to the rows that the table already holds.

use crate::base::choice::choice;
use crate::options::scope::Scope;

/// What becomes of the rows that the table already holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// They stay, and the input is added.
    #[default]
    Append,
    /// Like `Append`, but the input lands once, however often a load with this id runs.
    AppendOnce(String),
    /// Those in the scope are replaced by the input's rows in the scope.
    Replace(Scope),
    /// Those whose key is in the input are replaced, and the input's other rows are added.
    Upsert {
        /// The columns that identify a row.
        key: Vec<String>,
        /// What to do when the input holds a key twice.
        duplicates: Duplicates,
    },
}

impl Mode {
    /// An upsert that refuses duplicate keys.
    pub fn upsert(key: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Upsert {
            key: key.into_iter().map(Into::into).collect(),
            duplicates: Duplicates::Error,
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Append | Self::AppendOnce(_) => "append",
            Self::Replace(_) => "replace",
            Self::Upsert { .. } => "upsert",
        }
    }

    pub(crate) fn is_append(&self) -> bool {
        matches!(self, Self::Append | Self::AppendOnce(_))
    }

    pub(crate) fn scope(&self) -> Option<&Scope> {
        match self {
            Self::Replace(scope) => Some(scope),
            _ => None,
        }
    }

    pub(crate) fn key(&self) -> &[String] {
        match self {
            Self::Upsert { key, .. } => key,
            _ => &[],
        }
    }
}

choice! {
    /// A mode without its options, as a command or a job file names it.
    #[derive(Default)]
    ModeName {
        /// [`Mode::Append`] or [`Mode::AppendOnce`].
        #[default]
        Append = "append",
        /// [`Mode::Replace`].
        Replace = "replace",
        /// [`Mode::Upsert`].
        Upsert = "upsert",
    }
}

choice! {
    /// What an upsert does when its input holds a key twice.
    #[derive(Default)]
    Duplicates {
        /// The load fails.
        #[default]
        Error = "error",
        /// The row that comes last in the input wins.
        Last = "last",
    }
}
