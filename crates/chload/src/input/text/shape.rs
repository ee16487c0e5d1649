//! The native type that nested JSON values have in common.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::convert::{NumberExtent, members};
use crate::schema::types::{ColumnType, MAX_DEPTH, Member};

/// Objects with more keys than this are no records, and stay text.
const MAX_MEMBERS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub(super) enum Shape {
    #[default]
    Null,
    Boolean,
    Number(NumberExtent),
    /// Strings, or values of several kinds.
    Text,
    List(Box<Shape>),
    /// Each member has its earliest place in an object, so that their order is not that of the rows.
    Object(BTreeMap<String, (usize, Shape)>),
}

impl Shape {
    /// The shape of valid `json`, at `depth` levels of nesting.
    pub fn of(json: &str, depth: usize) -> Self {
        let inner = |json: &str| Self::of(json, depth + 1);
        match json.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'[') if depth < MAX_DEPTH => {
                let items = serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default();
                let items = items.into_iter().map(|item| inner(item.get()));
                Self::List(Box::new(items.fold(Self::Null, Self::and)))
            }
            Some(b'{') if depth < MAX_DEPTH => {
                let members = members(json).unwrap_or_default().into_iter().enumerate();
                let members =
                    members.map(|(at, (key, value))| (key.into_owned(), (at, inner(value))));
                Self::Object(members.collect())
            }
            _ => {
                let mut span = NumberExtent::default();
                if span.add(json.as_bytes(), false) { Self::Number(span) } else { Self::Text }
            }
        }
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, shape) | (shape, Self::Null) => shape,
            (Self::Boolean, Self::Boolean) => Self::Boolean,
            (Self::Number(a), Self::Number(b)) => Self::Number(a.and(b)),
            (Self::List(a), Self::List(b)) => Self::List(Box::new(a.and(*b))),
            (Self::Object(mut all), Self::Object(more)) => {
                for (key, (at, shape)) in more {
                    let (first, own) = all.entry(key).or_insert((at, Self::Null));
                    (*first, *own) = (at.min(*first), std::mem::take(own).and(shape));
                }
                if all.len() > MAX_MEMBERS { Self::Text } else { Self::Object(all) }
            }
            _ => Self::Text,
        }
    }

    /// The type, not yet nullable itself.
    pub fn ty(&self) -> ColumnType {
        let inner = |shape: &Self| {
            let ty = shape.ty();
            ty.nullable().unwrap_or(ty)
        };
        match self {
            Self::Boolean => ColumnType::Bool,
            Self::Number(span) => span.new_type().unwrap_or(ColumnType::String),
            Self::List(item) => ColumnType::Array(Box::new(inner(item))),
            Self::Object(all)
                if (1..=MAX_MEMBERS).contains(&all.len()) && !all.contains_key("") =>
            {
                let mut members: Vec<_> = all.iter().collect();
                members.sort_by_key(|(_, (at, _))| *at);
                let member = |(name, (_, shape)): (&String, &(usize, Self))| Member {
                    name: Some(name.clone()),
                    ty: inner(shape),
                };
                ColumnType::Tuple(members.into_iter().map(member).collect())
            }
            _ => ColumnType::String,
        }
    }
}
