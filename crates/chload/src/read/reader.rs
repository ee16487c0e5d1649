//! The rows of a read: decoded as they arrive, and taken to a file, a bucket or a stream.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_schema::SchemaRef;

use super::export::Exporter;
use super::packer::Packer;
use super::types;
use crate::base::error::{Error, ErrorKind, Result};
use crate::input::{Packing, bucket, temporary_file};
use crate::options::Format;
use crate::server::http::Download;

/// The last bytes of a whole Arrow IPC stream.
const END_MARKER: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

/// The rows of a read, as they arrive.
#[derive(Debug)]
pub struct Reader {
    schema: SchemaRef,
    download: Download,
    decoder: StreamDecoder,
    /// Bytes that have been received and not yet decoded.
    pending: Buffer,
    /// The last bytes received.
    tail: Vec<u8>,
}

impl Reader {
    pub(super) fn new(schema: SchemaRef, download: Download) -> Self {
        Self {
            schema,
            download,
            decoder: StreamDecoder::new(),
            pending: Buffer::default(),
            tail: Vec::new(),
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The next batch, or `None` after the last. A result that is cut short ends in an error.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            while !self.pending.is_empty() {
                let decoded = self.decoder.decode(&mut self.pending).map_err(incomplete)?;
                if let Some(batch) = decoded.filter(|batch| batch.num_rows() > 0) {
                    return self.restore(&batch).map(Some);
                }
            }
            let Some(chunk) = self.download.next().await? else {
                self.decoder.finish().map_err(incomplete)?;
                // The decoder accepts a stream that stops between two batches.
                if !self.tail.ends_with(&END_MARKER) {
                    return Err(incomplete("it has no end marker"));
                }
                return Ok(None);
            };
            self.tail.drain(..self.tail.len().saturating_sub(END_MARKER.len()));
            self.tail.extend_from_slice(&chunk[chunk.len().saturating_sub(END_MARKER.len())..]);
            self.pending = chunk.into();
        }
    }

    /// A batch as the server sent it, in the types of the reader's schema.
    fn restore(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().zip(batch.columns());
        let columns =
            columns.map(|(field, array)| types::restore(array, field)).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(self.schema(), columns, &options)
            .map_err(|cause| Error::data(cause.to_string()))
    }

    /// Writes the rest of the rows to `out` without changing a value, and counts them. It blocks
    /// while `out` does.
    ///
    /// In CSV and TSV an empty field is null, `""` is the empty string, and nested values are JSON.
    /// Arrow is written as an IPC stream.
    pub async fn write_to(self, out: impl Write + Send, format: Format) -> Result<u64> {
        self.export(out, format, true, Packing::Plain).await
    }

    /// Like [`Reader::write_to`], for a file or a bucket URL, which appears only once it is whole.
    /// Arrow is written as an IPC file, unless the name ends in `.arrows`. Text is compressed if the name
    /// ends in `.gz`, `.zst`, `.bz2` or `.xz`. A file that is replaced keeps its permissions.
    pub async fn save(self, path: impl AsRef<Path>, format: Format) -> Result<u64> {
        let path = path.as_ref();
        let unwritable = |cause| Error::disk(format_args!("write {}", path.display()), cause);
        let stream = path.extension().is_some_and(|extension| extension == "arrows");
        // The other formats compress themselves, and their readers expect no outer layer.
        let is_text = !matches!(format, Format::Parquet | Format::Arrow | Format::Xlsx);
        let packing = if is_text { Packing::of_path(path) } else { Packing::Plain };
        if bucket::is_bucket_url(path) {
            let mut file = temporary_file()?;
            let rows = self.export(&file, format, stream, packing).await?;
            file.rewind().map_err(unwritable)?;
            bucket::upload(file, &path.to_string_lossy()).await?;
            return Ok(rows);
        }
        if is_device(path) {
            let device = File::options().append(true).open(path).map_err(unwritable)?;
            return self.export(device, format, true, packing).await;
        }
        // A link stays a link, and the file behind it is replaced.
        let real =
            path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(unwritable)?;
        let partial = tempfile::Builder::new()
            .prefix(".chload-")
            .make_in(real.parent().unwrap_or(&real), |path| File::create_new(path))
            .map_err(unwritable)?;
        if let Ok(replaced) = real.metadata() {
            partial.as_file().set_permissions(replaced.permissions()).map_err(unwritable)?;
        }
        let rows = self.export(partial.as_file(), format, stream, packing).await?;
        partial.persist(&real).map_err(|failed| unwritable(failed.error))?;
        Ok(rows)
    }

    async fn export(
        mut self,
        out: impl Write + Send,
        format: Format,
        stream: bool,
        packing: Packing,
    ) -> Result<u64> {
        let unwritable = |cause| Error::disk("write the output", cause);
        let mut packer = Packer::new(out, packing).map_err(unwritable)?;
        let mut exporter =
            Exporter::new(BufWriter::new(&mut packer), &self.schema, format, stream)?;
        let mut rows = 0;
        while let Some(batch) = self.next().await? {
            rows += batch.num_rows() as u64;
            exporter.write(&batch)?;
        }
        exporter.finish()?;
        packer.finish().and_then(|mut out| out.flush()).map_err(unwritable)?;
        Ok(rows)
    }
}

/// Whether `path` is to be written to, not replaced. `/dev/stdout` may lead to a regular file.
fn is_device(path: &Path) -> bool {
    let descriptors = ["/dev", "/dev/fd", "/proc/self/fd"].map(Path::new);
    path.parent().is_some_and(|folder| descriptors.contains(&folder))
        || (path.exists() && !path.is_file())
}

fn incomplete(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, format!("the server's reply is incomplete: {why}"))
}
