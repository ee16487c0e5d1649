//! ClickHouse column types: their names, and what each can hold.

mod from_arrow;
mod parse;

use std::fmt;

pub use from_arrow::Nested;
pub(crate) use from_arrow::{MAX_DEPTH, depth, unit_digits, value_type};
pub(crate) use from_arrow::{Note, column_type, is_binary, is_text, is_uuid, list_item};

use crate::base::time::{Calendar, DAY};
use crate::schema::name::{literal, quote};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ColumnType {
    Bool,
    Int {
        signed: bool,
        bits: u16,
    },
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Date32,
    DateTime {
        zone: Option<String>,
    },
    DateTime64 {
        digits: u8,
        zone: Option<String>,
    },
    String,
    FixedString(usize),
    Enum {
        bits: u16,
        members: Vec<(String, i16)>,
    },
    Uuid,
    Ipv4,
    Ipv6,
    /// With its parameters, as the server prints them.
    Json(Vec<String>),
    LowCardinality(Box<ColumnType>),
    Nullable(Box<ColumnType>),
    Array(Box<ColumnType>),
    Tuple(Vec<Member>),
    Nested(Vec<Member>),
    Map(Box<ColumnType>, Box<ColumnType>),
    SimpleAggregate {
        function: String,
        value: Box<ColumnType>,
    },
    /// A type that is not written. It is a value, so that it blocks only a load that supplies it.
    Other(String),
}

/// An element of a tuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub name: Option<String>,
    pub ty: ColumnType,
}

impl ColumnType {
    pub const fn int(bits: u16) -> Self {
        Self::Int { signed: true, bits }
    }

    pub const fn uint(bits: u16) -> Self {
        Self::Int { signed: false, bits }
    }

    /// The type without the wrappers that leave its non-null values as they are.
    pub fn base(&self) -> &Self {
        match self {
            Self::LowCardinality(inner)
            | Self::Nullable(inner)
            | Self::SimpleAggregate { value: inner, .. } => inner.base(),
            other => other,
        }
    }

    /// The same wrappers around another base.
    pub fn with_base(&self, base: Self) -> Self {
        match self {
            Self::LowCardinality(inner) => Self::LowCardinality(Box::new(inner.with_base(base))),
            Self::Nullable(inner) => Self::Nullable(Box::new(inner.with_base(base))),
            _ => base,
        }
    }

    pub fn is_nullable(&self) -> bool {
        match self {
            Self::Nullable(_) => true,
            Self::LowCardinality(inner) | Self::SimpleAggregate { value: inner, .. } => {
                inner.is_nullable()
            }
            _ => false,
        }
    }

    /// The type that also holds nulls, where the server has one.
    pub fn nullable(&self) -> Option<Self> {
        match self {
            _ if self.is_nullable() => Some(self.clone()),
            Self::LowCardinality(inner) => Some(Self::LowCardinality(Box::new(inner.nullable()?))),
            Self::Array(_)
            | Self::Tuple(_)
            | Self::Nested(_)
            | Self::Map(..)
            | Self::SimpleAggregate { .. }
            | Self::Other(_) => None,
            _ => Some(Self::Nullable(Box::new(self.clone()))),
        }
    }

    /// The type with `change` applied to each type directly inside it.
    pub fn map_inner(&self, change: impl Fn(&Self) -> Self) -> Self {
        let boxed = |inner: &Self| Box::new(change(inner));
        let members = |members: &[Member]| {
            let member =
                |member: &Member| Member { name: member.name.clone(), ty: change(&member.ty) };
            members.iter().map(member).collect()
        };
        match self {
            Self::LowCardinality(inner) => Self::LowCardinality(boxed(inner)),
            Self::Nullable(inner) => Self::Nullable(boxed(inner)),
            Self::Array(item) => Self::Array(boxed(item)),
            Self::Map(key, value) => Self::Map(boxed(key), boxed(value)),
            Self::Tuple(own) => Self::Tuple(members(own)),
            Self::Nested(own) => Self::Nested(members(own)),
            Self::SimpleAggregate { function, value } => {
                Self::SimpleAggregate { function: function.clone(), value: boxed(value) }
            }
            other => other.clone(),
        }
    }

