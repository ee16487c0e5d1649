//! Geometries as well-known text (WKT) and well-known binary (WKB), put into nested JSON arrays.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, BinaryViewArray};

use super::misfit::{Converted, Misfit, Why};
use crate::schema::types::Geo;

/// The shapes, in the order of their numbers in WKB, which start at 1.
const SHAPES: [Geo; 6] = [
    Geo::Point,
    Geo::LineString,
    Geo::Polygon,
    Geo::MultiPoint,
    Geo::MultiLineString,
    Geo::MultiPolygon,
];

const NOT_A_GEOMETRY: Why =
    Some(Cow::Borrowed("it is no geometry of two dimensions, as WKT, WKB or arrays"));

/// Whether `value` gives only the points of a geometry, and not its shape.
pub(super) fn is_bare(value: &[u8]) -> bool {
    matches!(value.trim_ascii_start(), [b'(' | b'[', ..])
}

/// The `values` as text of nested arrays. Each must have the shape `geo`, or name none.
pub(super) fn as_arrays(values: &BinaryViewArray, geo: Geo) -> Converted<ArrayRef> {
    let mut arrays = StringViewBuilder::new();
    for (row, value) in values.iter().enumerate() {
        let text = value.map(|value| points_of(value, geo)).transpose();
        arrays.append_option(text.map_err(|why| Misfit::Value { row, why })?);
    }
    Ok(Arc::new(arrays.finish()))
}

fn points_of(value: &[u8], geo: Geo) -> Result<String, Why> {
    if is_bare(value) {
        return String::from_utf8(value.to_vec()).map_err(|_| NOT_A_GEOMETRY);
    }
    let parsed = match value {
        [0 | 1, ..] => from_wkb(value),
        [b'0', ..] => from_hex(value).and_then(|bytes| from_wkb(&bytes)),
        _ => str::from_utf8(value).ok().and_then(from_wkt),
    };
    match parsed.ok_or(NOT_A_GEOMETRY)? {
        (shape, points) if shape == geo => Ok(points),
        // Both standards write a ring as a polygon without holes.
        (Geo::Polygon, points) if geo == Geo::Ring && points == "[]" => Ok(points),
        (Geo::Polygon, points) if geo == Geo::Ring && !points.contains("]],") => {
            Ok(points.get(1..points.len() - 1).unwrap_or_default().to_owned())
        }
        (shape, _) => Err(Some(format!("it is a {}", shape.name()).into())),
    }
}

fn from_wkt(text: &str) -> Option<(Geo, String)> {
    let text = text.trim();
    let text = text.strip_prefix("SRID=4326;").unwrap_or(text);
    let (name, body) = text.split_at(text.find([' ', '('])?);
    let shape = SHAPES.into_iter().find(|shape| shape.name().eq_ignore_ascii_case(name))?;
    let body = body.trim_start();
    if body.eq_ignore_ascii_case("EMPTY") || body == "()" {
        return Some((shape, "[]".to_owned()));
    }

    // A point has no array around it, and the brackets around each of several are optional.
    let keeps_brackets = !matches!(shape, Geo::Point | Geo::MultiPoint);
    let mut json = String::new();
    for piece in body.split_inclusive(['(', ')', ',']) {
        let (point, mark) = piece.split_at_checked(piece.len() - 1)?;
        match point.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [x, y] => json += &format!("[{},{}]", serde_json::json!(x), serde_json::json!(y)),
            _ => return None,
        }
        match mark {
            "," => json.push(','),
            "(" if keeps_brackets => json.push('['),
            ")" if keeps_brackets => json.push(']'),
            "(" | ")" => {}
            _ => return None,
        }
    }
    Some((shape, if shape == Geo::MultiPoint { format!("[{json}]") } else { json }))
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = text.as_chunks::<2>() else {
        return None;
    };
    pairs.iter().map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
}

fn from_wkb(bytes: &[u8]) -> Option<(Geo, String)> {
    let mut reader = WkbReader { rest: bytes, is_little_endian: true };
    let shape = reader.header()?;
    let points = reader.body(shape)?;
    if reader.rest.is_empty() { Some((shape, points)) } else { None }
}

struct WkbReader<'a> {
    rest: &'a [u8],
    is_little_endian: bool,
}

impl WkbReader<'_> {
    /// The next `N` bytes, with the lowest first.
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk::<N>()?;
        self.rest = rest;
        let mut bytes = *bytes;
        if !self.is_little_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    fn integer(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    /// PostGIS may add the coordinate system. Any but longitude and latitude would be lost.
    fn header(&mut self) -> Option<Geo> {
        const HAS_SRID: u32 = 0x2000_0000;
        self.is_little_endian = self.take()? == [1];
        let code = self.integer()?;
        if code & HAS_SRID != 0 && self.integer()? != 4326 {
            return None;
        }
        SHAPES.get((code & !HAS_SRID).checked_sub(1)? as usize).copied()
    }

    fn body(&mut self, shape: Geo) -> Option<String> {
        let (item, has_header) = match shape {
            Geo::LineString => (Geo::Point, false),
            Geo::Polygon => (Geo::LineString, false),
            Geo::MultiPoint => (Geo::Point, true),
            Geo::MultiLineString => (Geo::LineString, true),
            Geo::MultiPolygon => (Geo::Polygon, true),
            _ => {
                let x = f64::from_le_bytes(self.take()?);
                let y = f64::from_le_bytes(self.take()?);
                return Some(format!("[\"{x:e}\",\"{y:e}\"]"));
            }
        };
        let mut items = Vec::new();
        for _ in 0..self.integer()? {
            if has_header && self.header()? != item {
                return None;
            }
            items.push(self.body(item)?);
        }
        Some(format!("[{}]", items.join(",")))
    }
}
