//! What the footer of a Parquet file proves about how another program would read it.

use std::collections::HashMap;

use arrow_schema::{DataType, Field};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{Repetition, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::Type as StoredType;

use super::pages::decode;
use super::spark;
use crate::base::error::Result;
use crate::input::file::InputFile;
use crate::plan::{FileColumn, FileSchema};
use crate::schema::name::RESERVED;
use crate::schema::types::{children, is_binary, is_text, list_item, value_type};

pub(super) fn schema(file: &InputFile, footer: &ArrowReaderMetadata) -> Result<FileSchema> {
    let metadata = footer.metadata();
    let bare = decode(file, || parquet_to_arrow_schema(footer.parquet_schema(), None))?;
    let roots = footer.parquet_schema().root_schema().get_fields();
    let mut uses: HashMap<String, usize> = HashMap::new();
    for path in bare.fields().iter().flat_map(|field| paths(field)) {
        *uses.entry(path).or_default() += 1;
    }
    let mut leaves = Leaves { metadata, next: 0 };
    let mut columns = Vec::new();
    for ((field, noted), root) in bare.fields().iter().zip(footer.schema().fields()).zip(roots) {
        let mut obstacle = leaves.obstacle(root, 0, &[]);
        if !is_same_kind(field.data_type(), noted.data_type()) {
            obstacle = obstacle.or(Some("only its writer's notes say what its values mean"));
        }
        if paths(field).iter().any(|path| uses[path] > 1) {
            obstacle =
                Some("with dots between their names, two of the file's fields have the same path");
        } else if field.name() == "_path" || field.name().starts_with(RESERVED) {
            obstacle = Some("its name has another meaning in the server's statement");
        }
        columns.push(FileColumn { field: field.clone(), obstacle });
    }
    Ok(FileSchema { columns, is_legacy: spark::is_legacy(metadata) })
}

/// How the server may name `field` and each field inside it. The items of a list add no name.
fn paths(field: &Field) -> Vec<String> {
    let mut holder = field.data_type();
    while let Some(item) = list_item(holder) {
        holder = item.data_type();
    }
    let inner = children(holder).iter().flat_map(|child| paths(child));
    let mut paths: Vec<_> = inner.map(|path| format!("{}.{path}", field.name())).collect();
    paths.push(field.name().clone());
    paths
}

/// A walk over the leaves of a file's schema, in the order of its column chunks.
struct Leaves<'a> {
    metadata: &'a ParquetMetaData,
    next: usize,
}

impl Leaves<'_> {
    /// Walks the leaves of `node`. Its parent has the definition `level`, and a value that stops at
    /// one of the `null_levels` is a null list, map or struct.
    fn obstacle(
        &mut self,
        node: &StoredType,
        level: usize,
        null_levels: &[usize],
    ) -> Option<&'static str> {
        if node.is_primitive() {
            let leaf = self.next;
            self.next += 1;
            let groups = self.metadata.row_groups().iter().filter(|group| group.num_rows() > 0);
            let mut chunks = groups.filter_map(|group| group.columns().get(leaf));
            return if node.get_physical_type() == Physical::INT96 {
                Some("it has INT96 timestamps, which the server may wrap around")
            } else if chunks.any(|chunk| may_stop_at(chunk, null_levels)) {
                Some(
                    "the statistics do not rule out a null list, map or struct, which the server would read as an empty one",
                )
            } else {
                None
            };
        }
        let repetition = node.get_basic_info().repetition();
        let mut null_levels = null_levels.to_vec();
        if repetition == Repetition::OPTIONAL {
            null_levels.push(level);
        }
        let level = level + usize::from(repetition != Repetition::REQUIRED);
        let mut found = None;
        for child in node.get_fields() {
            let obstacle = self.obstacle(child, level, &null_levels);
            found = found.or(obstacle);
        }
        found
    }
}

/// Whether any value of `chunk` may have one of these definition `levels`.
fn may_stop_at(chunk: &ColumnChunkMetaData, levels: &[usize]) -> bool {
    match chunk.definition_level_histogram().filter(|counts| !counts.is_empty()) {
        Some(counts) => levels.iter().any(|level| counts.get(*level) != Some(0)),
        None => {
            !levels.is_empty()
                && chunk.statistics().and_then(|statistics| statistics.null_count_opt()) != Some(0)
        }
    }
}

/// Whether a writer's `noted` type only chooses a layout in memory for the `stored` one, or names its zone.
fn is_same_kind(stored: &DataType, noted: &DataType) -> bool {
    match (stored, value_type(noted)) {
        (DataType::Timestamp(unit, zone), DataType::Timestamp(noted_unit, noted_zone)) => {
            unit == noted_unit && zone.is_some() == noted_zone.is_some()
        }
        (_, noted) if stored.is_nested() => {
            let mut pairs = children(stored).iter().zip(children(noted));
            pairs.all(|(stored, noted)| is_same_kind(stored.data_type(), noted.data_type()))
        }
        (_, noted) => {
            stored == noted
                || [is_text, is_binary, DataType::is_decimal]
                    .iter()
                    .any(|is| is(stored) && is(noted))
        }
    }
}
