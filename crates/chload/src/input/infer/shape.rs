//! The native type that nested JSON values have in common.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::convert::{NumberExtent, members};
use crate::schema::types::{ColumnType, MAX_DEPTH, Member};

/// An object with more keys than this stays text, and does not become a tuple.
const MAX_MEMBERS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub(super) enum JsonShape {
    #[default]
    Null,
    Boolean,
    Number(NumberExtent),
    /// Strings, or values of several kinds.
    Text,
    List(Box<JsonShape>),
    Object(BTreeMap<String, MemberShape>),
}

#[derive(Clone, Debug)]
pub(super) struct MemberShape {
    /// The earliest position that it has in any object, so that the order of the members does not
    /// depend on that of the rows.
    position: usize,
    shape: JsonShape,
}

impl JsonShape {
    /// The shape of valid `json`, at `depth` levels of nesting.
    pub fn of(json: &str, depth: usize) -> Self {
        match json.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'[') if depth < MAX_DEPTH => {
                let mut shape = Self::Null;
                for item in serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default() {
                    shape.merge(Self::of(item.get(), depth + 1));
                }
                Self::List(Box::new(shape))
            }
            Some(b'{') if depth < MAX_DEPTH => {
                let mut shapes = BTreeMap::new();
                let members = members(json).unwrap_or_default();
                for (position, (key, value)) in members.into_iter().enumerate() {
                    let shape = Self::of(value, depth + 1);
                    shapes.insert(key.into_owned(), MemberShape { position, shape });
                }
                Self::Object(shapes)
            }
            _ => {
                let mut extent = NumberExtent::default();
                let is_number = extent.add(json.as_bytes(), false);
                if is_number { Self::Number(extent) } else { Self::Text }
            }
        }
    }

    /// Widens the shape so that it holds the values of `other` too.
    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Null) | (Self::Boolean, Self::Boolean) => {}
            (Self::Null, other) => *self = other,
            (Self::Number(extent), Self::Number(more)) => *extent = extent.and(more),
            (Self::List(item), Self::List(more)) => item.merge(*more),
            (Self::Object(members), Self::Object(more)) => {
                for (key, MemberShape { position, shape }) in more {
                    let member =
                        members.entry(key).or_insert(MemberShape { position, shape: Self::Null });
                    member.position = member.position.min(position);
                    member.shape.merge(shape);
                }
                if members.len() > MAX_MEMBERS {
                    *self = Self::Text;
                }
            }
            _ => *self = Self::Text,
        }
    }

    /// The type, not yet nullable itself.
    pub fn column_type(&self) -> ColumnType {
        match self {
            Self::Boolean => ColumnType::Bool,
            Self::Number(extent) => extent.new_type().unwrap_or(ColumnType::String),
            Self::List(item) => ColumnType::Array(Box::new(item.inner_type())),
            Self::Object(members) => tuple_type(members).unwrap_or(ColumnType::String),
            Self::Null | Self::Text => ColumnType::String,
        }
    }

    /// The type of an item or a member, which is nullable where ClickHouse allows that.
    fn inner_type(&self) -> ColumnType {
        let ty = self.column_type();
        ty.nullable().unwrap_or(ty)
    }
}

fn tuple_type(members: &BTreeMap<String, MemberShape>) -> Option<ColumnType> {
    if members.is_empty() || members.len() > MAX_MEMBERS || members.contains_key("") {
        return None;
    }
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_key(|(_, member)| member.position);
    let members = members
        .into_iter()
        .map(|(name, member)| Member { name: Some(name.clone()), ty: member.shape.inner_type() });
    Some(ColumnType::Tuple(members.collect()))
}
