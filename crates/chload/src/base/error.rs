//! The one error type: what failed, where, what became of the table, and what to do.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The hint after a failure that a second run cures or completes.
pub(crate) const RUN_AGAIN: &str = "run the same command again";

/// The kinds of failure that a caller may want to treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// Options contradict each other, the input or the table.
    Config,
    /// An input is missing, damaged, or in a format that is not read.
    Input,
    /// The input's columns do not suit the table under the chosen policy.
    Schema,
    /// A value cannot be stored or returned exactly.
    Data,
    /// The table does not exist.
    TableNotFound,
    /// The server could not be reached, or the exchange with it broke off.
    Connection,
    /// The server refused the credentials, or the user lacks a grant.
    Access,
    /// The server refused a statement; see [`Error::code`].
    Server,
    /// Another writer changed the table under this one. Running again is safe.
    Conflict,
    /// A local disk or an object store failed.
    Storage,
    /// The caller cancelled the work.
    Cancelled,
    /// The target was altered or partly published, or the outcome is unknown.
    /// After every other kind, the target is as it was.
    PartialWrite,
    /// A bug in chload itself.
    Internal,
}

/// Where in the input a problem lies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The file, as the caller named it.
    pub file: Option<String>,
    /// The row of a typed input, counted from 1.
    pub row: Option<u64>,
    /// The line of a text file, counted from 1.
    pub line: Option<u64>,
    /// The column's name.
    pub column: Option<String>,
    /// The offending value, shortened if it is long.
    pub value: Option<String>,
}

/// A failure. Its `Display` form is the whole message for a person, and never holds a secret.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Location,
    hint: Option<String>,
    table: Option<String>,
    code: Option<u32>,
    partitions: Vec<String>,
    retry: Retry,
    is_transient: bool,
    source: Option<Arc<Cause>>,
}

/// It is only ever read, and so does not keep an [`Error`] from being unwind-safe.
type Cause = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

/// What a failed request says about sending it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    /// It would fail the same way.
    Never,
    /// It did not run, and may well run next time.
    Unsent,
    /// It may have run.
    Uncertain,
    /// It may have run, and the server can no longer be asked whether it is still running.
    Lost,
}

