//! A range of values, with its bounds as the user wrote them.

use crate::base::error::{Error, Result};
use crate::base::time::Moment;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Window {
    pub from: String,
    pub end: String,
    pub includes_end: bool,
}

impl Window {
    /// Whether a bound names a day or less. A text column is then compared as ISO times.
    pub fn names_days(&self) -> bool {
        [&self.from, &self.end].iter().any(|bound| Moment::parse_value(bound.as_bytes()).is_some())
    }

    /// The window's `first` and `last` value, unless they are in the wrong order.
    pub fn ordered<T: Ord>(&self, first: T, last: T) -> Result<(T, T)> {
        if first > last {
            let message = format!("the window from {} to {} is empty", self.from, self.end);
            return Err(Error::config(message).with_hint(
                "--from must come before the end; --until excludes its bound and --to includes it",
            ));
        }
        Ok((first, last))
    }
}
