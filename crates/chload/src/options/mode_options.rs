//! The options that make a [`Mode`].

use super::declare::{declare, heading};
use super::mode::{Duplicates, Mode, ModeName};
use super::parse::list;
use super::scope::{Scope, missing_scope};
use super::spelling::Spelling;
use crate::base::error::{Error, Result};

declare! {
    #[options(heading = heading::MODE)]
    /// What a mode needs besides its name and its scope.
    ModeOptions {
        /// Land the input exactly once, however often this id is run.
        #[option(modes = &[ModeName::Append], value_name = "ID")]
        load_id: Option<String>,
        /// The columns that identify a row.
        #[serde(deserialize_with = "list")]
        #[option(modes = &[ModeName::Upsert], value_name = "COL[,COL]", comma_separated = true)]
        key: Vec<String>,
        /// What to do when the input holds a key twice; by default `error`.
        #[option(modes = &[ModeName::Upsert])]
        duplicates: Duplicates,
    }
}

impl ModeOptions {
    /// The mode called `name`. The options and the scope that it does not take are passed over.
    pub fn resolve(
        &self,
        name: ModeName,
        scope: Option<Scope>,
        spelling: Spelling,
    ) -> Result<Mode> {
        match name {
            ModeName::Append => Ok(self.load_id.clone().map_or(Mode::Append, Mode::AppendOnce)),
            ModeName::Replace => {
                scope.map(Mode::Replace).ok_or_else(|| missing_scope("replace", spelling))
            }
            ModeName::Upsert => {
                self.require_key(spelling)?;
                Ok(self.upsert())
            }
        }
    }

    /// Refuses an upsert without a key.
    pub fn require_key(&self, spelling: Spelling) -> Result<()> {
        if !self.key.is_empty() {
            return Ok(());
        }
        let key = spelling.of("key");
        Err(Error::config(format!("an upsert needs {key}, the columns that identify a row")))
    }

    pub(crate) fn upsert(&self) -> Mode {
        // Each field is named, so that a new one cannot be forgotten.
        let Self { key, duplicates, load_id: _ } = self;
        Mode::Upsert { key: key.clone(), duplicates: *duplicates }
    }
}