impl Error {
    /// An error of `kind`, for code that feeds or extends a load.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            location: Location::default(),
            hint: None,
            table: None,
            code: None,
            partitions: Vec::new(),
            retry: Retry::Never,
            is_transient: false,
            source: None,
        }))
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What failed, without the location and the hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the input the problem lies, as far as that is known.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The table that was being written, as `database.table`.
    pub fn table(&self) -> Option<&str> {
        self.0.table.as_deref()
    }

    /// ClickHouse's error code, if the server reported the failure.
    pub fn code(&self) -> Option<u32> {
        self.0.code
    }

    /// For a [`ErrorKind::PartialWrite`], the ids of the partitions not known to be published.
    pub fn partitions(&self) -> &[String] {
        &self.0.partitions
    }

    /// Whether the same work may succeed later, with the same input and options.
    pub fn is_transient(&self) -> bool {
        use ErrorKind::{Config, Data, Input, Internal, Schema};
        self.0.is_transient || !matches!(self.kind(), Config | Input | Schema | Data | Internal)
    }

    /// Whether a scheduler should run the same write again: that is safe, and may succeed without
    /// anyone's help.
    pub fn is_retryable(&self) -> bool {
        /// The server has run out of time or memory, or has too many parts for now.
        const OVERLOADED: [u32; 3] = [159, 241, 252];
        let asks_for_rerun = self.hint().is_some_and(|hint| hint.starts_with(RUN_AGAIN));
        match self.kind() {
            ErrorKind::Conflict | ErrorKind::Cancelled => true,
            ErrorKind::Connection | ErrorKind::Server => {
                asks_for_rerun
                    || self.retry() != Retry::Never
                    || self.code().is_some_and(|code| OVERLOADED.contains(&code))
            }
            ErrorKind::PartialWrite => asks_for_rerun,
            _ => self.0.is_transient,
        }
    }

    /// Marks a failure that may pass, though its kind says otherwise. A watch then tries again.
    #[must_use]
    pub fn transient(mut self) -> Self {
        self.0.is_transient = true;
        self
    }

    /// Adds the error that caused this one, for [`std::error::Error::source`].
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(Box::new(source))));
        self
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message).with_hint(RUN_AGAIN)
    }

    /// A state that chload's own logic rules out.
    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("this is a bug in chload: {cause}"))
            .with_hint("please report it, with the output of the same command under -v")
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled")
    }

    /// A failure of the local disk while `doing` something.
    pub(crate) fn disk(doing: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Storage, format!("cannot {doing}: {cause}"))
    }

    /// A failure to write a temporary file, which most often means that its folder is full.
    pub(crate) fn temporary(cause: impl fmt::Display) -> Self {
        let folder = std::env::temp_dir();
        Self::disk(format_args!("write a temporary file in {}", folder.display()), cause)
            .with_hint("make room there, or name another folder in TMPDIR")
    }

    /// An input of which `what` would need more than the `limit` that the memory allows for it.
    pub(crate) fn over_budget(what: &str, limit: usize) -> Self {
        Self::input(format!(
            "{what} is larger than the {} MiB that --memory allows for it",
            limit >> 20
        ))
    }

    /// Names the file, unless the error already names one.
    pub(crate) fn in_file(mut self, file: &str) -> Self {
        self.0.location.file.get_or_insert_with(|| file.to_owned());
        self
    }

    pub(crate) fn in_column(mut self, column: &str) -> Self {
        self.0.location.column = Some(column.to_owned());
        self
    }

    pub(crate) fn at(mut self, location: Location) -> Self {
        self.0.location = location;
        self
    }

    pub(crate) fn writing(mut self, table: impl fmt::Display) -> Self {
        self.0.table.get_or_insert_with(|| table.to_string());
        self
    }

    pub(crate) fn with_code(mut self, code: u32) -> Self {
        self.0.code = Some(code);
        self
    }

    pub(crate) fn with_retry(mut self, retry: Retry) -> Self {
        self.0.retry = retry;
        self
    }

    pub(crate) fn retry(&self) -> Retry {
        self.0.retry
    }

    /// Whether the server said that it has no table whose name holds `name`. Its words are all that
    /// tells which of a statement's tables is missing.
    pub(crate) fn misses_table(&self, name: &str) -> bool {
        self.kind() == ErrorKind::TableNotFound && self.message().contains(name)
    }

    /// Rewrites the message, keeping everything else.
    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    /// Turns the cause of an interrupted publication into a report of the `state` that it left.
    pub(crate) fn partial(self, state: impl fmt::Display, partitions: Vec<String>) -> Self {
        let mut error = self.reworded(|cause| format!("{cause}\n  {state}"));
        error.0.kind = ErrorKind::PartialWrite;
        error.0.retry = Retry::Never;
        error.0.partitions.extend(partitions);
        error
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.file.clone(),
            self.line.map(|line| format!("line {line}")),
            self.row.map(|row| format!("row {row}")),
            self.column.as_ref().map(|name| format!("column `{name}`")),
        ];
        let place = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        f.write_str(&printable(&place).replace('\n', "\\n"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.0.location.to_string();
        if !place.is_empty() {
            write!(f, "{place}: ")?;
        }
        f.write_str(&printable(&self.0.message))?;
        if let Some(table) = &self.0.table
            && self.0.kind != ErrorKind::PartialWrite
        {
            write!(f, "\n  nothing was changed in {}", printable(table))?;
        }
        if let Some(hint) = &self.0.hint {
            write!(f, "\n  hint: {}", printable(hint))?;
        }
        Ok(())
    }
}

/// As the command prints it under `--json`. Of the keys after `retryable`, those that do not apply are left out.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Location { file, row, line, column, value } = self.location();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", &self.kind())?;
        map.serialize_entry("message", self.message())?;
        map.serialize_entry("hint", &self.hint())?;
        map.serialize_entry("retryable", &self.is_retryable())?;
        for (key, text) in
            [("table", &self.0.table), ("file", file), ("column", column), ("value", value)]
        {
            if let Some(text) = text {
                map.serialize_entry(key, text)?;
            }
        }
        for (key, number) in [("row", *row), ("line", *line), ("code", self.code().map(u64::from))]
        {
            if let Some(number) = number {
                map.serialize_entry(key, &number)?;
            }
        }
        if !self.partitions().is_empty() {
            map.serialize_entry("partitions", self.partitions())?;
        }
        map.end()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let AssertUnwindSafe(source) = self.0.source.as_deref()?;
        Some(source.as_ref())
    }
}

/// `items` for a message: the first few, and a count of the rest.
pub(crate) fn brief<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|i| i.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// `text` with escapes for the control characters that a terminal would obey. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_debug());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// `text` cut to at most `limit` characters.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// "1 row" or "2 rows".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&name, &known.to_lowercase()), known))
        .filter(|(likeness, _)| *likeness > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}
