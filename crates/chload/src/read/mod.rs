//! Reading a table back, with the types that went in.

mod export;
mod types;

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_schema::{Schema, SchemaRef};

pub use export::{Exporter, cells};
pub(crate) use types::field;

use crate::conform::Rules;
use crate::error::{Error, ErrorKind, Result, Retry};
use crate::http::{Client, Compression, Download};
use crate::name::TableName;
use crate::scope::Scope;
use crate::sql;
use crate::sql::rows::Condition;
use crate::table::Table;

/// Which rows and columns to read or count.
#[derive(Clone, Debug)]
pub struct Read {
    pub(crate) table: TableName,
    pub(crate) scope: Scope,
    pub(crate) timezone: Option<String>,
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

    /// Starts reading `table`, whose scope means what it does on a table laid out `like` this one.
    pub(crate) async fn start(
        &self,
        client: &Client,
        table: &Table,
        like: &Table,
        rules: &Rules,
    ) -> Result<Reader> {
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
            .map(|column| types::reading(column, self.binary.contains(&column.name), rules));
        let (expressions, fields): (Vec<_>, Vec<_>) =
            readings.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let condition = Condition::of(&self.scope.resolve_stored(like, rules)?, "");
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
