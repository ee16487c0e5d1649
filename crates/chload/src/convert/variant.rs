//! Into `Variant`, `Dynamic` and `Geometry`: choosing a type for each value.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, StringViewArray};
use arrow_schema::Field;
use serde_json::value::RawValue;

use super::context::{Allowances, Quotes, Rules, ValueContext};
use super::misfit::{Converted, Misfit};
use super::text::strings;
use super::{geometry, json};
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, Geo, NULL_VARIANT, Nested, column_type, variants};

/// Converts an array to any plain type.
pub(super) type Convert<'f> =
    &'f dyn Fn(ValueContext<'_>, &Field, &ArrayRef, &ColumnType) -> Converted;

/// Converts `array` to the carrier of `ty`.
pub(super) fn convert(
    convert: Convert<'_>,
    context: ValueContext<'_>,
    field: &Field,
    array: &ArrayRef,
    ty: &ColumnType,
) -> Converted {
    let members: Vec<ColumnType> = variants(ty).iter().map(ColumnType::plain).collect();
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|position| rank(&members[*position]));
    let context = ValueContext { allowances: Allowances::default(), ..context };
    let chooser = Chooser {
        convert,
        context,
        members: &members,
        order,
        is_geometry: ty == &ColumnType::Geo(Geo::Geometry),
    };

    let mut positions = vec![NULL_VARIANT; array.len()];
    let mut values: Vec<_> =
        members.iter().map(|member| vec![ColumnData::blank(member, 1)]).collect();
    let mut picks = vec![vec![(0, 0); array.len()]; members.len()];
    for row in 0..array.len() {
        let (field, value) = value_at(field, array, row);
        if value.logical_null_count() > 0 {
            continue;
        }
        let (position, data) =
            chooser.choose(field, &value)?.ok_or(Misfit::Value { row, why: None })?;
        positions[row] = position as u8;
        picks[position][row] = (values[position].len(), 0);
        values[position].push(data);
    }

    let mut carrier = vec![ColumnData::Fixed { width: 1, bytes: positions.into() }];
    for (values, picks) in values.iter().zip(&picks) {
        carrier.push(ColumnData::interleave(&values.iter().collect::<Vec<_>>(), picks));
    }
    Ok(ColumnData::Tuple(carrier))
}

/// The one value at `row`, and its field. In a union, each value has its own.
fn value_at<'a>(field: &'a Field, array: &'a ArrayRef, row: usize) -> (&'a Field, ArrayRef) {
    let Some(union) = array.as_union_opt() else {
        return (field, array.slice(row, 1));
    };
    let own = union.fields().iter().find(|(id, _)| *id == union.type_id(row));
    (own.map_or(field, |(_, own)| own), union.value(row))
}

/// The order in which types are tried: narrow ones before those that take more.
fn rank(ty: &ColumnType) -> (u8, usize) {
    match ty {
        ColumnType::Bool | ColumnType::Int { .. } => (0, ty.width().unwrap_or(0)),
        ColumnType::Array(item) => rank(item.base()),
        ColumnType::String => (2, 0),
        _ => (1, 0),
    }
}

struct Chooser<'a> {
    convert: Convert<'a>,
    context: ValueContext<'a>,
    members: &'a [ColumnType],
    /// The positions of the members, by [`rank`].
    order: Vec<usize>,
    is_geometry: bool,
}

impl Chooser<'_> {
    /// The position of the member for one `value`, and what that stores. A member of the value's own
    /// kind goes first: one of its type, or one that prints a cell as it is written. Then comes `String`,
    /// and then any that takes it.
    fn choose(&self, field: &Field, value: &ArrayRef) -> Converted<Option<(usize, ColumnData)>> {
        let context = self.context;
        let chosen = if context.cells.is_some() {
            let cell = strings(value)?;
            let json =
                if context.quotes == Quotes::Removed { spelled(&cell) } else { value.clone() };
            let is_tuple = cell.value(0).starts_with(b"(");
            let has_its_brackets =
                |member: &ColumnType| !(is_tuple && matches!(member, ColumnType::Array(_)));
            self.first_taker(
                ValueContext { quotes: Quotes::Binding, ..context },
                field,
                &json,
                has_its_brackets,
            )
        } else {
            let own = column_type(field, Nested::Native).map(|own| own.plain());
            let uncast = Rules { cast: false, ..context.rules.clone() };
            let exact = ValueContext { rules: &uncast, ..context };
            self.first_taker(exact, field, value, |member| Some(member) == own.as_ref())
                .or_else(|| self.first_taker(exact, field, value, |_| true))
        };
        if chosen.is_some() || context.quotes == Quotes::Binding {
            return Ok(chosen);
        }
        // Text that is spelled like no member stays as it is, if it can.
        let as_text =
            self.first_taker(context, field, value, |member| member == &ColumnType::String);
        Ok(as_text.or_else(|| self.first_taker(context, field, value, |_| true)))
    }

    fn first_taker(
        &self,
        context: ValueContext<'_>,
        field: &Field,
        value: &ArrayRef,
        is_candidate: impl Fn(&ColumnType) -> bool,
    ) -> Option<(usize, ColumnData)> {
        for &position in &self.order {
            let member = &self.members[position];
            if is_candidate(member)
                && !self.is_ambiguous(member, value)
                && let Ok(data) = (self.convert)(context, field, value, member)
            {
                return Some((position, data));
            }
        }
        None
    }

    /// A list of points may be a line or a ring, and a list of those a polygon or several lines.
    fn is_ambiguous(&self, member: &ColumnType, value: &ArrayRef) -> bool {
        let is_bare = || {
            value.data_type().is_nested()
                || strings(value).is_ok_and(|text| geometry::is_bare(text.value(0)))
        };
        self.is_geometry
            && !matches!(member, ColumnType::Geo(Geo::Point | Geo::MultiPolygon))
            && is_bare()
    }
}

