//! Where a Delta table lies, and the kernel's engine for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use delta_kernel::{Engine, KernelError, KernelResult};
use delta_kernel_default_engine::DefaultEngineBuilder;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tokio::runtime::Handle;

use super::executor::OnRuntime;
use crate::base::error::{Error, Result};
use crate::base::thread::catch_decoder_panic;
use crate::input::bucket::{Address, Bucket, StoredObject, Stores};
use crate::input::file::InputFile;

const LOG_FOLDER: &str = "_delta_log";

/// The engine's store starts at the table's folder, so the kernel never has to spell its name in a URL.
pub(super) const ROOT: &str = "file:///";

pub(super) struct Log {
    /// The table's path, as the caller wrote it.
    pub name: String,
    place: Place,
    engine: Box<dyn Engine>,
    runtime: Handle,
}

enum Place {
    Disk(PathBuf),
    /// The folder is empty, or ends in a slash.
    Bucket {
        bucket: Arc<Bucket>,
        folder: String,
    },
}

impl Log {
    /// The log of the table at `path`, if that has the folder for one.
    pub fn find(path: &Path, stores: &Stores) -> Result<Option<Self>> {
        let address = path.to_str().and_then(Address::parse);
        if address.is_none() && !path.join(LOG_FOLDER).is_dir() {
            return Ok(None);
        }
        let name = path.to_string_lossy().trim_end_matches('/').to_owned();
        let runtime = Handle::try_current().map_err(Error::internal)?;
        let (place, store): (_, Arc<dyn ObjectStore>) = match address {
            Some(address) => {
                let bucket = stores.open(&address)?;
                let folder = format!("{}/", address.path.trim_end_matches('/'));
                let folder = folder.trim_start_matches('/').to_owned();
                if runtime
                    .block_on(bucket.first_keys(&format!("{folder}{LOG_FOLDER}/")))?
                    .is_empty()
                {
                    return Ok(None);
                }
                let store = bucket.below(&folder)?;
                (Place::Bucket { bucket, folder }, store)
            }
            None => {
                let store = LocalFileSystem::new_with_prefix(path)
                    .map_err(|cause| unreadable(cause).in_file(&name))?;
                (Place::Disk(path.to_owned()), Arc::new(store))
            }
        };
        let executor = Arc::new(OnRuntime(runtime.clone()));
        let engine =
            Box::new(DefaultEngineBuilder::new(store).with_task_executor(executor).build());
        Ok(Some(Self { name, place, engine, runtime }))
    }

    /// Runs a call into the kernel.
    pub fn ask<T>(&self, call: impl FnOnce(&dyn Engine) -> KernelResult<T>) -> Result<T> {
        let outcome = catch_decoder_panic(|| call(&*self.engine));
        let outcome = outcome.and_then(|outcome| outcome.map_err(|cause| self.failure(cause)));
        outcome.map_err(|error| error.in_file(&self.name))
    }

    fn failure(&self, cause: KernelError) -> Error {
        use KernelError as K;
        match (cause, &self.place) {
            (K::Backtraced { source, .. }, _) => self.failure(*source),
            (K::Unsupported(feature), _) => {
                Error::input(format!("chload cannot read this Delta table: {feature}"))
                    .with_hint("export it as Parquet, with a program that can")
            }
            // The engine wraps a failure of the store in any of these.
            (
                cause @ (K::ObjectStore(_) | K::Arrow(_) | K::Parquet(_) | K::IOError(_)),
                Place::Bucket { bucket, folder },
            ) => bucket.failure("read", folder, cause),
            (cause, Place::Bucket { bucket, .. }) => {
                unreadable(bucket.redacted(&cause.to_string()))
            }
            (cause, Place::Disk(_)) => unreadable(cause),
        }
    }

    /// The file that records `commit`, if the log has it.
    pub fn find_commit_file(&self, commit: u64) -> Result<Option<InputFile>> {
        self.file(&format!("{LOG_FOLDER}/{commit:020}.json"))
    }

    /// The file that the log calls `uri`, if it is there.
    pub fn file(&self, uri: &str) -> Result<Option<InputFile>> {
        let elsewhere = || {
            Error::input("it is a shallow clone, whose files lie in another store")
                .in_file(&self.name)
        };
        let absolute = Url::parse(uri).ok();
        let decoded = percent_decode_str(uri).decode_utf8_lossy();
        match &self.place {
            Place::Disk(folder) => {
                let path = match absolute {
                    Some(url) if url.scheme() == "file" => {
                        url.to_file_path().map_err(|()| elsewhere())?
                    }
                    Some(_) => return Err(elsewhere()),
                    None => folder.join(&*decoded),
                };
                if path.exists() { InputFile::on_disk(&path).map(Some) } else { Ok(None) }
            }
            Place::Bucket { bucket, folder } => {
                let key = match absolute {
                    Some(_) => bucket.key_of(&decoded).ok_or_else(elsewhere)?.to_owned(),
                    None => format!("{folder}{decoded}"),
                };
                let object = self.runtime.block_on(bucket.head(&key))?;
                Ok(object.map(|meta| {
                    InputFile::object(StoredObject::new(bucket.clone(), meta, self.runtime.clone()))
                }))
            }
        }
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot read the Delta table: {cause}"))
}
