//! Naming an option in a message.

use crate::base::error::{Error, Result};

/// How a message names an option, so that its reader can pass it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// As a flag of the command.
    Flag,
    /// As a key of a job file.
    Key,
    /// As a keyword of Python.
    Keyword,
}

impl Spelling {
    /// The option `key`, as a message shows it. Its flag must be named after its key.
    pub fn of(self, key: &str) -> String {
        match self {
            Self::Flag => format!("--{}", key.replace('_', "-")),
            Self::Key => format!("`{key}`"),
            Self::Keyword => format!("`{}`", keyword(key)),
        }
    }

    /// Refuses a second of `alternatives`, each a key and whether it is given. `noun` is the plural
    /// of what they are.
    pub(super) fn at_most_one(self, noun: &str, alternatives: &[(&str, bool)]) -> Result<()> {
        let mut given = alternatives.iter().filter(|(_, is_given)| *is_given);
        if let Some((first, _)) = given.next()
            && let Some((second, _)) = given.next()
        {
            let both = format!("{} and {}", self.of(first), self.of(second));
            return Err(Error::config(format!("{both} are two {noun}; give one")));
        }
        Ok(())
    }
}

/// Python reserves the words `from` and `assert`.
pub(super) fn keyword(key: &str) -> &str {
    match key {
        "from" => "from_",
        "assert" => "asserts",
        _ => key,
    }
}