/// One cell of delimited text as a JSON value: a string, unless it is written as something else is.
fn spelled(cell: &BinaryViewArray) -> ArrayRef {
    let Ok(text) = str::from_utf8(cell.value(0)) else {
        return Arc::new(cell.clone());
    };
    let is_json = serde_json::from_str::<&RawValue>(text).is_ok_and(|value| value.get() == text);
    let is_other =
        (is_json && text != "null" && !text.starts_with('"') && !is_unusual_number(text))
            || text.starts_with(['[', '(', '{'])
            || matches!(text, "nan" | "inf" | "-inf");
    let json = if is_other { text.to_owned() } else { serde_json::Value::from(text).to_string() };
    Arc::new(StringViewArray::from_iter_values([json]))
}

/// Whether JSON `text` is a number that ClickHouse would print otherwise, as the version `1.10` or the code `1e5`.
fn is_unusual_number(text: &str) -> bool {
    if !text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return false;
    }
    let (digits, exponent) = text.split_once('e').unwrap_or((text, ""));
    let has_padding = digits.contains('.') && digits.ends_with('0');
    let needs_no_exponent =
        exponent.parse().is_ok_and(|exponent: i32| (-6..21).contains(&exponent));
    has_padding || needs_no_exponent || text.contains(['E', '+'])
}

/// JSON `values` as cells for the scalar type `ty`, without the quotes of strings.
pub(super) fn unquoted(
    values: &BinaryViewArray,
    ty: &ColumnType,
    quotes: Quotes,
) -> Converted<ArrayRef> {
    let mut cells = StringViewBuilder::new();
    json::visit_rows(values, |value| {
        if quotes == Quotes::Binding && value.is_some_and(|value| !is_spelled_as(value, ty)) {
            return Err(None);
        }
        json::append_cell(&mut cells, value.unwrap_or("null"), Quotes::Removed)
    })?;

    Ok(Arc::new(cells.finish()))
}

/// Whether a JSON `value` has the form in which ClickHouse writes values of `ty`.
fn is_spelled_as(value: &str, ty: &ColumnType) -> bool {
    use ColumnType as T;
    let is_boolean = matches!(value, "true" | "false");
    let Some(text) = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return match ty {
            T::Bool => is_boolean,
            T::Int { .. } => {
                value != "-0" && value.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
            }
            T::BFloat16 | T::Float32 | T::Float64 | T::Decimal { .. } => !is_boolean,
            T::Json(_) | T::Geo(_) => true,
            _ => false,
        };
    };
    let has_decimals = |digits: u8| {
        text.split_once('.').map_or(0, |(_, decimals)| decimals.len()) == usize::from(digits)
    };
    match ty {
        T::Date | T::Date32 => text.len() == 10,
        T::DateTime { .. } => text.len() == 19 && text.contains(' '),
        T::DateTime64 { digits, .. } => {
            has_decimals(*digits)
                && text
                    .get(10..)
                    .is_some_and(|time| time.len() >= 9 && !time.contains(['T', 'Z', '+', '-']))
        }
        T::Time => text.matches(':').count() == 2 && has_decimals(0),
        T::Time64 { digits } => text.matches(':').count() == 2 && has_decimals(*digits),
        T::Uuid => text.len() == 36 && text == text.to_lowercase(),
        T::Ipv6 => text.contains(':'),
        T::FixedString(_) => !text.is_empty(),
        T::String | T::Enum { .. } | T::Ipv4 | T::Geo(_) => true,
        _ => false,
    }
}
