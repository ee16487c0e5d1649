//! The types in which geometries, `Variant` and `Dynamic` travel to the server.
//!
//! A variant travels as a tuple: the position of its type among the [`variants`], then one element for
//! each of those. The `INSERT` puts the value together again.

use super::{ColumnType, Geo, Member};

/// The position that stands for null.
pub(crate) const NULL_VARIANT: u8 = u8::MAX;

/// The types that the values of a variant type may be given.
pub(crate) fn variants(ty: &ColumnType) -> Vec<ColumnType> {
    use ColumnType as T;
    match ty {
        T::Variant(members) => members.clone(),
        T::Geo(Geo::Geometry) => {
            [Geo::Point, Geo::LineString, Geo::MultiLineString, Geo::Polygon, Geo::MultiPolygon]
                .map(T::Geo)
                .into()
        }
        T::Dynamic(_) => {
            let scalars = [T::Bool, T::int(64), T::uint(64), T::Float64, T::String];
            let array_of = |item| T::Array(Box::new(T::Nullable(Box::new(item))));
            scalars.clone().into_iter().chain(scalars.map(array_of)).collect()
        }
        _ => Vec::new(),
    }
}

/// The plain type `ty`, with tuples and arrays in place of geometries and variants.
pub(crate) fn carrier(ty: &ColumnType) -> ColumnType {
    if ty.is_variant() {
        let members = variants(ty).into_iter().map(|member| carrier(&member.plain()));
        return tuple([ColumnType::uint(8)].into_iter().chain(members));
    }
    let ColumnType::Geo(geo) = ty else {
        return ty.map_inner(carrier);
    };
    let mut shape = tuple([ColumnType::Float64, ColumnType::Float64]);
    for _ in 0..geo.depth() {
        shape = ColumnType::Array(Box::new(shape));
    }
    shape
}

fn tuple(elements: impl IntoIterator<Item = ColumnType>) -> ColumnType {
    ColumnType::Tuple(elements.into_iter().map(|ty| Member { name: None, ty }).collect())
}
