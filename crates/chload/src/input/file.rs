//! The bytes of one input, readable from any offset by several threads.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;

use super::bucket::{OpenObject, StoredObject};
use crate::base::error::{Error, Result};
use crate::base::report::LoadedFile;
use crate::base::thread::lock;

/// A file of an input. It is opened only while it is read, so there can be very many.
#[derive(Clone)]
pub(crate) struct InputFile {
    pub name: Arc<str>,
    storage: FileStorage,
}

#[derive(Clone)]
enum FileStorage {
    Disk {
        path: PathBuf,
        listed: Stamp,
    },
    Pipe(Arc<Pipe>),
    /// A part of a temporary file. If it was downloaded, it has a `mark` of its contents.
    Temporary {
        file: Arc<File>,
        range: Range<u64>,
        mark: String,
    },
    Object(Arc<StoredObject>),
}

/// What shows that a file on disk has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl InputFile {
    /// The file at `path`. Anything but a regular file, such as a FIFO, is read as a pipe.
    pub fn on_disk(path: &Path) -> Result<Self> {
        let name: Arc<str> = path.to_string_lossy().into();
        let unreadable = |cause| unreadable(cause).in_file(&name);
        let metadata = std::fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Self::pipe(&name, File::open(path).map_err(unreadable)?);
        }
        let storage = FileStorage::Disk { path: path.to_owned(), listed: Stamp::of(&metadata) };
        Ok(Self { name, storage })
    }

    pub fn pipe(name: &str, stream: impl Read + Send + 'static) -> Result<Self> {
        let state = PipeState { rest: Some(Box::new(stream)), copied: 0 };
        let pipe =
            Pipe { copy: temporary_file()?, state: Mutex::new(state), failure: OnceLock::new() };
        Ok(Self { name: name.into(), storage: FileStorage::Pipe(Arc::new(pipe)) })
    }

    pub fn object(object: StoredObject) -> Self {
        Self { name: object.url().into(), storage: FileStorage::Object(Arc::new(object)) }
    }

    /// The `range` of a file of chload's own making.
    pub fn temporary(name: &str, file: Arc<File>, range: Range<u64>) -> Self {
        Self {
            name: name.into(),
            storage: FileStorage::Temporary { file, range, mark: String::new() },
        }
    }

    /// A copy of `length` bytes, whose contents have this `hash`.
    pub fn downloaded(name: &str, file: File, length: u64, hash: u128) -> Self {
        let mark = format!("{length} {hash:032x}");
        Self {
            name: name.into(),
            storage: FileStorage::Temporary { file: Arc::new(file), range: 0..length, mark },
        }
    }

    /// Its size and modification time when it was listed. The ledger stores this text, so its form
    /// must never change.
    pub fn mark(&self) -> String {
        match &self.storage {
            FileStorage::Disk { listed, .. } => {
                let modified = listed.modified.unwrap_or(SystemTime::UNIX_EPOCH);
                let since_epoch = modified.duration_since(SystemTime::UNIX_EPOCH);
                format!("{} {}", listed.size, since_epoch.unwrap_or_default().as_nanos())
            }
            FileStorage::Object(object) => {
                // An empty marker that is written again keeps its ETag, so the time counts too.
                let meta = &object.meta;
                let tag = meta.e_tag.as_deref().unwrap_or_default().trim_matches('"');
                format!("{} {} {tag}", meta.size, meta.last_modified.timestamp())
            }
            FileStorage::Temporary { mark, .. } => mark.clone(),
            FileStorage::Pipe(_) => String::new(),
        }
    }

    /// Its size when it was listed; 0 for a pipe.
    pub fn size(&self) -> usize {
        let size = match &self.storage {
            FileStorage::Disk { listed, .. } => listed.size,
            FileStorage::Object(object) => object.meta.size,
            FileStorage::Temporary { range, .. } => range.end - range.start,
            FileStorage::Pipe(_) => 0,
        };
        usize::try_from(size).unwrap_or(usize::MAX)
    }

    pub fn described(&self) -> LoadedFile {
        let is_pipe = matches!(self.storage, FileStorage::Pipe(_));
        LoadedFile {
            name: self.name.to_string(),
            bytes: if is_pipe { None } else { Some(self.size() as u64) },
        }
    }

    /// Whether it is known to have no bytes.
    pub fn is_empty(&self) -> bool {
        self.size() == 0 && !matches!(self.storage, FileStorage::Pipe(_))
    }

    /// A path that is the same for the same file, however it was named.
    pub fn identity(&self) -> PathBuf {
        match &self.storage {
            FileStorage::Disk { path, .. } => path.canonicalize().unwrap_or_else(|_| path.clone()),
            _ => PathBuf::from(&*self.name),
        }
    }

    pub fn stored_object(&self) -> Option<&Arc<StoredObject>> {
        if let FileStorage::Object(object) = &self.storage { Some(object) } else { None }
    }

    /// The error of its object store, if a read of it has failed there.
    pub fn store_failure(&self) -> Option<Error> {
        self.stored_object()?.failure()
    }

    /// If it is a pipe whose copy could not be written, the error for that. To a decoder it looks damaged.
    pub fn copy_failure(&self) -> Option<Error> {
        match &self.storage {
            FileStorage::Pipe(pipe) => pipe.failure.get().cloned(),
            _ => None,
        }
    }

    /// Opens the file, which must still be as it was when it was listed.
    pub fn open(&self) -> Result<Handle> {
        match &self.storage {
            FileStorage::Disk { path, listed } => {
                let file = File::open(path).map_err(|cause| self.unreadable(cause))?;
                let metadata = file.metadata().map_err(|cause| self.unreadable(cause))?;
                if Stamp::of(&metadata) != *listed {
                    let changed = Error::conflict("the file changed during the load");
                    return Err(changed.in_file(&self.name));
                }
                Ok(Handle::File(Arc::new(file), *listed))
            }
            FileStorage::Pipe(pipe) => Ok(Handle::Pipe(pipe.clone())),
            FileStorage::Temporary { file, range, .. } => {
                Ok(Handle::Part(file.clone(), range.clone()))
            }
            FileStorage::Object(object) => {
                Ok(Handle::Object(Arc::new(OpenObject::new(object.clone()))))
            }
        }
    }

    /// Reads the file from its start for the last time, so that the rest of a pipe need not be
    /// copied to disk.
    pub fn read_last(&self) -> Result<Box<dyn Read + Send>> {
        let reader = self.open()?.reader(0);
        if let FileStorage::Pipe(pipe) = &self.storage
            && let Some(rest) = lock(&pipe.state).rest.take()
        {
            return Ok(Box::new(reader.chain(rest)));
        }
        Ok(Box::new(reader))
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        unreadable(cause).in_file(&self.name)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot read the file: {cause}"))
}

