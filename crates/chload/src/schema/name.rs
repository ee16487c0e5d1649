//! Table names, and the only quoting of names and literals.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, Result};
use crate::schema::lex;

/// How the names of chload's own tables start.
pub(crate) const RESERVED: &str = "_chload_";

/// A table as the caller names it: `table` or `database.table`.
///
/// When parsing, a part that holds a dot goes in backticks or double quotes.
///
/// ```
/// let name: chload::TableName = "raw.`events.v2`".parse()?;
/// assert_eq!((name.database(), name.table()), (Some("raw"), "events.v2"));
/// # Ok::<(), chload::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    database: Option<String>,
    table: String,
}

impl TableName {
    /// A name from its parts, which are taken as they are.
    pub fn new(database: Option<&str>, table: &str) -> Result<Self> {
        if table.is_empty() || database == Some("") {
            return Err(Error::config("a table or database name is empty"));
        }
        Ok(Self { database: database.map(str::to_owned), table: table.to_owned() })
    }

    /// The database, if the name has one.
    pub fn database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    /// The name inside the database.
    pub fn table(&self) -> &str {
        &self.table
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (database, table) = split_name(text).ok_or_else(|| {
            Error::config(format!("{text:?} is not a table name")).with_hint(
                "write TABLE or DATABASE.TABLE, with backticks around a part that holds a dot",
            )
        })?;
        Self::new(database.as_deref(), &table)
    }
}

/// The database, if any, and the table that `text` names.
fn split_name(text: &str) -> Option<(Option<String>, String)> {
    let (first, rest) = first_part(text)?;
    if rest.is_empty() {
        return Some((None, first));
    }
    let (second, rest) = first_part(rest.strip_prefix('.')?)?;
    if !rest.is_empty() {
        return None;
    }
    Some((Some(first), second))
}

/// The first part of a dotted name, and the text after it.
fn first_part(text: &str) -> Option<(String, &str)> {
    if text.starts_with(['`', '"']) {
        return lex::unquote(text).map(|(name, length)| (name, &text[length..]));
    }
    let (name, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
    Some((name.to_owned(), rest))
}

/// A table's full name, with its database.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableId {
    pub database: String,
    pub table: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.database {
            Some(database) => write!(f, "{database}.{}", self.table),
            None => f.write_str(&self.table),
        }
    }
}

impl TableId {
    pub fn new(database: &str, table: &str) -> Self {
        Self { database: database.to_owned(), table: table.to_owned() }
    }

    /// Another table of the same database.
    pub fn sibling(&self, table: &str) -> Self {
        Self::new(&self.database, table)
    }

    /// The name as it stands in a statement.
    pub fn sql(&self) -> String {
        format!("{}.{}", quote(&self.database), quote(&self.table))
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// `name` as an SQL identifier.
pub(crate) fn quote(name: &str) -> String {
    enclose(name, '`')
}

/// `names` as a list of SQL identifiers.
pub(crate) fn quote_all(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted: Vec<String> = names.into_iter().map(|n| quote(n.as_ref())).collect();
    quoted.join(", ")
}

/// `text` as an SQL string. It is for definitions, which take no bound parameters, and for ids that
/// the server itself made.
pub(crate) fn literal(text: &str) -> String {
    enclose(text, '\'')
}

/// `texts` as a list of SQL strings.
pub(crate) fn literals(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted: Vec<String> = texts.into_iter().map(|t| literal(t.as_ref())).collect();
    quoted.join(", ")
}

fn enclose(text: &str, quote: char) -> String {
    let escaped = escape(text).replace(quote, &format!("\\{quote}"));
    format!("{quote}{escaped}{quote}")
}

/// `text` with ClickHouse's backslash escapes, which is also the form of a bound `String`.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\\' => escaped.push_str("\\\\"),
            '\n' => escaped.push_str("\\n"),
            '\r' => escaped.push_str("\\r"),
            '\t' => escaped.push_str("\\t"),
            '\0' => escaped.push_str("\\0"),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Sixteen random hexadecimal digits.
pub(crate) fn random_id() -> Result<String> {
    let number = getrandom::u64().map_err(|cause| Error::disk("get random bytes", cause))?;
    Ok(format!("{number:016x}"))
}

/// `name` without its case, its spaces and its underscores.
pub(crate) fn loosely(name: &str) -> String {
    name.to_lowercase().replace(|c: char| c.is_whitespace() || c == '_', "")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::schema::lex::Token;

    #[test]
    fn malformed_names_are_refused() {
        for bad in ["", "a.", ".b", "a.b.c", "`a", "`a`b"] {
            assert!(bad.parse::<TableName>().is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn quoted_text_is_one_token_with_the_same_text(text in "[a`'\"\\\\\n\t\0é{}?;. -]{0,12}") {
            prop_assert_eq!(lex::single(&quote(&text)), Some(Token::Name(text.clone())));
            prop_assert_eq!(lex::single(&literal(&text)), Some(Token::Text(text)));
        }

        #[test]
        fn a_quoted_table_name_parses_back(database in ".{1,8}", table in ".{1,8}") {
            let parsed: TableName = TableId::new(&database, &table).sql().parse().unwrap();
            prop_assert_eq!((parsed.database(), parsed.table()), (Some(&*database), &*table));
        }
    }
}
