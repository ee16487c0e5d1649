//! The objects of an input that the server reads itself. Only their footers are read here.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::bucket::StoredObject;
use super::dataset::Dataset;
use super::format::parquet::{FooterSummary, read_only_footer};
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::base::thread::{lock, share};
use crate::plan::{FileSchema, WITHOUT_PULL};

/// How many footers are read at once.
const AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct PulledFile {
    pub name: Arc<str>,
    pub object: Arc<StoredObject>,
    /// Files with equal schemas share one.
    pub schema: Arc<FileSchema>,
    pub rows: u64,
}

/// Gives `take` each file of `dataset` in order, with its key and its footer.
pub(super) fn read_footers(
    dataset: &Dataset,
    monitor: &Monitor,
    mut take: impl FnMut(PulledFile, &str, FooterSummary) -> Result<()>,
) -> Result<()> {
    let mut objects = Vec::new();
    for fragment in &dataset.fragments {
        let refusal =
            |name: &str, why: &str| Err(Error::input(why).in_file(name).with_hint(WITHOUT_PULL));
        let name = &fragment.file.name;
        match (&fragment.table, fragment.file.stored_object()) {
            (Some(table), _) => {
                return refusal(
                    table.name(),
                    "--pull takes plain Parquet files, and no Delta table",
                );
            }
            (None, None) => return refusal(name, "--pull takes only files that are in a bucket"),
            (None, Some(object)) if object.key().contains(['*', '?', '{', '}']) => {
                return refusal(
                    name,
                    "its key holds one of * ? { }, which the server would take for a pattern",
                );
            }
            (None, Some(object)) => objects.push((fragment, object)),
        }
    }

    let schemas = Mutex::new(HashSet::<Arc<FileSchema>>::new());
    // The columns of very many files would not fit in memory together.
    for objects in objects.chunks(16 * AT_ONCE) {
        let gathered = share(
            objects.iter().map(Ok),
            AT_ONCE,
            |(fragment, object), turn, gathered: &mut Vec<_>| {
                if monitor.is_cancelled() {
                    return Err(Error::cancelled());
                }
                let footer = read_only_footer(&fragment.file);
                let (summary, schema) = footer.map_err(|error| {
                    object
                        .failure()
                        .unwrap_or_else(|| error.with_hint("--pull takes only whole Parquet files"))
                })?;
                let mut schemas = lock(&schemas);
                let schema = schemas.get(&schema).cloned().unwrap_or_else(|| Arc::new(schema));
                schemas.insert(schema.clone());
                let file = PulledFile {
                    name: fragment.file.name.clone(),
                    object: Arc::clone(object),
                    schema,
                    rows: summary.rows,
                };
                gathered.push((turn.number, file, &fragment.key, summary));
                Ok(())
            },
        )?;
        let mut files: Vec<_> = gathered.into_iter().flatten().collect();
        files.sort_by_key(|(number, ..)| *number);
        for (_, file, key, summary) in files {
            take(file, key, summary)?;
        }
    }
    Ok(())
}