    /// Whether this type, or one inside it, passes `test`.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::LowCardinality(inner)
                | Self::Nullable(inner)
                | Self::Array(inner)
                | Self::SimpleAggregate { value: inner, .. } => inner.any(test),
                Self::Map(key, value) => key.any(test) || value.any(test),
                Self::Tuple(members) | Self::Nested(members) => {
                    members.iter().any(|member| member.ty.any(test))
                }
                _ => false,
            }
    }

    /// The type in which values travel: the same values, without storage hints or aliases.
    pub fn plain(&self) -> Self {
        match self {
            Self::LowCardinality(inner) | Self::SimpleAggregate { value: inner, .. } => {
                inner.plain()
            }
            Self::Nested(members) => Self::Array(Box::new(Self::Tuple(members.clone()).plain())),
            other => other.map_inner(Self::plain),
        }
    }

    pub fn is_writable(&self) -> bool {
        !self.any(&|ty| matches!(ty, Self::Other(_)))
    }

    pub fn is_date(&self) -> bool {
        matches!(self.base(), Self::Date | Self::Date32)
    }

    /// For a timestamp, its decimals of a second and the zone that it names.
    pub fn timestamp(&self) -> Option<(u8, Option<&str>)> {
        match self.base() {
            Self::DateTime { zone } => Some((0, zone.as_deref())),
            Self::DateTime64 { digits, zone } => Some((*digits, zone.as_deref())),
            _ => None,
        }
    }

    /// Bytes per value, where that is fixed.
    pub fn width(&self) -> Option<usize> {
        Some(match self {
            Self::Bool => 1,
            Self::Int { bits, .. } | Self::Enum { bits, .. } => usize::from(bits / 8),
            Self::Date => 2,
            Self::Float32 | Self::Date32 | Self::DateTime { .. } | Self::Ipv4 => 4,
            Self::Float64 | Self::DateTime64 { .. } => 8,
            Self::Uuid | Self::Ipv6 => 16,
            Self::Decimal { precision, .. } => match precision {
                ..=9 => 4,
                10..=18 => 8,
                19..=38 => 16,
                _ => 32,
            },
            Self::FixedString(length) => *length,
            _ => return None,
        })
    }

    /// The least and greatest stored number, for a type that stores one within an `i128`.
    pub fn range(&self, calendar: Calendar) -> Option<(i128, i128)> {
        let (first_day, last_day) = (i128::from(calendar.first_day), i128::from(calendar.last_day));
        Some(match *self {
            Self::Bool => (0, 1),
            Self::Int { signed: true, bits } if bits <= 128 => {
                (i128::MIN >> (128 - bits), i128::MAX >> (128 - bits))
            }
            Self::Int { bits, .. } if bits <= 64 => (0, (1 << bits) - 1),
            Self::Decimal { precision, .. } if precision <= 38 => {
                let limit = 10i128.pow(precision.into()) - 1;
                (-limit, limit)
            }
            Self::Date => (0, u16::MAX.into()),
            Self::Date32 => (first_day, last_day),
            Self::DateTime { .. } => (0, u32::MAX.into()),
            Self::DateTime64 { digits, .. } => {
                let per_day = i128::from(DAY) * 10i128.pow(digits.into());
                (
                    (first_day * per_day).max(i64::MIN.into()),
                    ((last_day + 1) * per_day - 1).min(i64::MAX.into()),
                )
            }
            _ => return None,
        })
    }

    /// Whether going from this base type to `wider` is a widening: within `Int8`…`Int64`, within
    /// `UInt8`…`UInt64`, or from `Float32` to `Float64`.
    pub fn widens_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Float32, Self::Float64) => true,
            (Self::Int { signed, bits }, Self::Int { signed: s, bits: b }) => {
                signed == s && bits < b && *b <= 64
            }
            _ => false,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("Bool"),
            Self::Int { signed: true, bits } => write!(f, "Int{bits}"),
            Self::Int { bits, .. } => write!(f, "UInt{bits}"),
            Self::Float32 => f.write_str("Float32"),
            Self::Float64 => f.write_str("Float64"),
            Self::Decimal { precision, scale } => write!(f, "Decimal({precision}, {scale})"),
            Self::Date => f.write_str("Date"),
            Self::Date32 => f.write_str("Date32"),
            Self::DateTime { zone: None } => f.write_str("DateTime"),
            Self::DateTime { zone: Some(zone) } => write!(f, "DateTime({})", literal(zone)),
            Self::DateTime64 { digits, zone } => match zone {
                Some(zone) => write!(f, "DateTime64({digits}, {})", literal(zone)),
                None => write!(f, "DateTime64({digits})"),
            },
            Self::String => f.write_str("String"),
            Self::FixedString(length) => write!(f, "FixedString({length})"),
            Self::Enum { bits, members } => {
                let member = |(name, value): &(String, i16)| format!("{} = {value}", literal(name));
                write!(f, "Enum{bits}({})", join(members.iter().map(member)))
            }
            Self::Uuid => f.write_str("UUID"),
            Self::Ipv4 => f.write_str("IPv4"),
            Self::Ipv6 => f.write_str("IPv6"),
            Self::Json(parameters) if parameters.is_empty() => f.write_str("JSON"),
            Self::Json(parameters) => write!(f, "JSON({})", join(parameters)),
            Self::LowCardinality(inner) => write!(f, "LowCardinality({inner})"),
            Self::Nullable(inner) => write!(f, "Nullable({inner})"),
            Self::Array(item) => write!(f, "Array({item})"),
            Self::Tuple(members) => write!(f, "Tuple({})", join(members)),
            Self::Nested(members) => write!(f, "Nested({})", join(members)),
            Self::Map(key, value) => write!(f, "Map({key}, {value})"),
            Self::SimpleAggregate { function, value } => {
                write!(f, "SimpleAggregateFunction({function}, {value})")
            }
            Self::Other(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{} {}", quote(name), self.ty),
            None => self.ty.fmt(f),
        }
    }
}

fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}
