//! What to read or count, and the query that asks the server for it.

use std::sync::Arc;

use arrow_schema::Schema;

use super::{Reader, types};
use crate::base::error::{Error, ErrorKind, Result, Retry};
use crate::convert::Rules;
use crate::options::Compression;
use crate::options::scope::Scope;
use crate::schema::name::{TableId, TableName};
use crate::schema::table::{Column, Table};
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::topology::layout_of;
use crate::sql;
use crate::sql::Condition;

/// Which rows and columns to read or count.
#[derive(Clone, Debug)]
pub struct Read {
    pub(crate) table: TableName,
    scope: Scope,
    timezone: Option<String>,
    columns: Vec<String>,
    binary: Vec<String>,
}

impl Read {
    /// All rows of `table`, and the columns that `SELECT *` gives.
    pub fn new(table: TableName) -> Self {
        Self { table, scope: Scope::all(), timezone: None, columns: Vec::new(), binary: Vec::new() }
    }

    /// Only the rows in `scope`.
    #[must_use]
    pub fn scope(mut self, scope: Scope) -> Self {
        self.scope = scope;
        self
    }

    /// The IANA zone of the scope's bounds that have no offset.
    #[must_use]
    pub fn timezone(mut self, zone: Option<String>) -> Self {
        self.timezone = zone;
        self
    }

    /// Only these columns, in this order.
    #[must_use]
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Reads these `String` columns as bytes, not as text.
    #[must_use]
    pub fn binary(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.binary = columns.into_iter().map(Into::into).collect();
        self
    }

    async fn client(&self, client: &Client) -> Result<Client> {
        if self.scope.has_sql() { client.for_user_sql().await } else { Ok(client.clone()) }
    }

    /// The table `id`, the condition for the scope, and the rules for its values.
    async fn look_up(
        &self,
        client: &Client,
        id: &TableId,
    ) -> Result<(Table, Option<Condition>, Rules)> {
        let rules = catalog::rules(client, self.timezone.as_deref(), false).await?;
        let table = catalog::require(client, id).await?;
        let scope = self.scope.resolve_stored(&layout_of(client, &table).await?, &rules)?;
        Ok((table, Condition::of(&scope), rules))
    }

    pub(crate) async fn count(
        &self,
        client: &Client,
        id: &TableId,
        by: Option<&str>,
    ) -> Result<Vec<(Option<String>, u64)>> {
        let client = &self.client(client).await?;
        let (table, condition, _) = self.look_up(client, id).await?;
        if let Some(name) = by {
            table.require(name, "--by")?;
        }
        let rows: Vec<(Option<String>, String)> =
            client.rows(&sql::rows::count_by(id, by, condition.as_ref())).await?;
        let parsed = |(value, count): (_, String)| Some((value, count.parse().ok()?));
        let counts = rows.into_iter().map(parsed).collect::<Option<_>>();
        counts.ok_or_else(|| Error::new(ErrorKind::Server, "the server's count is not a number"))
    }

    pub(crate) async fn start(&self, client: &Client, id: &TableId) -> Result<Reader> {
        let client = &self.client(client).await?;
        let (table, condition, rules) = self.look_up(client, id).await?;
        for name in &self.binary {
            table.require(name, "--binary")?;
        }
        let mut expressions = Vec::new();
        let mut fields = Vec::new();
        for column in self.selected_columns(&table)? {
            let as_bytes = self.binary.contains(&column.name);
            let (expression, field) = types::select_column(column, as_bytes, &rules)?;
            expressions.push(expression);
            fields.push(field);
        }
        let compress = match client.connection().compression {
            Compression::Auto => !client.connection().is_loopback(),
            chosen => chosen != Compression::None,
        };
        let statement = sql::rows::select(&table.id, &expressions, condition.as_ref(), compress);
        let download = client.download(&statement, Retry::Uncertain).await?;
        Ok(Reader::new(Arc::new(Schema::new(fields)), download))
    }

    /// The columns that were asked for, or else those that `SELECT *` gives.
    fn selected_columns<'a>(&self, table: &'a Table) -> Result<Vec<&'a Column>> {
        if self.columns.is_empty() {
            let is_ordinary = |column: &&Column| column.is_stored() && column.is_insertable();
            return Ok(table.columns.iter().filter(is_ordinary).collect());
        }
        self.columns.iter().map(|name| table.require(name, "--columns")).collect()
    }
}
