//! Telling whether an input is the one that a load id was used with before.
//!
//! Fingerprints are kept in the ledger, so what goes into them must never change.

use std::collections::BTreeMap;
use std::io::{self, Read};

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::{ArrowError, Field};
use twox_hash::XxHash3_128 as Hasher;

use super::chunk::Tasks;
use super::file::InputFile;
use super::folders::{FolderColumn, above, parse};
use crate::base::error::{Error, Result};
use crate::convert;
use crate::convert::InputColumn;
use crate::convert::render::{self, Renderer};
use crate::schema::types::{is_binary, is_text};

pub(crate) struct Fingerprint {
    pub text: String,
    /// If folders give some columns: the text that format 1 has for the same files, which knew no such columns.
    pub without_folders: Option<String>,
}

/// Joins the `hash` of each of `files`, whatever their names and order, with the values that `folders` give each,
/// and any `choices` about their rows.
pub(super) fn of_files(
    files: &[InputFile],
    hash: fn(&InputFile, &mut [u8]) -> Result<u128>,
    choices: &[String],
    folders: &[&FolderColumn],
) -> Result<Fingerprint> {
    let mut buffer = vec![0; 1 << 20];
    let mut bare = Vec::new();
    let mut placed = Vec::new();
    for file in files {
        let hash = hash(file, &mut buffer)?;
        // The folders inside an archive are part of its bytes.
        let mut values: BTreeMap<_, _> = above(&file.name).filter_map(parse).collect();
        values.retain(|name, _| folders.iter().any(|folder| folder.name == *name));
        bare.push(hash);
        placed.push(Hasher::oneshot(
            serde_json::json!([hash.to_string(), values]).to_string().as_bytes(),
        ));
    }
    let text = |mut hashes: Vec<u128>| {
        hashes.sort_unstable();
        hashes.extend(choices.iter().map(|choice| Hasher::oneshot(choice.as_bytes())));
        format!("files:{}", combined(hashes))
    };
    if folders.is_empty() {
        return Ok(Fingerprint { text: text(bare), without_folders: None });
    }
    Ok(Fingerprint { text: text(placed), without_folders: Some(text(bare)) })
}

/// For an object that is not read, its store's tag stands for its bytes.
pub(super) fn hash_tag(file: &InputFile, _buffer: &mut [u8]) -> Result<u128> {
    let tag = file.stored_object().and_then(|object| object.meta.e_tag.as_deref());
    let tag = tag.ok_or_else(|| {
        Error::input("its store gives it no ETag, which a load id needs").in_file(&file.name)
    })?;
    Ok(Hasher::oneshot(format!("{} {}", file.size(), tag.trim_matches('"')).as_bytes()))
}

pub(super) fn hash_bytes(file: &InputFile, buffer: &mut [u8]) -> Result<u128> {
    let mut reader = file.open()?.reader(0);
    let mut hasher = Hasher::new();
    loop {
        match reader.read(buffer) {
            Ok(0) => return Ok(hasher.finish_128()),
            Ok(count) => hasher.write(&buffer[..count]),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(file.unreadable(cause)),
        }
    }
}

/// Hashes the names and values of the columns, however the rows are cut into batches.
pub(super) fn of_rows(columns: &[InputColumn], tasks: Tasks<'_>) -> Result<String> {
    let mut hashers: Vec<_> =
        columns.iter().map(|column| ColumnHasher::new(&column.field)).collect();
    for task in tasks {
        for chunk in task? {
            for (hasher, array) in hashers.iter_mut().zip(chunk?.batch.columns()) {
                let name = hasher.field.name();
                hasher
                    .write(array)
                    .map_err(|cause| Error::data(cause.to_string()).in_column(name))?;
            }
        }
    }
    Ok(format!("rows:{}", combined(hashers.iter().flat_map(ColumnHasher::finish))))
}

/// Hashes which rows of a column are null, and the values of the others, as two streams.
struct ColumnHasher<'a> {
    field: &'a Field,
    nulls: Hasher,
    values: Hasher,
}

impl<'a> ColumnHasher<'a> {
    fn new(field: &'a Field) -> Self {
        let mut values = Hasher::new();
        write_sized(&mut values, field.name().as_bytes());
        Self { field, nulls: Hasher::new(), values }
    }

    fn write(&mut self, array: &ArrayRef) -> Result<(), ArrowError> {
        let mut array = render::decoded(array)?;
        match array.logical_nulls() {
            Some(valid) => {
                self.nulls.write(&valid.iter().map(u8::from).collect::<Vec<_>>());
                let valid = BooleanArray::new(valid.into_inner(), None);
                array = arrow_select::filter::filter(&array, &valid)?;
            }
            None => self.nulls.write(&vec![1; array.len()]),
        }
        if let Some(width) = array.data_type().primitive_width() {
            let data = array.to_data();
            self.values.write(&data.buffers()[0][data.offset() * width..][..data.len() * width]);
        } else if is_text(array.data_type()) || is_binary(array.data_type()) {
            for value in convert::strings(&array)?.bytes_iter() {
                write_sized(&mut self.values, value);
            }
        } else {
            let renderer = Renderer::new(self.field, &array)?;
            let mut json = Vec::new();
            for row in 0..array.len() {
                json.clear();
                renderer.json(row, &mut json);
                write_sized(&mut self.values, &json);
            }
        }
        Ok(())
    }

    fn finish(&self) -> [u128; 2] {
        [self.nulls.finish_128(), self.values.finish_128()]
    }
}

fn write_sized(hasher: &mut Hasher, bytes: &[u8]) {
    hasher.write(&(bytes.len() as u64).to_le_bytes());
    hasher.write(bytes);
}

fn combined(hashes: impl IntoIterator<Item = u128>) -> String {
    let bytes: Vec<u8> = hashes.into_iter().flat_map(u128::to_le_bytes).collect();
    format!("{:032x}", Hasher::oneshot(&bytes))
}
