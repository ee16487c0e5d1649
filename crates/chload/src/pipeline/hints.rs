//! The error for a value that does not fit, with the options that would let it in.

use super::selection::Selection;
use crate::plan::Request;
use crate::schema::table::Column;

use crate::base::error::Error;
use crate::convert::{Allowances, EpochUnit, Misfit, Rules, ValueContext};

/// The column that has refused a value.
pub(super) struct Refuser<'a> {
    pub request: &'a Request,
    pub column: &'a Column,
    /// The position of the input's column.
    pub input: usize,
    /// Whether it is in the partition key or the upsert key.
    pub is_key: bool,
    pub is_version: bool,
}

/// The error for a `misfit` among `rows`. `fits` tries the row again in another context, so that no
/// option is named which would not help.
pub(super) fn explain(
    misfit: &Misfit,
    refuser: &Refuser<'_>,
    rows: &Selection<'_>,
    fits: &dyn Fn(ValueContext<'_>) -> bool,
) -> Error {
    let &Refuser { request, column, input, is_key, is_version } = refuser;
    let ty = &column.ty;
    let row = misfit.row().unwrap_or(0);
    let is_omitted = rows.omitted(input).is_some_and(|omitted| omitted.value(row));
    let error = rows.failure(input, row, |value| match misfit {
        Misfit::Null { .. } if is_key => "the column is a key, and a key cannot be null".to_owned(),
        Misfit::Null { .. } if is_version => "a version cannot be null".to_owned(),
        Misfit::Null { .. } if is_omitted => {
            format!("{}, the column has no DEFAULT, and null does not fit {ty}", rows.omission())
        }
        _ => misfit.explain(value, rows.input(input).0.data_type(), ty),
    });

    let mut hints = Vec::new();

    if !request.options.schema_evolution.alters() && !is_key {
        match (misfit, request.columns[input].widens(ty.base())) {
            (Misfit::Null { .. }, _) if ty.nullable().is_some() && !is_version => {
                hints.push("--schema-evolution add makes the column nullable".to_owned());
            }
            (Misfit::Value { .. }, Some(wider)) => {
                hints.push(format!("--schema-evolution add widens the column to {wider}"))
            }
            _ => {}
        }
    }
    hints.extend(allowing_options(&column.name, request.converter(input, column).0, fits));
    if matches!(misfit, Misfit::Null { .. }) && ty.nullable().is_none() {
        hints.push("a String column holds nested values as JSON text, nulls included".to_owned());
    }
    if hints.is_empty() { error } else { error.with_hint(hints.join("; ")) }
}

fn allowing_options(
    name: &str,
    context: ValueContext<'_>,
    fits: &dyn Fn(ValueContext<'_>) -> bool,
) -> Vec<String> {
    let given = context.allowances;
    let fits_with = |allowances| fits(ValueContext { allowances, ..context });
    let mut hints = Vec::new();
    if fits_with(Allowances { null_as_default: true, ..given }) {
        hints.push("--null-as-default gives nulls the column's default".to_owned());
    }
    if fits_with(Allowances { rounds: true, ..given }) {
        hints.push(format!("--round '{name}' allows rounding into it"));
    }
    if fits(ValueContext { rules: &Rules { cast: true, ..context.rules.clone() }, ..context }) {
        hints.push(
            "--cast converts across type families, as long as every value stays exact".to_owned(),
        );
    }
    let fits_as_epoch = |rounds| {
        EpochUnit::ALL
            .into_iter()
            .any(|unit| fits_with(Allowances { epoch: Some(unit), rounds, ..given }))
    };
    if given.epoch.is_none() && fits_as_epoch(true) {
        hints.push(format!(
            "--epoch '{name}=UNIT' reads numbers as times since 1970, in s, ms, us or ns"
        ));
        if !fits_as_epoch(given.rounds) {
            hints.push(format!("--round '{name}' then allows rounding into it"));
        }
    }
    hints
}