/// A file with no name, which the system removes however the process ends.
pub(crate) fn temporary_file() -> Result<File> {
    tempfile::tempfile().map_err(Error::temporary)
}

/// A stream that is copied to a temporary file as far as it is read, so it can be read again.
pub(crate) struct Pipe {
    copy: File,
    state: Mutex<PipeState>,
    /// Why the copy could not be written.
    failure: OnceLock<Error>,
}

struct PipeState {
    /// `None` once the stream has ended, or has been taken for its last reading.
    rest: Option<Box<dyn Read + Send>>,
    /// The length of the copy.
    copied: u64,
}

impl Pipe {
    /// Copies the stream until it ends or the copy is longer than `offset`, and returns the length
    /// of the copy.
    fn copy_past(&self, offset: u64) -> io::Result<u64> {
        let state = &mut *lock(&self.state);
        if let Some(failure) = self.failure.get() {
            // The bytes that were not copied are gone.
            return Err(io::Error::other(failure.message()));
        }
        let mut buffer = Vec::new();
        while state.copied <= offset
            && let Some(rest) = &mut state.rest
        {
            buffer.resize(1 << 18, 0);
            match rest.read(&mut buffer) {
                Ok(0) => state.rest = None,
                Ok(count) => {
                    (&self.copy).seek(SeekFrom::End(0))?;
                    if let Err(cause) = (&self.copy).write_all(&buffer[..count]) {
                        self.failure.get_or_init(|| Error::temporary(&cause));
                        return Err(cause);
                    }
                    state.copied += count as u64;
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(state.copied)
    }
}

/// An open input file.
#[derive(Clone)]
pub(crate) enum Handle {
    /// A file on disk, with the stamp that it must keep while it is read.
    File(Arc<File>, Stamp),
    Part(Arc<File>, Range<u64>),
    Memory(Bytes),
    Pipe(Arc<Pipe>),
    Object(Arc<OpenObject>),
}

impl Handle {
    /// The same file, read whole if it is on disk and small. Its many small reads then cost no system call.
    pub fn in_memory_if_small(self) -> io::Result<Self> {
        const SMALL: u64 = 64 << 10;
        let Self::File(_, listed) = &self else {
            return Ok(self);
        };
        if listed.size > SMALL {
            return Ok(self);
        }
        let mut bytes = vec![0; listed.size as usize];
        self.reader(0).read_exact(&mut bytes)?;
        Ok(Self::Memory(bytes.into()))
    }

    /// For a pipe, this waits for its end.
    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::File(file, _) => Ok(file.metadata()?.len()),
            Self::Part(_, range) => Ok(range.end - range.start),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
            Self::Pipe(pipe) => pipe.copy_past(u64::MAX),
            Self::Object(object) => Ok(object.length()),
        }
    }

    /// The same file, for reading `ranges` side by side, each from its start to its end.
    pub fn for_ranges(&self, ranges: Vec<Range<u64>>) -> Self {
        match self {
            Self::Object(object) => Self::Object(Arc::new(object.for_ranges(ranges))),
            other => other.clone(),
        }
    }

    pub fn reader(&self, offset: u64) -> FileCursor {
        FileCursor { handle: self.clone(), offset }
    }

    /// Up to `count` bytes from `offset`; fewer only at the end of the file.
    pub fn bytes(&self, offset: u64, count: usize) -> io::Result<Vec<u8>> {
        // A damaged file can ask for any count.
        let mut bytes = Vec::with_capacity(count.min(64 << 20));
        self.reader(offset).take(count as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Self::File(file, listed) => {
                let count = read_at(file, buffer, offset)?;
                // A file that is being rewritten may end early, or give parts of two versions.
                if Stamp::of(&file.metadata()?) != *listed {
                    return Err(io::Error::other("it changed while it was read"));
                }
                Ok(count)
            }
            Self::Part(file, range) => {
                let start = range.start.saturating_add(offset).min(range.end);
                let count = (range.end - start).min(buffer.len() as u64) as usize;
                read_at(file, &mut buffer[..count], start)
            }
            Self::Memory(bytes) => bytes.get(offset as usize..).unwrap_or_default().read(buffer),
            Self::Pipe(pipe) => {
                pipe.copy_past(offset)?;
                read_at(&pipe.copy, buffer, offset)
            }
            Self::Object(object) => object.read_at(buffer, offset),
        }
    }
}

/// A position in an input file.
#[derive(Clone)]
pub(crate) struct FileCursor {
    handle: Handle,
    offset: u64,
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.handle.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.handle.length()?.checked_add_signed(by),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.offset)
    }
}

fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

/// Exactly `count` bytes of `file` from `offset`, whatever other threads do with it.
pub(crate) fn read_exact_at(file: &Arc<File>, offset: u64, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    Handle::Part(file.clone(), 0..u64::MAX).reader(offset).read_exact(&mut bytes)?;
    Ok(bytes)
}
