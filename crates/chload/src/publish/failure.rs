//! A failure while publishing, with what it may have left in the targets.

use crate::base::error::{Error, RUN_AGAIN, Result};

/// The hint after an append without a load id may have landed.
pub(super) const USE_LOAD_ID: &str =
    "count the rows before running it again; with --load-id a rerun is always safe";

/// The hint after an append with a load id was left unfinished.
pub(super) const FINISH_BY_RERUN: &str = "run the same command again to finish it";

pub(crate) type StepResult<T = ()> = Result<T, Failure>;

/// Made from a plain [`Error`], it says that no target has changed.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(super) cause: Error,
    /// What has changed or may have, in words. Empty if nothing has.
    changes: Vec<String>,
    /// The partitions that are not known to be published.
    partitions: Vec<String>,
    hint: Option<String>,
}

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self { cause, changes: Vec::new(), partitions: Vec::new(), hint: None }
    }
}

impl Failure {
    /// A failure that leaves a target changed, or possibly so, as `change` describes.
    pub(super) fn after(cause: Error, change: impl Into<String>) -> Self {
        Self::from(cause).and_after(change)
    }

    pub fn and_after(mut self, change: impl Into<String>) -> Self {
        self.changes.push(change.into());
        self
    }

    pub(super) fn in_partitions(mut self, ids: Vec<String>) -> Self {
        self.partitions = ids;
        self
    }

    /// Sets what to do about the change, in place of the cause's own hint.
    pub(super) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Says whether the write may simply be run again. If it may, a more exact hint stays.
    pub(super) fn with_rerun_hint(mut self, is_repeatable: bool) -> Self {
        if !is_repeatable {
            return self.with_hint(USE_LOAD_ID);
        }
        self.hint.get_or_insert_with(|| RUN_AGAIN.to_owned());
        self
    }

    pub fn has_changed_target(&self) -> bool {
        !self.changes.is_empty()
    }

    /// The error for the caller, which is a `PartialWrite` exactly if a target may have changed.
    pub fn into_error(self) -> Error {
        if self.changes.is_empty() {
            return self.cause;
        }
        let error = self.cause.partial(self.changes.join("\n  "), self.partitions);
        match self.hint {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    }
}
