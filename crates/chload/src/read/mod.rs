//! Reading a table back, with the types that went in.

mod export;
mod save;
mod types;

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_schema::{Schema, SchemaRef};

pub use export::cells;
pub(crate) use types::field;

use crate::base::error::{Error, ErrorKind, Result, Retry};
use crate::convert::Rules;
use crate::options::Compression;
use crate::options::scope::Scope;
use crate::schema::name::{TableId, TableName};
use crate::schema::table::Table;
use crate::server::catalog;
use crate::server::http::{Client, Download};
use crate::server::topology::layout_of;
use crate::sql;
use crate::sql::rows::Condition;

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
        let (table, condition, _) = self.look_up(client, id).await?;
        by.map(|name| table.require(name, "--by")).transpose()?;
        let rows: Vec<(Option<String>, String)> =
            client.rows(&sql::rows::count_by(id, by, condition.as_ref())).await?;
        let parsed = |(value, count): (_, String)| Some((value, count.parse().ok()?));
        let counts = rows.into_iter().map(parsed).collect::<Option<_>>();
        counts.ok_or_else(|| Error::new(ErrorKind::Server, "the server's count is not a number"))
    }

    pub(crate) async fn start(&self, client: &Client, id: &TableId) -> Result<Reader> {
        let (table, condition, rules) = self.look_up(client, id).await?;
        self.binary.iter().try_for_each(|name| table.require(name, "--binary").map(drop))?;
        let columns = match self.columns.is_empty() {
            true => table.columns.iter().filter(|c| c.is_stored() && c.is_insertable()).collect(),
            false => self
                .columns
                .iter()
                .map(|name| table.require(name, "--columns"))
                .collect::<Result<Vec<_>>>()?,
        };
        let readings = columns
            .into_iter()
            .map(|column| types::reading(column, self.binary.contains(&column.name), &rules));
        let (expressions, fields): (Vec<_>, Vec<_>) =
            readings.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let compress = match client.connection().compression {
            Compression::Auto => !client.connection().is_loopback(),
            chosen => chosen != Compression::None,
        };
        let statement = sql::rows::select(&table.id, &expressions, condition.as_ref(), compress);
        Ok(Reader {
            schema: Arc::new(Schema::new(fields)),
            download: client.download(&statement, Retry::Uncertain).await?,
            decoder: StreamDecoder::new(),
            pending: Buffer::default(),
            tail: Vec::new(),
        })
    }
}

/// The rows of a read, as they arrive.
#[derive(Debug)]
pub struct Reader {
    schema: SchemaRef,
    download: Download,
    decoder: StreamDecoder,
    pending: Buffer,
    /// The last bytes received.
    tail: Vec<u8>,
}

impl Reader {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The next batch, or `None` after the last. A result that is cut short ends in an error.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        const END_MARKER: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];
        let garbled = |why: String| {
            Error::new(ErrorKind::Connection, format!("the server's reply is incomplete: {why}"))
        };
        loop {
            while !self.pending.is_empty() {
                let decoded = self
                    .decoder
                    .decode(&mut self.pending)
                    .map_err(|cause| garbled(cause.to_string()))?;
                if let Some(batch) = decoded.filter(|batch| batch.num_rows() > 0) {
                    return self.restore(&batch).map(Some);
                }
            }
            let Some(chunk) = self.download.next().await? else {
                self.decoder.finish().map_err(|cause| garbled(cause.to_string()))?;
                // The decoder accepts a stream that stops between two batches.
                return self
                    .tail
                    .ends_with(&END_MARKER)
                    .then_some(None)
                    .ok_or_else(|| garbled("it has no end marker".into()));
            };
            self.tail.drain(..self.tail.len().saturating_sub(END_MARKER.len()));
            self.tail.extend_from_slice(&chunk[chunk.len().saturating_sub(END_MARKER.len())..]);
            self.pending = chunk.into();
        }
    }

    fn restore(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().zip(batch.columns());
        let columns =
            columns.map(|(field, array)| types::restore(array, field)).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(self.schema(), columns, &options)
            .map_err(|cause| Error::data(cause.to_string()))
    }
}
