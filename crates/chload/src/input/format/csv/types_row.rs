//! Telling the row of types in ClickHouse's `CSVWithNamesAndTypes` from data such as `Time` or `Point`.

use super::titles::SampledRecord;
use crate::schema::types::ColumnType;

/// Whether the first of `rows` names a type for each of `width` columns. If the next does too, they are a
/// table about types.
pub(super) fn may_lead(rows: &[&SampledRecord], width: usize) -> bool {
    let names_types = |row: &&SampledRecord| row.cells.len() == width && row.names_types();
    rows.first().is_some_and(names_types) && !rows.get(1).is_some_and(names_types)
}

/// Whether the rows `below` show that `types` are theirs; `None` if they do not tell. The caller has named
/// the words for `nulls`.
pub(super) fn is_borne_out(
    types: &SampledRecord,
    below: &[&SampledRecord],
    nulls: &[String],
) -> Option<bool> {
    let has_parameters = types.cells.iter().any(|name| name.contains('('));
    let has_spread_tuples = below.iter().any(|row| row.cells.len() > types.cells.len());
    if has_parameters || has_spread_tuples {
        return Some(true);
    }
    let mut verdict = None;
    for (position, name) in types.cells.iter().enumerate() {
        if takes_words(&ColumnType::parse(name)) {
            continue;
        }
        let cells = below.iter().filter_map(|row| row.cells.get(position));
        for cell in cells.filter(|cell| !cell.is_empty() && !nulls.iter().any(|null| null == *cell))
        {
            if is_word(cell) {
                return Some(false);
            }
            verdict = Some(true);
        }
    }
    verdict
}

fn takes_words(ty: &ColumnType) -> bool {
    matches!(ty, ColumnType::String | ColumnType::Bool) || ty.is_variant()
}

/// Whether a cell can only be text. Identifiers and addresses may start with a letter too.
fn is_word(cell: &str) -> bool {
    const VALUES: [&str; 5] = ["nan", "inf", "null", "na", "none"];
    cell.starts_with(char::is_alphabetic)
        && !cell.contains(['-', ':', '('])
        && !VALUES.contains(&cell.to_lowercase().as_str())
}
