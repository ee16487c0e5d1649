//! The decoders of all formats as one type.

use super::text::TextDecoder;
use crate::input::chunk::{Task, Tasks};
use crate::input::delta::DeltaDecoder;
use crate::input::file::InputFile;
use crate::input::format::arrow::{ArrowDecoder, estimated_size};
use crate::input::format::pandas::RangeIndex;
use crate::input::format::parquet::ParquetDecoder;

pub(in crate::input) enum Decoder {
    Parquet(ParquetDecoder),
    Arrow(ArrowDecoder),
    Delta(DeltaDecoder),
    /// A Parquet or Arrow file, with the index that pandas left in its metadata.
    Indexed(Box<Decoder>, RangeIndex),
    /// All files of a text input share one decoder, since their types are inferred together. It is
    /// then the input's only decoder.
    Text(Box<TextDecoder>),
}

impl Decoder {
    /// The files that it reads. Rows that the caller gave as Arrow data have none.
    pub fn files(&self) -> Vec<&InputFile> {
        match self {
            Self::Parquet(parquet) => vec![&parquet.file],
            Self::Arrow(ArrowDecoder::File { file, .. }) => vec![file],
            Self::Indexed(decoder, _) => decoder.files(),
            Self::Delta(delta) => delta.files(),
            Self::Arrow(_) => Vec::new(),
            Self::Text(text) => text.files.input_files().collect(),
        }
    }

    /// The bytes that it reads, as far as they are known beforehand.
    pub fn size(&self) -> usize {
        if let Self::Arrow(ArrowDecoder::Memory(batches)) = self {
            return batches.iter().map(estimated_size).fold(0, usize::saturating_add);
        }
        self.files().into_iter().map(InputFile::size).fold(0, usize::saturating_add)
    }

    /// The most threads that can read it at once within the memory, if that sets a limit.
    pub fn most_threads(&self) -> Option<usize> {
        match self {
            Self::Parquet(parquet) => parquet.most_threads(),
            Self::Indexed(decoder, _) => decoder.most_threads(),
            Self::Delta(delta) => delta.most_threads(),
            Self::Arrow(_) | Self::Text(_) => None,
        }
    }

    /// The tasks that read its rows. A failure to open the file takes the place of the first task.
    pub fn tasks(&self, is_last_pass: bool) -> Tasks<'_> {
        let tasks = match self {
            Self::Parquet(parquet) => parquet.tasks(),
            Self::Arrow(arrow) => arrow.tasks(is_last_pass),
            Self::Text(text) => return text.files.tasks(),
            Self::Delta(delta) => return delta.tasks(),
            Self::Indexed(decoder, index) => {
                return Box::new(decoder.tasks(is_last_pass).map(|task| {
                    let index = index.clone();
                    Ok(Box::new(task?.map(move |chunk| index.add_to(chunk?))) as Task)
                }));
            }
        };
        tasks.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    }
}
