//! Whether the values of one ClickHouse type stay the same in another.

use super::shape::Problem;
use crate::schema::types::ColumnType;

/// From the best case to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Always,
    /// Some values do, so each must be checked.
    Checked,
    /// The same, across type families.
    Castable,
    Never,
}

#[derive(PartialEq)]
enum Family {
    Number,
    Date,
    Timestamp,
    Text,
}

impl Fit {
    pub fn of(from: &ColumnType, to: &ColumnType) -> Self {
        use ColumnType as T;
        match (&from.plain(), &to.plain()) {
            (from, to) if from == to => Self::Always,
            // The type of `NULL` and of the items of `[]`.
            (T::Other(name), _) if name == "Nothing" => Self::Always,
            (T::Nullable(from), T::Nullable(to)) | (T::Array(from), T::Array(to)) => {
                Self::of(from, to)
            }
            (T::Nullable(from), to) => Self::of(from, to).max(Self::Checked),
            (from, T::Nullable(to)) => Self::of(from, to),
            (T::Map(from_key, from_value), T::Map(to_key, to_value)) => {
                Self::of(from_key, to_key).max(Self::of(from_value, to_value))
            }
            (T::Tuple(from), T::Tuple(to)) if from.len() == to.len() => {
                let members = from.iter().zip(to).map(|(from, to)| {
                    let is_renamed =
                        from.name.is_some() && to.name.is_some() && from.name != to.name;
                    if is_renamed { Self::Never } else { Self::of(&from.ty, &to.ty) }
                });
                members.max().unwrap_or(Self::Always)
            }
            (from, to) => Self::of_scalars(from, to),
        }
    }

    fn of_scalars(from: &ColumnType, to: &ColumnType) -> Self {
        use ColumnType as T;
        match (from, to) {
            _ if from.widens_to(to) => Self::Always,
            (T::Date, T::Date32) | (T::Enum { .. }, T::String) | (T::String, T::Json(_)) => {
                Self::Always
            }
            _ => match (family(from), family(to)) {
                (Some(from), Some(to)) if from == to => Self::Checked,
                (Some(_), Some(_)) => Self::Castable,
                _ => Self::Never,
            },
        }
    }
}

fn family(ty: &ColumnType) -> Option<Family> {
    use ColumnType as T;
    match ty {
        T::Bool | T::Int { .. } | T::Float32 | T::Float64 | T::Decimal { .. } => {
            Some(Family::Number)
        }
        T::Date | T::Date32 => Some(Family::Date),
        T::DateTime { .. } | T::DateTime64 { .. } => Some(Family::Timestamp),
        T::String | T::FixedString(_) | T::Enum { .. } | T::Uuid | T::Ipv4 | T::Ipv6 => {
            Some(Family::Text)
        }
        _ => None,
    }
}

/// Why a query's `result` cannot go into the column `name` of the type `ty`.
pub(super) fn problem(
    name: &str,
    result: &ColumnType,
    ty: &ColumnType,
    may_cast: bool,
) -> Option<Problem> {
    let hint = match Fit::of(result, ty) {
        Fit::Never => "convert it in the query",
        Fit::Castable if !may_cast => {
            "convert it in the query; or --cast converts across type families, as long as every value stays exact"
        }
        _ => return None,
    };
    Some(Problem {
        column: name.to_owned(),
        what: format!("the query gives {result}, which does not go into {ty}"),
        hint: Some(hint.to_owned()),
    })
}
