//! The bytes of one input, readable from any offset by several threads.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::base::error::{Error, Result};
use crate::base::thread::lock;
use crate::input::bucket::{Object, OpenObject};

/// A file of an input. It is opened only while it is read, so there can be very many.
#[derive(Clone)]
pub(crate) struct InputFile {
    pub name: Arc<str>,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Disk { path: PathBuf, stamp: Stamp },
    Pipe(Arc<Pipe>),
    Temporary(Arc<File>),
    Object(Arc<Object>),
}

/// A file's size and modification time.
type Stamp = (u64, Option<SystemTime>);

fn stamp(metadata: &std::fs::Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

impl InputFile {
    pub fn at(path: &Path) -> Result<Self> {
        let name: Arc<str> = path.to_string_lossy().into();
        let unreadable = |cause| unreadable(cause).in_file(&name);
        let metadata = std::fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Self::pipe(&name, File::open(path).map_err(unreadable)?);
        }
        let place = Place::Disk { path: path.to_owned(), stamp: stamp(&metadata) };
        Ok(Self { name, place })
    }

    pub fn pipe(name: &str, source: impl Read + Send + 'static) -> Result<Self> {
        let pipe = Pipe { copy: temporary_file()?, state: Mutex::new((Some(Box::new(source)), 0)) };
        Ok(Self { name: name.into(), place: Place::Pipe(Arc::new(pipe)) })
    }

    pub fn object(object: Object) -> Self {
        Self {
            name: object.bucket.url(object.meta.location.as_ref()).into(),
            place: Place::Object(Arc::new(object)),
        }
    }

    /// Its size and modification mark when it was listed. The ledger keeps this text.
    pub fn mark(&self) -> String {
        match &self.place {
            Place::Disk { stamp: (size, modified), .. } => {
                let since =
                    modified.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
                format!("{size} {}", since.unwrap_or_default().as_nanos())
            }
            Place::Object(object) => {
                // An empty marker that is written again keeps its ETag, so the time counts too.
                let meta = &object.meta;
                let tag = meta.e_tag.as_deref().unwrap_or_default().trim_matches('"');
                format!("{} {} {tag}", meta.size, meta.last_modified.timestamp())
            }
            Place::Pipe(_) | Place::Temporary(_) => String::new(),
        }
    }

    /// Its size when it was listed; 0 for a pipe.
    pub fn size(&self) -> usize {
        let size = match &self.place {
            Place::Disk { stamp: (size, _), .. } => *size,
            Place::Object(object) => object.meta.size,
            Place::Pipe(_) | Place::Temporary(_) => 0,
        };
        usize::try_from(size).unwrap_or(usize::MAX)
    }

    /// A path that is the same for the same file, however it was named.
    pub fn identity(&self) -> PathBuf {
        match &self.place {
            Place::Disk { path, .. } => path.canonicalize().unwrap_or_else(|_| path.clone()),
            _ => PathBuf::from(&*self.name),
        }
    }

    /// Why its store failed to give it, if it did.
    pub fn store_failure(&self) -> Option<Error> {
        let Place::Object(object) = &self.place else { return None };
        object.failure.get().cloned()
    }

    /// Rows that were set aside; they have no name to show.
    pub fn temporary(file: File) -> Self {
        Self { name: "".into(), place: Place::Temporary(Arc::new(file)) }
    }

    pub fn open(&self) -> Result<Handle> {
        match &self.place {
            Place::Disk { path, stamp: seen } => {
                let file = File::open(path).map_err(|cause| self.unreadable(cause))?;
                if stamp(&file.metadata().map_err(|cause| self.unreadable(cause))?) != *seen {
                    return Err(
                        Error::conflict("the file changed during the load").in_file(&self.name)
                    );
                }
                Ok(Handle::File(Arc::new(file), Some(*seen)))
            }
            Place::Pipe(pipe) => Ok(Handle::Pipe(pipe.clone())),
            Place::Temporary(file) => Ok(Handle::File(file.clone(), None)),
            Place::Object(object) => Ok(Handle::Object(Arc::new(OpenObject::new(object.clone())))),
        }
    }

    /// Reads the file from its start for the last time, so that a pipe needs no copy on disk.
    pub fn read_last(&self) -> Result<Box<dyn Read + Send>> {
        let copied = self.open()?.reader(0);
        let Place::Pipe(pipe) = &self.place else {
            return Ok(Box::new(copied));
        };
        Ok(match lock(&pipe.state).0.take() {
            Some(rest) => Box::new(copied.chain(rest)),
            None => Box::new(copied),
        })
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
    tempfile::tempfile().map_err(|cause| {
        Error::disk("create a temporary file", cause).with_hint("TMPDIR names the folder for it")
    })
}

/// A stream that is copied to a temporary file as far as it is read, so it can be read again.
pub(crate) struct Pipe {
    copy: File,
    /// The rest of the stream, and how much of it is in the copy.
    state: Mutex<(Option<Box<dyn Read + Send>>, u64)>,
}

impl Pipe {
    /// Reads on until the copy is longer than `offset` or whole, and returns its length.
    fn pass(&self, offset: u64) -> io::Result<u64> {
        let (source, length) = &mut *lock(&self.state);
        let mut buffer = Vec::new();
        while let Some(reader) = source.as_mut().filter(|_| *length <= offset) {
            buffer.resize(1 << 18, 0);
            match reader.read(&mut buffer) {
                Ok(0) => *source = None,
                Ok(count) => {
                    (&self.copy).seek(SeekFrom::End(0))?;
                    (&self.copy).write_all(&buffer[..count])?;
                    *length += count as u64;
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(*length)
    }
}

/// An open input file.
#[derive(Clone)]
pub(crate) enum Handle {
    /// With the stamp that it must keep.
    File(Arc<File>, Option<Stamp>),
    Pipe(Arc<Pipe>),
    Object(Arc<OpenObject>),
}

impl Handle {
    /// For a pipe, this waits for its end.
    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::File(file, _) => Ok(file.metadata()?.len()),
            Self::Pipe(pipe) => pipe.pass(u64::MAX),
            Self::Object(object) => Ok(object.length()),
        }
    }

    pub fn reader(&self, offset: u64) -> Reader {
        let handle = self.clone();
        Reader { handle, offset }
    }

    /// Up to `count` bytes from `offset`; fewer only at the end of the file.
    pub fn bytes(&self, offset: u64, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count.min(64 << 20));
        self.reader(offset).take(count as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// A position in an input file.
pub(crate) struct Reader {
    handle: Handle,
    offset: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.handle {
            Handle::File(file, seen) => match read_at(file, buffer, self.offset)? {
                // The end of a file that is being rewritten is not its end.
                0 if seen.is_some() && *seen != Some(stamp(&file.metadata()?)) => {
                    return Err(io::Error::other("it changed while it was read"));
                }
                count => count,
            },
            Handle::Object(object) => object.read_at(buffer, self.offset)?,
            Handle::Pipe(pipe) => {
                pipe.pass(self.offset)?;
                read_at(&pipe.copy, buffer, self.offset)?
            }
        };
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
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
    Handle::File(file.clone(), None).reader(offset).read_exact(&mut bytes)?;
    Ok(bytes)
}
