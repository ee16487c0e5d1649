//! A query whose result is the input of a write.

use std::collections::BTreeMap;
use std::fmt;

use super::declare::{declare, heading};
use super::scope::ScopeOptions;
use super::sql_fragment::BoundSql;
use crate::base::error::Result;
use crate::schema::user_sql;

/// A `SELECT` that the server runs into staging, so that no row passes through the client.
///
/// ```
/// use chload::{Query, Write};
///
/// let query = Query::new("SELECT * FROM raw.events WHERE site = {site:String}").param("site", "eu");
/// let write = Write::new("eu.events".parse()?, query);
/// # Ok::<(), chload::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Query {
    sql: String,
    params: BTreeMap<String, String>,
}

impl Query {
    /// The result of `sql`.
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), params: BTreeMap::new() }
    }

    /// Binds the placeholder `{name:Type}`.
    #[must_use]
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    pub(crate) fn with_params(mut self, params: &BTreeMap<String, String>) -> Self {
        self.params.extend(params.clone());
        self
    }

    pub(crate) fn bound(&self) -> Result<BoundSql> {
        BoundSql::new(&self.sql, &self.params, "--query")
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bound() {
            Ok(bound) => write!(f, "Query({})", user_sql::without_secrets(&bound.text)),
            Err(_) => f.write_str("Query(…)"),
        }
    }
}

declare! {
    #[options(heading = heading::INPUT)]
    /// A query in place of files.
    QueryOptions {
        /// Load the result of this SELECT, which runs on the server, in place of files.
        #[option(value_name = "SQL", may_hold_secret = true, leading_dash = true)]
        query: Option<String>,
    }
}

impl QueryOptions {
    /// The query, if there is one, with the parameters that it shares with the `scope`.
    pub fn resolve(&self, scope: &ScopeOptions) -> Option<Query> {
        Some(Query::new(self.query.as_ref()?).with_params(&scope.params))
    }
}
