//! Taking the rows of a read to a file, a bucket or a stream.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use super::Reader;
use super::export::Exporter;
use crate::base::error::{Error, Result};
use crate::input::bucket;
use crate::options::Format;

impl Reader {
    /// Writes the rest of the rows to `out` without changing a value, and counts them. It blocks
    /// while `out` does.
    ///
    /// In CSV and TSV an empty field is null, `""` is the empty string, and nested values are JSON.
    /// Arrow is written as an IPC stream.
    pub async fn write_to(self, out: impl Write + Send, format: Format) -> Result<u64> {
        self.export(out, format, true).await
    }

    /// Like [`Reader::write_to`], for a file or a bucket URL, which appears only once it is whole.
    /// Arrow is written as an IPC file, unless the name ends in `.arrows`.
    pub async fn save(self, path: impl AsRef<Path>, format: Format) -> Result<u64> {
        let path = path.as_ref();
        let unwritable = |cause| Error::disk(format_args!("write {}", path.display()), cause);
        let stream = path.extension().is_some_and(|extension| extension == "arrows");
        if bucket::is_bucket_url(path) {
            let mut file = tempfile::tempfile().map_err(unwritable)?;
            let rows = self.export(&file, format, stream).await?;
            file.rewind().map_err(unwritable)?;
            return bucket::upload(file, &path.to_string_lossy()).await.map(|()| rows);
        }
        if is_device(path) {
            let device = File::options().append(true).open(path).map_err(unwritable)?;
            return self.write_to(device, format).await;
        }
        // A link stays a link, and the file behind it is replaced.
        let real =
            path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(unwritable)?;
        let partial = tempfile::Builder::new()
            .prefix(".chload-")
            .make_in(real.parent().unwrap_or(&real), |path| File::create_new(path))
            .map_err(unwritable)?;
        let rows = self.export(partial.as_file(), format, stream).await?;
        partial.persist(&real).map_err(|failed| unwritable(failed.error))?;
        Ok(rows)
    }

    async fn export(mut self, out: impl Write + Send, format: Format, stream: bool) -> Result<u64> {
        let mut exporter = Exporter::new(BufWriter::new(out), &self.schema, format, stream)?;
        let mut rows = 0;
        while let Some(batch) = self.next().await? {
            rows += batch.num_rows() as u64;
            exporter.write(&batch)?;
        }
        exporter.finish().map(|_| rows)
    }
}

/// Whether `path` is to be written to, not replaced. `/dev/stdout` may lead to a regular file.
fn is_device(path: &Path) -> bool {
    let descriptors = ["/dev", "/dev/fd", "/proc/self/fd"].map(Path::new);
    path.parent().is_some_and(|folder| descriptors.contains(&folder))
        || (path.exists() && !path.is_file())
}
